//! Turns the name that a connection claims into a caller with groups.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use dashmap::DashMap;
use spinnery_conf::{GroupSettings, Hosts, accounts};
use spinnery_protocol::rpc::ClaimedUser;
use spinnery_protocol::{Exception, ExceptionClass};
use tokio::net::lookup_host;
use tokio::task::spawn_blocking;

use crate::audit::Deed;
use crate::configuration::Configuration;
use crate::core::Caller;

/// Anyone can make up names, so the cache starts afresh at this size.
const MAX_CACHED_USERS: usize = 100_000;

pub struct Users {
    configuration: Arc<Configuration>,
    cache: DashMap<String, CachedGroups>,
}

struct CachedGroups {
    names: Arc<[String]>,
    is_complete: bool,
    looked_up_at: Instant,
}

impl CachedGroups {
    fn is_fresh(&self, settings: &GroupSettings) -> bool {
        let lifetime = match self.is_complete {
            true => settings.cache_for,
            false => settings.cache_failures_for.min(settings.cache_for),
        };
        self.looked_up_at.elapsed() < lifetime
    }
}

impl Users {
    pub fn new(configuration: Arc<Configuration>) -> Self {
        Users { configuration, cache: DashMap::new() }
    }

    pub fn forget_groups(&self) {
        self.cache.clear();
    }

    /// The caller, with the groups that it has now. A gateway keeps its connection for months.
    pub async fn renew(&self, caller: Caller) -> Caller {
        Caller { groups: self.groups_of(&caller.user).await, ..caller }
    }

    pub async fn admit(&self, claim: ClaimedUser) -> Result<Caller, Exception> {
        let groups = self.groups_of(&claim.name).await;
        if let Some(proxy) = &claim.proxy {
            let deed = Deed::new(proxy.as_str().into(), claim.address, "rpc", "impersonate");
            deed.about(&claim.name).record(None, self.check_proxy(proxy, &claim, &groups)).await?;
        }
        Ok(Caller { user: claim.name.into(), groups, address: claim.address })
    }

    async fn check_proxy(
        &self,
        proxy: &str,
        claim: &ClaimedUser,
        groups: &[String],
    ) -> Result<(), Exception> {
        let settings = self.configuration.current();
        let rules = &settings.proxy_users;
        let refuse = |why| ExceptionClass::AUTHORIZATION.with(why);
        let rule = (rules.get(proxy).filter(|rule| rule.may_act_for.allows(&claim.name, groups)))
            .ok_or_else(|| {
            refuse(format!("User: {proxy} is not allowed to impersonate {}", claim.name))
        })?;
        if !is_among(claim.address, &rule.hosts).await {
            return Err(refuse(format!(
                "Unauthorized connection for super-user: {proxy} from IP {}",
                claim.address
            )));
        }
        Ok(())
    }

    pub async fn groups_of(&self, user: &str) -> Arc<[String]> {
        let settings = self.configuration.current();
        if let Some(fixed) = settings.groups.overrides.get(user) {
            return fixed.as_slice().into();
        }
        if let Some(cached) =
            self.cache.get(user).filter(|cached| cached.is_fresh(&settings.groups))
        {
            return Arc::clone(&cached.names);
        }
        let name = user.to_owned();
        let found =
            spawn_blocking(move || accounts::look_up_groups(&name)).await.unwrap_or_default();
        let names: Arc<[String]> = found.names.into();
        if self.cache.len() >= MAX_CACHED_USERS {
            self.cache.clear();
        }
        let cached = CachedGroups {
            names: Arc::clone(&names),
            is_complete: found.is_complete,
            looked_up_at: Instant::now(),
        };
        self.cache.insert(user.to_owned(), cached);
        names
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use spinnery_conf::{ResourceManagerSettings, Site};

    use super::*;

    #[tokio::test]
    async fn a_failed_look_up_is_remembered_for_thirty_seconds_and_a_good_one_for_five_minutes() {
        let site = || Site::from_pairs([("yarn.resourcemanager.recovery.enabled", "false")]);
        let settings = ResourceManagerSettings::load(&site()).settings;
        let groups = settings.groups.clone();
        let users = Users::new(Arc::new(Configuration::new(settings, site)));
        let is_fresh_after = async |user: &str, seconds| {
            users.forget_groups();
            users.groups_of(user).await;
            let mut cached = users.cache.get_mut(user).unwrap();
            cached.looked_up_at -= Duration::from_secs(seconds);
            cached.is_fresh(&groups)
        };
        assert!(is_fresh_after("no such user", 0).await);
        assert!(!is_fresh_after("no such user", 30).await);
        assert!(is_fresh_after("root", 30).await);
        assert!(!is_fresh_after("root", 300).await);
    }
}
