//! The chart of a benchmark: Spinnery's advantage in each metric, as bars on a logarithmic scale
//! with a mark at each target.

use maud::html;

use crate::report::{Report, rounded};

const WIDTH: f64 = 680.0;
const LEFT: f64 = 130.0;
const RIGHT_MARGIN: f64 = 70.0;
const TOP: f64 = 44.0;
const ROW: f64 = 28.0;

/// Renders the metrics that have both an advantage and a target, as SVG.
pub fn draw(report: &Report) -> String {
    let bars = report
        .metrics
        .iter()
        .filter_map(|metric| Some((&metric.name, metric.advantage()?, metric.target?)));
    let bars = Vec::from_iter(bars);
    let longest = bars.iter().map(|&(_, advantage, target)| advantage.max(target));
    let decades = longest.map(|times| times.log10().ceil()).fold(1.0, f64::max);
    let x = |times: f64| {
        (LEFT + (WIDTH - LEFT - RIGHT_MARGIN) * times.max(1.0).log10() / decades).round()
    };
    let bottom = TOP + ROW * bars.len() as f64;
    let picture = html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox={"0 0 " (WIDTH) " " (bottom + 28.0)}
            font-family="sans-serif" font-size="13" fill="#222" {
            rect width="100%" height="100%" fill="#fff" {}
            text x=(LEFT) y="24" font-weight="bold" {
                "Times better than Apache YARN 3.5.0. The marks are the targets."
            }
            @for times in (0..=decades as i32).map(|power| 10_f64.powi(power)) {
                path d={"M" (x(times)) " " (TOP) "V" (bottom)} stroke="#ccc" {}
                text x=(x(times)) y=(bottom + 18.0) text-anchor="middle" { (times) "×" }
            }
            @for (row, &(name, advantage, target)) in bars.iter().enumerate() {
                @let y = TOP + ROW * row as f64;
                @let colour = if advantage >= target { "#2a7f62" } else { "#c9862b" };
                text x=(LEFT - 8.0) y=(y + 18.0) text-anchor="end" { (name) }
                rect x=(LEFT) y=(y + 5.0) width=(x(advantage) - LEFT) height="18" fill=(colour) {}
                path d={"M" (x(target)) " " (y + 2.0) "v24"} stroke="#222" stroke-width="2" {}
                text x=(x(advantage.max(target)) + 6.0) y=(y + 18.0) { (rounded(advantage)) "×" }
            }
        }
    };
    picture.into_string() + "\n"
}
