//! Turns the name that a connection claims into a caller with groups.

use std::net::IpAddr;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Instant;

use dashmap::DashMap;
use spinnery_conf::{GroupSettings, Hosts, ProxyUsers, accounts};
use spinnery_protocol::rpc::ClaimedUser;
use spinnery_protocol::{Exception, ExceptionClass};
use tokio::net::lookup_host;
use tokio::task::spawn_blocking;

use crate::audit::Deed;
use crate::core::Caller;

/// Anyone can make up names, so the cache starts afresh at this size.
const MAX_CACHED_USERS: usize = 100_000;

pub struct Users {
    mapping: RwLock<Arc<GroupSettings>>,
    proxies: RwLock<Arc<ProxyUsers>>,
    cache: DashMap<String, (Arc<[String]>, Instant)>,
}

impl Users {
    pub fn new(mapping: GroupSettings, proxies: ProxyUsers) -> Self {
        Users {
            mapping: RwLock::new(mapping.into()),
            proxies: RwLock::new(proxies.into()),
            cache: DashMap::new(),
        }
    }

    pub fn set_mapping(&self, mapping: GroupSettings) {
        *self.mapping.write().unwrap_or_else(PoisonError::into_inner) = mapping.into();
        self.cache.clear();
    }

    pub fn set_proxies(&self, proxies: ProxyUsers) {
        *self.proxies.write().unwrap_or_else(PoisonError::into_inner) = proxies.into();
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
        let rules = Arc::clone(&self.proxies.read().unwrap_or_else(PoisonError::into_inner));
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
        let mapping = Arc::clone(&self.mapping.read().unwrap_or_else(PoisonError::into_inner));
        if let Some(fixed) = mapping.overrides.get(user) {
            return fixed.as_slice().into();
        }
        if let Some(cached) =
            self.cache.get(user).filter(|cached| cached.1.elapsed() < mapping.cache_for)
        {
            return Arc::clone(&cached.0);
        }
        let name = user.to_owned();
        let groups: Arc<[String]> =
            spawn_blocking(move || accounts::groups_of(&name)).await.unwrap_or_default().into();
        if self.cache.len() >= MAX_CACHED_USERS {
            self.cache.clear();
        }
        self.cache.insert(user.to_owned(), (Arc::clone(&groups), Instant::now()));
        groups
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
