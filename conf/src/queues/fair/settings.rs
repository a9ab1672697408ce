//! Reads one Fair queue's share, limits and policy.

use spinnery_records::Resources;

use super::elements::{self, Fields, warn};
use super::resources::{self, Quantity};
use super::tree::TreeReader;
use crate::queues::{Amount, Amounts, DEFAULT_PARTITION, Ordering, QueuePreemption, QueueSpec};

const POLICY_TAGS: [&str; 2] = ["schedulingPolicy", "schedulingMode"];

impl TreeReader<'_> {
    pub fn read_share(&mut self, fields: &Fields, spec: &mut QueueSpec) {
        let share = spec.share_mut(DEFAULT_PARTITION);
        if let Some(weight) = fields.get(self.reader, &["weight"], elements::number) {
            share.capacity = Amounts::weight(weight.max(0.0));
        }
        if let Some(maximum) =
            fields.get(self.reader, &["maxResources"], |text| elements::maximum(text, self.types))
        {
            share.maximum = maximum.amounts();
        }
        let Some(minimum) = self.absolute(fields, "minResources", Resources::ZERO) else { return };
        share.minimum = Amounts::absolute(minimum);
        for (maximum, &minimum) in share.maximum.0.iter_mut().zip(minimum.amounts()) {
            if matches!(*maximum, Amount::Absolute(most) if most < minimum)
                && let Some(element) = fields.last("minResources")
            {
                *maximum = Amount::Absolute(minimum);
                warn(
                    self.reader,
                    element,
                    "is above the queue's maximum, and raises it; lower it, or raise <maxResources>",
                );
            }
        }
    }

    /// Reads an element that takes only absolute amounts. Hadoop parses a percentage there, and
    /// then drops it.
    fn absolute(&mut self, fields: &Fields, tag: &str, missing: Resources) -> Option<Resources> {
        match fields.get(self.reader, &[tag], |text| resources::parse(text, self.types, missing))? {
            Quantity::Absolute(resources) => Some(resources),
            Quantity::Relative(_) => {
                warn(
                    self.reader,
                    fields.last(tag)?,
                    "is ignored, as it is a percentage; write \"4096 mb, 2 vcores\", say",
                );
                None
            }
        }
    }

    pub fn read_limits(&mut self, fields: &Fields, spec: &mut QueueSpec) {
        if let Some(largest) = self.absolute(fields, "maxContainerAllocation", Resources::UNLIMITED)
        {
            spec.maximum_allocation = Some(largest.each_min(self.maximum_allocation));
        }
        let reader = &mut *self.reader;
        spec.maximum_running =
            fields.get(reader, &["maxRunningApps"], elements::count).or(spec.maximum_running);
        spec.am_fraction =
            fields.get(reader, &["maxAMShare"], elements::am_share).unwrap_or(spec.am_fraction);
        for (tag, list) in [
            ("aclSubmitApps", &mut spec.acls.submit),
            ("aclAdministerApps", &mut spec.acls.administer),
        ] {
            if let Some(acl) = fields.get(reader, &[tag], elements::acl) {
                *list = acl;
            }
        }
        let above = spec.preemption;
        let mut timeout = |tag| fields.get(reader, &[tag], elements::seconds);
        spec.preemption = QueuePreemption {
            minimum_share_timeout: timeout("minSharePreemptionTimeout")
                .or(above.minimum_share_timeout),
            fair_share_timeout: timeout("fairSharePreemptionTimeout").or(above.fair_share_timeout),
            fair_share_threshold: fields
                .get(reader, &["fairSharePreemptionThreshold"], elements::fraction)
                .unwrap_or(above.fair_share_threshold),
            preemptable: fields.get(reader, &["allowPreemptionFrom"], elements::flag)
                != Some(false)
                && above.preemptable,
            ..above
        };
    }

    /// Reads a queue's policy. If the policy is not allowed there, Hadoop starts but leaves the
    /// queue out. Here the queue stays, and the result is `None`.
    pub fn ordering(
        &mut self,
        fields: &Fields,
        is_parent: bool,
        parent: &QueueSpec,
    ) -> Option<Ordering> {
        let policy = fields.get(self.reader, &POLICY_TAGS, |text| {
            elements::policy(text, self.size_based_weight)
        })?;
        let element = fields.all(&POLICY_TAGS).next_back()?;
        let policy = elements::with_parameters(self.reader, element, policy);
        let message = if is_parent && policy == Ordering::Fifo {
            "fifo is for leaves, and is not applied; write fair or drf"
        } else if !may_nest(parent.ordering, policy) {
            "drf is not allowed beneath fair, so the queue uses fair; give the queues above it drf too"
        } else {
            if is_parent && !may_nest(policy, self.default_spec.ordering) {
                let message = "does not allow the default policy, drf, beneath it, so those queues use fair too; write drf";
                warn(self.reader, element, message);
            }
            return Some(policy);
        };
        warn(self.reader, element, message);
        None
    }
}

/// Whether a parent's ordering allows the child's. `fair` divides only memory, which leaves `drf`
/// beneath it no share of anything else.
pub fn may_nest(parent: Ordering, child: Ordering) -> bool {
    !matches!((parent, child), (Ordering::Fair { .. }, Ordering::Drf { .. }))
}
