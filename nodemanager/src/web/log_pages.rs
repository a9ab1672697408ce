//! Serves containers' logs: as plain text, or at Hadoop's addresses as a page for a browser.

use std::fmt::Write;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde::Deserialize;
use spinnery_records::ContainerId;
use spinnery_web::authentication::WebCaller;
use spinnery_web::pages::{PageRequest, encode};

use super::log_access::{authorize, chunks, position};
use super::pages::{self, View};
use crate::logs::ContainerLogs;
use crate::tasks::blocking;
use crate::web::NodeView;

type Failure = (StatusCode, String);

#[derive(Deserialize)]
struct LogPath {
    container: String,
    /// Only Hadoop's addresses have this part.
    user: Option<String>,
    file: Option<String>,
}

#[derive(Deserialize)]
struct Options {
    /// Where to begin. Hadoop's pages call it `start`, and count a negative one from the end.
    #[serde(default, alias = "start")]
    offset: i64,
}

pub fn routes() -> Router<Arc<NodeView>> {
    let mut router =
        Router::new().route("/spinnery/v1/containers/{container}/logs/{file}", get(logs));
    for below in ["", "/", "/{file}", "/{file}/"] {
        let page = format!("/node/containerlogs/{{container}}/{{user}}{below}");
        router = router.route(&page, get(logs));
    }
    router
}

async fn logs(
    State(node): State<Arc<NodeView>>,
    Path(path): Path<LogPath>,
    Query(options): Query<Options>,
    caller: WebCaller,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let varies = [(header::VARY, "Accept")];
    if path.user.is_some() && PageRequest::is_from_browser(&headers) {
        return (varies, blocking(move || page(&node, &caller, &path, &options, &uri)).await)
            .into_response();
    }
    // A browser must not take a job's output for a page of this server.
    let as_text = [
        (header::CONTENT_TYPE, "text/plain; charset=utf-8"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (as_text, varies, blocking(move || plain_text(&node, &caller, path, options)).await)
        .into_response()
}

fn page(
    node: &NodeView,
    caller: &WebCaller,
    path: &LogPath,
    options: &Options,
    uri: &Uri,
) -> Result<Response, Failure> {
    let view = View { node, caller, request: &PageRequest::at(uri)? };
    let id = match pages::parse(&path.container) {
        Ok(id) => id,
        Err(fault) => return Ok(view.respond(Err(fault))),
    };
    let logs = ContainerLogs::find(&node.disks.all().logs, id);
    if !logs.exist()
        && let Some(page) = log_server_url(node, id, path, options.offset)
    {
        return Ok((StatusCode::FOUND, [(header::LOCATION, page)]).into_response());
    }
    let user = path.user.as_deref().unwrap_or_default();
    let file = path.file.as_deref();
    Ok(view.respond(pages::logs::show(&view, id, user, file, &logs)))
}

fn plain_text(
    node: &NodeView,
    caller: &WebCaller,
    path: LogPath,
    options: Options,
) -> Result<Response, Failure> {
    let id: ContainerId =
        path.container.parse().map_err(|error| (StatusCode::BAD_REQUEST, format!("{error}\n")))?;
    let missing = |what: String| (StatusCode::NOT_FOUND, format!("{what} on this node\n"));
    let logs = ContainerLogs::find(&node.disks.all().logs, id);
    if !logs.exist() {
        if let Some(page) = log_server_url(node, id, &path, options.offset) {
            return Ok((StatusCode::FOUND, [(header::LOCATION, page)]).into_response());
        }
        return Err(missing(format!("{id} has no logs")));
    }
    authorize(node, id.application(), caller)
        .map_err(|refusal| (StatusCode::FORBIDDEN, refusal + "\n"))?;
    let Some(name) = path.file else {
        let mut listing =
            format!("Logs of {id}. Add a name to this address to read that file.\n\n");
        for file in logs.list() {
            let _ = writeln!(listing, "{} : {} bytes", file.name.escape_debug(), file.length);
        }
        return Ok(listing.into_response());
    };
    let (file, length) =
        logs.open(&name).ok_or_else(|| missing(format!("{id} has no log {name:?}")))?;
    let start = position(options.offset, length);
    let chunks = chunks(file, start..length)
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")))?;
    Ok(([(header::CONTENT_LENGTH, length - start)], Body::from_stream(chunks)).into_response())
}

/// The log server's page for an ended application's container, to which Spark's links must lead.
fn log_server_url(node: &NodeView, id: ContainerId, path: &LogPath, start: i64) -> Option<String> {
    let server = node.settings.logs.aggregation.as_ref()?.server.as_ref()?;
    if node.state.lock().has_application(id.application()) {
        return None;
    }
    let mut page = format!("{}/{}/{id}/{id}", server.trim_end_matches('/'), node.id);
    for part in [path.user.as_ref()?].into_iter().chain(&path.file) {
        let _ = write!(page, "/{}", encode(part));
    }
    Some(if start == 0 { page } else { format!("{page}?start={start}") })
}
