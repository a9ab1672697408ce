//! Measures `failover-time`: the time from SIGTERM of the active ResourceManager to the standby's
//! first allocation.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use spinnery_records::Resources;
use tokio::time::timeout;

use super::RUNS;
use crate::daemons::{Implementation, Scheduler, Setup};
use crate::load::clients::await_containers;
use crate::load::cluster::Cluster;
use crate::load::probe::Probe;
use crate::load::workload::ClusterShape;
use crate::report::{Metric, Report, Samples};

const CONTAINERS_PER_NODE: usize = 20;
/// The largest machine in the Google cluster trace, so that the next allocation always fits.
const NODE_SIZE: Resources = Resources::new(640 * 1024, 160);
/// The time allowed for filling the cluster and one failover. On a small machine Apache YARN may
/// never get that far.
const APACHE_TIMEOUT: Duration = Duration::from_secs(200);
/// The time allowed for a standby to finish starting and to join the election.
const SETTLE_TIME: Duration = Duration::from_secs(5);

pub async fn run(
    ours: &Implementation,
    apache: Option<&Implementation>,
    scheduler: Scheduler,
    shape: ClusterShape,
    report: &mut Report,
) -> Result<()> {
    let shape = ClusterShape { node_size: NODE_SIZE, ..shape };
    let mut apache_result = None;
    if let Some(apache) = apache {
        // Tuned, it schedules only at heartbeats, and so takes no CPU from its own recovery.
        let setup = Setup { is_tuned: true, ..Setup::new(apache, scheduler) };
        match timeout(APACHE_TIMEOUT, measure(setup, shape)).await {
            Ok(times) => apache_result = Some(times?),
            Err(_) => eprintln!("  it did NOT finish in {APACHE_TIMEOUT:?}, and is left out"),
        }
    }
    let own = measure(Setup::new(ours, scheduler), shape).await?;
    report.add_with_target(Metric::new("failover-time", "ms", own, apache_result), 3.0);
    Ok(())
}

async fn measure(setup: Setup, shape: ClusterShape) -> Result<Samples> {
    eprintln!("{setup}: two ResourceManagers");
    let setup = Setup { has_standby: true, ..setup };
    let mut cluster = Cluster::steady(&setup, shape, shape.nodes * CONTAINERS_PER_NODE).await?;
    let mut probe = Probe::start(&cluster).await?;
    let site = cluster.site.clone();
    let running = cluster.model().running();

    let mut times = Samples::default();
    for successor in [1, 0].into_iter().cycle().take(RUNS) {
        let standby = site.standby(successor).await?;
        cluster.run(SETTLE_TIME, 0.0).await?;
        let (_, epoch) = probe.time_grant().await?;
        let active = std::mem::replace(&mut cluster.daemon, standby);
        let start = Instant::now();
        active.terminate()?;
        let (_, granted_at) = cluster.run_during(0.0, probe.await_grant_after(epoch)).await?;
        times.push((granted_at - start).as_secs_f64() * 1e3);
        // On two cores Apache YARN never catches up with its nodes after a failover, so only one is
        // measured.
        if setup.is_apache() {
            break;
        }

        cluster.run_during(0.0, await_containers(site.web_address_of(successor), running)).await?;
        ensure!(cluster.model().running() == running, "the failover has stopped containers");
        active.stop()?;
    }
    eprintln!("  the next grant came after {times} ms");
    Ok(times)
}
