//! One line in the log for each try at changing something, however it came and however it ends.
//!
//! An edge wraps the whole of a call in [`Deed::record`], so no refusal escapes. What the call is
//! about is noted where RPC and REST meet: on the way to the core.

use std::fmt::Display;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use spinnery_records::ApplicationId;

use crate::core::{AdminCommand, Caller, Decommissioning, Input};
use crate::driver::CoreHandle;

/// The target of the lines, by which a log's reader, and its filter, tell them from the rest.
pub const AUDIT_TARGET: &str = "audit";
const MAX_FIELD_CHARS: usize = 1000;

tokio::task_local! {
    static UNDER_WAY: Arc<Mutex<Deed>>;
}

/// Its line is written when it is dropped, so also if the caller hangs up.
pub struct Deed {
    user: Arc<str>,
    address: IpAddr,
    via: &'static str,
    operation: String,
    subject: String,
    detail: String,
    submitted: Option<ApplicationId>,
    outcome: Option<Result<(), String>>,
}

impl Deed {
    pub fn new(user: Arc<str>, address: IpAddr, via: &'static str, operation: &str) -> Self {
        let operation = operation.to_owned();
        let subject = String::new();
        let detail = String::new();
        Deed { user, address, via, operation, subject, detail, submitted: None, outcome: None }
    }

    pub fn about(mut self, subject: impl Display) -> Self {
        self.subject = subject.to_string();
        self
    }

    /// Does the work. `core` is asked whether a submission that it took has found a queue.
    pub async fn record<T, E: Display>(
        self,
        core: Option<&CoreHandle>,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let deed = Arc::new(Mutex::new(self));
        let result = UNDER_WAY.scope(Arc::clone(&deed), work).await;
        lock(&deed).outcome = Some(result.as_ref().map(drop).map_err(E::to_string));
        let submitted = lock(&deed).submitted.filter(|_| result.is_ok());
        if let (Some(id), Some(core)) = (submitted, core)
            && let Ok(Some(cause)) = core.read(move |core| Ok(core.rejection(id))).await
        {
            lock(&deed).outcome = Some(Err(cause.to_string()));
        }
        result
    }

    fn describe(&mut self, input: &Input) {
        let (caller, operation, subject, detail): (&Caller, _, &dyn Display, _) = match input {
            Input::Submit(it, _) => {
                self.submitted = Some(it.id);
                let detail = format!("to queue {}: {}", it.queue, it.name);
                (&it.submitter, "submitApplication", &it.id, detail)
            }
            Input::Kill { caller, application, note, .. } => {
                (caller, "forceKillApplication", application, brief(note).to_owned())
            }
            Input::FailAttempt { caller, attempt, .. } => {
                (caller, "failApplicationAttempt", attempt, String::new())
            }
            Input::Signal { caller, container, signal, .. } => {
                (caller, "signalToContainer", container, format!("{signal:?}"))
            }
            Input::Move { caller, application, queue, .. } => {
                (caller, "moveApplicationAcrossQueues", application, format!("to queue {queue}"))
            }
            Input::SetPriority { caller, application, priority, .. } => {
                (caller, "updateApplicationPriority", application, format!("to {}", priority.0))
            }
            Input::SetDeadline { caller, application, deadline, .. } => {
                (caller, "updateApplicationTimeouts", application, format!("to {}", deadline.0))
            }
            Input::Administer(order, _) => return self.detail = terms_of(order),
            Input::ReleaseApplications(ids, _) => {
                let ids: Vec<String> = ids.iter().map(ToString::to_string).collect();
                return self.detail = if ids.is_empty() { "all".into() } else { ids.join(" ") };
            }
            _ => return,
        };
        (self.user, self.operation) = (Arc::clone(&caller.user), operation.to_owned());
        (self.subject, self.detail) = (subject.to_string(), detail);
    }
}

/// Tells the deed that this task is doing, if any, what it asks of the core.
pub fn note(input: &Input) {
    let _ = UNDER_WAY.try_with(|deed| lock(deed).describe(input));
}

/// Lets `work` go on describing this task's audit event, if any, when it runs in another task.
pub fn keeping_event<F: Future>(work: F) -> impl Future<Output = F::Output> {
    let event = UNDER_WAY.try_with(Arc::clone);
    async {
        match event {
            Ok(event) => UNDER_WAY.scope(event, work).await,
            Err(_) => work.await,
        }
    }
}

/// For a call that may be refused before it gets to the core.
pub fn note_subject(subject: impl Display) {
    let _ = UNDER_WAY.try_with(|deed| lock(deed).subject = subject.to_string());
}

/// What an order says that the site's files do not.
fn terms_of(order: &AdminCommand) -> String {
    let terms: Vec<String> = match order {
        AdminCommand::AddLabels(labels) => labels.iter().map(|(name, _)| name.clone()).collect(),
        AdminCommand::RemoveLabels(labels) => labels.clone(),
        AdminCommand::LabelNodes { labels, .. } => {
            labels.iter().map(|(node, label)| format!("{node}={label}")).collect()
        }
        AdminCommand::ResizeNodes(sizes) => sizes.keys().map(ToString::to_string).collect(),
        AdminCommand::RefreshNodes(_, Decommissioning::Graceful(_)) => {
            vec!["graceful".into()]
        }
        AdminCommand::StopWaitingForNodes => vec!["forceful".into()],
        _ => Vec::new(),
    };
    terms.join(" ")
}

impl Drop for Deed {
    fn drop(&mut self) {
        let (outcome, cause) = match &self.outcome {
            Some(Ok(())) => ("done", ""),
            Some(Err(cause)) => ("refused", cause.as_str()),
            None => ("unknown", "the call was cut off"),
        };
        let given = |text| Some(brief(text)).filter(|text| !text.is_empty());
        tracing::info!(
            target: AUDIT_TARGET,
            user = brief(&self.user),
            address = %self.address,
            via = %self.via,
            operation = brief(&self.operation),
            subject = given(&self.subject),
            outcome = %outcome,
            detail = given(&self.detail),
            cause = given(cause),
            "audit"
        );
    }
}

fn brief(text: &str) -> &str {
    text.char_indices().nth(MAX_FIELD_CHARS).map_or(text, |(end, _)| &text[..end])
}

fn lock(deed: &Mutex<Deed>) -> MutexGuard<'_, Deed> {
    deed.lock().unwrap_or_else(PoisonError::into_inner)
}
