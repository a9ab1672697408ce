//! The object `lowerTier`, which is ours. It is added to Hadoop's objects for the cluster, a queue,
//! a node and an application, but only to those that have to do with the lower tier.

use spinnery_web::fields;
use spinnery_web::rest::{Value, text};

use crate::lower_tier::LowerTierSummary;
use crate::usage::ReclamationFigures;

pub fn describe(summary: LowerTierSummary) -> Value {
    let allocated = fields! {
        "tier": summary.tier.map(text),
        "allocatedMB": summary.allocated.resources.memory_mb(),
        "allocatedVCores": summary.allocated.resources.vcores(),
        "allocatedContainers": summary.allocated.containers,
    };
    let pending = summary.pending.map(|pending| {
        fields! {
            "pendingMB": pending.resources.memory_mb(),
            "pendingVCores": pending.resources.vcores(),
            "pendingContainers": pending.containers,
        }
    });
    let reclamation = summary.reclamation.map(|reclamation| {
        fields! {
            "slackMB": reclamation.slack.memory_mb(),
            "slackVCores": reclamation.slack.vcores(),
            "reclaimedMB": reclamation.reclaimed.memory_mb(),
            "reclaimedVCores": reclamation.reclaimed.vcores(),
        }
    });
    let evicted = fields! {
        "evictedContainers": summary.evictions,
        "evictedMemorySeconds": summary.evicted_seconds.map(|seconds| seconds.memory_mb()),
        "evictedVcoreSeconds": summary.evicted_seconds.map(|seconds| seconds.vcores()),
    };
    allocated.and(pending).and(reclamation).and(evicted)
}

/// The object for a node or the cluster, which also says what the tier really uses.
pub fn describe_measured(summary: LowerTierSummary, measured: ReclamationFigures) -> Value {
    describe(summary).and(fields! {
        "utilizedMB": measured.lower_tier_used_mb,
        "utilizedVCores": measured.lower_tier_used_vcores as f32,
    })
}
