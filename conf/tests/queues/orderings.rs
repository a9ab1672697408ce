//! The settings of MRYARN, QKnober and FLEX.

use std::time::Duration;

use spinnery_conf::queues::{
    ApplicationOrder, Flex, Goal, LedgerSettings, Mryarn, Ordering, POLICY_NAMES, Qknober, draw,
};
use spinnery_records::ResourceTypes;

use crate::LoadedPlan;

fn capacity(settings: &str) -> LoadedPlan {
    LoadedPlan::capacity(&format!(
        "resource-calculator=org.apache.hadoop.yarn.util.resource.DominantResourceCalculator;
         root.queues=a,b; root.a.capacity=60; root.b.capacity=40; root.a.queues=x;
         root.a.x.capacity=100; {settings}"
    ))
}

fn fair(attributes: &str, name: &str) -> LoadedPlan {
    let policy = format!("<schedulingPolicy {attributes}>{name}</schedulingPolicy>");
    LoadedPlan::fair(&format!("\n<queue name='a'>\n{policy}</queue>"))
}

#[test]
fn capacity_parents_inherit_an_ordering_with_its_parameters() {
    let loaded = capacity(
        "root.ordering-policy=mryarn; root.ordering-policy.mryarn.half-life=-1;
         root.ordering-policy.mryarn.max-wait= 300s ; root.a.ordering-policy.mryarn.floor=.5;
         root.ordering-policy.mryarn.application-order=FIFO;
         root.b.ordering-policy=QKnober; root.b.ordering-policy.qknober.knob=0",
    )
    .assert_clean();
    let root = Mryarn {
        floor: 0.25,
        history: LedgerSettings { half_life: None, quantum: Duration::from_mins(1) },
        max_wait: Some(Duration::from_mins(5)),
        application_order: ApplicationOrder::Fifo,
    };
    let orderings =
        ["root", "root.a", "root.a.x", "root.b"].map(|path| loaded.queue(path).ordering);
    let expected = [
        Ordering::Mryarn(root),
        Ordering::Mryarn(Mryarn { floor: 0.5, ..root }),
        Ordering::Fifo,
        Ordering::Qknober(Qknober { knob: 0.0, ..Qknober::default() }),
    ];
    assert_eq!(orderings, expected);
}

#[test]
fn auto_created_queues_get_the_policy_of_their_template_or_fairs_default() {
    let knob = Ordering::Qknober(Qknober { knob: 0.5, ..Qknober::default() });
    let loaded = capacity(
        "root.b.auto-queue-creation-v2.enabled=true;
         root.b.auto-queue-creation-v2.leaf-template.ordering-policy=qknober;
         root.b.auto-queue-creation-v2.leaf-template.ordering-policy.qknober.knob=0.5",
    );
    assert_eq!(
        loaded.assert_clean().queue("root.b").templates.as_ref().unwrap().leaf.ordering,
        knob
    );
    let default = "<defaultQueueSchedulingPolicy knob='0.5'>qknober</defaultQueueSchedulingPolicy>";
    let root = LoadedPlan::fair(default).assert_clean().plan.root;
    assert_eq!([root.ordering, root.templates.unwrap().leaf.ordering], [knob; 2]);
}

#[test]
fn fair_has_parameters_as_attributes_and_allows_them_beneath_fair() {
    let loaded = fair("min-gain='0.05' epoch='90' candidates='DRF, qknober : 0.5,mryarn'", "flex");
    let expected = Flex {
        candidates: "drf,qknober:0.5,mryarn:0.25".parse().unwrap(),
        goal: Goal::MinGain(0.05),
        epoch: Duration::from_secs(90),
        ..Flex::default()
    };
    assert_eq!(loaded.assert_clean().queue("root.a").ordering, Ordering::Flex(expected));
}

#[test]
fn a_wrong_value_is_one_error_with_its_place_and_a_remedy() {
    let nine = "drf,fair,fifo,mryarn,qknober,qknober:0,qknober:0.1,qknober:0.2,qknober:0.3";
    let cases = [
        ("qknober", "knob", "75%", "write a number from 0 to 1"),
        ("qknober", "knob", "1.01", "write a number from 0 to 1"),
        ("qknober", "knob", "NaN", "write a number from 0 to 1"),
        ("qknober", "knob", "", "write a number from 0 to 1"),
        ("mryarn", "floor", "-0.1", "write a number from 0 to 1"),
        ("mryarn", "half-life", "1.5h", "such as 30s, or -1 for never"),
        ("mryarn", "half-life", "0", "from 1s to 365d, or -1 for never"),
        ("mryarn", "max-wait", "-5m", "from 1s to 365d, or -1 for never"),
        ("mryarn", "quantum", "-1", "from 1s to 365d"),
        ("qknober", "application-order", "drf", "write fair or fifo"),
        ("flex", "epoch", "10ms", "from 1s to 365d"),
        ("flex", "max-loss", "10", "write a number from 0 to 1"),
        ("flex", "candidates", "drf,flex", "qknober:KNOB"),
        ("flex", "candidates", "qknober:2", "write a number from 0 to 1"),
        ("flex", "candidates", "qknober,qknober:0.75", "twice; remove one"),
        ("flex", "candidates", ",", "write a list such as"),
        ("flex", "candidates", nine, "more than 8 candidates"),
    ];
    for (name, parameter, value, remedy) in cases {
        let key = format!("root.ordering-policy.{name}.{parameter}");
        let loaded = capacity(&format!("root.ordering-policy={name}; {key}={value}"));
        ["capacity-scheduler.xml:", &key, remedy]
            .iter()
            .for_each(|text| loaded.assert_problem(true, text));
        let loaded = fair(&format!("{parameter}='{value}'"), name);
        ["fair-scheduler.xml:3", parameter, remedy]
            .iter()
            .for_each(|text| loaded.assert_problem(true, text));
    }
    let goals = "root.ordering-policy.flex.max-loss=0.1; root.ordering-policy.flex.min-gain=0.1";
    capacity(&format!("root.ordering-policy=flex; {goals}"))
        .assert_problem(true, "flex has one goal");
    fair("max-loss='0.1' min-gain='0.1'", "flex").assert_problem(true, "flex has one goal");
    capacity("root.ordering-policy=qknobber").assert_problem(true, "write qknober");
    fair("", "mr-yarn").assert_problem(true, "write fair, drf, fifo, mryarn, qknober or flex");
}

#[test]
fn what_has_no_effect_is_one_warning() {
    fair("nob='0.5'", "qknober")
        .assert_problem(false, "not a parameter of qknober; did you mean knob?");
    fair("knob='0.5'", "mryarn")
        .assert_problem(false, "it has floor, half-life, quantum, max-wait");
    fair("knob='0.5'", "fifo").assert_problem(false, "is not a parameter of fifo; remove it");
    capacity("root.ordering-policy=mryarn; root.ordering-policy.mryarn.halflife=1h")
        .assert_problem(false, "did you mean ordering-policy.mryarn.half-life?");
    capacity("root.ordering-policy=mryarn; root.ordering-policy.qknober.knob=0.5")
        .assert_problem(false, "root has another ordering-policy");
    LoadedPlan::capacity("root.queues=a; root.a.capacity=100; root.ordering-policy=qknober")
        .assert_problem(false, "nothing to pack while only memory is counted");
}

#[test]
fn every_parameter_has_a_key_and_is_shown_as_it_can_be_written() {
    for name in POLICY_NAMES {
        let default = Ordering::policy(name).unwrap();
        let settings = default.settings();
        let key = |(parameter, value): &(_, _)| {
            format!("root.ordering-policy.{name}.{parameter}={value};")
        };
        let keys: String = settings.iter().map(key).collect();
        let loaded = capacity(&format!("root.ordering-policy={name}; {keys}")).assert_clean();
        assert_eq!(loaded.plan.root.ordering, default);
        assert_eq!(settings.len() + usize::from(name == "flex"), default.parameters().len());
    }
}

#[test]
fn the_drawing_gives_the_parameters_and_says_what_a_percentage_means() {
    let plan = capacity("root.ordering-policy=qknober").assert_clean().plan;
    let drawing = draw(&plan, &ResourceTypes::default());
    let note = "\nroot and 1 more: qknober knob=0.75 max-wait=10m application-order=fair\n\
                Under mryarn, qknober and flex a percentage capacity is a weight, not a minimum.\n";
    assert!(drawing.ends_with(note), "{drawing}");
    let drawing = draw(&fair("", "mryarn").plan, &ResourceTypes::default());
    let settings = "floor=0.25 half-life=24h quantum=1m max-wait=10m application-order=fair";
    assert!(drawing.ends_with(&format!("root.a: mryarn {settings}\n")));
}
