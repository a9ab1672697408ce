//! HTML components for the pages. A component that can appear or disappear between two refreshes
//! needs an id, by which the script matches it.

use std::fmt::Display;
use std::ops::Range;

use maud::{Markup, Render, html};
use spinnery_records::{ContainerUsage, ExitStatus};

use super::PageRequest;
use super::figures::{NONE, count, memory};

pub const ROWS_PER_PAGE: usize = 50;

/// A page's heading. `above` says what kind of thing the page is about, and `beside` holds states
/// and buttons.
pub fn heading(above: impl Render, title: impl Render, beside: Markup) -> Markup {
    html! {
        header #heading {
            div { p.kicker { (above) } h1 { (title) } }
            div.beside { (beside) }
        }
    }
}

pub fn card(id: &str, title: impl Render, body: Markup) -> Markup {
    html! { section.card id=(id) { h2 { (title) } (body) } }
}

/// A tile with one large value and an explanation beneath it.
pub fn tile(name: &str, figure: impl Render, beneath: Markup) -> Markup {
    html! { div.tile { h2 { (name) } p.big { (figure) } (beneath) } }
}

/// One term and its value in a description list (`dl`).
pub fn fact(name: &str, value: impl Render) -> Markup {
    html! { div { dt { (name) } dd { (value) } } }
}

/// A table, or the text `if_empty` if it has no rows. Each column has a name and its cells' CSS
/// classes: `figure` for numbers, and `extra` for what a narrow screen hides.
pub fn table(columns: &[(&str, &str)], rows: Markup, if_empty: &str) -> Markup {
    html! {
        @if rows.0.is_empty() {
            p.empty { (if_empty) }
        } @else {
            div.scrolls {
                table {
                    thead {
                        tr {
                            @for (name, class) in columns {
                                th class=(class) scope="col" { (name) }
                            }
                        }
                    }
                    tbody { (rows) }
                }
            }
        }
    }
}

/// A badge with a state's Hadoop name, coloured by its meaning.
pub fn badge(state: impl Display) -> Markup {
    let state = state.to_string();
    let tone = match state.as_str() {
        "RUNNING" | "FINISHING" => "busy",
        "SUCCEEDED" | "FINISHED" | "HEALTHY" | "ACTIVE" => "good",
        "FAILED" | "LOST" | "UNHEALTHY" => "bad",
        "KILLED" | "ENDED" | "COMPLETE" | "DECOMMISSIONED" | "SHUTDOWN" | "REBOOTED" => "over",
        _ => "waits",
    };
    html! { span.badge.(tone) { (state) } }
}

/// A badge that says how a container ended.
pub fn exit_badge(status: ExitStatus) -> Markup {
    let (tone, meaning) = match status {
        ExitStatus::SUCCESS => ("good", "succeeded"),
        ExitStatus::UNSET | ExitStatus(-1) => ("bad", "did not start"),
        ExitStatus::ABORTED => ("over", "released or lost"),
        ExitStatus::DISKS_FAILED => ("bad", "disks failed"),
        ExitStatus::PREEMPTED | ExitStatus::KILLED_BY_CONTAINER_SCHEDULER => ("waits", "preempted"),
        ExitStatus::EXCEEDED_VIRTUAL_MEMORY => ("bad", "over its virtual memory"),
        ExitStatus::EXCEEDED_PHYSICAL_MEMORY => ("bad", "over its memory"),
        ExitStatus::KILLED_BY_AM => ("over", "stopped by its ApplicationMaster"),
        ExitStatus::KILLED_BY_RESOURCE_MANAGER => ("over", "stopped by the cluster"),
        ExitStatus::KILLED_AFTER_APPLICATION_ENDED => ("over", "ended with its application"),
        ExitStatus::EXCESS_LOGS => ("bad", "too many logs"),
        _ => ("bad", "failed"),
    };
    html! { span.badge.(tone) { (meaning) " (" (status) ")" } }
}

/// A badge for a lower-tier container that its node has evicted. Its status is also that of a
/// preemption, so [`exit_badge`] cannot tell.
pub fn eviction_badge(status: ExitStatus) -> Markup {
    html! { span.badge.waits { "evicted (" (status) ")" } }
}

/// A horizontal bar of layers that all start at the left, each with its CSS class and its part of
/// `whole`. The class `mark` draws a line. The bar is hidden from screen readers, so its values
/// must also appear as text.
pub fn bar(whole: f64, layers: &[(&str, f64)]) -> Markup {
    let length = |part: f64| {
        format!("{:.1}%", if whole > 0.0 { (part / whole).clamp(0.0, 1.0) * 100.0 } else { 0.0 })
    };
    html! {
        svg.bar aria-hidden="true" {
            @for &(class, part) in layers {
                @if class == "mark" {
                    line.mark x1=(length(part)) x2=(length(part)) y1="0" y2="100%" {}
                } @else {
                    rect class=(class) y="20%" width=(length(part)) height="60%" rx="3" {}
                }
            }
        }
    }
}

/// A bar of what is granted in each tier, and really used, against a capacity. The lower tier can
/// take the total beyond the capacity. The bar then spans the total, with a line at the capacity.
pub fn capacity_bar(capacity: f64, guaranteed: f64, lower_tier: f64, used: f64) -> Markup {
    let total = guaranteed + lower_tier;
    let mut layers = vec![("track", capacity)];
    if lower_tier > 0.0 {
        layers.push(("lower", total));
    }
    layers.extend([("held", guaranteed), ("used", used)]);
    if lower_tier > 0.0 && total > capacity {
        layers.push(("mark", capacity));
    }
    bar(capacity.max(total), &layers)
}

/// The legend of a bar or a chart: each layer's CSS class and meaning.
pub fn legend(layers: &[(&str, &str)]) -> Markup {
    html! { p.legend { @for (class, meaning) in layers { span { i class=(class) {} (meaning) } } } }
}

/// A gauge of a container's used memory against its requested memory.
pub fn memory_use(asked_mb: u64, measured: Option<ContainerUsage>) -> Markup {
    let Some(ContainerUsage { memory_mb, peak_memory_mb, .. }) = measured else {
        return html! { span.quiet { "not measured" } };
    };
    let whole = asked_mb as f64;
    let layers = [("held", whole), ("used", memory_mb as f64), ("mark", peak_memory_mb as f64)];
    html! {
        div.gauge {
            (bar(whole, &layers))
            span {
                (memory(memory_mb))
                span.quiet.extra { ", peak " (memory(peak_memory_mb)) }
                span.quiet.instead { " of " (memory(asked_mb)) }
            }
        }
    }
}

/// The cores that a container uses.
pub fn cores(measured: Option<ContainerUsage>) -> String {
    measured.map_or(NONE.into(), |usage| format!("{:.2}", usage.cores))
}

/// Tabs that link to the views of one page. Each has its name, its address, and whether it is the
/// current one.
pub fn tabs(label: &str, tabs: impl IntoIterator<Item = (Markup, String, bool)>) -> Markup {
    html! {
        nav.tabs aria-label=(label) {
            @for (name, address, is_shown) in tabs {
                a href=(address) aria-current=[is_shown.then_some("true")] { (name) }
            }
        }
    }
}

/// The page of a long list that a request asks for.
#[derive(Clone, Copy)]
pub struct Paging {
    /// The query parameter that holds the page's number.
    parameter: &'static str,
    /// The page's number, counted from 1.
    number: usize,
    size: usize,
}

impl Paging {
    /// Paging by the parameter `page`, with the usual number of rows.
    pub fn of(request: &PageRequest) -> Self {
        Paging::by(request, "page", ROWS_PER_PAGE)
    }

    /// Paging by this parameter, with `size` rows on a page.
    pub fn by(request: &PageRequest, parameter: &'static str, size: usize) -> Self {
        let number = request.get(parameter).and_then(|text| text.parse::<u32>().ok());
        Paging { parameter, number: number.unwrap_or(1).max(1) as usize, size }
    }

    fn rows(self) -> Range<usize> {
        (self.number - 1) * self.size..self.number * self.size
    }

    /// How many entries must be found to fill this page, and to know whether another follows.
    pub fn rows_needed(self) -> usize {
        self.rows().end + 1
    }

    /// This page's part of the entries that were found.
    pub fn slice<T>(self, found: &[T]) -> &[T] {
        let Range { start, end } = self.rows();
        &found[start.min(found.len())..end.min(found.len())]
    }

    /// The links to the first, previous and next page. `found` is the number of entries found, and
    /// `extra_parameters` are added to the links to every page but the first.
    pub fn links(
        self,
        request: &PageRequest,
        found: usize,
        extra_parameters: &[(&str, &str)],
    ) -> Markup {
        let Range { start, end } = self.rows();
        let link = |number: usize| {
            let text = number.to_string();
            let changes = extra_parameters.iter().copied().chain([(self.parameter, text.as_str())]);
            let changes = changes.map(|(name, value)| (name, if number == 1 { "" } else { value }));
            request.changed(&changes.collect::<Vec<_>>())
        };
        html! {
            @if start > 0 || found > end {
                nav.pager aria-label="Pages of the list" {
                    @if found > start {
                        span { "Rows " (count(start + 1)) "–" (count(end.min(found))) }
                    }
                    @if self.number > 2 { a.button href=(link(1)) { "First" } }
                    @if start > 0 {
                        a.button rel="prev" href=(link(self.number - 1)) { "Previous" }
                    }
                    @if found > end { a.button rel="next" href=(link(self.number + 1)) { "Next" } }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_cover_a_list_once_and_say_whether_more_follow() {
        let list: Vec<usize> = (0..100).collect();
        let page = |query: &str| {
            let request = PageRequest::at(&format!("/list?{query}").parse().unwrap()).unwrap();
            let paging = Paging::of(&request);
            let found = &list[..paging.rows_needed().min(list.len())];
            (paging.slice(found), paging.links(&request, found.len(), &[]).0.contains("Next"))
        };
        for first in ["", "page=0", "page=-1", "page=x", "page=99999999999999999999"] {
            assert_eq!(page(first), (&list[..50], true), "{first}");
        }
        assert_eq!(page("page=2"), (&list[50..], false));
        assert_eq!(page("page=4294967295"), (&[][..], false));
    }

    #[test]
    fn a_bar_shows_where_the_capacity_ends_if_more_is_granted() {
        let beyond = capacity_bar(8.0, 6.0, 4.0, 1.0).0;
        assert!(beyond.contains(r#"class="lower" y="20%" width="100.0%""#), "{beyond}");
        assert!(beyond.contains(r#"class="held" y="20%" width="60.0%""#), "{beyond}");
        assert!(beyond.contains(r#"x1="80.0%""#), "{beyond}");
        assert!(!capacity_bar(8.0, 6.0, 2.0, 1.0).0.contains("mark"));
    }

    #[test]
    fn a_bar_stays_within_its_ends() {
        assert!(bar(0.0, &[("held", 5.0)]).0.contains(r#"width="0.0%""#));
        assert!(bar(2.0, &[("held", 5.0)]).0.contains(r#"width="100.0%""#));
    }
}
