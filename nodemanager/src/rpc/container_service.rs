//! `ContainerManagementProtocol`: what application masters ask of this node.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use spinnery_protocol::rpc::{Router, Service};
use spinnery_protocol::security::{ContainerToken, Credentials, Password};
use spinnery_protocol::wire::launch_context::retry::Policy;
use spinnery_protocol::{Exception, ExceptionClass, known, wire};
use spinnery_records::{ContainerId, ExitStatus};
use tokio::time::timeout;

use super::keys::{Caller, Keys};
use super::reports;
use crate::container::Retry;
use crate::ledger::Stop;
use crate::node::{Node, Refusal};
use crate::{lock, now};

const REGISTRATION_PATIENCE: Duration = Duration::from_secs(10);

pub struct ContainerService {
    pub node: Arc<Node>,
    pub keys: Arc<Mutex<Keys>>,
}

impl Service for ContainerService {
    type Caller = Caller;
    const NEEDS_TOKEN: bool = true;

    fn routes() -> Router<Self> {
        Router::default()
            .route(Self::start)
            .route(Self::stop)
            .route(Self::statuses)
            .route(Self::signal)
            .route(Self::update)
            .route(Self::increase)
    }

    fn admit_token(&self, identifier: &[u8]) -> Result<(Caller, Password), Exception> {
        lock(&self.keys).admit(identifier, &self.node.id)
    }
}

impl ContainerService {
    async fn start(
        self: Arc<Self>,
        caller: Caller,
        request: wire::StartRequest,
    ) -> Result<wire::StartReply, Exception> {
        let registered = timeout(REGISTRATION_PATIENCE, self.node.registration.read()).await;
        let _registered = registered.map_err(|_| {
            ExceptionClass::NODE_NOT_READY.with("The node is registering with the ResourceManager")
        })?;
        // As in Hadoop, a forged token fails the call, and any other fault only its container.
        // All are verified first, so that a failed call has started nothing.
        let tokens = request.launches.iter().map(|launch| self.verify(launch.token.as_ref()));
        let tokens: Vec<ContainerToken> = tokens.collect::<Result<_, _>>()?;
        let outcomes = tokens.into_iter().zip(&request.launches).map(|(token, launch)| {
            (token.grant.id, self.start_one(&caller, token, &launch.context))
        });
        let wire::BatchReply { succeeded, failed, .. } = batch(outcomes);
        let entry = |(name, bytes)| wire::BytesEntry {
            key: Some(name),
            value: Some(bytes),
            ..Default::default()
        };
        let service_metadata = self.node.services.metadata().into_iter().map(entry).collect();
        Ok(wire::StartReply { service_metadata, succeeded, failed, ..Default::default() })
    }

    fn start_one(
        &self,
        caller: &Caller,
        token: ContainerToken,
        context: &wire::LaunchContext,
    ) -> Result<(), Exception> {
        self.authorize(caller, &token, "start container")?;
        let (retry, mut context) = (retry(&context.retry), context.decode()?);
        let credentials = Credentials::parse(&context.credentials).map_err(|error| {
            ExceptionClass::YARN
                .with(format_args!("The container's tokens are unreadable: {error}"))
        })?;
        // Hadoop's clients cannot start on an empty token file, only on a file of no tokens.
        context.credentials = credentials.to_bytes();
        Ok(self.node.start(token, context, retry)?)
    }

    async fn stop(
        self: Arc<Self>,
        caller: Caller,
        request: wire::StopRequest,
    ) -> Result<wire::BatchReply, Exception> {
        let stop =
            Stop::new(ExitStatus::KILLED_BY_MASTER, "Container killed by the ApplicationMaster.");
        let stop = |id| Ok(self.node.stop(own(&caller, id, "stop")?, &stop)?);
        Ok(batch(request.containers.iter().map(|id| (id.decode(), stop(id.decode())))))
    }

    async fn statuses(
        self: Arc<Self>,
        caller: Caller,
        request: wire::StatusesRequest,
    ) -> Result<wire::StatusesReply, Exception> {
        let mut reply = wire::StatusesReply::default();
        // Each answer can be thousands of times the size of its question.
        let mut asked = std::collections::HashSet::new();
        for id in request.containers.iter().map(|id| id.decode()).filter(|&id| asked.insert(id)) {
            let status = own(&caller, id, "get status for").and_then(|id| {
                Ok(self.node.with_container(id, |it| reports::status(&self.node, it))?)
            });
            match status {
                Ok(status) => reply.statuses.push(status),
                Err(exception) => reply.failed.push(exception.for_container(id)),
            }
        }
        Ok(reply)
    }

    async fn signal(
        self: Arc<Self>,
        caller: Caller,
        request: wire::SignalRequest,
    ) -> Result<wire::Empty, Exception> {
        let id = own(&caller, request.container.decode(), "signal")?;
        let signal = known(request.signal)?.into();
        match self.node.with_container(id, |container| container.signal(signal)) {
            Ok(()) | Err(Refusal::RecentlyStopped(_)) => Ok(wire::Empty::default()),
            Err(refusal) => Err(refusal.into()),
        }
    }

    async fn update(
        self: Arc<Self>,
        caller: Caller,
        request: wire::UpdateRequest,
    ) -> Result<wire::BatchReply, Exception> {
        self.resize(&caller, &request.tokens)
    }

    async fn increase(
        self: Arc<Self>,
        caller: Caller,
        request: wire::IncreaseRequest,
    ) -> Result<wire::BatchReply, Exception> {
        self.resize(&caller, &request.tokens)
    }

    fn resize(
        &self,
        caller: &Caller,
        tokens: &[wire::Token],
    ) -> Result<wire::BatchReply, Exception> {
        let tokens = tokens.iter().map(|token| self.verify(Some(token)));
        let tokens: Vec<ContainerToken> = tokens.collect::<Result<_, _>>()?;
        let resize = |token: ContainerToken| {
            self.authorize(caller, &token, "increase container resource")?;
            Ok(self.node.resize(token.grant, token.expires_at)?)
        };
        Ok(batch(tokens.into_iter().map(|token| (token.grant.id, resize(token)))))
    }

    fn verify(&self, token: Option<&wire::Token>) -> Result<ContainerToken, Exception> {
        let token = token.ok_or_else(|| ExceptionClass::YARN.with("Invalid ContainerToken"))?;
        lock(&self.keys).verify(token, &self.node.id, &self.node.settings.resource_types)
    }

    fn authorize(
        &self,
        caller: &Caller,
        token: &ContainerToken,
        purpose: &str,
    ) -> Result<(), Exception> {
        let mut keys = lock(&self.keys);
        keys.authorize(caller, token, purpose, now())?;
        keys.keep_key_of(caller)
    }
}

/// Passes a container of the caller's application, whichever attempt it was granted to.
fn own(caller: &Caller, id: ContainerId, action: &str) -> Result<ContainerId, Exception> {
    let attempt = caller.token.attempt;
    if id.application() == attempt.application {
        return Ok(id);
    }
    Err(ExceptionClass::YARN
        .with(format_args!("{attempt} attempted to {action} non-application container : {id}")))
}

fn batch(outcomes: impl Iterator<Item = (ContainerId, Result<(), Exception>)>) -> wire::BatchReply {
    let mut reply = wire::BatchReply::default();
    for (id, outcome) in outcomes {
        match outcome {
            Ok(()) => reply.succeeded.push(id.into()),
            Err(exception) => reply.failed.push(exception.for_container(id)),
        }
    }
    reply
}

fn retry(wanted: &wire::launch_context::Retry) -> Retry {
    let positive = |millis: i64| u64::try_from(millis).ok().filter(|&millis| millis > 0);
    let exit_codes = match wanted.policy() {
        Policy::NEVER_RETRY => return Retry::never(),
        Policy::RETRY_ON_ALL_ERRORS => None,
        Policy::RETRY_ON_SPECIFIC_ERROR_CODES => Some(wanted.exit_codes.clone()),
    };
    Retry {
        exit_codes,
        limit: usize::try_from(wanted.max_retries()).ok(),
        pause: Duration::from_millis(positive(wanted.interval_ms().into()).unwrap_or(0)),
        window: positive(wanted.failure_window_ms()).map(Duration::from_millis),
        ..Default::default()
    }
}

impl From<Refusal> for Exception {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NoSuchService(_) | Refusal::ServiceNeverStarted { .. } => {
                ExceptionClass::INVALID_AUX_SERVICE.with(refusal)
            }
            _ => ExceptionClass::YARN.with(refusal),
        }
    }
}
