//! Latency probes: interactive applications whose requests for one small container are timed.
//!
//! Their queue is far below its share, so a request waits for the scheduler and not behind other
//! queues.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use spinnery_protocol::wire;
use tokio::time::sleep;

use super::am::ApplicationMaster;
use super::clients::USER;
use super::cluster::Cluster;
use super::model::ClusterModel;
use super::{SMALL, pause};
use crate::queues;
use crate::report::Samples;

const PROBES: usize = 10;
/// The longest time from an allocation to the same probe's next request.
const MAX_IDLE_MS: u64 = 200;
const SHORTEST_POLL: Duration = Duration::from_millis(1);
/// The poll interval is the wait so far divided by this. So a slow daemon is not slowed further by
/// polling, and its latency is overstated by at most 5%.
const POLLS_PER_WAIT: u32 = 20;
const GRANT_TIMEOUT: Duration = Duration::from_mins(3);
const FAILOVER_POLL: Duration = Duration::from_millis(20);

/// An application that repeatedly requests one container, and releases it at once.
pub struct Probe {
    am: ApplicationMaster,
    model: Rc<RefCell<ClusterModel>>,
}

/// A set of probes that together send about a hundred requests a second.
pub struct Probes {
    probes: Vec<Probe>,
}

impl Probe {
    pub async fn start(cluster: &Cluster) -> Result<Self> {
        let site = &cluster.site;
        let am =
            ApplicationMaster::start(site, &mut site.client(USER), queues::INTERACTIVE).await?;
        Ok(Probe { am, model: cluster.shared_model() })
    }

    /// The time from a request to its allocation, and the epoch of the container. It polls faster
    /// than a real ApplicationMaster, so that this is the daemon's time alone.
    pub async fn time_grant(&mut self) -> Result<(Duration, u64)> {
        self.am.set_request(SMALL, 1);
        let asked_at = Instant::now();
        loop {
            let reply = self.am.allocate().await?;
            let wait = asked_at.elapsed();
            if let Some(epoch) = self.release(&reply)? {
                self.withdraw().await?;
                return Ok((wait, epoch));
            }
            ensure!(wait < GRANT_TIMEOUT, "an ask in an empty queue got nothing");
            pause(SHORTEST_POLL.max(wait / POLLS_PER_WAIT)).await?;
        }
    }

    /// Keeps requesting through a failover, and returns the time of the first allocation from a
    /// later epoch than `epoch`.
    pub async fn await_grant_after(&mut self, epoch: u64) -> Result<Instant> {
        let start = Instant::now();
        loop {
            self.am.set_request(SMALL, 1);
            match self.am.allocate().await {
                Ok(reply) => {
                    if self.release(&reply)? > Some(epoch) {
                        let granted_at = Instant::now();
                        self.withdraw().await?;
                        return Ok(granted_at);
                    }
                }
                Err(error) => {
                    self.am.reregister_after(&error).await;
                    ensure!(
                        start.elapsed() < GRANT_TIMEOUT,
                        "no ResourceManager took over: {error}"
                    );
                }
            }
            ensure!(start.elapsed() < GRANT_TIMEOUT, "nothing was granted after the failover");
            sleep(FAILOVER_POLL).await;
        }
    }

    /// Withdraws the request, and returns once the application holds nothing.
    async fn withdraw(&mut self) -> Result<()> {
        self.am.set_request(SMALL, 0);
        loop {
            let reply = self.am.allocate().await?;
            if self.release(&reply)?.is_none() {
                return Ok(());
            }
        }
    }

    /// Checks the grants and gives them back with the next call. Returns their epoch, if any came.
    fn release(&mut self, reply: &wire::AllocateResponse) -> Result<Option<u64>> {
        for container in &reply.allocated_containers {
            self.model.borrow().check(container, SMALL, true)?;
            self.am.release(container.id.decode());
        }
        Ok(reply.allocated_containers.last().map(|container| container.id.decode().epoch()))
    }
}

impl Probes {
    pub async fn start(cluster: &Cluster) -> Result<Self> {
        Ok(Probes { probes: try_join_all((0..PROBES).map(|_| Probe::start(cluster))).await? })
    }

    /// The latencies, in milliseconds, of all requests that are sent within `length`.
    pub async fn latencies(&mut self, length: Duration) -> Result<Samples> {
        let start = Instant::now();
        let ask_repeatedly = async |probe: &mut Probe| {
            let mut waits = Vec::new();
            loop {
                pause(Duration::from_micros(fastrand::u64(..MAX_IDLE_MS * 1000))).await?;
                if start.elapsed() >= length {
                    return anyhow::Ok(waits);
                }
                let (wait, _) = probe.time_grant().await?;
                waits.push(wait.as_secs_f64() * 1e3);
            }
        };
        Ok(try_join_all(self.probes.iter_mut().map(ask_repeatedly))
            .await?
            .into_iter()
            .flatten()
            .collect())
    }
}
