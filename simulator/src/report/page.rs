//! The HTML report: one file that loads nothing else and has no script.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::charts::{Timelines, efficiency_against_fairness};
use super::table::{Column, columns};
use super::{grouped, percent, summary};
use crate::{Outcome, Scenario};

const MAX_QUEUE_ROWS: usize = 40;
const MAX_UNFINISHED_SHOWN: usize = 10;

/// Renders the HTML report.
pub fn page(scenario: &Scenario, outcomes: &[Outcome]) -> String {
    let timelines = Timelines::of(outcomes);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (scenario.name) " · Spinnery simulation" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    p.kicker { "Spinnery simulation" }
                    h1 { (scenario.name) }
                    p.quiet { (summary(scenario)) "." }
                }
                section {
                    h2 { "Results" }
                    (comparison(outcomes))
                    @for note in &scenario.notes { p.note { (note) } }
                }
                section {
                    h2 { "Efficiency against fairness" }
                    figure {
                        figcaption { "Mean allocation of the cluster" span { "higher is better" } }
                        .wide { (efficiency_against_fairness(outcomes)) }
                        figcaption.below { "Fairness loss" span { "lower is better" } }
                    }
                }
                @for (index, outcome) in outcomes.iter().enumerate() {
                    section id={ "policy-" (index) } { (policy(outcome, &timelines)) }
                }
                section { (glossary(outcomes)) }
            }
        }
    };
    page.into_string()
}

fn comparison(outcomes: &[Outcome]) -> Markup {
    let columns = columns(outcomes);
    let cell = |column: &Column, outcome| (column.cell)(outcome, &outcomes[0]);
    // A cell that prints the same as the best counts as best. If all do, none is highlighted.
    let best = |column: &&Column| {
        let sort_key = column.sort_key;
        let best =
            cell(column, outcomes.iter().min_by(|a, b| sort_key(a).total_cmp(&sort_key(b)))?);
        let is_worse = |text: String| text != best && !text.is_empty();
        outcomes.iter().any(|outcome| is_worse(cell(column, outcome))).then_some(best)
    };
    let bests: Vec<Option<String>> = columns.iter().map(best).collect();
    html! {
        .scrolls { table {
            thead { tr {
                th { "Policy" }
                @for column in &columns { th title=(column.meaning) { (column.heading) } }
            } }
            tbody {
                @for (index, outcome) in outcomes.iter().enumerate() {
                    tr {
                        th { a href={ "#policy-" (index) } { (outcome.policy) } }
                        @for (column, best) in columns.iter().zip(&bests) {
                            @let text = cell(column, outcome);
                            td.best[best.as_ref() == Some(&text)] { (text) }
                        }
                    }
                }
            }
        } }
    }
}

fn policy(outcome: &Outcome, timelines: &Timelines) -> Markup {
    let all_series = timelines.all_series(outcome);
    html! {
        h2 {
            (outcome.policy)
            span {
                "makespan " (outcome.makespan) " · efficiency " (percent(outcome.efficiency))
                " · fairness loss " (format!("{:.3}", outcome.fairness_loss))
            }
        }
        .pair {
            figure {
                figcaption { "Allocation" span { "share of the cluster" } }
                (timelines.allocation(&all_series))
            }
            figure {
                figcaption { "Borrowed (+) and lent (−) so far" span { "cluster-" (timelines.unit().name) } }
                (timelines.balances(&all_series))
            }
        }
        (queues(outcome, timelines))
        @if !outcome.use_timeline.is_empty() { (real_use(outcome, timelines)) }
        @for problem in outcome.unfinished.iter().take(MAX_UNFINISHED_SHOWN) {
            p.note.fault { (problem) }
        }
        @if let more @ 1.. = outcome.unfinished.len().saturating_sub(MAX_UNFINISHED_SHOWN) {
            p.note.fault { "And " (grouped(more as u64)) " more, which " code { "--json" } " lists." }
        }
    }
}

/// Charts of real use beside allocation.
fn real_use(outcome: &Outcome, timelines: &Timelines) -> Markup {
    let periods = &outcome.use_timeline;
    let legend = |allocated: f64, used: f64| {
        html! {
            span { i.allocated {} (percent(allocated)) " allocated" }
            span { i.used {} (percent(used)) " really used" }
        }
    };
    html! {
        .pair.real-use {
            figure {
                figcaption { "Vcores" (legend(outcome.vcore_utilization, outcome.vcore_use)) }
                (timelines.real_use(periods, |period| period.vcores_allocated, |period| period.vcores_used))
            }
            figure {
                figcaption { "Memory" (legend(outcome.memory_utilization, outcome.memory_use)) }
                (timelines.real_use(periods, |period| period.memory_allocated, |period| period.memory_used))
            }
        }
    }
}

/// A table of the busiest queues, which is also the charts' legend.
fn queues(outcome: &Outcome, timelines: &Timelines) -> Markup {
    let mut rows: Vec<_> = outcome.queues.iter().enumerate().collect();
    rows.sort_by(|(_, a), (_, b)| b.used_cluster_s.total_cmp(&a.used_cluster_s));
    rows.truncate(MAX_QUEUE_ROWS);
    rows.sort_by_key(|(index, _)| *index);
    let amount = |seconds: f64| format!("{:.1}", seconds / timelines.unit().seconds);
    html! {
        .scrolls { table {
            thead { tr {
                @for heading in ["Queue", "Static share", "Jobs", "Job wait", "Job time", "Held", "Borrowed", "Lent", "Fairness loss"] {
                    th { (heading) }
                }
            } }
            tbody {
                @for (index, queue) in rows {
                    tr {
                        th { i class=(timelines.class_of(index)) {} (*queue.path) }
                        td { (percent(queue.static_share)) }
                        td { (grouped(queue.jobs as u64)) }
                        td { (queue.job_wait.mean) }
                        td { (queue.job_time.mean) }
                        td { (amount(queue.used_cluster_s)) }
                        td { (amount(queue.borrowed_cluster_s)) }
                        td { (amount(queue.lent_cluster_s)) }
                        td { (format!("{:.3}", queue.fairness_loss)) }
                    }
                }
            }
        } }
        @if outcome.queues.len() > MAX_QUEUE_ROWS {
            p.quiet { "The busiest " (MAX_QUEUE_ROWS) " of " (grouped(outcome.queues.len() as u64)) " queues." }
        }
    }
}

fn glossary(outcomes: &[Outcome]) -> Markup {
    let others = [
        ("Share", "The mean of a queue's fractions of the memory and of the vcores"),
        (
            "Static share",
            "A queue's part of the cluster if every queue were busy. A best-effort queue has none",
        ),
        (
            "Held",
            "A queue's share, added up over time. A cluster-minute is the whole cluster for a minute",
        ),
        ("Borrowed", "What a queue held beyond its static share"),
        (
            "Lent",
            "What others held of a queue's static share. Every queue with unused share lends in proportion",
        ),
    ];
    let terms =
        columns(outcomes).into_iter().map(|column| (column.heading, column.meaning)).chain(others);
    html! {
        h2 { "Terms" }
        dl { @for (term, meaning) in terms { dt { (term) } dd { (meaning) "." } } }
    }
}
