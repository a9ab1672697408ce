//! The four ports. Each decodes a call, checks who makes it, asks the core, and encodes the answer.

mod admin;
mod am;
mod audited;
mod client;
mod encode;
mod gate;
mod submission;
mod tracker;

use spinnery_protocol::{Exception, ExceptionClass};
use spinnery_schedulers::AskError;

use crate::core::Refusal;
pub use admin::AdminPort;
pub use am::AmPort;
pub use client::ClientPort;
pub use encode::time as iso_time;
pub use gate::AdminGate;
pub use tracker::TrackerPort;

/// The most that a name, a host, a label or a URL may take.
const MAX_TEXT_BYTES: usize = 16 * 1024;

/// Each node and each AM keeps one open.
const MAX_DAEMON_CONNECTIONS: usize = 131_072;

type Answer<T> = Result<T, Exception>;

/// Text that is kept, and sent to every reader of a report.
fn short_text(what: &str, text: String) -> Answer<String> {
    if text.len() > MAX_TEXT_BYTES {
        let excess =
            format_args!("The {what} has {} bytes; the limit is {MAX_TEXT_BYTES}", text.len());
        return Err(ExceptionClass::YARN.with(excess));
    }
    Ok(text)
}

fn unsupported(feature: &str) -> Exception {
    ExceptionClass::YARN.with(format_args!("Spinnery does not support {feature}"))
}

impl From<Refusal> for Exception {
    fn from(refusal: Refusal) -> Self {
        use Refusal::*;
        let class = match &refusal {
            UnknownApplication(_) | NothingToKill(_) => ExceptionClass::APPLICATION_NOT_FOUND,
            UnknownAttempt(_) | AttemptOver(_) => ExceptionClass::ATTEMPT_NOT_FOUND,
            UnknownContainer(_) => ExceptionClass::CONTAINER_NOT_FOUND,
            // Hadoop wraps these, which leaves the cause's name at the head of the message.
            MayNotModify(..) | Denied(_) => {
                let cause = ExceptionClass::ACCESS_CONTROL;
                return ExceptionClass::YARN.with(format_args!("{}: {refusal}", cause.name()));
            }
            InvalidAsk(AskError::Resource(_)) => ExceptionClass::INVALID_RESOURCE_REQUEST,
            InvalidAsk(AskError::Label(_)) => ExceptionClass::INVALID_LABEL_REQUEST,
            InvalidAsk(AskError::Blacklist(_)) => ExceptionClass::INVALID_BLACKLIST_REQUEST,
            AmTooLate(_) | AlreadyRegistered(_) | OutOfStep { .. } => {
                ExceptionClass::INVALID_AM_REQUEST
            }
            NotRegistered(_) | FinishBeforeRegister(_) => ExceptionClass::AM_NOT_REGISTERED,
            ForeignRelease(..) => ExceptionClass::INVALID_CONTAINER_RELEASE,
            Stopping | Unsaved(_) | Overloaded(_) => ExceptionClass::RETRIABLE,
            InvalidAsk(AskError::QueueHasNone(_))
            | NothingToSignal(_)
            | MayNotView(..)
            | Rejected(_)
            | StoreFailing(_)
            | NodeRefused(_)
            | UnknownNode(_)
            | NodeOutOfStep { .. } => ExceptionClass::YARN,
        };
        class.with(refusal)
    }
}
