//! Values as Hadoop's commands print them.

use std::fmt::{Display, Write};

use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned};
use protobuf::{Enum, EnumOrUnknown};
use serde_json::{Map, Value, json};
use spinnery_protocol::wire;

use crate::terminal::escape_to_one_line;

/// The length of a Java string.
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

/// The lines of a report. Only the two messages among them may have lines of their own.
pub fn fields(fields: &[(&str, &dyn Display)]) -> String {
    let line = |(label, value): &(&str, &dyn Display)| match *label {
        "Diagnostics" | "Health-Report" => format!("\t{label} : {value}\n"),
        _ => format!("\t{label} : {}\n", escape_to_one_line(value)),
    };
    fields.iter().map(line).collect()
}

pub fn or_null(text: &Option<String>) -> &str {
    text.as_deref().unwrap_or("null")
}

/// A constant's name in Java, which lacks the prefix that it has on the wire.
pub fn name<E: Enum>(value: impl Into<Option<EnumOrUnknown<E>>>) -> String {
    let name = value.into().map_or("N/A".into(), |value| format!("{value:?}"));
    let bare = ["APP_", "C_", "LOG_", "NS_"].iter().find_map(|prefix| name.strip_prefix(prefix));
    bare.unwrap_or(&name).to_owned()
}

/// The constant of that name, in any case.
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

/// The order in which a `HashSet` gives back what was put into it.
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

/// `DecimalFormat("###.##%")`.
pub fn percent(fraction: f32) -> String {
    let digits = format!("{:.2}", f64::from(fraction) * 100.0);
    format!("{}%", digits.trim_end_matches('0').trim_end_matches('.'))
}

/// `DecimalFormat("#.00")`, which has no zero before the point.
pub fn hundredths(number: f32) -> String {
    let digits = format!("{number:.2}");
    if digits.trim_start_matches('-').starts_with("0.") {
        digits.replacen('0', "", 1)
    } else {
        digits
    }
}

/// `Float.toString`.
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

pub fn local(millis: i64) -> Zoned {
    Timestamp::from_millisecond(millis).unwrap_or(Timestamp::MAX).to_zoned(TimeZone::system())
}

/// `Times.format`.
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
    fn numbers_are_javas() {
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
