//! What users may see and do: ACLs, lifetimes, and the limit on unfinished applications.

use spinnery_conf::queues::{QueuePlan, QueueSpec};
use spinnery_records::{Acl, ApplicationAcls, ApplicationId, ApplicationState};
use spinnery_resourcemanager::core::{
    Access, ApplicationFilter, CoreSettings, EncodedLaunchContext, Input, Refusal, UnfinishedSize,
};

use crate::rig::*;

#[test]
fn an_application_is_killed_when_its_lifetime_is_over() {
    let mut queue = QueueSpec::percent("default", 100.0);
    queue.lifetimes.maximum = Some(4 * MINUTE);
    let mut rig = Rig::new(settings(), QueuePlan::capacity([queue]));
    let start = rig.now;
    let application = rig.submit_with(|submission| submission.lifetime = Some(MINUTE)).unwrap();
    let deadline = start + 9 * MINUTE;
    let set = rig.call(|reply| Input::SetDeadline {
        caller: caller("alice"),
        application,
        deadline,
        reply,
    });
    assert_eq!(set.unwrap(), start + 4 * MINUTE);

    rig.wait(3 * MINUTE);
    assert_eq!(rig.state(application), ApplicationState::Accepted);
    rig.wait(MINUTE);
    assert_eq!(rig.state(application), ApplicationState::Killed);
    assert!(rig.diagnostics(application).contains("exceeded the lifetime"));
}

/// Only `root` administers the cluster, and `operator` the one queue.
fn guarded(filters_lists: bool) -> Rig {
    let mut plan = QueuePlan { acls_enabled: true, ..one_queue() };
    plan.root.acls.administer = Acl::parse("operator");
    let access = Access { is_enforced: true, admins: Acl::parse("root"), filters_lists };
    Rig::new(CoreSettings { access, ..settings() }, plan)
}

fn submit_shared(rig: &mut Rig) -> ApplicationId {
    let acls =
        ApplicationAcls { view: Some(" viewer-group".into()), modify: Some("editor".into()) };
    rig.submit_with(|submission| submission.acls = acls).unwrap()
}

#[test]
fn an_application_is_open_to_its_owner_its_acls_and_administrators() {
    let mut rig = guarded(false);
    let rights = [
        ("alice", true, true),
        ("root", true, true),
        ("operator", true, true),
        ("viewer", true, false),
        ("editor", false, true),
        ("outsider", false, false),
    ];
    for (user, may_view, may_modify) in rights {
        let id = submit_shared(&mut rig);
        let report = rig.core.application_report(&caller(user), id).unwrap();
        assert_eq!(report.details.is_some(), may_view, "{user}");
        assert_eq!(rig.core.attempt_reports(&caller(user), id).is_ok(), may_view, "{user}");
        assert_eq!(
            matches!(rig.kill(user, id), Err(Refusal::MayNotModify(..))),
            !may_modify,
            "{user}"
        );
        assert_eq!(rig.state(id).has_ended(), may_modify, "{user}");
    }
}

#[test]
fn lists_leave_out_what_the_caller_may_not_view_only_if_the_site_says_so() {
    for (filters_lists, listed) in [(false, 1), (true, 0)] {
        let mut rig = guarded(filters_lists);
        submit_shared(&mut rig);
        let page =
            rig.core.application_reports(&caller("outsider"), &ApplicationFilter::default(), None);
        assert_eq!(page.items.len(), listed);
    }
}

#[test]
fn a_waiting_application_says_why_and_names_no_other() {
    let mut rig = Rig::with_nodes(&["a"]);
    let first = rig.start_unmanaged();
    rig.obtain(first, 8);
    let id = rig.submit_with(|submission| submission.submitter = caller("bob")).unwrap();
    let diagnostics = rig.diagnostics(id);
    assert!(diagnostics.contains("8192") && !diagnostics.contains("application_"), "{diagnostics}");
}

#[test]
fn the_deadlines_of_ended_applications_do_not_pile_up() {
    let mut rig = Rig::with_nodes(&[]);
    let submit = |rig: &mut Rig, minutes: u32| {
        rig.submit_with(|submission| submission.lifetime = Some(minutes * MINUTE)).unwrap()
    };
    let churn = |rig: &mut Rig| {
        for minutes in 1..=100 {
            let id = submit(rig, minutes);
            rig.kill("alice", id).unwrap();
        }
        rig.wait(MINUTE / 2);
    };
    churn(&mut rig);
    assert!(rig.core.next_deadline().unwrap() > rig.now + 50 * MINUTE);

    let unended = submit(&mut rig, 2);
    churn(&mut rig);
    rig.wait(2 * MINUTE);
    assert_eq!(rig.state(unended), ApplicationState::Killed);
}

#[test]
fn one_user_may_have_half_of_the_unfinished_applications() {
    let max_unfinished = UnfinishedSize { applications: 4, bytes: 8 << 20 };
    let mut rig = Rig::new(CoreSettings { max_unfinished, ..settings() }, one_queue());
    let submit = |rig: &mut Rig, user: &str, megabytes: usize| {
        let outcome = rig.submit_with(|submission| {
            submission.submitter = caller(user);
            submission.am.as_mut().unwrap().launch =
                EncodedLaunchContext(vec![0; megabytes << 20].into());
        });
        outcome.map_err(|refusal| match refusal {
            Refusal::Overloaded(why) => why.split(',').next().unwrap().to_owned(),
            other => panic!("{other}"),
        })
    };
    let first = submit(&mut rig, "alice", 3).unwrap();
    assert_eq!(
        submit(&mut rig, "alice", 2).unwrap_err(),
        "One user may have 4 MB of launch contexts"
    );
    submit(&mut rig, "alice", 1).unwrap();
    assert_eq!(
        submit(&mut rig, "alice", 0).unwrap_err(),
        "One user may have 2 unended applications"
    );
    submit(&mut rig, "bob", 4).unwrap();
    assert_eq!(
        submit(&mut rig, "carol", 1).unwrap_err(),
        "The cluster may have 8 MB of launch contexts"
    );
    submit(&mut rig, "carol", 0).unwrap();
    assert_eq!(
        submit(&mut rig, "dave", 0).unwrap_err(),
        "The cluster may have 4 unended applications"
    );
    rig.kill("alice", first).unwrap();
    submit(&mut rig, "alice", 3).unwrap();
}
