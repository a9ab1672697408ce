//! Property tests: any scheduler file gives a plan that the engine can use.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use spinnery_conf::queues::{Amount, Amounts, draw};
use spinnery_records::ResourceTypes;

use crate::LoadedPlan;

const PATHS: &[&str] =
    &["root", "root.a", "root.b", "root.a.x", "root.*", "root.a.leaf-queue-template", "", "user"];
const KEYS: &[&str] = &[
    "queues",
    "capacity",
    "maximum-capacity",
    "maximum-allocation",
    "state",
    "user-settings.u.weight",
    "minimum-user-limit-percent",
    "accessible-node-labels",
    "accessible-node-labels.g.capacity",
    "acl_application_max_priority",
    "auto-create-child-queue.enabled",
    "auto-queue-creation-v2.enabled",
    "auto-queue-creation-v2.maximum-queue-depth",
    "auto-queue-creation-v2.template.capacity",
    "maximum-application-lifetime",
    "max-parallel-apps",
    "é",
];
const TAGS: &[&str] = &[
    "minResources",
    "maxResources",
    "maxChildResources",
    "weight",
    "maxAMShare",
    "maxRunningApps",
    "schedulingPolicy",
    "minSharePreemptionTimeout",
    "queue",
    "rule",
];

/// Near misses of real values.
fn value() -> impl Strategy<Value = String> {
    let pieces: &[&str] = &[
        "[",
        "]",
        "=",
        ",",
        ".",
        " ",
        "%",
        "w",
        "-1",
        "0",
        "50",
        "2147483647",
        "9223372036854775807",
        "1e30",
        "memory",
        "memory-mb",
        "vcores",
        "mb",
        "Gi",
        "cpu",
        "true",
        "a",
        "x",
        "*",
        "é",
        "user",
        "max_priority",
    ];
    prop::collection::vec(select(pieces), 1..6).prop_map(|pieces| pieces.concat())
}

/// Whether the plan has only numbers that the engine can work with.
fn is_valid(loaded: &LoadedPlan) -> bool {
    let is_valid = |amounts: Amounts| {
        amounts.0.into_iter().all(|amount| match amount {
            Amount::Percent(percent) => (0.0..=100.0).contains(&percent),
            Amount::Weight(weight) => weight.is_finite() && weight >= 0.0,
            Amount::Absolute(_) => true,
        })
    };
    let queues = loaded.plan.queues();
    let mut shares = queues.iter().flat_map(|(_, queue)| queue.shares.values());
    shares.all(|share| is_valid(share.capacity) && is_valid(share.maximum))
        && draw(&loaded.plan, &ResourceTypes::default()).contains("root")
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_capacity_file_gives_a_valid_plan(
        settings in prop::collection::vec((select(PATHS), select(KEYS), value()), 1..8),
        is_legacy: bool,
    ) {
        let settings: String = settings.iter().map(|(path, key, value)| format!("{path}.{key}={value};")).collect();
        let base = format!("legacy-queue-mode.enabled={is_legacy}; root.queues=a,b; root.a.capacity=100;");
        prop_assert!(is_valid(&LoadedPlan::capacity(&(base + &settings))));
    }

    #[test]
    fn any_allocation_file_gives_a_valid_plan(elements in prop::collection::vec((select(TAGS), value()), 1..6)) {
        let elements: String = elements.iter().map(|(tag, value)| format!("<{tag}>{value}</{tag}>")).collect();
        let loaded = LoadedPlan::fair(&format!("<queue name='a'>{elements}</queue>"));
        prop_assert!(is_valid(&loaded));
        prop_assert!(loaded.problems.iter().all(|problem| problem.line.is_some() && problem.key.is_some()));
    }

    #[test]
    fn percentages_load_exactly_when_they_add_up(
        parts in prop::collection::vec(0..20u32, 1..6),
        excess in select(&[0, 0, 1][..]),
    ) {
        let last = 100 - parts.iter().sum::<u32>() + excess;
        let all: Vec<_> = parts.into_iter().chain([last]).enumerate().collect();
        let names: Vec<_> = all.iter().map(|(number, _)| format!("q{number}")).collect();
        let keys: String = all.iter().map(|(number, part)| format!("root.q{number}.capacity={part};")).collect();
        let loaded = LoadedPlan::capacity(&format!("{keys}root.queues={}", names.join(",")));
        prop_assert_eq!(loaded.problems.len(), excess as usize);
    }
}
