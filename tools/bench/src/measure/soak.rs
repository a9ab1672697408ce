//! A soak test: applications that succeed, fail and are killed pass through both real daemons,
//! which must not grow with their number.

use std::time::Duration;

use anyhow::{Result, ensure};
use spinnery_protocol::rpc::Client;
use spinnery_records::ApplicationState;
use tokio::time::sleep;

use crate::daemons::{Implementation, Scheduler, Setup, Site};
use crate::load::clients::{self, USER, launch_context};
use crate::load::runner::CommandRunner;
use crate::queues;
use crate::report::{Report, Samples};
use crate::usage::Pid;

/// Idle threads end after ten seconds.
const SETTLE_TIME: Duration = Duration::from_secs(15);
/// A resource of a daemon that must not grow.
#[derive(Clone, Copy)]
struct Gauge {
    name: &'static str,
    unit: &'static str,
    read: fn(Pid) -> Result<f64>,
    /// The largest allowed ratio of its final value to its value after a fifth of the run.
    max_growth: f64,
}

const GAUGES: [Gauge; 3] = [
    Gauge { name: "memory", unit: "MB", read: Pid::resident_mb, max_growth: 1.15 },
    Gauge { name: "descriptors", unit: "", read: Pid::descriptors, max_growth: 1.1 },
    Gauge { name: "threads", unit: "", read: Pid::threads, max_growth: 1.3 },
];

pub async fn run(ours: &Implementation, applications: u32, report: &mut Report) -> Result<()> {
    // Retention periods are short, as the run stands for months of operation.
    let setup = Setup::new(ours, Scheduler::Capacity).with([
        ("yarn.resourcemanager.max-completed-applications", "1000"),
        ("yarn.resourcemanager.rm.container-allocation.expiry-interval-ms", "30000"),
        ("yarn.nodemanager.log.retain-seconds", "5"),
        ("yarn.nodemanager.duration-to-track-stopped-containers", "5000"),
    ]);
    let site = Site::new(&setup)?;
    let manager = site.resource_manager().await?;
    let mut node = site.start("NodeManager")?;
    clients::await_node(&mut site.client(USER), &mut node).await?;

    let fifth = applications as usize / 5;
    let mut first = Vec::new();
    let mut growths = Vec::new();
    for done in (1..=5).map(|fifths| fifths * fifth) {
        let run_one =
            async |client: &mut Client, number| run_one_application(&site, client, number).await;
        clients::in_parallel(&site, fifth, run_one).await?;
        sleep(SETTLE_TIME).await;
        let daemons = [("resourcemanager", manager.pid), ("nodemanager", node.pid)];
        let readings = daemons.into_iter().flat_map(|daemon| GAUGES.map(|gauge| (daemon, gauge)));
        for (index, ((daemon, pid), Gauge { name, unit, read, max_growth })) in readings.enumerate()
        {
            let name = format!("soak/{daemon}/{name}");
            let value = read(pid)?;
            eprintln!("{done}: {name} {value:.1}");
            first.extend((done == fifth).then_some(value));
            if done == fifth || done == 5 * fifth {
                report.add_own(format!("{name}/{done}"), unit, Samples::one(value));
                growths.extend((value > first[index] * max_growth).then_some(name));
            }
        }
    }
    ensure!(growths.is_empty(), "these grew: {}", growths.join(", "));
    Ok(())
}

async fn run_one_application(site: &Site, client: &mut Client, number: usize) -> Result<()> {
    let queue = queues::path(number % site.tree().leaves());
    match number / 16 % 4 {
        0 => {
            let mut runner =
                CommandRunner::start(site, client, launch_context("echo done")).await?;
            runner.run(1, |runner| runner.ended == 1).await?;
            runner.am.finish().await
        }
        1 => {
            let id = clients::submit(client, &queue, Some(launch_context("exit 1"))).await?;
            clients::await_report(client, id, |state, _| state == ApplicationState::Failed)
                .await
                .map(drop)
        }
        2 => {
            let id = clients::submit(client, &queue, Some(launch_context("exec sleep 60"))).await?;
            clients::await_report(client, id, |_, report| report.launch_time() > 0).await?;
            clients::kill(client, id).await
        }
        _ => {
            let id = clients::submit(client, &queue, None).await?;
            clients::kill(client, id).await
        }
    }
}
