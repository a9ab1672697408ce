//! How a node queues opportunistic containers under Apache's ResourceManager, which grants them
//! whether or not there is room.

use crate::keys::keys;
use crate::values::{Int, Text};
use crate::{Reader, quoted};

keys! {
    "Queuing opportunistic containers", read by "the NodeManager";
    MAX_LENGTH: Int = "yarn.nodemanager.opportunistic-containers-max-queue-length" or "0",
        "Under Apache's ResourceManager, how many opportunistic containers may wait for room. With \
         0 the node runs none. Spinnery's ResourceManager grants them only where there is room.";
    POLICY: Text = "yarn.nodemanager.opportunistic-containers-queue-policy" or "BY_QUEUE_LEN",
        "`BY_RESOURCES` replaces that limit: the node runs each one that fits, and queues none.";
}

/// What a node does with a container of the lower tier, as in Hadoop's
/// `OpportunisticContainersQueuePolicy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueuePolicy {
    /// Up to this many wait for room. With 0, none is started even where there is room.
    ByQueueLength(usize),
    /// It is started if it fits, and is otherwise refused.
    ByResources,
}

impl QueuePolicy {
    pub const MAX_LENGTH_KEY: &str = MAX_LENGTH.name;

    pub(super) fn read(reader: &mut Reader) -> Self {
        let by_length = QueuePolicy::ByQueueLength(reader.get(&MAX_LENGTH).try_into().unwrap_or(0));
        match reader.get(&POLICY).as_str() {
            "BY_QUEUE_LEN" => by_length,
            "BY_RESOURCES" => QueuePolicy::ByResources,
            other => {
                let message = format!(
                    "{} is not a policy; write BY_QUEUE_LEN or BY_RESOURCES",
                    quoted(other)
                );
                reader.error(POLICY.name, message);
                by_length
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Site;

    #[test]
    fn a_negative_length_is_none_and_an_unknown_policy_is_an_error() {
        let read = |key, value| Site::from_pairs([(key, value)]).read(QueuePolicy::read);
        assert_eq!(read(MAX_LENGTH.name, "-1").settings, QueuePolicy::ByQueueLength(0));
        assert_eq!(read(MAX_LENGTH.name, "7").settings, QueuePolicy::ByQueueLength(7));
        assert_eq!(read(POLICY.name, "BY_RESOURCES").settings, QueuePolicy::ByResources);
        assert!(read(POLICY.name, "fifo").problems[0].is_error());
    }
}
