//! Checks asks and rounds their sizes, as Hadoop does.

use std::collections::BTreeMap;
use std::sync::Arc;

use spinnery_conf::queues::{AccessibleLabels, AllocationSizes, Calculator, SchedulerKind};
use spinnery_records::{Ask, Location, MAX_RESOURCE_TYPES, Resources};

use crate::calculator::round_up;
use crate::state::{AppKey, PartitionKey, QueueKey, State};

/// How many requests, named locations and blacklisted locations one application may have, in all.
const MAX_ENTRIES: usize = 1_000_000;
/// How much of one resource one ask may come to, which keeps every total exact.
const MAX_AMOUNT: u64 = 1 << 53;

/// Why an ApplicationMaster's asks or blacklist were refused. Each variant stands for the exception
/// that Hadoop throws.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AskError {
    /// `InvalidResourceRequestException`
    #[error("{0}")]
    Resource(String),
    /// `InvalidLabelResourceRequestException`
    #[error("{0}")]
    Label(String),
    /// `InvalidResourceBlacklistRequestException`
    #[error("{0}")]
    Blacklist(String),
    /// `SchedulerInvalidResourceRequestException`
    #[error("{0}")]
    QueueHasNone(String),
}

/// Checks asks for a leaf, rounds their sizes, and gives each its label. Returns the first
/// size that was asked for whose vcores the calculator ignores.
pub(crate) fn prepare_asks(
    state: &State,
    leaf: QueueKey,
    own_label: Option<&Arc<str>>,
    asks: &mut [Ask],
) -> Result<Option<Resources>, AskError> {
    let maximum = state.maximum_allocation_in(leaf);
    for ask in asks.iter_mut() {
        if ask.location == Location::Anywhere && ask.partition.is_none() {
            ask.partition = default_label(state, leaf, own_label);
        }
        check_size(state, leaf, ask, &maximum)?;
        check_label(state, leaf, ask)?;
    }
    let mut ignored = None;
    for ask in asks {
        let size = normalize(state, ask.size, maximum);
        if size.vcores() < ask.size.vcores() && ask.count > 0 {
            ignored.get_or_insert(ask.size);
        }
        ask.size = size;
    }
    Ok(ignored)
}

/// The label of an ask that names none: its application's, or else its queue's.
pub(super) fn default_label(
    state: &State,
    leaf: QueueKey,
    own: Option<&Arc<str>>,
) -> Option<Arc<str>> {
    if own.is_some() || !state.plan.labels_enabled {
        return own.cloned();
    }
    state.queues[leaf].spec.default_label.as_deref().map(Arc::from)
}

pub(crate) fn normalize(state: &State, size: Resources, maximum: Resources) -> Resources {
    let AllocationSizes { minimum, step, .. } = state.plan.allocation;
    // A container of no size at all could be granted without end.
    let least = if size.is_zero() { minimum.each_max(Resources::new(1, 0)) } else { minimum };
    let size = round_up(size.each_max(least), step).each_min(maximum);
    match state.plan.calculator {
        // `DefaultResourceCalculator.normalize` makes a new resource from the memory alone.
        Calculator::MemoryOnly => Resources::new(size.memory_mb().max(1), 1),
        Calculator::Dominant if size.is_zero() => least,
        Calculator::Dominant => size,
    }
}

fn check_size(
    state: &State,
    leaf: QueueKey,
    ask: &Ask,
    maximum: &Resources,
) -> Result<(), AskError> {
    let show = |resources| state.types.show(resources);
    let name = |kind: usize| state.types.iter().nth(kind).map_or("", |(name, _)| name);
    if let Some(kind) = (0..MAX_RESOURCE_TYPES).find(|&kind| ask.size[kind] > maximum[kind]) {
        return Err(AskError::Resource(format!(
            "Invalid resource request! Cannot allocate containers as requested resource is \
             greater than maximum allowed allocation. Requested resource type=[{}], Requested \
             resource={}, maximum allowed allocation={}, please note that maximum allowed \
             allocation is calculated by scheduler based on maximum resource of registered \
             NodeManagers, which might be less than configured maximum allocation={}",
            name(kind),
            show(ask.size),
            show(*maximum),
            show(state.plan.allocation.maximum),
        )));
    }
    if ask.size.times(ask.count.into()).amounts().iter().any(|&amount| amount > MAX_AMOUNT) {
        return Err(AskError::Resource(format!(
            "Invalid resource request! {} containers of {} come to more than {MAX_AMOUNT} of \
             one resource, the most that can be asked for at once",
            ask.count,
            show(ask.size),
        )));
    }
    let queue = &state.queues[leaf];
    let limit = queue.limits.at(PartitionKey::DEFAULT).maximum;
    let has_none = |&kind: &usize| ask.size[kind] > 0 && limit[kind] == 0;
    let is_known = state.plan.kind == SchedulerKind::Fair && state.cluster.nodes.len() > 0;
    match (0..MAX_RESOURCE_TYPES).find(has_none) {
        Some(kind) if is_known && ask.count > 0 => Err(AskError::QueueHasNone(format!(
            "Resource request is invalid because queue {} has 0 amount of resource for a \
             resource type! Requested {}, but maxResources allows no {}",
            queue.path,
            show(ask.size),
            name(kind),
        ))),
        _ => Ok(()),
    }
}

fn check_label(state: &State, leaf: QueueKey, ask: &Ask) -> Result<(), AskError> {
    let Some(label) = label_of(ask) else { return Ok(()) };
    let queue = &state.queues[leaf];
    let invalid = format!("Invalid resource request, queue={}", queue.spec.name);
    let message = if !state.plan.labels_enabled {
        "Invalid resource request, node label not enabled but request contains label expression"
            .to_owned()
    } else if ask.location != Location::Anywhere {
        format!(
            "{invalid} specified node label expression in a resource request has resource \
             name = {}",
            ask.location.name()
        )
    } else if label.contains("&&") {
        format!(
            "{invalid} specified more than one node label in a node label expression, node \
             label expression = {label}"
        )
    } else if let AccessibleLabels::Only(labels) = &queue.spec.accessible_labels
        && !labels.contains(label)
    {
        format!(
            "{invalid} doesn't have permission to access all labels in resource request. \
             labelExpression of resource request={label}. Queue labels={}",
            Vec::from_iter(labels.iter().cloned()).join(",")
        )
    } else if state.cluster.partition(label).is_none() {
        format!("Invalid label resource request, cluster do not contain , label= {label}")
    } else {
        return Ok(());
    };
    Err(AskError::Label(message))
}

pub(crate) fn check_entries(state: &State, app: AppKey, more: usize) -> Result<(), String> {
    let application = &state.applications[app];
    let entries = application.requests.values().map(BTreeMap::len).sum::<usize>()
        + application.named_locations;
    if entries + application.early_asks.len() + application.blacklist.len() + more > MAX_ENTRIES {
        return Err(format!(
            "An application may have at most {MAX_ENTRIES} outstanding requests, requested \
             locations and blacklisted locations in all"
        ));
    }
    Ok(())
}

fn label_of(ask: &Ask) -> Option<&str> {
    ask.partition.as_deref().map(str::trim).filter(|label| !label.is_empty())
}
