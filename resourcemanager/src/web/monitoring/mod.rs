//! What monitoring systems ask for. A standby answers for itself, so that nothing counts twice.

mod beans;
mod metrics;
mod survey;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::{StatusCode, Uri};
use axum::response::Response;
use axum::routing::get;
use spinnery_web::callers::viewer;
use spinnery_web::jmx;
use spinnery_web::metrics::Scrape;

use crate::core::Refusal;
use crate::daemon::Daemon;
use survey::Survey;

type Plain = (StatusCode, String);

pub fn routes() -> Router<Arc<Daemon>> {
    Router::new()
        .route("/health", get(health))
        .route("/ready", get(ready))
        .route("/prom", get(scrape))
        .route("/metrics", get(scrape))
        .route("/jmx", get(jmx))
}

async fn health(State(daemon): State<Arc<Daemon>>) -> Plain {
    match daemon.health().await {
        Ok(()) if daemon.active().is_some() => (StatusCode::OK, "active\n".into()),
        Ok(()) => (StatusCode::OK, "standby\n".into()),
        Err(cause) => (StatusCode::SERVICE_UNAVAILABLE, cause + "\n"),
    }
}

/// For a load balancer, which must send nobody to a standby.
async fn ready(State(daemon): State<Arc<Daemon>>) -> Plain {
    match daemon.active() {
        Some(_) => health(State(daemon)).await,
        None => (StatusCode::SERVICE_UNAVAILABLE, "standby\n".into()),
    }
}

async fn scrape(
    State(daemon): State<Arc<Daemon>>,
    uri: Uri,
    Query(request): Query<jmx::Request>,
) -> Scrape {
    let mut scrape = Scrape::of_daemon(daemon.started_at);
    let active = daemon.active();
    scrape
        .gauge("spinnery_resourcemanager_active", "Whether this ResourceManager is the active one.")
        .set(active.is_some().into());
    scrape
        .gauge("spinnery_resourcemanager_healthy", "Whether it stands by, or takes new work.")
        .set(daemon.health().await.is_ok().into());
    // Anyone may know how the daemon is, but only a viewer what the cluster does.
    if let Some(active) = active
        && viewer(&daemon.configuration.current().web_proxy.viewers, request.user.as_deref())
            .is_ok()
        && let Ok(survey) = Survey::take(&active.cluster, true).await
    {
        metrics::add(&mut scrape, &survey, &active.cluster);
        if daemon.configuration.current().has_hadoops_metrics && uri.path() == "/prom" {
            beans::of(&survey).iter().for_each(|bean| bean.add_to(&mut scrape));
        }
    }
    scrape
}

async fn jmx(
    State(daemon): State<Arc<Daemon>>,
    Query(request): Query<jmx::Request>,
) -> Result<Response, Plain> {
    viewer(&daemon.configuration.current().web_proxy.viewers, request.user.as_deref())?;
    let selection = match request.selection() {
        Ok(selection) => selection,
        Err(malformed) => return Ok(malformed.answer()),
    };
    let Some(active) = daemon.active() else { return Ok(selection.answer(Vec::new())) };
    let unavailable = |refusal: Refusal| (StatusCode::SERVICE_UNAVAILABLE, format!("{refusal}\n"));
    let survey = Survey::take(&active.cluster, selection.may_want(beans::QUEUES)).await;
    let mut all = beans::of(&survey.map_err(unavailable)?);
    if selection.may_want(beans::NODES) {
        all.push(beans::of_nodes(&active.cluster).await.map_err(unavailable)?);
    }
    Ok(selection.answer(all))
}
