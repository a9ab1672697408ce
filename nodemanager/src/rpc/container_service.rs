//! `ContainerManagementProtocol`: the calls by which ApplicationMasters (AMs) start, stop and
//! update their containers on this node.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use spinnery_protocol::rpc::{Peer, RefusedConnection, Router, Service};
use spinnery_protocol::security::{ContainerToken, NmToken, Password};
use spinnery_protocol::{Exception, ExceptionClass, known, wire};
use spinnery_records::{ContainerId, ExitStatus};
use tokio::sync::RwLock;
use tokio::time::timeout;

use super::keys::{Caller, Keys};
use super::policy::AccessPolicy;
use super::reports::StatusReporter;
use crate::manager::{ContainerManager, Refusal};
use crate::services::ServiceRefusal;
use crate::state::StopReason;
use crate::store::WriteConfirmation;
use crate::{lock, now, start_request};

/// How long a start waits for a node that is registering again.
const REGISTRATION_TIMEOUT: Duration = Duration::from_secs(10);
const AUDIT_TARGET: &str = "audit";
const MAX_FIELD_CHARACTERS: usize = 1024;

/// The handlers of the protocol, which verify tokens and pass each request to the
/// [`ContainerManager`].
pub struct ContainerService {
    manager: Arc<ContainerManager>,
    reporter: Arc<StatusReporter>,
    keys: Arc<Mutex<Keys>>,
    policy: AccessPolicy,
    /// Written while the node registers again, and read while containers are started.
    registration: Arc<RwLock<()>>,
}

impl Service for ContainerService {
    type Caller = Caller;
    type Token = Caller;

    fn routes() -> Router<Self> {
        Router::default()
            .route(Self::start)
            .route(Self::stop)
            .route(Self::statuses)
            .route(Self::signal)
            .route(Self::update)
            .route(Self::increase)
    }

    async fn admit(&self, peer: Peer<Caller>) -> Result<Caller, Exception> {
        let address = peer.address;
        let caller = peer.into_token()?;
        self.policy.check(caller.token.attempt, address)?;
        Ok(caller)
    }

    /// The fields are those of the ResourceManager's audit lines.
    fn audit_refusal(&self, refusal: RefusedConnection) {
        let RefusedConnection { address, user, cause, .. } = refusal;
        tracing::info!(
            target: AUDIT_TARGET,
            user = format!("{user:.MAX_FIELD_CHARACTERS$}"),
            address = %address.ip(),
            via = %"rpc",
            operation = "authenticate",
            outcome = %"refused",
            cause = format!("{cause:.MAX_FIELD_CHARACTERS$}"),
            "audit"
        );
    }

    fn user_in_token(identifier: &[u8]) -> Option<String> {
        let (token, _) = NmToken::parse(identifier).ok()?;
        Some(token.attempt.to_string())
    }

    fn check_token(&self, identifier: &[u8]) -> Result<(Caller, Password), Exception> {
        lock(&self.keys).admit(identifier, self.reporter.node_id())
    }
}

impl ContainerService {
    pub fn new(
        manager: Arc<ContainerManager>,
        reporter: Arc<StatusReporter>,
        keys: Arc<Mutex<Keys>>,
        policy: AccessPolicy,
        registration: Arc<RwLock<()>>,
    ) -> Self {
        ContainerService { manager, reporter, keys, policy, registration }
    }

    async fn start(
        self: Arc<Self>,
        caller: Caller,
        request: wire::StartContainersRequest,
    ) -> Result<wire::StartContainersResponse, Exception> {
        let registered = timeout(REGISTRATION_TIMEOUT, self.registration.read()).await;
        let _registered = registered.map_err(|_| {
            ExceptionClass::NODE_NOT_READY.with("The node is registering with the ResourceManager")
        })?;
        // As in Hadoop, a forged token fails the call, and any other fault only its container.
        // All are verified first, so that a failed call has started nothing.
        let tokens = request
            .start_container_request
            .iter()
            .map(|launch| self.verify(launch.container_token.as_ref()));
        let tokens: Vec<ContainerToken> = tokens.collect::<Result<_, _>>()?;
        let outcomes = tokens
            .into_iter()
            .zip(&request.start_container_request)
            .map(|(token, launch)| (token.grant.id, self.start_one(&caller, token, launch)));
        let wire::ContainerBatchResponse {
            succeeded_requests: succeeded,
            failed_requests: failed,
            ..
        } = batch(outcomes.collect()).await;
        let entry = |(name, bytes)| wire::StringBytesMap {
            key: Some(name),
            value: Some(bytes),
            ..Default::default()
        };
        let service_metadata = self.manager.service_metadata().into_iter().map(entry).collect();
        Ok(wire::StartContainersResponse {
            services_meta_data: service_metadata,
            succeeded_requests: succeeded,
            failed_requests: failed,
            ..Default::default()
        })
    }

    fn start_one(
        &self,
        caller: &Caller,
        token: ContainerToken,
        request: &wire::start_containers_request::StartContainerRequest,
    ) -> Result<WriteConfirmation, Exception> {
        self.authorize(caller, &token, "start container")?;
        let launch = start_request::decode(token, &request.container_launch_context)?;
        Ok(self.manager.start(launch, &start_request::to_bytes(request)?)?)
    }

    async fn stop(
        self: Arc<Self>,
        caller: Caller,
        request: wire::StopContainersRequest,
    ) -> Result<wire::ContainerBatchResponse, Exception> {
        let stop =
            StopReason::new(ExitStatus::KILLED_BY_AM, "Container killed by the ApplicationMaster.");
        let stop = |id| Ok(self.manager.stop(require_own(&caller, id, "stop")?, &stop)?);
        let outcomes = request.container_id.iter().map(|id| (id.decode(), stop(id.decode())));
        Ok(batch(outcomes.collect()).await)
    }

    async fn statuses(
        self: Arc<Self>,
        caller: Caller,
        request: wire::GetContainerStatusesRequest,
    ) -> Result<wire::GetContainerStatusesResponse, Exception> {
        let mut reply = wire::GetContainerStatusesResponse::default();
        // Each status can be thousands of times the size of its id, so an id that is repeated is
        // answered once.
        let mut asked = std::collections::HashSet::new();
        for id in request.container_id.iter().map(|id| id.decode()).filter(|&id| asked.insert(id)) {
            let status = require_own(&caller, id, "get status for").and_then(|id| {
                Ok(self.manager.with_container(id, |container| self.reporter.status(container))?)
            });
            match status {
                Ok(status) => reply.status.push(status),
                Err(exception) => reply.failed_requests.push(exception.for_container(id)),
            }
        }
        Ok(reply)
    }

    async fn signal(
        self: Arc<Self>,
        caller: Caller,
        request: wire::SignalContainerRequest,
    ) -> Result<wire::Empty, Exception> {
        let id = require_own(&caller, request.container_id.decode(), "signal")?;
        let signal = known(request.command)?.into();
        match self.manager.with_container(id, |container| container.signal(signal)) {
            Ok(()) | Err(Refusal::RecentlyStopped(_)) => Ok(wire::Empty::default()),
            Err(refusal) => Err(refusal.into()),
        }
    }

    async fn update(
        self: Arc<Self>,
        caller: Caller,
        request: wire::ContainerUpdateRequest,
    ) -> Result<wire::ContainerBatchResponse, Exception> {
        self.update_all(&caller, &request.update_container_token).await
    }

    async fn increase(
        self: Arc<Self>,
        caller: Caller,
        request: wire::IncreaseContainersResourceRequest,
    ) -> Result<wire::ContainerBatchResponse, Exception> {
        self.update_all(&caller, &request.increase_containers).await
    }

    async fn update_all(
        &self,
        caller: &Caller,
        tokens: &[wire::Token],
    ) -> Result<wire::ContainerBatchResponse, Exception> {
        let verified = tokens.iter().map(|token| self.verify(Some(token)));
        let verified: Vec<ContainerToken> = verified.collect::<Result<_, _>>()?;
        let update = |token: ContainerToken, signed: &wire::Token| {
            self.authorize(caller, &token, "increase container resource")?;
            Ok(self.manager.update(token, signed.identifier())?)
        };
        let outcomes = verified.into_iter().zip(tokens);
        Ok(batch(outcomes.map(|(token, signed)| (token.grant.id, update(token, signed))).collect())
            .await)
    }

    fn verify(&self, token: Option<&wire::Token>) -> Result<ContainerToken, Exception> {
        let token = token.ok_or_else(|| ExceptionClass::YARN.with("Invalid ContainerToken"))?;
        lock(&self.keys).verify(token, self.reporter.node_id(), self.reporter.resource_types())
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

/// Returns the id if the container is of the caller's application, whichever attempt it was granted
/// to.
fn require_own(caller: &Caller, id: ContainerId, action: &str) -> Result<ContainerId, Exception> {
    let attempt = caller.token.attempt;
    if id.application() == attempt.application {
        return Ok(id);
    }
    Err(ExceptionClass::YARN
        .with(format_args!("{attempt} attempted to {action} non-application container : {id}")))
}

/// The response to a call about several containers. Each counts as a success only once its change
/// is in the store.
async fn batch(
    outcomes: Vec<(ContainerId, Result<WriteConfirmation, Exception>)>,
) -> wire::ContainerBatchResponse {
    let mut reply = wire::ContainerBatchResponse::default();
    for (id, outcome) in outcomes {
        let stored = async { Ok::<_, Exception>(outcome?.await.map_err(Refusal::Unstored)?) };
        match stored.await {
            Ok(()) => reply.succeeded_requests.push(id.into()),
            Err(exception) => reply.failed_requests.push(exception.for_container(id)),
        }
    }
    reply
}

impl From<Refusal> for Exception {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Service(
                ServiceRefusal::NoSuchService(_) | ServiceRefusal::ServiceNeverStarted { .. },
            ) => ExceptionClass::INVALID_AUX_SERVICE.with(refusal),
            _ => ExceptionClass::YARN.with(refusal),
        }
    }
}
