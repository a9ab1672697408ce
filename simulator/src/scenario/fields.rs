//! Typed access to a scenario's TOML. Each value knows its key and line, so that errors can name
//! both.

use std::ops::RangeInclusive;

use spinnery_conf::{Origin, Problem, quoted};
use spinnery_records::Resources;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::Millis;
use crate::job::{DEFAULT_SIZE, MAX_MEMORY_MB, MAX_VCORES};
use crate::source::SourceFile;

/// A TOML table, with its position in the file.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    source: &'a SourceFile,
    offset: usize,
    entries: &'a DeTable<'a>,
}

/// A TOML value, with its key and its position in the file.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    source: &'a SourceFile,
    pub key: &'a str,
    value: &'a Spanned<DeValue<'a>>,
}

pub fn parse(source: &SourceFile) -> Result<DeTable<'_>, Problem> {
    DeTable::parse(&source.text).map(Spanned::into_inner).map_err(|error| {
        let origin = error.span().map_or(source.file_origin(), |span| source.at(span.start));
        Problem::error(&origin, format!("this is not valid TOML: {}", error.message()))
    })
}

impl<'a> Table<'a> {
    pub fn top(source: &'a SourceFile, entries: &'a DeTable<'a>) -> Self {
        Table { source, offset: 0, entries }
    }

    pub fn origin(&self) -> Origin {
        self.source.at(self.offset)
    }

    /// The table's fields, in the order of the file.
    pub fn fields(&self) -> Vec<Field<'a>> {
        let field = |(key, value): (&'a Spanned<_>, _)| Field {
            source: self.source,
            key: AsRef::<str>::as_ref(key.get_ref()),
            value,
        };
        let mut fields: Vec<Field> = self.entries.iter().map(field).collect();
        fields.sort_by_key(|field| field.value.span().start);
        fields
    }

    /// Fails on any key that is not in `keys`. `what` names the table in the message, as in "a
    /// job".
    pub fn with_keys(self, what: &str, keys: &[&str]) -> Result<Self, Problem> {
        let Some(unknown) = self.fields().into_iter().find(|field| !keys.contains(&field.key))
        else {
            return Ok(self);
        };
        let typed = unknown.key.to_lowercase().replace('_', "-");
        let is_meant = |key: &&&str| {
            key.strip_prefix(&typed).is_some_and(|unit| unit.starts_with('-'))
                || (typed.len() < 40 && strsim::osa_distance(&typed, key) <= key.len() / 4)
        };
        let remedy = match keys.iter().find(is_meant) {
            Some(meant) => format!("did you mean {meant}?"),
            None if super::TOP_KEYS.contains(&unknown.key) => {
                "move it above the first [heading], as all that follows one belongs to it".into()
            }
            None => format!("it has {}", keys.join(", ")),
        };
        Err(unknown.error(format!("is not a key of {what}; {remedy}")))
    }

    pub fn get(&self, key: &'a str) -> Option<Field<'a>> {
        self.entries.get(key).map(|value| Field { source: self.source, key, value })
    }

    pub fn require(&self, key: &'a str) -> Result<Field<'a>, Problem> {
        self.get(key).ok_or_else(|| Problem::error(&self.origin(), "is missing").about(key))
    }

    pub fn optional<T>(
        &self,
        key: &'a str,
        read: impl FnOnce(Field<'a>) -> Result<T, Problem>,
    ) -> Result<Option<T>, Problem> {
        self.get(key).map(read).transpose()
    }

    pub fn integer_or(
        &self,
        key: &'a str,
        range: RangeInclusive<u64>,
        default: u64,
    ) -> Result<u64, Problem> {
        self.get(key).map_or(Ok(default), |field| field.integer(range))
    }

    /// A container's `memory-mb` and `vcores`.
    pub fn size(&self) -> Result<Resources, Problem> {
        Ok(Resources::new(
            self.integer_or("memory-mb", 1..=MAX_MEMORY_MB, DEFAULT_SIZE.memory_mb())?,
            self.integer_or("vcores", 0..=MAX_VCORES, DEFAULT_SIZE.vcores())?,
        ))
    }
}

impl<'a> Field<'a> {
    pub fn origin(&self) -> Origin {
        self.source.at(self.value.span().start)
    }

    /// An error about this field, at its line.
    pub fn error(&self, message: impl Into<String>) -> Problem {
        Problem::error(&self.origin(), message).about(self.key)
    }

    /// An error that shows the value, and says what to write instead.
    pub fn expected(&self, what: &str) -> Problem {
        let written = match self.value.get_ref() {
            DeValue::String(text) => format!("the text {}", quoted(text)),
            DeValue::Array(_) => "a list".to_owned(),
            DeValue::Table(_) => "a table".to_owned(),
            _ => self.source.text[self.value.span()].chars().take(40).collect(),
        };
        self.error(format!("{written} is not valid; write {what}"))
    }

    /// A list's items. Any other value stands for a list of one.
    pub fn items(self) -> Vec<Field<'a>> {
        match self.value.get_ref() {
            DeValue::Array(items) => items.iter().map(|value| Field { value, ..self }).collect(),
            _ => vec![self],
        }
    }

    pub fn each<T>(self, read: impl FnMut(Self) -> Result<T, Problem>) -> Result<Vec<T>, Problem> {
        self.items().into_iter().map(read).collect()
    }

    pub fn table(self) -> Result<Table<'a>, Problem> {
        let entries = self.value.get_ref().as_table();
        let table =
            |entries| Table { source: self.source, offset: self.value.span().start, entries };
        entries.map(table).ok_or_else(|| self.expected("a table: { key = value, ... }"))
    }

    pub fn text(self) -> Result<&'a str, Problem> {
        let text = self.value.get_ref().as_str().map(str::trim).filter(|text| !text.is_empty());
        text.ok_or_else(|| self.expected("some text in quotes"))
    }

    pub fn flag(self) -> Result<bool, Problem> {
        self.value.get_ref().as_bool().ok_or_else(|| self.expected("true or false"))
    }

    /// A string or a number, as the text that a configuration file would hold.
    pub fn scalar_text(self) -> Result<String, Problem> {
        match self.as_number() {
            Some(number) => Ok(number.to_string()),
            None => self.text().map(str::to_owned),
        }
    }

    /// A string, a number or a flag, as the value of a key in yarn-site.xml.
    pub fn setting_text(self) -> Result<String, Problem> {
        match self.value.get_ref() {
            DeValue::Boolean(flag) => Ok(flag.to_string()),
            DeValue::String(text) => Ok(text.to_string()),
            _ => self.scalar_text().map_err(|_| self.expected("text, a number, true or false")),
        }
    }

    fn as_number(&self) -> Option<f64> {
        match self.value.get_ref() {
            DeValue::Integer(literal) => i64::from_str_radix(literal.as_str(), literal.radix())
                .ok()
                .map(|number| number as f64),
            DeValue::Float(literal) => literal.as_str().parse().ok(),
            _ => None,
        }
    }

    pub fn number(self, range: RangeInclusive<f64>) -> Result<f64, Problem> {
        let expected = || format!("a number from {} to {}", range.start(), range.end());
        self.as_number()
            .filter(|number| range.contains(number))
            .ok_or_else(|| self.expected(&expected()))
    }

    pub fn integer(self, range: RangeInclusive<u64>) -> Result<u64, Problem> {
        let integer = self.as_number().filter(|number| *number >= 0.0 && number.fract() == 0.0);
        let expected = || format!("a whole number from {} to {}", range.start(), range.end());
        (integer.map(|number| number as u64).filter(|number| range.contains(number)))
            .ok_or_else(|| self.expected(&expected()))
    }

    pub fn seconds(self) -> Result<Millis, Problem> {
        self.number(0.0..=Millis::LONGEST.seconds()).map(Millis::from_seconds)
    }
}
