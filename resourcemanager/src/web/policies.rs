//! `GET /ws/v1/spinnery/policies`: the ledgers, QKnober's bound and FLEX's decisions.

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use serde::Deserialize;
use spinnery_schedulers::PolicyReport;
use spinnery_web::authentication::WebCaller;

use super::WebState;
use crate::core::{Core, Identity, Refusal};
use crate::service::ServiceError;

/// The parameters of the query.
#[derive(Deserialize)]
pub struct PolicyQuery {
    /// The full path of the one queue to report on.
    queue: Option<String>,
    /// How many of the latest decisions to report.
    decisions: Option<usize>,
}

pub async fn report(
    State(state): State<WebState>,
    sender: WebCaller,
    Query(query): Query<PolicyQuery>,
) -> Result<Json<PolicyReport>, (StatusCode, String)> {
    let caller = state.reader(&sender).await?;
    let read = move |core: &Core| select(core, caller.identity(), &query);
    state.services.reports.read(read).await.map(Json).map_err(|refusal| match refusal {
        ServiceError::Refused(Refusal::Rejected(why)) => (StatusCode::NOT_FOUND, why + "\n"),
        refusal => (StatusCode::SERVICE_UNAVAILABLE, format!("{refusal}\n")),
    })
}

fn select(core: &Core, caller: &Identity, query: &PolicyQuery) -> Result<PolicyReport, Refusal> {
    let mut report = core.policy_report(caller);
    if let Some(path) = &query.queue {
        report.queues.retain(|policy| policy.queue == *path);
        // A decision also holds for the queues beneath the one that it names.
        let is_within = |top: &str| {
            path.strip_prefix(top).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        report.decisions.retain(|decision| is_within(&decision.queue));
        if report.queues.is_empty() {
            let why = format!(
                "No queue with the full path {path:?} has mryarn, qknober or flex as its ordering."
            );
            return Err(Refusal::Rejected(why));
        }
    }
    let excess = report.decisions.len().saturating_sub(query.decisions.unwrap_or(usize::MAX));
    report.decisions.drain(..excess);
    Ok(report)
}
