//! What the scheduler remembers of each container.

use std::time::Duration;

use spinnery_records::Timestamp;
use spinnery_schedulers::{LaunchStage, work_done};

use crate::cluster::*;

#[test]
fn times_are_kept_to_the_millisecond_across_a_multiple_of_two_to_the_32() {
    let mut cluster = Cluster::of(one_queue(), 1, size(10, 10));
    let boundary = 420 << 32;
    cluster.now = Timestamp(boundary - 1);
    let id = cluster.start("q", "alice", 1, gb(1));
    cluster.settle();
    cluster.now = Timestamp(boundary);
    cluster.ask(id, 1, gb(1));
    let grants = cluster.held_by(id);
    assert_eq!(
        Vec::from_iter(grants.iter().map(|grant| grant.granted_at.0)),
        [boundary - 1, boundary]
    );

    let handed_out = Timestamp(boundary) + Duration::from_secs(600);
    cluster.set_launch_stage(grants[1].id, LaunchStage::Running);
    for at in [handed_out, handed_out + Duration::from_secs(1)] {
        grants.iter().for_each(|grant| cluster.await_launch(grant.id, at));
    }
    assert_eq!(Vec::from_iter(cluster.awaited_on(&grants[0].node)), [(grants[0].id, handed_out)]);
}

#[test]
fn a_batch_of_releases_is_reindexed_once() {
    let work_of_releasing = |count| {
        let mut cluster = Cluster::of(one_queue(), 1, size(100, 100));
        let id = cluster.start("q", "ann", 50, gb(1));
        let held = cluster.held_by(id);
        let before = work_done();
        for grant in &held[..count] {
            cluster.release(grant.id);
        }
        cluster.settle();
        work_done() - before
    };
    assert_eq!(work_of_releasing(50), work_of_releasing(1));
}
