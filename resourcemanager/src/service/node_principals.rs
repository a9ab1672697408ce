//! Checks that a caller of the resource tracker is a NodeManager.
//!
//! Whoever registers a node receives the keys that sign container tokens. Hadoop checks the
//! principal only under service-level authorization, and here it is always checked.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dashmap::DashMap;
use spinnery_security::kerberos::Principal;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::{Result, ServiceError};
use crate::core::Refusal;

/// After a restart every node connects at once, and each lookup blocks a thread.
const MAX_PARALLEL_LOOKUPS: usize = 64;
/// How long an address's name is used without another lookup.
const NAME_LIFETIME: Duration = Duration::from_mins(5);
/// The cache starts afresh at this size.
const MAX_CACHED_NAMES: usize = 200_000;

/// `yarn.nodemanager.principal`, and the host names that stand for its `_HOST`.
pub struct NodePrincipals {
    configured: Principal,
    look_up: fn(&str) -> String,
    lookup_permits: Arc<Semaphore>,
    names: DashMap<IpAddr, CachedName>,
}

#[derive(Clone)]
struct CachedName {
    name: String,
    looked_up_at: Instant,
}

impl NodePrincipals {
    /// `look_up` returns the host name of an address, or the address if it finds none. It may
    /// block.
    pub fn new(configured: Principal, look_up: fn(&str) -> String) -> Self {
        let lookup_permits = Arc::new(Semaphore::new(MAX_PARALLEL_LOOKUPS));
        NodePrincipals { configured, look_up, lookup_permits, names: DashMap::new() }
    }

    pub async fn check(&self, principal: &Principal, address: IpAddr) -> Result<()> {
        let configured = &self.configured;
        let is_same_service =
            principal.primary == configured.primary && principal.realm == configured.realm;
        // Nobody but a NodeManager can cause a lookup.
        if !is_same_service || !configured.has_host_placeholder() {
            return check_equal(principal, configured);
        }
        let is_on = |host: &str| *principal == configured.on_host(host);
        let cached = self.names.get(&address).map(|cached| cached.clone());
        let cached = cached.filter(|cached| is_on(&cached.name));
        if cached.as_ref().is_some_and(|cached| cached.looked_up_at.elapsed() < NAME_LIFETIME) {
            return Ok(());
        }
        match self.name_of(address).await {
            Some(name) => check_equal(principal, &configured.on_host(&name)),
            // A name service that is down must not shut out a node that it has named before.
            None if cached.is_some() || is_on(&address.to_string()) => Ok(()),
            // The name service may be down, so the node is told to try again.
            None => Err(ServiceError::from(Refusal::Overloaded(format!(
                "{principal} cannot be checked against {configured}: the ResourceManager finds no \
                 host name for {address} that resolves back to that address"
            )))),
        }
    }

    async fn name_of(&self, address: IpAddr) -> Option<String> {
        let permit = Arc::clone(&self.lookup_permits).acquire_owned().await.ok()?;
        let look_up = self.look_up;
        // The permit moves along, since the lookup goes on if the connection closes.
        let lookup = spawn_blocking(move || (look_up(&address.to_string()), permit).0);
        let name = lookup.await.ok().filter(|name| name.parse::<IpAddr>().is_err())?;
        if self.names.len() >= MAX_CACHED_NAMES {
            self.names.clear();
        }
        self.names.insert(address, CachedName { name: name.clone(), looked_up_at: Instant::now() });
        Some(name)
    }
}

fn check_equal(principal: &Principal, expected: &Principal) -> Result<()> {
    if principal != expected {
        return Err(ServiceError::ProtocolDenied(format!(
            "User {principal} is not authorized for protocol ResourceTracker: this service is only \
             accessible by {expected}, as yarn.nodemanager.principal says"
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use futures_util::future::join_all;

    use super::*;

    fn principal(text: &str) -> Principal {
        text.parse().unwrap()
    }

    #[tokio::test]
    async fn five_thousand_nodes_at_once_pass_with_few_threads_and_each_only_as_itself() {
        static RUNNING: AtomicUsize = AtomicUsize::new(0);
        let slow_lookup = |address: &str| {
            assert!(RUNNING.fetch_add(1, Ordering::SeqCst) < MAX_PARALLEL_LOOKUPS);
            std::thread::sleep(Duration::from_millis(5));
            RUNNING.fetch_sub(1, Ordering::SeqCst);
            format!("Node-{address}")
        };
        let nodes = NodePrincipals::new(principal("nm/_HOST@R"), slow_lookup);
        let address = |number: u32| IpAddr::from((0x7f00_0000 + number).to_be_bytes());
        let check = async |own: u32, from: u32| {
            nodes.check(&principal(&format!("nm/node-{}@R", address(own))), address(from)).await
        };
        let outcomes = join_all((0..5000).map(|number| check(number, number))).await;
        assert!(outcomes.iter().all(Result::is_ok));
        assert!(matches!(check(1, 2).await, Err(ServiceError::ProtocolDenied(_))));
    }

    #[tokio::test]
    async fn without_a_name_service_a_known_node_passes_and_a_new_one_may_retry() {
        let nodes = NodePrincipals::new(principal("nm/_HOST@R"), str::to_owned);
        let address = IpAddr::from([127, 0, 0, 1]);
        let outcome = nodes.check(&principal("nm/a@R"), address).await;
        assert!(matches!(outcome, Err(ServiceError::Refused(Refusal::Overloaded(_)))));
        let looked_up_at = Instant::now() - NAME_LIFETIME;
        nodes.names.insert(address, CachedName { name: "a".into(), looked_up_at });
        assert!(nodes.check(&principal("nm/a@R"), address).await.is_ok());
        for other in ["nm/b@R", "nm/a@OTHER", "ann/a@R"] {
            assert!(nodes.check(&principal(other), address).await.is_err());
        }
    }
}
