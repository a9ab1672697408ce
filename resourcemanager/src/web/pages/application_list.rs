//! `/cluster/apps`: applications, with search, filters and pages.

use maud::{Markup, html};
use spinnery_records::{ApplicationId, ApplicationState, FinalStatus, Tier};
use spinnery_schedulers::WaitKind;
use spinnery_web::pages::figures::{NONE, clipped, count, duration_text, local_time, memory};
use spinnery_web::pages::parts::{Paging, badge, heading, table, tabs};
use spinnery_web::pages::{Page, PageRequest};

use super::application::title_of_wait;
use super::search::{ANCHOR, Search};
use super::{APPLICATIONS, PageError, View};
use crate::core::{ApplicationReport, ApplicationSelection};
use crate::service::ServiceError;
use crate::time;

const MAX_CELL_CHARACTERS: usize = 200;
const TABS: [(&str, &str, ApplicationSelection); 6] = [
    ("All", "", ApplicationSelection::Any),
    ("Running", "/RUNNING", ApplicationSelection::In(ApplicationState::Running)),
    ("Waiting", "/WAITING", ApplicationSelection::Waiting),
    ("Finished", "/FINISHED", ApplicationSelection::In(ApplicationState::Finished)),
    ("Failed", "/FAILED", ApplicationSelection::Failed),
    ("Killed", "/KILLED", ApplicationSelection::In(ApplicationState::Killed)),
];

pub async fn show(view: View) -> Result<Page, PageError> {
    let request = &view.request;
    let state = view.subject.as_deref().map(str::to_uppercase);
    let selection = match state.as_deref() {
        None => ApplicationSelection::Any,
        Some("WAITING") => ApplicationSelection::Waiting,
        Some("FAILED") => ApplicationSelection::Failed,
        Some(state) => ApplicationSelection::In(state.parse().map_err(PageError::bad_request)?),
    };
    let search = Search::from_request(selection, request)?;
    let paging = Paging::of(request);
    let found = search.run(&view, paging.rows_needed()).await?;
    let rows = list(&view, paging.slice(&found), "No application matches.").await?;
    let anchor = if search.is_by_memory { None } else { found.first().map(ToString::to_string) };

    let tab = |(name, path, its_selection): (&str, &str, ApplicationSelection)| {
        let address =
            request.moved(format_args!("/cluster/apps{path}"), &[("page", ""), (ANCHOR, "")]);
        (html! { (name) }, address, its_selection == selection)
    };
    let title = state
        .map_or(APPLICATIONS.into(), |state| format!("{APPLICATIONS}: {}", state.to_lowercase()));
    let order =
        if search.is_by_memory { "Those with the most memory first" } else { "The newest first" };
    let body = html! {
        (heading(order, &title, tabs("States", TABS.map(tab))))
        section.card #applications {
            (filters(request, &search))
            (rows)
            (paging.links(request, found.len(), &[(ANCHOR, anchor.as_deref().unwrap_or_default())]))
        }
    };
    Ok(Page::new(APPLICATIONS, title, body))
}

fn filters(request: &PageRequest, search: &Search) -> Markup {
    html! {
        form.filters role="search" {
            (request.hidden_fields(&["search", "user", "queue", "type", "order", "page", ANCHOR]))
            input #search type="search" name="search" value=[request.get("search")]
                aria-label="Search"
                placeholder="Search names, ids, users and tags";
            @for (name, label) in [("user", "User"), ("queue", "Queue"), ("type", "Type")] {
                input id=(name) name=(name) value=[request.get(name)] placeholder=(label)
                    aria-label=(label);
            }
            select name="order" aria-label="Order" {
                option value="" { "Newest" }
                option value="memory" selected[search.is_by_memory] { "Most memory" }
            }
            button { "Filter" }
        }
    }
}

/// The table of these applications, which the overview shows too.
pub async fn list(
    view: &View,
    ids: &[ApplicationId],
    if_empty: &str,
) -> Result<Markup, ServiceError> {
    let rows = view.read_rows(ids, |core, caller, &id| {
        let report = core.application_report(caller, id).ok()?;
        let wait = report.details.as_ref().and_then(|_| core.scheduler().why(id));
        Some((report, wait.map(|wait| wait.kind)))
    });
    let rows = rows.await?;
    let columns = [
        ("Application", ""),
        ("State", ""),
        ("User", "extra"),
        ("Queue", "extra"),
        ("Type", "extra"),
        ("Containers", "figure extra"),
        ("Memory", "figure extra"),
        ("Submitted", "figure extra"),
        ("Elapsed", "figure extra"),
    ];
    Ok(table(
        &columns,
        html! { @for (report, wait) in &rows { (row(view, report, *wait)) } },
        if_empty,
    ))
}

fn row(view: &View, report: &ApplicationReport, wait: Option<WaitKind>) -> Markup {
    let context = &report.context;
    let request = &view.request;
    let usage = report.details.as_ref().and_then(|details| details.usage.as_ref());
    let short = |text: &str| clipped(text, MAX_CELL_CHARACTERS);
    let end = report.finished_at.unwrap_or_else(time::now);
    html! {
        tr id=(context.id) {
            th.clips scope="row" {
                a href=(request.link(format_args!("/cluster/app/{}", context.id)))
                    title=(short(&context.name)) {
                    @if context.name.trim().is_empty() {
                        "Without a name"
                    } @else {
                        (short(&context.name))
                    }
                }
                small { (context.id) }
            }
            td {
                (outcome(report))
                @if let Some(kind) = wait { small.reason { (title_of_wait(kind)) } }
            }
            td.clips.extra { (short(&context.user)) }
            td.clips.extra {
                (short(&report.queue))
                @if let Some(usage) = usage && usage.tier != Tier::Guaranteed {
                    small { (usage.tier.name()) }
                }
            }
            td.clips.extra { (short(&context.kind)) }
            td.figure.extra { (usage.map_or(NONE.into(), |usage| count(usage.containers))) }
            td.figure.extra { (usage.map_or(NONE.into(), |usage| memory(usage.used.memory_mb()))) }
            td.figure.extra { (local_time(context.submitted_at)) }
            td.figure.extra { (duration_text(end.since(context.submitted_at))) }
        }
    }
}

/// A badge with the application's state or, once it is `FINISHED`, its final status.
pub fn outcome(report: &ApplicationReport) -> Markup {
    match (report.state, report.final_status) {
        (_, FinalStatus::Undefined) => badge(report.state),
        (ApplicationState::Finished, final_status) => badge(final_status),
        (state, _) => badge(state),
    }
}
