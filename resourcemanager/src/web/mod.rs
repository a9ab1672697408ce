//! The web address. Each family of routes is a module with a router, merged in [`routes`].

pub mod front;
mod policies;
mod proxy;
pub mod server;

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use spinnery_conf::{Address, Viewers};

use crate::Cluster;
pub use proxy::ProxyServer;

const NOT_SERVED: &str = "Spinnery's ResourceManager has no web pages, and no such REST route.\n\
    For an application's state and diagnostics, run: spinnery why APPLICATION_ID\n";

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

pub fn router(cluster: Arc<Cluster>) -> Router {
    let own = routes().layer(from_fn(refuse_other_origins)).with_state(Arc::clone(&cluster));
    own.merge(proxy::routes_in(cluster))
}

/// The ResourceManager's own routes. None may change anything on a `GET`, or grant the origins
/// `null` or `*` a look at its answer: applications' pages rely on that to be harmless.
fn routes() -> Router<Arc<Cluster>> {
    Router::new()
        .route("/ws/v1/spinnery/policies", get(policies::report))
        .fallback(async || (StatusCode::NOT_IMPLEMENTED, NOT_SERVED))
}

/// As with Hadoop's simple authentication, callers are who they say they are.
fn viewer(viewers: &Viewers, claimed: Option<&str>) -> Result<String, (StatusCode, String)> {
    match (viewers, claimed) {
        (Viewers::Nobody, _) => Err((
            StatusCode::FORBIDDEN,
            "Spinnery cannot check what hadoop.http.authentication.type asks for.".into(),
        )),
        (_, Some(name)) => Ok(name.to_owned()),
        (Viewers::Anyone(name), None) => Ok(name.clone()),
        (Viewers::Named, None) => {
            Err((StatusCode::UNAUTHORIZED, "Say who you are with ?user.name=NAME.".into()))
        }
    }
}

/// A browser names the origin of the page that makes a change. That of an application's page is
/// `null`, though it is served from this address.
async fn refuse_other_origins(request: Request, next: Next) -> Response {
    if is_foreign(request.headers()) && !request.method().is_safe() {
        return (StatusCode::FORBIDDEN, "A page from elsewhere may change nothing here.\n")
            .into_response();
    }
    next.run(request).await
}

fn is_foreign(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    text(header::ORIGIN).is_some_and(|origin| {
        origin.split_once("://").is_none_or(|(_, authority)| Some(authority) != text(header::HOST))
    })
}
