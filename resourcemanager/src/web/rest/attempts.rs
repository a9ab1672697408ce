//! An application's attempts, and its live containers.

use std::sync::Arc;

use axum::extract::Path;
use axum::response::Response;
use spinnery_records::{AttemptId, ContainerId};
use spinnery_schedulers::Blacklists;
use spinnery_web::fields;
use spinnery_web::rest::{Document, Listing, RestError, RestResult, Value, application_id, text};

use super::{RestRequest, amounts_by_name};
use crate::core::{Attempt, NodeWebAddress, PlacedContainer};
use crate::service::{NOT_AVAILABLE, ReportService, WebUrls};
use crate::time;

pub fn web_address(node: &NodeWebAddress) -> String {
    format!("{}:{}", node.id.host, node.web_port)
}

pub fn am_logs(urls: &WebUrls, attempt: &Attempt, user: &str) -> Option<String> {
    let node = attempt.am_node.as_ref()?;
    Some(urls.log_url(node, attempt.am_container?, user))
}

pub async fn list(
    RestRequest { services, caller, .. }: RestRequest,
    Path(id): Path<String>,
) -> RestResult {
    let id = application_id(&id)?;
    let read = services.reports.read_application(&caller, id, move |core, user| {
        let context = core.application_report(user, id)?.context;
        Ok((context, core.attempt_reports(user, id)?, core.scheduler().blacklists(id)))
    });
    let (context, attempts, blacklists) = read.await?;
    let blacklists = blacklists.unwrap_or_default();
    let urls = &services.reports.info().urls;
    let none = Blacklists::default();
    let described = attempts.iter().map(|attempt| {
        let blacklisted = if attempt.state().has_ended() { &none } else { &blacklists };
        let node = attempt.am_node.as_ref();
        let container = attempt.am_container;
        fields! {
            "id": attempt.id.number,
            "startTime": attempt.started_at,
            "finishedTime": attempt.finished_at.unwrap_or_default(),
            "containerId": container.map(|id| id.to_string()).unwrap_or_default(),
            "nodeHttpAddress": node.map(web_address).unwrap_or_default(),
            "nodeId": node.map(|node| node.id.to_string()).unwrap_or_default(),
            "logsLink": am_logs(urls, attempt, &context.user).unwrap_or_default(),
            "blacklistedNodes": blacklisted.containers.join(", "),
            "nodesBlacklistedBySystem": container.map(|_| blacklisted.ams.join(", ")),
            "appAttemptId": text(attempt.id),
            // This is JSON within a string, where there is a container.
            "exportPorts": container.map_or("", |_| "null"),
            "appAttemptState": text(attempt.state()),
        }
    });
    Ok(Document::named("appAttempts", fields! { "appAttempt": Value::from_iter(described) }))
}

/// One attempt, to which Hadoop gives another shape than those in the list.
pub async fn show(
    request: RestRequest,
    Path((application, id)): Path<(String, String)>,
) -> RestResult {
    let id = attempt_id(&application, &id)?;
    let reports = &request.services.reports;
    let attempt = reports.attempt(&request.caller, id).await?;
    let address = attempt.address.as_deref();
    let content = fields! {
        "appAttemptId": text(id),
        "host": address.map_or(NOT_AVAILABLE, |address| &address.host),
        "rpcPort": address.map_or(-1, |address| address.port),
        "trackingUrl": reports.info().urls.tracking_url(&attempt),
        "originalTrackingUrl": reports.info().urls.original_tracking_url(&attempt),
        "diagnosticsInfo": &attempt.diagnostics,
        "appAttemptState": text(attempt.state()),
        "amContainerId": attempt.am_container.map(text),
        "startedTime": attempt.started_at,
        "finishedTime": attempt.finished_at.unwrap_or_default(),
    };
    Ok(Document::named("appAttempt", content))
}

pub async fn containers(
    RestRequest { services, caller, format, .. }: RestRequest,
    Path((application, id)): Path<(String, String)>,
) -> Result<Response, RestError> {
    let id = attempt_id(&application, &id)?;
    let read_after = move |after: Option<ContainerId>| {
        let services = Arc::clone(&services);
        let caller = caller.clone();
        async move {
            let page = services.reports.containers_after(&caller, id, after).await?;
            let items = page.items.iter().map(|placed| describe(&services.reports, placed));
            Ok((items.collect(), page.continues_after))
        }
    };
    Listing::bare(format, "containers", "container").answer(read_after).await
}

pub async fn container(
    RestRequest { services, caller, .. }: RestRequest,
    Path((application, attempt, id)): Path<(String, String, String)>,
) -> RestResult {
    let attempt = attempt_id(&application, &attempt)?;
    let id = container_id(&id)?;
    if id.application() != attempt.application {
        return Err(RestError::not_found(format_args!("{id} is not a container of {application}")));
    }
    let placed = services.reports.container(&caller, id).await?;
    Ok(Document::named("container", describe(&services.reports, &placed)))
}

fn describe(reports: &ReportService, placed: &PlacedContainer) -> Value {
    let grant = &placed.grant;
    let node = placed.node_web_address();
    fields! {
        "containerId": text(grant.id),
        "allocatedMB": grant.resources.memory_mb(),
        "allocatedVCores": grant.resources.vcores(),
        "assignedNodeId": text(&grant.node),
        "priority": grant.request.priority.0,
        "startedTime": grant.granted_at,
        "finishedTime": 0,
        "elapsedTime": time::now().0.saturating_sub(grant.granted_at.0),
        "logUrl": reports.info().urls.log_url(&node, grant.id, &grant.user),
        "containerExitStatus": 0,
        "containerState": "RUNNING",
        "nodeHttpAddress": reports.info().urls.node_url(&node),
        "nodeId": text(&grant.node),
        "allocatedResources": amounts_by_name(reports.resource_types(), grant.resources),
        "exposedPorts": "",
        "containerClass": (!grant.class.is_guaranteed()).then(|| grant.class.name()),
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
