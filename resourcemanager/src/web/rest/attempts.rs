//! An application's attempts, and its live containers.

use std::sync::Arc;

use axum::extract::Path;
use axum::response::Response;
use spinnery_records::{AttemptId, ContainerId};
use spinnery_schedulers::Blacklists;
use spinnery_web::fields;
use spinnery_web::rest::{Answer, Document, Listing, RestError, Value, application_id, text};

use super::{PageRequest, amounts_by_name};
use crate::Cluster;
use crate::core::{Attempt, Core, NodeWebAddress, PlacedContainer};

pub fn web_address(node: &NodeWebAddress) -> String {
    format!("{}:{}", node.id.host, node.web_port)
}

pub fn am_logs(attempt: &Attempt, user: &str) -> Option<String> {
    let node = attempt.am_node.as_ref()?;
    let container = attempt.am_container?;
    Some(format!("{}/node/containerlogs/{container}/{user}", node.url()))
}

pub async fn list(
    PageRequest { cluster, caller, .. }: PageRequest,
    Path(id): Path<String>,
) -> Answer {
    let id = application_id(&id)?;
    let read = move |core: &Core| {
        let context = core.application_report(&caller, id)?.context;
        Ok((context, core.attempt_reports(&caller, id)?, core.scheduler().blacklists(id)))
    };
    let (context, attempts, blacklists) = cluster.read_about(id, read).await?;
    let blacklists = blacklists.unwrap_or_default();
    let none = Blacklists::default();
    let described = attempts.iter().map(|attempt| {
        let shunned = if attempt.state.has_ended() { &none } else { &blacklists };
        let node = attempt.am_node.as_ref();
        let container = attempt.am_container;
        fields! {
            "id": attempt.id.number,
            "startTime": attempt.started_at,
            "finishedTime": attempt.finished_at.unwrap_or_default(),
            "containerId": container.map(|id| id.to_string()).unwrap_or_default(),
            "nodeHttpAddress": node.map(web_address).unwrap_or_default(),
            "nodeId": node.map(|node| node.id.to_string()).unwrap_or_default(),
            "logsLink": am_logs(attempt, &context.user).unwrap_or_default(),
            "blacklistedNodes": shunned.containers.join(", "),
            "nodesBlacklistedBySystem": container.map(|_| shunned.ams.join(", ")),
            "appAttemptId": text(attempt.id),
            // This is JSON within a string, where there is a container.
            "exportPorts": container.map_or("", |_| "null"),
            "appAttemptState": text(attempt.state),
        }
    });
    Ok(Document::named("appAttempts", fields! { "appAttempt": Value::from_iter(described) }))
}

/// Hadoop gives one attempt another shape than those in the list.
pub async fn show(visit: PageRequest, Path((application, id)): Path<(String, String)>) -> Answer {
    let (PageRequest { cluster, caller, .. }, id) = (visit, attempt_id(&application, &id)?);
    let attempt =
        cluster.read_about(id.application, move |core| core.attempt_report(&caller, id)).await?;
    let report = cluster.attempt_report(&attempt);
    let content = fields! {
        "appAttemptId": text(id),
        "host": report.host,
        "rpcPort": report.rpc_port,
        "trackingUrl": report.tracking_url,
        "originalTrackingUrl": report.original_tracking_url,
        "diagnosticsInfo": report.diagnostics,
        "appAttemptState": text(attempt.state),
        "amContainerId": attempt.am_container.map(text),
        "startedTime": report.start_time,
        "finishedTime": report.finish_time,
    };
    Ok(Document::named("appAttempt", content))
}

pub async fn containers(
    PageRequest { cluster, caller, format, .. }: PageRequest,
    Path((application, id)): Path<(String, String)>,
) -> Result<Response, RestError> {
    let id = attempt_id(&application, &id)?;
    let read_after = move |after: Option<ContainerId>| {
        let cluster = Arc::clone(&cluster);
        let caller = caller.clone();
        async move {
            let read = move |core: &Core| core.container_reports(&caller, id, after);
            let page = cluster.read_about(id.application, read).await?;
            let items = page.items.iter().map(|placed| describe(&cluster, placed));
            Ok((items.collect(), page.continues_after))
        }
    };
    Listing::bare(format, "containers", "container").answer(read_after).await
}

pub async fn container(
    PageRequest { cluster, caller, .. }: PageRequest,
    Path((application, attempt, id)): Path<(String, String, String)>,
) -> Answer {
    let attempt = attempt_id(&application, &attempt)?;
    let id = container_id(&id)?;
    if id.application() != attempt.application {
        return Err(RestError::not_found(format_args!("{id} is not a container of {application}")));
    }
    let read = move |core: &Core| core.container_report(&caller, id);
    let placed = cluster.read_about(id.application(), read).await?;
    Ok(Document::named("container", describe(&cluster, &placed)))
}

fn describe(cluster: &Cluster, placed: &PlacedContainer) -> Value {
    let grant = &placed.grant;
    let report = cluster.container_report(placed);
    fields! {
        "containerId": text(grant.id),
        "allocatedMB": grant.resources.memory_mb(),
        "allocatedVCores": grant.resources.vcores(),
        "assignedNodeId": text(&grant.node),
        "priority": grant.request.priority.0,
        "startedTime": grant.granted_at,
        "finishedTime": report.finish_time,
        "elapsedTime": cluster.clock.now().0.saturating_sub(grant.granted_at.0),
        "logUrl": report.log_url,
        "containerExitStatus": report.container_exit_status,
        "containerState": "RUNNING",
        "nodeHttpAddress": report.node_http_address,
        "nodeId": text(&grant.node),
        "allocatedResources": amounts_by_name(&cluster.types, grant.resources),
        "exposedPorts": "",
    }
}

fn attempt_id(application: &str, text: &str) -> Result<AttemptId, RestError> {
    let application = application_id(application)?;
    let id: AttemptId = (text.parse())
        .map_err(|_| RestError::bad_request(format_args!("Invalid AppAttemptId prefix: {text}")))?;
    match id.application == application {
        true => Ok(id),
        false => Err(RestError::not_found(format_args!("{id} is not an attempt of {application}"))),
    }
}

pub fn container_id(text: &str) -> Result<ContainerId, RestError> {
    text.parse()
        .map_err(|_| RestError::bad_request(format_args!("Invalid ContainerId prefix: {text}")))
}
