//! Measures whether the time per operation and the memory per container stay constant as the
//! cluster grows.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::RUNS;
use super::scheduling::{MIN_SHARE, settle_shares};
use crate::daemons::{Implementation, Scheduler, Setup};
use crate::load::cluster::{Cluster, UNLIMITED_RATE};
use crate::load::workload::ClusterShape;
use crate::report::{Report, Samples};

const WINDOW: Duration = Duration::from_secs(6);

pub async fn run(ours: &Implementation, smaller: usize, report: &mut Report) -> Result<()> {
    for nodes in [smaller, smaller * 10] {
        eprintln!("Spinnery with {nodes} nodes");
        // Large sites also use longer heartbeat intervals, and two cores must send and handle them
        // all.
        let shape = ClusterShape::new(nodes, Duration::from_secs(5));
        let mut cluster = Cluster::busy(&Setup::new(ours, Scheduler::Capacity), shape).await?;
        settle_shares(&mut cluster).await?;
        let mut rate = Samples::default();
        let mut heartbeats = Samples::default();
        let mut heartbeat_us = Samples::default();
        let mut grant_us = Samples::default();
        for _ in 0..RUNS {
            let busy = cluster.run(WINDOW, UNLIMITED_RATE).await?;
            grant_us.push(busy.daemon_cpu / busy.containers_per_second * 1e6);
            rate.push(busy.containers_per_second);
            heartbeats.push(busy.heartbeats_per_second);
        }
        let share = cluster.model().min_share();
        ensure!(share >= MIN_SHARE, "a queue has only {share:.2} of its share");
        // The cluster fills up, after which nothing is granted.
        cluster.run(WINDOW, 0.0).await?;
        for _ in 0..RUNS {
            let idle = cluster.run(WINDOW, 0.0).await?;
            heartbeat_us.push(idle.daemon_cpu / idle.heartbeats_per_second * 1e6);
        }
        let containers = cluster.model().running() as f64;
        let resident = cluster.daemon.pid.resident_mb()?;
        cluster.finish().await?;
        for (name, unit, runs) in [
            ("containers", "", Samples::one(containers)),
            ("allocation-rate", "containers/s", rate),
            ("heartbeat-rate", "heartbeats/s", heartbeats),
            ("cpu-per-heartbeat", "µs", heartbeat_us),
            ("cpu-per-container", "µs", grant_us),
            ("memory", "MB", Samples::one(resident)),
            (
                "memory-per-container",
                "bytes",
                Samples::one(resident * f64::from(1 << 20) / containers),
            ),
        ] {
            report.add_own(format!("scale/{nodes}-nodes/{name}"), unit, runs);
        }
    }
    Ok(())
}
