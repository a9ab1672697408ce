//! The key `spinnery.scheduler.node-choice`.

use spinnery_conf::queues::{NodeChoiceRule, QueuePlan};

use crate::LoadedPlan;

fn loaded(value: &str) -> LoadedPlan {
    LoadedPlan::fair_with(&[("spinnery.scheduler.node-choice", value)], "")
}

#[test]
fn each_rule_is_read_by_its_name_in_any_case() {
    for rule in NodeChoiceRule::ALL {
        let value = format!(" {} ", rule.name().to_uppercase());
        assert_eq!(loaded(&value).assert_clean().plan.node_choice, rule);
    }
}

#[test]
fn the_key_and_the_built_in_plans_have_the_same_default() {
    assert_eq!(LoadedPlan::fair("").plan.node_choice, NodeChoiceRule::Adaptive);
    assert_eq!(QueuePlan::fair([]).node_choice, NodeChoiceRule::Adaptive);
}

#[test]
fn an_unknown_rule_is_an_error_that_names_the_known_ones() {
    loaded("tightest").assert_problem(true, "adaptive, roomiest or packed");
}
