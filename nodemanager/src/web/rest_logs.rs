//! Serves containers' logs in the REST API, in the form that Hadoop's `yarn logs` prints as it gets
//! them.

use std::ops::Range;

use axum::body::{Body, Bytes};
use axum::extract::Path;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use spinnery_records::ContainerId;
use spinnery_web::fields;
use spinnery_web::rest::{Document, Format, Parameters, RestError, RestResult, Value, date, text};

use super::log_access::{chunks, position};
use super::rest::{RestRequest, container_id, state_of};
use crate::logs::ContainerLogs;
use crate::tasks::blocking;

/// A container's logs, if the caller may read them. This may block.
fn logs_of(request: &RestRequest, id: ContainerId) -> Result<ContainerLogs, RestError> {
    let logs = ContainerLogs::find(&request.node.disks.all().logs, id);
    // A container that is still being localized has no directory yet.
    if !logs.exist() && request.node.state.lock().container(id).is_none() {
        return Err(RestError::not_found(format_args!("{id} has no logs on this node")));
    }
    request.may_view(id.application())?;
    Ok(logs)
}

pub async fn list(request: RestRequest, headers: HeaderMap, Path(id): Path<String>) -> RestResult {
    let id = container_id(&id)?;
    let node = text(&request.node.id);
    let files = blocking(move || logs_of(&request, id).map(|logs| logs.list())).await?;
    let files = files.into_iter().map(|file| {
        fields! {
            "fileName": file.name,
            "fileSize": text(file.length),
            "lastModifiedTime": date(file.modified.timestamp()),
        }
    });
    let logs = fields! {
        "containerLogInfo": Value::from_iter(files),
        "logAggregationType": "LOCAL",
        "containerId": text(id),
        "nodeId": node,
    };
    Ok(match Format::accepted_in(&headers) {
        Format::Json => Document::named("containerLogsInfo", logs),
        Format::Xml => Document::bare("containerLogsInfoes", fields! { "containerLogsInfo": logs }),
    })
}

/// Serves one log file. `yarn logs` prints whatever comes, so a refusal is plain text too.
pub async fn read(
    request: RestRequest,
    parameters: Parameters,
    Path((id, name)): Path<(String, String)>,
) -> Response {
    let answer = blocking(move || open(&request, &parameters, container_id(&id)?, &name)).await;
    answer.unwrap_or_else(RestError::into_text)
}

fn open(
    request: &RestRequest,
    parameters: &Parameters,
    id: ContainerId,
    name: &str,
) -> Result<Response, RestError> {
    let content_type = match parameters.one("format") {
        None | Some("text") => "text/plain;charset=utf-8",
        Some("octet-stream") => "application/octet-stream",
        Some(_) => {
            let valid = "The valid values for the parameter : format are [text, octet-stream]";
            return Err(RestError::bad_request(valid));
        }
    };
    let size = (parameters.one("size").map_or(Ok(i64::MAX), str::parse)).map_err(|_| {
        RestError::bad_request("size must be a number of bytes; below 0, from the end")
    })?;
    let (file, length) = (logs_of(request, id)?.open(name)).ok_or_else(|| {
        RestError::not_found(format_args!("{id} has no log {name:?} on this node"))
    })?;
    let modified =
        file.metadata().and_then(|metadata| metadata.modified()).map_err(RestError::unavailable)?;

    let title = format!("Container: {id} on {}", request.node.id);
    let heading = format!(
        "{title}\nLogAggregationType: LOCAL\n{}\nLogType:{name}\nLogLastModifiedTime:{}\n\
         LogLength:{length}\nLogContents:\n",
        "=".repeat(title.len()),
        date(modified.into()),
    );
    let end = format!("End of LogType:{name}");
    let caveat = match request.node.state.with_container(id, state_of) {
        Some("RUNNING") => {
            format!(
                "This log file belongs to a running container ({id}) and so may not be complete."
            )
        }
        _ => String::new(),
    };
    let ending = format!("{end}.{caveat}\n{}\n\n", "*".repeat(end.chars().count() + 50));

    let piece = |text: String| stream::iter([Ok(Bytes::from(text))]);
    let contents = chunks(file, part(length, size)).map_err(RestError::unavailable)?;
    let body = Body::from_stream(piece(heading).chain(contents).chain(piece(ending)));
    Ok(([(header::CONTENT_TYPE, content_type)], body).into_response())
}

/// The first `size` bytes or, if that is negative, the last.
fn part(length: u64, size: i64) -> Range<u64> {
    let cut = position(size, length);
    if size < 0 { cut..length } else { 0..cut }
}
