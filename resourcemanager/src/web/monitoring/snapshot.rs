//! Reads the metrics from the core, a page at a time, and adds them up away from its thread.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use spinnery_conf::queues::SchedulerKind;
use spinnery_schedulers::WaitKind;

use crate::core::{ClusterMetrics, Core, QueueOverview};
use crate::service::{ReportService, ServiceError, queue_and_ancestors};
use crate::time;
use crate::usage::TotalUse;

/// Hadoop's `running_N` count the applications that have run for at least N minutes, and less than
/// the next N.
pub const AGES: [u64; 4] = [0, 60, 300, 1440];

/// The numbers behind one response to Prometheus or JMX.
pub struct Snapshot {
    pub kind: SchedulerKind,
    pub cluster: ClusterMetrics,
    pub queues: Vec<(QueueOverview, QueueActivity)>,
}

/// What the applications in a queue and beneath it are doing.
#[derive(Default)]
pub struct QueueActivity {
    /// How many have requests outstanding.
    pub asking: u64,
    /// How many are running, by the ranges of [`AGES`].
    pub by_age: [u64; AGES.len()],
    pub waiting: BTreeMap<WaitKind, u64>,
    pub asking_users: usize,
    /// What their containers of both tiers really use.
    pub used: TotalUse,
}

impl Snapshot {
    pub async fn take(reports: &ReportService, with_queues: bool) -> Result<Self, ServiceError> {
        let whole = |core: &Core| Ok((core.scheduler().plan().kind, core.cluster_metrics()));
        let (kind, metrics) = reports.read(whole).await?;
        let mut snapshot = Snapshot { kind, cluster: metrics, queues: Vec::new() };
        if !with_queues {
            return Ok(snapshot);
        }
        let queues =
            reports.read_pages(usize::MAX, |core, after| Ok(core.queue_overviews(after))).await?;
        let activities =
            reports.read_pages(usize::MAX, |core, after| Ok(core.activities(after))).await?;
        let use_by_queue = reports.use_by_queue().await?;

        let now = time::now();
        let mut by_queue: HashMap<&str, QueueActivity> = HashMap::new();
        let mut asking_users: Vec<(&str, &Arc<str>)> = Vec::new();
        for (leaf, activity) in &activities {
            let minutes = activity.running_since.map(|since| now.since(since).as_secs() / 60);
            let age = minutes.and_then(|minutes| AGES.iter().rposition(|&age| age <= minutes));
            for path in queue_and_ancestors(leaf) {
                let queue_activity = by_queue.entry(path).or_default();
                age.into_iter().for_each(|age| queue_activity.by_age[age] += 1);
                activity
                    .wait
                    .into_iter()
                    .for_each(|kind| *queue_activity.waiting.entry(kind).or_default() += 1);
                if activity.is_asking {
                    queue_activity.asking += 1;
                    asking_users.push((path, &activity.user));
                }
            }
        }
        asking_users.sort_unstable();
        asking_users.dedup();
        for (path, _) in asking_users {
            by_queue.entry(path).or_default().asking_users += 1;
        }
        for (path, &used) in &use_by_queue {
            by_queue.entry(path).or_default().used = used;
        }
        for queue in queues {
            let queue_activity = by_queue.remove(&*queue.report.path).unwrap_or_default();
            snapshot.queues.push((queue, queue_activity));
        }
        Ok(snapshot)
    }
}
