//! The routes for monitoring systems: health checks, Prometheus and JMX. A standby answers for
//! itself, so that nothing counts twice.

mod beans;
mod metrics;
mod security;
mod snapshot;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::{StatusCode, Uri};
use axum::response::Response;
use axum::routing::get;
use spinnery_web::authentication::WebCaller;
use spinnery_web::jmx;
use spinnery_web::metrics::Scrape;

use crate::service::ServiceError;
use crate::web::DaemonRoutes;
use snapshot::Snapshot;

type TextResponse = (StatusCode, String);

pub fn routes() -> Router<Arc<DaemonRoutes>> {
    Router::new()
        .route("/health", get(health))
        .route("/ready", get(ready))
        .route("/prom", get(scrape))
        .route("/metrics", get(scrape))
        .route("/jmx", get(jmx))
}

async fn health(State(daemon): State<Arc<DaemonRoutes>>) -> TextResponse {
    match daemon.ha.health().await {
        Ok(()) if daemon.ha.active().is_some() => (StatusCode::OK, "active\n".into()),
        Ok(()) => (StatusCode::OK, "standby\n".into()),
        Err(cause) => (StatusCode::SERVICE_UNAVAILABLE, format!("{cause}\n")),
    }
}

/// The check for a load balancer, which must send nobody to a standby.
async fn ready(State(daemon): State<Arc<DaemonRoutes>>) -> TextResponse {
    match daemon.ha.active() {
        Some(_) => health(State(daemon)).await,
        None => (StatusCode::SERVICE_UNAVAILABLE, "standby\n".into()),
    }
}

async fn scrape(State(daemon): State<Arc<DaemonRoutes>>, uri: Uri, sender: WebCaller) -> Scrape {
    let mut scrape = Scrape::of_daemon(daemon.started_at);
    let active = daemon.ha.active();
    scrape
        .gauge("spinnery_resourcemanager_active", "Whether this ResourceManager is the active one.")
        .set(active.is_some().into());
    scrape
        .gauge("spinnery_resourcemanager_healthy", "Whether it stands by, or takes new work.")
        .set(daemon.ha.health().await.is_ok().into());
    // Anyone may know how the daemon is, but only a user what the cluster does.
    if let Some(active) = active
        && sender.user().is_ok()
        && let Ok(snapshot) = Snapshot::take(&active.reports, true).await
    {
        metrics::add(&mut scrape, &snapshot, &active.reports);
        security::add(&mut scrape, &active);
        if daemon.configuration.current().exports_hadoop_metrics && uri.path() == "/prom" {
            beans::of(&snapshot).iter().for_each(|bean| bean.add_to(&mut scrape));
        }
    }
    scrape
}

async fn jmx(
    State(daemon): State<Arc<DaemonRoutes>>,
    sender: WebCaller,
    Query(request): Query<jmx::Request>,
) -> Result<Response, TextResponse> {
    sender.user()?;
    let selection = match request.selection() {
        Ok(selection) => selection,
        Err(malformed) => return Ok(malformed.answer()),
    };
    let Some(active) = daemon.ha.active() else { return Ok(selection.answer(Vec::new())) };
    let unavailable =
        |refusal: ServiceError| (StatusCode::SERVICE_UNAVAILABLE, format!("{refusal}\n"));
    let snapshot = Snapshot::take(&active.reports, selection.may_want(beans::QUEUES)).await;
    let mut all = beans::of(&snapshot.map_err(unavailable)?);
    if selection.may_want(beans::NODES) {
        all.push(beans::of_nodes(&active.reports).await.map_err(unavailable)?);
    }
    Ok(selection.answer(all))
}
