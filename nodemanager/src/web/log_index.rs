//! Lists the containers of an application that have logs here. The ResourceManager forgets those
//! that have ended, so `spinnery logs` asks the nodes.

use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;
use spinnery_records::{ApplicationId, ContainerId};
use spinnery_web::authentication::WebCaller;

use super::log_access::authorize;
use crate::layout;
use crate::tasks::blocking;
use crate::web::NodeView;

const MAX_CONTAINERS_PER_DISK: usize = 100_000;

#[derive(Serialize)]
struct Listing {
    containers: Vec<String>,
}

pub fn routes() -> Router<Arc<NodeView>> {
    Router::new().route("/spinnery/v1/applications/{application}/logs", get(list))
}

async fn list(
    State(node): State<Arc<NodeView>>,
    Path(application): Path<String>,
    caller: WebCaller,
) -> Result<Json<Listing>, (StatusCode, String)> {
    let id: ApplicationId =
        application.parse().map_err(|error| (StatusCode::BAD_REQUEST, format!("{error}\n")))?;
    blocking(move || {
        let containers = containers_with_logs(&node, id);
        if !containers.is_empty() {
            authorize(&node, id, &caller).map_err(|refusal| (StatusCode::FORBIDDEN, refusal))?;
        }
        Ok(Json(Listing { containers: containers.iter().map(ToString::to_string).collect() }))
    })
    .await
}

/// The containers in order. The job can put anything in its directory, so only its own containers'
/// names count.
pub fn containers_with_logs(node: &NodeView, id: ApplicationId) -> Vec<ContainerId> {
    let disks = node.disks.all();
    let directories =
        disks.logs.iter().flat_map(|disk| fs::read_dir(layout::application_logs(disk, id)));
    let entries =
        directories.flat_map(|directory| directory.flatten().take(MAX_CONTAINERS_PER_DISK));
    let containers = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let own = containers.filter(|container: &ContainerId| container.application() == id);
    BTreeSet::from_iter(own).into_iter().collect()
}
