//! The one place where a user's connection or HTTP request becomes a [`Caller`].
//!
//! An interface finds out who is at the other end: see `rpc::authenticate` and
//! `web::authentication`. That is a Kerberos principal, a delegation token, or a mere [`Claim`].
//! The [`Authenticator`] then maps it to a user, adds the user's groups and applies the proxy-user
//! rules, alike for every interface.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use spinnery_conf::Hosts;
use spinnery_protocol::rpc::RefusedConnection;
use spinnery_protocol::security::RmDelegationToken;
use spinnery_records::Acl;
use spinnery_security::kerberos::Principal;
use tokio::net::lookup_host;

use super::audit::AuditEvent;
use super::groups::{GroupCache, UserGroups};
use super::{Result, ServiceError};
use crate::configuration::Configuration;
use crate::core::Identity;
use crate::login::DaemonLogin;

/// The way by which a request has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interface {
    Rpc,
    /// The web port. Its pages count too, but they only read.
    Rest,
}

impl fmt::Display for Interface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Interface::Rpc => "rpc",
            Interface::Rest => "rest",
        })
    }
}

/// Hadoop's `AuthMethod`: how a caller has shown who it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AuthMethod {
    /// It has only given a name.
    Simple,
    Kerberos,
    Token,
}

/// A name that a peer has given, and nothing proves.
pub struct Claim {
    /// The user in whose name the request is made.
    pub user: String,
    /// The user who is really at the other end, if that is another: a proxy user, or REST's `doAs`.
    pub real_user: Option<String>,
    pub address: IpAddr,
    pub interface: Interface,
}

/// An authenticated user. Only the [`Authenticator`] creates one.
#[derive(Clone, Debug)]
pub struct Caller {
    identity: Identity,
    has_unknown_groups: bool,
    full_name: Arc<str>,
    real_user: Option<Arc<str>>,
    proof: Proof,
    interface: Interface,
}

/// What a caller has authenticated with.
#[derive(Clone, Debug)]
enum Proof {
    None,
    Kerberos(Arc<Principal>),
    Token(Arc<RmDelegationToken>),
}

impl Caller {
    /// What the core needs to apply ACLs.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Whether the lookup of its groups has failed, so that it may be in more than its identity has.
    pub(super) fn has_unknown_groups(&self) -> bool {
        self.has_unknown_groups
    }

    pub fn user(&self) -> &Arc<str> {
        &self.identity.user
    }

    /// The proxy user who acts in this user's name, if there is one.
    pub fn real_user(&self) -> Option<&Arc<str>> {
        self.real_user.as_ref()
    }

    /// The user's name before `hadoop.security.auth_to_local` was applied.
    pub fn full_name(&self) -> &str {
        &self.full_name
    }

    pub fn method(&self) -> AuthMethod {
        match self.proof {
            Proof::None => AuthMethod::Simple,
            Proof::Kerberos(_) => AuthMethod::Kerberos,
            Proof::Token(_) => AuthMethod::Token,
        }
    }

    /// The principal of its ticket, which is the proxy user's if there is one.
    pub(super) fn principal(&self) -> Option<&Principal> {
        match &self.proof {
            Proof::Kerberos(principal) => Some(principal),
            _ => None,
        }
    }

    pub(super) fn token(&self) -> Option<&RmDelegationToken> {
        match &self.proof {
            Proof::Token(token) => Some(token),
            _ => None,
        }
    }

    pub fn interface(&self) -> Interface {
        self.interface
    }
}

/// The source of [`Caller`]s. It lasts as long as the daemon, since a standby has callers too.
pub struct Authenticator {
    configuration: Arc<Configuration>,
    groups: GroupCache,
    /// Absent under simple authentication.
    login: Option<Arc<DaemonLogin>>,
    refused_connections: AtomicU64,
}

impl Authenticator {
    pub fn new(configuration: Arc<Configuration>, login: Option<Arc<DaemonLogin>>) -> Self {
        let groups = GroupCache::new(Arc::clone(&configuration));
        Authenticator { configuration, groups, login, refused_connections: AtomicU64::new(0) }
    }

    /// Accepts a claim, unless its real user may not act as its user. That check is audited.
    pub async fn authenticate(&self, claim: Claim) -> Result<Caller> {
        self.admit(claim, Proof::None).await
    }

    async fn admit(&self, claim: Claim, proof: Proof) -> Result<Caller> {
        let Claim { user, real_user, address, interface } = claim;
        let UserGroups { names: groups, has_failed } = self.groups.of(&user).await;
        let identity = Identity { user: user.into(), groups, address };
        let real_user = real_user.map(Arc::<str>::from);
        if let Some(real_user) = &real_user {
            let outcome = self.check_proxy_user(real_user, &proof, &identity, has_failed).await;
            // Over RPC a refusal ends the connection, and is audited with that.
            if interface == Interface::Rpc
                && let Err(refusal) = outcome
            {
                return Err(refusal);
            }
            let event = AuditEvent::new(Arc::clone(real_user), address, interface, "impersonate");
            event.about(&identity.user, "").finish(outcome)?;
        }
        let full_name = Arc::clone(&identity.user);
        Ok(Caller {
            identity,
            has_unknown_groups: has_failed,
            full_name,
            real_user,
            proof,
            interface,
        })
    }

    /// Accepts a principal whose ticket has been checked. `acts_for` is the short or full name of
    /// the user for whom it asks to act as a proxy user.
    pub async fn authenticate_principal(
        &self,
        principal: &Principal,
        acts_for: Option<&str>,
        address: IpAddr,
        interface: Interface,
    ) -> Result<Caller> {
        let own_name = self.short_name(principal)?;
        let (user, real_user) = match acts_for {
            Some(other) => (self.short_name_of_text(other)?, Some(own_name)),
            None => (own_name, None),
        };
        let proof = Proof::Kerberos(Arc::new(principal.clone()));
        let caller = self.admit(Claim { user, real_user, address, interface }, proof).await?;
        Ok(Caller {
            full_name: acts_for.map_or_else(|| principal.to_string().into(), Arc::from),
            ..caller
        })
    }

    /// Accepts the holder of a token whose password has been checked. As in Hadoop, the proxy-user
    /// rules were applied when the token was issued, and are not applied again.
    pub async fn authenticate_token(
        &self,
        token: &RmDelegationToken,
        address: IpAddr,
        interface: Interface,
    ) -> Result<Caller> {
        let user = self.short_name_of_text(&token.owner)?;
        let real_user = match token.real_user.as_str() {
            "" => None,
            name => Some(self.short_name_of_text(name)?.into()),
        };
        let UserGroups { names: groups, has_failed } = self.groups.of(&user).await;
        Ok(Caller {
            identity: Identity { user: user.into(), groups, address },
            has_unknown_groups: has_failed,
            full_name: token.owner.as_str().into(),
            real_user,
            proof: Proof::Token(Arc::new(token.clone())),
            interface,
        })
    }

    /// The user that a principal is, by `hadoop.security.auth_to_local`.
    pub fn short_name(&self, principal: &Principal) -> Result<String> {
        let not_enabled = "hadoop.security.authentication is not kerberos";
        let login =
            self.login().ok_or_else(|| ServiceError::Unauthenticated(not_enabled.into()))?;
        let name = login.names.short_name(principal);
        name.map_err(|error| ServiceError::Unauthenticated(error.to_string()))
    }

    pub(super) fn short_name_of_text(&self, name: &str) -> Result<String> {
        let principal = name.parse::<Principal>();
        self.short_name(&principal.map_err(|error| ServiceError::Invalid(error.to_string()))?)
    }

    /// Whether the caller has a ticket of this daemon's own principal, and acts for nobody else.
    pub(super) fn is_daemon(&self, caller: &Caller) -> bool {
        let is_own = |login: &DaemonLogin| caller.principal() == Some(login.initiator.principal());
        caller.real_user().is_none() && self.login().is_some_and(is_own)
    }

    /// Audits and counts a connection to an RPC port that has failed authentication or
    /// authorization. Its user is the one that the client has named, whether or not that is true.
    pub fn audit_refused_connection(&self, port: &str, refusal: RefusedConnection) {
        self.refused_connections.fetch_add(1, Ordering::Relaxed);
        let RefusedConnection { address, user, proxied_user, cause } = refusal;
        let shortened = |name: String| self.short_name_of_text(&name).unwrap_or(name);
        let (operation, subject) = match proxied_user {
            Some(proxied_user) => ("impersonate", shortened(proxied_user)),
            None => ("authenticate", port.to_owned()),
        };
        let address = address.ip().to_canonical();
        let event = AuditEvent::new(shortened(user).into(), address, Interface::Rpc, operation);
        event.about(subject, "").refuse(cause);
    }

    /// How many connections to the RPC ports have been refused so, since the daemon started.
    pub fn refused_connections(&self) -> u64 {
        self.refused_connections.load(Ordering::Relaxed)
    }

    pub(super) fn login(&self) -> Option<&DaemonLogin> {
        self.login.as_deref()
    }

    /// The same caller with its present groups, since a gateway keeps its connection for months.
    pub async fn refresh_caller(&self, mut caller: Caller) -> Caller {
        let groups = self.groups.of(caller.user()).await;
        caller.identity.groups = groups.names;
        caller.has_unknown_groups = groups.has_failed;
        caller
    }

    pub(super) fn groups(&self) -> &GroupCache {
        &self.groups
    }

    async fn check_proxy_user(
        &self,
        real_user: &str,
        proof: &Proof,
        identity: &Identity,
        has_unknown_groups: bool,
    ) -> Result<()> {
        let Identity { user, groups, address } = identity;
        let settings = self.configuration.current();
        let rule = settings.proxy_users.get(real_user);
        // Hadoop's messages have the full name.
        let real_user = match proof {
            Proof::Kerberos(principal) => &principal.to_string(),
            _ => real_user,
        };
        let could_allow =
            |acl: &Acl| acl.allows(user, groups) || (has_unknown_groups && acl.has_groups());
        let Some(rule) = rule.filter(|rule| could_allow(&rule.may_act_for)) else {
            return Err(ServiceError::ImpersonationDenied(format!(
                "User: {real_user} is not allowed to impersonate {user}"
            )));
        };
        if !is_among(*address, &rule.hosts).await {
            return Err(ServiceError::ImpersonationDenied(format!(
                "Unauthorized connection for super-user: {real_user} from IP {address}"
            )));
        }
        if !rule.may_act_for.allows(user, groups) {
            let rule = format!("the hadoop.proxyuser rule for {real_user}");
            return Err(ServiceError::GroupsUnknown { user: Arc::clone(user), rule });
        }
        Ok(())
    }
}

async fn is_among(address: IpAddr, hosts: &[Hosts]) -> bool {
    for entry in hosts {
        let matches = match entry {
            Hosts::Any => true,
            Hosts::Network(network) => network.contains(&address),
            Hosts::Named(name) => {
                let mut resolved = lookup_host((name.as_str(), 0)).await.into_iter().flatten();
                resolved.any(|resolved| resolved.ip() == address)
            }
        };
        if matches {
            return true;
        }
    }
    false
}
