//! A queue in the shape of Hadoop's `CapacitySchedulerQueueInfo`.

use std::time::Duration;

use spinnery_conf::queues::{
    AccessibleLabels, Amount, Amounts, CreationStyle, DEFAULT_PARTITION, PriorityAcl, QueueAcls,
};
use spinnery_records::Resources;
use spinnery_schedulers::{QueueReport, UserReport};
use spinnery_web::fields;
use spinnery_web::rest::{SUBCLASS, Value, text};

use super::amounts;
use super::scheduler::{ClusterOverview, java_limit};
use crate::core::QueueOverview;

pub fn describe(
    cluster: &ClusterOverview,
    queue: &QueueOverview,
    parent: Option<&QueueReport>,
    children: Value,
) -> Value {
    let report = &queue.report;
    let spec = &queue.report.spec;
    let share = spec.share(DEFAULT_PARTITION).capacity;
    let capacities = partitions(queue).map(|(label, report)| capacities(cluster, label, report));
    let style = spec.creation_style();
    // The keys of a template are not kept after it has been parsed, so only their absence can be
    // shown.
    let no_template = || style.is_none().then(|| fields! {});
    let common = fields! {
        "queueName": &spec.name,
        "queuePath": &report.path,
        "maxParallelApps": java_limit(spec.maximum_running),
        "isAbsoluteResource": mode(cluster, share) == "absolute",
        "queues": report.is_parent.then_some(children),
        "capacities": fields! { "queueCapacitiesByPartition": Value::from_iter(capacities) },
        "maximumAllocation": amounts(&cluster.types, report.maximum_allocation),
        "queueAcls": access_lists(&spec.acls),
        "queuePriority": spec.priority.0,
        "orderingPolicyInfo": spec.ordering.name(),
        "mode": mode(cluster, share),
        "queueType": if report.is_parent { "parent" } else { "leaf" },
        "creationMethod": match parent.and_then(|parent| parent.spec.creation_style()) {
            _ if !report.is_automatic => "static",
            Some(CreationStyle::Managed { .. }) => "dynamicLegacy",
            _ => "dynamicFlexible",
        },
        "autoCreationEligibility": match style {
            None => "off",
            Some(CreationStyle::Managed { .. }) => "legacy",
            Some(CreationStyle::Flexible) => "flexible",
        },
        "defaultNodeLabelExpression": spec.default_label.as_ref(),
        "autoQueueTemplateProperties": no_template(),
        "autoQueueParentTemplateProperties": no_template(),
        "autoQueueLeafTemplateProperties": no_template(),
    };
    let percentages = percentages(DEFAULT_PARTITION, report);
    let Some(parent) = parent else {
        let root = fields! { SUBCLASS: "capacityScheduler" }.and(percentages).and(common);
        return root.and(fields! { "queueCapacityVectorInfo": vector(cluster, share) });
    };
    let class = (!report.is_parent).then_some("capacitySchedulerLeafQueueInfo");
    (fields! { SUBCLASS: class }.and(percentages).and(absolute_percentages(report)).and(common))
        .and(below_the_root(cluster, queue))
        .and(fields! { "leafQueueTemplate": no_template() })
        .and((!report.is_parent).then(|| leaf(cluster, queue, parent)))
}

fn is_in_use(report: &QueueReport) -> bool {
    !(report.used + report.pending).is_zero()
}

/// The default partition, and those in which the queue has a share or holds or wants something.
fn partitions(queue: &QueueOverview) -> impl Iterator<Item = (&str, &QueueReport)> {
    let labelled = queue
        .labelled
        .iter()
        .filter(|(label, report)| report.spec.shares.contains_key(label) || is_in_use(report));
    let labelled = labelled.map(|(label, report)| (label.as_str(), report));
    [(DEFAULT_PARTITION, &queue.report)].into_iter().chain(labelled)
}

/// A queue that has a weight has no `capacity`: `normalizedWeight` is its part of its parent.
fn percentages(label: &str, report: &QueueReport) -> Value {
    let weight = report.spec.share(label).capacity.memory().as_weight();
    let most = Some(report.maximum_capacity).filter(|most| *most > 0.0).unwrap_or(1.0);
    fields! {
        "capacity": weight.map_or(report.capacity * 100.0, |_| 0.0),
        "usedCapacity": report.current_capacity * 100.0,
        "maxCapacity": most.min(1.0) * 100.0,
        "weight": weight.unwrap_or(-1.0),
        "normalizedWeight": weight.map_or(0.0, |_| report.capacity),
    }
}

fn absolute_percentages(report: &QueueReport) -> Value {
    let percent = |fraction: f32| fraction.clamp(0.0, 1.0) * 100.0;
    fields! {
        "absoluteCapacity": percent(report.absolute_capacity),
        "absoluteMaxCapacity": percent(report.absolute_maximum_capacity),
        "absoluteUsedCapacity": percent(report.absolute_used_capacity),
    }
}

fn capacities(cluster: &ClusterOverview, label: &str, report: &QueueReport) -> Value {
    let show = |resources| amounts(&cluster.types, resources);
    let share = report.spec.share(label);
    let for_ams =
        if report.is_parent { None } else { share.am_fraction.or(report.spec.am_fraction) };
    let name = fields! {
        "partitionName": label,
        "queueCapacityVectorInfo": vector(cluster, share.capacity),
    };
    name.and(percentages(label, report)).and(absolute_percentages(report)).and(fields! {
        "maxAMLimitPercentage": for_ams.unwrap_or(0.0) * 100.0,
        "configuredMinResource": show(share.capacity.absolute_part()),
        "configuredMaxResource": show(share.maximum.absolute_part()),
        "effectiveMinResource": show(report.guarantee),
        "effectiveMaxResource": show(report.maximum),
    })
}

fn vector(cluster: &ClusterOverview, share: Amounts) -> Value {
    let entries = cluster.types.iter().zip(share.0).map(|((name, _), amount)| match amount {
        Amount::Percent(percent) => (name, format!("{percent:?}%")),
        Amount::Weight(weight) => (name, format!("{weight:?}w")),
        Amount::Absolute(amount) => (name, format!("{amount}.0")),
    });
    let (written, listed): (Vec<_>, Vec<_>) = entries
        .map(|(name, value)| {
            (format!("{name}={value}"), fields! { "resourceName": name, "resourceValue": value })
        })
        .unzip();
    fields! {
        "configuredCapacityVector": format!("[{}]", written.join(",")),
        "capacityVectorEntries": Value::List(listed),
    }
}

fn mode(cluster: &ClusterOverview, share: Amounts) -> &'static str {
    let name = |amount: &Amount| match amount {
        Amount::Percent(_) => "percentage",
        Amount::Weight(_) => "weight",
        Amount::Absolute(_) => "absolute",
    };
    let first = name(&share.memory());
    let is_uniform =
        share.0.iter().take(cluster.types.iter().len()).all(|amount| name(amount) == first);
    if is_uniform { first } else { "mixed" }
}

fn access_lists(acls: &QueueAcls) -> Value {
    let bracket = |acl: &PriorityAcl| {
        let who = acl.who.to_string();
        let (users, groups) = who.split_once(' ').unwrap_or((&who, ""));
        let default = acl
            .default
            .map(|priority| format!(" default_priority={}", priority.0))
            .unwrap_or_default();
        format!("[user={users} group={groups} max_priority={}{default}]", acl.maximum.0)
    };
    let priorities = match &acls.priorities[..] {
        [] => "*".to_owned(),
        brackets => brackets.iter().map(bracket).collect(),
    };
    let lists = [
        ("ADMINISTER_QUEUE", acls.administer.to_string()),
        ("APPLICATION_MAX_PRIORITY", priorities),
        ("SUBMIT_APP", acls.submit.to_string()),
    ];
    let lists = lists.map(|(kind, list)| fields! { "accessType": kind, "accessControlList": list });
    fields! { "queueAcl": Value::from_iter(lists) }
}

fn below_the_root(cluster: &ClusterOverview, queue: &QueueOverview) -> Value {
    let show = |resources| amounts(&cluster.types, resources);
    let report = &queue.report;
    let shown = partitions(queue).filter(|(label, report)| {
        *label == DEFAULT_PARTITION || !report.is_parent || is_in_use(report)
    });
    let usages = shown.map(|(label, report)| {
        let of_leaf = |resources: Option<Resources>| {
            (!report.is_parent).then(|| show(resources.unwrap_or(Resources::ZERO)))
        };
        fields! {
            "partitionName": label,
            "used": show(report.used),
            "reserved": show(report.reserved),
            "pending": show(report.pending),
            "amUsed": of_leaf(Some(report.ams)),
            "amLimit": of_leaf(report.am_limit),
            "userAmLimit": of_leaf(users_am_limit(report)),
        }
    });
    fields! {
        "numApplications": report.applications,
        "state": text(report.status),
        "resourcesUsed": show(report.used),
        "hideReservationQueues": false,
        "nodeLabels": match &report.spec.accessible_labels {
            AccessibleLabels::Any => Value::from_iter(["*"]),
            AccessibleLabels::Only(labels) => Value::from_iter(labels),
        },
        "allocatedContainers": report.containers,
        "reservedContainers": report.reserved_containers,
        "pendingContainers": report.pending_containers,
        "resources": fields! { "resourceUsagesByPartition": Value::from_iter(usages) },
        "minEffectiveCapacity": show(report.guarantee),
        "maxEffectiveCapacity": show(report.maximum),
        "autoCreateChildQueueEnabled": report.spec.is_managed(),
    }
}

/// As in `CapacitySchedulerLeafQueueInfo`: the first user's, or with no user the queue's.
fn users_am_limit(report: &QueueReport) -> Option<Resources> {
    report.users.first().map_or(report.am_limit, |user| user.am_limit)
}

fn leaf(cluster: &ClusterOverview, queue: &QueueOverview, parent: &QueueReport) -> Value {
    let report = &queue.report;
    let spec = &queue.report.spec;
    let show = |resources: Option<Resources>| {
        amounts(&cluster.types, resources.unwrap_or(Resources::ZERO))
    };
    let active: u32 = report.users.iter().map(|user| user.active_applications).sum();
    let limits = spec.user_limits.as_ref();
    let rules = spec.preemption;
    let is_preemptable = cluster.preemption.is_some() && rules.preemptable;
    let within = cluster.preemption.and_then(|preemption| preemption.within_queues);
    let seconds =
        |time: Option<Duration>| time.map_or(Value::from(-1), |time| time.as_secs().into());
    let users = report.users.iter().map(|report| user(cluster, queue, report));
    fields! {
        "numActiveApplications": active,
        "numPendingApplications": report.applications.saturating_sub(active),
        "numContainers": partitions(queue).map(|(_, report)| report.containers).sum::<usize>(),
        "maxApplications": java_limit(report.maximum_applications.map(|(all, _)| all)),
        "maxApplicationsPerUser": java_limit(report.maximum_applications.map(|(_, each)| each)),
        "userLimit": limits.map_or(100.0, |limits| limits.minimum_percent),
        "users": fields! { "user": Value::from_iter(users) },
        "userLimitFactor": limits.and_then(|limits| limits.factor).unwrap_or(-1.0),
        "configuredMaxAMResourceLimit": spec.am_fraction.unwrap_or(1.0),
        "AMResourceLimit": show(report.am_limit),
        "usedAMResource": show(Some(report.ams)),
        "userAMResourceLimit": show(users_am_limit(report)),
        "preemptionDisabled": !is_preemptable,
        "intraQueuePreemptionDisabled":
            !(is_preemptable && within.is_some() && rules.preemptable_within),
        "defaultPriority": spec.default_priority.0,
        "isAutoCreatedLeafQueue": report.is_automatic && parent.spec.is_managed(),
        "maxApplicationLifetime": seconds(spec.lifetimes.maximum),
        "defaultApplicationLifetime": seconds(spec.lifetimes.default),
    }
}

fn user(cluster: &ClusterOverview, queue: &QueueOverview, user: &UserReport) -> Value {
    let show = |resources| amounts(&cluster.types, resources);
    let usages = partitions(queue).filter_map(|(label, report)| {
        let there = report.users.iter().find(|other| other.name == user.name)?;
        (label == DEFAULT_PARTITION || !(there.used + there.ams).is_zero()).then(|| {
            // Hadoop keeps no count of a user's reserved or pending resources.
            fields! {
                "partitionName": label,
                "used": show(there.used),
                "reserved": show(Resources::ZERO),
                "pending": show(Resources::ZERO),
                "amUsed": show(there.ams),
                "amLimit": show(there.am_limit.unwrap_or(Resources::ZERO)),
                "userAmLimit": show(Resources::ZERO),
            }
        })
    });
    fields! {
        "username": &user.name,
        "resourcesUsed": show(user.used),
        "numPendingApplications":
            user.applications.saturating_sub(user.active_applications as usize),
        "numActiveApplications": user.active_applications,
        "AMResourceUsed": show(user.ams),
        "userResourceLimit": show(user.limit.unwrap_or(queue.report.maximum)),
        "resources": fields! { "resourceUsagesByPartition": Value::from_iter(usages) },
        "userWeight": user.weight,
        "isActive": user.is_asking,
    }
}
