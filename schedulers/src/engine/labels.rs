//! Node labels, each of which makes a partition of the cluster.

use std::sync::Arc;

use spinnery_conf::queues::{AccessibleLabels, DEFAULT_PARTITION, SchedulerKind};
use spinnery_records::NodeId;

use crate::books::{Account, NodeKey, PartitionKey, Purpose};
use crate::{Refusal, Scheduler};

const MAX_LABELS: usize = 1000;
const MAX_LABEL_LENGTH: usize = 255;
/// The port that stands for every node on a host.
const WHOLE_HOST: u16 = 0;

impl Scheduler {
    /// Adds labels, each with whether it is exclusive. If one is refused, none is added.
    pub fn add_labels(&mut self, labels: &[(String, bool)]) -> Result<(), Refusal> {
        self.check_labels_enabled()?;
        if self.cluster.partitions.len() + labels.len() > MAX_LABELS + 1 {
            return Err(Refusal(format!("A cluster may have at most {MAX_LABELS} labels")));
        }
        for (label, is_exclusive) in labels {
            check_label_name(label)?;
            let known = self.cluster.partition(label).map(|key| &self.cluster.partitions[key]);
            if known.is_some_and(|partition| partition.is_shared == *is_exclusive) {
                return Err(Refusal(format!(
                    "Exclusivity cannot be modified for an existing label with name : {label}"
                )));
            }
        }
        for (label, is_exclusive) in labels {
            if self.cluster.partition(label).is_none() {
                self.cluster.add_partition(label.as_str().into(), !is_exclusive);
            }
        }
        self.refile_everything();
        Ok(())
    }

    /// Removes labels from the cluster and from its nodes. If one is refused, none is removed.
    pub fn remove_labels(&mut self, labels: &[String]) -> Result<(), Refusal> {
        self.check_labels_enabled()?;
        labels.iter().try_for_each(|label| self.check_removable(label))?;
        self.cluster.node_labels.retain(|_, label| !labels.iter().any(|gone| **gone == **label));
        self.cluster.nodes.keys().into_iter().for_each(|node| self.follow_label(node));
        for label in labels {
            let Some(partition) = self.cluster.partition(label) else { continue };
            self.release_partition(partition);
            self.cluster.remove_partition(partition);
        }
        // It may have been the last that lent.
        self.refile_everything();
        Ok(())
    }

    /// Labels one node or, without a port, a whole host; the empty label clears. It holds for
    /// nodes that register later too, and running containers move to the new partition.
    pub fn set_node_label(
        &mut self,
        host: &str,
        port: Option<u16>,
        label: &str,
    ) -> Result<(), Refusal> {
        self.check_labels_enabled()?;
        let Some(partition) = self.cluster.partition(label) else {
            return Err(Refusal(format!(
                "Not all labels being replaced contained by known label collections, please check, \
                 new labels=[{label}]"
            )));
        };
        let id = NodeId::new(host, port.unwrap_or(WHOLE_HOST));
        let labels = &mut self.cluster.node_labels;
        if id.port == WHOLE_HOST {
            labels.extract_if(id.clone()..=NodeId::new(host, u16::MAX), |_, _| true).count();
        }
        // One node's empty label is kept only as an exception to its host's.
        if label.is_empty() && !labels.contains_key(&NodeId::new(host, WHOLE_HOST)) {
            labels.remove(&id);
        } else {
            labels.insert(id, self.cluster.partitions[partition].label.clone());
        }
        let nodes: Vec<NodeKey> = self.cluster.nodes_at(host).collect();
        nodes.into_iter().for_each(|node| self.follow_label(node));
        Ok(())
    }

    /// A node's label, or the empty one.
    pub fn node_label(&self, id: &NodeId) -> &str {
        let labels = &self.cluster.node_labels;
        let of_host = || labels.get(&NodeId { host: id.host.clone(), port: WHOLE_HOST });
        labels.get(id).or_else(of_host).map_or(DEFAULT_PARTITION, |label| label)
    }

    /// Every label that was set, whether its node is there or not. Port 0 is a whole host.
    pub fn labelled_nodes(&self) -> Vec<(NodeId, Arc<str>)> {
        self.cluster.node_labels.iter().map(|(id, label)| (id.clone(), label.clone())).collect()
    }

    /// As in Hadoop, only the Capacity Scheduler tells partitions apart.
    pub(super) fn partition_labelled(&self, label: &str) -> PartitionKey {
        let known =
            self.cluster.partition(label).filter(|_| self.plan.kind == SchedulerKind::Capacity);
        known.unwrap_or(PartitionKey::DEFAULT)
    }

    fn follow_label(&mut self, key: NodeKey) {
        let node = &self.cluster.nodes[key];
        let (from, to) = (node.partition, self.partition_labelled(self.node_label(&node.id)));
        if from == to {
            return;
        }
        self.cancel_claims_on(key);
        for container in Vec::from_iter(self.cluster.nodes[key].container_keys()) {
            let app = self.containers[container].application();
            let account = Account::container(&self.containers[container]);
            self.move_growth(container, to);
            self.refund(app, from, &account);
            self.charge(app, to, &account);
            self.refile(app);
        }
        self.cluster.edit_node(key, |node| node.partition = to);
        self.note_freed(key);
        self.note_cluster_changed();
    }

    fn check_removable(&self, label: &str) -> Result<(), Refusal> {
        let Some(partition) = self.cluster.partition(label).filter(|_| !label.is_empty()) else {
            return Err(Refusal(format!(
                "Node label={label} to be removed doesn't existed in cluster node labels \
                 collection."
            )));
        };
        for queue in self.queues.all().into_iter().map(|key| &self.queues[key]) {
            if matches!(&queue.spec.accessible_labels, AccessibleLabels::Only(own) if own.contains(label))
            {
                return Err(Refusal(format!(
                    "Cannot remove label={label}, because queue={} is using this label. Please \
                     remove label on queue before remove the label",
                    queue.path
                )));
            }
        }
        let is_asked_for = self.requests.iter().any(|(_, request)| {
            request.partition == partition && matches!(request.purpose, Purpose::Containers(_))
        });
        if is_asked_for
            || self.applications.iter().any(|(_, app)| app.master.partition == partition)
        {
            return Err(Refusal(format!(
                "Cannot remove label={label}, because an application that has not ended asks for it"
            )));
        }
        Ok(())
    }

    fn check_labels_enabled(&self) -> Result<(), Refusal> {
        let refusal =
            "Node-label-based scheduling is disabled. Please check yarn.node-labels.enabled";
        if self.plan.labels_enabled { Ok(()) } else { Err(Refusal(refusal.to_owned())) }
    }
}

fn check_label_name(label: &str) -> Result<(), Refusal> {
    if label.is_empty() || label.len() > MAX_LABEL_LENGTH {
        return Err(Refusal(format!(
            "label added is empty or exceeds {MAX_LABEL_LENGTH} character(s)"
        )));
    }
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    if !label.chars().all(is_plain) || label.starts_with(['-', '_']) {
        return Err(Refusal(format!(
            "label name should only contains {{0-9, a-z, A-Z, -, _}} and should not started with \
             {{-,_}}, now it is= {label}"
        )));
    }
    Ok(())
}
