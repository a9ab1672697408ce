//! The three kinds of chart.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::plot::{Axis, Plot};
use super::{counted, percent};
use crate::{Millis, Outcome, Period};

/// How many colours there are. Further queues are drawn as one, in grey.
const COLOURS: usize = 8;
const LINE_HEIGHT: f64 = 15.0;
const LETTER_WIDTH: f64 = 6.8;

/// The charts over time, which have the same scales and colours under every policy.
pub struct Timelines {
    /// Indexes of the queues that have a colour of their own. Every outcome has the same queues.
    coloured: Vec<usize>,
    time: Axis,
    balance: Axis,
    /// The unit of `balance`: its name, and its length in seconds.
    unit: (&'static str, f64),
}

/// A queue, or all the small ones.
pub struct Series {
    pub name: String,
    pub class: String,
    periods: Vec<Period>,
}

impl Series {
    /// What it has borrowed less what it has lent, in cluster-seconds, as time goes on.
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
        let mut timelines = Timelines { coloured, balance: time.clone(), time, unit: ("", 1.0) };

        let all_series: Vec<Series> =
            outcomes.iter().flat_map(|outcome| timelines.all_series(outcome)).collect();
        let balances = all_series.iter().flat_map(Series::balances).map(|(_, balance)| balance);
        let (low, high) = balances
            .fold((-1f64, 1f64), |(low, high), balance| (low.min(balance), high.max(balance)));
        let (name, unit) = match high.max(-low) {
            ..180.0 => ("seconds", 1.0),
            ..10_800.0 => ("minutes", 60.0),
            _ => ("hours", 3600.0),
        };
        (timelines.balance, timelines.unit) =
            (Axis::numbers(low / unit, high / unit, ""), (name, unit));
        timelines
    }

    pub fn unit(&self) -> (&'static str, f64) {
        self.unit
    }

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

    pub fn allocation(&self, all_series: &[Series]) -> Markup {
        let plot = self.plot(Axis::numbers(0.0, 100.0, "%"));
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
        // Each reaches down to the axis, and so the highest is drawn first.
        let outlines: Vec<String> = all_series.iter().map(&mut outline).collect();
        let marks = html! {
            @for (series, outline) in all_series.iter().zip(outlines).rev() {
                path class={ "area " (series.class) } d=(outline) { title { (series.name) } }
            }
        };
        plot.draw("Each queue's share of the cluster over time", marks)
    }

    pub fn balances(&self, all_series: &[Series]) -> Markup {
        let plot = self.plot(self.balance.clone());
        let marks = html! {
            @for series in all_series {
                @let points = series.balances().map(|(time, balance)| (time, balance / self.unit.1));
                path class={ "line " (series.class) } d=(plot.path(points)) { title { (series.name) } }
            }
        };
        plot.draw("What each queue has borrowed, less what it has lent", marks)
    }
}

/// A dot for each policy, or for several that come to the same place.
pub fn efficiency_against_fairness(outcomes: &[Outcome]) -> Markup {
    let efficiencies = || outcomes.iter().map(|outcome| outcome.efficiency * 100.0);
    let low = efficiencies().fold(100.0, f64::min);
    let high = efficiencies().fold(0.0, f64::max);
    let margin = ((high - low) * 0.12).max(1.0);
    let worst = outcomes.iter().map(|outcome| outcome.fairness_loss).fold(0.04, f64::max);
    let plot = Plot {
        width: 1100.0,
        height: 300.0,
        x: Axis::numbers(0.0, (worst * 1.1).min(1.0), ""),
        y: Axis::numbers((low - margin).max(0.0), (high + margin).min(100.0), "%"),
    };
    let place = |outcome: &Outcome| plot.place(outcome.fairness_loss, outcome.efficiency * 100.0);
    let mut dots: BTreeMap<(i64, i64), Vec<&Outcome>> = BTreeMap::new();
    for outcome in outcomes {
        let (x, y) = place(outcome);
        dots.entry(((y / 3.0) as i64, (x / 3.0) as i64)).or_default().push(outcome);
    }
    let mut labels = Labels {
        bounds: (plot.width, plot.height - 2.0 * LINE_HEIGHT),
        taken: outcomes.iter().map(place).map(|(x, y)| (x - 6.0, x + 6.0, y)).collect(),
    };
    let marks = html! {
        @for coinciding in dots.values() {
            @let (first, (x, y)) = (coinciding[0], place(coinciding[0]));
            @let names = coinciding.iter().map(|outcome| &*outcome.policy).collect::<Vec<_>>().join(", ");
            @let (label_x, label_y, anchor) = labels.place(x, y, &names);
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

/// Keeps labels off each other, and off the dots.
struct Labels {
    bounds: (f64, f64),
    /// Each is a line's height: its left, its right and its middle.
    taken: Vec<(f64, f64, f64)>,
}

impl Labels {
    fn place(&mut self, x: f64, y: f64, text: &str) -> (f64, f64, &'static str) {
        let width = text.len() as f64 * LETTER_WIDTH;
        let right = (x + 10.0, (x + 10.0, x + 10.0 + width), "start");
        let left = (x - 10.0, (x - 10.0 - width, x - 10.0), "end");
        let lines =
            (0..16).flat_map(|line| [-line, line]).map(|line| y + f64::from(line) * LINE_HEIGHT);
        let mut places = lines.flat_map(|y| [(right, y), (left, y)]);
        let is_free = |&((_, (from, to), _), y): &((f64, (f64, f64), &str), f64)| {
            let is_inside = from > 56.0 && to < self.bounds.0 && (8.0..self.bounds.1).contains(&y);
            let overlaps = |&(start, end, middle): &(f64, f64, f64)| {
                from < end && start < to && (middle - y).abs() < LINE_HEIGHT - 1.0
            };
            is_inside && !self.taken.iter().any(overlaps)
        };
        let ((x, (from, to), anchor), y) = places.find(is_free).unwrap_or((right, y));
        self.taken.push((from, to, y));
        (x, y, anchor)
    }
}
