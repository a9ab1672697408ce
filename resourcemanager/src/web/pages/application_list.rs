//! `/cluster/apps`: applications, with search, filters and pages.

use std::cmp::Reverse;
use std::fmt::Write;
use std::ops::Bound;

use maud::{Markup, html};
use spinnery_records::{ApplicationId, ApplicationState, FinalStatus};
use spinnery_schedulers::WaitKind;
use spinnery_web::pages::figures::{NONE, clipped, count, memory, moment, span};
use spinnery_web::pages::parts::{Paging, badge, heading, table, tabs};
use spinnery_web::pages::{Page, Visit};

use super::application::name_of_wait;
use super::{APPLICATIONS, Fault, View};
use crate::core::{ApplicationReport, Glance, Refusal, Stage};

const MAX_WORDS: usize = 16;
const MAX_CELL_CHARACTERS: usize = 200;
/// The newest application of a list's first page, so that later pages do not shift.
const ANCHOR: &str = "from";
const TABS: [(&str, &str, Stage); 6] = [
    ("All", "", Stage::Any),
    ("Running", "/RUNNING", Stage::In(ApplicationState::Running)),
    ("Waiting", "/WAITING", Stage::Waiting),
    ("Finished", "/FINISHED", Stage::In(ApplicationState::Finished)),
    ("Failed", "/FAILED", Stage::Failed),
    ("Killed", "/KILLED", Stage::In(ApplicationState::Killed)),
];

pub struct Search<'a> {
    stage: Stage,
    /// In lower case. Each must be part of the id, name, user, queue, type or a tag.
    words: Vec<String>,
    user: Option<&'a str>,
    queue: Option<&'a str>,
    kind: Option<&'a str>,
    start: Bound<ApplicationId>,
    is_by_memory: bool,
}

impl<'a> Search<'a> {
    pub fn at(stage: Stage) -> Self {
        let (words, user, queue, kind, is_by_memory) = Default::default();
        Search { stage, words, user, queue, kind, start: Bound::Unbounded, is_by_memory }
    }

    fn asked(stage: Stage, visit: &'a Visit) -> Result<Self, Fault> {
        let words = visit.get("search").unwrap_or_default().split_whitespace();
        let words: Vec<String> = words.map(str::to_lowercase).collect();
        if words.len() > MAX_WORDS {
            return Err(Fault::bad_request(format!("A search may have {MAX_WORDS} words.")));
        }
        let anchor = visit.get(ANCHOR).map(str::parse::<ApplicationId>).transpose();
        Ok(Search {
            stage,
            words,
            user: visit.get("user"),
            queue: visit.get("queue"),
            kind: visit.get("type"),
            start: anchor.map_err(Fault::bad_request)?.map_or(Bound::Unbounded, Bound::Included),
            is_by_memory: visit.get("order") == Some("memory"),
        })
    }

    /// The first `limit` that match. In the order of age, it looks no further than it must.
    pub async fn run(&self, view: &View, limit: usize) -> Result<Vec<ApplicationId>, Refusal> {
        let (mut found, mut next, stage) = (Vec::new(), Some(self.start), self.stage);
        let mut text = String::new();
        while let Some(start) = next.filter(|_| self.is_by_memory || found.len() < limit) {
            let turn = view.read(move |core, caller| core.glances(caller, stage, start)).await?;
            let matches = turn.items.iter().filter(|glance| self.admits(glance, &mut text));
            found.extend(matches.map(|glance| (glance.facts.id, glance.held.memory_mb())));
            next = turn.continues_after.map(Bound::Excluded);
        }
        if self.is_by_memory {
            found.sort_by_key(|&(_, held)| Reverse(held));
        }
        Ok(found.into_iter().take(limit).map(|(id, _)| id).collect())
    }

    /// `text` is room to work in.
    fn admits(&self, Glance { facts, queue, .. }: &Glance, text: &mut String) -> bool {
        let passes = self.user.is_none_or(|user| user == &*facts.user)
            && self.kind.is_none_or(|kind| kind.eq_ignore_ascii_case(&facts.kind))
            && self.queue.is_none_or(|wanted| is_within(queue, wanted));
        if !passes || self.words.is_empty() {
            return passes;
        }
        text.clear();
        let _ = write!(text, "{} {} {} {queue} {}", facts.id, facts.name, facts.user, facts.kind);
        text.extend(facts.tags.iter().flat_map(|tag| [" ", tag.as_str()]));
        let text = text.to_lowercase();
        self.words.iter().all(|word| text.contains(word))
    }
}

/// `wanted` is any run of whole names in a path, so it takes in the queues beneath it.
fn is_within(path: &str, wanted: &str) -> bool {
    let mut tails = path.match_indices('.').map(|(dot, _)| &path[dot + 1..]).chain([path]);
    tails.any(|tail| {
        tail.strip_prefix(wanted).is_some_and(|it| it.is_empty() || it.starts_with('.'))
    })
}

pub async fn show(view: View) -> Result<Page, Fault> {
    let visit = &view.visit;
    let state = view.subject.as_deref().map(str::to_uppercase);
    let stage = match state.as_deref() {
        None => Stage::Any,
        Some("WAITING") => Stage::Waiting,
        Some("FAILED") => Stage::Failed,
        Some(state) => Stage::In(state.parse().map_err(Fault::bad_request)?),
    };
    let (search, paging) = (Search::asked(stage, visit)?, Paging::of(visit));
    let found = search.run(&view, paging.needs()).await?;
    let rows = list(&view, paging.cut(&found), "No application matches.").await?;
    let anchor = found.first().filter(|_| !search.is_by_memory).map(ToString::to_string);

    let tab = |(name, path, its_stage): (&str, &str, Stage)| {
        let address =
            visit.moved(format_args!("/cluster/apps{path}"), &[("page", ""), (ANCHOR, "")]);
        (html! { (name) }, address, its_stage == stage)
    };
    let title =
        state.map_or(APPLICATIONS.into(), |it| format!("{APPLICATIONS}: {}", it.to_lowercase()));
    let order =
        if search.is_by_memory { "Those with the most memory first" } else { "The newest first" };
    let body = html! {
        (heading(order, &title, tabs("States", TABS.map(tab))))
        section.card #applications {
            (filters(visit, &search))
            (rows)
            (paging.links(visit, found.len(), &[(ANCHOR, anchor.as_deref().unwrap_or_default())]))
        }
    };
    Ok(Page::new(APPLICATIONS, title, body))
}

fn filters(visit: &Visit, search: &Search) -> Markup {
    html! {
        form.filters role="search" {
            (visit.hidden_fields(&["search", "user", "queue", "type", "order", "page", ANCHOR]))
            input #search type="search" name="search" value=[visit.get("search")]
                aria-label="Search"
                placeholder="Search names, ids, users and tags";
            @for (name, label) in [("user", "User"), ("queue", "Queue"), ("type", "Type")] {
                input id=(name) name=(name) value=[visit.get(name)] placeholder=(label)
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

pub async fn list(view: &View, ids: &[ApplicationId], if_empty: &str) -> Result<Markup, Refusal> {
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
    let (facts, visit) = (&report.facts, &view.visit);
    let usage = report.details.as_ref().and_then(|details| details.usage.as_ref());
    let short = |text: &str| clipped(text, MAX_CELL_CHARACTERS);
    let end = report.finished_at.unwrap_or_else(|| view.cluster.clock.now());
    html! {
        tr id=(facts.id) {
            th.clips scope="row" {
                a href=(visit.link(format_args!("/cluster/app/{}", facts.id)))
                    title=(short(&facts.name)) {
                    @if facts.name.trim().is_empty() {
                        "Without a name"
                    } @else {
                        (short(&facts.name))
                    }
                }
                small { (facts.id) }
            }
            td {
                (outcome(report))
                @if let Some(kind) = wait { small.reason { (name_of_wait(kind)) } }
            }
            td.clips.extra { (short(&facts.user)) }
            td.clips.extra { (short(&report.queue)) }
            td.clips.extra { (short(&facts.kind)) }
            td.figure.extra { (usage.map_or(NONE.into(), |it| count(it.containers))) }
            td.figure.extra { (usage.map_or(NONE.into(), |it| memory(it.used.memory_mb()))) }
            td.figure.extra { (moment(facts.submitted_at)) }
            td.figure.extra { (span(end.since(facts.submitted_at))) }
        }
    }
}

/// Its state or, once it has finished, its own verdict.
pub fn outcome(report: &ApplicationReport) -> Markup {
    match (report.state, report.final_status) {
        (_, FinalStatus::Undefined) => badge(report.state),
        (ApplicationState::Finished, verdict) => badge(verdict),
        (state, _) => badge(state),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_is_found_by_whole_names() {
        let finds = |wanted| is_within("root.eng.etl", wanted);
        assert!(
            ["root", "root.eng", "eng", "etl", "eng.etl", "root.eng.etl"].into_iter().all(finds)
        );
        assert!(!["en", "tl", "root.etl", "root.eng.etl.x", "."].into_iter().any(finds));
    }
}
