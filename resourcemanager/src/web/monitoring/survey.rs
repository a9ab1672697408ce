//! Gathers the figures from the core, a page at a time, and adds them up away from its thread.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use spinnery_conf::queues::SchedulerKind;
use spinnery_schedulers::WaitKind;

use crate::core::{ClusterFigures, Core, QueueOverview};
use crate::service::ReportService;
use crate::service::ServiceError;
use crate::time;

/// Hadoop's `running_N` count the applications that have run for at least N minutes, and less than
/// the next N.
pub const AGES: [u64; 4] = [0, 60, 300, 1440];

pub struct Survey {
    pub kind: SchedulerKind,
    pub cluster: ClusterFigures,
    pub queues: Vec<(QueueOverview, Census)>,
}

/// Of the applications in a queue and beneath it.
#[derive(Default)]
pub struct Census {
    pub asking: u64,
    pub by_age: [u64; AGES.len()],
    pub waiting: BTreeMap<WaitKind, u64>,
    pub asking_users: usize,
}

impl Survey {
    pub async fn take(reports: &ReportService, with_queues: bool) -> Result<Self, ServiceError> {
        let whole = |core: &Core| Ok((core.scheduler().plan().kind, core.cluster_figures()));
        let (kind, figures) = reports.read(whole).await?;
        let mut survey = Survey { kind, cluster: figures, queues: Vec::new() };
        if !with_queues {
            return Ok(survey);
        }
        let queues =
            reports.read_pages(usize::MAX, |core, after| Ok(core.queue_overviews(after))).await?;
        let activities =
            reports.read_pages(usize::MAX, |core, after| Ok(core.activities(after))).await?;

        let now = time::now();
        let mut censuses: HashMap<&str, Census> = HashMap::new();
        let mut asking_users: Vec<(&str, &Arc<str>)> = Vec::new();
        for (leaf, activity) in &activities {
            let minutes = activity.running_since.map(|since| now.since(since).as_secs() / 60);
            let age = minutes.and_then(|minutes| AGES.iter().rposition(|&age| age <= minutes));
            let ends = leaf.match_indices('.').map(|(end, _)| end).chain([leaf.len()]);
            for path in ends.map(|end| &leaf[..end]) {
                let census = censuses.entry(path).or_default();
                age.into_iter().for_each(|age| census.by_age[age] += 1);
                activity
                    .wait
                    .into_iter()
                    .for_each(|kind| *census.waiting.entry(kind).or_default() += 1);
                if activity.is_asking {
                    census.asking += 1;
                    asking_users.push((path, &activity.user));
                }
            }
        }
        asking_users.sort_unstable();
        asking_users.dedup();
        for (path, _) in asking_users {
            censuses.entry(path).or_default().asking_users += 1;
        }
        for queue in queues {
            let census = censuses.remove(&*queue.report.path).unwrap_or_default();
            survey.queues.push((queue, census));
        }
        Ok(survey)
    }
}
