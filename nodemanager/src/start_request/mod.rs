//! A request to start one container: how it is decoded from the call of an ApplicationMaster (AM),
//! and its form in the store, which is Hadoop's own message. A job's credentials are parsed here
//! only.

mod key_stores;
mod retry;

use std::time::Duration;

use protobuf::Message;
use spinnery_protocol::security::{ContainerToken, Credentials};
use spinnery_protocol::wire::container_launch_context::container_retry_context::ContainerRetryPolicy;
use spinnery_protocol::{Exception, ExceptionClass, field, wire};
use spinnery_records::{LaunchContext, ResourceTypes};

pub use self::key_stores::KeyStore;
pub use self::retry::{RetryPolicy, is_kill};
use crate::login::JobTokens;

/// What an AM has asked the node to run.
pub struct StartRequest {
    pub token: ContainerToken,
    pub context: LaunchContext,
    pub retry: RetryPolicy,
    /// The part of its credentials that the node uses on its behalf.
    pub job_tokens: JobTokens,
    pub key_stores: Vec<KeyStore>,
    /// Whether it comes from the store without its secrets and its commands, so that it cannot be
    /// run.
    pub is_redacted: bool,
}

/// Decodes a request whose token has been verified.
pub fn decode(
    token: ContainerToken,
    context: &wire::ContainerLaunchContext,
) -> Result<StartRequest, Exception> {
    let retry = retry(&context.container_retry_context);
    let mut context = context.decode()?;
    let credentials = Credentials::parse(&context.credentials).map_err(|error| {
        ExceptionClass::YARN.with(format_args!("The container's tokens are unreadable: {error}"))
    })?;
    // Hadoop's clients cannot start on an empty token file, only on a file of no tokens.
    context.credentials = credentials.to_bytes();
    let job_tokens = JobTokens::of(&credentials);
    let key_stores = KeyStore::all_in(&credentials);
    Ok(StartRequest { token, context, retry, job_tokens, key_stores, is_redacted: false })
}

/// The request's form in the store.
pub fn to_bytes(
    request: &wire::start_containers_request::StartContainerRequest,
) -> Result<Vec<u8>, Exception> {
    request.write_to_bytes().map_err(|error| ExceptionClass::YARN.with(error))
}

/// Decodes a stored request, whose token was verified when it came.
pub fn parse(bytes: &[u8], types: &ResourceTypes) -> Result<StartRequest, Exception> {
    let request = wire::start_containers_request::StartContainerRequest::parse_from_bytes(bytes);
    let request = request.map_err(|error| ExceptionClass::YARN.with(error))?;
    let token = ContainerToken::parse(request.container_token.identifier(), types)?.0;
    Ok(StartRequest {
        is_redacted: request.container_token.password().is_empty(),
        ..decode(token, &request.container_launch_context)?
    })
}

/// Returns a stored request with only what it takes to watch a running container. Credentials go,
/// and so do the environment and the commands, in which jobs pass secrets too. The token's empty
/// password marks the result. None means that there is nothing to change.
pub fn redact(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut request =
        wire::start_containers_request::StartContainerRequest::parse_from_bytes(bytes).ok()?;
    let token = request.container_token.as_mut().filter(|token| !token.password().is_empty())?;
    token.set_password(Vec::new());
    let context = request.container_launch_context.take().unwrap_or_default();
    request.container_launch_context = field(wire::ContainerLaunchContext {
        local_resources: context.local_resources,
        // The application's record has these too, and is rebuilt from them if it is damaged.
        application_acls: context.application_acls,
        service_data: context.service_data,
        ..Default::default()
    });
    request.write_to_bytes().ok()
}

/// Returns the identifier of a container's token with its class changed to guaranteed, for the store.
pub fn as_guaranteed(identifier: &[u8]) -> Option<Vec<u8>> {
    let mut identifier = wire::ContainerTokenIdentifier::parse_from_bytes(identifier).ok()?;
    identifier.clear_execution_type();
    identifier.clear_is_best_effort();
    identifier.write_to_bytes().ok()
}

fn retry(wanted: &wire::container_launch_context::ContainerRetryContext) -> RetryPolicy {
    let positive = |millis: i64| u64::try_from(millis).ok().filter(|&millis| millis > 0);
    let exit_codes = match wanted.retry_policy() {
        ContainerRetryPolicy::NEVER_RETRY => return RetryPolicy::never(),
        ContainerRetryPolicy::RETRY_ON_ALL_ERRORS => None,
        ContainerRetryPolicy::RETRY_ON_SPECIFIC_ERROR_CODES => Some(wanted.error_codes.clone()),
    };
    RetryPolicy {
        exit_codes,
        limit: usize::try_from(wanted.max_retries()).ok(),
        pause: Duration::from_millis(positive(wanted.retry_interval().into()).unwrap_or(0)),
        window: positive(wanted.failures_validity_interval()).map(Duration::from_millis),
        ..Default::default()
    }
}
