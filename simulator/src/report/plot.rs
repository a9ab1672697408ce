//! The axes of a chart, and the conversion of values to SVG coordinates.

use std::fmt::Write;

use maud::{Markup, html};

use crate::Millis;

const MARGIN_LEFT: f64 = 52.0;
const MARGIN_RIGHT: f64 = 26.0;
const MARGIN_TOP: f64 = 12.0;
const MARGIN_BOTTOM: f64 = 26.0;

/// A linear scale with labelled ticks.
#[derive(Clone)]
pub struct Axis {
    low: f64,
    high: f64,
    ticks: Vec<(f64, String)>,
}

/// The frame of a chart: its size in pixels and its two axes.
pub struct Plot {
    pub width: f64,
    pub height: f64,
    pub x: Axis,
    pub y: Axis,
}

impl Axis {
    /// An axis from a round number at or below `low` to one at or above `high`, which must be the
    /// greater.
    pub fn numbers(low: f64, high: f64, unit: &str) -> Self {
        let least = (high - low) / 5.0;
        let power = 10f64.powf(least.log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|digit| digit * power);
        let step = steps.into_iter().find(|&step| step >= least * 0.999).unwrap_or(10.0 * power);
        let first = (low / step + 1e-6).floor() as i64;
        let last = (high / step - 1e-6).ceil() as i64;
        let decimals = (-step.log10().floor()).max(0.0) as usize;
        let values = (first..=last).map(|count| count as f64 * step);
        let label = |value: f64| format!("{value:.decimals$}{unit}").replace('-', "−");
        let ticks = values.map(|value| (value, label(value))).collect();
        Axis { low: first as f64 * step, high: last as f64 * step, ticks }
    }

    /// A time axis from 0 to `end`, with values in seconds.
    pub fn time(end: Millis) -> Self {
        const UNITS: [(&str, u64, &[u64]); 4] = [
            ("s", 1, &[1, 2, 5, 10, 15, 30]),
            ("min", 60, &[1, 2, 5, 10, 15, 20, 30]),
            ("h", 3600, &[1, 2, 3, 4, 6, 12]),
            ("d", 86_400, &[1, 2, 5, 10, 20, 50, 100]),
        ];
        let high = end.seconds().max(1.0);
        let mut steps = UNITS
            .iter()
            .flat_map(|&(name, unit, all)| all.iter().map(move |&step| (name, unit, step)));
        let fits = |&(_, unit, step): &(_, u64, u64)| (unit * step * 7) as f64 > high;
        let (name, unit, step) = steps.find(fits).unwrap_or(("d", 86_400, 200));
        let counts = (0..=high as u64 / unit).step_by(step as usize);
        let ticks =
            counts.map(|count| ((count * unit) as f64, format!("{count} {name}"))).collect();
        Axis { low: 0.0, high, ticks }
    }

    fn fraction(&self, value: f64) -> f64 {
        (value - self.low) / (self.high - self.low)
    }
}

impl Plot {
    /// The coordinates of a point, rounded to a tenth of a pixel to keep the file small.
    pub fn place(&self, x: f64, y: f64) -> (f64, f64) {
        let across = self.x.fraction(x) * (self.width - MARGIN_LEFT - MARGIN_RIGHT);
        let down = (1.0 - self.y.fraction(y)) * (self.height - MARGIN_TOP - MARGIN_BOTTOM);
        let tenths = |pixels: f64| (pixels * 10.0).round() / 10.0;
        (tenths(MARGIN_LEFT + across), tenths(MARGIN_TOP + down))
    }

    /// The `d` attribute of a path through the points, without those in the middle of a horizontal
    /// run.
    pub fn path(&self, points: impl IntoIterator<Item = (f64, f64)>) -> String {
        let mut pixels: Vec<(f64, f64)> = Vec::new();
        for place in points.into_iter().map(|(x, y)| self.place(x, y)) {
            if let [.., before, last] = pixels[..]
                && before.1 == last.1
                && last.1 == place.1
            {
                pixels.pop();
            }
            pixels.push(place);
        }
        let mut path = String::new();
        let mut last = None;
        for (x, y) in pixels {
            let _ = match last.replace((x, y)) {
                None => write!(path, "M{x} {y}"),
                Some((_, last_y)) if last_y == y => write!(path, "H{x}"),
                Some((last_x, _)) if last_x == x => write!(path, "V{y}"),
                Some(_) => write!(path, "L{x} {y}"),
            };
        }
        path
    }

    /// Draws the axes and the grid around `marks`.
    pub fn draw(&self, description: &str, marks: Markup) -> Markup {
        let (left, bottom) = self.place(self.x.low, self.y.low);
        let (right, _) = self.place(self.x.high, self.y.low);
        html! {
            svg viewBox={ "0 0 " (self.width) " " (self.height) } role="img" aria-label=(description) {
                @for (value, label) in &self.y.ticks {
                    @let (_, y) = self.place(self.x.low, *value);
                    line.grid.zero[*value == 0.0] x1=(left) x2=(right) y1=(y) y2=(y) {}
                    text.tick x=(left - 8.0) y=(y) dy="4" text-anchor="end" { (label) }
                }
                @for (value, label) in &self.x.ticks {
                    @let (x, _) = self.place(*value, self.y.low);
                    line.grid.zero x1=(x) x2=(x) y1=(bottom) y2=(bottom + 4.0) {}
                    text.tick x=(x) y=(bottom + 18.0) text-anchor="middle" { (label) }
                }
                (marks)
            }
        }
    }
}
