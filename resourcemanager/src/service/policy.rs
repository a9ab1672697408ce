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
        let is_undecided = has_unknown_groups && rule.depends_on_more_groups(user, groups);
        if !is_undecided && !rule.allows_user(user, groups) {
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
        if is_undecided {
            let rule = format!("{} or its blocked list", rule.key);
            return Err(ServiceError::GroupsUnknown { user: Arc::clone(user), rule });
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

#[cfg(test)]
mod tests {
    use spinnery_protocol::{Call, Exception, ExceptionClass, wire};

    use super::*;
    use crate::service::authentication::{Claim, Interface};
    use crate::service::groups::tests::with_failing_directory;

    const PROTOCOL: &str = wire::NodeHeartbeatRequest::PROTOCOL;
    const ALLOWED_HOST: [u8; 4] = [127, 0, 0, 1];
    const BLOCKED_HOST: [u8; 4] = [127, 0, 0, 2];

    async fn authorizer() -> ServiceAuthorizer {
        let configuration = with_failing_directory(&[
            ("hadoop.security.authorization", "true"),
            ("security.service.authorization.default.acl.blocked", " guests"),
            ("security.service.authorization.default.hosts.blocked", "127.0.0.2"),
            ("hadoop.proxyuser.oozie.groups", "staff"),
            ("hadoop.proxyuser.oozie.hosts", "127.0.0.1"),
            ("hadoop.proxyuser.hue.users", "bob"),
            ("hadoop.proxyuser.hue.hosts", "127.0.0.1"),
        ])
        .await;
        let authenticator = Arc::new(Authenticator::new(Arc::clone(&configuration), None));
        ServiceAuthorizer::new(configuration, authenticator)
    }

    fn claim_of_ann(real_user: Option<&str>, host: [u8; 4]) -> Claim {
        let real_user = real_user.map(str::to_owned);
        Claim { user: "ann".into(), real_user, address: host.into(), interface: Interface::Rpc }
    }

    fn class_of<T>(outcome: Result<T>) -> Option<ExceptionClass> {
        outcome.err().map(|error| Exception::from(error).class)
    }

    #[tokio::test]
    async fn while_groups_are_unknown_only_an_allowed_host_is_told_to_try_again() {
        let authorizer = authorizer().await;
        for (host, class) in [
            (ALLOWED_HOST, ExceptionClass::RETRIABLE),
            (BLOCKED_HOST, ExceptionClass::AUTHORIZATION),
        ] {
            let expected = Some(class);
            let caller = authorizer.authenticator.authenticate(claim_of_ann(None, host)).await;
            assert_eq!(class_of(authorizer.authorize(&caller.unwrap(), PROTOCOL)), expected);
            let node = authorizer.user_subject("yarn", host.into(), PROTOCOL).await;
            assert_eq!(class_of(authorizer.authorize_subject(&node)), expected);
        }
    }

    #[tokio::test]
    async fn a_caller_is_admitted_once_its_groups_are_known() {
        let authorizer = authorizer().await;
        let authenticator = authorizer.authenticator();
        let caller = authenticator.authenticate(claim_of_ann(None, ALLOWED_HOST)).await.unwrap();
        assert!(authorizer.authorize(&caller, PROTOCOL).is_err());
        authenticator.groups().insert_answer("ann", "staff", std::time::Duration::ZERO);
        let caller = authenticator.refresh_caller(caller).await;
        assert_eq!(class_of(authorizer.authorize(&caller, PROTOCOL)), None);
    }

    #[tokio::test]
    async fn a_proxy_user_is_told_to_try_again_only_if_a_group_could_admit_it() {
        let authorizer = authorizer().await;
        for (real_user, host, class) in [
            ("oozie", ALLOWED_HOST, ExceptionClass::RETRIABLE),
            ("oozie", BLOCKED_HOST, ExceptionClass::AUTHORIZATION),
            ("hue", ALLOWED_HOST, ExceptionClass::AUTHORIZATION),
        ] {
            let claim = claim_of_ann(Some(real_user), host);
            assert_eq!(class_of(authorizer.authenticator.authenticate(claim).await), Some(class));
        }
    }
}
