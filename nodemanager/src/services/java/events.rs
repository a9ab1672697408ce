//! The events that a service in Java is sent, and that are replayed to it after its JVM has died.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use spinnery_records::{ApplicationId, ContainerGrant, ContainerId};

/// How many ends are kept for a service that stays down. The oldest are dropped.
const MAX_MISSED_ENDS: usize = 10_000;

/// One call of Hadoop's `AuxiliaryService`.
#[derive(Clone)]
pub enum Event {
    StartApplication { id: ApplicationId, user: Arc<str>, data: Arc<[u8]> },
    StopApplication(ApplicationId),
    StartContainer(Arc<ContainerGrant>),
    StopContainer(Arc<ContainerGrant>),
}

/// The queue of events for one service, with what is needed to replay them.
#[derive(Default)]
pub struct Events {
    /// The latest start of each application that runs.
    applications: BTreeMap<ApplicationId, Event>,
    containers: BTreeMap<ContainerId, Arc<ContainerGrant>>,
    /// An event stays here until the service has confirmed it.
    pub undelivered: VecDeque<Event>,
    /// The number of events so far, not counting replays.
    pub count: u64,
}

impl Events {
    pub fn container_started(&mut self, grant: &ContainerGrant, data: Option<&[u8]>) {
        let id = grant.id.application();
        let grant = Arc::new(grant.clone());
        self.containers.insert(grant.id, Arc::clone(&grant));
        self.add(Event::StartContainer(Arc::clone(&grant)));
        if let Some(data) = data {
            self.application_started(id, Arc::clone(&grant.user), data);
        }
    }

    pub fn application_started(&mut self, id: ApplicationId, user: Arc<str>, data: &[u8]) {
        let start = Event::StartApplication { id, user, data: data.into() };
        self.applications.insert(id, start.clone());
        self.add(start);
    }

    pub fn container_ended(&mut self, id: ContainerId) {
        if let Some(grant) = self.containers.remove(&id) {
            self.add(Event::StopContainer(grant));
        }
    }

    pub fn application_ended(&mut self, id: ApplicationId) {
        self.applications.remove(&id);
        self.add(Event::StopApplication(id));
    }

    /// Refills the queue for a new JVM. First come the ends that the last one missed, so that the
    /// service can clear its recovery files of them, and then the starts of all that runs.
    pub fn replay(&mut self) {
        let undelivered = &mut self.undelivered;
        undelivered
            .retain(|event| matches!(event, Event::StopApplication(_) | Event::StopContainer(_)));
        undelivered.drain(..undelivered.len().saturating_sub(MAX_MISSED_ENDS));
        undelivered.extend(self.containers.values().cloned().map(Event::StartContainer));
        undelivered.extend(self.applications.values().cloned());
    }

    fn add(&mut self, event: Event) {
        self.undelivered.push_back(event);
        self.count += 1;
    }
}

/// The line that `ServiceHost.deliver` reads.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let encode = |bytes: &[u8]| BASE64_STANDARD.encode(bytes);
        let (verb, grant) = match self {
            Event::StartApplication { id, user, data } => {
                let user = encode(user.as_bytes());
                let data = encode(data);
                return writeln!(f, "start-application {id} {user} {data}");
            }
            Event::StopApplication(id) => return writeln!(f, "stop-application {id}"),
            Event::StartContainer(grant) => ("start-container", grant),
            Event::StopContainer(grant) => ("stop-container", grant),
        };
        let id = grant.id;
        let user = encode(grant.user.as_bytes());
        let size = grant.resources;
        let kind = if grant.is_am { "APPLICATION_MASTER" } else { "TASK" };
        writeln!(f, "{verb} {id} {user} {} {} {kind}", size.memory_mb(), size.vcores())
    }
}
