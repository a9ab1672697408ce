//! An AM outlasts a restart or a failover of the ResourceManager, as its containers do.

use std::time::{Duration, Instant};

use spinnery_protocol::{Call, Exception, ExceptionClass, wire};
use tokio::time::sleep;

use crate::session::Server;
use crate::terminal::note;

/// As long as Hadoop's AMs wait by default.
const TIMEOUT: Duration = Duration::from_mins(15);
const PAUSE: Duration = Duration::from_millis(500);

/// `None` if a new ResourceManager has taken over. The AM has then registered with that one,
/// which knows nothing of what was asked for.
pub async fn call_through<C: Call>(
    scheduler: &mut Server,
    request: &C,
) -> anyhow::Result<Option<C::Reply>> {
    match until_answered(scheduler, request).await {
        Err(error) if class_of(&error) == Some(&ExceptionClass::AM_NOT_REGISTERED) => {
            until_answered(scheduler, &wire::RegisterApplicationMasterRequest::new())
                .await
                .map(|_| None)
        }
        answer => answer.map(Some),
    }
}

async fn until_answered<C: Call>(scheduler: &mut Server, request: &C) -> anyhow::Result<C::Reply> {
    let mut away_since = None;
    loop {
        let error = match scheduler.call(request).await {
            Err(error) if class_of(&error).is_none_or(ExceptionClass::is_transient) => error,
            answer => return answer,
        };
        let since = away_since.get_or_insert_with(|| {
            note(format_args!("{error}; trying again for {} minutes", TIMEOUT.as_secs() / 60));
            Instant::now()
        });
        if since.elapsed() > TIMEOUT {
            return Err(error);
        }
        sleep(PAUSE).await;
    }
}

/// `None` if no ResourceManager was reached.
fn class_of(error: &anyhow::Error) -> Option<&ExceptionClass> {
    error.downcast_ref::<Exception>().map(|exception| &exception.class)
}
