//! Formats numbers, sizes and times for the pages.

use std::time::Duration;

use maud::{Markup, html};
use spinnery_records::{ResourceTypes, Resources, Timestamp};

/// The placeholder for a value that does not exist.
pub const NONE: &str = "–";

/// A number with thousands separators: `12,345`.
pub fn count(number: impl TryInto<u64>) -> String {
    let mut digits = number.try_into().unwrap_or_default().to_string();
    for place in (1..=digits.len().saturating_sub(3)).rev().step_by(3) {
        digits.insert(place, ',');
    }
    digits
}

/// A number with its noun in the singular or plural: `1 node`, `2 nodes`.
pub fn counted(number: impl TryInto<u64>, thing: &str) -> String {
    let number = number.try_into().unwrap_or_default();
    format!("{} {thing}{}", count(number), if number == 1 { "" } else { "s" })
}

pub fn bytes(bytes: u64) -> String {
    scaled(bytes, &["B", "KB", "MB", "GB", "TB"])
}

pub fn memory(megabytes: u64) -> String {
    if megabytes == 0 { "0".into() } else { scaled(megabytes, &["MB", "GB", "TB", "PB"]) }
}

fn scaled(number: u64, units: &[&str]) -> String {
    let power = (number.checked_ilog(1024).unwrap_or(0) as usize).min(units.len() - 1);
    let value = number as f64 / 1024f64.powi(power as i32);
    format!("{} {}", (value * 10.0).round() / 10.0, units[power])
}

/// A fraction as a percentage with at most one decimal.
pub fn percent(share: f64) -> String {
    format!("{}%", (share * 1000.0).round() / 10.0)
}

/// An amount of the resource type at `index`, without the type's name.
pub fn amount(index: usize, amount: u64) -> String {
    if index == Resources::MEMORY { memory(amount) } else { count(amount) }
}

/// A resource vector in words: `2 GB, 1 vcore, 1 yarn.io/gpu`.
pub fn resources(types: &ResourceTypes, amounts: Resources) -> String {
    if amounts.is_zero() {
        return "nothing".into();
    }
    let mut text =
        format!("{}, {}", memory(amounts.memory_mb()), counted(amounts.vcores(), "vcore"));
    for (index, (name, units)) in types.iter().enumerate().skip(2) {
        if amounts[index] > 0 {
            text += &format!(", {}{units} {name}", count(amounts[index]));
        }
    }
    text
}

/// A duration in its two largest units: `1 min 30 s`.
pub fn duration_text(duration: Duration) -> String {
    let (large, large_unit, small, small_unit) = match duration.as_secs() {
        seconds @ ..60 => (seconds, "s", 0, ""),
        seconds @ ..3600 => (seconds / 60, "min", seconds % 60, "s"),
        seconds @ ..86_400 => (seconds / 3600, "h", seconds / 60 % 60, "min"),
        seconds => (seconds / 86_400, "d", seconds / 3600 % 24, "h"),
    };
    match small {
        0 => format!("{large} {large_unit}"),
        _ => format!("{large} {large_unit} {small} {small_unit}"),
    }
}

/// A time in UTC, which the pages' script converts to the browser's time zone.
pub fn local_time(time: Timestamp) -> Markup {
    let Ok(time) = jiff::Timestamp::from_second(time.as_i64() / 1000) else {
        return html! { (NONE) };
    };
    html! { time datetime=(time) { (time.strftime("%Y-%m-%d %H:%M:%S UTC")) } }
}

/// The first `characters` of a text, with an ellipsis if it is longer.
pub fn clipped(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_short() {
        assert_eq!([0, 999, 1000, 1_234_567].map(count), ["0", "999", "1,000", "1,234,567"]);
        assert_eq!([0, 1023, 1536, 3 << 20].map(memory), ["0", "1023 MB", "1.5 GB", "3 TB"]);
        assert_eq!([0, 2048].map(bytes), ["0 B", "2 KB"]);
        let spans =
            [59, 61, 7200, 90_000].map(|seconds| duration_text(Duration::from_secs(seconds)));
        assert_eq!(spans, ["59 s", "1 min 1 s", "2 h", "1 d 1 h"]);
        assert_eq!(clipped("数据仓库", 2), "数据…");
    }

    #[test]
    fn a_time_beyond_the_calendar_is_left_out() {
        assert_eq!(local_time(Timestamp(u64::MAX)).0, NONE);
        assert!(local_time(Timestamp(1_700_000_000_123)).0.contains(">2023-11-14 22:13:20 UTC<"));
    }
}
