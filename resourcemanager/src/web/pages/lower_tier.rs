//! What the pages say about the lower tier, and about the gain from reclamation.

use maud::{Markup, html};
use spinnery_conf::node::ReclaimSettings;
use spinnery_conf::queues::tier_key;
use spinnery_records::{Resources, Tier};
use spinnery_web::pages::figures::{counted, memory, percent};
use spinnery_web::pages::parts::{card, fact};

use super::View;
use crate::lower_tier::{ContainerTotal, LowerTierSummary};
use crate::usage::ReclamationFigures;

/// The entries of a legend for the two tiers' layers.
pub const GUARANTEED_KEY: (&str, &str) = ("held", "Granted, guaranteed");
pub const LOWER_TIER_KEY: (&str, &str) = ("lower", "Granted in the lower tier");

/// The card with the lower tier's figures. The cluster's also has what the nodes have `measured`.
pub fn summary_card(
    view: &View,
    summary: &LowerTierSummary,
    measured: Option<&ReclamationFigures>,
) -> Markup {
    let total = |total: ContainerTotal| {
        html! {
            (view.resources(total.resources))
            @if total.containers > 0 { ", in " (counted(total.containers, "container")) }
        }
    };
    let title = html! {
        "Lower tier"
        small {
            "best-effort and opportunistic containers, which are evicted when guaranteed ones "
            "need the room"
        }
    };
    let facts = html! {
        dl {
            @if let Some(tier) = summary.tier { (fact("Tier", meaning(tier))) }
            (fact("Granted", total(summary.allocated)))
            @if let Some(measured) = measured && summary.allocated.containers > 0 {
                @let used = memory(measured.lower_tier_used_mb);
                @let vcores = measured.lower_tier_used_vcores;
                (fact("Really used", format!("{used}, {vcores:.1} vcores")))
            }
            @if let Some(pending) = summary.pending { (fact("Pending", total(pending))) }
            @if let Some(reclamation) = summary.reclamation
                && !(reclamation.slack + reclamation.reclaimed).is_zero() {
                (fact(
                    "Reclaimed: granted beyond the nodes' size",
                    view.resources(reclamation.reclaimed),
                ))
                (fact("Nodes allow beyond their size", view.resources(reclamation.slack)))
            }
            (fact("Evicted", counted(summary.evictions, "container")))
            @if let Some(seconds) = summary.evicted_seconds && summary.evictions > 0 {
                (fact("Lost to eviction", resource_seconds(seconds)))
            }
        }
    };
    card("lower-tier", title, facts)
}

fn meaning(tier: Tier) -> &'static str {
    match tier {
        Tier::Guaranteed => "guaranteed: only containers that are asked for or tagged so run here",
        Tier::Overflow => "overflow: runs here until there is guaranteed room",
        Tier::BestEffort => "best-effort: only ApplicationMasters are guaranteed",
    }
}

/// A tag with the name of a tier, unless that is the guaranteed one.
pub fn tier_tag(tier: Tier) -> Markup {
    html! { @if tier != Tier::Guaranteed { " " span.tag { (tier.name()) } } }
}

/// Memory and vcores over time, in words.
pub fn resource_seconds(seconds: Resources) -> String {
    let vcores = counted(seconds.vcores(), "vcore-second");
    format!("{}, {vcores}", counted(seconds.memory_mb(), "MB-second"))
}

/// What the nodes that have reclamation off would gain by it, and how to turn it on. Vcores are no
/// gain unless the scheduler counts them.
pub fn possible_gain(
    measured: &ReclamationFigures,
    capacity: Resources,
    counts_vcores: bool,
) -> Markup {
    let gain = measured.potential_slack;
    let share = |kind: usize| percent(gain[kind] as f64 / capacity[kind].max(1) as f64);
    let mut gains = Vec::new();
    if gain.memory_mb() > 0 {
        let amount = memory(gain.memory_mb());
        gains.push(format!("{amount} of memory ({} of the cluster)", share(Resources::MEMORY)));
    }
    if gain.vcores() > 0 && counts_vcores {
        let amount = counted(gain.vcores(), "vcore");
        gains.push(format!("{amount} ({} of the cluster)", share(Resources::VCORES)));
    }
    html! {
        @if measured.nodes_not_reclaiming > 0 {
            p.note #reclamation {
                "Reclamation is off on " (counted(measured.nodes_not_reclaiming, "node")) ". "
                @if gains.is_empty() {
                    "It would gain nothing just now: no long-running container leaves much unused."
                } @else {
                    "With it on, best-effort work could have another "
                    strong { (gains.join(" and ")) }
                    ", which containers were granted and do not use. To turn it on, set "
                    code { (ReclaimSettings::enabling_key()) } " to " code { "true" }
                    " on nodes with cgroups, and " code { (tier_key("PATH")) } " to "
                    code { (Tier::BestEffort.name()) } " for a queue whose work may be evicted."
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gain_names_only_what_the_scheduler_could_grant() {
        let sentence = |potential_slack, nodes_not_reclaiming, counts_vcores| {
            let measured =
                ReclamationFigures { potential_slack, nodes_not_reclaiming, ..Default::default() };
            possible_gain(&measured, Resources::new(8192, 8), counts_vcores).0
        };
        let both = sentence(Resources::new(2048, 4), 2, true);
        assert!(
            both.contains("2 GB of memory (25% of the cluster) and 4 vcores (50% of"),
            "{both}"
        );
        assert!(sentence(Resources::new(0, 4), 2, false).contains("would gain nothing"));
        assert_eq!(sentence(Resources::ZERO, 0, true), "");
    }
}
