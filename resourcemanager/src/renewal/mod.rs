//! Keeps applications' delegation tokens valid while they run, and cancels them afterwards, as
//! Hadoop's `DelegationTokenRenewer` does.
//!
//! `schedule` decides which call to make when, and has no clock or I/O. `issuers` makes one call, on
//! a thread of its own. [`TokenRenewer`] connects the two, and reports to a [`RenewalHost`].

mod host;
mod issuers;
mod queue;
mod schedule;
mod steps;
#[cfg(test)]
mod tests;
mod timers;
mod token;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};
use std::{io, thread};

use spinnery_conf::file_systems::RenewalSettings;
use spinnery_records::{ApplicationId, Timestamp};
use spinnery_security::kerberos::Initiator;
use tracing::warn;

pub use self::host::{RenewalError, RenewalHost};
use self::issuers::IssuerClients;
use self::schedule::Schedule;
pub use self::steps::RenewalMetrics;
use self::steps::{Call, Effect, Input, NewApplication};
pub use self::token::ApplicationTokens;
use self::token::JobTokens;

/// Tokens expire by the wall clock, so a step of that clock must be noticed soon.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

/// The tokens that the ResourceManager has fetched in users' names, for the nodes.
#[derive(Clone, Default)]
pub struct SystemCredentials {
    /// Changes when there are new tokens. It is 0 until the first, and then derived from the clock,
    /// so that the next active ResourceManager does not repeat it.
    pub sequence: i64,
    /// A token file for each application that has any.
    pub by_application: BTreeMap<ApplicationId, Arc<[u8]>>,
}

/// The token renewer of one term. No method blocks. Dropping it stops it, and cancels nothing.
pub struct TokenRenewer {
    messages: Sender<Message>,
    shared: Arc<Shared>,
}

enum Message {
    Add { application: ApplicationTokens, is_recovered: bool },
    Input(Input),
    Stop,
}

/// What the renewer's thread writes and other threads read.
struct Shared {
    schedule: Mutex<Schedule>,
    system_credentials: Mutex<Arc<SystemCredentials>>,
    /// A copy of the credentials' sequence, so that a heartbeat takes no lock.
    sequence: AtomicI64,
}

impl TokenRenewer {
    pub fn start(
        settings: &RenewalSettings,
        initiator: Arc<Initiator>,
        host: Arc<dyn RenewalHost>,
    ) -> io::Result<Self> {
        let (messages, inbox) = mpsc::channel();
        let shared = Arc::new(Shared {
            schedule: Mutex::new(Schedule::new(settings)),
            system_credentials: Mutex::default(),
            sequence: AtomicI64::new(0),
        });
        let driver = Driver {
            issuers: Arc::new(IssuerClients::new(settings, initiator, Arc::clone(&host))),
            host,
            max_tokens_conf_bytes: settings.max_tokens_conf_bytes,
            messages: messages.clone(),
            shared: Arc::clone(&shared),
        };
        thread::Builder::new().name("renewal".into()).spawn(move || driver.run(&inbox))?;
        Ok(TokenRenewer { messages, shared })
    }

    /// Renews a new application's tokens once, and then calls [`RenewalHost::submission_checked`],
    /// unless the application is completed first.
    pub fn submit(&self, application: ApplicationTokens) {
        self.send(Message::Add { application, is_recovered: false });
    }

    /// Takes over an application that an earlier term has accepted.
    pub fn recover(&self, application: ApplicationTokens) {
        self.send(Message::Add { application, is_recovered: true });
    }

    /// Releases an application's tokens, after the delay for log aggregation.
    pub fn complete(&self, id: ApplicationId) {
        self.send(Message::Input(Input::Complete(id)));
    }

    /// Starts that delay anew, for applications whose logs a node is still uploading.
    pub fn keep_alive(&self, ids: Vec<ApplicationId>) {
        self.send(Message::Input(Input::KeepAlive(ids)));
    }

    pub fn system_credentials(&self) -> Arc<SystemCredentials> {
        Arc::clone(&lock(&self.shared.system_credentials))
    }

    /// The present [`SystemCredentials::sequence`].
    pub fn system_credentials_sequence(&self) -> i64 {
        self.shared.sequence.load(Ordering::Acquire)
    }

    pub fn metrics(&self) -> RenewalMetrics {
        lock(&self.shared.schedule).metrics()
    }

    fn send(&self, message: Message) {
        // The thread ends only after this handle has been dropped.
        let _ = self.messages.send(message);
    }
}

impl Drop for TokenRenewer {
    fn drop(&mut self) {
        self.send(Message::Stop);
    }
}

/// The renewer's thread, which runs the schedule against the clock and carries out its effects.
struct Driver {
    issuers: Arc<IssuerClients>,
    host: Arc<dyn RenewalHost>,
    max_tokens_conf_bytes: usize,
    /// Takes the outcomes of calls back to this thread.
    messages: Sender<Message>,
    shared: Arc<Shared>,
}

impl Driver {
    fn run(&self, inbox: &Receiver<Message>) {
        loop {
            let deadline = lock(&self.shared.schedule).next_deadline();
            let sleep = deadline.map_or(LONGEST_SLEEP, |deadline| deadline.since(now()));
            let input = match inbox.recv_timeout(sleep.min(LONGEST_SLEEP)) {
                Ok(Message::Add { application, is_recovered }) => {
                    self.read(application, is_recovered).map_or(Input::Tick, Input::Add)
                }
                Ok(Message::Input(input)) => input,
                Err(RecvTimeoutError::Timeout) => Input::Tick,
                Ok(Message::Stop) | Err(RecvTimeoutError::Disconnected) => return,
            };
            let effects = lock(&self.shared.schedule).step(now(), input);
            effects.into_iter().for_each(|effect| self.carry_out(effect));
        }
    }

    /// Reads an application's tokens, or reports that they cannot be read.
    fn read(&self, application: ApplicationTokens, is_recovered: bool) -> Option<NewApplication> {
        let id = application.id;
        // A limit that was lowered since must not affect an application that has been accepted.
        let limit = if is_recovered { usize::MAX } else { self.max_tokens_conf_bytes };
        match JobTokens::read(&application, limit, &*self.host) {
            Ok(tokens) => Some(NewApplication {
                id,
                user: application.user.into(),
                tokens,
                cancel_when_complete: application.cancel_when_complete,
                is_recovered,
            }),
            Err(why) => {
                warn!(application = %id, "{why}");
                if is_recovered {
                    self.host.failure_changed(id, Some(why));
                } else {
                    self.host.submission_checked(id, Err(why));
                }
                None
            }
        }
    }

    fn carry_out(&self, effect: Effect) {
        match effect {
            Effect::Call(call) => self.start_call(call),
            Effect::Checked(id, outcome) => self.host.submission_checked(id, outcome),
            Effect::Failure(id, failure) => self.host.failure_changed(id, failure),
            Effect::SystemCredentials(id, file) => self.publish(id, file),
        }
    }

    fn start_call(&self, call: Call) {
        let issuers = Arc::clone(&self.issuers);
        let messages = self.messages.clone();
        let started = thread::Builder::new().name("renewal-call".into()).spawn({
            let call = call.clone();
            move || drop(messages.send(Message::Input(issuers.call(call))))
        });
        if let Err(error) = started {
            let _ = self.messages.send(Message::Input(call.failed(error.into())));
        }
    }

    fn publish(&self, id: ApplicationId, file: Option<Arc<[u8]>>) {
        let mut current = lock(&self.shared.system_credentials);
        let credentials = Arc::make_mut(&mut current);
        // A node drops an application's credentials by itself, so a removal is not sent.
        let Some(file) = file else { return drop(credentials.by_application.remove(&id)) };
        credentials.by_application.insert(id, file);
        credentials.sequence = now().as_i64().max(credentials.sequence + 1);
        self.shared.sequence.store(credentials.sequence, Ordering::Release);
    }
}

fn now() -> Timestamp {
    SystemTime::now().into()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
