//! Connects the renewer of jobs' tokens to the core, and to the ResourceManager's own tokens.

use std::io;
use std::sync::Arc;

use protobuf::Message;
use spinnery_conf::file_systems::RenewalSettings;
use spinnery_protocol::wire;
use spinnery_records::ApplicationId;
use spinnery_security::kerberos::Initiator;
use tokio::runtime::Handle;
use tokio::sync::mpsc::UnboundedReceiver;

use super::{ServiceError, TokenService};
use crate::core::{EncodedLaunchContext, Input, JobTokens, TokenWork};
use crate::delegation::Requester;
use crate::driver::CoreHandle;
use crate::renewal::{ApplicationTokens, RenewalError, RenewalHost, TokenRenewer};

/// What the renewer calls back, from its own threads.
struct Host {
    core: Arc<CoreHandle>,
    own_tokens: Arc<TokenService>,
    runtime: Handle,
}

/// Starts the renewer of one term. Call it inside the tokio runtime.
pub fn start_renewer(
    settings: &RenewalSettings,
    initiator: Arc<Initiator>,
    core: Arc<CoreHandle>,
    own_tokens: Arc<TokenService>,
) -> io::Result<TokenRenewer> {
    let host = Host { core, own_tokens, runtime: Handle::current() };
    TokenRenewer::start(settings, initiator, Arc::new(host))
}

/// Passes the core's requests to the renewer, in their order. It returns when the core has stopped.
pub async fn feed_renewer(renewer: Arc<TokenRenewer>, mut requests: UnboundedReceiver<TokenWork>) {
    while let Some(work) = requests.recv().await {
        match work {
            TokenWork::Check(job) => renewer.submit(tokens_of(&job)),
            TokenWork::Resume(job) => renewer.recover(tokens_of(&job)),
            TokenWork::Complete(id) => renewer.complete(id),
        }
    }
}

/// Refuses a submission whose settings for renewal are too large, in Hadoop's words.
pub(super) fn check_tokens_conf(
    launch: &EncodedLaunchContext,
    settings: &RenewalSettings,
) -> Result<(), ServiceError> {
    let size = decode(launch).tokens_conf().len();
    let limit = settings.max_tokens_conf_bytes;
    if size > limit {
        return Err(ServiceError::Invalid(format!(
            "Exceed yarn.resourcemanager.delegation-token.max-conf-size-bytes = {limit} bytes, \
             current conf size = {size} bytes."
        )));
    }
    Ok(())
}

/// The part of a launch context that the renewer needs, or `None` if it has no tokens.
pub(super) fn only_tokens_of(launch: &EncodedLaunchContext) -> Option<EncodedLaunchContext> {
    let wire::ContainerLaunchContext { tokens, tokens_conf, .. } = decode(launch);
    let tokens = Some(tokens.filter(|tokens| !tokens.is_empty())?);
    let part = wire::ContainerLaunchContext { tokens, tokens_conf, ..Default::default() };
    Some(EncodedLaunchContext(part.write_to_bytes().ok()?.into()))
}

/// A launch context that cannot be read has no tokens, and its launch fails with the cause.
fn decode(launch: &EncodedLaunchContext) -> wire::ContainerLaunchContext {
    wire::ContainerLaunchContext::parse_from_bytes(&launch.0).unwrap_or_default()
}

fn tokens_of(job: &JobTokens) -> ApplicationTokens {
    let mut launch = job.launch.as_ref().map(decode).unwrap_or_default();
    ApplicationTokens {
        id: job.id,
        user: job.user.to_string(),
        credentials: launch.take_tokens(),
        tokens_conf: launch.take_tokens_conf(),
        cancel_when_complete: job.cancel_when_complete,
    }
}

impl RenewalHost for Host {
    fn submission_checked(&self, id: ApplicationId, outcome: Result<(), String>) {
        self.core.send(Input::TokensChecked(id, outcome));
    }

    fn failure_changed(&self, id: ApplicationId, failure: Option<String>) {
        self.core.send(Input::RenewalFailure(id, failure));
    }

    fn is_own_token(&self, token: &wire::Token) -> bool {
        self.own_tokens.is_renewable_here(token)
    }

    fn renew_own_token(&self, token: &wire::Token) -> Result<i64, RenewalError> {
        let renewal = self.own_tokens.renew_as(Requester::Daemon, token);
        Ok(self.runtime.block_on(renewal).map_err(renewal_error)?.as_i64())
    }

    fn cancel_own_token(&self, token: &wire::Token) -> Result<(), RenewalError> {
        let cancellation = self.own_tokens.cancel_as(Requester::Daemon, token);
        self.runtime.block_on(cancellation).map_err(renewal_error)
    }
}

/// Only a store that cannot be written is worth another try.
fn renewal_error(error: ServiceError) -> RenewalError {
    let is_permanent = !matches!(error, ServiceError::Refused(_));
    RenewalError { message: error.to_string(), is_permanent }
}
