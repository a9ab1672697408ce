//! An interactive application, whose asks for one small container are timed.
//!
//! Its queue is far below its share, so an ask waits for the scheduler and not for its turn.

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
/// The longest time from a grant to the same probe's next ask.
const MAX_IDLE_MS: u64 = 200;
const SHORTEST_POLL: Duration = Duration::from_millis(1);
/// Calls are this many times closer together than the wait so far, so that a slow daemon is not
/// slowed further by being asked, and its figure is at most 5% too high.
const POLLS_PER_WAIT: u32 = 20;
const GRANT_TIMEOUT: Duration = Duration::from_mins(3);
const FAILOVER_POLL: Duration = Duration::from_millis(20);

pub struct Probe {
    am: ApplicationMaster,
    model: Rc<RefCell<ClusterModel>>,
}

/// Enough probes for about a hundred asks a second.
pub struct Probes(Vec<Probe>);

impl Probe {
    pub async fn start(cluster: &Cluster) -> Result<Self> {
        let site = &cluster.site;
        let am =
            ApplicationMaster::start(site, &mut site.client(USER), queues::INTERACTIVE).await?;
        Ok(Probe { am, model: cluster.shared_model() })
    }

    /// The time from an ask to its grant, and the epoch of the grant. It polls, which no real
    /// ApplicationMaster does, so that this is the daemon's time alone.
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

    /// Asks through a failover, and returns when a grant of a later epoch than `epoch` came.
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

    /// Returns once it holds and wants nothing.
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
        Ok(Probes(try_join_all((0..PROBES).map(|_| Probe::start(cluster))).await?))
    }

    /// Milliseconds from ask to grant, for all asks that are made within `length`.
    pub async fn latencies(&mut self, length: Duration) -> Result<Samples> {
        let start = Instant::now();
        let ask_repeatedly = async |probe: &mut Probe| {
            let mut waits = Vec::new();
            loop {
                pause(Duration::from_micros(fastrand::u64(..MAX_IDLE_MS * 1000))).await?;
                if start.elapsed() >= length {
                    return anyhow::Ok(waits);
                }
                waits.push(probe.time_grant().await?.0.as_secs_f64() * 1e3);
            }
        };
        Ok(try_join_all(self.0.iter_mut().map(ask_repeatedly))
            .await?
            .into_iter()
            .flatten()
            .collect())
    }
}
