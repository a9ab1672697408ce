//! An application's containers, running and ended, and `/cluster/container/ID`.

use axum::http::StatusCode;
use maud::{Markup, html};
use spinnery_records::{ApplicationId, ContainerGrant, ContainerId, ContainerUsage};
use spinnery_web::pages::figures::{NONE, duration_text, local_time, memory};
use spinnery_web::pages::parts::{
    ROWS_PER_PAGE, badge, card, cores, eviction_badge, exit_badge, fact, heading, memory_use, table,
};
use spinnery_web::pages::{Page, encode};

use super::{APPLICATIONS, PageError, View};
use crate::core::{Attempt, NodeWebAddress};
use crate::history::{EndedContainer, MAX_PER_APPLICATION};
use crate::time;

/// The parameter that names the last container of the page before.
const AFTER: &str = "after";

/// One page of an application's running containers, and the ended ones that are remembered.
pub struct Containers {
    running: Vec<(ContainerGrant, NodeWebAddress)>,
    is_first_page: bool,
    has_more: bool,
    /// A node that has been forgotten has no pages to link to.
    ended: Vec<(EndedContainer, Option<NodeWebAddress>)>,
}

pub async fn read(view: &View, id: ApplicationId) -> Result<Containers, PageError> {
    let after = view.request.get(AFTER).map(str::parse::<ContainerId>).transpose();
    let after = after.map_err(PageError::bad_request)?;
    let ends = view.reports().ended_containers(&view.caller, id).await?;
    let read = view.read(move |core, _| {
        let mut grants = core.scheduler().containers_after(id, after);
        let page = grants.by_ref().take(ROWS_PER_PAGE);
        let running = page
            .filter_map(|grant| core.node_web_address_of(&grant.node).map(|node| (grant, node)));
        let running = running.collect();
        let ended = ends.into_iter().map(|end| {
            let node = core.node_web_address_of(&end.node);
            (end, node)
        });
        let has_more = grants.next().is_some();
        Containers { running, is_first_page: after.is_none(), has_more, ended: ended.collect() }
    });
    Ok(read.await?)
}

impl Containers {
    /// The memory that they really use, in MB, if all are on this page and all are measured.
    pub fn memory_in_use(&self, view: &View) -> Option<u64> {
        let is_whole = self.is_first_page && !self.has_more && !self.running.is_empty();
        if !is_whole {
            return None;
        }
        let mut each = self.running.iter().map(|(grant, _)| measured(view, grant));
        each.try_fold(0u64, |sum, usage| sum.checked_add(usage?.memory_mb))
    }

    /// The URL of the log of the first container that failed.
    pub fn first_failure(&self, view: &View, user: &str) -> Option<String> {
        let (end, node) = self.ended.iter().find(|(end, _)| end.is_failure())?;
        Some(log_address(view, node.as_ref()?, end.id, user))
    }

    /// The tables of running and ended containers. With an attempt they show only its own, and the
    /// live attempt has taken over all that run.
    pub fn cards(&self, view: &View, user: &str, attempt: Option<&Attempt>) -> Markup {
        let has_running = !(self.running.is_empty() && self.is_first_page)
            && attempt.is_none_or(|attempt| !attempt.state().has_ended());
        let is_wanted =
            |end: &EndedContainer| attempt.is_none_or(|attempt| end.id.attempt == attempt.id);
        let ended: Vec<_> = self.ended.iter().filter(|(end, _)| is_wanted(end)).collect();
        let ended_title = html! {
            "Ended containers"
            @if self.ended.len() == MAX_PER_APPLICATION {
                small { (MAX_PER_APPLICATION) " are remembered, failures first" }
            }
        };
        html! {
            @if has_running { (card("containers", "Containers", self.running_table(view))) }
            @if !ended.is_empty() { (card("ended", ended_title, ended_table(view, user, &ended))) }
        }
    }

    fn running_table(&self, view: &View) -> Markup {
        let now = time::now();
        let request = &view.request;
        let rows = html! {
            @for (grant, node) in &self.running {
                @let measured = measured(view, grant);
                tr id=(grant.id) {
                    th.clips.container scope="row" {
                        (link(view, grant.id)) @if grant.is_am { small { "the ApplicationMaster" } }
                        @if !grant.class.is_guaranteed() { small { (grant.class.name()) } }
                    }
                    td.extra { (node_link(view, node, grant.id.application())) }
                    td.extra { (view.resources(grant.resources)) }
                    td { (memory_use(grant.resources.memory_mb(), measured)) }
                    td.figure.extra { (cores(measured)) }
                    td.figure.extra { (duration_text(now.since(grant.granted_at))) }
                    td { a href=(log_address(view, node, grant.id, &grant.user)) { "Log" } }
                }
            }
        };
        let columns = [
            ("Container", ""),
            ("Node", "extra"),
            ("Asked for", "extra"),
            ("Memory used", ""),
            ("Cores used", "figure extra"),
            ("Age", "figure extra"),
            ("Log", ""),
        ];
        let last = if self.has_more {
            self.running.last().map(|(grant, _)| grant.id.to_string())
        } else {
            None
        };
        html! {
            (table(&columns, rows, "There are no more."))
            @if self.running.iter().any(|(grant, _)| measured(view, grant).is_none()) {
                p.note {
                    "A container is measured a few seconds after it starts. "
                    "Apache's NodeManagers report no container's use."
                }
            }
            @if self.has_more || !self.is_first_page {
                nav.pager aria-label="Pages of containers" {
                    @if !self.is_first_page {
                        a.button href=(request.changed(&[(AFTER, "")])) { "First" }
                    }
                    @if let Some(last) = &last {
                        a.button rel="next" href=(request.changed(&[(AFTER, last)])) { "Next" }
                    }
                }
            }
        }
    }
}

fn ended_table(
    view: &View,
    user: &str,
    ended: &[&(EndedContainer, Option<NodeWebAddress>)],
) -> Markup {
    let size = |megabytes: Option<u64>| megabytes.map_or(NONE.into(), memory);
    let rows = html! {
        @for (end, node) in ended {
            tr id={ "ended-" (end.id) } {
                th.clips.container scope="row" { (link(view, end.id)) }
                td.wraps[end.is_evicted] {
                    (end_badge(end))
                    @if end.is_evicted { small { (eviction_reason(&end.diagnostics)) } }
                }
                td.extra {
                    @match node {
                        Some(node) => (node_link(view, node, end.id.application())),
                        None => (end.node),
                    }
                }
                td.figure.extra { (size(end.memory_mb)) }
                td.figure.extra { (size(end.peak_memory_mb)) }
                td.figure.extra { (local_time(end.at)) }
                td {
                    @if let Some(node) = node {
                        a href=(log_address(view, node, end.id, user)) { "Log" }
                    }
                }
            }
        }
    };
    let columns = [
        ("Container", ""),
        ("End", ""),
        ("Node", "extra"),
        ("Asked for", "figure extra"),
        ("Peak", "figure extra"),
        ("Ended", "figure extra"),
        ("Log", ""),
    ];
    table(&columns, rows, "")
}

pub async fn show(view: View) -> Result<Page, PageError> {
    let id: ContainerId = view.id()?;
    let application = id.application();
    let ended = view.reports().ended_containers(&view.caller, application).await?;
    let end = ended.into_iter().find(|ended| ended.id == id);
    let ended_on = end.as_ref().map(|end| end.node.clone());
    let read = view.read_application(application, move |core, caller| {
        let attempt = core.attempt_report(caller, id.attempt)?;
        let grant = core.scheduler().container(id);
        let node = grant.as_ref().map(|grant| &grant.node).or(ended_on.as_ref());
        let as_am = if attempt.am_container == Some(id) { attempt.am_node } else { None };
        let node = node.and_then(|node| core.node_web_address_of(node)).or(as_am);
        Ok((grant, node, core.application_report(caller, application)?.context))
    });
    let (grant, node, context) = read.await?;
    if grant.is_none() && end.is_none() && node.is_none() {
        let reason = format!(
            "{id} does not run, and is not among the ended containers that are remembered.\n\
             For its logs, run: spinnery logs -containerId {id}"
        );
        return Err(PageError::new(StatusCode::NOT_FOUND, reason));
    }
    let beside = html! {
        @match (&end, &grant) {
            (Some(end), _) => (end_badge(end)),
            (None, Some(_)) => (badge("RUNNING")),
            (None, None) => (badge("COMPLETE")),
        }
        @if let Some(node) = &node {
            a.button.main href=(log_address(&view, node, id, &context.user)) { "Log" }
        }
    };
    let above = html! { "A container of " (view.application_link(application)) };
    let attempt = view.request.link(format_args!("/cluster/appattempt/{}", id.attempt));
    let about = html! {
        dl {
            (fact("Attempt", html! { a href=(attempt) { "Attempt " (id.attempt.number) } }))
            @if let Some(node) = &node { (fact("Node", node_link(&view, node, application))) }
            @if let Some(grant) = &grant {
                (fact("Granted", local_time(grant.granted_at)))
                @if !grant.class.is_guaranteed() {
                    (fact("Class", format!("{}, so its node may evict it", grant.class)))
                }
                (fact("Priority", grant.request.priority.0))
                (fact("Asked for", view.resources(grant.resources)))
                (fact(
                    "Memory used", memory_use(grant.resources.memory_mb(), measured(&view, grant)),
                ))
                (fact("Cores used", cores(measured(&view, grant))))
            }
            @if let Some(end) = &end {
                (fact("Ended", local_time(end.at)))
                @if let Some(asked) = end.memory_mb { (fact("Asked for", memory(asked))) }
                @if let Some(peak) = end.peak_memory_mb { (fact("Peak", memory(peak))) }
            }
        }
    };
    let body = html! {
        (heading(above, id.to_string(), beside))
        @if let Some(end) = end.as_ref().filter(|end| !end.diagnostics.is_empty()) {
            section.card.bad[end.is_failure()] #diagnostics {
                h2 { @if end.is_evicted { "Why it was evicted" } @else { "How it ended" } }
                pre { (end.diagnostics) }
                @if end.is_evicted {
                    p.prose { "It ran in the lower tier. An eviction is no failure." }
                }
            }
        }
        (card("facts", "Details", about))
    };
    Ok(Page::new(APPLICATIONS, id, body))
}

/// The first line of a node's diagnostics, without its time. The others are about the kill.
fn eviction_reason(diagnostics: &str) -> &str {
    let line = diagnostics.lines().next().unwrap_or_default();
    line.strip_prefix('[').and_then(|rest| rest.split_once(']')).map_or(line, |(_, reason)| reason)
}

fn end_badge(end: &EndedContainer) -> Markup {
    if end.is_evicted { eviction_badge(end.status) } else { exit_badge(end.status) }
}

fn measured(view: &View, grant: &ContainerGrant) -> Option<ContainerUsage> {
    view.reports().usage_of(grant)
}

pub fn link(view: &View, id: ContainerId) -> Markup {
    html! { a href=(view.request.link(format_args!("/cluster/container/{id}"))) { (id) } }
}

/// A link to the node's page on the application, which includes each ended container's logs.
pub fn node_link(view: &View, node: &NodeWebAddress, application: ApplicationId) -> Markup {
    let address = view.request.link(format_args!(
        "{}/node/application/{application}",
        view.state.services.reports.info().urls.node_url(node)
    ));
    html! { a href=(address) { (node.id) } }
}

pub fn log_address(view: &View, node: &NodeWebAddress, id: ContainerId, user: &str) -> String {
    view.request.link(format_args!(
        "{}/node/containerlogs/{id}/{}",
        view.state.services.reports.info().urls.node_url(node),
        encode(user)
    ))
}
