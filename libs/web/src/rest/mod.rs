//! Hadoop's REST conventions. A handler returns a [`Document`] or a [`RestError`], and the layer
//! that [`api`] adds writes it in the format that the caller accepts.

pub mod configuration;
mod error;
mod input;
mod listing;
mod value;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequestParts, Query, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::MethodRouter;
use axum::{Extension, Router};
use spinnery_records::Timestamp;

pub use error::{RestError, application_id};
pub use input::Input;
pub use listing::Listing;
pub use value::{SUBCLASS, Value, text};

use crate::fields;

const XML_DECLARATION: &str = r#"<?xml version="1.0" encoding="UTF-8"?>"#;

/// The format of a REST body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Xml,
}

impl Format {
    /// The format that the `Accept` header ranks higher, if it names either.
    fn named_in(headers: &HeaderMap) -> Option<Format> {
        let lines = headers.get_all(header::ACCEPT).iter().filter_map(|line| line.to_str().ok());
        let choices = lines.flat_map(|line| line.split(',')).filter_map(|choice| {
            let mut parts = choice.split(';').map(str::trim);
            let format = match parts.next()?.to_ascii_lowercase().as_str() {
                "application/json" => Format::Json,
                "application/xml" | "text/xml" => Format::Xml,
                _ => return None,
            };
            let rank = parts.find_map(|part| part.strip_prefix("q=")?.parse().ok());
            Some((format, rank.unwrap_or(1.0_f32))).filter(|(_, rank)| *rank > 0.0)
        });
        let best =
            choices.reduce(
                |(best, best_rank), (format, rank)| {
                    if rank > best_rank { (format, rank) } else { (best, best_rank) }
                },
            );
        best.map(|(format, _)| format)
    }

    /// The format that the caller prefers, or JSON.
    pub fn accepted_in(headers: &HeaderMap) -> Format {
        Format::named_in(headers).unwrap_or(Format::Json)
    }

    fn content_type(self) -> HeaderValue {
        HeaderValue::from_static(match self {
            Format::Json => "application/json;charset=utf-8",
            Format::Xml => "application/xml;charset=utf-8",
        })
    }
}

/// The body of a REST reply, before it is written as JSON or XML.
#[derive(Debug)]
pub struct Document {
    root: &'static str,
    /// Whether JSON wraps the content in the root's name, as Hadoop does for some replies only.
    is_named_in_json: bool,
    content: Value,
}

/// The result of a REST handler.
pub type RestResult = Result<Document, RestError>;

impl Document {
    /// A document whose root appears in both formats.
    pub fn named(root: &'static str, content: Value) -> Self {
        Document { root, is_named_in_json: true, content }
    }

    /// A document whose root appears only in XML.
    pub fn bare(root: &'static str, content: Value) -> Self {
        Document { root, is_named_in_json: false, content }
    }

    fn write(&self, format: Format) -> Vec<u8> {
        let mut out = Vec::new();
        match format {
            Format::Xml => {
                out.extend(XML_DECLARATION.as_bytes());
                self.content.write_xml(self.root, &mut out);
            }
            Format::Json if self.is_named_in_json => {
                out.extend(format!(r#"{{"{}":"#, self.root).as_bytes());
                self.content.write_json(&mut out);
                out.push(b'}');
            }
            Format::Json => self.content.write_json(&mut out),
        }
        out
    }
}

impl IntoResponse for Document {
    fn into_response(self) -> Response {
        Extension(Arc::new(self)).into_response()
    }
}

/// Serves each route beneath `prefix`, with or without a slash at its end.
pub fn api<S: Clone + Send + Sync + 'static>(
    prefix: &str,
    routes: impl IntoIterator<Item = (&'static str, MethodRouter<S>)>,
) -> Router<S> {
    let mut router = Router::new();
    for (path, methods) in routes {
        if !path.contains("{*") {
            router = router.route(&format!("{prefix}{path}/"), methods.clone());
        }
        router = router.route(&format!("{prefix}{path}"), methods);
    }
    router.route_layer(from_fn(write_documents))
}

async fn write_documents(request: Request, next: Next) -> Response {
    // Hadoop's `AuthenticatedURL` logs in with this method, and gives up unless it is accepted.
    if request.method() == Method::OPTIONS {
        return StatusCode::OK.into_response();
    }
    let format = Format::accepted_in(request.headers());
    let is_probe = request.method() == Method::HEAD;
    let mut response = next.run(request).await;
    match response.status() {
        // `LogsCLI` first probes each address without a name, and takes a refusal for an outage.
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if is_probe => {
            response = StatusCode::OK.into_response();
        }
        StatusCode::METHOD_NOT_ALLOWED => {
            response = RestError::not_allowed("HTTP 405 Method Not Allowed").into_response();
        }
        _ => {}
    }
    if let Some(document) = response.extensions_mut().remove::<Arc<Document>>() {
        response.headers_mut().remove(header::CONTENT_LENGTH);
        response.headers_mut().insert(header::CONTENT_TYPE, format.content_type());
        *response.body_mut() = Body::from(document.write(format));
    }
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    response
}

/// The parameters of a request's query.
pub struct Parameters {
    pairs: Vec<(String, String)>,
}

impl Parameters {
    pub fn of(uri: &Uri) -> Self {
        let pairs = Query::try_from_uri(uri).map_or_else(|_| Vec::new(), |Query(pairs)| pairs);
        Parameters { pairs }
    }

    /// A parameter's first value, even if it is empty.
    pub fn given(&self, name: &str) -> Option<&str> {
        self.pairs.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    /// A parameter's first value, unless it is empty.
    pub fn one(&self, name: &str) -> Option<&str> {
        self.given(name).filter(|value| !value.is_empty())
    }

    /// The same, whatever the case of the letters in its name.
    pub fn one_in_any_case(&self, name: &str) -> Option<&str> {
        let pair = self.pairs.iter().find(|(given, _)| given.eq_ignore_ascii_case(name));
        pair.map(|(_, value)| value.as_str()).filter(|value| !value.is_empty())
    }

    /// All items of a parameter that may be repeated and may hold a comma-separated list.
    pub fn all(&self, name: &str) -> Vec<&str> {
        let values = self.pairs.iter().filter(|(given, _)| given == name);
        let items = values.flat_map(|(_, value)| value.split(',')).map(str::trim);
        items.filter(|item| !item.is_empty()).collect()
    }
}

impl<S: Sync> FromRequestParts<S> for Parameters {
    type Rejection = RestError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, RestError> {
        Ok(Parameters::of(&parts.uri))
    }
}

/// A time as Hadoop's `Times.format` gives it, in this machine's zone.
pub fn date(time: Timestamp) -> String {
    let time = jiff::Timestamp::from_millisecond(time.as_i64()).unwrap_or(jiff::Timestamp::MAX);
    time.to_zoned(jiff::tz::TimeZone::system()).strftime("%a %b %d %H:%M:%S %z %Y").to_string()
}

/// The version fields that end either daemon's `info`. `daemon` has the names of the daemon's own
/// three fields. Tools compare the version with Hadoop's, so it is `hadoop`, and Spinnery's appears
/// only in the build version.
pub fn versions(daemon: [&'static str; 3], hadoop: &str) -> Value {
    let [version, build, built_on] = daemon;
    let ours = format!("{hadoop} from Spinnery {}", env!("CARGO_PKG_VERSION"));
    fields! {
        version: hadoop,
        build: &ours,
        built_on: "",
        "hadoopVersion": hadoop,
        "hadoopBuildVersion": &ours,
        "hadoopVersionBuiltOn": "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_the_one_ranked_higher() {
        let format = |accept: &'static str| {
            let headers = [(header::ACCEPT, HeaderValue::from_static(accept))];
            Format::accepted_in(&HeaderMap::from_iter(headers))
        };
        assert_eq!(format("*/*"), Format::Json);
        assert_eq!(format("text/html,application/xml;q=0.9,*/*;q=0.8"), Format::Xml);
        assert_eq!(format("application/xml; q=0.1, Application/JSON"), Format::Json);
        assert_eq!(format("application/xml;q=0"), Format::Json);
    }

    #[test]
    fn every_character_stays_text_in_both_formats() {
        let all: String = ('\0'..='\u{2ff}').chain("]]>\r\n数据🧶\u{fffe}".chars()).collect();
        let document = Document::named("app", fields! { "name": &all });
        let read = |format| {
            let input = Input::parse(&document.write(format), format).unwrap().within("app");
            input.text("name").unwrap().unwrap()
        };
        assert_eq!(read(Format::Json), all);
        let is_illegal = |character: char| {
            (character < ' ' && !"\t\n\r".contains(character)) || character == '\u{fffe}'
        };
        assert_eq!(read(Format::Xml), all.replace(is_illegal, "\u{fffd}"));
    }
}
