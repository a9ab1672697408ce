//! What the running containers use, as their nodes last measured it.
//!
//! Every heartbeat of a Spinnery NodeManager measures all of its containers; Apache's measure none.
//! Scheduling needs none of this, so it is kept here, by the thread that decodes the heartbeat, and
//! never reaches the core. Only a container's last measurement does, along with its end.

use std::time::Duration;

use dashmap::DashMap;
use spinnery_records::{ContainerId, ContainerUsage, NodeId, Timestamp};

/// A node's measurements are dropped when it has sent none for this long.
const MAX_AGE: Duration = Duration::from_secs(120);
const EXPIRY_INTERVAL: Duration = Duration::from_secs(5);

/// The latest measurement of each running container, by node.
#[derive(Default)]
pub struct UsageTable {
    by_node: DashMap<NodeId, NodeMeasurements>,
}

struct NodeMeasurements {
    received_at: Timestamp,
    containers: Vec<(ContainerId, ContainerUsage)>,
}

impl UsageTable {
    /// Replaces all that is known of a node's containers by what one heartbeat says.
    pub fn replace(
        &self,
        node: &NodeId,
        containers: Vec<(ContainerId, ContainerUsage)>,
        now: Timestamp,
    ) {
        if containers.is_empty() {
            self.by_node.remove(node);
        } else {
            self.by_node.insert(node.clone(), NodeMeasurements { received_at: now, containers });
        }
    }

    pub fn get(&self, node: &NodeId, container: ContainerId) -> Option<ContainerUsage> {
        let measurements = self.by_node.get(node)?;
        measurements.containers.iter().find(|(id, _)| *id == container).map(|&(_, usage)| usage)
    }

    /// Drops the measurements of silent nodes from time to time. It never returns.
    pub async fn expire_periodically(&self, clock: fn() -> Timestamp) {
        loop {
            tokio::time::sleep(EXPIRY_INTERVAL).await;
            self.expire(clock());
        }
    }

    fn expire(&self, now: Timestamp) {
        self.by_node.retain(|_, measurements| now.since(measurements.received_at) < MAX_AGE);
    }
}

#[cfg(test)]
mod tests {
    use spinnery_records::ApplicationId;

    use super::*;

    #[test]
    fn a_measurement_lasts_until_the_next_heartbeat_or_until_it_is_old() {
        let table = UsageTable::default();
        let node = NodeId::new("n", 1);
        let id = ApplicationId { cluster_timestamp: 1, number: 1 }.attempt(1).container(0, 1);
        let usage = ContainerUsage { memory_mb: 10, peak_memory_mb: 30, cores: 0.5 };
        table.replace(&node, vec![(id, usage)], Timestamp(0));
        table.expire(Timestamp(1));
        assert_eq!(table.get(&node, id), Some(usage));
        table.expire(Timestamp(0) + MAX_AGE);
        assert_eq!(table.get(&node, id), None);

        table.replace(&node, vec![(id, usage)], Timestamp(0));
        table.replace(&node, Vec::new(), Timestamp(1));
        assert!(table.by_node.is_empty());
    }
}
