//! Decides which containers' logs are uploaded.

use spinnery_conf::node::{AggregationSettings, LogPolicy};
use spinnery_conf::values::float;
use spinnery_records::{ContainerId, ExitStatus, LogAggregationContext};

const KILLED: ExitStatus = ExitStatus(128 + libc::SIGKILL);
const TERMINATED: ExitStatus = ExitStatus(128 + libc::SIGTERM);
/// Containers are numbered from 1, and the first is the ApplicationMaster's.
const FIRST_TASK_SEQUENCE: u64 = 2;

/// One of Hadoop's `ContainerLogAggregationPolicy` classes, with its parameters.
pub struct Policy {
    kind: LogPolicy,
    sample_rate: f32,
    /// Sampling begins after this many containers besides the ApplicationMaster's.
    unsampled: u32,
}

impl Policy {
    /// The application's policy. As in Hadoop, an unknown class gives the site's policy, and a bad
    /// parameter its default.
    pub fn of(rules: &LogAggregationContext, settings: &AggregationSettings) -> Self {
        let kind = rules.policy.as_deref().and_then(LogPolicy::of_class);
        let parameters = rules.policy_parameters.as_ref().unwrap_or(&settings.policy_parameters);
        Policy::new(kind.unwrap_or(settings.policy), parameters)
    }

    fn new(kind: LogPolicy, parameters: &str) -> Self {
        let values =
            |name| parameters.rsplit(',').filter_map(move |parameter| parameter.strip_prefix(name));
        let rate = values("SR:").filter_map(float).find(|rate| (0.0..=1.0).contains(rate));
        let unsampled = values("MIN:").find_map(|count| count.parse().ok());
        Policy { kind, sample_rate: rate.unwrap_or(0.2), unsampled: unsampled.unwrap_or(20) }
    }

    /// Whether the logs of a container that ended with this status are uploaded.
    pub fn wants(&self, id: ContainerId, is_am: bool, status: ExitStatus) -> bool {
        let has_succeeded = status == ExitStatus::SUCCESS;
        // `FailedContainerLogAggregationPolicy` takes YARN's own negative statuses for failures.
        let has_failed = !has_succeeded && status != KILLED && status != TERMINATED;
        match self.kind {
            LogPolicy::All => true,
            LogPolicy::None => false,
            LogPolicy::Am => is_am,
            LogPolicy::Failed => has_failed,
            LogPolicy::AmOrFailed => is_am || has_failed,
            LogPolicy::FailedOrKilled => !has_succeeded,
            LogPolicy::Sample => is_am || !has_succeeded || self.samples(id),
            LogPolicy::LimitSize => status != ExitStatus::EXCESS_LOGS,
        }
    }

    /// Takes the given fraction of an application's containers, evenly spaced.
    fn samples(&self, id: ContainerId) -> bool {
        let taken_by = |sequence: u64| (sequence as f64 * f64::from(self.sample_rate)) as u64;
        id.sequence() < FIRST_TASK_SEQUENCE + u64::from(self.unsampled)
            || taken_by(id.sequence()) > taken_by(id.sequence() - 1)
    }
}

#[cfg(test)]
mod tests {
    use spinnery_records::ApplicationId;

    use super::*;

    fn sampled(parameters: &str) -> usize {
        let attempt = ApplicationId { cluster_timestamp: 1, number: 1 }.attempt(1);
        let policy = Policy::new(LogPolicy::Sample, parameters);
        let containers = (2..=1000).map(|sequence| attempt.container(3, sequence));
        containers.filter(|&id| policy.wants(id, false, ExitStatus::SUCCESS)).count()
    }

    #[test]
    fn sampling_takes_the_first_containers_and_a_fraction_of_the_rest() {
        assert_eq!(sampled(""), 20 + 196);
        assert_eq!(sampled("SR:7,MIN:-1,nonsense"), 20 + 196);
        assert_eq!(sampled("SR:0.75,MIN:0"), 750);
        assert_eq!(sampled("MIN:5,SR:0"), 5);
        assert_eq!(sampled("SR:1"), 999);
    }
}
