//! Writes metrics in Prometheus's text format. The values are gathered afresh for each scrape.

use std::collections::BTreeMap;
use std::{fmt, fs};

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use spinnery_records::{Latencies, Timestamp};
use spinnery_security::kerberos::LoginCounts;

const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The metrics of one Prometheus scrape. A metric's samples may be added in any order.
#[derive(Debug, Default)]
pub struct Scrape {
    families: BTreeMap<String, Family>,
}

/// One metric, with a sample for each set of labels.
#[derive(Debug)]
pub struct Family {
    kind: MetricType,
    help: &'static str,
    samples: Vec<LabelledSample>,
}

#[derive(Debug)]
struct LabelledSample {
    /// Each label's name and value.
    labels: Vec<(String, String)>,
    sample: Sample,
}

#[derive(Debug)]
enum Sample {
    Number(f64),
    Histogram(Box<Latencies>),
}

impl Scrape {
    /// A scrape that starts with the process metrics that every daemon reports.
    pub fn of_daemon(started_at: Timestamp) -> Self {
        let mut scrape = Scrape::default();
        let version = [("version", env!("CARGO_PKG_VERSION"))];
        scrape.gauge("spinnery_build_info", "The release that runs.").with(&version, 1.0);
        scrape
            .gauge("process_start_time_seconds", "When the daemon started.")
            .set(started_at.0 as f64 / 1000.0);
        let cpu_time = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
        scrape
            .counter("process_cpu_seconds", "The daemon's own CPU time.")
            .set(cpu_time.tv_sec as f64 + cpu_time.tv_nsec as f64 / 1e9);
        let sizes = fs::read_to_string("/proc/self/statm").unwrap_or_default();
        if let Some(Ok(resident_pages)) = sizes.split(' ').nth(1).map(str::parse::<f64>) {
            scrape
                .gauge("process_resident_memory_bytes", "The daemon's own memory.")
                .set(resident_pages * rustix::param::page_size() as f64);
        }
        if let Ok(descriptors) = fs::read_dir("/proc/self/fd") {
            let open = descriptors.count() as f64;
            scrape.gauge("process_open_fds", "Open files and connections.").set(open);
        }
        if let Some(limit) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current {
            scrape.gauge("process_max_fds", "The limit on those.").set(limit as f64);
        }
        let logins = LoginCounts::now();
        scrape
            .counter("spinnery_kerberos_login_failures", "The daemon's own failed logins.")
            .set(logins.failures as f64);
        scrape
            .gauge(
                "spinnery_kerberos_logins_failing",
                "Its logins whose latest attempt has failed.",
            )
            .set(logins.failing as f64);
        scrape
    }

    pub fn gauge(&mut self, name: &str, help: &'static str) -> &mut Family {
        self.family(MetricType::Gauge, name, help)
    }

    /// The counter with this name, to which the encoder appends `_total`.
    pub fn counter(&mut self, name: &str, help: &'static str) -> &mut Family {
        self.family(MetricType::Counter, name, help)
    }

    pub fn histogram(&mut self, name: &str, help: &'static str, latencies: Latencies) {
        let sample =
            LabelledSample { labels: Vec::new(), sample: Sample::Histogram(latencies.into()) };
        self.family(MetricType::Histogram, name, help).samples.push(sample);
    }

    pub(crate) fn family(
        &mut self,
        kind: MetricType,
        name: &str,
        help: &'static str,
    ) -> &mut Family {
        self.families.entry(name.to_owned()).or_insert(Family { kind, help, samples: Vec::new() })
    }

    fn into_text(self) -> Result<String, fmt::Error> {
        let mut registry = Registry::default();
        let mut text = String::new();
        registry.register_collector(Box::new(self));
        prometheus_text::encode(&mut text, &registry).map(|()| text)
    }
}

impl Family {
    /// Adds a sample without labels.
    pub fn set(&mut self, value: f64) {
        self.with(&[], value);
    }

    /// Adds a sample with these labels.
    pub fn with(&mut self, labels: &[(&str, &str)], value: f64) -> &mut Self {
        let labels = labels.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()));
        self.samples
            .push(LabelledSample { labels: labels.collect(), sample: Sample::Number(value) });
        self
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, Family { kind, help, samples }) in &self.families {
            let mut family = encoder.encode_descriptor(name, help, None, *kind)?;
            for LabelledSample { labels, sample } in samples {
                let mut metric = family.encode_family(labels)?;
                match sample {
                    // Whole numbers are written without a point, because scripts compare with `1`.
                    Sample::Number(value) if *value == *value as i64 as f64 => {
                        metric.encode_gauge(&(*value as i64))?
                    }
                    Sample::Number(value) => metric.encode_gauge(value)?,
                    Sample::Histogram(latencies) => {
                        let buckets = latencies.cumulative().scan(0, |below, (end, count)| {
                            Some((end.as_secs_f64(), count - std::mem::replace(below, count)))
                        });
                        let sum = latencies.timing.total;
                        let count = latencies.timing.count;
                        let buckets: Vec<_> = buckets.collect();
                        metric.encode_histogram::<NoLabelSet>(
                            sum.as_secs_f64(),
                            count,
                            &buckets,
                            None,
                        )?;
                    }
                }
            }
        }
        Ok(())
    }
}

impl IntoResponse for Scrape {
    fn into_response(self) -> Response {
        match self.into_text() {
            Ok(text) => ([(header::CONTENT_TYPE, CONTENT_TYPE)], text).into_response(),
            Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    }
}

/// Converts Hadoop's megabytes to bytes, which Prometheus uses.
pub fn bytes(megabytes: u64) -> f64 {
    megabytes as f64 * f64::from(1 << 20)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_stays_text_and_a_metrics_samples_stay_together() {
        let mut scrape = Scrape::default();
        scrape.counter("a", "A.").with(&[("queue", "集\"} 1\nb\\")], 1.0);
        scrape.gauge("b", "B.").set(0.5);
        scrape.counter("a", "A.").with(&[("queue", "")], 2.0);
        let text = scrape.into_text().unwrap();
        let samples: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).collect();
        assert_eq!(
            samples,
            [r#"a_total{queue="集\"} 1\nb\\"} 1"#, r#"a_total{queue=""} 2"#, "b 0.5"]
        );
    }
}
