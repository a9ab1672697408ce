//! Measures the allocation rate under Spinnery's own policies, and while a client lists every
//! application.

use std::time::Duration;

use anyhow::{Result, ensure};
use spinnery_protocol::wire;
use tokio::time::{MissedTickBehavior, interval};

use super::scheduling::{MIN_SHARE, measure_throughput};
use crate::daemons::{Implementation, Scheduler, Setup};
use crate::load::clients;
use crate::load::cluster::Cluster;
use crate::load::workload::ClusterShape;
use crate::report::Report;

const LISTED_PER_NODE: usize = 2;

pub async fn run(ours: &Implementation, shape: ClusterShape, report: &mut Report) -> Result<()> {
    // QKnober guarantees half of a share by default, and FLEX may run it.
    for (ordering, floor) in [("mryarn", 0.5), ("qknober", 0.35), ("flex", 0.35)] {
        let setup = Setup::new(ours, Scheduler::Fair(ordering));
        eprintln!("{setup}");
        let mut cluster = Cluster::busy(&setup, shape).await?;
        let rate = measure_throughput(&mut cluster, floor).await?.rate;
        cluster.finish().await?;
        report.add_own(format!("allocation-rate/{ordering}"), "containers/s", rate);
    }

    let setup = Setup::new(ours, Scheduler::Capacity);
    let all = shape.nodes * LISTED_PER_NODE;
    eprintln!("{setup}, while a client lists {all} applications every second");
    let mut cluster = Cluster::busy(&setup, shape).await?;
    clients::add_ended_applications(&cluster.site, all - shape.applications().len()).await?;
    let mut client = cluster.site.client(clients::USER);
    let listing = async {
        let mut seconds = interval(Duration::from_secs(1));
        seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            seconds.tick().await;
            let listed =
                client.call(&wire::GetApplicationsRequest::new()).await?.applications.len();
            ensure!(listed == all, "a list has {listed} applications");
        }
    };
    let throughput = tokio::select! {
        throughput = measure_throughput(&mut cluster, MIN_SHARE) => throughput,
        failure = listing => failure,
    };
    report.add_own("allocation-rate/while-listed", "containers/s", throughput?.rate);
    cluster.finish().await
}
