//! Parses the JSON records of a trace, with errors that name the line in the file.

use serde::de::{Error, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use spinnery_conf::Problem;

use crate::source::SourceFile;

/// Reads `part`, which is a slice of the source's text.
pub fn parse<'a, T: Deserialize<'a>>(source: &SourceFile, part: &'a str) -> Result<T, Problem> {
    serde_json::from_str(part).map_err(|error| to_problem(source, part, &error))
}

/// Splits a file into its top-level values. A top-level list is replaced by its items.
pub fn values(source: &SourceFile) -> Result<Vec<&str>, Problem> {
    let mut values = Vec::new();
    for value in serde_json::Deserializer::from_str(&source.text).into_iter::<&RawValue>() {
        match value.map_err(|error| to_problem(source, &source.text, &error))?.get() {
            list if list.starts_with('[') => {
                values
                    .extend(parse::<Vec<&RawValue>>(source, list)?.into_iter().map(RawValue::get));
            }
            value => values.push(value),
        }
    }
    Ok(values)
}

fn to_problem(source: &SourceFile, part: &str, error: &serde_json::Error) -> Problem {
    let mut origin = source.origin_of(part);
    origin.line = origin.line.map(|first| first + error.line().saturating_sub(1) as u32);
    // serde_json counts its position from the start of `part`, so that is removed.
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
    let cause: String = cause.chars().take(200).collect();
    let message = if error.is_data() { cause } else { format!("this is not valid JSON: {cause}") };
    Problem::error(&origin, message)
}

/// An integer which, as in Hadoop, may also be written in quotes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Long(pub i64);

impl<'de> Deserialize<'de> for Long {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Long(0))
    }
}

impl Visitor<'_> for Long {
    type Value = Long;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a whole number")
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Long, E> {
        Ok(Long(number))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Long, E> {
        let too_large = |_| E::invalid_value(Unexpected::Unsigned(number), &self);
        number.try_into().map(Long).map_err(too_large)
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Long, E> {
        let is_whole = number as i64 as f64 == number;
        let fraction = || E::invalid_value(Unexpected::Float(number), &self);
        is_whole.then_some(Long(number as i64)).ok_or_else(fraction)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Long, E> {
        text.trim().parse().map(Long).map_err(|_| E::invalid_value(Unexpected::Str(text), &self))
    }
}
