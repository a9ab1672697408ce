//! Restarts with another configuration. None may end an application whose queue is still there.

use std::fs;
use std::sync::Arc;

use spinnery_conf::queues::QueuePlan;
use spinnery_conf::{ResourceManagerSettings, Site, to_xml};
use spinnery_records::*;
use spinnery_resourcemanager::core::*;

use crate::rig::*;
use crate::stored::Stored;

type Keys<'a> = &'a [(&'a str, &'a str)];

const PACKAGE: &str = "org.apache.hadoop.yarn.server.resourcemanager.scheduler";
const AM_SIZE: Resources = Resources::new(4096, 2);

/// The queue `root.team.ann`, which has the label `gpu`, and automatic queues beneath `root.auto`.
/// A key of `changes` that starts with a dot is the Capacity Scheduler's.
fn plan(changes: Keys) -> QueuePlan {
    let usual = [
        ("yarn.resourcemanager.recovery.enabled", "false"),
        ("yarn.node-labels.enabled", "true"),
        (".resource-calculator", "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator"),
        (".maximum-am-resource-percent", "1"),
        (".root.queues", "team,auto"),
        (".root.team.capacity", "50"),
        (".root.team.queues", "ann"),
        (".root.team.ann.capacity", "100"),
        (".root.accessible-node-labels.gpu.capacity", "100"),
        (".root.team.accessible-node-labels.gpu.capacity", "100"),
        (".root.team.ann.accessible-node-labels.gpu.capacity", "100"),
        (".root.auto.capacity", "50"),
        (".root.auto.auto-queue-creation-v2.enabled", "true"),
    ];
    let in_full = |&(key, value): &(&str, &str)| {
        let prefix = if key.starts_with('.') { "yarn.scheduler.capacity" } else { "" };
        (format!("{prefix}{key}"), value.to_owned())
    };
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("capacity-scheduler.xml"), to_xml([("a", "b")])).unwrap();
    let site = Site::load(directory.path()).with(usual.iter().chain(changes).map(in_full));
    Arc::unwrap_or_clone(ResourceManagerSettings::load(&site).accept().unwrap().plan)
}

fn submit(stored: &mut Stored, queue: &str, label: Option<&str>) -> ApplicationId {
    let mut submission = stored.rig.submission();
    submission.queue = queue.into();
    submission.partition = label.map(Arc::from);
    submission.am.as_mut().unwrap().asks[0].size = AM_SIZE;
    let id = submission.id;
    let answer = stored.call(|reply| Input::Submit(Box::new(submission), reply));
    stored.write();
    answer.try_recv().unwrap().unwrap();
    id
}

#[test]
fn running_and_waiting_applications_are_kept() {
    let fair = format!("{PACKAGE}.fair.FairScheduler");
    let fifo = format!("{PACKAGE}.fifo.FifoScheduler");
    let memory_only = "org.apache.hadoop.yarn.util.resource.DefaultResourceCalculator";
    let changes: &[Keys] = &[
        &[("yarn.scheduler.maximum-allocation-mb", "2048")],
        &[("yarn.scheduler.maximum-allocation-vcores", "1")],
        &[("yarn.scheduler.minimum-allocation-mb", "8192")],
        &[(".root.team.ann.maximum-allocation-mb", "1024")],
        &[("yarn.node-labels.enabled", "false")],
        &[(".root.team.ann.accessible-node-labels", " ")],
        &[(".root.team.ann.state", "STOPPED")],
        &[(".maximum-applications", "1"), (".max-parallel-apps", "1")],
        &[(".root.auto.auto-queue-creation-v2.max-queues", "1")],
        &[(".resource-calculator", memory_only)],
        &[("yarn.acl.enable", "true"), (".root.acl_submit_applications", " ")],
        &[("yarn.resourcemanager.scheduler.class", &fair)],
        &[("yarn.resourcemanager.scheduler.class", &fifo)],
    ];
    for change in changes {
        let mut stored = Stored::with(settings(), plan(&[]));
        stored.call(|reply| {
            Input::Administer(AdminCommand::AddLabels(vec![("gpu".into(), true)]), reply)
        });
        let running = submit(&mut stored, "ann", None);
        let am = stored.rig.last_am().id;
        stored.register(am.attempt);
        let others = [("ann", Some("gpu")), ("root.auto.a", None), ("root.auto.b.c", None)];
        let others = others.map(|(queue, label)| submit(&mut stored, queue, label));

        stored.start_with(settings(), plan(change));
        stored.rig.join("a", vec![ContainerStatus::running(am)]).unwrap();
        stored.write();
        assert_eq!(stored.rig.state(running), ApplicationState::Running, "{change:?}");
        assert!(stored.rig.core.scheduler().container(am).is_some(), "{change:?}");
        for id in others {
            let diagnostics = stored.rig.diagnostics(id);
            assert_eq!(
                stored.rig.state(id),
                ApplicationState::Accepted,
                "{change:?}: {diagnostics}"
            );
        }
    }
}

#[test]
fn an_am_that_is_yet_to_start_gets_the_new_maximum_and_no_label_that_is_gone() {
    let mut stored = Stored::with(settings(), plan(&[]));
    stored.call(|reply| {
        Input::Administer(AdminCommand::AddLabels(vec![("gpu".into(), true)]), reply)
    });
    submit(&mut stored, "ann", Some("gpu"));
    let change =
        [("yarn.scheduler.maximum-allocation-mb", "2048"), ("yarn.node-labels.enabled", "false")];
    stored.start_with(settings(), plan(&change));
    stored.rig.join("a", Vec::new()).unwrap();
    stored.write();
    let am = stored.rig.last_am();
    assert_eq!(am.resources, Resources::new(2048, 2));
    stored.register(am.id.attempt);
    assert_eq!(stored.rig.obtain(am.id.attempt, 1).len(), 1);
}

#[test]
fn an_application_follows_its_queue_to_another_parent_and_ends_only_if_that_is_gone() {
    for (leaf, expected) in [("ann", ApplicationState::Accepted), ("bob", ApplicationState::Killed)]
    {
        let mut stored = Stored::with(settings(), plan(&[]));
        let id = submit(&mut stored, "ann", None);
        let queues = format!("auto,{leaf}");
        let capacity = format!(".root.{leaf}.capacity");
        let label = format!(".root.{leaf}.accessible-node-labels.gpu.capacity");
        let change = [(".root.queues", &*queues), (&capacity, "50"), (&label, "100")];
        stored.start_with(settings(), plan(&change));
        stored.rig.deliver(Input::Settle);
        stored.write();
        assert_eq!(stored.rig.state(id), expected);
        assert_eq!(&*stored.rig.application(id).queue == "root.ann", leaf == "ann");
    }
}
