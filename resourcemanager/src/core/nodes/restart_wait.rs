//! The wait for the nodes after a restart.
//!
//! Shares are wrong until the nodes have said who holds what, so nothing is granted at first. The
//! wait ends when exactly the nodes of the last run have registered again, or else at its timeout.

use serde::{Deserialize, Serialize};
use spinnery_records::{NodeId, Timestamp};
use tracing::info;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::core::timers::Timer;
use crate::core::{Core, Record};

/// A checksum of the set of registered nodes, whatever their order. It is stored in place of their
/// names, which would outgrow a ZooKeeper node. Its field names and its hash are a stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodesDigest {
    count: u64,
    sum_of_hashes: u64,
}

impl NodesDigest {
    pub(super) fn add(&mut self, id: &NodeId) {
        self.count += 1;
        self.sum_of_hashes = self.sum_of_hashes.wrapping_add(hash(id));
    }

    pub(super) fn remove(&mut self, id: &NodeId) {
        self.count -= 1;
        self.sum_of_hashes = self.sum_of_hashes.wrapping_sub(hash(id));
    }
}

fn hash(id: &NodeId) -> u64 {
    xxh3_64_with_seed(id.host.as_bytes(), id.port.into())
}

impl Core {
    /// Ends the wait if all nodes are back. From then on, it keeps the store's digest up to date.
    pub(in crate::core) fn check_registered_nodes(&mut self) {
        let registered = self.nodes.digest();
        if self.awaits_nodes && registered == self.stored_nodes && registered.count > 0 {
            info!("all {} nodes of the last run are back", registered.count);
            self.resume_placement();
        }
        if !self.awaits_nodes && registered != self.stored_nodes {
            self.stored_nodes = registered;
            self.journal.add(|| Record::Nodes(registered));
        }
    }

    pub(in crate::core) fn end_wait_for_nodes(&mut self, since: Timestamp) {
        let due = self.pauses.deadline(since, self.settings.node_wait);
        if due > self.now {
            return self.timers.set(due, Timer::NodeWaitOver { since });
        }
        self.scheduler.limit_allocations_to_nodes();
        self.resume_placement();
    }

    fn resume_placement(&mut self) {
        self.awaits_nodes = false;
        self.start_deferred_overcommit_timeouts();
    }
}
