//! The policies in the lower tier, where they have shares and ledgers apart from those of guaranteed
//! containers.

use spinnery_records::{LowerTierSupport, Tier};

use super::*;

/// The same example with every queue in the lower tier, which so has the whole node.
fn best_effort(kind: ChildKind, text: &str, capacity: (u64, u64), tasks: &[(u64, u64)]) -> Example {
    let mut plan = plan(kind, ordering(text), &vec![1.0; tasks.len()]);
    plan.tiers.insert("root".to_owned(), Tier::BestEffort);
    let mut example = Example::of(plan, capacity, &queues_and_users(kind), tasks);
    example.cluster.set_lower_tier_support(&node(0), LowerTierSupport::Full);
    example
}

/// Queues `a` and `b` are guaranteed, and `c` and `d` are best-effort. The node can be allocated
/// twice over.
fn both_tiers(text: &str, tasks: &[(u64, u64); 4]) -> Example {
    let kind = ChildKind::FairQueues;
    let mut plan = plan(kind, ordering(text), &[1.0; 4]);
    plan.tiers.extend(["root.c", "root.d"].map(|path| (path.to_owned(), Tier::BestEffort)));
    let mut example = Example::of(plan, (200, 1000), &queues_and_users(kind), tasks);
    example.cluster.set_lower_tier_support(&node(0), LowerTierSupport::Full);
    example.cluster.set_node_slack(&node(0), example.capacity);
    example
}

fn root_ledger(example: &Example, is_lower_tier: bool) -> Vec<LedgerLine> {
    let mut queues = example.cluster.policy_report(example.cluster.now).queues.into_iter();
    let root = queues.find(|queue| queue.queue == "root" && queue.is_lower_tier == is_lower_tier);
    root.map_or(Vec::new(), |root| root.ledger)
}

#[test]
fn mryarn_repays_a_lender_in_the_lower_tier() {
    for kind in EVERY_KIND {
        let mut example = best_effort(kind, "mryarn half-life=-1", (100, 100), &[(1, 1); 2]);
        let rounds = [[20, 100], [40, 80], [80, 70], [60, 100]].map(|asks| example.round(&asks));
        assert_eq!(rounds, [[20, 80], [40, 60], [80, 20], [60, 40]], "{kind:?}");
        assert_eq!(example.cluster.cluster_usage().used, Resources::ZERO);
    }
}

#[test]
fn qknober_and_flex_pack_the_lower_tier_as_they_do_the_guaranteed_one() {
    let rows = [
        ("qknober knob=1", [91, 109]),
        ("qknober knob=0.75", [118, 82]),
        ("qknober knob=0.5", [145, 55]),
        ("flex max-loss=0.1", [91, 109]),
        ("flex max-loss=0.2", [118, 82]),
        ("flex min-gain=0.1", [145, 55]),
    ];
    for kind in EVERY_KIND {
        for (text, tasks) in rows {
            let mut example = best_effort(kind, text, (200, 1000), &[(1, 6), (1, 2)]);
            assert_eq!(example.fill(&[PLENTY; 2]), tasks, "{text} among {kind:?}");
            assert_eq!(example.cluster.cluster_usage().lower_tier.containers, 200);
        }
    }
}

#[test]
fn reclaimed_room_is_shared_by_the_policy_while_guaranteed_work_fills_the_node() {
    let rows = [
        ("qknober knob=0.75", [118, 82]),
        ("flex candidates=qknober:0.5 max-loss=1", [145, 55]),
        // Equal asset shares, as neither is below a static share of a quarter.
        ("mryarn", [78, 122]),
    ];
    for (text, tasks) in rows {
        let mut example = both_tiers(text, &[(1, 5), (1, 5), (1, 6), (1, 2)]);
        assert_eq!(example.fill(&[100, 100, 0, 0]), [100, 100, 0, 0], "{text}");
        example.cluster.wait(ROUND);
        assert_eq!(example.fill(&[0, 0, PLENTY, PLENTY])[2..], tasks, "{text}");
    }
}

#[test]
fn the_lower_tier_changes_no_guaranteed_grant_or_ledger() {
    for text in ["mryarn", "qknober", "flex"] {
        for_seeds(2, |rng| {
            let tasks = [(); 4].map(|()| (rng.u64(2..=8), rng.u64(4..=32)));
            let demands = [(); 6].map(|()| [(); 4].map(|()| rng.u32(1..60)));
            let run = |has_lower_tier_load: bool| {
                let mut example = both_tiers(text, &tasks);
                let mut guaranteed_grants = Vec::new();
                for mut wanted in demands {
                    if !has_lower_tier_load {
                        wanted[2..].fill(0);
                    }
                    guaranteed_grants.extend_from_slice(&example.round(&wanted)[..2]);
                }
                (guaranteed_grants, root_ledger(&example, false), root_ledger(&example, true))
            };
            let (grants_alone, ledger_alone, _) = run(false);
            let (grants, ledger, lower_ledger) = run(true);
            assert_eq!(grants, grants_alone, "{text}");
            assert_eq!(ledger.len(), ledger_alone.len(), "{text}");
            for (line, alone) in ledger.iter().zip(&ledger_alone) {
                assert_near(line.used, alone.used, 1e-6);
                assert_near(line.entitled, alone.entitled, 1e-6);
            }
            let users_of = |ledger: &[LedgerLine]| -> Vec<String> {
                let charged = ledger.iter().filter(|line| line.used > 0.0);
                charged.map(|line| line.name.clone()).collect()
            };
            assert_eq!(users_of(&ledger), ["root.a", "root.b"], "{text}");
            assert_eq!(users_of(&lower_ledger), ["root.c", "root.d"], "{text}");
        });
    }
}
