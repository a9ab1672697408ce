//! Service-level authorization: applies hadoop-policy.xml to each RPC call.
//!
//! Hadoop checks a connection once. Here every call is checked, so `-refreshServiceAcl` also shuts
//! out those who are connected already.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::groups::UserGroups;
use super::{Authenticator, Caller, Result, ServiceError};
use crate::configuration::Configuration;
use crate::core::Identity;

/// Hadoop's `ServiceAuthorizationManager`.
#[derive(Clone)]
pub struct ServiceAuthorizer {
    configuration: Arc<Configuration>,
    authenticator: Arc<Authenticator>,
}

/// A node or an ApplicationMaster, whose connection carries many calls of one protocol. The last
/// decision is kept, so that a heartbeat need not search a list of thousands of hosts.
pub struct PolicySubject {
    identity: Identity,
    has_unknown_groups: bool,
    protocol: &'static str,
    /// The generation of the configuration under which it was last allowed, or 0.
    allowed_in: AtomicU64,
}

impl ServiceAuthorizer {
    pub fn new(configuration: Arc<Configuration>, authenticator: Arc<Authenticator>) -> Self {
        ServiceAuthorizer { configuration, authenticator }
    }

    pub fn authenticator(&self) -> &Authenticator {
        &self.authenticator
    }

    pub fn is_enabled(&self) -> bool {
        self.configuration.current().service_policy.is_some()
    }

    pub fn authorize(&self, caller: &Caller, protocol: &str) -> Result<()> {
        self.apply_rule(caller.identity(), caller.has_unknown_groups(), protocol)
    }

    /// A protocol that is not YARN's passes, since no port has a method of it.
    fn apply_rule(
        &self,
        identity: &Identity,
        has_unknown_groups: bool,
        protocol: &str,
    ) -> Result<()> {
        let settings = self.configuration.current();
        let policy = settings.service_policy.as_ref();
        let Some(rule) = policy.and_then(|policy| policy.rule_of(protocol)) else { return Ok(()) };
        let Identity { user, groups, address } = identity;
        if has_unknown_groups && rule.depends_on_more_groups(user, groups) {
            return Err(ServiceError::GroupsUnknown {
                user: Arc::clone(user),
                key: rule.key.clone(),
            });
        }
        if !rule.allows_user(user, groups) {
            return Err(ServiceError::ProtocolDenied(format!(
                "User {user} is not authorized for protocol interface {protocol}: denied by \
                 configured ACL {}",
                rule.key
            )));
        }
        if !rule.allows_address(*address) {
            return Err(ServiceError::ProtocolDenied(format!(
                "Host {address} is not authorized for protocol interface {protocol}"
            )));
        }
        Ok(())
    }

    /// The subject for a user, whose groups are looked up.
    pub async fn user_subject(
        &self,
        user: &str,
        address: IpAddr,
        protocol: &'static str,
    ) -> PolicySubject {
        let UserGroups { names: groups, has_failed } = self.authenticator.groups().of(user).await;
        let subject = PolicySubject::new(Identity { user: user.into(), groups, address }, protocol);
        PolicySubject { has_unknown_groups: has_failed, ..subject }
    }

    pub fn authorize_subject(&self, subject: &PolicySubject) -> Result<()> {
        let generation = self.configuration.generation();
        if subject.allowed_in.load(Ordering::Relaxed) != generation {
            self.apply_rule(&subject.identity, subject.has_unknown_groups, subject.protocol)?;
            subject.allowed_in.store(generation, Ordering::Relaxed);
        }
        Ok(())
    }
}

impl PolicySubject {
    pub fn new(identity: Identity, protocol: &'static str) -> Self {
        PolicySubject {
            identity,
            has_unknown_groups: false,
            protocol,
            allowed_in: AtomicU64::new(0),
        }
    }
}
