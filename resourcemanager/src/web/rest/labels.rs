//! Node labels.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::Path;
use spinnery_protocol::{field, wire};
use spinnery_records::NodeId;
use spinnery_schedulers::LabelReport;
use spinnery_web::fields;
use spinnery_web::rest::{Answer, Document, Input, RestError, Value, text};

use super::nodes::node_id;
use super::{PageRequest, amounts};
use crate::core::Core;
use crate::rpc::AdminPort;

type Body = Result<Input, RestError>;

fn describe(label: &LabelReport) -> Value {
    fields! { "name": &label.name, "exclusivity": label.exclusive }
}

/// Hadoop calls a partition's whole size available.
fn size(visit: &PageRequest, label: &LabelReport) -> Value {
    let available = fields! { "resourceAvailable": amounts(&visit.cluster.types, label.capacity) };
    fields! { "partitionInfo": available }
}

fn listed(labels: impl IntoIterator<Item = Value>) -> Value {
    fields! { "nodeLabelInfo": Value::from_iter(labels) }
}

pub async fn list(visit: PageRequest) -> Answer {
    let labels = visit.cluster.core.read(|core| Ok(core.scheduler().labels())).await?;
    let labels = labels.iter().map(|label| describe(label).and(size(&visit, label)));
    Ok(Document::bare("nodeLabelsInfo", listed(labels)))
}

pub async fn partitions(visit: PageRequest) -> Answer {
    let read =
        |core: &Core| Ok((core.scheduler().default_partition_usage(), core.scheduler().labels()));
    let (usage, labels) = visit.cluster.core.read(read).await?;
    let name = "<DEFAULT_PARTITION>".into();
    let nodes = usage.nodes;
    let capacity = usage.capacity;
    let all = [LabelReport { name, exclusive: true, nodes, capacity }].into_iter().chain(labels);
    let all =
        all.map(|it| describe(&it).and(size(&visit, &it)).and(fields! { "activeNMs": it.nodes }));
    Ok(Document::bare("nodeLabelsInfo", listed(all)))
}

pub async fn of_node(visit: PageRequest, Path(id): Path<String>) -> Answer {
    let id = node_id(&id)?;
    let read = visit.cluster.core.read(move |core| {
        let name = core.scheduler().node_label(&id);
        Ok(core.scheduler().labels().into_iter().find(|label| *label.name == *name))
    });
    Ok(Document::bare("nodeLabelsInfo", listed(read.await?.as_ref().map(describe))))
}

/// Each label that something has, with the hosts (port 0) and the nodes that have it.
async fn assignments(visit: &PageRequest) -> Result<Vec<(LabelReport, Vec<NodeId>)>, RestError> {
    let core = &visit.cluster.core;
    let read = |core: &Core| Ok((core.scheduler().labels(), core.scheduler().labelled_nodes()));
    let (labels, assigned) = core.read(read).await?;
    let mut by_node: BTreeMap<NodeId, Arc<str>> = assigned.into_iter().collect();
    let nodes =
        core.read_pages(usize::MAX, |core, after| Ok(core.node_reports(&[], after))).await?;
    by_node.extend(nodes.into_iter().map(|node| (node.id, node.label.into())));
    let mut by_label: BTreeMap<Arc<str>, Vec<NodeId>> = BTreeMap::new();
    for (node, label) in by_node {
        by_label.entry(label).or_default().push(node);
    }
    let with_nodes = |label: LabelReport| by_label.remove(&label.name).map(|nodes| (label, nodes));
    Ok(labels.into_iter().filter_map(with_nodes).collect())
}

pub async fn by_node(visit: PageRequest) -> Answer {
    let assignments = assignments(&visit).await?;
    let entries = assignments.iter().flat_map(|(label, nodes)| {
        nodes.iter().map(|node| (text(node), listed([describe(label)])))
    });
    Ok(Document::bare("nodeToLabelsInfo", fields! { "nodeToLabels": Value::entries(entries) }))
}

pub async fn nodes_by_label(visit: PageRequest) -> Answer {
    let assignments = assignments(&visit).await?;
    let wanted = visit.parameters.all("labels");
    let entries = (assignments.iter())
        .filter(|(label, _)| wanted.is_empty() || wanted.contains(&&*label.name))
        .map(|(label, nodes)| {
            let nodes = fields! { "nodes": Value::from_iter(nodes.iter().map(text)) };
            (describe(label), nodes.and(size(&visit, label)))
        });
    Ok(Document::bare("labelsToNodesInfo", fields! { "labelsToNodes": Value::entries(entries) }))
}

/// A request that names nothing has the wrong shape, and must not pass for a success.
fn some<T>(name: &str, items: Vec<T>) -> Result<Vec<T>, RestError> {
    match items.is_empty() {
        true => Err(RestError::bad_request(format_args!("The request lacks {name}"))),
        false => Ok(items),
    }
}

pub async fn add(visit: PageRequest, body: Body) -> Result<(), RestError> {
    let read = |label: &Input| {
        let name = Some(label.required("name")?);
        // As in `NodeLabelInfo`, and unlike `rmadmin`, a label is shared unless it says otherwise.
        let is_exclusive = label.parsed("exclusivity")?.or(Some(false));
        Ok(wire::NodeLabel { name, is_exclusive, ..Default::default() })
    };
    let request = body.and_then(|body| {
        let labels = some("nodeLabelInfo", body.within("nodeLabelsInfo").each("nodeLabelInfo"))?;
        let labels = labels.iter().map(read).collect::<Result<_, RestError>>()?;
        Ok(wire::AddToClusterNodeLabelsRequest { node_labels: labels, ..Default::default() })
    });
    visit.change(AdminPort, AdminPort::add_labels, request).await.map(drop)
}

fn named_labels(visit: &PageRequest) -> Vec<String> {
    visit.parameters.all("labels").into_iter().map(str::to_owned).collect()
}

pub async fn remove(visit: PageRequest) -> Result<(), RestError> {
    let request = some("labels", named_labels(&visit)).map(|labels| {
        wire::RemoveFromClusterNodeLabelsRequest { node_labels: labels, ..Default::default() }
    });
    visit.change(AdminPort, AdminPort::remove_labels, request).await.map(drop)
}

pub async fn replace(visit: PageRequest, body: Body) -> Result<(), RestError> {
    let read =
        |entry: &Input| labels_of(&entry.required::<String>("nodeId")?, entry.texts("labels")?);
    let nodes = body.and_then(|body| {
        let entries = some("nodeToLabels", body.within("nodeToLabelsName").each("nodeToLabels"))?;
        entries.iter().map(read).collect()
    });
    assign(&visit, nodes).await
}

pub async fn replace_on_node(visit: PageRequest, Path(id): Path<String>) -> Result<(), RestError> {
    let nodes = labels_of(&id, named_labels(&visit)).map(|node| vec![node]);
    assign(&visit, nodes).await
}

/// A host without a port stands for all its nodes.
fn labels_of(node: &str, labels: Vec<String>) -> Result<wire::NodeIdToLabels, RestError> {
    let id = if node.contains(':') { node_id(node)? } else { NodeId::new(node, 0) };
    Ok(wire::NodeIdToLabels { node_id: field(&id), node_labels: labels, ..Default::default() })
}

async fn assign(
    visit: &PageRequest,
    nodes: Result<Vec<wire::NodeIdToLabels>, RestError>,
) -> Result<(), RestError> {
    let request = nodes.map(|nodes| wire::ReplaceLabelsOnNodeRequest {
        node_to_labels: nodes,
        ..Default::default()
    });
    visit.change(AdminPort, AdminPort::label_nodes, request).await.map(drop)
}
