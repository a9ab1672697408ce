//! `GET /ws/v1/spinnery/utilization`: what each queue really uses, and what reclamation would gain.
//!
//! Sites without tiers have these figures too, so they are kept out of Hadoop's replies.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value, json};
use spinnery_web::authentication::WebCaller;

use super::WebState;

pub async fn report(
    State(state): State<WebState>,
    sender: WebCaller,
) -> Result<Json<Value>, (StatusCode, String)> {
    state.reader(&sender).await?;
    let reports = &state.services.reports;
    let by_queue = reports.use_by_queue().await;
    let by_queue =
        by_queue.map_err(|refusal| (StatusCode::SERVICE_UNAVAILABLE, format!("{refusal}\n")))?;
    let queues = by_queue.iter().map(|(path, used)| {
        json!({"queuePath": path, "utilizedMB": used.memory_mb, "utilizedCores": used.cores})
    });
    let figures = reports.cluster_reclamation();
    Ok(Json(json!({
        "nodesNotReclaiming": figures.nodes_not_reclaiming,
        "potentialSlackMB": figures.potential_slack.memory_mb(),
        "potentialSlackVCores": figures.potential_slack.vcores(),
        "queues": Value::from_iter(queues),
    })))
}
