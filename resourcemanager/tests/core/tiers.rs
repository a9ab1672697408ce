//! Best-effort containers: slack, evictions, promotion in place, and restarts.

use std::time::Duration;

use spinnery_records::ContainerClass::{BestEffort, Guaranteed};
use spinnery_records::*;
use spinnery_resourcemanager::core::*;

use crate::rig::*;
use crate::stored::Stored;

const BEST_EFFORT_TAG: &str = "spinnery.tier=best-effort";

/// One queue in this tier, and the node `a` with 8 GB.
fn rig_in(tier: Tier) -> Rig {
    let mut rig = Rig::new(settings(), queue_in(tier));
    rig.join("a", Vec::new()).unwrap();
    rig
}

impl Rig {
    fn report_slack(&mut self, slack: Resources, containers: Vec<ContainerStatus>) {
        self.slacks.insert(node("a"), slack);
        self.report("a", containers);
    }

    fn slack_in_force(&self) -> Resources {
        self.core.scheduler().cluster_usage().slack
    }

    /// Fills node `a` with guaranteed containers, and adds one in its slack, which comes last.
    fn overflow_by_one(&mut self) -> (AttemptId, Vec<ContainerId>) {
        let attempt = self.start_unmanaged();
        self.report_slack(GB, Vec::new());
        let mut containers = self.obtain(attempt, 9);
        containers.sort_by_key(|&id| self.class_of(id));
        assert_eq!(self.class_of(containers[7]), Guaranteed);
        assert_eq!(self.class_of(containers[8]), BestEffort);
        (attempt, containers)
    }
}

fn end_of_the_first(containers: &[ContainerId]) -> Vec<ContainerStatus> {
    [vec![exited(containers[0], 0)], all_running(&containers[1..])].concat()
}

#[test]
fn a_tag_lowers_the_tasks_but_not_the_am_and_a_bad_one_is_refused() {
    let mut rig = rig_in(Tier::Guaranteed);
    rig.submit_with(|submission| submission.tags = vec![BEST_EFFORT_TAG.into()]).unwrap();
    let am = rig.last_am();
    assert_eq!(am.class, Guaranteed);
    rig.register(am.id.attempt).unwrap();
    let task = rig.obtain(am.id.attempt, 1)[0];
    assert_eq!(rig.tokens[&task].class, BestEffort);

    let bad = rig.submit_with(|submission| submission.tags = vec!["spinnery.tier=low".into()]);
    let refusal = bad.unwrap_err().to_string();
    assert!(refusal.contains("best-effort"), "{refusal}");
}

#[test]
fn only_nodes_that_know_tiers_get_best_effort_containers_or_have_slack() {
    for support in [LowerTierSupport::None, LowerTierSupport::OpportunisticOnly] {
        let mut rig = Rig::new(settings(), queue_in(Tier::BestEffort));
        rig.lower_tier_support = support;
        rig.join("a", Vec::new()).unwrap();
        rig.report_slack(GB, Vec::new());
        let attempt = rig.start_unmanaged();
        assert_eq!(rig.obtain(attempt, 1), []);
        assert_eq!(rig.slack_in_force(), Resources::ZERO);

        // The NodeManager is replaced by one of ours, on the same port.
        rig.lower_tier_support = LowerTierSupport::Full;
        rig.join("a", Vec::new()).unwrap();
        assert_eq!(rig.poll(attempt).granted.len(), 1);
    }
}

#[test]
fn slack_counts_when_it_moves_by_a_twentieth_or_a_container_ends() {
    let mut rig = rig_in(Tier::BestEffort);
    let attempt = rig.start_unmanaged();
    let task = rig.obtain(attempt, 1)[0];
    for (reported, in_force) in [(2000, 2000), (2099, 2000), (1901, 2000), (2100, 2100), (0, 0)] {
        rig.report_slack(Resources::new(reported, 0), all_running(&[task]));
        assert_eq!(rig.slack_in_force().memory_mb(), in_force, "after {reported}");
    }
    rig.report_slack(Resources::new(2000, 0), all_running(&[task]));
    rig.report_slack(Resources::new(1990, 0), vec![exited(task, 0)]);
    assert_eq!(rig.slack_in_force().memory_mb(), 1990);
}

#[test]
fn the_room_of_an_ended_container_is_not_granted_on_the_slack_that_it_gave() {
    let mut rig = rig_in(Tier::BestEffort);
    let attempt = rig.start_unmanaged();
    rig.report_slack(GB, Vec::new());
    let containers = rig.obtain(attempt, 20);
    assert_eq!(containers.len(), 9);
    rig.report_slack(Resources::ZERO, end_of_the_first(&containers));
    assert_eq!(rig.poll(attempt).granted.len(), 0);
}

#[test]
fn a_released_container_is_deducted_from_the_slack_until_it_has_stopped() {
    let mut rig = rig_in(Tier::BestEffort);
    let attempt = rig.start_unmanaged();
    rig.report_slack(GB.times(2), Vec::new());
    let containers = rig.obtain(attempt, 20);
    assert_eq!(containers.len(), 10);
    rig.report("a", all_running(&containers));

    // Of the three gigabytes that are released, two may be those that the slack came from.
    let (released, kept) = containers.split_at(3);
    let call = AllocateCall { releases: released.into(), ..AllocateCall::default() };
    assert_eq!(rig.allocate(attempt, call).unwrap().granted.len(), 1);
    assert_eq!(rig.report("a", all_running(&containers)).stop, released);
    assert_eq!(rig.slack_in_force(), Resources::ZERO);

    let ended = released.iter().map(|&id| exited(id, 143));
    rig.report_slack(GB, ended.chain(all_running(kept)).collect());
    assert_eq!(rig.slack_in_force(), GB);
    assert_eq!(rig.poll(attempt).granted.len(), 1);
}

#[test]
fn slack_lapses_after_a_minute_of_silence_and_whenever_its_node_stops_vouching_for_it() {
    let mut rig = rig_in(Tier::BestEffort);
    let second = Duration::from_secs(1);
    for _ in 0..3 {
        rig.report_slack(GB, Vec::new());
        rig.wait(MINUTE - second);
        assert_eq!(rig.slack_in_force(), GB);
    }
    rig.wait(second);
    assert_eq!(rig.slack_in_force(), Resources::ZERO);

    let causes: [fn(&mut Rig); 4] = [
        |rig| {
            rig.slacks.clear();
            rig.report("a", Vec::new());
        },
        |rig| rig.join("a", Vec::new()).unwrap(),
        |rig| drop(rig.heartbeat(&node("a"), false, Vec::new())),
        |rig| rig.exclude("a", Decommissioning::Graceful(None)),
    ];
    for cause in causes {
        rig.report_slack(GB, Vec::new());
        assert_eq!(rig.slack_in_force(), GB);
        cause(&mut rig);
        assert_eq!(rig.slack_in_force(), Resources::ZERO);
    }
}

#[test]
fn an_eviction_is_counted_everywhere_and_is_no_failure() {
    let mut rig = rig_in(Tier::BestEffort);
    let attempt = rig.start_unmanaged();
    let containers = rig.obtain(attempt, 3);
    rig.wait(10 * Duration::from_secs(1));
    // Whichever of the two statuses the node sends, this AM has asked for guaranteed containers.
    let statuses = [-102, -108, 1].into_iter().zip(&containers);
    rig.report("a", statuses.map(|(status, &id)| exited(id, status)).collect());

    let completed = &rig.poll(attempt).completed;
    assert_eq!(Vec::from_iter(completed.iter().map(|end| end.exit_status.0)), [-102, -102, 1]);
    assert_eq!(completed[0].diagnostics, "the node's diagnostics");
    assert_eq!(completed[0].execution_type, ExecutionType::Guaranteed);
    assert_eq!(rig.state(attempt.application), ApplicationState::Running);

    let details = rig.application(attempt.application).details.unwrap();
    assert_eq!(details.evictions, 2);
    assert_eq!(details.evicted_seconds, GB.times(20));
    assert_eq!(details.preemptions, Preemptions::default());
    assert_eq!(rig.core.find_node_report(&node("a")).unwrap().evictions, 2);
    assert_eq!(rig.core.scheduler().queue_report("default", "").unwrap().counts.evicted, 2);
    assert_eq!(rig.core.cluster_metrics().all_partitions.evicted, 2);
}

#[test]
fn after_three_evictions_an_application_leaves_that_node_alone_for_a_while() {
    // An application backs off at most half of the nodes, so there is a second, full one.
    let mut rig = Rig::new(settings(), queue_in(Tier::BestEffort));
    rig.join("b", Vec::new()).unwrap();
    let filler = rig.start_unmanaged();
    let filling = rig.obtain(filler, 8);
    rig.report("b", all_running(&filling));
    rig.join("a", Vec::new()).unwrap();
    let attempt = rig.start_unmanaged();
    for _ in 0..3 {
        let task = rig.obtain(attempt, 1)[0];
        // A node repeats an end until the AM has confirmed it.
        rig.report("a", vec![exited(task, -102)]);
        rig.report("a", vec![exited(task, -102)]);
    }
    assert_eq!(rig.obtain(attempt, 1), []);
    let diagnostics = rig.diagnostics(attempt.application);
    assert!(diagnostics.contains("evict"), "{diagnostics}");
    let other = rig.start_unmanaged();
    assert_eq!(rig.obtain(other, 1).len(), 1);

    rig.wait(queue_in(Tier::BestEffort).eviction_backoff);
    assert_eq!(rig.poll(attempt).granted.len(), 1);
}

#[test]
fn a_promotion_in_place_reaches_the_node_once_and_the_am_never() {
    let mut rig = rig_in(Tier::Overflow);
    let (attempt, containers) = rig.overflow_by_one();
    let last = containers[8];
    rig.take_outline();
    rig.report("a", end_of_the_first(&containers));
    assert!(rig.take_outline().contains(&"changed to guaranteed".to_owned()));

    let response = rig.report("a", all_running(&containers[1..]));
    assert_eq!(updated_classes(&response), [(last, Guaranteed)]);
    assert_eq!(response.updated[0].grant.version, 0);
    assert_eq!(rig.report("a", all_running(&containers[1..])).updated.len(), 0);
    assert_eq!(rig.poll(attempt).updated.len(), 0);

    // The version that the AM knows is still the right one.
    let reply = rig.allocate(attempt, updating(last, 0, ContainerChange::Decrease(GB))).unwrap();
    assert_eq!((reply.updated.len(), reply.refused_updates.len()), (1, 0));
}

#[test]
fn a_promotion_before_the_launch_waits_until_the_node_has_the_container() {
    let mut rig = rig_in(Tier::Overflow);
    let (_, containers) = rig.overflow_by_one();
    let last = containers[8];
    rig.report("a", end_of_the_first(&containers[..8]));
    assert_eq!(rig.class_of(last), Guaranteed);
    assert_eq!(rig.report("a", all_running(&containers[1..8])).updated.len(), 0);

    let response = rig.report("a", all_running(&containers[1..]));
    assert_eq!(updated_classes(&response), [(last, Guaranteed)]);
}

#[test]
fn a_promotion_that_a_restarting_node_has_missed_is_sent_again() {
    let mut rig = rig_in(Tier::Overflow);
    let (_, containers) = rig.overflow_by_one();
    let last = containers[8];
    let rest = || all_running(&containers[1..]);
    rig.report("a", end_of_the_first(&containers));
    assert_eq!(rig.report("a", rest()).updated.len(), 1);

    rig.join("a", rest()).unwrap();
    assert_eq!(updated_classes(&rig.report("a", rest())), [(last, Guaranteed)]);
    rig.tokens.get_mut(&last).unwrap().class = Guaranteed;
    rig.join("a", rest()).unwrap();
    assert_eq!(rig.report("a", rest()).updated.len(), 0);
}

#[test]
fn classes_the_tag_and_the_evictions_outlast_a_restart() {
    let mut stored = Stored::new();
    let submission = Submission { tags: vec![BEST_EFFORT_TAG.into()], ..stored.rig.submission() };
    stored.call(|reply| Input::Submit(Box::new(submission), reply));
    stored.write();
    let am = stored.rig.last_am().id;
    stored.register(am.attempt);
    let [evicted, kept] = stored.rig.obtain(am.attempt, 2)[..] else { panic!("not two tasks") };
    stored.rig.wait(MINUTE);
    stored.rig.report("a", [all_running(&[am, kept]), vec![exited(evicted, -102)]].concat());
    stored.stop();

    stored.restart();
    stored.rig.join("a", all_running(&[am, kept])).unwrap();
    stored.register(am.attempt);
    assert_eq!([am, kept].map(|id| stored.rig.class_of(id)), [Guaranteed, BestEffort]);
    assert_eq!(stored.rig.used(), GB);
    let new = stored.rig.obtain(am.attempt, 1)[0];
    assert_eq!(stored.rig.class_of(new), BestEffort);
    let details = stored.rig.application(am.application()).details.unwrap();
    assert_eq!((details.evictions, details.evicted_seconds), (1, GB.times(60)));
}

#[test]
fn a_recovered_best_effort_container_is_promoted_if_its_queue_has_become_guaranteed() {
    let mut stored = Stored::with(settings(), queue_in(Tier::BestEffort));
    let (am, worker) = stored.running(false);
    stored.write();
    assert_eq!(stored.rig.class_of(worker), BestEffort);

    stored.restart();
    stored.rig.join("a", all_running(&[am, worker])).unwrap();
    stored.register(am.attempt);
    let response = stored.rig.report("a", all_running(&[am, worker]));
    assert_eq!(updated_classes(&response), [(worker, Guaranteed)]);
}
