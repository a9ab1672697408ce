//! `/cluster/scheduler`: the queues, with guarantee, use, limit and ledger.

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::StatusCode;
use maud::{Markup, html};
use spinnery_conf::queues::{Calculator, DEFAULT_PARTITION, SchedulerKind};
use spinnery_records::Resources;
use spinnery_schedulers::{LedgerLine, QueueReport, QueueStatus};
use spinnery_web::pages::Page;
use spinnery_web::pages::figures::{NONE, amount, count};
use spinnery_web::pages::parts::{Paging, badge, bar, heading, legend, table, tabs};

use super::lower_tier::{GUARANTEED_KEY, LOWER_TIER_KEY, tier_tag};
use super::{PageError, QUEUES, View, about, policies, queue};
use crate::lower_tier::LowerTierSummary;
use crate::service::ServiceError;

const QUEUES_PER_PAGE: usize = 100;
const KEYS: [(&str, &str); 4] =
    [("held", "Granted"), ("wanted", "Pending"), ("mark", "Guarantee"), ("track", "Limit")];
const KEYS_WITH_TIERS: [(&str, &str); 5] = [
    GUARANTEED_KEY,
    LOWER_TIER_KEY,
    ("wanted", "Pending, guaranteed"),
    ("mark", "Guarantee"),
    ("track", "Limit"),
];

/// The resource that the figures are of, and how much of it the partition has.
#[derive(Clone, Copy)]
struct Scale {
    kind: usize,
    whole: u64,
    /// Whether the cluster has other partitions.
    is_partial: bool,
}

pub async fn read(
    view: &View,
    paths: &[Arc<str>],
    label: &str,
) -> Result<Vec<QueueReport>, ServiceError> {
    let label = label.to_owned();
    view.read_rows(paths, move |core, _, path| core.scheduler().queue_report(path, &label)).await
}

pub async fn show(view: View) -> Result<Page, PageError> {
    let request = &view.request;
    let name = request.get("queue").unwrap_or("root");
    let label = request.get("label").unwrap_or_default();
    let own_name = name.to_owned();
    let own_label = label.to_owned();
    let (top, paths, labels, unlabelled, scheduler, counts_memory_only) = view
        .read(move |core, _| {
            let scheduler = core.scheduler();
            let plan = core.scheduler().plan();
            (
                scheduler.queue_report(&own_name, &own_label),
                scheduler.queue_paths(&own_name),
                scheduler.labels(),
                scheduler.default_partition_usage().capacity,
                about::name_of(plan.kind),
                plan.kind != SchedulerKind::Fair && plan.calculator == Calculator::MemoryOnly,
            )
        })
        .await?;
    let top = top.ok_or_else(|| {
        let place =
            if label.is_empty() { String::new() } else { format!(" on nodes labelled {label}") };
        PageError::new(StatusCode::NOT_FOUND, format!("There is no queue {name}{place}."))
    })?;
    let paging = Paging::by(request, "page", QUEUES_PER_PAGE);
    let queues = read(&view, paging.slice(&paths), label).await?;
    let report = view.read(|core, caller| core.policy_report(caller)).await?;
    let in_partition = || report.queues.iter().filter(|policy| policy.label == label);
    let guaranteed = in_partition().filter(|policy| !policy.is_lower_tier);
    let lines = guaranteed.flat_map(|policy| &policy.ledger).filter(|line| !line.is_user);
    let ledger: HashMap<&str, &LedgerLine> = lines.map(|line| (line.name.as_str(), line)).collect();
    let details = queue::details(&view, &top).await?;

    let types = view.reports().resource_types();
    let kind =
        request.get("resource").and_then(|name| types.index_of(name)).unwrap_or(Resources::MEMORY);
    let whole = labels
        .iter()
        .find(|known| *known.name == *label)
        .map_or(unlabelled, |known| known.capacity);
    let scale = Scale { kind, whole: whole[kind], is_partial: !labels.is_empty() };
    let resource_tabs = types.iter().enumerate().map(|(index, (name, _))| {
        let shown = ["Memory", "Vcores"].get(index).copied().unwrap_or(name);
        (html! { (shown) }, request.changed(&[("resource", name)]), index == kind)
    });
    let names = labels.iter().map(|label| Arc::clone(&label.name));
    let names: Vec<_> = [DEFAULT_PARTITION.into()].into_iter().chain(names).collect();
    let held = super::labels::held_by(&view, &top.path, &names).await?;
    let label_tabs = names.iter().zip(held).map(|(name, held)| {
        let held = held.total();
        let shown = html! {
            @if name.is_empty() { "Nodes without a label" } @else { (name) }
            @if held[kind] > 0 { small { (amount(kind, held[kind])) } }
        };
        (shown, request.changed(&[("label", name), ("page", "")]), **name == *label)
    });
    let is_root = !top.path.contains('.');
    let title = if is_root { QUEUES } else { &*top.path };
    let beside = html! {
        @if !labels.is_empty() { (tabs("Node labels", label_tabs)) }
        @if !is_root {
            a.button href=(request.link_with("/cluster/apps", &[("queue", &top.path)])) {
                "Its applications"
            }
        }
    };
    let above = html! {
        @if is_root { (scheduler) }
        @for (end, _) in top.path.match_indices('.') {
            @let path = &top.path[..end];
            a href=(address(&view, path)) { (leaf_name(path)) } " / "
        }
    };
    let body = html! {
        (heading(above, title, beside))
        section.card #queues {
            (tabs("Resources", resource_tabs))
            (tree(&view, &queues, depth(&top.path), scale, &ledger))
            @if whole.is_zero() {
                p.note { "There is no healthy node here, so the queues have nothing to share." }
            }
            @if counts_memory_only && kind != Resources::MEMORY {
                p.note {
                    "Only memory counts towards these limits. "
                    code { "yarn.scheduler.capacity.resource-calculator" } " changes that."
                }
            }
            (paging.links(request, paths.len(), &[]))
        }
        @for policy in in_partition().filter(|policy| *policy.queue == *top.path) {
            (policies::summary(&view, policy))
        }
        (details)
    };
    Ok(Page::new(QUEUES, title, body))
}

/// A table of sibling queues by their memory, for the overview.
pub fn compact(view: &View, queues: &[QueueReport], whole: Resources, is_partial: bool) -> Markup {
    let scale = Scale { kind: Resources::MEMORY, whole: whole.memory_mb(), is_partial };
    tree(view, queues, 1, scale, &HashMap::new())
}

/// The table of these queues, with its legend.
fn tree(
    view: &View,
    queues: &[QueueReport],
    top_depth: usize,
    scale: Scale,
    ledger: &HashMap<&str, &LedgerLine>,
) -> Markup {
    let figure = |amounts: Resources| amount(scale.kind, amounts[scale.kind]);
    let has_tiers = queues.iter().any(|queue| LowerTierSummary::of_queue(queue).is_some());
    // The lower tier can take a queue beyond the whole partition.
    let granted = queues.iter().map(|queue| (queue.used + queue.lower_tier.used)[scale.kind]);
    let bar_length = if has_tiers { granted.fold(scale.whole, u64::max) } else { scale.whole };
    let rows = html! {
        @for queue in queues {
            tr id={ "queue-" (queue.path) } {
                th.clips scope="row" {
                    @for _ in top_depth..depth(&queue.path) { span.branch {} }
                    a href=(address(view, &queue.path)) title=(queue.path) {
                        (leaf_name(&queue.path))
                    }
                    (tier_tag(queue.tier))
                    @if queue.status != QueueStatus::Running { " " (badge(queue.status)) }
                }
                td.wide { (usage_bar(queue, scale.kind, bar_length)) }
                td.figure {
                    (figure(queue.used))
                    @if queue.lower_tier.used[scale.kind] > 0 {
                        small { "+ " (figure(queue.lower_tier.used)) " lower tier" }
                    }
                }
                td.figure.extra { (figure(guarantee(queue))) }
                td.figure.extra { (figure(queue.maximum)) }
                td.figure.extra.reason[queue.pending[scale.kind] > 0] {
                    (figure(queue.pending))
                    @if queue.lower_tier.pending[scale.kind] > 0 {
                        small.reason { (figure(queue.lower_tier.pending)) " lower tier" }
                    }
                }
                @if has_tiers { td.figure.extra { (count(queue.counts.evicted)) } }
                td.figure.extra { (count(queue.applications)) }
                td.extra { (queue.spec.ordering.name()) }
                @if !ledger.is_empty() {
                    td.extra {
                        @match ledger.get(&*queue.path) {
                            Some(line) => (policies::balance(line)),
                            None => (NONE),
                        }
                    }
                }
            }
        }
    };
    let mut columns = vec![
        ("Queue", ""),
        (if scale.is_partial { "Of these nodes" } else { "Of the cluster" }, ""),
        ("Granted", "figure"),
        ("Guarantee", "figure extra"),
        ("Limit", "figure extra"),
        ("Pending", "figure extra"),
    ];
    if has_tiers {
        columns.push(("Evicted", "figure extra"));
    }
    columns.extend([("Applications", "figure extra"), ("Ordering", "extra")]);
    if !ledger.is_empty() {
        columns.push(("Ledger", "extra"));
    }
    let keys = if has_tiers { &KEYS_WITH_TIERS[..] } else { &KEYS };
    html! { (table(&columns, rows, "There is no queue yet.")) (legend(keys)) }
}

/// The URL of another queue's page, with the same label and resource.
fn address(view: &View, path: &str) -> String {
    let kept = |name| (name, view.request.get(name).unwrap_or_default());
    view.request
        .link_with("/cluster/scheduler", &[("queue", path), kept("label"), kept("resource")])
}

fn usage_bar(queue: &QueueReport, kind: usize, whole: u64) -> Markup {
    let [held, wanted, guarantee, limit] =
        [queue.used, queue.pending, guarantee(queue), queue.maximum]
            .map(|amounts| amounts[kind] as f64);
    let lower_tier = queue.lower_tier.used[kind] as f64;
    let mut layers = vec![("track", limit), ("wanted", (held + wanted).min(limit) + lower_tier)];
    if lower_tier > 0.0 {
        layers.push(("lower", held + lower_tier));
    }
    layers.extend([("held", held), ("mark", guarantee)]);
    bar(whole as f64, &layers)
}

/// What a queue can count on. Fair gives an idle queue no share, so that is then its steady one.
pub fn guarantee(queue: &QueueReport) -> Resources {
    if queue.guarantee.is_zero() { queue.steady_share } else { queue.guarantee }
}

fn depth(path: &str) -> usize {
    path.matches('.').count()
}

fn leaf_name(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or(path)
}
