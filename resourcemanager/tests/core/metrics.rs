//! The counts and timings of queues and of the cluster.

use std::time::Duration;

use spinnery_records::{FinalStatus, NodeState, Timing};
use spinnery_schedulers::ApplicationCounts;

use crate::rig::*;

#[test]
fn a_queue_counts_its_applications_as_pending_until_they_have_a_container() {
    let mut rig = Rig::with_nodes(&["a"]);
    let [finished, killed, running, _pending] = [(); 4].map(|()| rig.start_unmanaged());
    rig.obtain(running, 1);
    rig.obtain(killed, 2);
    rig.finish(finished, FinalStatus::Succeeded).unwrap();
    rig.kill("alice", killed.application).unwrap();
    rig.submit_with(|submission| submission.queue = "absent".into()).unwrap();
    let expected = ApplicationCounts {
        submitted: 4,
        pending: 1,
        running: 1,
        finished: 1,
        killed: 1,
        failed: 0,
    };
    for queue in ["root", "default"] {
        let counts = rig.core.queue_overview(queue).unwrap().report.counts;
        assert_eq!((counts.applications, counts.unmanaged), (expected, expected));
        assert_eq!((counts.allocated, counts.released), (3, 2));
    }
    let figures = rig.core.cluster_metrics();
    assert_eq!((figures.rejected, figures.nodes_in(NodeState::Running)), (1, 1));
    assert_eq!(figures.available.memory_mb(), 7 * 1024);
}

#[test]
fn each_container_has_waited_since_its_own_ask() {
    let mut rig = Rig::with_nodes(&["a"]);
    let [first, second] = [(); 2].map(|()| rig.start_unmanaged());
    rig.obtain(first, 8);
    rig.obtain(second, 1);
    rig.wait(Duration::from_secs(10));
    rig.obtain(second, 3);
    rig.obtain(second, 2);
    assert_eq!(rig.core.cluster_metrics().all_partitions.pending_containers, 2);
    rig.wait(Duration::from_secs(5));
    rig.kill("alice", first.application).unwrap();

    let figures = rig.core.cluster_metrics();
    let expected = Timing { count: 10, total: Duration::from_secs(15 + 5) };
    assert_eq!((figures.grant_waits.timing, figures.counts.waits), (expected, expected));
    assert_eq!(figures.all_partitions.pending_containers, 0);
    rig.wait(Duration::from_secs(1));
    rig.poll(second);
    assert_eq!(rig.core.cluster_metrics().granted_last_second, 2);
}
