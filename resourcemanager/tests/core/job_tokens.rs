//! How the renewal of a job's tokens bears on its application.

use std::mem::take;

use spinnery_records::*;
use spinnery_resourcemanager::core::*;

use crate::rig::*;
use crate::stored::Stored;

fn secure() -> CoreSettings {
    CoreSettings { renews_tokens: true, ..settings() }
}

/// A stored application that waits for its tokens' first renewal.
fn submitted() -> (Stored, ApplicationId) {
    let mut stored = Stored::with(secure(), one_queue());
    let submission = Submission { keep_tokens: true, ..stored.rig.submission() };
    let id = submission.id;
    let answer = stored.call(|reply| Input::Submit(Box::new(submission), reply));
    stored.write();
    assert!(answer.try_recv().unwrap().is_ok());
    assert!(matches!(take(&mut stored.rig.token_work)[..], [TokenWork::Check(_)]));
    (stored, id)
}

fn restart(stored: &mut Stored, settings: CoreSettings) {
    stored.start(settings);
    stored.rig.join("a", Vec::new()).unwrap();
    stored.write();
}

#[test]
fn no_am_is_launched_before_the_first_renewal_even_across_a_restart() {
    let (mut stored, id) = submitted();
    restart(&mut stored, secure());
    assert_eq!(stored.rig.state(id), ApplicationState::New);
    assert!(stored.rig.launches.is_empty());
    let [TokenWork::Check(tokens)] = &take(&mut stored.rig.token_work)[..] else { panic!() };
    assert!(tokens.launch.is_some() && !tokens.cancel_when_complete);

    stored.rig.deliver(Input::TokensChecked(id, Ok(())));
    stored.write();
    assert_eq!(stored.rig.state(id), ApplicationState::Accepted);
    assert_eq!(stored.rig.launches.len(), 1);
    restart(&mut stored, secure());
    assert!(matches!(stored.rig.token_work[..], [TokenWork::Resume(_)]));
}

#[test]
fn an_unmanaged_am_is_awaited_once_its_tokens_are_renewed_and_they_outlast_a_restart() {
    let mut stored = Stored::with(secure(), one_queue());
    let mut submission = stored.rig.submission();
    submission.am.as_mut().unwrap().asks.clear();
    let id = submission.id;
    let _answer = stored.call(|reply| Input::Submit(Box::new(submission), reply));
    stored.write();
    let state_of_attempt = |stored: &Stored| {
        let report = stored.rig.core.application_report(&caller("alice"), id).unwrap();
        assert!(report.context.is_unmanaged);
        report.details.unwrap().attempt.unwrap().state()
    };
    restart(&mut stored, secure());
    assert_eq!(stored.rig.state(id), ApplicationState::New);
    assert_eq!(state_of_attempt(&stored), AttemptState::Scheduled);

    stored.rig.deliver(Input::TokensChecked(id, Ok(())));
    stored.write();
    assert_eq!(state_of_attempt(&stored), AttemptState::Launched);
    stored.rig.token_work.clear();
    restart(&mut stored, secure());
    let [TokenWork::Resume(tokens)] = &stored.rig.token_work[..] else { panic!() };
    assert!(tokens.launch.is_some() && stored.rig.launches.is_empty());
}

#[test]
fn a_new_application_goes_on_if_kerberos_has_been_turned_off() {
    let (mut stored, id) = submitted();
    restart(&mut stored, settings());
    assert_eq!(stored.rig.last_am().id.application(), id);
    assert!(stored.rig.token_work.is_empty());
}

#[test]
fn a_failed_first_renewal_fails_the_application_and_tokens_end_only_once_that_is_stored() {
    let (mut stored, id) = submitted();
    stored.rig.deliver(Input::TokensChecked(id, Err("Failed to renew token: x".into())));
    assert_eq!(stored.rig.state(id), ApplicationState::New);
    assert!(stored.rig.token_work.is_empty());
    stored.write();
    assert_eq!(stored.rig.state(id), ApplicationState::Failed);
    assert_eq!(stored.rig.diagnostics(id), "Failed to renew token: x");
    assert!(matches!(stored.rig.token_work[..], [TokenWork::Complete(ended)] if ended == id));
}

#[test]
fn a_renewal_that_ends_after_a_kill_changes_nothing() {
    let (mut stored, id) = submitted();
    stored.kill(id);
    stored.rig.deliver(Input::TokensChecked(id, Ok(())));
    stored.write();
    assert_eq!(stored.rig.state(id), ApplicationState::Killed);
    assert!(stored.rig.launches.is_empty());
}

#[test]
fn a_later_failure_shows_while_it_lasts_and_stays_if_the_application_fails() {
    let mut rig = Rig::new(secure(), one_queue());
    rig.join("a", Vec::new()).unwrap();
    let id = rig.submit_with(|submission| submission.max_attempts = Some(1)).unwrap();
    rig.deliver(Input::TokensChecked(id, Ok(())));
    for failure in [Some("no NameNode"), None, Some("no NameNode")] {
        rig.deliver(Input::RenewalFailure(id, failure.map(String::from)));
        assert_eq!(rig.diagnostics(id).contains("no NameNode"), failure.is_some());
    }
    rig.end_am(1);
    assert_eq!(rig.state(id), ApplicationState::Failed);
    assert!(rig.diagnostics(id).ends_with("no NameNode"));
}

#[test]
fn an_id_that_has_not_been_issued_is_refused() {
    let mut rig = Rig::new(secure(), one_queue());
    assert!(rig.submit_with(|submission| submission.id.number += 1).is_err());
    assert!(rig.submit_with(|submission| submission.id.cluster_timestamp += 1).is_err());
    assert!(rig.submit_with(|submission| submission.id.cluster_timestamp -= 1).is_ok());
}
