//! The web address. Reports carry URLs on it, so whoever follows one is told where to look instead.

use axum::Router;
use axum::http::StatusCode;
use spinnery_conf::Address;
use tokio::net::TcpListener;

const NOT_SERVED: &str = "Spinnery's ResourceManager has no web pages, REST API or web proxy.\n\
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

pub async fn serve(listener: TcpListener) {
    let router = Router::new().fallback(async || (StatusCode::NOT_IMPLEMENTED, NOT_SERVED));
    // This never ends: axum waits out the errors of `accept`.
    let _ = axum::serve(listener, router).await;
}
