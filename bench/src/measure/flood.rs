//! How long a node and another user wait while one user lists 1,000 applications without pause.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use futures_util::future::try_join_all;
use spinnery_protocol::rpc::{CallError, Client};
use spinnery_protocol::{ExceptionClass, wire};
use tokio::runtime::Builder;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::daemons::{Make, Scheduler, Setup, Site};
use crate::load::nodes::{Node, id_of};
use crate::load::{SMALL, clients};
use crate::report::{Report, Runs};

const APPLICATIONS: usize = 1000;
const CONNECTIONS: usize = 1000;
const WINDOW: Duration = Duration::from_secs(10);

pub async fn run(ours: &Make, report: &mut Report) -> Result<()> {
    let site = Site::new(&Setup::new(ours, Scheduler::Capacity))?;
    let _daemon = site.resource_manager().await?;
    clients::add_ended_applications(&site, APPLICATIONS).await?;
    bystanders(&site, "calm", report).await?;

    // On the bystanders' thread, reading the lists would pass for the daemon's delay.
    let listers = Vec::from_iter((0..CONNECTIONS).map(|_| site.client("mallory")));
    let flooding = spawn_blocking(|| {
        Builder::new_current_thread().enable_all().build()?.block_on(flood(listers))
    });
    bystanders(&site, "flooded", report).await?;
    let (served, refused) = flooding.await??;
    ensure!(refused > 0.0, "the flood got no refusal");
    report.add_own("flood/served", "calls/s", Runs::one(served));
    report.add_own("flood/refused", "calls/s", Runs::one(refused));
    Ok(())
}

/// Returns how many calls a second were served, and refused.
async fn flood(listers: Vec<Client>) -> Result<(f64, f64)> {
    let (served, refused) = (Cell::new(0.0), Cell::new(0.0));
    let list = async |mut client: Client| -> Result<()> {
        loop {
            let count = match client.call(&wire::ApplicationsRequest::new()).await {
                Ok(_) => &served,
                Err(CallError::Refused(it)) if it.class == ExceptionClass::RETRIABLE => &refused,
                Err(other) => bail!(other),
            };
            count.update(|it| it + 1.0 / WINDOW.as_secs_f64());
        }
    };
    timeout(WINDOW, try_join_all(listers.into_iter().map(list))).await.ok().transpose()?;
    Ok((served.get(), refused.get()))
}

async fn bystanders(site: &Site, weather: &str, report: &mut Report) -> Result<()> {
    let (mut tracker, mut client) = (site.tracker(), site.client("bob"));
    let mut node = Node::register(&mut tracker, &id_of(0), SMALL).await?;
    let request = wire::ClusterMetricsRequest::new();
    let (beats, calls) = tokio::try_join!(
        timed(async || node.beat(&mut tracker).await),
        timed(async || Ok(client.call(&request).await.map(drop)?)),
    )?;
    for (who, times) in [("heartbeat", beats), ("other-user", calls)] {
        for (name, quantile) in [("median", 0.5), ("p99", 0.99)] {
            let name = format!("flood/{weather}/{who}/{name}");
            report.add_own(name, "ms", Runs::one(times.quantile(quantile)));
        }
    }
    Ok(())
}

async fn timed(mut call: impl AsyncFnMut() -> Result<()>) -> Result<Runs> {
    let (mut times, end) = (Runs::default(), Instant::now() + WINDOW);
    while Instant::now() < end {
        let start = Instant::now();
        call().await?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
        sleep(Duration::from_millis(5)).await;
    }
    Ok(times)
}
