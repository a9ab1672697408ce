//! The routes that read and change node labels.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::Path;
use spinnery_records::NodeId;
use spinnery_schedulers::LabelReport;
use spinnery_web::fields;
use spinnery_web::rest::{Document, Input, RestError, RestResult, Value, text};

use super::nodes::node_id;
use super::{RestRequest, amounts};
use crate::core::Core;
use crate::service::{NodeLabel, NodeLabelAssignment, Operation};

type Body = Result<Input, RestError>;

fn describe(label: &LabelReport) -> Value {
    fields! { "name": &label.name, "exclusivity": label.exclusive }
}

/// A label's `partitionInfo`. Hadoop calls a partition's whole size available.
fn size(request: &RestRequest, label: &LabelReport) -> Value {
    let types = request.services.reports.resource_types();
    let available = fields! { "resourceAvailable": amounts(types, label.capacity) };
    fields! { "partitionInfo": available }
}

fn listed(labels: impl IntoIterator<Item = Value>) -> Value {
    fields! { "nodeLabelInfo": Value::from_iter(labels) }
}

pub async fn list(request: RestRequest) -> RestResult {
    let labels = request.services.reports.labels().await?;
    let labels = labels.iter().map(|label| describe(label).and(size(&request, label)));
    Ok(Document::bare("nodeLabelsInfo", listed(labels)))
}

pub async fn partitions(request: RestRequest) -> RestResult {
    let read =
        |core: &Core| Ok((core.scheduler().default_partition_usage(), core.scheduler().labels()));
    let (usage, labels) = request.services.reports.read(read).await?;
    let name = "<DEFAULT_PARTITION>".into();
    let nodes = usage.nodes;
    let capacity = usage.capacity;
    let all = [LabelReport { name, exclusive: true, nodes, capacity }].into_iter().chain(labels);
    let all = all.map(|label| {
        describe(&label).and(size(&request, &label)).and(fields! { "activeNMs": label.nodes })
    });
    Ok(Document::bare("nodeLabelsInfo", listed(all)))
}

pub async fn of_node(request: RestRequest, Path(id): Path<String>) -> RestResult {
    let id = node_id(&id)?;
    let read = request.services.reports.read(move |core| {
        let name = core.scheduler().node_label(&id);
        Ok(core.scheduler().labels().into_iter().find(|label| *label.name == *name))
    });
    Ok(Document::bare("nodeLabelsInfo", listed(read.await?.as_ref().map(describe))))
}

/// Each label that something has, with the hosts (port 0) and the nodes that have it.
async fn assignments(request: &RestRequest) -> Result<Vec<(LabelReport, Vec<NodeId>)>, RestError> {
    let reports = &request.services.reports;
    let read = |core: &Core| Ok((core.scheduler().labels(), core.scheduler().labelled_nodes()));
    let (labels, assigned) = reports.read(read).await?;
    let mut by_node: BTreeMap<NodeId, Arc<str>> = assigned.into_iter().collect();
    let nodes = reports.nodes(Vec::new()).await?;
    by_node.extend(nodes.into_iter().map(|node| (node.id, node.label.into())));
    let mut by_label: BTreeMap<Arc<str>, Vec<NodeId>> = BTreeMap::new();
    for (node, label) in by_node {
        by_label.entry(label).or_default().push(node);
    }
    let with_nodes = |label: LabelReport| by_label.remove(&label.name).map(|nodes| (label, nodes));
    Ok(labels.into_iter().filter_map(with_nodes).collect())
}

pub async fn by_node(request: RestRequest) -> RestResult {
    let assignments = assignments(&request).await?;
    let entries = assignments.iter().flat_map(|(label, nodes)| {
        nodes.iter().map(|node| (text(node), listed([describe(label)])))
    });
    Ok(Document::bare("nodeToLabelsInfo", fields! { "nodeToLabels": Value::entries(entries) }))
}

pub async fn nodes_by_label(request: RestRequest) -> RestResult {
    let assignments = assignments(&request).await?;
    let wanted = request.parameters.all("labels");
    let entries = (assignments.iter())
        .filter(|(label, _)| wanted.is_empty() || wanted.contains(&&*label.name))
        .map(|(label, nodes)| {
            let nodes = fields! { "nodes": Value::from_iter(nodes.iter().map(text)) };
            (describe(label), nodes.and(size(&request, label)))
        });
    Ok(Document::bare("labelsToNodesInfo", fields! { "labelsToNodes": Value::entries(entries) }))
}

/// Refuses an empty list: a request that names nothing has the wrong shape, and must not pass for a
/// success.
fn non_empty<T>(name: &str, items: Vec<T>) -> Result<Vec<T>, RestError> {
    match items.is_empty() {
        true => Err(RestError::bad_request(format_args!("The request lacks {name}"))),
        false => Ok(items),
    }
}

pub async fn add(request: RestRequest, body: Body) -> Result<(), RestError> {
    let read = |label: &Input| {
        let name = label.required::<String>("name")?.trim().to_owned();
        // As in `NodeLabelInfo`, and unlike `rmadmin`, a label is shared unless it says otherwise.
        Ok(NodeLabel { name, is_exclusive: label.parsed("exclusivity")?.unwrap_or(false) })
    };
    let labels = body.and_then(|body| {
        let labels =
            non_empty("nodeLabelInfo", body.within("nodeLabelsInfo").each("nodeLabelInfo"))?;
        labels.iter().map(read).collect()
    });
    let labels = request.audit_if_refused(Operation::AddLabels, labels)?;
    Ok(request.services.admin.add_labels(&request.caller, labels).await?)
}

fn named_labels(request: &RestRequest) -> Vec<String> {
    request.parameters.all("labels").into_iter().map(str::to_owned).collect()
}

pub async fn remove(request: RestRequest) -> Result<(), RestError> {
    let labels = non_empty("labels", named_labels(&request));
    let labels = request.audit_if_refused(Operation::RemoveLabels, labels)?;
    Ok(request.services.admin.remove_labels(&request.caller, labels).await?)
}

pub async fn replace(request: RestRequest, body: Body) -> Result<(), RestError> {
    let read =
        |entry: &Input| assignment(&entry.required::<String>("nodeId")?, entry.texts("labels")?);
    let assignments = body.and_then(|body| {
        let entries =
            non_empty("nodeToLabels", body.within("nodeToLabelsName").each("nodeToLabels"))?;
        entries.iter().map(read).collect()
    });
    assign(&request, assignments).await
}

pub async fn replace_on_node(
    request: RestRequest,
    Path(id): Path<String>,
) -> Result<(), RestError> {
    let assignments = assignment(&id, named_labels(&request)).map(|only| vec![only]);
    assign(&request, assignments).await
}

/// A host without a port stands for all its nodes.
fn assignment(node: &str, labels: Vec<String>) -> Result<NodeLabelAssignment, RestError> {
    let node = if node.contains(':') { node_id(node)? } else { NodeId::new(node, 0) };
    Ok(NodeLabelAssignment { node, labels })
}

async fn assign(
    request: &RestRequest,
    assignments: Result<Vec<NodeLabelAssignment>, RestError>,
) -> Result<(), RestError> {
    let assignments = request.audit_if_refused(Operation::ReplaceLabels, assignments)?;
    Ok(request.services.admin.replace_labels(&request.caller, assignments, false).await?)
}
