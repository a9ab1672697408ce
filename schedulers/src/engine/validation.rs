//! Checks asks and rounds their sizes, as Hadoop does.

use std::sync::Arc;

use spinnery_conf::queues::{AccessibleLabels, AllocationSizes, Calculator, SchedulerKind};
use spinnery_records::{ApplicationId, Ask, Location, MAX_RESOURCE_TYPES, Resources};

use crate::books::{PartitionKey, QueueKey};
use crate::measure::round_up;
use crate::{Decision, Scheduler};

/// How much of one resource one ask may come to, which keeps every total exact.
const MAX_AMOUNT: u64 = 1 << 53;

/// Each is named after the exception with which Hadoop answers.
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

impl Scheduler {
    /// From now on no request may be larger than the largest node. Hadoop waits a while after it
    /// starts, so that the first node to register does not set the maximum.
    pub fn limit_allocations_to_nodes(&mut self) {
        self.nodes_limit_allocations = true;
    }

    pub fn maximum_allocation(&self) -> Resources {
        let largest = self.cluster.largest_node.filter(|_| self.nodes_limit_allocations);
        self.plan.allocation.maximum.each_min(largest.unwrap_or(Resources::UNLIMITED))
    }

    /// The largest container that an application's queue allows.
    pub fn maximum_allocation_for(&self, id: ApplicationId) -> Resources {
        let leaf = self.application(id).map(|app| self.applications[app].queue);
        leaf.map_or(self.maximum_allocation(), |leaf| self.maximum_allocation_in(leaf))
    }

    pub(crate) fn maximum_allocation_in(&self, queue: QueueKey) -> Resources {
        let own = self.queues[queue].spec.maximum_allocation.unwrap_or(Resources::UNLIMITED);
        own.each_min(self.maximum_allocation())
    }

    /// Checks asks for a leaf, rounds their sizes, and gives each its label.
    pub(super) fn prepare_asks(
        &mut self,
        leaf: QueueKey,
        default_label: Option<&Arc<str>>,
        asks: &mut [Ask],
    ) -> Result<(), AskError> {
        let maximum = self.maximum_allocation_in(leaf);
        for ask in asks.iter_mut() {
            if ask.location == Location::Anywhere && ask.partition.is_none() {
                ask.partition = self.default_label(leaf, default_label);
            }
            self.check_size(leaf, ask, &maximum)?;
            self.check_label(leaf, ask)?;
        }
        for ask in asks {
            let size = self.normalize(ask.size, maximum);
            if size.vcores() < ask.size.vcores() && ask.count > 0 {
                self.note_ignored_vcores(ask.size);
            }
            ask.size = size;
        }
        Ok(())
    }

    /// The label of an ask that names none: its application's, or else its queue's.
    pub(super) fn default_label(&self, leaf: QueueKey, own: Option<&Arc<str>>) -> Option<Arc<str>> {
        if own.is_some() || !self.plan.labels_enabled {
            return own.cloned();
        }
        self.queues[leaf].spec.default_label.as_deref().map(Arc::from)
    }

    pub(super) fn normalize(&self, size: Resources, maximum: Resources) -> Resources {
        let AllocationSizes { minimum, step, .. } = self.plan.allocation;
        // A container of no size at all could be granted without end.
        let least = if size.is_zero() { minimum.each_max(Resources::new(1, 0)) } else { minimum };
        let size = round_up(size.each_max(least), step).each_min(maximum);
        match self.plan.calculator {
            // `DefaultResourceCalculator.normalize` makes a new resource from the memory alone.
            Calculator::MemoryOnly => Resources::new(size.memory_mb().max(1), 1),
            Calculator::Dominant if size.is_zero() => least,
            Calculator::Dominant => size,
        }
    }

    fn check_size(&self, leaf: QueueKey, ask: &Ask, maximum: &Resources) -> Result<(), AskError> {
        let show = |resources| self.types.show(resources);
        let name = |kind: usize| self.types.iter().nth(kind).map_or("", |(name, _)| name);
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
                show(self.plan.allocation.maximum),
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
        let queue = &self.queues[leaf];
        let limit = queue.limits.at(PartitionKey::DEFAULT).maximum;
        let has_none = |&kind: &usize| ask.size[kind] > 0 && limit[kind] == 0;
        let is_known = self.plan.kind == SchedulerKind::Fair && self.cluster.nodes.len() > 0;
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

    fn check_label(&self, leaf: QueueKey, ask: &Ask) -> Result<(), AskError> {
        let Some(label) = label_of(ask) else { return Ok(()) };
        let queue = &self.queues[leaf];
        let invalid = format!("Invalid resource request, queue={}", queue.spec.name);
        let message = if !self.plan.labels_enabled {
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
        } else if self.cluster.partition(label).is_none() {
            format!("Invalid label resource request, cluster do not contain , label= {label}")
        } else {
            return Ok(());
        };
        Err(AskError::Label(message))
    }

    fn note_ignored_vcores(&mut self, asked: Resources) {
        if !std::mem::replace(&mut self.has_noted_ignored_vcores, true) {
            self.agenda.decisions.push(Decision::Notice(format!(
                "A request for {asked} is granted with 1 vcore, as all will be, because \
                 DefaultResourceCalculator schedules by memory alone. To count vcores, set \
                 yarn.scheduler.capacity.resource-calculator to \
                 org.apache.hadoop.yarn.util.resource.DominantResourceCalculator."
            )));
        }
    }

    pub(super) fn partition_for(&self, ask: &Ask) -> PartitionKey {
        self.partition_labelled(label_of(ask).unwrap_or_default())
    }
}

fn label_of(ask: &Ask) -> Option<&str> {
    ask.partition.as_deref().map(str::trim).filter(|label| !label.is_empty())
}
