//! The lower tier's figures in the reports on applications, queues and nodes.
//!
//! Only Spinnery's ResourceManager sends them, and only for what has to do with the lower tier.
//! Everywhere else the commands print exactly what Hadoop's do.

use protobuf::MessageField;
use serde_json::{Value, json};
use spinnery_protocol::wire::LowerTierReport;

use super::java;

/// The lines to add to a report, in the form of Hadoop's.
pub fn fields(report: &MessageField<LowerTierReport>) -> String {
    let Some(report) = report.as_ref() else { return String::new() };
    let mut text = String::new();
    if let Some(tier) = &report.tier {
        text += &java::fields(&[("Tier", tier)]);
    }
    text += &java::fields(&[("Lower-Tier Containers", &report.allocated_containers())]);
    for (label, amounts) in [
        ("Lower-Tier Allocated", &report.allocated),
        ("Lower-Tier Pending", &report.pending),
        ("Allowed Beyond Capacity", &report.slack),
        ("Reclaimed", &report.reclaimed),
    ] {
        if let Some(amounts) = amounts.as_ref() {
            text += &java::fields(&[(label, &java::resources(amounts))]);
        }
    }
    text + &java::fields(&[("Evicted Containers", &report.evicted_containers())])
}

/// Adds `lowerTier` to a report's JSON object.
pub fn add_to_json(mut object: Value, report: &MessageField<LowerTierReport>) -> Value {
    if let Some(report) = report.as_ref() {
        object["lowerTier"] = json!({
            "tier": report.tier,
            "allocatedContainers": report.allocated_containers,
            "allocatedResources": java::resources_json(&report.allocated),
            "pendingContainers": report.pending_containers,
            "pendingResources": report.pending.as_ref().map(java::resources_json),
            "slack": report.slack.as_ref().map(java::resources_json),
            "reclaimedResources": report.reclaimed.as_ref().map(java::resources_json),
            "evictedContainers": report.evicted_containers,
            "evictedMemorySeconds": report.evicted_memory_seconds,
            "evictedVcoreSeconds": report.evicted_vcore_seconds,
        });
    }
    object
}
