//! The web port: the REST API, the pages, the metrics and the web proxy.
//!
//! [`DaemonRoutes`] answers for the daemon itself, on a standby too, and passes all other
//! requests to the [`routes`] of the present term.

mod authentication;
mod daemon_routes;
mod monitoring;
mod origins;
mod pages;
mod policies;
mod proxy;
mod quotas;
mod rest;
mod utilization;

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use spinnery_conf::{Daemon, ResourceManagerSettings};
use spinnery_web::authentication::simple::remember_names;
use spinnery_web::origins::refuse_other_origins;
use spinnery_web::port::PortSettings;
pub use spinnery_web::port::{WebPort, WebPortError};
use tokio::net::TcpListener;
use tokio::runtime::Handle;

use crate::configuration::Configuration;
use crate::service::Services;
pub use daemon_routes::DaemonRoutes;
pub use proxy::StandaloneProxy;

/// Marks the requests that the web proxy makes.
const VIA: &str = "1.1 spinnery-web-proxy";

/// The state of the handlers of one term.
#[derive(Clone)]
struct WebState {
    services: Arc<Services>,
    configuration: Arc<Configuration>,
}

/// The routes of one term as the active ResourceManager.
///
/// None of its own may change anything on a `GET`, or let the origins `null` or `*` read its
/// response: that is what makes applications' pages harmless.
pub fn routes(
    services: Arc<Services>,
    configuration: &Arc<Configuration>,
    threads_for_lists: Handle,
) -> Router {
    let state = WebState { services, configuration: Arc::clone(configuration) };
    let proxy = proxy::embedded_routes(state.clone());
    let quotas = quotas::WebQuotas::new(threads_for_lists);
    Router::new()
        .route("/ws/v1/spinnery/policies", get(policies::report))
        .route("/ws/v1/spinnery/utilization", get(utilization::report))
        .merge(rest::routes())
        .merge(pages::routes())
        .fallback(pages::missing)
        .layer(from_fn(remember_names))
        .layer(from_fn(refuse_other_origins))
        .layer(from_fn(origins::audit))
        .layer(from_fn_with_state(quotas, quotas::limit))
        .with_state(state)
        .merge(proxy)
}

/// Loads the keys with which the ResourceManager's web port is secured.
pub async fn open(
    listener: TcpListener,
    settings: &ResourceManagerSettings,
) -> Result<WebPort, WebPortError> {
    let settings = PortSettings {
        address: &settings.listen.web,
        security: &settings.security,
        authentication: settings.web_authentication.of(Daemon::ResourceManager),
        groups: &settings.groups,
        tls: &settings.tls,
    };
    WebPort::open(listener, settings).await
}

/// Serves until it is dropped, which closes every connection.
async fn serve(port: WebPort, router: Router) {
    port.serve(router.layer(from_fn(refuse_the_proxy))).await;
}

/// Refuses the web proxy's own requests. An ApplicationMaster may register this very server as its
/// address, to make a loop or to act in a viewer's name.
async fn refuse_the_proxy(request: Request, next: Next) -> Response {
    if request.headers().get_all(header::VIA).iter().any(|via| via == VIA) {
        let reason =
            "The application's tracking URL leads back to the cluster's own web address.\n";
        return (StatusCode::LOOP_DETECTED, reason).into_response();
    }
    next.run(request).await
}
