//! The summaries of applications that the pages search.

use std::ops::Bound;

use spinnery_records::{Acl, ApplicationId, ApplicationState, FinalStatus, Resources};
use spinnery_resourcemanager::core::{
    Access, ApplicationSelection, ApplicationSummary, CoreSettings,
};

use crate::rig::*;

fn summaries(rig: &Rig, user: &str, selection: ApplicationSelection) -> Vec<ApplicationSummary> {
    let mut all = Vec::new();
    let mut next = Some(Bound::Unbounded);
    while let Some(start) = next {
        let page = rig.core.summaries(&caller(user), selection, start, usize::MAX);
        all.extend(page.items);
        next = page.continues_after.map(Bound::Excluded);
    }
    all
}

fn ids(rig: &Rig, user: &str, selection: ApplicationSelection) -> Vec<ApplicationId> {
    summaries(rig, user, selection).iter().map(|summary| summary.context.id).collect()
}

#[test]
fn pages_cover_each_application_once_from_the_newest_down() {
    let mut rig = Rig::with_nodes(&[]);
    let mut submit = || rig.submit_with(|submission| submission.queue = "none".into()).unwrap();
    let mut submitted: Vec<_> = (0..600).map(|_| submit()).collect();
    submitted.reverse();
    assert_eq!(ids(&rig, "alice", ApplicationSelection::Any), submitted);
    let first_page = |max_items| {
        rig.core.summaries(&caller("alice"), ApplicationSelection::Any, Bound::Unbounded, max_items)
    };
    assert!(first_page(usize::MAX).items.len() < 600);
    assert_eq!((first_page(3).items.len(), first_page(3).continues_after), (3, Some(submitted[2])));
}

#[test]
fn unfinished_applications_are_found_in_one_page_however_many_have_ended() {
    let mut rig = Rig::with_nodes(&[]);
    let oldest = rig.submit_with(|_| {}).unwrap();
    for _ in 0..600 {
        rig.submit_with(|submission| submission.queue = "none".into()).unwrap();
    }
    for selection in [
        ApplicationSelection::Unended,
        ApplicationSelection::Waiting,
        ApplicationSelection::In(ApplicationState::Accepted),
    ] {
        let page = rig.core.summaries(&caller("alice"), selection, Bound::Unbounded, usize::MAX);
        let found: Vec<_> = page.items.iter().map(|summary| summary.context.id).collect();
        assert_eq!((found, page.continues_after), (vec![oldest], None));
    }
}

#[test]
fn a_running_application_can_wait_and_a_finished_one_can_have_failed() {
    let mut rig = Rig::with_nodes(&["a"]);
    let [content, hungry, failed] = [(); 3].map(|()| rig.start_unmanaged());
    rig.obtain(content, 1);
    rig.obtain(hungry, 20);
    rig.finish(failed, FinalStatus::Failed).unwrap();
    let accepted = rig.submit_with(|_| {}).unwrap();
    assert_eq!(ids(&rig, "alice", ApplicationSelection::Waiting), [accepted, hungry.application]);
    assert_eq!(ids(&rig, "alice", ApplicationSelection::Failed), [failed.application]);
    assert_eq!(
        ids(&rig, "alice", ApplicationSelection::In(ApplicationState::Finished)),
        [failed.application]
    );
    assert_eq!(ids(&rig, "alice", ApplicationSelection::Unended).len(), 3);
}

#[test]
fn a_user_without_rights_learns_no_more_than_from_a_report() {
    for (filters_lists, expected) in [(false, vec![Resources::ZERO]), (true, vec![])] {
        let mut plan = one_queue();
        plan.acls_enabled = true;
        plan.root.acls.administer = Acl::parse("operator");
        let access = Access { is_enforced: true, admins: Acl::parse("root"), filters_lists };
        let mut rig = Rig::new(CoreSettings { access, ..settings() }, plan);
        rig.join("a", Vec::new()).unwrap();
        let attempt = rig.start_unmanaged();
        rig.obtain(attempt, 20);
        let held = |user| -> Vec<_> {
            summaries(&rig, user, ApplicationSelection::Any)
                .iter()
                .map(|summary| summary.held)
                .collect()
        };
        assert_eq!((held("outsider"), held("operator")), (expected, vec![GB.times(8)]));
        assert!(ids(&rig, "outsider", ApplicationSelection::Waiting).is_empty());
    }
}
