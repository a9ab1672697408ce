//! `GET /conf`: the daemon's configuration, with its secrets hidden.

use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use spinnery_conf::{RestSettings, ShownProperty};
use tokio::task::spawn_blocking;

use super::{Document, Format, Parameters, RestError, Value};
use crate::authentication::WebCaller;
use crate::fields;

/// The reply to `GET /conf`: every key, or the one that the parameter `name` gives.
pub async fn answer(
    settings: RestSettings,
    caller: &WebCaller,
    headers: &HeaderMap,
    parameters: &Parameters,
) -> Result<Response, RestError> {
    caller.rest_user()?;
    let mut properties = spawn_blocking(move || settings.shown_properties())
        .await
        .map_err(RestError::unavailable)?;
    let wanted = parameters.one("name");
    if let Some(name) = wanted {
        properties.retain(|property| property.name == name);
        if properties.is_empty() {
            return Err(RestError::not_found(format_args!("Property {name} not found")));
        }
    }
    let format = match parameters.one("format") {
        Some("json") => Format::Json,
        _ => Format::named_in(headers).unwrap_or(Format::Xml),
    };
    let (content, content_type) = match format {
        Format::Xml => (
            fields! { "property": Value::from_iter(properties.into_iter().map(in_xml)) },
            "text/xml;charset=utf-8",
        ),
        Format::Json => {
            let mut shown = properties.into_iter().map(in_json);
            let content = match wanted {
                Some(_) => fields! { "property": shown.next() },
                None => fields! { "properties": Value::from_iter(shown) },
            };
            (content, "application/json;charset=utf-8")
        }
    };
    let body = Document::bare("configuration", content).write(format);
    Ok(([(header::CONTENT_TYPE, content_type)], body).into_response())
}

/// A property as `Configuration.writeXml` writes it, with `${...}` left unexpanded.
fn in_xml(property: ShownProperty) -> Value {
    fields! {
        "name": property.name,
        "value": property.value.map_or("******".into(), |value| value.written),
        "final": property.is_final,
        "source": &property.source,
    }
}

fn in_json(property: ShownProperty) -> Value {
    fields! {
        "key": property.name,
        "value": property.value.map_or("<redacted>".into(), |value| value.expanded),
        "isFinal": property.is_final,
        "resource": &property.source,
    }
}
