//! The real core and the real store, in a seeded world of crashes, failovers, failing disks, lost
//! nodes, jumping clocks and lost and repeated messages.
//!
//! `SEEDS=17..18 cargo test --test crashes any_seed` replays one seed, and a wider range runs more.

mod ams;
mod clients;
mod manager;
mod nodes;
mod tiers;
mod world;

use manager::WriteFault;
use tiers::TierCounts;
use world::{Bug, Plan, World};

fn seeds() -> std::ops::Range<u64> {
    let wanted = std::env::var("SEEDS").unwrap_or("0..200".into());
    let (first, end) = wanted.split_once("..").expect("SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn the_guarantees_hold_for_any_seed() {
    let mut restarts = 0;
    let mut undisturbed = 0;
    let mut tiers = TierCounts::default();
    let mut violations = Vec::new();
    for seed in seeds() {
        match World::run(Plan::with_faults(seed)) {
            Ok(summary) => {
                restarts += summary.restarts;
                undisturbed += summary.undisturbed;
                tiers.add(summary.tiers);
            }
            Err(violation) => violations.push(format!("seed {seed}: {violation}")),
        }
    }
    assert!(violations.is_empty(), "{}", violations.join("\n"));
    println!("{restarts} restarts; {undisturbed} applications succeeded at their first attempt");
    assert!(seeds().count() < 10 || (restarts > 0 && undisturbed > 0));
    println!("{tiers:?}");
    assert!(seeds().count() < 100 || tiers.has_each_kind());
}

#[test]
fn the_guarantees_hold_for_a_crash_at_every_write() {
    for seed in seeds().take(2) {
        let writes = World::run(Plan::without_faults(seed))
            .unwrap_or_else(|violation| panic!("seed {seed}: {violation}"))
            .writes;
        assert!(writes > 10, "seed {seed}");
        for write in 0..writes {
            for fault in [WriteFault::Before, WriteFault::Midway, WriteFault::After] {
                let plan = Plan { crash_at: Some((write, fault)), ..Plan::without_faults(seed) };
                let summary = World::run(plan).unwrap_or_else(|violation| {
                    panic!("seed {seed}, {fault:?} write {write}: {violation}")
                });
                assert_eq!(summary.restarts, 1, "seed {seed}");
            }
        }
    }
}

#[test]
fn a_seed_replays_exactly() {
    let seed = seeds().start;
    assert_eq!(
        World::run(Plan::with_faults(seed)),
        World::run(Plan::with_faults(seed)),
        "seed {seed}"
    );
}

#[test]
fn planted_bugs_are_caught() {
    let bugs = [
        (Bug::AcknowledgesBeforeWriting, "was acknowledged"),
        (Bug::ReusesItsEpoch, "was granted twice"),
        (Bug::IgnoresRecoveredContainers, "for no reason"),
        (Bug::HasNoFence, "was acknowledged"),
        (Bug::MisreadsSizes, "is over-committed"),
        (Bug::ReportsAllAsGuaranteed, "was never told"),
    ];
    for (bug, symptom) in bugs {
        let shows = |seed| {
            World::run(Plan { bug: Some(bug), ..Plan::with_faults(seed) })
                .is_err_and(|violation| violation.contains(symptom))
        };
        assert!((0..300).any(shows), "{bug:?} went unnoticed");
    }
}
