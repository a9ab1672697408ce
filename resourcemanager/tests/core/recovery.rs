//! What waits for the store, and what a restart makes of the nodes' and masters' accounts.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::mpsc;
use std::time::Duration;

use spinnery_records::*;
use spinnery_resourcemanager::core::*;

use crate::rig::*;

/// A rig whose core has a store, which is written only when the test says so.
struct Stored {
    rig: Rig,
    epoch: u32,
    records: Vec<Record>,
}

impl Stored {
    fn new() -> Self {
        let mut stored =
            Stored { rig: Rig::new(settings(), one_queue()), epoch: 0, records: Vec::new() };
        stored.start(settings());
        stored.rig.join("a", Vec::new()).unwrap();
        stored
    }

    fn start(&mut self, settings: CoreSettings) {
        let (mut applications, mut launches) = (BTreeMap::new(), BTreeMap::new());
        let mut recovered = Recovered {
            epoch: self.epoch,
            cluster_timestamp: self.rig.now,
            ..Recovered::default()
        };
        for record in self.records.clone() {
            match record {
                Record::Launch(id, launch) => drop(launches.insert(id, launch)),
                Record::Application(saved) | Record::Amendment(saved) => {
                    applications.insert(saved.id(), *saved);
                }
                Record::Drains(drains) => recovered.drains = drains,
                Record::Labels(labels) => recovered.labels = labels,
                Record::Ledgers(ledgers) => recovered.ledgers = Some(*ledgers),
            }
        }
        for (id, saved) in applications {
            match saved.is_retired() {
                true => recovered.ended.push(saved),
                false => recovered.unended.push((saved, launches.remove(&id))),
            }
        }
        let types = ResourceTypes::default();
        self.rig.core =
            Core::recover(self.rig.now, settings, one_queue(), types, recovered).unwrap();
        (self.rig.unsaved, self.rig.launches) = Default::default();
        self.epoch += 1;
    }

    fn restart(&mut self) {
        self.rig.now = self.rig.now + Duration::from_secs(1);
        self.start(settings());
    }

    fn write(&mut self) {
        while let Some(number) = self.rig.unsaved.last().map(|batch| batch.number) {
            self.records.extend(self.rig.unsaved.drain(..).flat_map(|batch| batch.records));
            self.rig.tell(Input::Saved(number));
        }
    }

    fn call<T: Send + 'static>(
        &mut self,
        input: impl FnOnce(ReplyTo<T>) -> Input,
    ) -> mpsc::Receiver<Result<T, Refusal>> {
        let (sender, receiver) = mpsc::channel();
        self.rig.tell(input(ReplyTo::new(move |answer| drop(sender.send(answer)))));
        receiver
    }

    fn submit(&mut self, keeps: bool) -> (ApplicationId, mpsc::Receiver<Result<(), Refusal>>) {
        let submission = Submission { keep_containers: keeps, ..self.rig.submission() };
        (submission.id, self.call(|reply| Input::Submit(Box::new(submission), reply)))
    }

    fn kill(&mut self, application: ApplicationId) -> mpsc::Receiver<Result<(), Refusal>> {
        self.call(|reply| Input::Kill {
            caller: caller("alice"),
            application,
            note: String::new(),
            reply,
        })
    }

    fn register(&mut self, attempt: AttemptId) -> MasterWelcome {
        let call = MasterCall { attempt, node_key_id: 0 };
        let answer =
            self.call(|reply| Input::RegisterMaster(call, MasterAddress::default(), reply));
        self.write();
        self.rig.master_response_ids.insert(attempt, 0);
        answer.try_recv().unwrap().unwrap()
    }

    /// A registered master and one worker, both running on node `a`.
    fn running(&mut self, keeps: bool) -> (ContainerId, ContainerId) {
        self.submit(keeps);
        self.write();
        let master = self.rig.last_master().id;
        self.register(master.attempt);
        let worker = self.rig.obtain(master.attempt, 1)[0];
        self.rig.report("a", [master, worker].map(ContainerStatus::running).into());
        (master, worker)
    }
}

#[test]
fn nothing_is_promised_launched_or_shown_before_it_is_stored() {
    let mut stored = Stored::new();
    let (id, answer) = stored.submit(false);
    assert!(answer.try_recv().is_err() && stored.rig.launches.is_empty());
    assert_eq!(stored.rig.state(id), ApplicationState::NewSaving);
    stored.write();
    assert!(answer.try_recv().unwrap().is_ok() && stored.rig.launches.len() == 1);

    let (first, second) = (stored.kill(id), stored.kill(id));
    assert!(first.try_recv().is_err() && second.try_recv().is_err());
    assert_eq!(stored.rig.state(id), ApplicationState::Accepted);
    let unended = stored.rig.core.glances(&caller("alice"), Stage::Unended, Bound::Unbounded, 9);
    assert_eq!(unended.items.len(), 1);
    assert!(stored.rig.report("a", Vec::new()).ended_applications.is_empty());
    stored.write();
    assert!(first.try_recv().unwrap().is_ok() && second.try_recv().unwrap().is_ok());
    assert_eq!(stored.rig.state(id), ApplicationState::Killed);
    assert_eq!(stored.rig.report("a", Vec::new()).ended_applications, [id]);
}

#[test]
fn an_ended_attempt_keeps_its_masters_node_through_a_restart() {
    let mut stored = Stored::new();
    let (master, _) = stored.running(false);
    stored.kill(master.application());
    stored.write();
    stored.restart();
    let attempt = stored.rig.core.attempt_report(&caller("alice"), master.attempt).unwrap();
    assert_eq!(attempt.master_node.unwrap().url(), "http://a:2");
}

#[test]
fn a_failing_store_refuses_new_work_and_leaves_running_work_alone() {
    let mut stored = Stored::new();
    let (master, _) = stored.running(false);
    let (caught, answer) = stored.submit(false);
    stored.rig.tell(Input::SaveFailed("No space left on device".into()));

    for answer in [answer, stored.submit(false).1] {
        let refusal = answer.try_recv().unwrap().unwrap_err();
        assert!(matches!(&refusal, Refusal::StoreFailing(cause) if cause.contains("No space")));
    }
    assert_eq!(stored.rig.obtain(master.attempt, 2).len(), 2);
    let kill = stored.kill(master.application());
    assert!(matches!(kill.try_recv(), Ok(Err(Refusal::Unsaved(_)))));

    stored.write();
    assert_eq!(stored.rig.state(caught), ApplicationState::Failed);
    assert_eq!(stored.rig.launches.len(), 1, "the refused application was launched");
    assert!(stored.kill(master.application()).try_recv().unwrap().is_ok());
}

#[test]
fn a_master_that_was_never_launched_costs_no_attempt() {
    let mut stored = Stored::new();
    let (id, _) = stored.submit(false);
    stored.write();
    stored.restart();
    stored.rig.join("a", Vec::new()).unwrap();
    stored.write();
    assert_eq!(stored.rig.last_master().id, id.attempt(1).container(1, 1));
}

#[test]
fn a_registered_master_that_its_node_has_lost_is_replaced_at_once() {
    let mut stored = Stored::new();
    let (master, _) = stored.running(false);
    stored.restart();
    stored.rig.join("a", Vec::new()).unwrap();
    stored.write();
    assert_eq!(stored.rig.last_master().id.attempt, master.application().attempt(2));
}

#[test]
fn grants_wait_for_the_nodes_and_say_so() {
    let mut stored = Stored::new();
    let (master, worker) = stored.running(false);
    stored.start(CoreSettings { node_gathering: MINUTE, ..settings() });
    stored.rig.join("a", [master, worker].map(ContainerStatus::running).into()).unwrap();
    assert!(matches!(
        stored.rig.allocate(master.attempt, wanting(1)),
        Err(Refusal::NotRegistered(_))
    ));
    assert!(stored.register(master.attempt).kept.is_empty());
    assert!(stored.rig.obtain(master.attempt, 1).is_empty());
    assert!(stored.rig.diagnostics(master.application()).contains("scheduling-wait-ms"));
    stored.rig.wait(MINUTE);
    assert_eq!(stored.rig.news(master.attempt).granted.len(), 1);
    assert_eq!(stored.rig.used(), GB.times(3));
}

#[test]
fn a_kept_container_whose_node_is_late_reaches_the_next_master() {
    let mut stored = Stored::new();
    let (master, worker) = stored.running(true);
    stored.rig.join("b", Vec::new()).unwrap();
    stored.rig.report("a", vec![exited(master, 1), ContainerStatus::running(worker)]);
    stored.write();
    let second = stored.rig.last_master();
    assert_eq!(second.node, node("b"));

    stored.restart();
    stored.rig.join("b", vec![ContainerStatus::running(second.id)]).unwrap();
    assert!(stored.register(second.id.attempt).kept.is_empty());
    stored.rig.join("a", [master, worker].map(ContainerStatus::running).into()).unwrap();
    let news = stored.rig.news(second.id.attempt);
    assert_eq!(news.inherited.iter().map(|it| it.grant.id).collect::<Vec<_>>(), [worker]);
    assert_eq!(stored.rig.report("a", vec![ContainerStatus::running(worker)]).stop, [master]);
}

#[test]
fn an_excluded_node_that_still_has_work_drains_on_and_an_idle_one_is_refused() {
    let mut stored = Stored::new();
    let (master, worker) = stored.running(false);
    stored.start(CoreSettings { node_lists: crate::membership::lists("", "a b"), ..settings() });
    stored.rig.join("a", [master, worker].map(ContainerStatus::running).into()).unwrap();
    assert!(matches!(stored.rig.join("b", Vec::new()), Err(Refusal::NodeRefused(_))));
    let draining = stored.rig.core.node_reports(&[NodeState::Decommissioning], None).items;
    assert_eq!((draining[0].used, draining[0].capacity), (GB.times(2), GB.times(2)));
    stored.register(master.attempt);
    assert!(stored.rig.obtain(master.attempt, 1).is_empty());
}

#[test]
fn use_is_counted_once_across_a_restart() {
    let mut stored = Stored::new();
    let (master, worker) = stored.running(false);
    stored.rig.wait(Duration::from_secs(99));
    stored.restart();
    stored.rig.join("a", [master, worker].map(ContainerStatus::running).into()).unwrap();
    let details = stored.rig.application(master.application()).details.unwrap();
    assert_eq!(details.resource_seconds, GB.times(200));
}
