//! The REST routes about the daemon itself. A standby answers `/info` and `/conf` too.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::middleware::from_fn;
use axum::response::Response;
use axum::routing::get;
use spinnery_conf::recovery::StoreKind;
use spinnery_protocol::HADOOP_VERSION;
use spinnery_web::authentication::WebCaller;
use spinnery_web::authentication::simple::remember_names;
use spinnery_web::fields;
use spinnery_web::rest::{Document, Parameters, RestError, api, configuration, versions};

use super::{PREFIX, RestRequest};
use crate::web::{DaemonRoutes, WebState};

const NO_ELECTION: &str =
    "Could not find leader elector. Verify both HA and automatic failover are enabled.";

pub fn routes() -> Router<Arc<DaemonRoutes>> {
    let own = api(PREFIX, [("", get(info)), ("/info", get(info))]);
    own.merge(api("", [("/conf", get(conf))])).route_layer(from_fn(remember_names))
}

/// Load balancers and clients find the active one by this, so it asks for no name. Under SPNEGO it
/// needs a ticket, as in Hadoop.
async fn info(State(daemon): State<Arc<DaemonRoutes>>) -> Document {
    let active = daemon.ha.active();
    let recovery = &daemon.configuration.current().recovery;
    let started_on =
        active.as_ref().map_or(daemon.started_at.as_i64(), |active| active.reports.info().id);
    let state = fields! {
        "id": started_on,
        "startedOn": started_on,
        "state": "STARTED",
        "haState": if active.is_some() { "ACTIVE" } else { "STANDBY" },
        "rmStateStoreName": match recovery.store {
            StoreKind::None => "none",
            StoreKind::Directory(_) => "folder",
            StoreKind::ZooKeeper => "zookeeper",
        },
    };
    let election = fields! {
        "haZooKeeperConnectionState": match active {
            _ if !daemon.ha.has_election() => NO_ELECTION,
            Some(_) => "CONNECTED",
            None => "UNKNOWN",
        },
    };
    let own =
        ["resourceManagerVersion", "resourceManagerBuildVersion", "resourceManagerVersionBuiltOn"];
    Document::named("clusterInfo", state.and(versions(own, HADOOP_VERSION)).and(election))
}

async fn conf(
    State(daemon): State<Arc<DaemonRoutes>>,
    sender: WebCaller,
    headers: HeaderMap,
    parameters: Parameters,
) -> Result<Response, RestError> {
    let settings = daemon.configuration.current().rest.clone();
    configuration::answer(settings, &sender, &headers, &parameters).await
}

pub(super) async fn user_info(State(state): State<WebState>, request: RestRequest) -> Document {
    let daemon = &state.configuration.current().user;
    let caller = request.caller.user();
    Document::bare("clusterUserInfo", fields! { "rmLoginUser": daemon, "requestedUser": caller })
}
