//! `failover-time`: from SIGTERM of the active ResourceManager to the other one's first grant.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use spinnery_records::Resources;
use tokio::time::sleep;

use super::{RUNS, least};
use crate::daemons::{Implementation, Scheduler, Setup, Site};
use crate::load::browser::Browser;
use crate::load::clients::USER;
use crate::load::cluster::Cluster;
use crate::load::probe::Probe;
use crate::load::workload::Shape;
use crate::report::{Metric, Report, Runs};

const CONTAINERS_PER_NODE: usize = 20;
/// The largest machine of the Google cell, so that there is room for the next grant.
const NODE_SIZE: Resources = Resources::new(640 * 1024, 160);
/// For a standby to finish starting, and to join the election.
const SETTLING: Duration = Duration::from_secs(5);
const RECOVERY_TIMEOUT: Duration = Duration::from_mins(3);

pub async fn run(
    ours: &Implementation,
    apache: Option<&Implementation>,
    schedulers: &[Scheduler],
    shape: Shape,
    report: &mut Report,
) -> Result<()> {
    let shape = Shape { node_size: NODE_SIZE, ..shape };
    let mut theirs = Vec::new();
    if let Some(apache) = apache {
        for &scheduler in schedulers {
            // Tuned, it schedules only at heartbeats and so takes no CPU from its own recovery.
            theirs.push(
                measure(Setup { is_tuned: true, ..Setup::new(apache, scheduler) }, shape).await?,
            );
        }
    }
    let own = measure(Setup::new(ours, Scheduler::Capacity), shape).await?;
    let quickest = least(&theirs, |runs| runs).cloned();
    report.add_with_target(Metric::new("failover-time", "ms", own, quickest), 3.0);
    Ok(())
}

async fn measure(setup: Setup, shape: Shape) -> Result<Runs> {
    let containers = shape.nodes * CONTAINERS_PER_NODE;
    eprintln!("{setup}: two ResourceManagers and {containers} containers");
    let mut cluster = Cluster::start(&Setup { has_standby: true, ..setup }, shape).await?;
    let mut probe = Probe::start(&cluster).await?;
    cluster.fill_until(|ledger| ledger.running() >= containers).await?;
    cluster.drain_until(|ledger| ledger.running() <= containers).await?;
    let site = cluster.site.clone();
    let running = cluster.ledger().running();

    let mut times = Runs::default();
    for successor in [1, 0].into_iter().cycle().take(RUNS) {
        let standby = site.standby(successor).await?;
        cluster.run(SETTLING, 0.0).await?;
        let (_, epoch) = probe.time_grant().await?;
        let active = std::mem::replace(&mut cluster.daemon, standby);
        let start = Instant::now();
        active.terminate()?;
        let (_, granted_at) = cluster.run_during(0.0, probe.await_grant_after(epoch)).await?;
        times.push((granted_at - start).as_secs_f64() * 1e3);

        cluster.run_during(0.0, await_containers(&site, successor, running)).await?;
        ensure!(cluster.ledger().running() == running, "the failover has stopped containers");
        active.stop()?;
    }
    eprintln!("  the next grant came after {times} ms");
    Ok(times)
}

/// Waits until a ResourceManager counts just the containers that run.
async fn await_containers(site: &Site, manager: usize, running: usize) -> Result<()> {
    let start = Instant::now();
    loop {
        let mut browser = Browser::connect(site.web_address_of(manager)).await?;
        let body = browser.read(&format!("/ws/v1/cluster/metrics?user.name={USER}")).await?;
        let metrics: Value = serde_json::from_slice(&body)?;
        let known = metrics["clusterMetrics"]["containersAllocated"]
            .as_u64()
            .context("no count of containers")?;
        if known == running as u64 {
            return Ok(());
        }
        ensure!(start.elapsed() < RECOVERY_TIMEOUT, "of {running} containers, {known} are known");
        sleep(Duration::from_millis(500)).await;
    }
}
