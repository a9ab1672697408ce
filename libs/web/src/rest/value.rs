//! The content of a reply, which is written as JSON or XML the way Hadoop's JAXB classes are.

use std::fmt::Display;
use std::io::Write;
use std::sync::Arc;

use serde::{Serialize, Serializer};

/// The field that names an object's subclass: `type` in JSON, and an attribute in XML.
pub const SUBCLASS: &str = "xsi:type";
const XSI: &str = "http://www.w3.org/2001/XMLSchema-instance";

/// A tree of values that can be written as JSON or as XML.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// No value. A field with this value is left out, as is one with an empty list.
    Absent,
    Text(String),
    Whole(i64),
    Float(f32),
    Flag(bool),
    /// A list. XML repeats its field's element for each item.
    List(Vec<Value>),
    Object(Vec<(&'static str, Value)>),
}

/// Builds a [`Value::Object`]: `fields! { "name": value, ... }`.
#[macro_export]
macro_rules! fields {
    ($($name:tt: $value:expr),* $(,)?) => {
        $crate::rest::Value::Object(vec![$(($name, $crate::rest::Value::from($value))),*])
    };
}

pub fn text(value: impl Display) -> Value {
    Value::Text(value.to_string())
}

impl Value {
    /// This object's fields, followed by those of `more` if that is an object too.
    pub fn and(mut self, more: impl Into<Value>) -> Value {
        if let (Value::Object(fields), Value::Object(more)) = (&mut self, more.into()) {
            fields.extend(more);
        }
        self
    }

    /// A Java map in JAXB's form, which is absent if it is empty.
    pub fn entries<K: Into<Value>, V: Into<Value>>(map: impl IntoIterator<Item = (K, V)>) -> Value {
        let entry = |(key, value): (K, V)| fields! { "key": key.into(), "value": value.into() };
        let entries: Value = map.into_iter().map(entry).collect();
        (!entries.is_left_out()).then(|| fields! { "entry": entries }).into()
    }

    fn is_left_out(&self) -> bool {
        matches!(self, Value::Absent) || matches!(self, Value::List(items) if items.is_empty())
    }

    pub(super) fn write_json(&self, out: &mut Vec<u8>) {
        // Writing these types to a vector cannot fail.
        let _ = serde_json::to_writer(out, self);
    }

    pub(super) fn write_xml(&self, name: &str, out: &mut Vec<u8>) {
        let _ = match self {
            Value::Absent => return,
            Value::List(items) => return items.iter().for_each(|item| item.write_xml(name, out)),
            Value::Text(text) => write!(out, "<{name}>{}", xml_text(text)),
            Value::Whole(number) => write!(out, "<{name}>{number}"),
            Value::Float(number) => write!(out, "<{name}>{number:?}"),
            Value::Flag(flag) => write!(out, "<{name}>{flag}"),
            Value::Object(fields) => {
                let opened = match fields.iter().find(|(field, _)| *field == SUBCLASS) {
                    Some((_, Value::Text(class))) => {
                        write!(out, r#"<{name} xmlns:xsi="{XSI}" {SUBCLASS}="{class}">"#)
                    }
                    _ => write!(out, "<{name}>"),
                };
                for (field, value) in fields.iter().filter(|(field, _)| *field != SUBCLASS) {
                    value.write_xml(field, out);
                }
                opened
            }
        };
        let _ = write!(out, "</{name}>");
    }
}

/// Escapes text for XML. XML 1.0 cannot hold most control characters, even as references, so they
/// are replaced.
fn xml_text(text: &str) -> String {
    let is_illegal = |character| matches!(character, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    quick_xml::escape::escape(text).replace(is_illegal, "\u{fffd}")
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Value::Absent => serializer.serialize_none(),
            Value::Text(text) => serializer.serialize_str(text),
            Value::Whole(number) => serializer.serialize_i64(*number),
            Value::Float(number) => serializer.serialize_f32(*number),
            Value::Flag(flag) => serializer.serialize_bool(*flag),
            Value::List(items) => serializer.collect_seq(items),
            Value::Object(fields) => {
                let shown = fields.iter().filter(|(_, value)| !value.is_left_out());
                let in_json = |name| if name == SUBCLASS { "type" } else { name };
                serializer.collect_map(shown.map(|(name, value)| (in_json(*name), value)))
            }
        }
    }
}

macro_rules! conversions {
    ($($($from:ty),+ => $convert:expr;)*) => {$($(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                let convert: fn($from) -> Value = $convert;
                convert(value)
            }
        }
    )+)*};
}

conversions! {
    String => Value::Text;
    &str, &String, &Arc<str> => |text| Value::Text(text.to_string());
    bool => Value::Flag;
    i64 => Value::Whole;
    i32, u32 => |number| Value::Whole(number.into());
    u64, usize => |number| Value::Whole(number.try_into().unwrap_or(i64::MAX));
    // JSON cannot represent NaN or infinity.
    f32 => |number| Value::Float(if number.is_finite() { number } else { 0.0 });
    spinnery_records::Timestamp => |time| Value::Whole(time.as_i64());
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Value::Absent, Into::into)
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Value::List(items.into_iter().map(Into::into).collect())
    }
}
