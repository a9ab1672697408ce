//! Hadoop's `/jmx` endpoint, which serves the beans that `qry` or `get` selects. The beans' values
//! can also be added to `/prom`, under the names that Hadoop gives them there.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::MetricType;
use regex_lite::Regex;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use spinnery_records::Timing;

use crate::metrics::Scrape;

const DOMAIN: &str = "Hadoop";
/// The characters that an `ObjectName` allows only in a quoted value.
const SPECIAL: [char; 7] = [',', '=', ':', '"', '*', '?', '\n'];

/// A JMX bean as Hadoop's `/jmx` shows it: an object name and attributes.
pub struct Bean {
    /// The keys and values of the bean's object name: `service`, `name`, and any others.
    properties: Vec<(String, String)>,
    attributes: Map<String, Value>,
}

impl Bean {
    pub fn new(service: &str, name: &str, modeler_type: &str) -> Self {
        let properties = [("service", service), ("name", name)].map(|(k, v)| (k.into(), v.into()));
        let mut bean = Bean { properties: properties.into(), attributes: Map::new() };
        bean.set("modelerType", modeler_type);
        bean
    }

    /// The bean of a source of Hadoop's metrics system. `more` adds properties to its object name.
    pub fn of_metrics(service: &str, name: &str, more: &[(String, &str)]) -> Self {
        let mut bean = Bean::new(service, name, name);
        bean.properties.extend(more.iter().map(|(key, value)| (key.clone(), quoted(value))));
        let source = bean.name().split_once(",name=").map(|(_, source)| source.to_owned());
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        bean.set("modelerType", source).set("tag.Context", "yarn").set("tag.Hostname", host);
        bean
    }

    pub fn set(&mut self, attribute: &str, value: impl Into<Value>) -> &mut Self {
        self.attributes.insert(attribute.to_owned(), value.into());
        self
    }

    /// Sets the `NumOps` and `AvgTime` attributes of a rate. Hadoop's mean covers the last few
    /// seconds, while this one covers all operations.
    pub fn set_rate(&mut self, stem: &str, timing: Timing) -> &mut Self {
        self.set(&format!("{stem}NumOps"), timing.count)
            .set(&format!("{stem}AvgTime"), timing.mean_millis())
    }

    fn name(&self) -> String {
        let parts: Vec<_> =
            self.properties.iter().map(|(key, value)| format!("{key}={value}")).collect();
        format!("{DOMAIN}:{}", parts.join(","))
    }

    /// Adds the numeric attributes to a scrape, named as Hadoop's `PrometheusMetricsSink` names
    /// them.
    pub fn add_to(&self, scrape: &mut Scrape) {
        let tags = self.attributes.iter().filter_map(|(name, value)| {
            Some((name.strip_prefix("tag.")?.to_lowercase(), value.as_str()?))
        });
        let tags: Vec<_> = tags.collect();
        let labels: Vec<_> = tags.iter().map(|(name, value)| (name.as_str(), *value)).collect();
        for (attribute, value) in &self.attributes {
            if let Some(value) = value.as_f64() {
                let name =
                    [&self.properties[1].1, attribute].map(|part| snake_case(part)).join("_");
                scrape.family(MetricType::Unknown, &name, "As at /jmx.").with(&labels, value);
            }
        }
    }
}

/// Quotes a value as `ObjectName.quote` does, if it needs quoting.
fn quoted(value: &str) -> String {
    if !value.contains(SPECIAL) {
        return value.to_owned();
    }
    let escaped = ['\\', '"', '*', '?']
        .iter()
        .fold(value.to_owned(), |value, &special| value.replace(special, &format!("\\{special}")));
    format!("\"{}\"", escaped.replace('\n', "\\n"))
}

/// Converts a name to snake case. A word starts at a capital that follows or precedes a small
/// letter, so `NumActiveNMs` has four words.
fn snake_case(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let mut words = String::new();
    for (index, &letter) in letters.iter().enumerate() {
        let starts_word = index > 0
            && letter.is_ascii_uppercase()
            && (!letters[index - 1].is_ascii_uppercase()
                || letters.get(index + 1).is_some_and(char::is_ascii_lowercase));
        if (starts_word || !letter.is_ascii_alphanumeric()) && !words.ends_with('_') {
            words.push('_');
        }
        words.extend(letter.is_ascii_alphanumeric().then(|| letter.to_ascii_lowercase()));
    }
    words
}

/// The query of a request for `/jmx`.
#[derive(Deserialize)]
pub struct Request {
    qry: Option<String>,
    get: Option<String>,
}

/// The beans that a query selects: a JMX `ObjectName` pattern, and optionally a single attribute.
pub struct Selection {
    domain: Regex,
    properties: Vec<(String, Regex)>,
    /// Whether a bean may have other properties too.
    is_open: bool,
    attribute: Option<String>,
}

/// Why a `/jmx` query cannot be parsed.
pub enum Malformed {
    /// `get` does not have the form `NAME::ATTRIBUTE`.
    Get,
    /// The object name is not a valid pattern.
    Name,
}

impl Request {
    pub fn selection(&self) -> Result<Selection, Malformed> {
        let (pattern, attribute) = match (&self.get, self.qry.as_deref()) {
            (Some(get), _) => {
                let (pattern, attribute) = get.split_once("::").ok_or(Malformed::Get)?;
                (pattern, Some(attribute))
            }
            (None, pattern) => {
                (pattern.filter(|pattern| !pattern.is_empty()).unwrap_or("*:*"), None)
            }
        };
        Selection::parse(pattern, attribute).ok_or(Malformed::Name)
    }
}

impl Malformed {
    pub fn answer(self) -> Response {
        let (status, message) = match self {
            // `JMXJsonServlet` has already sent its status when it finds this error.
            Malformed::Get => (StatusCode::OK, "query format is not as expected."),
            Malformed::Name => (StatusCode::BAD_REQUEST, "A name is like Hadoop:name=BEAN,*"),
        };
        (status, format_like_hadoop(&json!({ "result": "ERROR", "message": message })))
            .into_response()
    }
}

/// Formats a reply with each attribute as `"name" : value` on a line of its own, since scripts
/// parse Hadoop's reply with grep and cut.
fn format_like_hadoop(answer: &Value) -> Response {
    let text: String = format!("{answer:#}")
        .lines()
        .map(|line| line.replacen("\": ", "\" : ", 1) + "\n")
        .collect();
    ([(header::CONTENT_TYPE, "application/json; charset=utf8")], text).into_response()
}

impl Selection {
    fn parse(pattern: &str, attribute: Option<&str>) -> Option<Self> {
        let (domain, list) = pattern.split_once(':')?;
        let mut is_quoted = false;
        let mut is_escaped = false;
        let parts = list.split(|letter| {
            is_quoted ^= letter == '"' && !is_escaped;
            is_escaped = is_quoted && letter == '\\' && !is_escaped;
            letter == ',' && !is_quoted
        });
        let mut properties = Vec::new();
        let mut is_open = false;
        for part in parts {
            match part.split_once('=') {
                Some((key, value)) if !key.is_empty() => {
                    properties.push((key.into(), glob(value)?))
                }
                None if part == "*" => is_open = true,
                _ => return None,
            }
        }
        let attribute = attribute.map(str::to_owned);
        Some(Selection { domain: glob(domain)?, properties, is_open, attribute })
    }

    /// Whether beans with this `name` could be selected, so that they are worth gathering.
    pub fn may_want(&self, name: &str) -> bool {
        self.domain.is_match(DOMAIN)
            && self.properties.iter().all(|(key, value)| key != "name" || value.is_match(name))
    }

    fn matches(&self, bean: &Bean) -> bool {
        let is_met = |(key, pattern): &(String, Regex)| {
            bean.properties.iter().any(|(own, value)| own == key && pattern.is_match(value))
        };
        self.domain.is_match(DOMAIN)
            && self.properties.iter().all(is_met)
            && (self.is_open || self.properties.len() == bean.properties.len())
    }

    /// The reply with the selected beans.
    pub fn answer(&self, beans: Vec<Bean>) -> Response {
        let mut shown = Vec::new();
        for mut bean in beans.into_iter().filter(|bean| self.matches(bean)) {
            if let Some(wanted) = &self.attribute {
                bean.attributes.retain(|name, _| name == wanted || name == "modelerType");
                if !bean.attributes.contains_key(wanted) {
                    let message = format!("No attribute with name {wanted} was found.");
                    bean.set("result", "ERROR").set("message", message);
                }
            }
            let name = ("name".to_owned(), bean.name().into());
            shown.push(Value::Object([name].into_iter().chain(bean.attributes).collect()));
        }
        format_like_hadoop(&json!({ "beans": shown }))
    }
}

/// Compiles a wildcard pattern. `*` matches any text and `?` any character, unless escaped with a
/// backslash.
fn glob(pattern: &str) -> Option<Regex> {
    let mut expression = String::new();
    let mut is_escaped = false;
    for letter in pattern.chars() {
        match letter {
            '*' if !is_escaped => expression += ".*",
            '?' if !is_escaped => expression += ".",
            _ => expression += &regex_lite::escape(letter.encode_utf8(&mut [0; 4])),
        }
        is_escaped = letter == '\\' && !is_escaped;
    }
    Regex::new(&format!("^{expression}$")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_with_any_name_is_found_by_the_name_that_its_bean_shows() {
        let beans = ["集群", "a,b=\"c\"\\", "*", "a\nb"]
            .map(|queue| Bean::of_metrics("S", "QueueMetrics", &[("q0".into(), queue)]));
        for bean in &beans {
            let selection = Selection::parse(&bean.name(), None).unwrap();
            let found: Vec<_> =
                beans.iter().filter(|other| selection.matches(other)).map(Bean::name).collect();
            assert_eq!(found, [bean.name()]);
        }
    }
}
