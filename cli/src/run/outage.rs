//! Retries the ApplicationMaster's (AM's) calls, so that it outlasts a restart or failover of the
//! ResourceManager as its containers do.

use std::time::{Duration, Instant};

use spinnery_protocol::{Call, Exception, ExceptionClass, wire};
use tokio::time::sleep;

use crate::session::RpcClient;
use crate::terminal::print_note;

/// How long to keep retrying, which is the default of Hadoop's AMs.
const TIMEOUT: Duration = Duration::from_mins(15);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);

/// Calls the scheduler, retrying transient errors. Returns `None` if a new ResourceManager has
/// taken over. The AM has then registered with it, and must repeat its requests.
pub async fn call_with_failover<C: Call>(
    scheduler: &mut RpcClient,
    request: &C,
) -> anyhow::Result<Option<C::Response>> {
    match call_with_retries(scheduler, request).await {
        Err(error) if class_of(&error) == Some(&ExceptionClass::AM_NOT_REGISTERED) => {
            call_with_retries(scheduler, &wire::RegisterApplicationMasterRequest::new())
                .await
                .map(|_| None)
        }
        answer => answer.map(Some),
    }
}

async fn call_with_retries<C: Call>(
    scheduler: &mut RpcClient,
    request: &C,
) -> anyhow::Result<C::Response> {
    let mut unavailable_since = None;
    loop {
        let error = match scheduler.call(request).await {
            Err(error) if class_of(&error).is_none_or(ExceptionClass::is_transient) => error,
            answer => return answer,
        };
        let since = unavailable_since.get_or_insert_with(|| {
            print_note(format_args!(
                "{error}; trying again for {} minutes",
                TIMEOUT.as_secs() / 60
            ));
            Instant::now()
        });
        if since.elapsed() > TIMEOUT {
            return Err(error);
        }
        sleep(RETRY_INTERVAL).await;
    }
}

/// The class of the server's exception, or `None` if no ResourceManager was reached.
fn class_of(error: &anyhow::Error) -> Option<&ExceptionClass> {
    error.downcast_ref::<Exception>().map(|exception| &exception.class)
}
