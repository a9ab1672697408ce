//! Parses amounts of resources in each of the allocation file's spellings.

use std::sync::LazyLock;

use regex_lite::Regex;
use spinnery_records::{ResourceTypes, Resources};

use crate::queues::{Amount, Amounts};
use crate::quoted;
use crate::values::trim;

/// An amount of resources in the allocation file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantity {
    Absolute(Resources),
    /// Percentages of the cluster.
    Relative(Amounts),
}

impl Quantity {
    pub fn amounts(self) -> Amounts {
        match self {
            Quantity::Absolute(resources) => {
                let limit = |amount| {
                    if amount == u64::MAX {
                        Amount::Percent(100.0)
                    } else {
                        Amount::Absolute(amount)
                    }
                };
                Amounts(resources.amounts().map(limit))
            }
            Quantity::Relative(amounts) => amounts,
        }
    }
}

/// Parses an amount. In the form with names, a type that is left out gets its amount in `missing`.
pub fn parse(text: &str, types: &ResourceTypes, missing: Resources) -> Result<Quantity, String> {
    // Text pasted from a web page has no-break spaces.
    let text = text.replace('\u{a0}', " ");
    let text = trim(&text).trim_end_matches(',');
    let parsed = match (text.contains('='), text.contains('%')) {
        (true, is_relative) => return named(text, types, missing, is_relative),
        (false, true) => percentages(&text.to_lowercase()).map(Quantity::Relative),
        (false, false) => memory_and_vcores(&text.to_lowercase()).map(Quantity::Absolute),
    };
    parsed.ok_or_else(|| {
        format!(
            "{} is not valid; write \"4096 mb, 2 vcores\", \"memory-mb=4096, vcores=2\", \"50%\" or \
             \"50% memory, 25% cpu\"",
            quoted(text)
        )
    })
}

/// `memory-mb=1024, vcores=2` or `memory-mb=50%, vcores=25%`.
fn named(
    text: &str,
    types: &ResourceTypes,
    missing: Resources,
    is_relative: bool,
) -> Result<Quantity, String> {
    let mut absolute = missing;
    let mut relative = Amounts::percent(100.0);
    for pair in text.split(',').map(trim) {
        let shown = quoted(pair);
        let (name, value) = pair
            .split_once('=')
            .ok_or_else(|| format!("{shown} has no name; write name=amount"))?;
        let index = types.index_of(trim(name)).ok_or_else(|| {
            let known: Vec<&str> = types.iter().map(|(name, _)| name).collect();
            format!("{shown} names no resource type; write one of {}", known.join(", "))
        })?;
        if is_relative {
            let percent = percentage(trim(value), "");
            relative.0[index] = percent.ok_or_else(|| {
                format!("{shown} is not a percentage; give one for all types or for none")
            })?;
        } else {
            let amount = trim(value).parse().ok().and_then(|amount: i64| amount.try_into().ok());
            absolute[index] = amount.ok_or_else(|| {
                format!("{shown} is not valid; write a whole number, without a unit")
            })?;
        }
    }
    Ok(if is_relative { Quantity::Relative(relative) } else { Quantity::Absolute(absolute) })
}

/// Parses `50%`, or `50% memory, 25% cpu`, which gives every other resource type 0%.
fn percentages(text: &str) -> Option<Amounts> {
    if !text.contains(',') {
        return percentage(text, "").map(|percent| Amounts([percent; _]));
    }
    let of = |name| percentage(trim(text.split(',').find(|part| part.contains(name))?), name);
    let mut amounts = Amounts::percent(0.0);
    amounts.0[Resources::MEMORY] = of("memory")?;
    amounts.0[Resources::VCORES] = of("cpu")?;
    Some(amounts)
}

fn percentage(text: &str, name: &str) -> Option<Amount> {
    let (number, rest) = text.split_once('%')?;
    let number = trim(number);
    let is_plain = number.starts_with(|character: char| character.is_ascii_digit())
        && number.chars().all(|character| character.is_ascii_digit() || character == '.');
    if !is_plain || trim(rest) != name {
        return None;
    }
    let percent: f32 = number.parse().ok()?;
    Some(Amount::Percent(percent.min(100.0)))
}

/// `1024 mb, 2 vcores`, in any order and with or without the comma. Fractions are dropped.
fn memory_and_vcores(text: &str) -> Option<Resources> {
    static AMOUNT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(-?\d+)(?:\.\d*)?\s*([a-z]+)").expect("the pattern is valid")
    });
    let mut parts: Vec<&str> = text.split(',').map(trim).collect();
    if parts.len() != 2 {
        parts = AMOUNT.find_iter(text).take(3).map(|found| found.as_str()).collect();
    }
    let of = |unit| {
        let part = parts.iter().find(|part| part.contains(unit))?;
        let found = AMOUNT
            .captures(part)
            .filter(|groups| part.starts_with(&groups[0]) && groups[2].starts_with(unit))?;
        found[1].parse::<i32>().ok()?.try_into().ok()
    };
    (parts.len() == 2).then_some(Resources::new(of("mb")?, of("vcores")?))
}
