//! A rig whose core has a store, which is written only when the test says so.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::time::Duration;

use spinnery_conf::queues::QueuePlan;
use spinnery_records::*;
use spinnery_resourcemanager::core::*;

use crate::rig::*;

/// A rig, with the records that its store holds.
pub struct Stored {
    pub rig: Rig,
    epoch: u32,
    pub records: Vec<Record>,
}

impl Stored {
    pub fn new() -> Self {
        Stored::with(settings(), one_queue())
    }

    /// Starts a core with a store, and registers the node `a`.
    pub fn with(settings: CoreSettings, plan: QueuePlan) -> Self {
        let mut stored = Stored { rig: Rig::with_nodes(&[]), epoch: 0, records: Vec::new() };
        stored.start_with(settings, plan);
        stored.rig.join("a", Vec::new()).unwrap();
        stored
    }

    pub fn start(&mut self, settings: CoreSettings) {
        self.start_with(settings, one_queue());
    }

    pub fn start_with(&mut self, settings: CoreSettings, plan: QueuePlan) {
        let mut applications = BTreeMap::new();
        let mut launches = BTreeMap::new();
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
                Record::Nodes(nodes) => recovered.nodes = nodes,
                Record::Labels(labels) => recovered.labels = labels,
                Record::Ledgers(ledgers) => recovered.ledgers = Some(*ledgers),
            }
        }
        for (id, saved) in applications {
            match saved.is_retired() {
                true => recovered.completed.push(saved),
                false => recovered.unfinished.push((saved, launches.remove(&id))),
            }
        }
        let types = ResourceTypes::default();
        self.rig.core = Core::recover(self.rig.now, settings, plan, types, recovered).unwrap();
        self.rig.unsaved.clear();
        self.rig.launches.clear();
        self.epoch += 1;
    }

    pub fn restart(&mut self) {
        self.rig.now = self.rig.now + Duration::from_secs(1);
        self.start(settings());
    }

    /// Stops as on SIGTERM.
    pub fn stop(&mut self) {
        self.rig.deliver(Input::Stop);
        self.write();
    }

    /// Writes all batches, and reports that to the core.
    pub fn write(&mut self) {
        while let Some(number) = self.rig.unsaved.last().map(|batch| batch.number) {
            self.records.extend(self.rig.unsaved.drain(..).flat_map(|batch| batch.records));
            self.rig.deliver(Input::Saved(number));
        }
    }

    pub fn call<T: Send + 'static>(
        &mut self,
        input: impl FnOnce(ReplyTo<T>) -> Input,
    ) -> mpsc::Receiver<Result<T, Refusal>> {
        let (sender, receiver) = mpsc::channel();
        self.rig.deliver(input(ReplyTo::new(move |answer| drop(sender.send(answer)))));
        receiver
    }

    pub fn submit(&mut self, keeps: bool) -> (ApplicationId, mpsc::Receiver<Result<(), Refusal>>) {
        let submission = Submission { keep_containers: keeps, ..self.rig.submission() };
        (submission.id, self.call(|reply| Input::Submit(Box::new(submission), reply)))
    }

    pub fn kill(&mut self, application: ApplicationId) -> mpsc::Receiver<Result<(), Refusal>> {
        self.call(|reply| Input::Kill {
            caller: caller("alice"),
            application,
            note: String::new(),
            reply,
        })
    }

    pub fn register(&mut self, attempt: AttemptId) -> RegisterAmResponse {
        let call = AmCaller { attempt, node_key_id: 0 };
        let answer = self.call(|reply| Input::RegisterAm(call, AmAddress::default(), reply));
        self.write();
        self.rig.am_response_ids.insert(attempt, 0);
        answer.try_recv().unwrap().unwrap()
    }

    /// A registered ApplicationMaster and one worker, both running on node `a`.
    pub fn running(&mut self, keeps: bool) -> (ContainerId, ContainerId) {
        self.submit(keeps);
        self.write();
        let am = self.rig.last_am().id;
        self.register(am.attempt);
        let worker = self.rig.obtain(am.attempt, 1)[0];
        self.rig.report("a", [am, worker].map(ContainerStatus::running).into());
        (am, worker)
    }
}
