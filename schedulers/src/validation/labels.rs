//! Checks an administrator's changes to node labels.

use spinnery_conf::queues::AccessibleLabels;

use crate::Refusal;
use crate::state::{PartitionKey, State};

const MAX_LABELS: usize = 1000;
const MAX_LABEL_LENGTH: usize = 255;

/// Checks labels that are to be added, each with whether it is exclusive.
pub(crate) fn check_new_labels(state: &State, labels: &[(String, bool)]) -> Result<(), Refusal> {
    check_labels_enabled(state)?;
    if state.cluster.partitions.len() + labels.len() > MAX_LABELS + 1 {
        return Err(Refusal(format!("A cluster may have at most {MAX_LABELS} labels")));
    }
    for (label, is_exclusive) in labels {
        check_label_name(label)?;
        let known = state.cluster.partition(label).map(|key| &state.cluster.partitions[key]);
        if known.is_some_and(|partition| partition.is_shared == *is_exclusive) {
            return Err(Refusal(format!(
                "Exclusivity cannot be modified for an existing label with name : {label}"
            )));
        }
    }
    Ok(())
}

pub(crate) fn check_removal(state: &State, labels: &[String]) -> Result<(), Refusal> {
    check_labels_enabled(state)?;
    labels.iter().try_for_each(|label| check_removable(state, label))
}

/// The partition that a node with this label joins.
pub(crate) fn check_node_label(state: &State, label: &str) -> Result<PartitionKey, Refusal> {
    check_labels_enabled(state)?;
    state.cluster.partition(label).ok_or_else(|| {
        Refusal(format!(
            "Not all labels being replaced contained by known label collections, please check, \
             new labels=[{label}]"
        ))
    })
}

fn check_removable(state: &State, label: &str) -> Result<(), Refusal> {
    let Some(partition) =
        state.cluster.partition(label).filter(|&key| key != PartitionKey::DEFAULT)
    else {
        return Err(Refusal(format!(
            "Node label={label} to be removed doesn't existed in cluster node labels \
             collection."
        )));
    };
    for queue in state.queues.all().into_iter().map(|key| &state.queues[key]) {
        if matches!(&queue.spec.accessible_labels, AccessibleLabels::Only(own) if own.contains(label))
        {
            return Err(Refusal(format!(
                "Cannot remove label={label}, because queue={} is using this label. Please \
                 remove label on queue before remove the label",
                queue.path
            )));
        }
    }
    let is_asked_for = state.requests.iter().any(|(_, request)| {
        request.partition.guaranteed() == partition && request.scheduler_key.is_for_new_containers()
    });
    if is_asked_for || state.applications.iter().any(|(_, app)| app.am.partition == partition) {
        return Err(Refusal(format!(
            "Cannot remove label={label}, because an application that has not ended asks for it"
        )));
    }
    Ok(())
}

fn check_labels_enabled(state: &State) -> Result<(), Refusal> {
    let refusal = "Node-label-based scheduling is disabled. Please check yarn.node-labels.enabled";
    if state.plan.labels_enabled { Ok(()) } else { Err(Refusal(refusal.to_owned())) }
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
