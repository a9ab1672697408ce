//! Measures `recovery-time`: the time from the ResourceManager's start to its call to launch a
//! recovered ApplicationMaster.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use compat_tests::tools::output_of;
use spinnery_protocol::rpc::Client;
use spinnery_protocol::wire;
use spinnery_records::{ApplicationState, NodeId, Resources};
use tokio::net::TcpListener;
use tokio::time::sleep;

use super::{min_by_median, repeat};
use crate::daemons::{Implementation, Scheduler, Setup, Site};
use crate::load::clients::{self, USER};
use crate::load::nodes::Node;
use crate::queues;
use crate::report::{Metric, Report, Samples};

const APPLICATIONS: usize = 10_000;
/// The approximate size of the launch context of Spark's ApplicationMaster.
const LAUNCH_CONTEXT_BYTES: usize = 4096;
const NODE_SIZE: Resources = Resources::new(64 * 1024, 32);
const RETRY_PAUSE: Duration = Duration::from_millis(5);

pub async fn run(
    ours: &Implementation,
    apache: Option<&Implementation>,
    report: &mut Report,
) -> Result<()> {
    let mut apache_result = Vec::new();
    if let Some(implementation) = apache {
        for scheduler in [Scheduler::Capacity, Scheduler::Fair("drf")] {
            apache_result.push(measure(&Setup::new(implementation, scheduler)).await?);
        }
    }
    let own = measure(&Setup::new(ours, Scheduler::Capacity)).await?;
    let quickest = min_by_median(&apache_result, |samples| samples).cloned();
    report.add_with_target(Metric::new("recovery-time", "ms", own, quickest), 20.0);
    Ok(())
}

async fn measure(setup: &Setup) -> Result<Samples> {
    eprintln!("{setup}: storing {APPLICATIONS} applications that wait for a node");
    let site = Site::new(setup)?;
    let daemon = site.resource_manager().await?;
    let command = "x".repeat(LAUNCH_CONTEXT_BYTES);
    let submit = async |client: &mut Client, number: usize| {
        let context = clients::launch_context(&command);
        let id =
            clients::submit(client, &queues::path(number % site.tree().leaves()), Some(context))
                .await?;
        clients::await_report(client, id, |state, _| state == ApplicationState::Accepted)
            .await
            .map(drop)
    };
    clients::in_parallel(&site, APPLICATIONS, submit).await?;
    daemon.stop()?;
    let store = site.root().join("store");
    let copy = site.root().join("copy");
    std::fs::rename(&store, &copy)?;
    let runs = repeat(async || {
        output_of(Command::new("cp").arg("-a").arg(&copy).arg(&store))?;
        // Otherwise the daemon's first write would wait for the copy to reach the disk.
        site.sync()?;
        let milliseconds = time_to_first_grant(&site).await;
        std::fs::remove_dir_all(&store)?;
        milliseconds
    })
    .await?;
    eprintln!("  first grant after {runs} ms");
    Ok(runs)
}

async fn time_to_first_grant(site: &Site) -> Result<f64> {
    let port = TcpListener::bind(site.node_address()).await?;
    let id = NodeId::new("127.0.0.1", site.node_address().port());
    let mut tracker = site.tracker();
    let start = Instant::now();
    let mut daemon = site.start("ResourceManager")?;
    let node = async {
        let mut node = loop {
            match Node::register(&mut tracker, &id, NODE_SIZE, Vec::new()).await {
                Ok(node) => break node,
                Err(_) => daemon.ensure_running()?,
            }
            sleep(RETRY_PAUSE).await;
        };
        loop {
            node.heartbeat_idle(&mut tracker).await?;
            sleep(RETRY_PAUSE * 4).await;
        }
    };
    let took: Result<Duration> = tokio::select! {
        _ = port.accept() => Ok(start.elapsed()),
        failure = node => failure,
    };
    let listed =
        site.client(USER).call(&wire::GetApplicationsRequest::new()).await?.applications.len();
    ensure!(listed == APPLICATIONS, "only {listed} applications were recovered");
    Ok(took?.as_secs_f64() * 1e3)
}
