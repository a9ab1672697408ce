//! Formats values as Hadoop's Java commands print them.

use std::fmt::{Display, Write};

use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned};
use protobuf::{Enum, EnumOrUnknown};
use serde_json::{Map, Value, json};
use spinnery_protocol::wire;

use crate::terminal::escape_to_one_line;

/// The length that Java gives this string, in UTF-16 units.
pub fn length(text: &str) -> usize {
    text.encode_utf16().count()
}

/// A line of a table: cells between tabs, each padded on the left.
pub fn row<const N: usize>(widths: [usize; N], cells: [impl Display; N]) -> String {
    let cells = cells.iter().zip(widths).map(|(cell, width)| {
        let cell = escape_to_one_line(cell);
        " ".repeat(width.saturating_sub(length(&cell))) + &cell
    });
    cells.collect::<Vec<_>>().join("\t") + "\n"
}

/// The `label : value` lines of a report. Only the diagnostics and the health report may span
/// lines.
pub fn fields(fields: &[(&str, &dyn Display)]) -> String {
    let line = |(label, value): &(&str, &dyn Display)| match *label {
        "Diagnostics" | "Health-Report" => format!("\t{label} : {value}\n"),
        _ => format!("\t{label} : {}\n", escape_to_one_line(value)),
    };
    fields.iter().map(line).collect()
}

/// The text, or `null` as Java prints a missing string.
pub fn or_null(text: &Option<String>) -> &str {
    text.as_deref().unwrap_or("null")
}

/// An enum constant's name in Java, which lacks the prefix that it has in protobuf.
pub fn name<E: Enum>(value: impl Into<Option<EnumOrUnknown<E>>>) -> String {
    let name = value.into().map_or("N/A".into(), |value| format!("{value:?}"));
    let bare = ["APP_", "C_", "LOG_", "NS_"].iter().find_map(|prefix| name.strip_prefix(prefix));
    bare.unwrap_or(&name).to_owned()
}

/// The enum constant with this Java name, in any case.
pub fn named<E: Enum>(text: &str) -> Option<E> {
    let matches_text = |value: &E| name(EnumOrUnknown::new(*value)).eq_ignore_ascii_case(text);
    E::VALUES.iter().copied().find(matches_text)
}

pub fn names<E: Enum>(values: &[E]) -> Vec<String> {
    values.iter().map(|&value| name(EnumOrUnknown::new(value))).collect()
}

/// The items of a flag that takes a list.
pub fn items(args: &[String]) -> impl Iterator<Item = &str> {
    args.iter().flat_map(|arg| arg.split(',')).map(str::trim).filter(|item| !item.is_empty())
}

/// Removes duplicates, and sorts the rest into the iteration order of a Java `HashSet`.
pub fn in_hash_order(texts: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut set: Vec<String> = Vec::new();
    for text in texts {
        if !set.contains(&text) {
            set.push(text);
        }
    }
    let buckets = (set.len() * 4).div_ceil(3).next_power_of_two().max(16);
    set.sort_by_key(|text| {
        let hash = text
            .encode_utf16()
            .fold(0u32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
        (hash ^ hash >> 16) as usize % buckets
    });
    set
}

/// Formats as `DecimalFormat("###.##%")` does.
pub fn percent(fraction: f32) -> String {
    let digits = format!("{:.2}", f64::from(fraction) * 100.0);
    format!("{}%", digits.trim_end_matches('0').trim_end_matches('.'))
}

/// Formats as `DecimalFormat("#.00")` does, without a zero before the point.
pub fn hundredths(number: f32) -> String {
    let digits = format!("{number:.2}");
    if digits.trim_start_matches('-').starts_with("0.") {
        digits.replacen('0', "", 1)
    } else {
        digits
    }
}

/// Formats as `Float.toString` does.
pub fn float(number: f32) -> String {
    match format!("{number:E}") {
        _ if number == 0.0 || (1e-3..1e7).contains(&number.abs()) => format!("{number:?}"),
        digits if digits.contains('.') => digits,
        digits => digits.replace('E', ".0E"),
    }
}

/// A float in JSON, without the digits that widening it would add.
pub fn number(number: f32) -> Value {
    number.to_string().parse::<f64>().ok().into()
}

/// A time in milliseconds since 1970, in the system's time zone.
pub fn local(millis: i64) -> Zoned {
    Timestamp::from_millisecond(millis).unwrap_or(Timestamp::MAX).to_zoned(TimeZone::system())
}

/// Formats as Hadoop's `Times.format` does.
pub fn time(millis: i64) -> String {
    match millis {
        ..=0 => "N/A".into(),
        _ => local(millis).strftime("%a %b %d %H:%M:%S %z %Y").to_string(),
    }
}

pub fn node(id: &wire::NodeId) -> String {
    format!("{}:{}", id.host(), id.port())
}

pub fn is_built_in(resource: &str) -> bool {
    matches!(resource, "memory-mb" | "vcores")
}

pub fn resources(resources: &wire::Resource) -> String {
    let mut text = format!("<memory:{}, vCores:{}", resources.memory(), resources.virtual_cores());
    for resource in resources
        .resource_value_map
        .iter()
        .filter(|resource| !is_built_in(resource.key()) && resource.value() != 0)
    {
        let _ = write!(text, ", {}: {}{}", resource.key(), resource.value(), resource.units());
    }
    text + ">"
}

pub fn resources_json(resources: &wire::Resource) -> Value {
    let mut all = Map::new();
    all.insert("memory".into(), json!(resources.memory()));
    all.insert("vCores".into(), json!(resources.virtual_cores()));
    let others =
        resources.resource_value_map.iter().filter(|resource| !is_built_in(resource.key()));
    all.extend(others.map(|resource| (resource.key().to_owned(), json!(resource.value()))));
    all.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_formatted_as_in_java() {
        assert_eq!(
            [0.0, 0.005, 0.1, 0.12345, 1.0].map(percent),
            ["0%", "0.5%", "10%", "12.35%", "100%"]
        );
        assert_eq!([0.0, -0.5, -1.0, 10.125].map(hundredths), [".00", "-.50", "-1.00", "10.12"]);
        assert_eq!(
            [0.0, 2.0, 0.033, 1e-4, 1.5e-4].map(float),
            ["0.0", "2.0", "0.033", "1.0E-4", "1.5E-4"]
        );
    }

    #[test]
    fn a_cell_cannot_begin_another_cell_or_row() {
        assert_eq!(row([8, 3], ["a\tb\n", "集群"]), "  a\\tb\\n\t 集群\n");
    }
}
