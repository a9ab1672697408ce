//! Placement rules: which queue an application goes to.

use std::sync::Arc;

use spinnery_conf::queues::{
    CreationStyle, FairRule, PlacementRules, QueuePlan, QueueSource, QueueSpec, Templates,
};
use spinnery_conf::{ResourceManagerSettings, Site};
use spinnery_records::{ApplicationId, Priority, ResourceTypes};
use spinnery_schedulers::{Rejection, Scheduler, Submission};

/// root.default, root.etl, root.teams.{red,blue}, and the parents flexible and managed.
fn capacity(more: &[(&str, &str)]) -> QueuePlan {
    let tree = [
        ("root.queues", "default,etl,teams,flexible,managed"),
        ("root.default.capacity", "40"),
        ("root.etl.capacity", "20"),
        ("root.teams.capacity", "20"),
        ("root.teams.queues", "red,blue"),
        ("root.teams.red.capacity", "50"),
        ("root.teams.blue.capacity", "50"),
        ("root.flexible.capacity", "10"),
        ("root.flexible.auto-queue-creation-v2.enabled", "true"),
        ("root.managed.capacity", "10"),
        ("root.managed.auto-create-child-queue.enabled", "true"),
    ];
    let pairs = tree.iter().chain(more).map(|&(key, value)| {
        let prefix = if key.starts_with("yarn.") { "" } else { "yarn.scheduler.capacity." };
        (format!("{prefix}{key}"), value)
    });
    Arc::unwrap_or_clone(
        ResourceManagerSettings::load(&Site::from_pairs(pairs)).accept().unwrap().plan,
    )
}

fn fair(rules: Vec<FairRule>) -> QueuePlan {
    let mut plan = QueuePlan::fair([QueueSpec::fair("red", 1.0), QueueSpec::fair("blue", 1.0)]);
    plan.root.templates = Some(Box::new(Templates {
        style: CreationStyle::Flexible,
        leaf: QueueSpec::fair("*", 1.0),
        parent: Some(QueueSpec::fair("*", 1.0)),
        maximum_depth: 8,
        maximum_queues: 100,
        expiry: None,
    }));
    plan.placement.rules = PlacementRules::Fair(rules);
    plan
}

/// `who` is a user followed by their groups.
fn submission(who: &str, queue: &str) -> Submission {
    let mut words = who.split(' ');
    let id: ApplicationId = "application_1_0001".parse().unwrap();
    let submission = Submission::new(id, words.next().unwrap(), queue);
    Submission { groups: words.map(String::from).collect(), name: "nightly".into(), ..submission }
}

/// The queue, or else how the submission ends.
fn outcome(plan: &QueuePlan, submission: Submission) -> String {
    match Scheduler::new(plan.clone(), ResourceTypes::default()).submit(submission) {
        Ok(accepted) => accepted.queue.to_string(),
        Err(Rejection::Failed(refusal)) => format!("failed: {refusal}"),
        Err(rejection) => format!("refused: {rejection}"),
    }
}

/// Each case is who submits, to which queue, and the queue or a part of the refusal.
#[track_caller]
fn expect(plan: &QueuePlan, cases: &[(&str, &str, &str)]) {
    for &(who, queue, expected) in cases {
        let outcome = outcome(plan, submission(who, queue));
        let is_refusal = !outcome.starts_with("root") && !expected.starts_with("root");
        assert!(
            outcome == expected || is_refusal && outcome.contains(expected),
            "{who}: {outcome}"
        );
    }
}

#[test]
fn the_first_legacy_mapping_that_matches_wins() {
    let mappings = "u:ann:etl, g:staff:root.teams.%secondary_group, g:guests:managed.%user, \
                    u:%user:flexible.%primary_group.%user";
    expect(
        &capacity(&[("queue-mappings", mappings)]),
        &[
            ("ann staff", "default", "root.etl"),
            ("ann staff", "red", "root.teams.red"),
            ("ann staff", "root.default", "root.default"),
            ("bob red staff blue", "default", "root.teams.blue"),
            ("bob staff", "default", "root.default"),
            ("j.doe guests", "default", "root.managed.j_dot_doe"),
            ("eve web", "", "root.flexible.web.eve"),
            ("eve", "default", "root.default"),
            ("eve guests", "root.managed.eve", "is prohibited"),
            ("eve", "flexible.own", "root.flexible.own"),
        ],
    );
    let overriding =
        capacity(&[("queue-mappings", "u:ann:etl"), ("queue-mappings-override.enable", "true")]);
    expect(&overriding, &[("ann", "red", "root.etl"), ("bob", "red", "root.teams.red")]);
}

#[test]
fn json_rules_skip_reject_or_fall_back() {
    let rules = r#"{"rules": [
        {"type": "user", "matches": "mallory", "policy": "reject"},
        {"type": "user", "matches": "*", "policy": "specified", "create": false},
        {"type": "group", "matches": "strict", "policy": "user", "fallbackResult": "reject"},
        {"type": "group", "matches": "jobs", "policy": "applicationName", "parentQueue": "flexible"},
        {"type": "application", "matches": "nightly", "policy": "setDefaultQueue", "value": "etl"},
        {"type": "user", "matches": "*", "policy": "primaryGroup", "parentQueue": "root.teams",
         "fallbackResult": "placeDefault"}]}"#;
    let keys = [
        ("mapping-rule-format", "json"),
        ("mapping-rule-json", rules),
        ("queue-mappings-override.enable", "true"),
    ];
    expect(
        &capacity(&keys),
        &[
            ("mallory", "etl", "refused: Application submission have been rejected by a mapping"),
            ("ann red", "blue", "root.teams.blue"),
            ("ann red", "flexible.new", "root.teams.red"),
            ("ann strict", "default", "rule 3: there is no queue ann"),
            ("ann jobs", "default", "root.flexible.nightly"),
            ("ann green", "default", "root.etl"),
        ],
    );
}

#[test]
fn fair_rules_are_tried_in_order() {
    let by_group = Some(Box::new(FairRule::new(QueueSource::PrimaryGroup, true)));
    let nested = FairRule { parent: by_group, ..FairRule::new(QueueSource::User, true) };
    expect(
        &fair(vec![
            FairRule::new(QueueSource::Specified, false),
            nested,
            FairRule::new(QueueSource::Reject, true),
        ]),
        &[
            ("ann web", "red", "root.red"),
            ("a.b web", "undeclared", "root.web.a_dot_b"),
            ("ann red", "default", "failed: Reject application"),
            ("ann", "default", "refused: No groups returned"),
            ("ann web", "red.", "illegal queue name"),
        ],
    );
    let rules =
        [QueueSource::ExistingGroup, QueueSource::User].map(|source| FairRule::new(source, true));
    expect(
        &fair(rules.into()),
        &[
            ("ann web blue red", "red", "root.blue"),
            ("ann red blue", "default", "root.red"),
            ("ann web", "default", "root.ann"),
            ("root", "default", "failed: root is not a leaf queue"),
        ],
    );
}

#[test]
fn only_a_trusted_users_tag_counts_and_only_where_that_user_may_submit() {
    let plan = capacity(&[
        ("yarn.resourcemanager.application-tag-based-placement.enable", "true"),
        ("yarn.resourcemanager.application-tag-based-placement.username.whitelist", "hive"),
        ("yarn.acl.enable", "true"),
        ("root.acl_submit_applications", " "),
        ("root.acl_administer_queue", " "),
        ("root.default.acl_submit_applications", "*"),
        ("root.etl.acl_submit_applications", "*"),
        ("queue-mappings", "g:loaders:etl,g:red:red"),
    ]);
    let tagged = |user, group: &str| {
        let tags = vec!["userid=ann".into()];
        let tagged_groups = vec![group.into()];
        outcome(&plan, Submission { tags, tagged_groups, ..submission(user, "default") })
    };
    assert_eq!(tagged("hive", "loaders"), "root.etl");
    assert_eq!(tagged("bob", "loaders"), "root.default");
    assert_eq!(tagged("hive", "red"), "root.default");
}

#[test]
fn a_workflows_priority_holds_beneath_its_queue() {
    let plan = capacity(&[
        ("yarn.cluster.max-application-priority", "9"),
        ("workflow-priority-mappings", "Billing:root.teams:7"),
        ("workflow-priority-mappings-override.enable", "true"),
    ]);
    let priority = |queue| {
        let tagged =
            Submission { tags: vec!["workflowid:billing".into()], ..submission("ann", queue) };
        Scheduler::new(plan.clone(), ResourceTypes::default()).submit(tagged).unwrap().priority
    };
    assert_eq!((priority("red"), priority("etl")), (Priority(7), Priority(0)));
}

#[test]
fn a_leafs_own_keys_win_over_its_template() {
    let plan = capacity(&[
        ("root.flexible.auto-queue-creation-v2.template.state", "STOPPED"),
        ("root.flexible.ann.state", "RUNNING"),
    ]);
    expect(
        &plan,
        &[("ann", "flexible.ann", "root.flexible.ann"), ("bob", "flexible.bob", "is STOPPED")],
    );
}
