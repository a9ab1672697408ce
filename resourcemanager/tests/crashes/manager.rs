//! One run of the ResourceManager, and the disk that all runs share.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use spinnery_conf::queues::{QueuePlan, QueueSpec};
use spinnery_conf::{ResourceManagerSettings, Site};
use spinnery_records::{ApplicationId, ContainerGrant, ResourceTypes, Tier, Timestamp};
use spinnery_resourcemanager::core::*;
use spinnery_resourcemanager::store::{
    Backend, Change, PendingWrites, Section, Store, StoreOptions,
};

use crate::world::Bug;

pub const EXPIRY: Duration = Duration::from_secs(60);

/// How much of a write is on the disk when it goes wrong.
#[derive(Clone, Copy, Debug)]
pub enum WriteFault {
    Before,
    Midway,
    After,
}

/// The store's contents, with the fence that lets only the latest run write.
#[derive(Default)]
pub struct Disk {
    values: BTreeMap<(Section, String), Vec<u8>>,
    /// The one run that may write.
    holder: usize,
    pub next_write_fails: Option<WriteFault>,
}

struct Attached {
    disk: Arc<Mutex<Disk>>,
    run: usize,
    bug: Option<Bug>,
}

impl Backend for Attached {
    fn get(&mut self, section: Section, names: &[String]) -> io::Result<Vec<Option<Vec<u8>>>> {
        let disk = self.disk.lock().unwrap();
        Ok(names.iter().map(|name| disk.values.get(&(section, name.clone())).cloned()).collect())
    }

    fn names(&mut self, section: Section) -> io::Result<Vec<String>> {
        let disk = self.disk.lock().unwrap();
        Ok(disk.values.keys().filter(|key| key.0 == section).map(|key| key.1.clone()).collect())
    }

    fn write(&mut self, changes: &[Change]) -> io::Result<()> {
        let mut disk = self.disk.lock().unwrap();
        if disk.holder != self.run && self.bug != Some(Bug::HasNoFence) {
            return Err(io::Error::other("fenced"));
        }
        let fault = disk.next_write_fails.take();
        let done = match fault {
            Some(WriteFault::Before) => 0,
            Some(WriteFault::Midway) => changes.len() / 2,
            Some(WriteFault::After) | None => changes.len(),
        };
        for Change { section, name, value } in &changes[..done] {
            match value {
                Some(value) => disk.values.insert((*section, name.clone()), value.clone()),
                None => disk.values.remove(&(*section, name.clone())),
            };
        }
        fault.map_or(Ok(()), |_| Err(io::Error::other("the disk is full")))
    }
}

/// One run of the ResourceManager: a core and its store.
pub struct Manager {
    pub core: Core,
    store: Store,
    /// What this run's wall clock read when the world's read zero.
    clock_zero: Timestamp,
    pub now: Duration,
    unwritten: PendingWrites,
    pub launches: Vec<ContainerGrant>,
    bug: Option<Bug>,
}

impl Manager {
    pub fn start(
        disk: &Arc<Mutex<Disk>>,
        run: usize,
        clock_zero: Timestamp,
        now: Duration,
        bug: Option<Bug>,
    ) -> Self {
        disk.lock().unwrap().holder = run;
        let opening = StoreOptions {
            now: clock_zero + now,
            first_epoch: 0,
            completed_in_memory: 2,
            completed_in_store: 1000,
        };
        let backend = Box::new(Attached { disk: Arc::clone(disk), run, bug });
        let (store, mut contents) = Store::open(backend, &opening).unwrap();
        if bug == Some(Bug::ReusesItsEpoch) {
            contents.recovered.epoch = 0;
        }
        let types = ResourceTypes::default();
        let core =
            Core::recover(opening.now, settings(), plan(), types, contents.recovered).unwrap();
        let unwritten = PendingWrites::default();
        let launches = Vec::new();
        Manager { core, store, clock_zero, now, unwritten, launches, bug }
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        let violations = self.core.check_invariants();
        if violations.is_empty() { Ok(()) } else { Err(violations.join("; ")) }
    }

    pub fn deliver(&mut self, input: Input) {
        let now = self.clock_zero + self.now;
        let mut effects = Vec::new();
        self.core.step(now, input, &mut effects);
        self.core.step(now, Input::Settle, &mut effects);
        for effect in effects {
            match effect {
                Effect::Reply(reply) => reply.send(),
                Effect::LaunchAm(launch) => self.launches.push(launch.grant),
                Effect::Save(batch) => {
                    let number = batch.number;
                    self.unwritten.add(batch);
                    if self.bug == Some(Bug::AcknowledgesBeforeWriting) {
                        self.deliver(Input::Saved(number));
                    }
                }
                _ => {}
            }
        }
    }

    pub fn has_unwritten(&self) -> bool {
        !self.unwritten.is_empty()
    }

    /// Does what the store's thread does.
    pub fn write(&mut self) -> Input {
        self.unwritten
            .write_to(&mut self.store)
            .map_or_else(|error| Input::SaveFailed(error.to_string()), Input::Saved)
    }

    /// Does what the service layer does before it passes on a call that names an application.
    pub fn load_completed(&mut self, id: ApplicationId) {
        if self.core.may_be_in_store(id)
            && let Some(saved) = self.store.ended(id).unwrap()
        {
            self.deliver(Input::ApplicationLoaded(Box::new(saved)));
        }
    }
}

/// The overflow queue has less room than one job needs, so its jobs use both tiers.
fn plan() -> QueuePlan {
    let queue =
        |name, percent| QueueSpec { am_fraction: Some(0.4), ..QueueSpec::percent(name, percent) };
    let mut plan = QueuePlan::capacity([queue("default", 85.0), queue("overflow", 15.0)]);
    plan.tiers.insert("root.overflow".into(), Tier::Overflow);
    plan.eviction_backoff = Duration::from_secs(5);
    plan
}

fn settings() -> CoreSettings {
    static DEFAULTS: LazyLock<CoreSettings> = LazyLock::new(|| {
        let site = Site::from_pairs([("yarn.resourcemanager.recovery.enabled", "true")]);
        CoreSettings::from(&ResourceManagerSettings::load(&site).settings)
    });
    CoreSettings {
        am_expiry: EXPIRY,
        node_expiry: EXPIRY,
        launch_expiry: EXPIRY,
        node_wait: Duration::from_secs(1),
        slack_expiry: Duration::from_secs(2),
        grants_opportunistic: true,
        max_completed_applications: 2,
        ..DEFAULTS.clone()
    }
}
