//! An application's attempts, and `/cluster/appattempt/ID`.

use maud::{Markup, html};
use spinnery_records::{AttemptId, AttemptState};
use spinnery_web::pages::Page;
use spinnery_web::pages::figures::{NONE, local_time};
use spinnery_web::pages::parts::{badge, card, fact, heading, table};

use super::{APPLICATIONS, PageError, View, containers};
use crate::core::Attempt;

pub async fn show(view: View) -> Result<Page, PageError> {
    let id: AttemptId = view.id()?;
    let read = view.read_application(id.application, move |core, caller| {
        Ok((
            core.attempt_report(caller, id)?,
            core.application_report(caller, id.application)?.context,
        ))
    });
    let (attempt, context) = read.await?;
    let containers = containers::read(&view, id.application).await?;
    let beside = html! {
        (badge(attempt.state()))
        @if let Some(address) = log_address(&view, &context.user, &attempt) {
            a.button.main href=(address) { "AM log" }
        }
    };
    let am_address = attempt.address.as_ref().filter(|address| !address.host.is_empty());
    let about = html! {
        dl {
            (fact("Started", local_time(attempt.started_at)))
            @if let Some(time) = attempt.finished_at { (fact("Ended", local_time(time))) }
            @if let Some(container) = attempt.am_container {
                (fact("AM container", containers::link(&view, container)))
            }
            @if let Some(node) = &attempt.am_node {
                (fact("AM node", containers::node_link(&view, node, id.application)))
            }
            @if let Some(address) = am_address {
                (fact("AM address", format!("{}:{}", address.host, address.port)))
            }
        }
    };
    let above = html! { "Attempt " (id.number) " of " (view.application_link(id.application)) };
    let body = html! {
        (heading(above, id.to_string(), beside))
        @if !attempt.diagnostics.trim().is_empty() {
            section.card.bad[attempt.state() == AttemptState::Failed] #diagnostics {
                h2 { "How it ended" }
                pre { (attempt.diagnostics.trim()) }
            }
        }
        (card("facts", "Details", about))
        (containers.cards(&view, &context.user, Some(&attempt)))
    };
    Ok(Page::new(APPLICATIONS, id, body))
}

/// The URL of the log of the attempt's ApplicationMaster.
pub fn log_address(view: &View, user: &str, attempt: &Attempt) -> Option<String> {
    let node = attempt.am_node.as_ref()?;
    let container = attempt.am_container?;
    Some(containers::log_address(view, node, container, user))
}

/// The table of attempts, with the latest first.
pub fn list(view: &View, user: &str, attempts: &[Attempt]) -> Markup {
    let rows = html! {
        @for attempt in attempts.iter().rev() {
            tr id=(attempt.id) {
                th scope="row" {
                    a href=(view.request.link(format_args!("/cluster/appattempt/{}", attempt.id))) {
                        "Attempt " (attempt.id.number)
                    }
                }
                td { (badge(attempt.state())) }
                td.extra {
                    @match &attempt.am_node {
                        Some(node) => (containers::node_link(view, node, attempt.id.application)),
                        None => (NONE),
                    }
                }
                td.extra { (local_time(attempt.started_at)) }
                td.extra {
                    @match attempt.finished_at { Some(time) => (local_time(time)), None => (NONE), }
                }
                td {
                    @if let Some(address) = log_address(view, user, attempt) {
                        a href=(address) { "Log" }
                    }
                }
            }
        }
    };
    let columns = [
        ("Attempt", ""),
        ("State", ""),
        ("AM node", "extra"),
        ("Started", "extra"),
        ("Ended", "extra"),
        ("Log", ""),
    ];
    table(&columns, rows, "")
}
