//! The one place where a user's connection or HTTP request becomes a [`Caller`].
//!
//! An interface finds out who is at the other end, and states that as a [`Claim`]: see
//! `rpc::authenticate` and `web::authentication`. With Hadoop's simple authentication, which is the
//! only kind so far, that is the name that the peer gives. [`Authenticator::authenticate`] then
//! adds the user's groups and applies the proxy-user rules, alike for every interface.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use spinnery_conf::Hosts;
use tokio::net::lookup_host;

use super::audit::AuditEvent;
use super::groups::GroupCache;
use super::{Result, ServiceError};
use crate::configuration::Configuration;
use crate::core::Identity;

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

/// Who an interface says is calling, before any rule has been applied.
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
    real_user: Option<Arc<str>>,
    interface: Interface,
}

impl Caller {
    /// What the core needs to apply ACLs.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn user(&self) -> &Arc<str> {
        &self.identity.user
    }

    /// The proxy user who acts in this user's name, if there is one.
    pub fn real_user(&self) -> Option<&Arc<str>> {
        self.real_user.as_ref()
    }

    pub fn interface(&self) -> Interface {
        self.interface
    }
}

/// The source of [`Caller`]s. It lasts as long as the daemon, since a standby has callers too.
pub struct Authenticator {
    configuration: Arc<Configuration>,
    groups: GroupCache,
}

impl Authenticator {
    pub fn new(configuration: Arc<Configuration>) -> Self {
        Authenticator { groups: GroupCache::new(Arc::clone(&configuration)), configuration }
    }

    /// Accepts a claim, unless its real user may not act as its user. That check is audited.
    pub async fn authenticate(&self, claim: Claim) -> Result<Caller> {
        let Claim { user, real_user, address, interface } = claim;
        let groups = self.groups.of(&user).await;
        let identity = Identity { user: user.into(), groups, address };
        let real_user = real_user.map(Arc::<str>::from);
        if let Some(real_user) = &real_user {
            let event = AuditEvent::new(Arc::clone(real_user), address, interface, "impersonate");
            let event = event.about(&identity.user, "");
            event.finish(self.check_proxy_user(real_user, &identity).await)?;
        }
        Ok(Caller { identity, real_user, interface })
    }

    /// The same caller with its present groups, since a gateway keeps its connection for months.
    pub async fn refresh_caller(&self, mut caller: Caller) -> Caller {
        caller.identity.groups = self.groups.of(caller.user()).await;
        caller
    }

    pub(super) fn groups(&self) -> &GroupCache {
        &self.groups
    }

    async fn check_proxy_user(&self, real_user: &str, identity: &Identity) -> Result<()> {
        let Identity { user, groups, address } = identity;
        let settings = self.configuration.current();
        let rule = settings.proxy_users.get(real_user);
        let Some(rule) = rule.filter(|rule| rule.may_act_for.allows(user, groups)) else {
            return Err(ServiceError::ImpersonationDenied(format!(
                "User: {real_user} is not allowed to impersonate {user}"
            )));
        };
        if !is_among(*address, &rule.hosts).await {
            return Err(ServiceError::ImpersonationDenied(format!(
                "Unauthorized connection for super-user: {real_user} from IP {address}"
            )));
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
