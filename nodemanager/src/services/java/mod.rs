//! Runs an auxiliary service from the site's own jars, in a JVM of its own that is started again
//! whenever it dies.

mod check;
mod events;
mod host;
pub mod recovery_files;

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use spinnery_conf::node::JavaServiceSettings;
use spinnery_records::{ApplicationId, ContainerGrant, ContainerId};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tracing::Instrument;

pub use self::check::check_services;
use self::events::Events;
use self::host::{Host, Installation};
use crate::lock;
use crate::login::Keytab;
use crate::tasks::TaskGroup;

/// The pause before a restart doubles from this to `LAST_PAUSE`. It is reset by a JVM that runs for
/// longer than that.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LAST_PAUSE: Duration = Duration::from_secs(60);
/// How long a container waits for a service that it needs.
const CONTAINER_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a NodeManager that is stopping waits for the service to receive the last events.
const FINAL_EVENTS_TIMEOUT: Duration = Duration::from_secs(5);

/// The handle to one service in Java. Dropping it ends the service.
pub struct JavaService(Arc<ServiceRunner>);

/// The state that the handle shares with the task that runs the JVM.
#[derive(Default)]
struct ServiceRunner {
    events: Mutex<Events>,
    events_added: Notify,
    state: watch::Sender<State>,
    tasks: TaskGroup,
}

#[derive(Default)]
struct State {
    has_started: bool,
    /// The metadata from its latest start. It is handed out also while the JVM is being replaced.
    metadata: Option<Vec<u8>>,
    /// Why it does not run, unless this is the first attempt.
    failure: Option<String>,
    /// The present JVM has received the effect of the events up to this count.
    delivered: u64,
}

impl JavaService {
    pub fn start(
        name: &str,
        settings: &JavaServiceSettings,
        keytab: Option<&Keytab>,
        local_directories: &[PathBuf],
    ) -> Self {
        let runner = Arc::<ServiceRunner>::default();
        let installation = Installation::new(name, settings, keytab, local_directories);
        let span = tracing::info_span!("service", name);
        runner.tasks.spawn(Arc::clone(&runner).run(installation).instrument(span));
        JavaService(runner)
    }

    /// Waits until the service has started, or has failed to for the first time.
    pub async fn first_attempt(&self) {
        self.0.until(|state| state.has_started || state.failure.is_some()).await;
    }

    pub fn metadata(&self) -> Option<Vec<u8>> {
        self.0.state.borrow().metadata.clone()
    }

    /// The last failure of a service that has never been running.
    pub fn why_never_started(&self) -> Option<String> {
        let state = self.0.state.borrow();
        if state.has_started { None } else { state.failure.clone() }
    }

    pub fn container_started(&self, grant: &ContainerGrant, data: Option<&[u8]>) {
        self.note(|events| events.container_started(grant, data));
    }

    pub fn application_resumed(&self, id: ApplicationId, user: &str, data: &[u8]) {
        self.note(|events| events.application_started(id, user.into(), data));
    }

    pub fn container_ended(&self, id: ContainerId) {
        self.note(|events| events.container_ended(id));
    }

    pub fn application_ended(&self, id: ApplicationId) {
        self.note(|events| events.application_ended(id));
    }

    /// Waits until the service has received every event so far.
    pub async fn caught_up(&self) -> Result<(), String> {
        timeout(CONTAINER_TIMEOUT, self.0.caught_up()).await.map_err(|_| {
            self.0.state.borrow().failure.clone().unwrap_or_else(|| "it does not keep up".into())
        })
    }

    pub async fn stop(&self) {
        if self.0.state.borrow().failure.is_none() {
            let _ = timeout(FINAL_EVENTS_TIMEOUT, self.0.caught_up()).await;
        }
        self.0.tasks.end();
        self.0.tasks.all_finished().await;
    }

    fn note(&self, change: impl FnOnce(&mut Events)) {
        change(&mut lock(&self.0.events));
        self.0.events_added.notify_one();
    }
}

impl Drop for JavaService {
    fn drop(&mut self) {
        self.0.tasks.end();
    }
}

impl ServiceRunner {
    /// Starts one JVM after another, until the service is stopped.
    async fn run(self: Arc<Self>, mut installation: Installation) {
        let mut host = None;
        let mut pause = FIRST_PAUSE;
        let keep_running = async {
            loop {
                let since = Instant::now();
                let Err(failure) = self.run_once(&mut installation, &mut host).await;
                // The next JVM needs this one's port and files.
                if let Some(host) = host.take() {
                    host.kill().await;
                }
                if since.elapsed() > LAST_PAUSE && self.state.borrow().failure.is_none() {
                    pause = FIRST_PAUSE;
                }
                let delay = humantime::format_duration(pause);
                tracing::warn!(cause = ?failure, "it is down, and starts again in {delay}");
                self.state.send_modify(|state| {
                    state.failure = Some(failure);
                    state.delivered = 0;
                });
                lock(&self.events).replay();
                sleep(pause).await;
                pause = LAST_PAUSE.min(pause * 2);
            }
        };
        tokio::select! {
            () = self.tasks.ending() => {}
            () = keep_running => {}
        }
        if let Some(host) = host {
            host.close().await;
        }
    }

    /// Starts a JVM and delivers events to it, until it fails.
    async fn run_once(
        &self,
        installation: &mut Installation,
        host: &mut Option<Host>,
    ) -> Result<Infallible, String> {
        let host = host.insert(installation.launch().await?);
        let metadata = host.started().await?;
        tracing::info!(pid = host.pid(), "it has started");
        self.state.send_replace(State { has_started: true, metadata, failure: None, delivered: 0 });
        lock(&self.events).replay();
        loop {
            let (waiting, count) = {
                let events = lock(&self.events);
                (events.undelivered.clone(), events.count)
            };
            for event in waiting {
                host.deliver(&event).await?;
                lock(&self.events).undelivered.pop_front();
            }
            self.state.send_modify(|state| state.delivered = count);
            tokio::select! {
                () = self.events_added.notified() => {}
                failure = host.failure() => return Err(failure),
            }
        }
    }

    async fn caught_up(&self) {
        let count = lock(&self.events).count;
        self.until(|state| state.delivered >= count).await;
    }

    async fn until(&self, holds: impl FnMut(&State) -> bool) {
        let _ = self.state.subscribe().wait_for(holds).await;
    }
}
