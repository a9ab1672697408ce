//! Loads on the lower tier.

use std::time::Duration;

use spinnery_conf::queues::QueuePlan;
use spinnery_records::{LowerTierSupport, NodeId, Tier};

use super::{Cost, OPERATIONS, Run, TASK, TASKS_PER_NODE, ask, host, queues, scaled};

/// So many tasks fit in the slack of one node.
const SLACK_TASKS: u64 = 4;

fn node(number: usize) -> NodeId {
    NodeId::new(&host(number), 1)
}

/// Leaves of which the first is guaranteed, and all others have this tier.
fn plan(leaves: usize, tier: Tier) -> QueuePlan {
    let tiers = [("root".to_owned(), tier), ("root.q0".to_owned(), Tier::Guaranteed)];
    QueuePlan { tiers: tiers.into(), ..queues(leaves) }
}

fn offer_slack(run: &mut Run, nodes: usize) {
    for number in 0..nodes {
        run.scheduler.set_lower_tier_support(&node(number), LowerTierSupport::Full);
        run.scheduler.set_node_slack(&node(number), TASK.times(SLACK_TASKS));
    }
}

/// A cluster that the first leaf has filled, and whose slack the other leaves have filled. The
/// first leaf asks for `backlog` more tasks.
fn full(scale: f64, tier: Tier, backlog: usize) -> Run {
    let nodes = scaled(scale, 2000);
    let leaves = 1 + scaled(scale, 200);
    let mut run = Run::new(plan(leaves, tier), nodes);
    offer_slack(&mut run, nodes);
    run.start(0, 0, vec![ask(0, "*", nodes * TASKS_PER_NODE + backlog)]);
    run.settle();
    for number in 0..scaled(scale, 1000) {
        run.start(1 + number % (leaves - 1), number, vec![ask(0, "*", 1000)]);
    }
    run.wait(Duration::from_secs(2));
    assert_eq!(run.running.len(), nodes * (TASKS_PER_NODE + SLACK_TASKS as usize));
    run
}

pub fn both_full(scale: f64) -> Cost {
    full(scale, Tier::BestEffort, OPERATIONS).measure_releases()
}

/// Each node reports once in a second.
pub fn new_slack(scale: f64) -> Cost {
    full(scale, Tier::BestEffort, 0).measure(|run| {
        let reports = 2 * run.nodes;
        for report in 0..reports {
            let slack = TASK.times(run.random.u64(..2 * SLACK_TASKS));
            let id = node(report % run.nodes);
            run.call(|scheduler| scheduler.set_node_slack(&id, slack));
            let has_second_passed = (report + 1) % run.nodes == 0;
            run.wait(Duration::from_secs(has_second_passed.into()));
        }
        reports
    })
}

/// Each promotion that waits is tried in vain at most once, so the releases are as many as they.
pub fn promotions(scale: f64) -> Cost {
    full(scale, Tier::Overflow, 0).measure(|run| {
        let releases = run.nodes * SLACK_TASKS as usize;
        (0..releases).for_each(|_| run.release_one());
        assert!(run.scheduler.queue_reports("")[0].counts.promoted > 0);
        releases
    })
}

/// Nodes evict all that they have in the lower tier, which is often three of one application.
pub fn evictions(scale: f64) -> Cost {
    full(scale, Tier::BestEffort, 0).measure(|run| {
        let mut evicted = 0;
        for number in (0..run.nodes / 4).flat_map(|number| [number; 6]) {
            let grants = run.scheduler.containers_on(&node(number));
            for grant in grants.iter().filter(|grant| !grant.class.is_guaranteed()) {
                run.call(|scheduler| scheduler.count_eviction(grant.id));
                run.call(|scheduler| scheduler.release(grant.id));
                evicted += 1;
            }
            run.settle();
        }
        evicted
    })
}

pub fn half_without_tiers(scale: f64) -> Cost {
    let nodes = scaled(scale, 4000);
    let mut run = Run::new(plan(2, Tier::BestEffort), nodes);
    for number in nodes / 2..nodes {
        run.scheduler.set_lower_tier_support(&node(number), LowerTierSupport::OpportunisticOnly);
    }
    offer_slack(&mut run, nodes / 2);
    run.start(1, 0, vec![ask(0, "*", 100 * nodes)]);
    run.measure_releases()
}
