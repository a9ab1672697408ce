//! Starts, updates and stops containers for the ApplicationMasters (AMs) and the ResourceManager.
//! `rpc` decodes and authenticates a call, and then calls this module.

mod applications;
pub mod recovery;
mod refusal;

use std::sync::Arc;

use spinnery_protocol::security::ContainerToken;
use spinnery_records::{ApplicationId, ContainerClass, ContainerId, ExitStatus, Timestamp};

pub use self::applications::ApplicationLifecycle;
pub use self::refusal::Refusal;
use crate::application::Application;
use crate::container::{ContainerLifecycle, EntryPoint};
use crate::executor::Executor;
use crate::services::{ByService, Services};
use crate::start_request::StartRequest;
use crate::state::{Container, NodeState, SharedState, StopReason};
use crate::store::records::SavedApplication;
use crate::store::{Kind, MAX_RECORD_BYTES, Store, WriteConfirmation};
use crate::{now, start_request};

/// Validates requests about containers, records them, and hands them to the lifecycles.
pub struct ContainerManager {
    applications: Arc<ApplicationLifecycle>,
    containers: Arc<ContainerLifecycle>,
    executor: Arc<Executor>,
    services: Arc<Services>,
    state: SharedState,
    store: Store,
    /// A container that was granted before this time is refused. It may have run here before the
    /// machine restarted, and a power cut may have erased the record of that.
    earliest_grant: Timestamp,
}

impl ContainerManager {
    pub fn new(
        applications: ApplicationLifecycle,
        containers: ContainerLifecycle,
        executor: Arc<Executor>,
        services: Arc<Services>,
        state: SharedState,
        store: Store,
        earliest_grant: Timestamp,
    ) -> Self {
        ContainerManager {
            applications: Arc::new(applications),
            containers: Arc::new(containers),
            executor,
            services,
            state,
            store,
            earliest_grant,
        }
    }

    /// Starts the container of a token that has been verified. `encoded` is the request's form for
    /// the store, and nothing runs unless the returned confirmation succeeds.
    pub fn start(
        &self,
        request: StartRequest,
        encoded: &[u8],
    ) -> Result<WriteConfirmation, Refusal> {
        let grant = &request.token.grant;
        let service_data = &request.context.service_data;
        let id = grant.id;
        refusal::check_launch(&grant.user, &request.context)?;
        self.services.check(service_data)?;
        if !self.executor.admits(&grant.user) {
            return Err(Refusal::UnlistedUser(Arc::clone(&grant.user)));
        } else if encoded.len() > MAX_RECORD_BYTES {
            return Err(Refusal::TooLarge(encoded.len()));
        } else if let Some(failure) = self.store.failure() {
            return Err(Refusal::Unstored(failure));
        }

        let mut state = self.state.lock();
        if self.applications.is_shutting_down() {
            return Err(Refusal::ShuttingDown);
        } else if state.has_seen(id) {
            return Err(Refusal::Relaunch(id));
        } else if grant.granted_at < self.earliest_grant {
            return Err(Refusal::GrantedBeforeBoot(id));
        }
        let start_application =
            || self.start_application(id.application(), SavedApplication::of(&request));
        let application = state.application_or_insert(id.application(), start_application);
        if application.tasks().is_ending() {
            return Err(Refusal::ApplicationEnded(application.id()));
        }

        tracing::info!(container = %id, user = &*grant.user, "starting");
        state.remember(id, request.token.expires_at, now());
        application.keep_service_data(&self.store, service_data);
        self.store.put_bytes(Kind::Launch, id, encoded);
        let confirmation = self.store.confirm_writes();
        self.services.container_started(grant, service_data);
        let requests = state.add_new(grant.clone());
        self.containers.spawn(
            &application,
            request,
            requests,
            EntryPoint::Launch(confirmation.clone()),
        );
        Ok(confirmation)
    }

    fn start_application(&self, id: ApplicationId, record: SavedApplication) -> Arc<Application> {
        self.store.put(Kind::Application, id, &record);
        let owner = self.executor.switch_for(&record.user);
        self.applications.start(id, record, owner)
    }

    /// What the auxiliary services tell an AM that starts containers.
    pub fn service_metadata(&self) -> ByService {
        self.services.metadata()
    }

    /// Reads a container under the state's lock, or says why it is not here.
    pub fn with_container<T>(
        &self,
        id: ContainerId,
        read: impl FnOnce(&Container) -> T,
    ) -> Result<T, Refusal> {
        find(&self.state.lock(), id).map(read)
    }

    /// Stopping a container that has ended recently succeeds.
    pub fn stop(&self, id: ContainerId, stop: &StopReason) -> Result<WriteConfirmation, Refusal> {
        let mut state = self.state.lock();
        if !state.has_seen(id) {
            return Err(Refusal::Unknown(id));
        }
        state.stop([id], stop);
        Ok(self.store.confirm_writes())
    }

    /// Gives a container the size and the class in a newer token, of which the store keeps the
    /// `identifier`.
    ///
    /// The ResourceManager promotes a best-effort container without telling its AM. Such a token
    /// keeps the version that the AM knows, and the AM may still hold a later one with the old class.
    pub fn update(
        &self,
        token: ContainerToken,
        identifier: &[u8],
    ) -> Result<WriteConfirmation, Refusal> {
        let ContainerToken { mut grant, expires_at, .. } = token;
        let id = grant.id;
        let mut state = self.state.lock();
        let container = find(&state, id)?;
        let current = container.grant();
        let is_same_version = grant.version == current.version;
        if container.has_ended() {
            return Err(Refusal::RecentlyStopped(id));
        }
        let mut identifier = identifier.to_vec();
        match (current.class, grant.class) {
            (ContainerClass::BestEffort, ContainerClass::Guaranteed) if is_same_version => {}
            // The AM passes on a demotion that a heartbeat has brought already.
            (ContainerClass::Opportunistic, ContainerClass::Opportunistic) if is_same_version => {
                return Ok(self.store.confirm_writes());
            }
            // The AM passes on an increase that its container's promotion has brought already.
            (ContainerClass::Guaranteed, ContainerClass::BestEffort)
                if is_same_version && grant.resources == current.resources =>
            {
                return Ok(self.store.confirm_writes());
            }
            _ if grant.version <= current.version => {
                let current = current.version;
                return Err(Refusal::OldVersion { id, current, requested: grant.version });
            }
            (ContainerClass::Guaranteed, ContainerClass::BestEffort) => {
                grant.class = ContainerClass::Guaranteed;
                identifier = start_request::as_guaranteed(&identifier).unwrap_or(identifier);
            }
            _ => {}
        }
        state.update(grant);
        self.store.put_bytes(Kind::Size, id, &identifier);
        // The new token would start the container just as the first did.
        state.remember(id, expires_at, now());
        Ok(self.store.confirm_writes())
    }

    /// Stops an application's containers. Its clean-up follows when they have ended.
    pub fn end_application(&self, id: ApplicationId, reason: &str) {
        let reason = format!("Container killed on application-finish event: {reason}");
        let stop = StopReason::new(ExitStatus::KILLED_AFTER_APPLICATION_ENDED, reason);
        let mut state = self.state.lock();
        let containers =
            Vec::from_iter(state.containers_of(id).map(|container| container.grant().id));
        state.stop(containers, &stop);
        if let Some(application) = state.application(id) {
            application.tasks().end();
        }
    }

    /// Ends every container and application, and takes no more.
    pub fn shut_down(&self) {
        let mut state = self.state.lock();
        self.applications.shut_down();
        // Spark and MapReduce do not count this status against the application.
        state.stop_all(&StopReason::new(
            ExitStatus::ABORTED,
            "Container killed as its NodeManager shut down",
        ));
        state.applications().for_each(|application| application.tasks().end());
    }
}

fn find(state: &NodeState, id: ContainerId) -> Result<&Container, Refusal> {
    match state.container(id) {
        Some(container) => Ok(container),
        None if state.has_seen(id) => Err(Refusal::RecentlyStopped(id)),
        None => Err(Refusal::Unknown(id)),
    }
}
