//! `/cluster/policies`: each policy's knob, bound and ledger, and FLEX's decisions.

use maud::{Markup, html};
use spinnery_records::Timestamp;
use spinnery_schedulers::{FlexDecision, LedgerLine, PolicyReport, QueuePolicy};
use spinnery_web::pages::Page;
use spinnery_web::pages::figures::{NONE, count, local_time, percent};
use spinnery_web::pages::parts::{Paging, ROWS_PER_PAGE, bar, card, heading, legend, table, tile};

use super::{POLICIES, PageError, View};

const POLICIES_PER_PAGE: usize = 10;
const DECISIONS_PER_PAGE: usize = 10;
/// How many lines of a ledger are shown where it shares its page with others.
const MAX_SHORT_LEDGER_LINES: usize = 10;

pub async fn show(view: View) -> Result<Page, PageError> {
    let request = &view.request;
    let PolicyReport { queues, mut decisions } =
        view.read(|core, caller| core.policy_report(caller)).await?;
    decisions.reverse();
    let paging = Paging::by(request, "page", POLICIES_PER_PAGE);
    let body = html! {
        (heading("MRYARN, QKnober and FLEX", POLICIES, html! {}))
        @if queues.is_empty() {
            (card("none", "No queue has one of these as its ordering", html! {
                p.prose {
                    code { "mryarn" } " repays those who have lent, " code { "qknober" }
                    " has a knob between fairness and packing, and " code { "flex" }
                    " chooses among orderings. A queue names one in "
                    code { "yarn.scheduler.capacity.QUEUE.ordering-policy" } " or "
                    code { "<schedulingPolicy>" } "."
                }
                p.prose {
                    code { "spinnery simulate" }
                    " shows beforehand what each would do to your workload."
                }
            }))
        }
        @for (index, policy) in paging.slice(&queues).iter().enumerate() {
            (policy_card(&view, policy, short_ledger(&view, policy)))
            // A decision holds for the queues beneath too, so it follows the topmost.
            @if index == 0 && !decisions.is_empty() { (decisions_card(&view, &decisions)) }
        }
        (paging.links(request, queues.len(), &[]))
    };
    Ok(Page::new(POLICIES, POLICIES, body))
}

/// A policy's card with its whole ledger, for the queue's own page.
pub fn summary(view: &View, policy: &QueuePolicy) -> Markup {
    let paging = Paging::by(&view.request, "ledger", ROWS_PER_PAGE);
    let lines = html! {
        (ledger(view, paging.slice(&policy.ledger)))
        (paging.links(&view.request, policy.ledger.len(), &[]))
    };
    policy_card(view, policy, lines)
}

fn short_ledger(view: &View, policy: &QueuePolicy) -> Markup {
    let lines = &policy.ledger;
    html! {
        (ledger(view, &lines[..lines.len().min(MAX_SHORT_LEDGER_LINES)]))
        @if lines.len() > MAX_SHORT_LEDGER_LINES {
            p.note { a href=(queue_address(view, policy)) { "All " (count(lines.len())) " lines" } }
        }
    }
}

fn queue_address(view: &View, policy: &QueuePolicy) -> String {
    view.request
        .link_with("/cluster/scheduler", &[("queue", &policy.queue), ("label", &policy.label)])
}

fn policy_card(view: &View, policy: &QueuePolicy, ledger: Markup) -> Markup {
    let title = html! {
        a href=(queue_address(view, policy)) { (policy.queue) }
        small {
            @if !policy.label.is_empty() { "on nodes labelled " (policy.label) ", " }
            @if policy.is_lower_tier { "in the lower tier, " }
            "ordered by " (policy.ordering)
        }
    };
    let body = html! {
        div.tiles { (tiles(policy)) }
        (ledger)
        p.note { @for (name, value) in &policy.settings { span.tag { (name) " " (value) } } }
    };
    let kind = if policy.is_lower_tier { "lower-tier-policy" } else { "policy" };
    card(&format!("{kind}-{}-{}", policy.queue, policy.label), title, body)
}

fn tiles(policy: &QueuePolicy) -> Markup {
    let chosen = policy.active_candidate.as_deref();
    let parameter = |ordering: &str, name: &str| {
        let of_candidate =
            chosen.and_then(|candidate| candidate.strip_prefix(ordering)?.strip_prefix(':'));
        of_candidate.or(policy.settings.get(name).map(String::as_str))?.parse::<f64>().ok()
    };
    let knob = parameter("qknober", "knob");
    let safe_knob = policy.sharing_incentive_knob;
    html! {
        @if policy.ordering == "flex" {
            (tile("Runs now", chosen.unwrap_or(NONE), html! {
                p {
                    @if chosen.is_some() {
                        "It chooses again each epoch, while anyone waits"
                    } @else {
                        "It chooses once a request waits"
                    }
                }
            }))
        }
        @if let Some(loss) = policy.settings.get("max-loss").and_then(|value| value.parse().ok()) {
            (tile("Loss allowed", percent(loss), html! {
                p { "The fairness that efficiency may cost" }
            }))
        }
        @if let Some(gain) = policy.settings.get("min-gain").and_then(|value| value.parse().ok()) {
            (tile("Gain wanted", percent(gain), html! { p { "In efficiency, over drf" } }))
        }
        @if let Some(floor) = parameter("mryarn", "floor") {
            (tile("Floor", floor, html! {
                (unit_bar("used", floor, None))
                p { "Of its partition, kept by a borrower while it repays" }
            }))
        }
        @if let Some(knob) = knob {
            (tile("Knob", knob, html! {
                (unit_bar("used", knob, safe_knob))
                p {
                    "0 packs, 1 is DRF."
                    @if let Some(safe) = safe_knob {
                        (format!(" From {safe:.2} up, "))
                        "each is guaranteed what it would have alone."
                    }
                }
            }))
            (tile("Bound on unfairness", policy.theta.map_or(NONE.into(), percent), html! {
                p {
                    @if policy.theta.is_some() {
                        "Theta: the widest gap that can open between two weighted shares"
                    } @else {
                        "It is known while there is demand"
                    }
                }
            }))
        }
    }
}

/// A bar for a value from 0 to 1, with a mark to compare it with.
fn unit_bar(class: &str, value: f64, mark: Option<f64>) -> Markup {
    let layers =
        [("track", 1.0), (class, value)].into_iter().chain(mark.map(|mark| ("mark", mark)));
    bar(1.0, &layers.collect::<Vec<_>>())
}

fn ledger(view: &View, lines: &[LedgerLine]) -> Markup {
    let share = |share: Option<f64>| share.map_or(NONE.into(), percent);
    let rows = html! {
        @for line in lines {
            tr {
                th.clips scope="row" {
                    @if line.is_user {
                        (line.name)
                    } @else {
                        a href=(view.queue_address(&line.name)) { (line.name) }
                    }
                }
                td.wide.extra { (unit_bar("held", line.share, line.static_share)) }
                td.figure { (percent(line.share)) }
                td.figure.extra { (share(line.static_share)) }
                td.figure.extra { (share(line.guarantee)) }
                td.figure.extra { (format!("{:.1}", line.used)) }
                td.figure.extra { (format!("{:.1}", line.entitled)) }
                td { (balance(line)) }
            }
        }
    };
    let columns = [
        (if lines.iter().any(|line| line.is_user) { "User" } else { "Queue" }, ""),
        ("Of the cluster", "extra"),
        ("Share", "figure"),
        ("Alone", "figure extra"),
        ("Guarantee", "figure extra"),
        ("Used (U)", "figure extra"),
        ("Entitled (E)", "figure extra"),
        ("Ledger (U / E)", ""),
    ];
    html! {
        (table(&columns, rows, "Nobody has asked for anything yet."))
        @if !lines.is_empty() {
            (legend(&[("held", "Its dominant share now"), ("mark", "What it would have alone")]))
        }
    }
}

/// A badge that says whether a user or a queue has lent or borrowed.
pub fn balance(line: &LedgerLine) -> Markup {
    let (tone, balance) = match line.beta {
        ..0.995 => ("good", "has lent"),
        1.005.. => ("waits", "has borrowed"),
        _ => ("over", "even"),
    };
    html! { span.badge.(tone) { (format!("{:.2}", line.beta)) " " (balance) } }
}

/// The card of FLEX's decisions, which come with the latest first.
fn decisions_card(view: &View, decisions: &[FlexDecision]) -> Markup {
    let paging = Paging::by(&view.request, "decisions", DECISIONS_PER_PAGE);
    let shown = paging.slice(decisions);
    let mut candidates: Vec<&str> = Vec::new();
    for prediction in shown.iter().flat_map(|decision| &decision.predictions) {
        let candidate = prediction.candidate.as_str();
        candidates.extend((!candidates.contains(&candidate)).then_some(candidate));
    }
    let rows = html! {
        @for decision in shown {
            tr id={ @if decision.is_lower_tier { "lower-tier-" } "decision-" (decision.number) } {
                th scope="row" {
                    (local_time(Timestamp(decision.at_ms)))
                    small {
                        "No. " (count(decision.number)) ", " (decision.queue) " " (decision.label)
                        @if decision.is_lower_tier { " in the lower tier" }
                    }
                }
                td.chosen { (decision.chosen) }
                @for &candidate in &candidates {
                    td.figure.extra.chosen[candidate == decision.chosen] {
                        @for prediction in &decision.predictions {
                            @if prediction.candidate == candidate {
                                (percent(prediction.efficiency))
                                small { "loss " (percent(prediction.loss)) }
                            }
                        }
                    }
                }
            }
        }
    };
    let predicted = candidates.iter().map(|&candidate| (candidate, "figure extra"));
    let columns: Vec<_> = [("Decision", ""), ("Chosen", "")].into_iter().chain(predicted).collect();
    let title = html! {
        "FLEX's decisions"
        small { "with each candidate's predicted efficiency, and the worst user's loss" }
    };
    let body = html! {
        (table(&columns, rows, "There are no earlier ones."))
        (paging.links(&view.request, decisions.len(), &[]))
    };
    card("decisions", title, body)
}
