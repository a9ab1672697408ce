//! `/node/allApplications` and `/node/application/ID`.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::http::StatusCode;
use maud::html;
use spinnery_records::ApplicationId;
use spinnery_web::pages::Page;
use spinnery_web::pages::figures::{count, resources};
use spinnery_web::pages::parts::{Paging, ROWS_PER_PAGE, badge, card, heading, table};

use super::{APPLICATIONS, PageError, View, containers, logs, parse};
use crate::web::log_index::containers_with_logs;

pub fn show_all(view: &View, _: &str) -> Result<Page, PageError> {
    let mut all: Vec<_> = view.node.state.lock().applications().map(Arc::clone).collect();
    let total = all.len();
    all.retain(|application| view.check_access(application.id()).is_ok());
    all.sort_by_key(|application| Reverse(application.id()));
    let paging = Paging::of(view.request);
    let sizes = |id| -> Vec<_> {
        let state = view.node.state.lock();
        let running = state.containers_of(id).filter(|container| !container.has_ended());
        running.map(|container| container.grant().resources).collect()
    };
    let rows = html! {
        @for application in paging.slice(&all) {
            @let sizes = sizes(application.id());
            @let state = if application.tasks().is_ending() { "FINISHING" } else { "RUNNING" };
            tr id=(application.id()) {
                th.clips scope="row" { (view.application_link(application.id())) }
                td { (badge(state)) }
                td.clips { (application.user()) }
                td.figure { (count(sizes.len())) }
                td.extra {
                    (resources(&view.node.settings.resource_types, sizes.iter().copied().sum()))
                }
            }
        }
    };
    let columns = [
        ("Application", ""),
        ("State", ""),
        ("User", ""),
        ("Containers", "figure"),
        ("Holds here", "extra"),
    ];
    let body = html! {
        (heading(format!("On {}", view.node.id), APPLICATIONS, html! {}))
        section.card #applications {
            (table(&columns, rows, "None to show."))
            @if all.len() < total { p.note { "Those that you may not see are left out." } }
            (paging.links(view.request, all.len(), &[]))
        }
    };
    Ok(Page::new(APPLICATIONS, APPLICATIONS, body))
}

/// One application's page, which exists also after its end, for as long as its logs are here.
pub fn show(view: &View, id: &str) -> Result<Page, PageError> {
    let id: ApplicationId = parse(id)?;
    let is_here = view.node.state.lock().has_application(id);
    let logged = containers_with_logs(view.node, id);
    let heading = heading(format!("On {}", view.node.id), id.to_string(), view.cluster_button(id));
    if !is_here && logged.is_empty() {
        let body = html! { (heading) (logs::missing_logs_card(view, id, None)) };
        return Ok(Page::new(APPLICATIONS, id, body).with_status(StatusCode::NOT_FOUND));
    }
    view.check_access(id)?;
    // Hadoop's address of a log has a user in it, which nothing depends on.
    let owner = view.node.logs.viewers(id).map_or("unknown".into(), |viewers| viewers.owner);
    let paging = Paging::by(view.request, "logs", ROWS_PER_PAGE);
    let rows = html! {
        @for &container in paging.slice(&logged) {
            tr id={ "logs-" (container) } {
                th scope="row" { a href=(logs::address(view, container, &owner)) { (container) } }
            }
        }
    };
    let logs = html! {
        (table(&[("Container", "")], rows, "None has begun to write."))
        (paging.links(view.request, logged.len(), &[]))
    };
    let body = html! {
        (heading)
        @if is_here { (card("containers", "Containers", containers::list(view, Some(id)))) }
        (card("logs", html! { "Logs" small { "of running and of ended containers" } }, logs))
    };
    Ok(Page::new(APPLICATIONS, id, body))
}
