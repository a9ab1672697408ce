//! What the policies keep across a restart.

use serde_json::{Value, json};
use spinnery_records::Timestamp;
use spinnery_schedulers::PolicyState;

use super::*;

fn stored(example: &Example) -> Value {
    serde_json::to_value(example.cluster.save(example.cluster.now)).unwrap()
}

/// `fresh` with the state of `old`, after `gap`.
fn restarted(old: &Example, mut fresh: Example, gap: Duration) -> Example {
    let state = serde_json::from_str(&stored(old).to_string()).unwrap();
    let now = old.cluster.now + gap;
    fresh.cluster.now = now;
    fresh.cluster.restore(now, state).unwrap();
    fresh
}

#[test]
fn a_clean_restart_changes_no_decision() {
    for_seeds(12, |rng| {
        let texts = [
            "mryarn half-life=5m",
            "mryarn floor=0 max-wait=2m",
            "qknober knob=0 max-wait=2m",
            "flex epoch=90s",
        ];
        let tasks = random_tasks(rng);
        let text = rng.choice(texts).unwrap();
        let kind = rng.choice(EVERY_KIND).unwrap();
        let new = || Example::new(kind, text, (40, 160), &tasks);
        let mut steady = new();
        let mut restarting = new();
        for _ in 0..10 {
            let wanted = Vec::from_iter(tasks.iter().map(|_| rng.u32(..40).saturating_sub(8)));
            assert_eq!(steady.round(&wanted), restarting.round(&wanted), "{text} among {kind:?}");
            restarting = restarted(&restarting, new(), Duration::ZERO);
        }
    });
}

#[test]
fn a_child_that_was_overdue_before_a_restart_goes_first_in_the_first_placement_after_it() {
    let text = "qknober knob=0 max-wait=1m";
    let new = || Example::new(ChildKind::FairQueues, text, (20, 20), &[(1, 1), (8, 2)]);
    let mut old = new();
    assert_eq!(old.fill(&[PLENTY, 1]), [20, 0]);
    old.cluster.wait(ROUND);
    assert_eq!(restarted(&old, new(), Duration::ZERO).fill(&[PLENTY, 1]), [12, 1]);
}

fn borrowed_for_an_hour() -> (Example, impl Fn() -> Example) {
    let new =
        || Example::new(ChildKind::CapacityUsers, "mryarn half-life=1h", (10, 10), &[(1, 1); 2]);
    let mut example = new();
    example.fill(&[0, 10]);
    example.cluster.wait(Duration::from_hours(1));
    (example, new)
}

#[test]
fn a_ledger_decays_across_the_gap_and_not_when_the_clock_goes_back() {
    let (example, new) = borrowed_for_an_hour();
    let before = example.ledger()[1].used;
    assert_near(before, 2.0 * 1800.0 / std::f64::consts::LN_2, 1e-6);
    let later = restarted(&example, new(), Duration::from_hours(2));
    assert_near(later.ledger()[1].used, before / 4.0, 1e-6);

    let mut earlier = new();
    let now = earlier.cluster.now;
    earlier.cluster.restore(now, example.cluster.save(example.cluster.now)).unwrap();
    earlier.cluster.settle();
    earlier.cluster.now = Timestamp(now.0 - 500_000);
    earlier.fill(&[0, 1]);
    assert_near(earlier.ledger()[1].used, before, 1e-6);
}

#[test]
fn a_recovered_container_is_charged_across_the_gap_once() {
    let (example, new) = borrowed_for_an_hour();
    let before = example.ledger().remove(1);
    // This cluster is half the size, as if some nodes were yet to come back.
    let mut after = new();
    after.cluster.set_node_capacity(&node(0), vector((5, 5)));
    after.fill(&[0, 1]);
    let mut after = restarted(&example, after, Duration::from_hours(1));
    let recovered = after.cluster.containers(after.children[1].id).next().unwrap().id;
    for _ in 0..2 {
        let now = after.cluster.now;
        after.cluster.charge_recovered(now, recovered);
    }
    let charge = 0.2 * 1800.0 / std::f64::consts::LN_2;
    let line = after.ledger().remove(1);
    assert_near(line.used, before.used / 2.0 + charge, 1e-6);
    assert_near(line.entitled, before.entitled / 2.0 + charge, 1e-6);

    // The time until placement starts again belongs to the gap too.
    after.cluster.now = after.cluster.now + Duration::from_hours(1);
    after.cluster.settle();
    assert_near(after.ledger()[1].used, line.used / 2.0 + charge, 1e-6);
}

#[test]
fn ledgers_survive_unreadable_models_and_a_later_version_is_refused() {
    let new = || memory_heavy_and_light(ChildKind::FairQueues, "flex");
    let mut example = new();
    (0..2).for_each(|_| drop(example.round(&[PLENTY; 2])));
    let restore = |change: fn(&mut Value)| {
        let mut fresh = new();
        let now = example.cluster.now;
        fresh.cluster.now = now;
        let state = serde_json::from_value(with(stored(&example), change)).unwrap();
        fresh.cluster.restore(now, state).map(|()| fresh)
    };
    assert_ne!(stored(&example)["choosers"][0]["models"], json!({}));
    let fresh =
        restore(|state| state["choosers"][0]["models"] = json!({"drf": [1, null]})).unwrap();
    assert_eq!(stored(&fresh)["choosers"][0]["models"], json!({}));
    assert_eq!(stored(&fresh)["ledgers"], stored(&example)["ledgers"]);
    let fresh = restore(|state| state["choosers"] = json!("nonsense")).unwrap();
    assert_eq!(stored(&fresh)["ledgers"], stored(&example)["ledgers"]);
    assert!(restore(|state| state["version"] = json!(2)).is_err());
}

/// Every later release must go on reading this.
#[test]
fn version_1_opens() {
    let state: PolicyState = serde_json::from_value(json!({
        "version": 1, "saved_at_ms": 1_000_000,
        "capacities": {"": {"memory-mb": 1_024_000, "vcores": 200}},
        "ledgers": [{"queue": "root.b", "label": "", "user": null, "used": 600.0, "entitled": 300.0,
            "half_life_ms": 86_400_000, "last_held_ms": 1_000_000, "waiting_since_ms": null}],
        "choosers": [{"queue": "root", "label": "",
            "models": {"drf": {"weights": [0.0, 0.5, 0.0, 0.0], "covariance": [[0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]]}},
            "epoch": {"active": "qknober:0", "since_ms": 990_000, "features": null, "room": 2.0, "spent": 10.0}}]
    }))
    .unwrap();
    let mut example = memory_heavy_and_light(ChildKind::FairQueues, "flex max-loss=1");
    example.cluster.restore(Timestamp(1_000_000), state).unwrap();
    assert_eq!(example.fill(&[PLENTY; 2]), [150, 50]);
    assert_eq!(example.ledger()[1].beta, 2.0);
    example.cluster.wait_seconds(20);
    assert_near(
        example.cluster.flex_decisions().last().unwrap().predictions[0].efficiency,
        0.441,
        1e-3,
    );
}
