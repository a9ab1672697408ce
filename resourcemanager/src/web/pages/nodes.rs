//! `/cluster/nodes`: the nodes and their health.

use maud::{Markup, html};
use spinnery_records::{NodeState, Resources};
use spinnery_web::pages::Page;
use spinnery_web::pages::figures::{amount, clipped, count, moment};
use spinnery_web::pages::parts::{Paging, badge, bar, heading, legend, table, tabs};

use super::{NODES, PageError, View};
use crate::core::{NodeReport, NodeWebAddress};
use crate::service::ServiceError;

/// The parameter that selects a node label. The name is Hadoop's.
pub const LABEL: &str = "node.label";
const MAX_REPORT_CHARACTERS: usize = 1000;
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
    let columns = [
        ("Node", ""),
        ("State", ""),
        ("Memory granted", ""),
        ("Vcores granted", "extra"),
        ("Containers", "figure extra"),
        ("Health checked", "figure extra"),
    ];
    let rows = html! { @for node in paging.slice(&found) { (row(&view, node)) } };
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
            @if !found.is_empty() {
                (legend(&[("used", "Really used by containers"), ("held", "Granted")]))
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

fn row(view: &View, node: &NodeReport) -> Markup {
    let used = node.utilization.containers;
    let is_draining = node.state == NodeState::Decommissioning;
    let gauge = |kind: usize, used: f64| {
        let held = node.used[kind];
        let capacity = node.capacity[kind];
        let layers = [("track", capacity as f64), ("held", held as f64), ("used", used)];
        html! {
            @if node.state.is_active() {
                div.gauge {
                    (bar(capacity as f64, &layers))
                    span {
                        (amount(kind, held))
                        span.quiet {
                            // Its capacity shrinks to what it holds, so it would look full.
                            @if is_draining { " to drain" }
                            @else { " of " (amount(kind, capacity)) }
                        }
                    }
                }
            }
        }
    };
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
                        "Since " (moment(drain.since))
                        @if let Some(timeout) = drain.timeout {
                            ", until " (moment(drain.since + timeout)) " at most"
                        }
                    }
                }
                @if !node.health.report.is_empty() {
                    small.reason { (clipped(&node.health.report, MAX_REPORT_CHARACTERS)) }
                }
            }
            td { (gauge(Resources::MEMORY, used.physical_memory_mb.into())) }
            td.extra { (gauge(Resources::VCORES, used.cpu.into())) }
            td.figure.extra { (count(node.containers)) }
            td.figure.extra { (moment(node.health.checked_at)) }
        }
    }
}
