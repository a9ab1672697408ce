//! Measures `longest-pause`: the longest wait of a heartbeat, during a queue refresh and one huge
//! request.

use std::time::Duration;

use anyhow::Result;
use spinnery_protocol::wire;
use tokio::time::sleep;

use super::RUNS;
use crate::load::SMALL;
use crate::load::am::ApplicationMaster;
use crate::load::clients::{self, USER};
use crate::load::cluster::Cluster;
use crate::load::demand::Demand;
use crate::load::workload::RequestStyle;
use crate::queues::{self, UserLimits};
use crate::report::Samples;

const TASKS_PER_NODE: usize = 20;
/// How long heartbeats are watched after the ask has been answered.
const OBSERVATION_TIME: Duration = Duration::from_secs(3);
const SETTLE_TIME: Duration = Duration::from_secs(2);

/// The longest waits, in milliseconds, while containers keep exiting at `target_rate`. The cluster
/// must have free resources for the tasks, or the request would only wait.
pub async fn longest(cluster: &mut Cluster, target_rate: f64) -> Result<Samples> {
    let site = cluster.site.clone();
    let nodes = cluster.shape.nodes;
    let mut client = site.client(USER);
    let mut admin = site.admin();
    let mut pauses = Samples::default();
    for run in 1..=RUNS as u32 {
        let mut am = ApplicationMaster::start(&site, &mut client, queues::INTERACTIVE).await?;
        let mut demand = Demand::new(RequestStyle::NearData, SMALL, nodes, run.into());
        demand.add_tasks(nodes * TASKS_PER_NODE);
        am.ask(demand.take_changes());
        let limits = UserLimits {
            minimum_percent: 50 + run,
            factor: 2 + run,
            running_applications: 50 + run,
        };
        site.write_queues(Some(limits))?;
        // Heartbeats that the generator's own work above has delayed must not count.
        cluster.run(SETTLE_TIME, target_rate).await?;

        // The allocations are not collected, as reading them would delay the generator's own nodes.
        let events = async {
            admin.call(&wire::RefreshQueuesRequest::new()).await?;
            am.allocate().await?;
            sleep(OBSERVATION_TIME).await;
            Ok(())
        };
        let (window, ()) = cluster.run_during(target_rate, events).await?;
        pauses.push(window.longest_heartbeat.as_secs_f64() * 1e3);
        cluster.run_during(target_rate, clients::kill(&mut client, am.id)).await?;
    }
    eprintln!("  the longest wait of a heartbeat: {pauses} ms");
    Ok(pauses)
}
