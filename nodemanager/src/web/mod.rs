//! The NodeManager's web server. Each family of routes is a module with a router, merged in
//! [`routes`].

mod log_access;
mod log_index;
mod log_pages;
mod monitoring;
mod pages;
mod rest;
mod rest_logs;

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn;
use spinnery_conf::Daemon;
use spinnery_conf::node::NodeManagerSettings;
use spinnery_records::NodeId;
use spinnery_web::authentication::simple::remember_names;
use spinnery_web::groups::CallerGroups;
use spinnery_web::origins::refuse_other_origins;
use spinnery_web::port::PortSettings;
pub use spinnery_web::port::{WebPort, WebPortError};
use tokio::net::TcpListener;

use crate::disks::Disks;
use crate::health::HealthChecker;
use crate::localize::Localizer;
use crate::logs::LogManager;
use crate::state::SharedState;

/// The parts of the node that the routes show. They only read them.
pub struct NodeView {
    settings: NodeManagerSettings,
    id: NodeId,
    web_port: u16,
    state: SharedState,
    disks: Arc<Disks>,
    health: Arc<HealthChecker>,
    logs: Arc<LogManager>,
    localizer: Arc<Localizer>,
    groups: CallerGroups,
}

impl NodeView {
    #[expect(clippy::too_many_arguments, reason = "each is a part that some route shows")]
    pub fn new(
        settings: NodeManagerSettings,
        id: NodeId,
        web_port: u16,
        state: SharedState,
        disks: Arc<Disks>,
        health: Arc<HealthChecker>,
        logs: Arc<LogManager>,
        localizer: Arc<Localizer>,
    ) -> Self {
        let groups = CallerGroups::new(&settings.groups);
        NodeView { settings, id, web_port, state, disks, health, logs, localizer, groups }
    }

    /// Serves until it is dropped, which closes every connection.
    pub async fn serve(self: Arc<Self>, port: WebPort) {
        port.serve(routes().layer(from_fn(refuse_other_origins)).with_state(self)).await;
    }
}

/// Loads the keys with which the NodeManager's web port is secured.
pub async fn open(
    listener: TcpListener,
    settings: &NodeManagerSettings,
) -> Result<WebPort, WebPortError> {
    let settings = PortSettings {
        address: &settings.web_address,
        security: &settings.security,
        authentication: settings.web_authentication.of(Daemon::NodeManager),
        groups: &settings.groups,
        tls: &settings.tls,
    };
    WebPort::open(listener, settings).await
}

/// All routes. None may change anything on a `GET`, or let the origins `null` or `*` read its
/// response.
fn routes() -> Router<Arc<NodeView>> {
    Router::new()
        .merge(log_pages::routes())
        .merge(log_index::routes())
        .merge(rest::routes().layer(from_fn(remember_names)))
        .merge(monitoring::routes())
        .merge(pages::routes())
}
