//! Locality and blacklists: which nodes containers go to.

use std::time::Duration;

use spinnery_conf::queues::{LocalityDelay, QueuePlan};
use spinnery_records::{ApplicationId, Ask};
use spinnery_schedulers::WaitKind;

use crate::cluster::*;

fn start_asking(cluster: &mut Cluster, asks: impl Into<Vec<Ask>>) -> ApplicationId {
    let id = cluster.start("q", "ann", 0, gb(1));
    cluster.set_asks(id, asks.into()).unwrap();
    id
}

fn near_n2(count: u32, rack: bool, anywhere: bool) -> [Ask; 3] {
    [ask_at("n2", count, true), ask_at("/r0", count, rack), ask_at("*", count, anywhere)]
}

/// Four nodes with room for one container each.
fn small(locality: LocalityDelay) -> Cluster {
    Cluster::of(QueuePlan { locality, ..one_queue() }, 4, gb(1))
}

#[test]
fn containers_spread_over_the_roomiest_nodes() {
    let mut cluster = Cluster::of(one_queue(), 3, size(4, 4));
    let ann = cluster.start("q", "ann", 5, gb(1));
    assert_eq!(cluster.hosts(ann), ["n0", "n1", "n2", "n0", "n1"]);
}

#[test]
fn a_request_waits_for_its_host_and_then_for_its_rack() {
    let delays = [
        LocalityDelay::Offers { node: Some(2), additional_rack: Some(1) },
        LocalityDelay::Fractions { node: 0.5, rack: 0.25 },
        LocalityDelay::Times { node: Duration::from_millis(500), rack: Duration::from_millis(250) },
    ];
    for delay in delays {
        let mut cluster = small(delay);
        let ann = start_asking(&mut cluster, near_n2(3, true, true));
        cluster.wait(Duration::from_millis(499));
        assert_eq!(cluster.hosts(ann), ["n2"]);
        assert_eq!(cluster.waits_for(ann), Some(WaitKind::LocalityDelay));
        cluster.wait(Duration::from_millis(250));
        assert_eq!(cluster.hosts(ann), ["n2", "n0"]);
        cluster.wait(Duration::from_millis(1));
        assert_eq!(cluster.hosts(ann), ["n2", "n0", "n1"]);
    }
}

#[test]
fn without_a_delay_the_closest_node_is_still_preferred() {
    let mut cluster = small(LocalityDelay::Off);
    let ann = start_asking(&mut cluster, near_n2(3, true, true));
    assert_eq!(cluster.hosts(ann), ["n2", "n0", "n1"]);
}

#[test]
fn others_use_the_nodes_that_a_waiting_request_passes_over() {
    let mut cluster = small(LocalityDelay::Fractions { node: 1.0, rack: 1.0 });
    let ann = start_asking(&mut cluster, near_n2(2, true, true));
    let bob = cluster.start("q", "bob", 9, gb(1));
    assert_eq!(cluster.counts([ann, bob]), [1, 3]);
}

#[test]
fn a_request_that_insists_waits_for_ever_and_takes_its_host_when_free() {
    for (rack, expected) in [(false, vec!["n2"]), (true, vec!["n2", "n0"])] {
        let mut cluster = small(LocalityDelay::Off);
        let ann = start_asking(&mut cluster, near_n2(3, rack, false));
        cluster.wait_seconds(600);
        assert_eq!(cluster.hosts(ann), expected);
        assert_eq!(cluster.waits_for(ann), Some(WaitKind::NoAcceptableNode));
        cluster.finish_containers(ann, 1);
        assert_eq!(cluster.hosts(ann).last().unwrap(), "n2");
    }
}

#[test]
fn hosts_may_be_named_in_an_earlier_call_than_the_total() {
    let mut cluster = small(LocalityDelay::Off);
    let [host, rack, total] = near_n2(1, false, false);
    let ann = start_asking(&mut cluster, [host, rack]);
    assert_eq!(cluster.counts([ann]), [0]);
    cluster.set_asks(ann, vec![total]).unwrap();
    assert_eq!(cluster.hosts(ann), ["n2"]);
}

#[test]
fn a_blacklist_holds_hosts_and_racks_until_they_are_taken_off() {
    let mut cluster = small(LocalityDelay::Off);
    let ann = cluster.start("q", "ann", 9, gb(1));
    cluster.update_blacklist(ann, &["/r0".to_owned(), "n1".to_owned()], &[]).unwrap();
    assert_eq!(cluster.hosts(ann), ["n3"]);
    cluster.update_blacklist(ann, &[], &["n1".to_owned()]).unwrap();
    assert_eq!(cluster.hosts(ann), ["n3", "n1"]);
    assert!(cluster.update_blacklist(ann, &["*".to_owned()], &[]).is_err());
}

#[test]
fn the_ams_blacklist_is_for_its_own_container_only() {
    let mut cluster = small(LocalityDelay::Off);
    let ann = cluster.start_with_am("q", "ann", gb(1));
    cluster.set_am_blacklist(ann, &["n0".to_owned()]);
    cluster.settle();
    cluster.ask(ann, 1, gb(1));
    assert_eq!(cluster.hosts(ann), ["n1", "n0"]);
}
