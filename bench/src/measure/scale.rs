//! Whether time for each operation, and memory for each container, stay level as the cluster grows.

use std::time::Duration;

use anyhow::{Result, ensure};
use spinnery_records::Resources;

use super::RUNS;
use crate::daemons::{Make, Scheduler, Setup};
use crate::load::churn::{Cluster, Shape};
use crate::report::{Report, Runs};

const WINDOW: Duration = Duration::from_secs(6);
/// The filling is the first.
const TURNOVERS: u64 = 3;

pub async fn run(ours: &Make, report: &mut Report) -> Result<()> {
    for nodes in [5000, 50_000] {
        eprintln!("Spinnery with {nodes} nodes");
        let shape = Shape {
            nodes,
            // It holds twenty containers.
            node_size: Resources::new(96 * 1024, 48),
            // Large sites slow heartbeats down too, and two cores must make and take them all.
            heartbeat_interval: Duration::from_secs(3),
            masters: nodes / 5,
        };
        let mut cluster = Cluster::filled(&Setup::new(ours, Scheduler::Capacity), shape).await?;
        // Weights count only once it is full, so shares need its containers replaced to settle.
        while cluster.books.granted < cluster.books.containers * TURNOVERS {
            let window = cluster.churn(WINDOW, f64::MAX).await?;
            ensure!(window.grants_per_second > 0.0, "grants have stopped");
        }
        let [mut rate, mut beats, mut beat_us, mut grant_us] = [(); 4].map(|()| Runs::default());
        for _ in 0..RUNS {
            let idle = cluster.rest(WINDOW).await?;
            let busy = cluster.churn(WINDOW, f64::MAX).await?;
            beat_us.push(idle.daemon_cpu / idle.heartbeats_per_second * 1e6);
            grant_us.push(busy.daemon_cpu / busy.grants_per_second * 1e6);
            rate.push(busy.grants_per_second);
            beats.push(busy.heartbeats_per_second);
        }
        let share = cluster.books.least_share();
        ensure!(share >= 0.75, "a queue has only {share:.2} of its share");
        let (containers, resident) =
            (cluster.books.containers as f64, cluster.daemon.pid.resident_mb()?);
        for (name, unit, runs) in [
            ("containers", "", Runs::one(containers)),
            ("allocation-rate", "containers/s", rate),
            ("heartbeat-rate", "heartbeats/s", beats),
            ("cpu-per-heartbeat", "µs", beat_us),
            ("cpu-per-container", "µs", grant_us),
            ("memory", "MB", Runs::one(resident)),
            (
                "memory-per-container",
                "bytes",
                Runs::one(resident * f64::from(1 << 20) / containers),
            ),
        ] {
            report.add_own(format!("scale/{nodes}-nodes/{name}"), unit, runs);
        }
    }
    Ok(())
}
