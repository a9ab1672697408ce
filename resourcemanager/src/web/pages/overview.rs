//! `/cluster`: the overview of the cluster.

use maud::{Markup, html};
use spinnery_conf::queues::{Calculator, DEFAULT_PARTITION};
use spinnery_records::{NodeState, Resources};
use spinnery_web::pages::Page;
use spinnery_web::pages::figures::{amount, count, counted, duration_text};
use spinnery_web::pages::parts::{capacity_bar, card, heading, legend, tile};

use super::lower_tier::{self, GUARANTEED_KEY, LOWER_TIER_KEY};
use super::search::Search;
use super::{OVERVIEW, PageError, View, application_list, chart, queue_tree};
use crate::core::{ApplicationSelection, ClusterMetrics};
use crate::history::{Levels, Sample};
use crate::lower_tier::LowerTierSummary;
use crate::time;

const MAX_ROWS: usize = 10;
const CHARTED: [(usize, &str); 2] = [(Resources::MEMORY, "Memory"), (Resources::VCORES, "Vcores")];
const CHART_KEYS: [(&str, &str); 4] =
    [("used", "Really used"), ("held", "Granted"), ("wanted", "Pending"), ("limit", "Capacity")];
const CHART_KEYS_WITH_TIERS: [(&str, &str); 5] = [
    ("used", "Really used"),
    GUARANTEED_KEY,
    LOWER_TIER_KEY,
    ("wanted", "Pending, guaranteed"),
    ("limit", "Capacity"),
];

pub async fn show(view: View) -> Result<Page, PageError> {
    let (figures, store_failure, started_at, mut queues) = view
        .read(|core, _| {
            let root = core.scheduler().queue_report("root", DEFAULT_PARTITION);
            let queues = root.map(|root| root.children).unwrap_or_default();
            (core.cluster_metrics(), core.check_store_writable().err(), core.started_at(), queues)
        })
        .await?;
    let calculator = view.read(|core, _| core.scheduler().plan().calculator).await?;
    let more_queues = queues.split_off(MAX_ROWS.min(queues.len())).len();
    let queues = queue_tree::read(&view, &queues, DEFAULT_PARTITION).await?;
    let mut unended = Search::at(ApplicationSelection::Unended).run(&view, MAX_ROWS + 1).await?;
    let has_more = unended.len() > MAX_ROWS;
    unended.truncate(MAX_ROWS);
    let applications =
        application_list::list(&view, &unended, "No application runs or waits.").await?;

    let now = time::now();
    let request = &view.request;
    let present = Sample::new(now, &figures);
    let mut samples = view.reports().utilization_history();
    samples.push(present);
    let summary = LowerTierSummary::of_cluster(&figures);
    let reclamation = view.reports().cluster_reclamation();
    let capacity = figures.all_partitions.capacity;
    let keys = if summary.is_some() { &CHART_KEYS_WITH_TIERS[..] } else { &CHART_KEYS };
    let unlabelled = figures.default_partition.capacity;
    let has_labelled_nodes = unlabelled != capacity;
    let queues = queue_tree::compact(&view, &queues, unlabelled, has_labelled_nodes);
    let queues_title = html! {
        "Queues"
        small {
            "by memory" @if has_labelled_nodes { " on nodes without a label" }
            @if more_queues > 0 { ", and " (count(more_queues)) " more" }
        }
        a.more href=(request.link("/cluster/scheduler")) { "All queues" }
    };
    let applications_title = html! {
        "Running and waiting" @if has_more { small { "the newest " (MAX_ROWS) } }
        a.more href=(request.link("/cluster/apps")) { "All applications" }
    };
    let body = html! {
        (heading(format!("Active for {}", duration_text(now.since(started_at))), "The cluster", html! {}))
        @if let Some(failure) = store_failure {
            section.card.bad #store { h2 { "No new work is taken" } p.prose { (failure) } }
        }
        div.tiles #tiles {
            @for (kind, name) in CHARTED { (resource_tile(name, kind, present.levels[kind])) }
            (applications_tile(&view, &figures))
            (nodes_tile(&view, &figures))
        }
        (lower_tier::possible_gain(&reclamation, capacity, calculator == Calculator::Dominant))
        @if let Some(summary) = &summary {
            (lower_tier::summary_card(&view, summary, Some(&reclamation)))
        }
        div.pair #history {
            @for (kind, name) in CHARTED {
                section.card { h2 { (name) } (chart::draw(&samples, kind, now)) (legend(keys)) }
            }
        }
        (card("queues", queues_title, queues))
        (card("applications", applications_title, applications))
    };
    Ok(Page::new(OVERVIEW, OVERVIEW, body))
}

/// An amount of memory or vcores that was measured, and so need not be whole.
pub fn measured(kind: usize, used: f64) -> String {
    if kind == Resources::VCORES { format!("{used:.1}") } else { amount(kind, used.round() as u64) }
}

fn resource_tile(name: &str, kind: usize, levels: Levels) -> Markup {
    let Levels { capacity, held, lower_tier, used, wanted } = levels;
    let show = |level: f64| amount(kind, level.round() as u64);
    let beneath = html! {
        (capacity_bar(capacity, held, lower_tier, used))
        @if lower_tier > 0.0 {
            p {
                span { (show(held)) " guaranteed," } " "
                span { (show(lower_tier)) " in the lower tier" }
            }
        }
        p {
            (measured(kind, used)) " really used"
            @if wanted > 0.0 { ", " span.reason { (show(wanted)) " pending" } }
        }
    };
    let figure = html! { (show(levels.granted())) small { " of " (show(capacity)) } };
    tile(&format!("{name} granted"), figure, beneath)
}

fn applications_tile(view: &View, figures: &ClusterMetrics) -> Markup {
    let counts = figures.counts.applications;
    let cluster = &figures.all_partitions;
    let lower_tier = cluster.lower_tier;
    let waiting = view.request.link("/cluster/apps/WAITING");
    let beneath = html! {
        p {
            (counted(cluster.containers, "container")) ", "
            a href=(waiting) { (count(cluster.pending_containers)) " pending" }
        }
        @if lower_tier.containers > 0 || lower_tier.pending_containers > 0 {
            p {
                (count(lower_tier.containers)) " more in the lower tier, "
                a href=(waiting) { (count(lower_tier.pending_containers)) " pending" }
            }
        }
        p {
            a href=(waiting) { (count(counts.pending)) " yet to start" } ", "
            (count(counts.finished + counts.failed + counts.killed)) " ended"
        }
    };
    tile("Applications", html! { (count(counts.running)) small { " running" } }, beneath)
}

fn nodes_tile(view: &View, figures: &ClusterMetrics) -> Markup {
    let bad_states = [NodeState::Unhealthy, NodeState::Lost, NodeState::Decommissioning];
    let bad_states: Vec<_> =
        bad_states.into_iter().filter(|&state| figures.nodes_in(state) > 0).collect();
    let beneath = html! {
        @for state in &bad_states {
            @let name = state.to_string().to_lowercase();
            p {
                a.reason href=(view.request.link(format_args!("/cluster/nodes/{name}"))) {
                    (count(figures.nodes_in(*state))) " " (name)
                }
            }
        }
        @if bad_states.is_empty() { p { "None is unhealthy, lost or draining" } }
    };
    let running = count(figures.nodes_in(NodeState::Running));
    tile("Nodes", html! { (running) small { " running" } }, beneath)
}
