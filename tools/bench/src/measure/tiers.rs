//! Measures what tiers, reclamation and packing cost in `allocation-rate`.

use anyhow::Result;

use super::scheduling::{measure_throughput, settle_shares};
use crate::daemons::{Implementation, Scheduler, Setup};
use crate::load::cluster::Cluster;
use crate::load::workload::ClusterShape;
use crate::report::Report;

pub async fn run(
    ours: &Implementation,
    schedulers: &[Scheduler],
    shape: ClusterShape,
    report: &mut Report,
) -> Result<()> {
    for &scheduler in schedulers {
        for (name, has_tiers) in [("without-tiers", false), ("with-tiers", true)] {
            let setup = Setup::new(ours, scheduler);
            eprintln!("{setup}: {name}");
            let mut cluster = Cluster::busy(&setup, ClusterShape { has_tiers, ..shape }).await?;
            settle_shares(&mut cluster).await?;
            // Each tier is shared by itself, so a leaf has no one share to check.
            let rate = measure_throughput(&mut cluster, 0.0).await?.rate;
            let counts = cluster.model().counts();
            eprintln!("  nodes evicted {} of {} containers", counts.evicted, counts.granted);
            cluster.finish().await?;
            report.add_own(format!("allocation-rate/{scheduler}/{name}"), "containers/s", rate);
        }
    }
    Ok(())
}
