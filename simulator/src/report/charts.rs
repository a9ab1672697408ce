//! The report's charts: allocation, real use and borrowing over time, and efficiency against
//! fairness.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::plot::{Axis, Plot};
use super::{counted, percent};
use crate::{Millis, Outcome, Period, UsePeriod};

/// The number of colours. Any further queues are drawn as one grey series.
const COLOURS: usize = 8;
const LINE_HEIGHT: f64 = 15.0;
const LETTER_WIDTH: f64 = 6.8;

/// The scales and colours of the charts over time, which are the same for every policy.
pub struct Timelines {
    /// Indexes of the queues that have a colour of their own. Every outcome has the same queues.
    coloured: Vec<usize>,
    time: Axis,
    /// Percentages of the cluster, which go beyond 100 under reclamation.
    share: Axis,
    balance: Axis,
    /// The unit of the `balance` axis.
    unit: TimeUnit,
}

/// A unit of time for an axis or a table.
#[derive(Clone, Copy)]
pub struct TimeUnit {
    pub name: &'static str,
    pub seconds: f64,
}

/// One series of a chart: a queue, or the sum of the queues that have no colour of their own.
pub struct Series {
    pub name: String,
    pub class: String,
    periods: Vec<Period>,
}

impl Series {
    /// The running total of what was borrowed minus what was lent, as pairs of a time in seconds
    /// and cluster-seconds.
    fn balances(&self) -> impl Iterator<Item = (f64, f64)> {
        let running = self.periods.iter().scan(0.0, |balance, period| {
            *balance += (period.borrowed - period.lent) * period.seconds();
            Some((period.end.seconds(), *balance))
        });
        [(0.0, 0.0)].into_iter().chain(running)
    }
}

impl Timelines {
    pub fn of(outcomes: &[Outcome]) -> Self {
        let queues = outcomes.first().map_or(&[][..], |first| &first.queues);
        let mut coloured: Vec<usize> = (0..queues.len()).collect();
        coloured.sort_by(|&a, &b| queues[b].used_cluster_s.total_cmp(&queues[a].used_cluster_s));
        coloured.truncate(COLOURS);
        coloured.sort_unstable();
        let end = outcomes.iter().map(|outcome| outcome.makespan).max().unwrap_or(Millis(0));
        let time = Axis::time(end);
        let unit = TimeUnit { name: "seconds", seconds: 1.0 };
        let periods = outcomes.iter().flat_map(|outcome| &outcome.use_timeline);
        let allocations =
            periods.flat_map(|period| [period.memory_allocated, period.vcores_allocated]);
        let share = Axis::numbers(0.0, 100.0 * allocations.fold(1.0, f64::max), "%");
        let mut timelines = Timelines { coloured, share, balance: time.clone(), time, unit };

        let all_series: Vec<Series> =
            outcomes.iter().flat_map(|outcome| timelines.all_series(outcome)).collect();
        let balances = all_series.iter().flat_map(Series::balances).map(|(_, balance)| balance);
        let (low, high) = balances
            .fold((-1f64, 1f64), |(low, high), balance| (low.min(balance), high.max(balance)));
        let unit = match high.max(-low) {
            ..180.0 => unit,
            ..10_800.0 => TimeUnit { name: "minutes", seconds: 60.0 },
            _ => TimeUnit { name: "hours", seconds: 3600.0 },
        };
        timelines.balance = Axis::numbers(low / unit.seconds, high / unit.seconds, "");
        timelines.unit = unit;
        timelines
    }

    pub fn unit(&self) -> TimeUnit {
        self.unit
    }

    /// The CSS class that colours the queue with this index.
    pub fn class_of(&self, queue: usize) -> String {
        self.coloured.binary_search(&queue).map_or("rest".to_owned(), |colour| format!("c{colour}"))
    }

    pub fn all_series(&self, outcome: &Outcome) -> Vec<Series> {
        let mut all_series = Vec::new();
        let mut rest = None;
        for (index, queue) in outcome.queues.iter().enumerate() {
            let series = |name| Series {
                name,
                class: self.class_of(index),
                periods: queue.timeline.clone(),
            };
            match &mut rest {
                _ if self.coloured.contains(&index) => {
                    all_series.push(series(queue.path.to_string()))
                }
                None => {
                    rest = Some(series(counted(
                        (outcome.queues.len() - COLOURS) as u64,
                        "other queue",
                    )))
                }
                Some(rest) => {
                    for (sum, period) in rest.periods.iter_mut().zip(&queue.timeline) {
                        sum.held += period.held;
                        sum.borrowed += period.borrowed;
                        sum.lent += period.lent;
                    }
                }
            }
        }
        all_series.extend(rest);
        all_series
    }

    fn plot(&self, y: Axis) -> Plot {
        Plot { width: 540.0, height: 230.0, x: self.time.clone(), y }
    }

    /// A stacked area chart of each queue's share of the cluster.
    pub fn allocation(&self, all_series: &[Series]) -> Markup {
        let plot = self.plot(self.share.clone());
        let mut tops = vec![0.0; all_series.first().map_or(0, |series| series.periods.len())];
        let mut outline = |series: &Series| {
            let mut points = vec![(0.0, 0.0)];
            for (top, period) in tops.iter_mut().zip(&series.periods) {
                *top += period.held * 100.0;
                points.extend([period.start, period.end].map(|time| (time.seconds(), *top)));
            }
            points.extend(series.periods.last().map(|last| (last.end.seconds(), 0.0)));
            plot.path(points)
        };
        // Each area extends down to the axis, so the highest is drawn first.
        let outlines: Vec<String> = all_series.iter().map(&mut outline).collect();
        let marks = html! {
            @for (series, outline) in all_series.iter().zip(outlines).rev() {
                path class={ "area " (series.class) } d=(outline) { title { (series.name) } }
            }
        };
        plot.draw("Each queue's share of the cluster over time", marks)
    }

    /// An area chart of one resource's real use, in front of its allocation.
    pub fn real_use(
        &self,
        periods: &[UsePeriod],
        allocated: fn(&UsePeriod) -> f64,
        used: fn(&UsePeriod) -> f64,
    ) -> Markup {
        let plot = self.plot(self.share.clone());
        let end = periods.last().map_or(0.0, |last| last.end.seconds());
        let outline = |figure: fn(&UsePeriod) -> f64| {
            let corners = periods.iter().flat_map(|period| {
                [period.start, period.end].map(|time| (time.seconds(), figure(period) * 100.0))
            });
            plot.path([(0.0, 0.0)].into_iter().chain(corners).chain([(end, 0.0)]))
        };
        let marks = html! {
            path.area.allocated d=(outline(allocated)) { title { "Allocated" } }
            path.area.used d=(outline(used)) { title { "Really used" } }
            path.capacity d=(plot.path([(0.0, 100.0), (end, 100.0)])) { title { "The whole cluster" } }
        };
        plot.draw("Real use and allocation over time", marks)
    }

    /// A line chart of what each queue has borrowed minus what it has lent.
    pub fn balances(&self, all_series: &[Series]) -> Markup {
        let plot = self.plot(self.balance.clone());
        let marks = html! {
            @for series in all_series {
                @let points = series.balances().map(|(time, balance)| (time, balance / self.unit.seconds));
                path class={ "line " (series.class) } d=(plot.path(points)) { title { (series.name) } }
            }
        };
        plot.draw("What each queue has borrowed, less what it has lent", marks)
    }
}

/// A scatter plot with a dot for each policy. Policies that would overlap share a dot.
pub fn efficiency_against_fairness(outcomes: &[Outcome]) -> Markup {
    let efficiencies = || outcomes.iter().map(|outcome| outcome.efficiency * 100.0);
    let high = efficiencies().fold(0.0, f64::max);
    let low = efficiencies().fold(high, f64::min);
    let margin = ((high - low) * 0.12).max(1.0);
    // Only reclamation allocates more than the whole cluster.
    let top = if high > 100.001 { high + margin } else { (high + margin).min(100.0) };
    let worst = outcomes.iter().map(|outcome| outcome.fairness_loss).fold(0.04, f64::max);
    let plot = Plot {
        width: 1100.0,
        height: 300.0,
        x: Axis::numbers(0.0, (worst * 1.1).min(1.0), ""),
        y: Axis::numbers((low - margin).max(0.0), top, "%"),
    };
    let place = |outcome: &Outcome| plot.place(outcome.fairness_loss, outcome.efficiency * 100.0);
    let mut dots: BTreeMap<(i64, i64), Vec<&Outcome>> = BTreeMap::new();
    for outcome in outcomes {
        let (x, y) = place(outcome);
        dots.entry(((y / 3.0) as i64, (x / 3.0) as i64)).or_default().push(outcome);
    }
    let mut labels = Labels {
        max_x: plot.width,
        max_y: plot.height - 2.0 * LINE_HEIGHT,
        taken: outcomes
            .iter()
            .map(place)
            .map(|(x, y)| Extent { left: x - 6.0, right: x + 6.0, y })
            .collect(),
    };
    let marks = html! {
        @for coinciding in dots.values() {
            @let first = coinciding[0];
            @let (x, y) = place(first);
            @let names = coinciding.iter().map(|outcome| &*outcome.policy).collect::<Vec<_>>().join(", ");
            @let Label { x: label_x, y: label_y, anchor, .. } = labels.place(x, y, &names);
            @if label_y != y {
                line.leader x1=(x) y1=(y) x2=(label_x) y2=(label_y) {}
            }
            circle.dot cx=(x) cy=(y) r="5.5" {
                title { (names) ": efficiency " (percent(first.efficiency)) ", loss " (format!("{:.3}", first.fairness_loss)) }
            }
            text.label x=(label_x) y=(label_y) dy="4" text-anchor=(anchor) { (names) }
        }
    };
    plot.draw("Each policy's efficiency against its fairness loss", marks)
}

/// The layout of a scatter plot's labels, which keeps them off each other and off the dots.
struct Labels {
    max_x: f64,
    max_y: f64,
    taken: Vec<Extent>,
}

/// A box that is one line high, and centred vertically on `y`.
#[derive(Clone, Copy)]
struct Extent {
    left: f64,
    right: f64,
    y: f64,
}

/// The position of a label, with its SVG `text-anchor`.
struct Label {
    x: f64,
    y: f64,
    anchor: &'static str,
    extent: Extent,
}

impl Labels {
    /// Takes the nearest free position beside the dot at `x` and `y`.
    fn place(&mut self, x: f64, y: f64, text: &str) -> Label {
        let width = text.len() as f64 * LETTER_WIDTH;
        let on_right = |y| {
            let x = x + 10.0;
            Label { x, y, anchor: "start", extent: Extent { left: x, right: x + width, y } }
        };
        let on_left = |y| {
            let x = x - 10.0;
            Label { x, y, anchor: "end", extent: Extent { left: x - width, right: x, y } }
        };
        let lines =
            (0..16).flat_map(|line| [-line, line]).map(|line| y + f64::from(line) * LINE_HEIGHT);
        let mut candidates = lines.flat_map(|y| [on_right(y), on_left(y)]);
        let label = candidates.find(|label| self.is_free(label.extent)).unwrap_or(on_right(y));
        self.taken.push(label.extent);
        label
    }

    fn is_free(&self, Extent { left, right, y }: Extent) -> bool {
        let is_inside = left > 56.0 && right < self.max_x && (8.0..self.max_y).contains(&y);
        let overlaps = |other: &Extent| {
            left < other.right && other.left < right && (other.y - y).abs() < LINE_HEIGHT - 1.0
        };
        is_inside && !self.taken.iter().any(overlaps)
    }
}
