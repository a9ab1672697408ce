//! The benchmark's results, as a table and as JSON.

use std::fmt;

use serde_json::{Value, json};

/// Repeated measurements of one quantity.
#[derive(Clone, Debug, Default)]
pub struct Samples {
    values: Vec<f64>,
}

impl Samples {
    pub fn one(value: f64) -> Self {
        Samples { values: vec![value] }
    }

    pub fn push(&mut self, value: f64) {
        self.values.push(value);
    }

    /// The value that this fraction of the runs does not exceed.
    pub fn quantile(&self, fraction: f64) -> f64 {
        let mut sorted = self.values.clone();
        let rank = ((fraction * sorted.len() as f64).ceil() as usize).saturating_sub(1);
        sorted.sort_by(f64::total_cmp);
        sorted.get(rank).copied().unwrap_or(f64::NAN)
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    fn range(&self) -> [f64; 2] {
        [self.quantile(0.0), self.quantile(1.0)]
    }
}

impl FromIterator<f64> for Samples {
    fn from_iter<Values: IntoIterator<Item = f64>>(values: Values) -> Self {
        Samples { values: Vec::from_iter(values) }
    }
}

/// Formats with three significant digits, but never rounds the integer part.
pub fn rounded(value: f64) -> String {
    let decimals = if value == 0.0 { 0.0 } else { 2.0 - value.abs().log10().floor() };
    format!("{value:.*}", decimals.clamp(0.0, 3.0) as usize)
}

impl fmt::Display for Samples {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [least, most] = self.range().map(rounded);
        let range =
            if self.values.len() > 1 { format!(" ({least}-{most})") } else { String::new() };
        out.pad(&(rounded(self.median()) + &range))
    }
}

/// One measured quantity, for Spinnery and optionally for Apache YARN.
#[derive(Clone)]
pub struct Metric {
    pub name: String,
    /// The unit. Higher is better if it ends in `/s`, and otherwise lower is.
    pub unit: &'static str,
    pub spinnery: Samples,
    pub apache: Option<Samples>,
    /// The advantage that Spinnery should reach.
    pub target: Option<f64>,
    /// Whether a full installation of Apache YARN would do some of this work in native code.
    pub lacks_libhadoop: bool,
}

impl Metric {
    pub fn new(
        name: impl ToString,
        unit: &'static str,
        spinnery: Samples,
        apache: Option<Samples>,
    ) -> Self {
        Metric {
            name: name.to_string(),
            unit,
            spinnery,
            apache,
            target: None,
            lacks_libhadoop: false,
        }
    }

    pub fn without_libhadoop(self) -> Self {
        Metric { lacks_libhadoop: true, ..self }
    }

    /// How many times better Spinnery's median is than Apache YARN's.
    pub fn advantage(&self) -> Option<f64> {
        let ratio = self.spinnery.median() / self.apache.as_ref()?.median();
        Some(if self.unit.ends_with("/s") { ratio } else { ratio.recip() })
    }
}

/// All the metrics of a benchmark run.
#[derive(Default)]
pub struct Report {
    pub metrics: Vec<Metric>,
}

impl Report {
    pub fn add(&mut self, metric: Metric) {
        self.metrics.push(metric);
    }

    /// Adds a metric that was measured for Spinnery alone.
    pub fn add_own(&mut self, name: impl ToString, unit: &'static str, spinnery: Samples) {
        self.add(Metric::new(name, unit, spinnery, None));
    }

    pub fn add_with_target(&mut self, metric: Metric, target: f64) {
        self.add(Metric { target: Some(target), ..metric });
    }

    /// Adds `cases`, and before them, under `name`, the one in which our advantage is least.
    pub fn add_worst_of(&mut self, name: &str, target: f64, cases: Vec<Metric>) {
        let advantage = |metric: &&Metric| metric.advantage().unwrap_or_default();
        if let Some(worst) = cases.iter().min_by(|a, b| advantage(a).total_cmp(&advantage(b))) {
            self.add_with_target(Metric { name: name.into(), ..worst.clone() }, target);
        }
        self.metrics.extend(cases);
    }

    pub fn to_json(&self) -> Value {
        let metrics = self.metrics.iter().map(|metric| {
            json!({
                "name": metric.name,
                "unit": metric.unit,
                "spinnery": metric.spinnery.median(),
                "apache": metric.apache.as_ref().map(Samples::median),
                "advantage": metric.advantage(),
                "target": metric.target,
                "apache_lacks_libhadoop": metric.lacks_libhadoop,
                "spinnery_range": metric.spinnery.range(),
                "apache_range": metric.apache.as_ref().map(Samples::range),
            })
        });
        json!({ "metrics": Vec::from_iter(metrics) })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut row = |[name, unit, ours, apache_result, advantage, target]: [&str; 6]| {
            writeln!(
                out,
                "{name:46} {unit:13} {ours:>23} {apache_result:>23} {advantage:>9} {target:>6}"
            )
        };
        row(["Median (least-most)", "", "Spinnery", "Apache YARN", "Advantage", "Target"])?;
        self.metrics.iter().try_for_each(|metric| {
            let apache_result = metric.apache.as_ref().map(Samples::to_string).unwrap_or_default();
            let advantage = metric.advantage().map(rounded).unwrap_or_default();
            let target = metric.target.map(|target| target.to_string()).unwrap_or_default();
            let ours = metric.spinnery.to_string();
            let mark = if metric.lacks_libhadoop { " *" } else { "" };
            row([
                &format!("{}{mark}", metric.name),
                metric.unit,
                &ours,
                &apache_result,
                &advantage,
                &target,
            ])
        })?;
        if self.metrics.iter().any(|metric| metric.lacks_libhadoop) {
            writeln!(out, "* Apache YARN runs without libhadoop.so")?;
        }
        Ok(())
    }
}
