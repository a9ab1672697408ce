//! The routes that list and resize nodes, registered and departed.

use std::sync::Arc;

use axum::extract::Path;
use axum::response::Response;
use spinnery_conf::membership::NodeSize;
use spinnery_records::{NodeId, NodeState, Resources};
use spinnery_web::fields;
use spinnery_web::rest::{Document, Input, Listing, RestError, RestResult, Value, text};

use super::{RestRequest, amounts, lower_tier, submission};
use crate::core::NodeReport;
use crate::lower_tier::LowerTierSummary;
use crate::service::Operation;
use crate::service::ReportService;

pub async fn list(
    RestRequest { services, format, parameters, .. }: RestRequest,
) -> Result<Response, RestError> {
    let parse = |name: &str| name.to_uppercase().parse().map_err(RestError::illegal_argument);
    let states: Arc<[NodeState]> =
        parameters.all("states").into_iter().map(parse).collect::<Result<_, _>>()?;
    let read_after = move |after: Option<NodeId>| {
        let services = Arc::clone(&services);
        let states = Arc::clone(&states);
        async move {
            let page =
                services.reports.read(move |core| Ok(core.node_reports(&states, after))).await?;
            let items = page.items.iter().map(|node| describe(&services.reports, node));
            Ok((items.collect(), page.continues_after))
        }
    };
    Listing::named(format, "nodes", "node").answer(read_after).await
}

pub async fn show(request: RestRequest, Path(id): Path<String>) -> RestResult {
    Ok(Document::named("node", describe(&request.services.reports, &find(&request, &id).await?)))
}

pub async fn resize(
    request: RestRequest,
    Path(id): Path<String>,
    body: Result<Input, RestError>,
) -> RestResult {
    let sizes = find(&request, &id).await.and_then(|node| {
        let body = body?.within("resourceOption");
        let resource =
            body.part("resource").ok_or(RestError::bad_request("The body lacks resource"))?;
        let capacity = submission::resources(&resource, request.services.reports.resource_types())?;
        let timeout_ms = body.parsed("overCommitTimeout")?.unwrap_or(-1);
        Ok([(node.id, NodeSize::new(capacity, timeout_ms))].into())
    });
    let sizes = request.audit_if_refused(Operation::ResizeNodes, sizes)?;
    request.services.admin.resize_nodes(&request.caller, sizes).await?;
    let capacity = find(&request, &id).await?.capacity;
    Ok(Document::named(
        "resourceInfo",
        amounts(request.services.reports.resource_types(), capacity),
    ))
}

pub fn node_id(text: &str) -> Result<NodeId, RestError> {
    let refusal = format!("Invalid NodeId [{text}]. Expected host:port");
    text.parse().map_err(|_| RestError::illegal_argument(refusal))
}

async fn find(request: &RestRequest, text: &str) -> Result<NodeReport, RestError> {
    let id = node_id(text)?;
    let found = request.services.reports.read(move |core| Ok(core.find_node_report(&id))).await?;
    found.ok_or_else(|| RestError::not_found(format_args!("nodeId, {text}, is not found")))
}

fn describe(reports: &ReportService, node: &NodeReport) -> Value {
    let is_scheduled = matches!(node.state, NodeState::Running | NodeState::Decommissioning);
    let free = if is_scheduled { node.capacity - node.used } else { Resources::ZERO };
    let whole = node.utilization.whole_node;
    let containers = node.utilization.containers;
    let percent = |used: f32, all: u64| if is_scheduled { used * 100.0 / all as f32 } else { 0.0 };
    let web_address = node.state.is_active().then(|| format!("{}:{}", node.id.host, node.web_port));
    let show = |resources| amounts(reports.resource_types(), resources);
    // A node's last report outlasts it for a while.
    let measured = if is_scheduled { reports.reclamation_of(&node.id) } else { Default::default() };
    let lower_tier = LowerTierSummary::of_node(node);
    fields! {
        "rack": &node.rack,
        "state": text(node.state),
        "id": text(&node.id),
        "nodeHostName": &node.id.host,
        "nodeHTTPAddress": web_address.unwrap_or_default(),
        "lastHealthUpdate": node.health.checked_at,
        "version": &node.version,
        "healthReport": &node.health.report,
        // As in Hadoop, the lower tier's are counted apart, as opportunistic ones.
        "numContainers": node.containers.saturating_sub(node.lower_tier.containers),
        "usedMemoryMB": node.used.memory_mb(),
        "availMemoryMB": free.memory_mb(),
        "usedVirtualCores": node.used.vcores(),
        "availableVirtualCores": free.vcores(),
        "memUtilization": percent(whole.physical_memory_mb as f32, node.capacity.memory_mb()),
        "cpuUtilization": percent(whole.cpu, node.capacity.vcores()),
        "numRunningOpportContainers": measured.opportunistic.running,
        "usedMemoryOpportGB": measured.opportunistic.memory_gb,
        "usedVirtualCoresOpport": measured.opportunistic.vcores,
        "numQueuedContainers": measured.opportunistic.queued,
        "nodeLabels": Value::from_iter(Some(&node.label).filter(|label| !label.is_empty())),
        "allocationTags": fields! {},
        "resourceUtilization": fields! {
            "nodePhysicalMemoryMB": whole.physical_memory_mb,
            "nodeVirtualMemoryMB": whole.virtual_memory_mb,
            "nodeCPUUsage": whole.cpu,
            "aggregatedContainersPhysicalMemoryMB": containers.physical_memory_mb,
            "aggregatedContainersVirtualMemoryMB": containers.virtual_memory_mb,
            "containersCPUUsage": containers.cpu,
        },
        "usedResource": is_scheduled.then(|| show(node.used)),
        "availableResource": is_scheduled.then(|| show(free)),
        "nodeAttributesInfo": fields! {},
        "totalResource": show(node.capacity),
        "lowerTier": lower_tier.map(|summary| lower_tier::describe_measured(summary, measured)),
    }
}
