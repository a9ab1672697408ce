//! Hadoop's REST API of a node, under `/ws/v1/node`, and `/conf`. Only `/lower-tier` is ours.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::{FromRequestParts, Path, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use axum::routing::{any, get};
use spinnery_protocol::HADOOP_VERSION;
use spinnery_records::{ApplicationId, ContainerId};
use spinnery_web::authentication::WebCaller;
use spinnery_web::fields;
use spinnery_web::rest::{
    Document, Parameters, RestError, RestResult, Value, api, application_id, configuration, text,
    versions,
};

use super::log_access::authorize;
use super::rest_logs;
use crate::logs::ContainerLogs;
use crate::state::{Container, Phase};
use crate::tasks::blocking;
use crate::web::NodeView;

/// The states that Hadoop has. An application here is `RUNNING`, and then
/// `FINISHING_CONTAINERS_WAIT`.
const APPLICATION_STATES: [&str; 6] = [
    "NEW",
    "INITING",
    "RUNNING",
    "FINISHING_CONTAINERS_WAIT",
    "APPLICATION_RESOURCES_CLEANINGUP",
    "FINISHED",
];

pub fn routes() -> Router<Arc<NodeView>> {
    let routes = [
        ("", get(info)),
        ("/info", get(info)),
        ("/apps", get(applications)),
        ("/apps/{application}", get(application)),
        ("/containers", get(containers)),
        ("/containers/{container}", get(container)),
        ("/containers/{container}/logs", get(rest_logs::list)),
        ("/containers/{container}/logs/{file}", get(rest_logs::read)),
        ("/containerlogs/{container}/{file}", get(rest_logs::read)),
        ("/lower-tier", get(lower_tier)),
        ("/{*other}", any(missing)),
    ];
    api("/ws/v1/node", routes).merge(api("", [("/conf", get(conf))]))
}

/// A request from a caller whom the site's authentication accepts.
pub struct RestRequest {
    pub node: Arc<NodeView>,
    caller: WebCaller,
}

impl FromRequestParts<Arc<NodeView>> for RestRequest {
    type Rejection = RestError;

    async fn from_request_parts(
        parts: &mut Parts,
        node: &Arc<NodeView>,
    ) -> Result<Self, RestError> {
        let caller = WebCaller::from_request_parts(parts, node).await?;
        caller.rest_user()?;
        Ok(RestRequest { caller, node: Arc::clone(node) })
    }
}

impl RestRequest {
    /// Fails unless the caller may read the application's logs. This may block.
    pub fn may_view(&self, id: ApplicationId) -> Result<(), RestError> {
        authorize(&self.node, id, &self.caller).map_err(RestError::forbidden)
    }

    fn is_listed(&self, id: ApplicationId) -> bool {
        !self.node.settings.rest.filters_lists || self.may_view(id).is_ok()
    }
}

async fn conf(
    State(node): State<Arc<NodeView>>,
    caller: WebCaller,
    headers: HeaderMap,
    parameters: Parameters,
) -> Result<Response, RestError> {
    configuration::answer(node.settings.rest.clone(), &caller, &headers, &parameters).await
}

async fn missing(uri: Uri) -> RestError {
    match uri.path().split('/').skip(4).collect::<Vec<_>>()[..] {
        ["auxiliaryservices", ..] => {
            RestError::bad_request("Auxiliary services manifest is not enabled")
        }
        ["jstack", ..] | ["apps", _, "jstack", ..] => RestError::unsupported("thread dumps"),
        ["resources", ..] => RestError::unsupported("resource plugins"),
        ["yarn", "sysfs", ..] => RestError::unsupported("the YARN service framework"),
        _ => RestError::no_route(uri.path()),
    }
}

async fn info(RestRequest { node, .. }: RestRequest) -> Document {
    let health = node.health.status();
    let monitor = &node.settings.monitor;
    let capacity = node.state.lock().capacity();
    let started_at = node.state.lock().counters().since;
    let types = node.settings.resource_types.iter().map(|(name, units)| match units {
        "" => name.to_owned(),
        units => format!("{name} (unit={units})"),
    });
    let own = ["nodeManagerVersion", "nodeManagerBuildVersion", "nodeManagerVersionBuiltOn"];
    let content = fields! {
        "healthReport": health.report,
        "totalVmemAllocatedContainersMB": (capacity.memory_mb() as f32 * monitor.virtual_ratio) as u64,
        "totalPmemAllocatedContainersMB": capacity.memory_mb(),
        "totalVCoresAllocatedContainers": capacity.vcores(),
        "vmemCheckEnabled": monitor.checks_virtual,
        "pmemCheckEnabled": monitor.checks_physical,
        "lastNodeUpdateTime": health.checked_at,
        "resourceTypes": types.collect::<Vec<_>>().join(", "),
        "nodeHealthy": health.is_healthy,
    };
    let identity = fields! {
        "id": text(&node.id),
        "nodeHostName": &node.id.host,
        "nmStartupTime": started_at,
    };
    Document::named("nodeInfo", content.and(versions(own, HADOOP_VERSION)).and(identity))
}

async fn lower_tier(RestRequest { node, .. }: RestRequest) -> Document {
    let state = node.state.lock();
    let report = state.lower_tier().report();
    let slack = report.slack.unwrap_or_default();
    let evicted = state.counters().evicted.iter();
    let evicted =
        evicted.map(|(&reason, &count)| fields! { "reason": reason, "containers": count });
    let content = fields! {
        "reclamationEnabled": report.slack.is_some(),
        "runningContainers": report.running,
        "queuedContainers": report.queued,
        "allocatedMB": report.allocated.memory_mb(),
        "allocatedVCores": report.allocated.vcores(),
        "estimatedMB": report.estimated.memory_mb,
        "estimatedMilliVCores": report.estimated.millivcores,
        "slackMB": slack.memory_mb(),
        "slackVCores": slack.vcores(),
        "potentialSlackMB": report.potential_slack.memory_mb(),
        "potentialSlackVCores": report.potential_slack.vcores(),
        "evicted": Value::from_iter(evicted),
    };
    Document::named("lowerTier", content)
}

struct ApplicationSummary {
    id: ApplicationId,
    state: &'static str,
    user: Arc<str>,
    containers: Vec<ContainerId>,
}

fn summaries(node: &NodeView) -> BTreeMap<ApplicationId, ApplicationSummary> {
    let state = node.state.lock();
    let summaries = state.applications().map(|application| {
        let state =
            if application.tasks().is_ending() { "FINISHING_CONTAINERS_WAIT" } else { "RUNNING" };
        (
            application.id(),
            ApplicationSummary {
                id: application.id(),
                state,
                user: Arc::clone(application.user()),
                containers: Vec::new(),
            },
        )
    });
    let mut summaries: BTreeMap<_, _> = summaries.collect();
    for container in state.containers().filter(|container| !container.has_ended()) {
        let id = container.grant().id;
        summaries.entry(id.application()).and_modify(|summary| summary.containers.push(id));
    }
    summaries
}

impl From<ApplicationSummary> for Value {
    fn from(summary: ApplicationSummary) -> Value {
        fields! {
            "id": text(summary.id),
            "state": summary.state,
            "user": &summary.user,
            "containerids": Value::from_iter(summary.containers.iter().map(text)),
        }
    }
}

async fn applications(request: RestRequest, parameters: Parameters) -> RestResult {
    if let Some(state) = parameters.one("state").filter(|state| !APPLICATION_STATES.contains(state))
    {
        let states = APPLICATION_STATES.join(", ");
        return Err(RestError::illegal_argument(format_args!("{state} is none of {states}")));
    }
    if parameters.given("user") == Some("") {
        return Err(RestError::bad_request(
            "Error: You must specify a non-empty string for the user",
        ));
    }
    blocking(move || {
        let wanted = summaries(&request.node).into_values().filter(|summary| {
            parameters.one("state").is_none_or(|state| state == summary.state)
                && parameters.one("user").is_none_or(|user| *user == *summary.user)
                && request.is_listed(summary.id)
        });
        Ok(Document::named("apps", fields! { "app": Value::from_iter(wanted) }))
    })
    .await
}

async fn application(request: RestRequest, Path(id): Path<String>) -> RestResult {
    let summary = summaries(&request.node).remove(&application_id(&id)?);
    let summary =
        summary.ok_or_else(|| RestError::not_found(format_args!("app with id {id} not found")))?;
    Ok(Document::named("app", summary.into()))
}

async fn containers(request: RestRequest) -> Document {
    blocking(move || {
        let ids: Vec<ContainerId> =
            request.node.state.lock().containers().map(|container| container.grant().id).collect();
        let listed = ids.into_iter().filter(|id| request.is_listed(id.application()));
        let described: Value = listed.filter_map(|id| describe(&request, id)).collect();
        Document::named("containers", fields! { "container": described })
    })
    .await
}

async fn container(request: RestRequest, Path(id): Path<String>) -> RestResult {
    let id = container_id(&id)?;
    let described = blocking(move || describe(&request, id)).await;
    let missing = || RestError::not_found(format_args!("container with id, {id}, not found"));
    Ok(Document::named("container", described.ok_or_else(missing)?))
}

pub fn container_id(text: &str) -> Result<ContainerId, RestError> {
    text.parse().map_err(|_| RestError::bad_request(format_args!("invalid container id, {text}")))
}

/// A container's document. Diagnostics hold the end of its log, so they are only for those who may
/// read that.
fn describe(request: &RestRequest, id: ContainerId) -> Option<Value> {
    let node = &request.node;
    let may_view = request.may_view(id.application()).is_ok();
    let described = node.state.with_container(id, |container| {
        let grant = container.grant();
        let status = container.status();
        let scheme = node.settings.security.web_scheme();
        let page = format!("{scheme}://{}:{}/node/containerlogs", node.id.host, node.web_port);
        fields! {
            "id": text(id),
            "state": state_of(container),
            "exitCode": status.exit_status.0,
            "diagnostics": if may_view { status.diagnostics.as_str() } else { "" },
            "user": &grant.user,
            "totalMemoryNeededMB": grant.resources.memory_mb(),
            "totalVCoresNeeded": grant.resources.vcores(),
            "executionType": text(grant.class.runs_as()),
            "containerLogsLink": format!("{page}/{id}/{}", grant.user),
            "nodeId": text(&node.id),
        }
    });
    let files = may_view.then(|| ContainerLogs::find(&node.disks.all().logs, id).list());
    let names: Value = files.into_iter().flatten().map(|file| file.name).collect();
    Some(described?.and(fields! { "containerLogFiles": names }))
}

/// The name of a container's state, in REST and on the pages.
pub fn state_of(container: &Container) -> &'static str {
    match container.phase() {
        Phase::Localizing => "LOCALIZING",
        Phase::Scheduled => "SCHEDULED",
        Phase::Running => "RUNNING",
        Phase::Stopping => "KILLING",
        Phase::Done => "DONE",
    }
}
