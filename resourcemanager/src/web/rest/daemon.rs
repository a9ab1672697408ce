//! What a standby answers for itself.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::middleware::from_fn;
use axum::response::Response;
use axum::routing::get;
use spinnery_conf::recovery::StoreKind;
use spinnery_protocol::HADOOP_VERSION;
use spinnery_web::callers::{RestCaller, remember_names};
use spinnery_web::fields;
use spinnery_web::rest::{Document, Parameters, RestError, api, configuration, versions};

use super::{PREFIX, PageRequest};
use crate::daemon::Daemon;

const NO_ELECTION: &str =
    "Could not find leader elector. Verify both HA and automatic failover are enabled.";

pub fn routes() -> Router<Arc<Daemon>> {
    let own = api(PREFIX, [("", get(info)), ("/info", get(info))]);
    own.merge(api("", [("/conf", get(conf))])).route_layer(from_fn(remember_names))
}

/// Load balancers and clients find the active one by this, so it asks for no name.
async fn info(State(daemon): State<Arc<Daemon>>) -> Document {
    let active = daemon.active();
    let recovery = &daemon.settings.recovery;
    let started_on = active.as_ref().map_or(daemon.started_at.as_i64(), |active| active.cluster.id);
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
        "haZooKeeperConnectionState": match daemon.election() {
            None => NO_ELECTION,
            Some(_) if active.is_some() => "CONNECTED",
            Some(_) => "UNKNOWN",
        },
    };
    let own =
        ["resourceManagerVersion", "resourceManagerBuildVersion", "resourceManagerVersionBuiltOn"];
    Document::named("clusterInfo", state.and(versions(own, HADOOP_VERSION)).and(election))
}

async fn conf(
    State(daemon): State<Arc<Daemon>>,
    visitor: RestCaller,
    headers: HeaderMap,
    parameters: Parameters,
) -> Result<Response, RestError> {
    let settings = daemon.configuration.current().rest.clone();
    configuration::answer(settings, &visitor, &headers, &parameters).await
}

pub(super) async fn user_info(visit: PageRequest) -> Document {
    let daemon = &visit.cluster.settings.user;
    let caller = &visit.caller.user;
    Document::bare("clusterUserInfo", fields! { "rmLoginUser": daemon, "requestedUser": caller })
}
