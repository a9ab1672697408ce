//! Parses a request's body as leniently as JAXB does: a number may be in quotes, and a list of one
//! item may be given as that item alone.

use std::str::FromStr;
use std::time::Duration;

use axum::extract::{FromRequest, Request};
use axum::http::header;
use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;
use serde_json::{Map, Value};

use super::{Format, RestError};

const MAX_BODY_BYTES: usize = 1024 * 1024;
const MAX_XML_DEPTH: usize = 32;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

/// A parsed JSON or XML body, or a value within one. XML's root element is the outermost object.
#[derive(Clone, Debug, PartialEq)]
pub struct Input(Value);

impl<S: Sync> FromRequest<S> for Input {
    type Rejection = RestError;

    async fn from_request(request: Request, _: &S) -> Result<Self, RestError> {
        let declared =
            request.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let is_xml = declared.is_some_and(|kind| kind.to_ascii_lowercase().contains("xml"));
        let reading = axum::body::to_bytes(request.into_body(), MAX_BODY_BYTES);
        let bytes = (tokio::time::timeout(BODY_TIMEOUT, reading).await)
            .map_err(|_| RestError::too_slow("The body did not come within a minute"))?
            .map_err(|_| {
                RestError::too_large(format_args!("A body may have {MAX_BODY_BYTES} bytes at most"))
            })?;
        Input::parse(&bytes, if is_xml { Format::Xml } else { Format::Json })
    }
}

impl Input {
    pub(super) fn parse(bytes: &[u8], format: Format) -> Result<Self, RestError> {
        let text =
            str::from_utf8(bytes).map_err(|_| RestError::bad_request("The body is not UTF-8"))?;
        let text = text.trim_start_matches('\u{feff}');
        let (name, parsed) = match format {
            Format::Json => ("JSON", serde_json::from_str(text).map_err(|error| error.to_string())),
            Format::Xml => ("XML", read_xml(text).map_err(|error| error.to_string())),
        };
        parsed.map(Input).map_err(|cause| {
            RestError::bad_request(format_args!("The body is not valid {name}: {cause}"))
        })
    }

    /// Unwraps the object from its root's name, which JSON bodies may or may not have.
    pub fn within(mut self, root: &str) -> Self {
        self.0.get_mut(root).filter(|inner| inner.is_object()).map(Value::take).map_or(self, Input)
    }

    /// The field with this name, unless it is missing or null.
    pub fn part(&self, name: &str) -> Option<Input> {
        self.0.get(name).filter(|value| !value.is_null()).cloned().map(Input)
    }

    /// The items of the field with this name, which may be a list or a single item.
    pub fn each(&self, name: &str) -> Vec<Input> {
        match self.part(name) {
            Some(Input(Value::Array(items))) => items.into_iter().map(Input).collect(),
            single => single.into_iter().collect(),
        }
    }

    pub fn text(&self, name: &str) -> Result<Option<String>, RestError> {
        self.part(name).map(|part| part.into_text(name)).transpose()
    }

    pub fn texts(&self, name: &str) -> Result<Vec<String>, RestError> {
        self.each(name).into_iter().map(|item| item.into_text(name)).collect()
    }

    /// Parses a field that holds a number, a name or a boolean, ignoring white space around it.
    pub fn parsed<T: FromStr>(&self, name: &str) -> Result<Option<T>, RestError> {
        let parse = |text: String| {
            let refusal = format_args!("{text:.100} is not a valid value for {name}");
            let text = text.trim();
            // Scripts that compute a size often produce 1024.0.
            let whole = text.strip_suffix(".0").unwrap_or(text);
            text.parse().or_else(|_| whole.parse()).map_err(|_| RestError::bad_request(refusal))
        };
        self.text(name)?.map(parse).transpose()
    }

    pub fn required<T: FromStr>(&self, name: &str) -> Result<T, RestError> {
        self.parsed(name)?
            .ok_or_else(|| RestError::bad_request(format_args!("The body lacks {name}")))
    }

    /// The entries of a Java map, each with its key. An entry's other field is `value`.
    pub fn entries(&self, name: &str) -> Result<Vec<(String, Input)>, RestError> {
        let Some(map) = self.part(name) else { return Ok(Vec::new()) };
        let has_other_fields =
            |fields: &Map<String, Value>| fields.keys().any(|key| key != "entry");
        if map.0.is_array() || map.0.as_object().is_some_and(has_other_fields) {
            let form = r#"{"entry": [{"key": ..., "value": ...}]}"#;
            return Err(RestError::bad_request(format_args!("{name} must have the form {form}")));
        }
        map.each("entry").into_iter().map(|entry| Ok((entry.required("key")?, entry))).collect()
    }

    fn into_text(self, name: &str) -> Result<String, RestError> {
        match self.0 {
            Value::String(text) => Ok(text),
            plain @ (Value::Number(_) | Value::Bool(_)) => Ok(plain.to_string()),
            _ => Err(RestError::bad_request(format_args!("{name} must be a single, plain value"))),
        }
    }
}

/// Converts XML to JSON values. An element with children becomes an object, in which a repeated
/// name is a list. Any other element becomes text.
fn read_xml(xml: &str) -> Result<Value, Box<dyn std::error::Error>> {
    let mut reader = Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let mut open = Vec::<(Map<String, Value>, String)>::new();
    let mut root = None;
    loop {
        let piece = match reader.read_event()? {
            Event::Start(_) if root.is_some() => return Err("it has a second root".into()),
            Event::Start(_) if open.len() == MAX_XML_DEPTH => {
                return Err(format!("it is nested more than {MAX_XML_DEPTH} deep").into());
            }
            Event::Start(_) => {
                open.push(Default::default());
                continue;
            }
            Event::End(end) => {
                let (children, text) = open.pop().ok_or("an end tag has no start")?;
                let value = if children.is_empty() { text.into() } else { children.into() };
                let name = end.local_name().as_ref().to_owned();
                match open.last_mut() {
                    Some((siblings, _)) => add(siblings, name, value),
                    None => root = Some(value),
                }
                continue;
            }
            Event::Text(text) => text.xml10_content().into_owned(),
            Event::CData(text) => text.xml10_content().into_owned(),
            Event::GeneralRef(name) => unescape(&format!("&{};", &*name))?.into_owned(),
            Event::DocType(_) => return Err("a DOCTYPE is not accepted".into()),
            Event::Eof => return root.ok_or("it ends before its root element does".into()),
            _ => continue,
        };
        if let Some((_, text)) = open.last_mut() {
            text.push_str(&piece);
        }
    }
}

fn add(fields: &mut Map<String, Value>, name: String, value: Value) {
    match fields.get_mut(&name) {
        Some(Value::Array(earlier)) => earlier.push(value),
        Some(first) => *first = Value::Array(vec![first.take(), value]),
        None => drop(fields.insert(name, value)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_formats_read_alike_however_they_are_saved() {
        let json = r#"{"n": 7, "tag": "a&b", "env": {"entry": {"key": "K", "value": " v"}}}"#;
        let quoted = r#"{"app": {"n": "7", "tag": ["a&b"], "env": {"entry": [{"key": "K", "value": " v"}]}}}"#;
        let xml = "<?xml version='1.0'?>\n<!-- c -->\n<app>\n <n> 7\n</n><tag>a&amp;<![CDATA[b]]></tag>\n\
                   <env><entry><key>&#75;</key><value> v</value></entry></env><none/></app>\n";
        for (body, format) in [(json, Format::Json), (quoted, Format::Json), (xml, Format::Xml)] {
            for body in [body.to_owned(), format!("\u{feff}{}\r\n", body.replace('\n', "\r\n"))] {
                let input = Input::parse(body.as_bytes(), format).unwrap().within("app");
                assert_eq!(input.required::<i32>("n").unwrap(), 7);
                assert_eq!(input.texts("tag").unwrap(), ["a&b"]);
                let [(key, entry)] = &input.entries("env").unwrap()[..] else { panic!("{body}") };
                assert_eq!((&**key, &*entry.text("value").unwrap().unwrap()), ("K", " v"));
                assert_eq!(input.entries("none").unwrap(), []);
            }
        }
    }

    #[test]
    fn a_whole_number_may_have_a_point() {
        let input = Input::parse(br#"{"a": 1024.0, "b": 1.5, "c": "v1.0"}"#, Format::Json).unwrap();
        assert_eq!(input.required::<i64>("a").unwrap(), 1024);
        assert!(input.required::<i64>("b").unwrap_err().to_string().contains("1.5 is not"));
        assert_eq!(input.required::<String>("c").unwrap(), "v1.0");
    }

    #[test]
    fn what_cannot_be_read_is_refused_with_the_cause() {
        let refusal = |body: &[u8], format| Input::parse(body, format).unwrap_err().to_string();
        for (xml, cause) in [
            ("<a><b></b>", "ends before"),
            ("<a/><a/>", "second root"),
            ("<!DOCTYPE a [<!ENTITY e 'x'>]><a>&e;</a>", "DOCTYPE"),
            ("<a>&e;</a>", "entity"),
            (&"<a>".repeat(1000), "nested"),
        ] {
            assert!(refusal(xml.as_bytes(), Format::Xml).contains(cause), "{xml}");
        }
        assert!(refusal("[".repeat(1000).as_bytes(), Format::Json).contains("recursion"));
        assert!(refusal(b"\xff\xfe{\0}\0", Format::Json).contains("UTF-8"));
        let plain_map = Input::parse(br#"{"env": {"K": "v"}}"#, Format::Json).unwrap();
        assert!(plain_map.entries("env").unwrap_err().to_string().contains("must have the form"));
    }
}
