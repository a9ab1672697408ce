//! `/cluster/nodes`: the nodes and their health.

use maud::{Markup, html};
use spinnery_records::{NodeState, Resources};
use spinnery_web::pages::Page;
use spinnery_web::pages::figures::{amount, clipped, count, local_time};
use spinnery_web::pages::parts::{Paging, badge, capacity_bar, heading, legend, table, tabs};

use super::lower_tier::{GUARANTEED_KEY, LOWER_TIER_KEY};
use super::overview::measured;
use super::{NODES, PageError, View};
use crate::core::{NodeReport, NodeWebAddress};
use crate::lower_tier::LowerTierSummary;
use crate::service::ServiceError;

/// The parameter that selects a node label. The name is Hadoop's.
pub const LABEL: &str = "node.label";
const MAX_REPORT_CHARACTERS: usize = 1000;
const USED_KEY: (&str, &str) = ("used", "Really used by containers");
const STATES: [NodeState; 8] = [
    NodeState::Running,
    NodeState::Unhealthy,
    NodeState::Decommissioning,
    NodeState::New,
    NodeState::Lost,
    NodeState::Decommissioned,
    NodeState::Shutdown,
    NodeState::Rebooted,
];

pub async fn show(view: View) -> Result<Page, PageError> {
    let request = &view.request;
    let state = view.subject.as_deref().map(|state| state.to_uppercase().parse::<NodeState>());
    let state = state.transpose().map_err(PageError::bad_request)?;
    let is_wanted =
        |candidate: &NodeState| state.map_or(candidate.is_active(), |state| state == *candidate);
    let states: Vec<_> = STATES.into_iter().filter(is_wanted).collect();
    let counts = view.read(|core, _| core.node_counts().clone()).await?;
    let number = |state: NodeState| counts.get(&state).copied().unwrap_or(0);
    let paging = Paging::of(request);
    let in_all: usize = states.iter().map(|&state| number(state)).sum();
    let found = find(&view, states, paging.rows_needed().min(in_all)).await?;

    let tab = |name: &str, path: &str, number: usize, is_shown: bool| {
        let address = request.moved(format_args!("/cluster/nodes{path}"), &[("page", "")]);
        (html! { (name) small { (count(number)) } }, address, is_shown)
    };
    let active = STATES.into_iter().filter(|state| state.is_active()).map(number).sum();
    let is_offered = |&candidate: &NodeState| {
        number(candidate) > 0
            || Some(candidate) == state
            || matches!(candidate, NodeState::Unhealthy | NodeState::Lost)
    };
    let by_state = STATES.into_iter().filter(is_offered).map(|candidate| {
        let name = candidate.to_string().to_lowercase();
        let capitalized = name[..1].to_uppercase() + &name[1..];
        tab(&capitalized, &format!("/{name}"), number(candidate), Some(candidate) == state)
    });
    let all_tabs = [tab("Active", "", active, state.is_none())].into_iter().chain(by_state);
    let shown = paging.slice(&found);
    let has_tiers = shown.iter().any(|node| LowerTierSummary::of_node(node).is_some());
    let mut columns = vec![
        ("Node", ""),
        ("State", ""),
        ("Memory granted", ""),
        ("Vcores granted", "extra"),
        ("Containers", "figure extra"),
    ];
    if has_tiers {
        columns.push(("Evicted", "figure extra"));
    }
    columns.push(("Health checked", "figure extra"));
    let rows = html! { @for node in shown { (row(&view, node, has_tiers)) } };
    let labels = html! { a.button href=(request.link("/cluster/nodelabels")) { "Node labels" } };
    let body = html! {
        (heading("By name", NODES, html! { (tabs("States", all_tabs)) (labels) }))
        section.card #nodes {
            form.filters role="search" {
                (request.hidden_fields(&["search", LABEL, "page"]))
                input #search type="search" name="search" value=[request.get("search")]
                    aria-label="Search"
                    placeholder="Search hosts, racks and health reports";
                input #label name=(LABEL) value=[request.get(LABEL)] placeholder="Label"
                    aria-label="Label";
                button { "Filter" }
            }
            (table(&columns, rows, "No node matches."))
            @if has_tiers {
                (legend(&[USED_KEY, GUARANTEED_KEY, LOWER_TIER_KEY, ("mark", "The node's size")]))
                p.note { "What is granted beyond a node's size is reclaimed from unused grants." }
            } @else if !found.is_empty() {
                (legend(&[USED_KEY, ("held", "Granted")]))
            }
            (paging.links(request, found.len(), &[]))
        }
    };
    Ok(Page::new(NODES, NODES, body))
}

async fn find(
    view: &View,
    states: Vec<NodeState>,
    limit: usize,
) -> Result<Vec<NodeReport>, ServiceError> {
    let label = view.request.get(LABEL);
    let search = view.request.get("search").map(str::to_lowercase);
    let admits = |node: &NodeReport| {
        let text = || format!("{} {} {}", node.id, node.rack, node.health.report).to_lowercase();
        label.is_none_or(|label| label == node.label)
            && search.as_ref().is_none_or(|search| text().contains(search))
    };
    let mut found = Vec::new();
    let mut after = None;
    while found.len() < limit {
        let states = states.clone();
        let slice = view.read(move |core, _| core.node_reports(&states, after)).await?;
        found.extend(slice.items.into_iter().filter(admits));
        let Some(last) = slice.continues_after else { break };
        after = Some(last);
    }
    Ok(found)
}

/// One resource of a node: what is granted in both tiers, and what is really `used`.
fn gauge(node: &NodeReport, kind: usize, used: f64) -> Markup {
    let guaranteed = node.used[kind];
    let lower_tier = node.lower_tier.used[kind];
    let granted = guaranteed.saturating_add(lower_tier);
    let is_draining = node.state == NodeState::Decommissioning;
    let capacity = if is_draining { granted } else { node.capacity[kind] };
    html! {
        @if node.state.is_active() {
            div.gauge {
                (capacity_bar(capacity as f64, guaranteed as f64, lower_tier as f64, used))
                span {
                    (amount(kind, granted))
                    span.quiet {
                        // Its capacity shrinks to what it holds, so it would look full.
                        @if is_draining { " to drain" }
                        @else { " of " (amount(kind, capacity)) }
                    }
                }
            }
            @if lower_tier > 0 {
                small {
                    (amount(kind, lower_tier)) " in the lower tier"
                    @if node.reclaimed[kind] > 0 {
                        ", " (amount(kind, node.reclaimed[kind])) " reclaimed"
                    }
                }
                small { (measured(kind, used)) " really used in all" }
            }
            @if node.slack[kind] > 0 {
                small { "Allows " (amount(kind, node.slack[kind])) " beyond its size" }
            }
        }
    }
}

fn row(view: &View, node: &NodeReport, has_tiers: bool) -> Markup {
    let used = node.utilization.containers;
    let is_draining = node.state == NodeState::Decommissioning;
    let address = NodeWebAddress { id: node.id.clone(), web_port: node.web_port };
    let pages = view.state.services.reports.info().urls.node_url(&address) + "/node";
    let drain = if is_draining { node.drain } else { None };
    html! {
        tr id={ "node-" (node.id) } {
            th.clips scope="row" {
                @if node.state.is_active() {
                    a href=(view.request.link(pages)) { (node.id) }
                } @else {
                    (node.id)
                }
                small { (node.rack) @if !node.label.is_empty() { ", labelled " (node.label) } }
            }
            td.wraps {
                (badge(node.state))
                @if let Some(drain) = drain {
                    small {
                        "Since " (local_time(drain.since))
                        @if let Some(timeout) = drain.timeout {
                            ", until " (local_time(drain.since + timeout)) " at most"
                        }
                    }
                }
                @if !node.health.report.is_empty() {
                    small.reason { (clipped(&node.health.report, MAX_REPORT_CHARACTERS)) }
                }
            }
            td { (gauge(node, Resources::MEMORY, used.physical_memory_mb.into())) }
            td.extra { (gauge(node, Resources::VCORES, used.cpu.into())) }
            td.figure.extra {
                (count(node.containers))
                @if node.lower_tier.containers > 0 {
                    small { (count(node.lower_tier.containers)) " in the lower tier" }
                }
            }
            @if has_tiers { td.figure.extra { (count(node.evictions)) } }
            td.figure.extra { (local_time(node.health.checked_at)) }
        }
    }
}
