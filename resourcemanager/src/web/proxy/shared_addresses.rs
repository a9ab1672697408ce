//! Finds out whether another user's ApplicationMaster (AM) has registered an address.
//!
//! A job that holds a viewer's pass can close its port, and wait for another AM to take it, as the
//! next Spark driver on a gateway takes port 4040. Nothing in HTTP tells the two servers apart. So
//! a pass is refused once another user's application has registered the pass's address.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use spinnery_records::ApplicationId;
use tokio::sync::{Mutex, OnceCell};
use tokio::time::timeout;

use super::ProxyError;
use super::locator::{RunningAm, addresses_of};
use super::upstream::host_of;

/// One page makes dozens of requests, and the list may have thousands of applications.
const LIST_LIFETIME: Duration = Duration::from_secs(1);
/// A job can register a name whose server never answers, and must not hold up others' pages by it.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_CONCURRENT_LOOKUPS: usize = 64;

/// A short-lived cache of the addresses of all running AMs.
#[derive(Default)]
pub struct RegisteredAddresses {
    latest: Mutex<Option<Arc<Listing>>>,
}

struct Listing {
    listed_at: Instant,
    entries: Vec<Entry>,
}

struct Entry {
    am: RunningAm,
    /// Its host is resolved only when a pass has its port.
    addresses: OnceCell<Vec<IpAddr>>,
}

impl RegisteredAddresses {
    /// A running application at `address` that does not belong to `owner`. `list` is awaited only
    /// if the cache has expired.
    pub async fn other_users_application_at(
        &self,
        address: SocketAddr,
        owner: &str,
        list: impl Future<Output = Result<Vec<RunningAm>, ProxyError>>,
    ) -> Result<Option<ApplicationId>, ProxyError> {
        let listing = self.listing(list).await?;
        let mut lookups = Vec::new();
        for entry in &listing.entries {
            let RunningAm { owner: other, url, .. } = &entry.am;
            if other != owner && url.port_or_known_default() == Some(address.port()) {
                lookups.push(entry.id_if_at(address.ip()));
            }
        }
        let mut lookups = stream::iter(lookups).buffer_unordered(MAX_CONCURRENT_LOOKUPS);
        while let Some(found) = lookups.next().await {
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    async fn listing(
        &self,
        list: impl Future<Output = Result<Vec<RunningAm>, ProxyError>>,
    ) -> Result<Arc<Listing>, ProxyError> {
        let mut latest = self.latest.lock().await;
        if let Some(listing) = &*latest
            && listing.listed_at.elapsed() < LIST_LIFETIME
        {
            return Ok(Arc::clone(listing));
        }
        let entries = list.await?.into_iter().map(|am| Entry { am, addresses: OnceCell::new() });
        let listing = Listing { entries: entries.collect(), listed_at: Instant::now() };
        Ok(Arc::clone(latest.insert(Arc::new(listing))))
    }
}

impl Entry {
    async fn id_if_at(&self, address: IpAddr) -> Option<ApplicationId> {
        let resolve = || async {
            let found = timeout(LOOKUP_TIMEOUT, addresses_of(host_of(&self.am.url))).await;
            found.into_iter().flatten().map(|each| each.to_canonical()).collect()
        };
        let addresses = self.addresses.get_or_init(resolve).await;
        addresses.contains(&address.to_canonical()).then_some(self.am.id)
    }
}

#[cfg(test)]
mod tests {
    use url::Url;

    use super::*;

    #[tokio::test]
    async fn only_another_users_am_at_that_very_address_counts() {
        let id = "application_1_0002".parse().unwrap();
        let finds = async |owner: &str, url: &str| {
            let am = RunningAm { id, owner: owner.into(), url: Url::parse(url).unwrap() };
            let address = "127.0.0.1:4040".parse().unwrap();
            let registered = RegisteredAddresses::default();
            let list = async { Ok(vec![am]) };
            registered.other_users_application_at(address, "eve", list).await.unwrap() == Some(id)
        };
        assert!(finds("ann", "http://localhost:4040/ui").await);
        assert!(finds("ann", "https://[::ffff:127.0.0.1]:4040").await);
        assert!(!finds("eve", "http://localhost:4040").await);
        assert!(!finds("ann", "http://localhost:4041").await);
        assert!(!finds("ann", "http://127.0.0.2:4040").await);
    }
}
