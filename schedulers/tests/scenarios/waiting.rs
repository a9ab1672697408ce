//! The explanations that a waiting application gets.

use spinnery_conf::queues::{Amounts, QueuePlan, QueueSpec};

use crate::cluster::*;

#[test]
fn no_healthy_node() {
    let mut cluster = Cluster::of(one_queue(), 0, gb(1));
    let ann = cluster.start_with_am("q", "ann", gb(1));
    assert_eq!(
        cluster.explanation(ann),
        "Application is added to the scheduler and is not yet activated. Skipping AM assignment as \
         cluster resource is empty. The cluster has no healthy node: none has registered, or all \
         are unhealthy or lost."
    );
}

#[test]
fn no_node_large_enough() {
    let mut cluster = Cluster::of(one_queue(), 3, size(4, 4));
    let ann = cluster.start_with_am("q", "ann", gb(6));
    assert_eq!(
        cluster.explanation(ann),
        "Application is Activated, waiting for resources to be assigned for AM. No node is large \
         enough for <memory:6144, vCores:1>; the one with the most memory has <memory:4096, \
         vCores:4>. The setting is yarn.nodemanager.resource.memory-mb."
    );
}

#[test]
fn the_limit_on_ams() {
    let mut cluster = Cluster::new(QueuePlan::capacity([QueueSpec::percent("q", 100.0)]));
    let [_, bob] = ["ann", "bob"].map(|user| cluster.start_with_am("q", user, gb(6)));
    assert_eq!(
        cluster.explanation(bob),
        "Application is added to the scheduler and is not yet activated. Queue's AM resource limit \
         exceeded. The ApplicationMasters of queue root.q hold <memory:6144, vCores:1> and may hold \
         <memory:10240>; the next container needs <memory:6144, vCores:1>. The setting is \
         yarn.scheduler.capacity.root.q.maximum-am-resource-percent."
    );
}

#[test]
fn the_user_limit() {
    let mut cluster =
        Cluster::new(QueuePlan::capacity([QueueSpec::percent("q", 25.0), elastic("b", 75.0)]));
    let ann = cluster.start("q", "ann", 99, gb(1));
    assert_eq!(
        cluster.explanation(ann),
        "User capacity has reached its maximum limit. User ann holds <memory:26624, vCores:26> in \
         queue root.q, above the limit of <memory:25600>, which is the queue's capacity \
         times its factor. The setting is yarn.scheduler.capacity.root.q.user-limit-factor."
    );
}

#[test]
fn a_parents_maximum() {
    let parent = QueueSpec::fair("p", 1.0).with_maximum(Amounts::absolute(size(8, 50)));
    let mut cluster =
        Cluster::new(QueuePlan::fair([parent.with_children([QueueSpec::fair("q", 1.0)])]));
    let ann = cluster.start("p.q", "ann", 9, gb(3));
    assert_eq!(
        cluster.explanation(ann),
        "(Resource request: <memory:3072, vCores:1> exceeds current queue or its parents maximum \
         resource allowed). The containers of queue root.p hold <memory:6144, vCores:2> and may \
         hold <memory:8192, vCores:50>; the next container needs <memory:3072, vCores:1>. The setting is \
         <maxResources> of queue root.p in the allocation file."
    );
}

#[test]
fn a_limit_on_running_applications() {
    let mut cluster =
        Cluster::new(with(one_queue(), |plan| plan.running_per_user.default = Some(2)));
    let [.., third] = [(); 3].map(|()| cluster.start_with_am("q", "ann", gb(1)));
    assert_eq!(
        cluster.explanation(third),
        "Application is added to the scheduler and is not yet activated. The user \"ann\" has \
         reached the maximum limit of runnable applications. User ann may run 2 at \
         once. The setting is yarn.scheduler.capacity.user.max-parallel-apps."
    );
}

#[test]
fn a_full_cluster() {
    let mut cluster = Cluster::new(QueuePlan::capacity([elastic("a", 75.0), elastic("b", 25.0)]));
    let ann = cluster.start("a", "ann", 100, gb(1));
    assert_eq!(cluster.waits_for(ann), None);
    let bob = cluster.start("b", "bob", 1, gb(1));
    assert_eq!(
        cluster.explanation(bob),
        "No node has <memory:1024, vCores:1> free. Of <memory:102400, vCores:100>, <memory:102400, \
         vCores:100> is in use. Queue root.b uses <memory:0, vCores:0> and its share is \
         <memory:25600, vCores:25>. The setting is yarn.scheduler.capacity.root.b.capacity."
    );
}
