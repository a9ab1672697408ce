//! `/cluster/nodelabels`: the partitions, and how full each is.

use std::sync::Arc;

use maud::html;
use spinnery_conf::queues::DEFAULT_PARTITION;
use spinnery_records::Resources;
use spinnery_web::pages::Page;
use spinnery_web::pages::figures::{count, memory};
use spinnery_web::pages::parts::{Paging, capacity_bar, heading, table};

use super::nodes::LABEL;
use super::{NODES, PageError, View};
use crate::service::ServiceError;

/// What is granted in each tier.
#[derive(Clone, Copy, Default)]
pub struct Granted {
    guaranteed: Resources,
    lower_tier: Resources,
}

impl Granted {
    pub fn total(&self) -> Resources {
        self.guaranteed + self.lower_tier
    }
}

/// What a queue holds under each of these labels.
pub async fn held_by(
    view: &View,
    queue: &str,
    labels: &[Arc<str>],
) -> Result<Vec<Granted>, ServiceError> {
    let queue = queue.to_owned();
    let held = view.read_rows(labels, move |core, _, label| {
        let report = core.scheduler().queue_report(&queue, label);
        let granted = report
            .map(|report| Granted { guaranteed: report.used, lower_tier: report.lower_tier.used });
        Some(granted.unwrap_or_default())
    });
    held.await
}

pub async fn show(view: View) -> Result<Page, PageError> {
    let read = view.read(|core, _| {
        let scheduler = core.scheduler();
        (scheduler.labels(), scheduler.default_partition_usage(), scheduler.plan().labels_enabled)
    });
    let (labels, unlabelled, are_enabled) = read.await?;
    let request = &view.request;
    let paging = Paging::of(&view.request);
    let shown = paging.slice(&labels);
    let names: Vec<_> = shown.iter().map(|label| Arc::clone(&label.name)).collect();
    let held = held_by(&view, "root", &names).await?;
    let held_unlabelled =
        Granted { guaranteed: unlabelled.used, lower_tier: unlabelled.lower_tier.used };
    let figures = |label: &str, nodes: usize, capacity: Resources, held: Granted| {
        let whole = capacity.memory_mb() as f64;
        let guaranteed = held.guaranteed.memory_mb();
        let lower_tier = held.lower_tier.memory_mb();
        html! {
            td.figure { (count(nodes)) }
            td.extra { (view.resources(capacity)) }
            td {
                div.gauge {
                    (capacity_bar(whole, guaranteed as f64, lower_tier as f64, 0.0))
                    span { (memory(held.total().memory_mb())) }
                }
                @if lower_tier > 0 { small { (memory(lower_tier)) " in the lower tier" } }
            }
            td {
                a href=(request.link_with("/cluster/scheduler", &[("label", label)])) { "Queues" }
            }
        }
    };
    let rows = html! {
        tr {
            th scope="row" { "Without a label" }
            td.extra { "Open to all" }
            (figures(DEFAULT_PARTITION, unlabelled.nodes, unlabelled.capacity, held_unlabelled))
        }
        @for (label, held) in shown.iter().zip(held) {
            tr id={ "label-" (label.name) } {
                th.clips scope="row" {
                    a href=(request.link_with("/cluster/nodes", &[(LABEL, &label.name)])) {
                        (label.name)
                    }
                }
                td.extra { @if label.exclusive { "Exclusive" } @else { "Lends idle room" } }
                (figures(&label.name, label.nodes, label.capacity, held))
            }
        }
    };
    let columns = [
        ("Label", ""),
        ("Kind", "extra"),
        ("Nodes", "figure"),
        ("Capacity", "extra"),
        ("Memory granted", ""),
        ("To whom", ""),
    ];
    let body = html! {
        @let above = html! { a href=(request.link("/cluster/nodes")) { (NODES) } };
        (heading(above, "Node labels", html! {}))
        section.card #labels {
            (table(&columns, rows, ""))
            (paging.links(request, labels.len(), &[]))
            @if !are_enabled {
                p.note { "Labels are off. " code { "yarn.node-labels.enabled" } " turns them on." }
            }
        }
    };
    Ok(Page::new(NODES, "Node labels", body))
}
