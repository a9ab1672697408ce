//! The web address. Each family of routes is a module with a router, merged in [`routes`].

pub mod front;
mod monitoring;
pub mod pages;
mod policies;
mod proxy;
mod rest;
mod strangers;
mod turns;

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use spinnery_conf::Address;
use spinnery_web::callers::{refuse_other_origins, remember_names, viewer};
use tokio::net::TcpListener;
use tokio::runtime::Handle;

use crate::Cluster;
use crate::core::Caller;
pub use proxy::ProxyServer;

/// Marks the requests that the web proxy makes.
const VIA: &str = "1.1 spinnery-web-proxy";

/// The start of the URLs in reports.
pub fn url(address: &Address) -> String {
    if address.is_wildcard() {
        return format!(
            "http://{}:{}",
            rustix::system::uname().nodename().to_string_lossy(),
            address.port
        );
    }
    format!("http://{address}")
}

/// One who only reads, so that no rule asks where from.
async fn reader(cluster: &Cluster, user: String) -> Caller {
    let groups = cluster.users.groups_of(&user).await;
    Caller { user: user.into(), groups, address: [0, 0, 0, 0].into() }
}

pub fn router(cluster: Arc<Cluster>, threads_for_lists: Handle) -> Router {
    let own = routes().layer(from_fn(remember_names)).layer(from_fn(refuse_other_origins));
    let own = own.layer(from_fn(strangers::audit));
    let turns = turns::Turns { shares: Arc::default(), threads_for_lists };
    let own = own.layer(from_fn_with_state(turns, turns::take));
    own.with_state(Arc::clone(&cluster)).merge(proxy::routes_in(cluster))
}

/// The ResourceManager's own routes. None may change anything on a `GET`, or grant the origins
/// `null` or `*` a look at its answer: applications' pages rely on that to be harmless.
fn routes() -> Router<Arc<Cluster>> {
    Router::new()
        .route("/ws/v1/spinnery/policies", get(policies::report))
        .merge(rest::routes())
        .merge(pages::routes())
        .fallback(pages::missing)
}

/// Serves until it is dropped, which closes every connection.
pub async fn serve(listener: TcpListener, router: Router) {
    spinnery_web::server::serve(listener, router.layer(from_fn(refuse_the_proxy))).await;
}

/// An AM may register this very server as its address, to make a loop or to borrow a viewer.
async fn refuse_the_proxy(request: Request, next: Next) -> Response {
    if request.headers().get_all(header::VIA).iter().any(|via| via == VIA) {
        let reason =
            "The application's tracking URL leads back to the cluster's own web address.\n";
        return (StatusCode::LOOP_DETECTED, reason).into_response();
    }
    next.run(request).await
}
