//! `/cluster/app/ID`: one application, why it waits, and the way to its logs.

use maud::{Markup, html};
use spinnery_records::{ApplicationId, FinalStatus, LogAggregationStatus};
use spinnery_schedulers::{ApplicationUsage, WaitKind, WaitReason};
use spinnery_web::pages::Page;
use spinnery_web::pages::figures::{
    NONE, clipped, counted, duration_text, local_time, memory, percent,
};
use spinnery_web::pages::parts::{bar, card, fact, heading, tile};

use super::application_list::outcome;
use super::containers::{self, Containers};
use super::lower_tier::{self, resource_seconds};
use super::{APPLICATIONS, PageError, View, attempts};
use crate::core::{ApplicationDetails, ApplicationReport, Attempt};
use crate::lower_tier::LowerTierSummary;
use crate::time;
use crate::web::proxy::tracking_url;

const MAX_WAITS: usize = 8;
const MAX_TITLE_CHARACTERS: usize = 200;

pub async fn show(view: View) -> Result<Page, PageError> {
    let id: ApplicationId = view.id()?;
    let read = view.read_application(id, move |core, caller| {
        let report = core.application_report(caller, id)?;
        let waits: Vec<WaitReason> = core.scheduler().waits(id).take(MAX_WAITS).collect();
        Ok((report, waits, core.attempt_reports(caller, id).unwrap_or_default()))
    });
    let (report, waits, attempts) = read.await?;
    let title = match report.context.name.trim() {
        "" => id.to_string(),
        name => clipped(name, MAX_TITLE_CHARACTERS),
    };
    let Some(details) = &report.details else {
        let body = html! {
            (heading(id.to_string(), &title, outcome(&report)))
            section.card.waits #closed {
                h2 { "The rest is not for " (view.caller.user()) }
                p.prose {
                    "Its diagnostics, containers and logs are shown to its owner, to those in its "
                    "view ACL, and to administrators. Say who you are under “Viewing as”."
                }
            }
            (card("facts", "Details", properties(&view, &report)))
        };
        return Ok(Page::new(APPLICATIONS, title, body));
    };
    let live_usage = if report.state.has_ended() { None } else { details.usage.as_ref() };
    let containers = containers::read(&view, id).await?;
    let beside = html! { (outcome(&report)) (buttons(&view, &report, &attempts, &containers)) };
    let body = html! {
        (heading(id.to_string(), &title, beside))
        (explanation(&report, details, &waits))
        @if let Some(usage) = live_usage {
            (tiles(&view, &report, usage, &containers))
        }
        @if let Some(summary) = LowerTierSummary::of_application(details) {
            (lower_tier::summary_card(&view, &summary, None))
        }
        (containers.cards(&view, &report.context.user, None))
        (card("facts", "Details", properties(&view, &report)))
        @if !attempts.is_empty() {
            (card("attempts", "Attempts", attempts::list(&view, &report.context.user, &attempts)))
        }
        (card("logs", "All its logs", logs(&report, details.log_status)))
    };
    Ok(Page::new(APPLICATIONS, title, body))
}

pub fn title_of_wait(kind: WaitKind) -> &'static str {
    match kind {
        WaitKind::NoHealthyNode => "No healthy node",
        WaitKind::NoNodeWithLabel => "No node has its label",
        WaitKind::NoNodeLargeEnough => "No node is large enough",
        WaitKind::QueueRunningLimit => "Queue runs all it may",
        WaitKind::UserRunningLimit => "User runs all they may",
        WaitKind::QueueAmLimit => "Queue's limit on AMs",
        WaitKind::UserAmLimit => "User's limit on AMs",
        WaitKind::QueueMaximum => "Queue is at its maximum",
        WaitKind::UserLimit => "User is at their limit",
        WaitKind::Preempting => "Preempting others",
        WaitKind::Reserved => "Has reserved a node",
        WaitKind::BehindReservation => "Behind a reservation",
        WaitKind::LocalityDelay => "Waits for a nearby node",
        WaitKind::NoAcceptableNode => "No node that it accepts",
        WaitKind::NoRoom => "No room",
        WaitKind::Repaying => "Repays what it borrowed",
        WaitKind::AboveGuarantee => "Above its guarantee",
        WaitKind::Deadlock => "ApplicationMasters are in a deadlock",
        WaitKind::FlexChoice => "FLEX puts others first",
        WaitKind::NoTierSupport => "No node runs the lower tier",
        WaitKind::NoLowerTierRoom => "No room in the lower tier",
        WaitKind::EvictionBackoff => "Backs off after evictions",
    }
}

fn buttons(
    view: &View,
    report: &ApplicationReport,
    attempts: &[Attempt],
    containers: &Containers,
) -> Markup {
    let context = &report.context;
    let last = attempts.last();
    let am_log = attempts
        .iter()
        .rev()
        .find_map(|attempt| attempts::log_address(view, &context.user, attempt));
    let has_failed = report.final_status == FinalStatus::Failed;
    // The proxy is the only way there, so no link has an address that the job chose.
    let registered = last.and_then(|attempt| attempt.address.as_ref()?.tracking_url.as_ref());
    let pages = registered.and_then(|url| tracking_url(url, view.reports().info().urls.scheme()));
    html! {
        @if let Some(address) = &am_log {
            a.button.main[has_failed] #am-log href=(address) { "AM log" }
        }
        @if let Some(address) = containers.first_failure(view, &context.user)
            .filter(|address| has_failed && Some(address) != am_log.as_ref()) {
            a.button.main[am_log.is_none()] #failed-log href=(address) {
                "First failed container's log"
            }
        }
        @if pages.is_some() {
            a.button.main[!has_failed] #own-pages
                href=(view.request.link(format_args!("/proxy/{}/", context.id))) {
                @if report.state.has_ended() { "Its history" } @else { "Its own pages" }
            }
        }
    }
}

fn explanation(
    report: &ApplicationReport,
    details: &ApplicationDetails,
    waits: &[WaitReason],
) -> Markup {
    let diagnostics = details.diagnostics.trim();
    if report.state.has_ended() {
        let has_failed = report.final_status == FinalStatus::Failed;
        return html! {
            @if !diagnostics.is_empty() {
                section.card.bad[has_failed] #diagnostics {
                    h2 { @if has_failed { "Why it failed" } @else { "How it ended" } }
                    pre { (diagnostics) }
                }
            }
        };
    }
    // The diagnostics name these waits too, unless something else comes first, such as a restart.
    let mut shown: Vec<&WaitReason> = Vec::new();
    for wait in waits.iter().filter(|wait| diagnostics.contains(&wait.explanation)) {
        shown.extend((!shown.contains(&wait)).then_some(wait));
    }
    html! {
        @if !diagnostics.is_empty() {
            section.card.waits #waits {
                h2 { "Why it waits" }
                @for wait in &shown {
                    div.wait {
                        h3 { (title_of_wait(wait.kind)) }
                        p.prose { (wait.explanation) }
                        @if let Some(key) = &wait.key {
                            p.prose { "The setting is " code { (key) } }
                        }
                    }
                }
                @if shown.is_empty() { p.prose { (diagnostics) } }
            }
        }
    }
}

/// The tiles at the top of the page of an application that has not ended.
fn tiles(
    view: &View,
    report: &ApplicationReport,
    usage: &ApplicationUsage,
    containers: &Containers,
) -> Markup {
    let attempt = report.details.as_ref().and_then(|details| details.attempt.as_ref());
    let progress = attempt.map_or(0.0, |attempt| f64::from(attempt.progress));
    let held = usage.used.memory_mb();
    let in_use = containers.memory_in_use(view);
    html! {
        div.tiles #tiles {
            (tile("Granted", memory(held), html! {
                p {
                    (counted(usage.used.vcores(), "vcore")) ", "
                    (counted(usage.containers, "container"))
                }
                @if usage.lower_tier.containers > 0 {
                    p { (memory(usage.lower_tier.used.memory_mb())) " of it in the lower tier" }
                }
            }))
            @if let Some(used) = in_use {
                @let layers = [("held", held as f64), ("used", used as f64)];
                (tile("Really used", memory(used), bar(held as f64, &layers)))
            }
            (tile("Pending", memory(usage.pending.memory_mb()), html! {
                p { (counted(usage.pending.vcores(), "vcore")) }
                @if usage.reserved_containers > 0 {
                    p { (view.resources(usage.reserved)) " reserved" }
                }
            }))
            @let layers = [("track", 1.0), ("used", progress)];
            (tile("Progress, as it reports it", percent(progress), bar(1.0, &layers)))
        }
    }
}

fn properties(view: &View, report: &ApplicationReport) -> Markup {
    let context = &report.context;
    let attempt = report.details.as_ref().and_then(|details| details.attempt.as_ref());
    let tracking_url = attempt.and_then(|attempt| attempt.address.as_ref()?.tracking_url.as_ref());
    let of_user = view.request.link_with("/cluster/apps", &[("user", &context.user)]);
    let end = report.finished_at.unwrap_or_else(time::now);
    let times = [
        ("Submitted", Some(context.submitted_at)),
        ("Launched", report.launched_at),
        ("Ended", report.finished_at),
        ("Is killed at", if report.state.has_ended() { None } else { report.deadline }),
    ];
    html! {
        dl {
            (fact("User", html! { a href=(of_user) { (context.user) } }))
            (fact("Queue", html! {
                @if report.queue.is_empty() {
                    (NONE)
                } @else {
                    a href=(view.queue_address(&report.queue)) { (report.queue) }
                }
            }))
            (fact("Type", html! { (context.kind) @if context.is_unmanaged { ", unmanaged" } }))
            (fact("Priority", report.priority.0))
            (fact("State", report.state.to_string()))
            @if report.state.has_ended() { (fact("Final status", report.final_status.to_string())) }
            @for (name, time) in times { @if let Some(time) = time { (fact(name, local_time(time))) } }
            (fact("Elapsed", duration_text(end.since(context.submitted_at))))
            @if let Some(details) = &report.details {
                (fact("Has held", resource_seconds(details.resource_seconds)))
                @if !details.preempted_seconds.is_zero() {
                    (fact("Lost to preemption", resource_seconds(details.preempted_seconds)))
                }
            }
            @if let Some(label) = context.partition.as_deref().filter(|label| !label.is_empty()) {
                (fact("Node label", label))
            }
            @if !context.tags.is_empty() {
                (fact("Tags", html! { @for tag in &context.tags { span.tag { (tag) } } }))
            }
            @if let Some(url) = tracking_url.filter(|url| !url.trim().is_empty()) {
                (fact("Tracking URL", url))
            }
            @if context.name.chars().count() > MAX_TITLE_CHARACTERS {
                (fact("Name", &context.name))
            }
        }
    }
}

fn logs(report: &ApplicationReport, status: LogAggregationStatus) -> Markup {
    let explanation = match status {
        LogAggregationStatus::Disabled => {
            "Logs are not aggregated here. They stay on the nodes after the end, for \
             yarn.nodemanager.log.retain-seconds."
        }
        LogAggregationStatus::NotStarted if report.state.has_ended() => {
            "No node has reported an upload."
        }
        LogAggregationStatus::NotStarted => "They are on the nodes, and are uploaded when it ends.",
        LogAggregationStatus::Running => "The nodes are uploading them.",
        LogAggregationStatus::RunningWithFailure => {
            "A node's upload has failed, and is being tried again."
        }
        LogAggregationStatus::Succeeded => "Every node has uploaded them.",
        LogAggregationStatus::Failed => {
            "A node could not upload them, and still has them. Its own log has the cause."
        }
        LogAggregationStatus::TimedOut => "A node has not uploaded them in time.",
    };
    html! {
        p.prose { (explanation) }
        @if status != LogAggregationStatus::Disabled || !report.state.has_ended() {
            p.prose {
                "To read them all: " code { "spinnery logs -applicationId " (report.context.id) }
            }
        }
    }
}
