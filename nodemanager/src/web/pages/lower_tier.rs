//! The part of `/node` that shows the lower tier: what it holds, the slack, and the evictions.

use maud::{Markup, html};
use spinnery_reclamation::Usage;
use spinnery_records::Resources;
use spinnery_web::pages::figures::{count, counted, memory};
use spinnery_web::pages::parts::fact;

use crate::web::NodeView;

pub fn facts(node: &NodeView) -> Markup {
    let state = node.state.lock();
    let report = state.lower_tier().report();
    let mut evicted = state.counters().evicted.clone();
    drop(state);
    evicted.retain(|_, &mut containers| containers > 0);
    html! {
        dl {
            (fact("Running", html! {
                (count(report.running))
                @if report.running > 0 { ", with " (amounts(report.allocated)) }
            }))
            @if report.queue_capacity > 0 {
                (fact("Queued", format!("{} of {}", report.queued, report.queue_capacity)))
            }
            (fact("Evicted", html! {
                (count(evicted.values().sum::<u64>()))
                @for (reason, &containers) in &evicted {
                    " " span.tag { (reason.replace('_', " ")) ": " (count(containers)) }
                }
            }))
            (fact("All containers are expected to use", usage(report.estimated)))
            (fact("Reclamation", html! {
                @match report.slack {
                    Some(slack) => { "On. It offers " (amounts(slack)) }
                    None => { "Off. It would offer " (amounts(report.potential_slack)) }
                }
                " beyond the node's size."
            }))
        }
    }
}

pub fn usage(usage: Usage) -> String {
    format!("{} and {:.2} vcores", memory(usage.memory_mb), usage.millivcores as f64 / 1000.0)
}

fn amounts(resources: Resources) -> String {
    format!("{} and {}", memory(resources.memory_mb()), counted(resources.vcores(), "vcore"))
}
