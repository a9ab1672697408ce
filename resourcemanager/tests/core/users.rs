use spinnery_conf::queues::{QueuePlan, QueueSpec};
use spinnery_records::{Acl, ApplicationState};
use spinnery_resourcemanager::core::{Access, CoreSettings, Input, Refusal};

use crate::rig::*;

#[test]
fn an_application_is_killed_when_its_lifetime_is_over() {
    let mut queue = QueueSpec::percent("default", 100.0);
    queue.lifetimes.maximum = Some(4 * MINUTE);
    let mut rig = Rig::new(settings(), QueuePlan::capacity([queue]));
    let start = rig.now;
    let application = rig.submit_with(|submission| submission.lifetime = Some(MINUTE)).unwrap();
    let deadline = start + 9 * MINUTE;
    let set = rig.ask(|reply| Input::SetDeadline {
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
