//! The cards with one queue's users and limits, beneath the queue tree.

use std::cmp::Reverse;

use maud::{Markup, html};
use spinnery_schedulers::{QueueReport, UserReport};
use spinnery_web::pages::figures::{NONE, count, memory};
use spinnery_web::pages::parts::{Paging, ROWS_PER_PAGE, card, fact, table};

use super::queue_tree::guarantee;
use super::{View, lower_tier};
use crate::lower_tier::LowerTierSummary;
use crate::service::ServiceError;
use crate::usage::TotalUse;

pub async fn details(view: &View, queue: &QueueReport) -> Result<Markup, ServiceError> {
    let path = queue.path.clone();
    let shows_others = view.read(move |core, caller| core.shows_users_of(&path, caller)).await?;
    let users = queue.users.iter().filter(|user| shows_others || user.name == *view.caller.user());
    let used = view.reports().use_by_queue().await?.remove(&*queue.path);
    let limits = limits(view, queue, used);
    Ok(html! {
        @if let Some(summary) = LowerTierSummary::of_queue(queue) {
            (lower_tier::summary_card(view, &summary, None))
        }
        @if !queue.is_parent { (card("users", "Users", users_table(view, queue, users.collect()))) }
        (card("limits", html! { "Limits and counts" small { (queue.path) } }, limits))
    })
}

fn limits(view: &View, queue: &QueueReport, used: Option<TotalUse>) -> Markup {
    let spec = &queue.spec;
    let application_counts = queue.counts.applications;
    let ended = format!(
        "{} finished, {} failed, {} killed",
        count(application_counts.finished),
        count(application_counts.failed),
        count(application_counts.killed)
    );
    html! {
        dl {
            (fact("State", html! {
                (queue.status) @if queue.is_automatic { ", created on demand" }
            }))
            (fact("Guarantee", view.resources(guarantee(queue))))
            (fact("Limit", view.resources(queue.maximum)))
            @if !queue.minimum.is_zero() { (fact("Minimum", view.resources(queue.minimum))) }
            @if !queue.steady_share.is_zero() {
                (fact("Share if all were busy", view.resources(queue.steady_share)))
            }
            (fact("Containers", html! {
                (count(queue.containers))
                @if queue.lower_tier.containers > 0 {
                    ", and " (count(queue.lower_tier.containers)) " in the lower tier"
                }
            }))
            @if let Some(TotalUse { memory_mb, cores }) = used {
                @let used = format!("{}, {cores:.2} cores", memory(memory_mb));
                (fact("Really used, on all nodes", used))
            }
            @if queue.counts.promoted > 0 {
                (fact("Promoted from the lower tier", count(queue.counts.promoted)))
            }
            @if !queue.reserved.is_zero() { (fact("Reserved", view.resources(queue.reserved))) }
            @if !queue.is_parent {
                (fact("AMs hold", view.resources(queue.ams)))
                (fact("Largest container", view.resources(queue.maximum_allocation)))
            }
            @if let Some(limit) = queue.am_limit {
                (fact("AMs may hold", view.resources(limit)))
            }
            @if let Some((all, each)) = queue.maximum_applications {
                @let most = format!("{}, and {} of one user", count(all), count(each));
                (fact("Applications at most", most))
            }
            @if let Some(limit) = spec.maximum_running.filter(|&limit| limit < i32::MAX as u32) {
                (fact("Running at most", count(limit)))
            }
            @if let Some(label) = spec.default_label.as_ref().filter(|label| !label.is_empty()) {
                (fact("Default node label", label))
            }
            (fact("Since the start", ended))
        }
    }
}

fn users_table(view: &View, queue: &QueueReport, mut users: Vec<&UserReport>) -> Markup {
    users.sort_by_key(|&user| (Reverse(user.used + user.lower_tier_used), &user.name));
    let paging = Paging::by(&view.request, "users", ROWS_PER_PAGE);
    let rows = html! {
        @for user in paging.slice(&users) {
            @let own = [("queue", &*queue.path), ("user", &*user.name)];
            tr id={ "user-" (user.name) } {
                th.clips scope="row" {
                    a href=(view.request.link_with("/cluster/apps", &own)) { (user.name) }
                }
                td {
                    (view.resources(user.used))
                    @if !user.lower_tier_used.is_zero() {
                        small { "+ " (view.resources(user.lower_tier_used)) " in the lower tier" }
                    }
                }
                td {
                    (user.limit.map_or(NONE.into(), |limit| view.resources(limit)))
                    @if user.limit.is_some() && !user.lower_tier_used.is_zero() {
                        small { "on guaranteed containers" }
                    }
                }
                td.extra { (view.resources(user.ams)) }
                td.figure.extra { (user.weight) }
                td.figure { (count(user.applications)) }
            }
        }
    };
    let columns = [
        ("User", ""),
        ("Granted", ""),
        ("Limit", ""),
        ("AMs hold", "extra"),
        ("Weight", "figure extra"),
        ("Applications", "figure"),
    ];
    html! {
        (table(&columns, rows, "Nobody has an application here."))
        (paging.links(&view.request, users.len(), &[]))
    }
}
