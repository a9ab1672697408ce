//! `/node/allContainers` and `/node/container/ID`.

use std::collections::HashMap;

use axum::http::StatusCode;
use maud::{Markup, html};
use spinnery_records::{ApplicationId, ContainerGrant, ContainerId, ContainerUsage, ExitStatus};
use spinnery_web::pages::Page;
use spinnery_web::pages::figures::{duration_text, local_time, resources};
use spinnery_web::pages::parts::{
    Paging, badge, card, cores, eviction_badge, exit_badge, fact, heading, memory_use, table,
};

use super::lower_tier::usage;
use super::{CONTAINERS, PageError, View, logs, parse};
use crate::now;
use crate::state::Container;
use crate::web::rest::state_of;

/// A copy of a container's state, so that the node's is not locked while a page is rendered.
struct ContainerSummary {
    grant: ContainerGrant,
    /// The name of its state.
    state: &'static str,
    /// Present once it has ended.
    exit_status: Option<ExitStatus>,
    measured: Option<ContainerUsage>,
}

impl ContainerSummary {
    fn of(container: &Container) -> Self {
        ContainerSummary {
            grant: container.grant().clone(),
            state: state_of(container),
            exit_status: container.has_ended().then(|| container.status().exit_status),
            measured: container.usage().map(ContainerUsage::from),
        }
    }

    fn badge(&self) -> Markup {
        match self.exit_status {
            None => badge(self.state),
            // The ResourceManager's preemptions reach a node as stops, with another status.
            Some(status @ (ExitStatus::PREEMPTED | ExitStatus::KILLED_BY_CONTAINER_SCHEDULER)) => {
                eviction_badge(status)
            }
            Some(status) => exit_badge(status),
        }
    }
}

pub fn show_all(view: &View, _: &str) -> Result<Page, PageError> {
    let body = html! {
        (heading(format!("On {}", view.node.id), CONTAINERS, html! {}))
        section.card #containers { (list(view, None)) }
    };
    Ok(Page::new(CONTAINERS, CONTAINERS, body))
}

/// The table of the containers that the viewer may see, of one application or of all.
pub fn list(view: &View, application: Option<ApplicationId>) -> Markup {
    let mut all: Vec<ContainerSummary> =
        view.node.state.lock().containers().map(ContainerSummary::of).collect();
    all.retain(|summary| application.is_none_or(|id| id == summary.grant.id.application()));
    let total = all.len();
    let mut may_view = HashMap::new();
    all.retain(|summary| {
        let id = summary.grant.id.application();
        *may_view.entry(id).or_insert_with(|| view.check_access(id).is_ok())
    });
    let paging = Paging::of(view.request);
    let rows = html! {
        @for summary in paging.slice(&all) {
            @let ContainerSummary { grant, measured, .. } = summary;
            tr id=(grant.id) {
                th.clips.container scope="row" {
                    a href=(view.request.link(format_args!("/node/container/{}", grant.id))) {
                        (grant.id)
                    }
                }
                td {
                    (summary.badge())
                    @if !grant.class.is_guaranteed() { " " span.tag { (grant.class.name()) } }
                }
                td.clips.extra { (grant.user) }
                td.extra { (resources(&view.node.settings.resource_types, grant.resources)) }
                td {
                    @if summary.exit_status.is_none() {
                        (memory_use(grant.resources.memory_mb(), *measured))
                    }
                }
                td.figure.extra { (cores(*measured)) }
                td.figure.extra { (duration_text(now().since(grant.granted_at))) }
                td { a href=(logs::address(view, grant.id, &grant.user)) { "Log" } }
            }
        }
    };
    let columns = [
        ("Container", ""),
        ("State", ""),
        ("User", "extra"),
        ("Asked for", "extra"),
        ("Memory used", ""),
        ("Cores used", "figure extra"),
        ("Age", "figure extra"),
        ("Log", ""),
    ];
    let is_cut = all.len() < total;
    html! {
        (table(&columns, rows, if is_cut { "None that you may see." } else { "None runs here." }))
        @if is_cut && !all.is_empty() { p.note { "Those that you may not see are left out." } }
        (paging.links(view.request, all.len(), &[]))
    }
}

pub fn show(view: &View, id: &str) -> Result<Page, PageError> {
    let id: ContainerId = parse(id)?;
    let estimate = view.node.state.lock().lower_tier().estimate(id);
    let found = view.node.state.with_container(id, |container| {
        (ContainerSummary::of(container), container.status().diagnostics.clone())
    });
    let (summary, diagnostics) = found.ok_or_else(|| {
        let reason = format!(
            "{id} does not run on this node. If it did, its application's page leads to its logs."
        );
        (StatusCode::NOT_FOUND, reason)
    })?;
    view.check_access(id.application())?;
    let ContainerSummary { grant, measured, .. } = &summary;
    let beside = html! {
        (summary.badge())
        (view.cluster_button(id.application()))
        a.button.main href=(logs::address(view, id, &grant.user)) { "Log" }
    };
    let facts = html! {
        dl {
            (fact("User", &grant.user))
            (fact("Granted", local_time(grant.granted_at)))
            (fact("Role", if grant.is_am { "The ApplicationMaster" } else { "A task" }))
            (fact("Class", grant.class.name()))
            (fact("Priority", grant.request.priority.0))
            (fact("Asked for", resources(&view.node.settings.resource_types, grant.resources)))
            (fact("Memory used", memory_use(grant.resources.memory_mb(), *measured)))
            (fact("Cores used", cores(*measured)))
            @if let Some(estimate) = estimate { (fact("Expected to use", usage(estimate))) }
        }
    };
    let above = html! { "A container of " (view.application_link(id.application())) };
    let body = html! {
        (heading(above, id.to_string(), beside))
        @if !diagnostics.trim().is_empty() {
            (card("diagnostics", "How it ended", html! { pre { (diagnostics.trim()) } }))
        }
        (card("facts", "Facts", facts))
    };
    Ok(Page::new(CONTAINERS, id, body))
}
