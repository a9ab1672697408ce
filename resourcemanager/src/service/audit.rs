//! The audit log: one line for each attempt to change something, however it ends.

use std::fmt::Display;
use std::net::IpAddr;
use std::sync::Arc;

use super::{Caller, Interface};

/// The `tracing` target of the audit lines, by which readers and filters tell them from the rest.
pub const AUDIT_TARGET: &str = "audit";
const MAX_FIELD_CHARS: usize = 1000;

/// One line of the audit log. It is written when this is dropped, so also if the caller hangs up.
pub(super) struct AuditEvent {
    user: Arc<str>,
    /// The user who acts in the name of `user`, if another.
    real_user: Option<Arc<str>>,
    address: IpAddr,
    interface: Interface,
    operation: String,
    subject: String,
    detail: String,
    outcome: Outcome,
}

enum Outcome {
    Unknown,
    Done,
    Refused(String),
}

impl AuditEvent {
    pub fn new(user: Arc<str>, address: IpAddr, interface: Interface, operation: &str) -> Self {
        AuditEvent {
            user,
            real_user: None,
            address,
            interface,
            operation: truncated(operation).to_owned(),
            subject: String::new(),
            detail: String::new(),
            outcome: Outcome::Unknown,
        }
    }

    pub fn by(caller: &Caller, operation: &str) -> Self {
        let user = Arc::clone(caller.user());
        let mut event = Self::new(user, caller.identity().address, caller.interface(), operation);
        event.real_user = caller.real_user().cloned();
        event
    }

    pub fn about(mut self, subject: impl Display, detail: &str) -> Self {
        self.subject = subject.to_string();
        self.detail = truncated(detail).to_owned();
        self
    }

    /// Writes the line for `result`, and passes that on.
    pub fn finish<T, E: Display>(mut self, result: Result<T, E>) -> Result<T, E> {
        match &result {
            Ok(_) => self.outcome = Outcome::Done,
            Err(cause) => self.refuse(cause),
        }
        result
    }

    /// Writes the line for a refusal.
    pub fn refuse(mut self, cause: impl Display) {
        self.outcome = Outcome::Refused(cause.to_string());
    }
}

impl Drop for AuditEvent {
    fn drop(&mut self) {
        let (outcome, cause) = match &self.outcome {
            Outcome::Done => ("done", ""),
            Outcome::Refused(cause) => ("refused", cause.as_str()),
            Outcome::Unknown => ("unknown", "the call was cut off"),
        };
        let unless_empty = |text| Some(truncated(text)).filter(|text| !text.is_empty());
        tracing::info!(
            target: AUDIT_TARGET,
            user = truncated(&self.user),
            address = %self.address,
            via = %self.interface,
            real_user = self.real_user.as_deref().map(truncated),
            operation = self.operation,
            subject = unless_empty(&self.subject),
            outcome = %outcome,
            detail = unless_empty(&self.detail),
            cause = unless_empty(cause),
            "audit"
        );
    }
}

/// Logs a change that a page of another origin has tried. It is refused before its caller is
/// authenticated or its route is known, so the HTTP method stands for the operation.
pub fn audit_foreign_origin(claimed_user: &str, address: IpAddr, method: &str, path: &str) {
    let event = AuditEvent::new(claimed_user.into(), address, Interface::Rest, method);
    event.about(path, "").refuse("It came from a page of another origin");
}

fn truncated(text: &str) -> &str {
    text.char_indices().nth(MAX_FIELD_CHARS).map_or(text, |(end, _)| &text[..end])
}
