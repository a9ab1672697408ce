//! Applications that come from a backup of the store.

use spinnery_records::*;
use spinnery_resourcemanager::core::*;

use crate::rig::*;
use crate::stored::Stored;

impl Stored {
    fn restore(&mut self) {
        for record in &mut self.records {
            if let Record::Application(saved) = record {
                saved.mark_restored();
            }
        }
        self.restart();
    }

    fn is_on_hold(&self, id: ApplicationId) -> bool {
        self.rig.diagnostics(id).contains("rmadmin -releaseApplications")
    }

    fn release(&mut self, ids: &[ApplicationId]) -> Result<Vec<ApplicationId>, Refusal> {
        let released = self.rig.call(|reply| Input::ReleaseApplications(ids.to_vec(), reply));
        self.write();
        released
    }
}

#[test]
fn what_no_node_confirms_stays_held_through_time_and_restarts_until_it_is_released() {
    let mut stored = Stored::new();
    let (am, worker) = stored.running(false);
    let id = am.application();
    stored.restore();
    for _ in 0..2 {
        stored.rig.join("a", vec![exited(worker, 0)]).unwrap();
        stored.rig.wait(15 * MINUTE);
        stored.stop();
        assert!(stored.is_on_hold(id) && stored.rig.launches.is_empty());
        stored.restart();
    }
    stored.rig.join("a", Vec::new()).unwrap();
    assert_eq!(stored.release(&[]).unwrap(), [id]);
    assert_eq!(stored.rig.last_am().id.attempt, id.attempt(2));
    stored.restart();
    assert!(!stored.is_on_hold(id));
}

#[test]
fn a_running_container_confirms_its_application_whichever_node_is_first() {
    for has_am in [true, false] {
        let mut stored = Stored::new();
        let (am, worker) = stored.running(false);
        stored.restore();
        let on_a = if has_am { vec![ContainerStatus::running(am)] } else { Vec::new() };
        stored.rig.join("a", on_a).unwrap();
        assert_eq!(stored.is_on_hold(am.application()), !has_am);
        stored.rig.join("b", vec![ContainerStatus::running(worker)]).unwrap();
        stored.write();
        assert!(!stored.is_on_hold(am.application()));
        assert_eq!(stored.rig.launches.len(), usize::from(!has_am));
        assert_eq!(stored.rig.used(), if has_am { GB.times(2) } else { GB });
    }
}

#[test]
fn a_waiting_application_is_held_too_and_can_be_killed() {
    let mut stored = Stored::new();
    stored.restart();
    let [(killed, _), (released, _)] = [stored.submit(false), stored.submit(false)];
    stored.write();
    stored.restore();
    stored.rig.join("a", Vec::new()).unwrap();
    stored.kill(killed);
    stored.write();
    assert_eq!(stored.rig.state(killed), ApplicationState::Killed);
    assert!(stored.release(&[released, killed]).is_err() && stored.rig.launches.is_empty());
    stored.release(&[released]).unwrap();
    assert_eq!(stored.rig.last_am().id.attempt, released.attempt(1));
}

#[test]
fn an_am_that_registers_confirms_its_application() {
    let mut stored = Stored::new();
    let (am, _) = stored.running(false);
    stored.restore();
    stored.register(am.attempt);
    stored.rig.join("a", vec![ContainerStatus::running(am)]).unwrap();
    assert_eq!(stored.rig.obtain(am.attempt, 1).len(), 1);
}

#[test]
fn a_single_attempt_that_began_after_the_backup_is_not_launched_again() {
    let mut stored = Stored::new();
    stored.restart();
    let submission = Submission { max_attempts: Some(1), ..stored.rig.submission() };
    let id = submission.id;
    stored.call(|reply| Input::Submit(Box::new(submission), reply));
    stored.write();
    stored.restore();
    stored.rig.join("a", vec![ContainerStatus::running(id.attempt(1).container(1, 1))]).unwrap();
    stored.write();
    assert!(stored.is_on_hold(id) && stored.rig.launches.is_empty());
}
