//! The web address. Each family of routes is a module with a router, merged in [`routes`].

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
use spinnery_web::callers::{refuse_other_origins, remember_names};
use tokio::net::TcpListener;

use crate::node::Node;

/// Serves until it is dropped, which closes every connection.
pub async fn serve(listener: TcpListener, node: Arc<Node>) {
    let router = routes().layer(from_fn(refuse_other_origins)).with_state(node);
    spinnery_web::server::serve(listener, router).await;
}

/// None may change anything on a `GET`, or grant the origins `null` or `*` a look at its answer.
fn routes() -> Router<Arc<Node>> {
    Router::new()
        .merge(log_pages::routes())
        .merge(log_index::routes())
        .merge(rest::routes().layer(from_fn(remember_names)))
        .merge(monitoring::routes())
        .merge(pages::routes())
}
