//! The ApplicationMasters (AMs) of the scheduling load, each a task that calls `allocate` in a
//! loop.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use spinnery_protocol::wire;
use tokio::time::{Instant, sleep_until};

use super::am::ApplicationMaster;
use super::demand::Demand;
use super::model::ClusterModel;
use super::nodes::next_tick;
use super::topology;
use super::workload::{Application, ClusterShape};
use crate::daemons::Site;
use crate::queues;

/// How often an idle AM calls `allocate`, which is as often as MapReduce's does.
pub const CALL_INTERVAL: Duration = Duration::from_secs(1);
/// The fewest tasks that an application keeps pending. One with many small containers keeps half as
/// many as fit in its share, or too few requests would hold it below that share.
const MIN_BACKLOG: usize = 64;
const MAX_CONCURRENT_STARTS: usize = 16;

/// What all the AMs request.
#[derive(Clone, Copy)]
pub enum RequestMode {
    /// Each requests its initial tasks, one backlog at a time.
    FirstTasks,
    /// Each always has a backlog of tasks, so the cluster is full.
    Backlog,
    /// Each requests one container for each that completes, so utilization stays the same.
    Replacements,
    Nothing,
}

/// One application of the scheduling load: its AM and its pending tasks.
pub struct RunningApplication {
    number: usize,
    am: ApplicationMaster,
    demand: Demand,
    backlog: usize,
    /// How many of its first tasks it has yet to ask for.
    first_tasks: usize,
    blacklist: Vec<usize>,
    model: Rc<RefCell<ClusterModel>>,
    /// Whether a failover is expected. Otherwise a failed call fails the benchmark.
    expects_failover: bool,
}

impl RunningApplication {
    /// Starts the workload's applications, in order. `counts` has the number of containers in each
    /// one's share.
    pub async fn start_all(
        site: &Site,
        shape: ClusterShape,
        counts: &[usize],
        model: &Rc<RefCell<ClusterModel>>,
    ) -> Result<Vec<Self>> {
        let start = async |(number, application): (usize, Application)| {
            let Application { user, leaf, size, style, blacklist } = application;
            let mut am =
                ApplicationMaster::start(site, &mut site.client(&user), &queues::path(leaf))
                    .await?;
            // The blacklist goes in a call of its own, because Apache YARN may act on a call's
            // requests before it reads the blacklist.
            if !blacklist.is_empty() {
                am.blacklist(blacklist.iter().copied().map(topology::host));
                am.allocate().await?;
            }
            Ok(RunningApplication {
                number,
                am,
                demand: Demand::new(style, size, shape.nodes, number as u64),
                backlog: MIN_BACKLOG.max(counts[number] / 2),
                first_tasks: counts[number],
                blacklist,
                model: Rc::clone(model),
                expects_failover: site.has_standby(),
            })
        };
        let starting = stream::iter(shape.applications()).enumerate().map(start);
        starting.buffered(MAX_CONCURRENT_STARTS).try_collect().await
    }

    /// Calls `allocate` until the future is dropped: at each interval, and sooner when many
    /// containers have completed.
    pub async fn run(
        mut self,
        mut due: Instant,
        request_mode: Rc<Cell<RequestMode>>,
    ) -> Result<Infallible> {
        let on_completion = self.model.borrow().application_notifier(self.number);
        let mut successes = 0;
        loop {
            tokio::select! {
                biased;
                () = on_completion.notified() => due = Instant::now(),
                () = sleep_until(due) => {}
            }
            let shortfall = self.backlog.saturating_sub(self.demand.pending());
            match request_mode.get() {
                RequestMode::FirstTasks => {
                    let count = shortfall.min(self.first_tasks);
                    self.first_tasks -= count;
                    self.demand.add_tasks(count);
                }
                RequestMode::Backlog => self.demand.add_tasks(shortfall),
                RequestMode::Replacements => self.demand.add_tasks(successes),
                RequestMode::Nothing => self.demand.withdraw_all(),
            }
            self.am.ask(self.demand.take_changes());
            successes = match self.am.allocate().await {
                Ok(reply) => self.accept(&reply)?,
                Err(error) if self.expects_failover => {
                    self.demand.repeat_all();
                    if self.am.reregister_after(&error).await {
                        self.am.blacklist(self.blacklist.iter().copied().map(topology::host));
                    }
                    0
                }
                Err(error) => return Err(error.into()),
            };
            due = next_tick(due, CALL_INTERVAL);
        }
    }

    /// Starts the allocated containers, and returns how many the reply reports as succeeded.
    fn accept(&mut self, reply: &wire::AllocateResponse) -> Result<usize> {
        let mut model = self.model.borrow_mut();
        for container in &reply.allocated_containers {
            let node = model.start(self.number, container)?;
            self.demand.assign(node, container.allocation_request_id())?;
        }
        model.complete(self.number, &reply.completed_container_statuses)
    }
}
