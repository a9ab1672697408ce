//! The chart of one resource over time. The drawing stretches to any width, and its text keeps its
//! size.

use std::fmt::Write;

use maud::{Markup, html};
use spinnery_records::{Resources, Timestamp};
use spinnery_web::pages::figures::amount;

use crate::history::{Levels, Sample};

/// Demand can be any number of times the cluster, and would flatten all else.
const MAX_TIMES_CAPACITY: f64 = 1.5;
const GRID_STEPS: u64 = 4;
/// The width and the height of the drawing's own grid.
const SIDE: f64 = 1000.0;

/// Draws `samples`, which has the oldest first. `kind` is the index of memory or of vcores.
pub fn draw(samples: &[Sample], kind: usize, now: Timestamp) -> Markup {
    let age = |sample: &Sample| now.since(sample.at).as_secs_f64() / 60.0;
    let oldest = samples.first().map_or(0.0, age);
    // It widens with the history, and each quarter of it is whole minutes.
    let minutes = 4 * ((oldest / 4.0).round() as u64).max(1);
    let height = |levels: Levels| {
        let demand = (levels.granted() + levels.wanted).min(levels.capacity * MAX_TIMES_CAPACITY);
        demand.max(levels.capacity).max(levels.granted())
    };
    let highest = samples.iter().map(|sample| height(sample.levels[kind])).fold(0.0, f64::max);
    let step = grid_step(highest, kind);
    let steps = (highest / step as f64).ceil().max(1.0) as u64;
    let line = |level: fn(Levels) -> f64| {
        path(samples.iter().map(|sample| {
            let across = (1.0 - age(sample) / minutes as f64).max(0.0);
            let up = (level(sample.levels[kind]) / (step * steps) as f64).min(1.0);
            ((across * SIDE) as u32, ((1.0 - up) * SIDE).round() as u32)
        }))
    };
    let start = ((1.0 - oldest / minutes as f64).max(0.0) * SIDE) as u32;
    let area = |level: fn(Levels) -> f64| format!("{}V{SIDE}H{start}Z", line(level));
    html! {
        svg.chart role="img" aria-label={ "The last " (minutes) " minutes" } {
            @for number in 0..=steps {
                @let y = format!("{}%", 100 - 100 * number / steps);
                line x1="0" x2="100%" y1=(y) y2=(y) {}
                text x="-8" y=(y) dy="4" text-anchor="end" { (amount(kind, number * step)) }
            }
            @for quarter in 0..=4 {
                text x={ (25 * quarter) "%" } y="100%" dy="18" text-anchor="middle" {
                    @if quarter == 4 { "now" } @else { "−" (minutes * (4 - quarter) / 4) " min" }
                }
            }
            svg viewBox={ "0 0 " (SIDE) " " (SIDE) } preserveAspectRatio="none" {
                path.wanted d=(area(|levels| levels.granted() + levels.wanted)) {}
                @if samples.iter().any(|sample| sample.levels[kind].lower_tier > 0.0) {
                    path.lower d=(area(|levels| levels.granted())) {}
                }
                path.held d=(area(|levels| levels.held)) {}
                path.used d=(area(|levels| levels.used)) {}
                path.limit d=(line(|levels| levels.capacity)) {}
            }
        }
    }
}

/// The smallest round amount of which a few reach `highest`. For memory that is a power of two.
fn grid_step(highest: f64, kind: usize) -> u64 {
    let least = ((highest / GRID_STEPS as f64).ceil() as u64).clamp(1, 1 << 50);
    if kind == Resources::MEMORY {
        return least.next_power_of_two();
    }
    let power = 10u64.pow(least.ilog10());
    [1, 2, 5]
        .map(|digit| digit * power)
        .into_iter()
        .find(|&step| step >= least)
        .unwrap_or(10 * power)
}

/// Each level holds until the next sample, so a level that stays adds nothing.
fn path(points: impl Iterator<Item = (u32, u32)>) -> String {
    let mut path = String::new();
    let mut level = None;
    for (x, y) in points {
        let _ = match level.replace(y) {
            None => write!(path, "M{x} {y}"),
            Some(last) if last == y => Ok(()),
            Some(_) => write!(path, "H{x}V{y}"),
        };
    }
    format!("{path}H{SIDE}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_demand_leaves_the_scale_at_the_cluster() {
        let levels = Levels { capacity: 8.0, held: 4.0, wanted: 1e15, ..Default::default() };
        let sample = |at| Sample { at: Timestamp(at), levels: [levels; 2] };
        let chart = draw(&[sample(0), sample(120_000)], Resources::VCORES, Timestamp(120_000)).0;
        assert!(chart.contains(">15</text>") && !chart.contains(">20</text>"), "{chart}");
        assert!(chart.contains(r#"class="held" d="M500 733H1000V1000H500Z""#), "{chart}");
    }

    #[test]
    fn the_scale_reaches_a_lower_tier_beyond_the_capacity() {
        let levels = Levels { capacity: 8.0, held: 8.0, lower_tier: 12.0, ..Default::default() };
        let sample = Sample { at: Timestamp(0), levels: [levels; 2] };
        let chart = draw(&[sample], Resources::VCORES, Timestamp(0)).0;
        assert!(chart.contains(">20</text>"), "{chart}");
        assert!(chart.contains(r#"class="lower" d="M1000 0H1000"#), "{chart}");
    }

    #[test]
    fn a_cluster_without_nodes_has_a_chart_too() {
        let empty = Sample { at: Timestamp(0), levels: Default::default() };
        let chart = draw(&[empty], Resources::MEMORY, Timestamp(0)).0;
        assert!(chart.contains(r#"d="M1000 1000H1000""#), "{chart}");
    }
}
