//! Measures `list-time`: the time to list all applications over REST.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::repeat;
use crate::daemons::{Implementation, Scheduler, Setup, Site};
use crate::load::clients::{self, USER};
use crate::load::http::HttpClient;
use crate::report::{Metric, Report, Samples};

const WARM_UP_LISTS: usize = 10;
const LISTS_PER_RUN: usize = 3;

pub async fn run(
    ours: &Implementation,
    apache: Option<&Implementation>,
    applications: usize,
    report: &mut Report,
) -> Result<()> {
    let apache_result = match apache {
        Some(apache) => Some(measure(apache, applications).await?),
        None => None,
    };
    let own = measure(ours, applications).await?;
    report.add_with_target(Metric::new("list-time", "ms", own, apache_result), 2.0);
    Ok(())
}

async fn measure(implementation: &Implementation, applications: usize) -> Result<Samples> {
    let setup = Setup::new(implementation, Scheduler::Capacity);
    eprintln!("{setup}: listing {applications} applications");
    let site = Site::new(&setup)?;
    let _daemon = site.resource_manager().await?;
    clients::add_ended_applications(&site, applications).await?;
    for _ in 0..WARM_UP_LISTS {
        time_list(&site, applications).await?;
    }
    let runs = repeat(async || {
        let mut times = Samples::default();
        for _ in 0..LISTS_PER_RUN {
            times.push(time_list(&site, applications).await?);
        }
        Ok(times.median())
    })
    .await?;
    eprintln!("  {runs} ms");
    Ok(runs)
}

/// Milliseconds until the last byte has come.
async fn time_list(site: &Site, applications: usize) -> Result<f64> {
    let mut http = HttpClient::connect(site.web_address()).await?;
    let start = Instant::now();
    let body = http.read(&format!("/ws/v1/cluster/apps?user.name={USER}")).await?;
    let took = start.elapsed();
    let list: Value = serde_json::from_slice(&body)?;
    let listed = list["apps"]["app"].as_array().map_or(0, Vec::len);
    ensure!(listed == applications, "the list has {listed} applications");
    Ok(took.as_secs_f64() * 1e3)
}
