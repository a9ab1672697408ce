//! Whether this ResourceManager is active or a standby, and the requests to change that.
//!
//! This service only records what is asked for. The election loop in `daemon::election` acts on it,
//! and reports back here.

use std::sync::Arc;

use spinnery_conf::recovery::Member;
use spinnery_protocol::rpc::Login;
use tokio::sync::watch;

use super::{AccessControl, Authenticator, Caller, Operation, Result, ServiceError, Services};
use crate::configuration::Configuration;
use crate::ha::find_active;

/// The state that this daemon has been asked to be in. Under an election it starts as `Active`,
/// which then means to be a candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HaState {
    Active,
    Standby,
}

/// Hadoop's `RequestSource`: who asks for a transition.
#[derive(Clone, Copy)]
pub enum RequestSource {
    User,
    /// A user who has given `--forcemanual`.
    UserForced,
    /// HDFS's ZooKeeper failover controller.
    Zkfc,
}

/// Hadoop's `HAServiceProtocol`. It lasts as long as the daemon, and leads to the other services
/// while that is active.
pub struct HaService {
    /// This daemon's entry in `yarn.resourcemanager.ha.rm-ids`. `None` without high availability.
    own_id: Option<String>,
    has_election: bool,
    configuration: Arc<Configuration>,
    authenticator: Arc<Authenticator>,
    access: AccessControl,
    active: watch::Sender<Option<Arc<Services>>>,
    requested: watch::Sender<HaState>,
    /// Why the last attempt at being active came to an end.
    last_interruption: watch::Sender<String>,
}

impl HaService {
    pub fn new(
        own_id: Option<String>,
        configuration: Arc<Configuration>,
        authenticator: Arc<Authenticator>,
    ) -> Self {
        let settings = configuration.current();
        let failover = settings.recovery.failover.as_ref();
        let has_election = failover.is_some_and(|failover| failover.election.is_some());
        let is_manual = failover.is_some() && !has_election;
        HaService {
            own_id,
            has_election,
            access: AccessControl::new(Arc::clone(&configuration)),
            configuration,
            authenticator,
            active: watch::Sender::new(None),
            requested: watch::Sender::new(if is_manual {
                HaState::Standby
            } else {
                HaState::Active
            }),
            last_interruption: watch::Sender::default(),
        }
    }

    pub fn own_id(&self) -> Option<&str> {
        self.own_id.as_deref()
    }

    pub fn is_ha_enabled(&self) -> bool {
        self.own_id.is_some()
    }

    pub fn has_election(&self) -> bool {
        self.has_election
    }

    /// The services of the present term. `None` on a standby, and once the lease has run out.
    pub fn active(&self) -> Option<Arc<Services>> {
        self.active.borrow().clone().filter(|services| services.reports.is_active())
    }

    /// Asks the listed ResourceManagers which of them is active.
    pub async fn find_active(&self) -> Option<Member> {
        let settings = self.configuration.current();
        let login = match self.authenticator.login() {
            Some(login) => login.for_peers(),
            None => Login::User(settings.user.clone()),
        };
        find_active(&settings.recovery.failover.as_ref()?.members, &login).await.cloned()
    }

    /// A standby is healthy. The active ResourceManager is unless it refuses new work.
    pub async fn health(&self) -> Result<()> {
        let Some(services) = self.active() else { return Ok(()) };
        services.reports.read(|core| core.check_store_writable()).await
    }

    /// Returns when this daemon is active, or has failed to become so.
    pub async fn transition_to_active(&self, caller: &Caller, source: RequestSource) -> Result<()> {
        let work = async {
            self.check_source(source)?;
            let mut active = self.active.subscribe();
            let mut interruptions = self.last_interruption.subscribe();
            if self.has_election && self.active().is_none() {
                let cause = "only the election makes one active. Have the active one stand by";
                return Err(ServiceError::TransitionFailed(cause.into()));
            }
            self.request(HaState::Active);
            tokio::select! {
                _ = active.wait_for(Option::is_some) => Ok(()),
                _ = interruptions.changed() => {
                    self.request(HaState::Standby);
                    Err(ServiceError::TransitionFailed(self.last_interruption.borrow().clone()))
                }
            }
        };
        let caller = self.with_fresh_rights(caller).await;
        self.access.run(&caller, Operation::TransitionToActive, "", "", work).await
    }

    /// Returns when this daemon is no longer active.
    pub async fn transition_to_standby(
        &self,
        caller: &Caller,
        source: RequestSource,
    ) -> Result<()> {
        let work = async {
            self.check_source(source)?;
            let was_active = self.active().is_some();
            let mut interruptions = self.last_interruption.subscribe();
            if was_active || !self.has_election {
                self.request(HaState::Standby);
            }
            if was_active {
                let _ = interruptions.changed().await;
            }
            Ok(())
        };
        let caller = self.with_fresh_rights(caller).await;
        self.access.run(&caller, Operation::TransitionToStandby, "", "", work).await
    }

    /// A standby gets no refreshes, so it reads the admin ACL and the groups again first.
    async fn with_fresh_rights(&self, caller: &Caller) -> Caller {
        self.configuration.reload_if_standby().await;
        self.authenticator.refresh_caller(caller.clone()).await
    }

    fn check_source(&self, source: RequestSource) -> Result<()> {
        Err(ServiceError::TransitionDenied(match source {
            _ if !self.is_ha_enabled() => "yarn.resourcemanager.ha.enabled is not set",
            RequestSource::User if self.has_election => {
                "Manual failover for this ResourceManager is disallowed, because automatic \
                 failover is enabled."
            }
            RequestSource::Zkfc => {
                "Spinnery holds its own election, and takes no orders from a ZKFC"
            }
            RequestSource::User | RequestSource::UserForced => return Ok(()),
        }))
    }

    /// Follows the state that has been asked for.
    pub fn requests(&self) -> watch::Receiver<HaState> {
        self.requested.subscribe()
    }

    pub fn request(&self, state: HaState) {
        self.requested.send_replace(state);
    }

    /// Publishes the services of a term that begins, or `None` at its end.
    pub fn set_active(&self, services: Option<Arc<Services>>) {
        self.active.send_replace(services);
    }

    /// Tells the transitions that wait why this daemon is not active.
    pub fn report_interruption(&self, cause: String) {
        self.last_interruption.send_replace(cause);
    }
}
