//! The three keys that sign tokens, and their regular replacement.

use std::sync::{PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use spinnery_conf::ResourceManagerSettings;
use spinnery_protocol::security::{KeyRing, MasterKey};
use tokio::time::sleep;
use tracing::info;

/// After a roll, the older key stays valid for long enough that every live peer has heard of the
/// new one.
///
/// Masters' tokens are checked here, so they are signed with the newest key at once. The other
/// two are checked by nodes, so they are signed with the oldest.
pub struct Keys {
    pub master: RollingKey,
    pub node: RollingKey,
    pub container: RollingKey,
}

pub struct RollingKey {
    name: &'static str,
    ring: RwLock<KeyRing>,
    interval: Duration,
    overlap: Duration,
}

impl Keys {
    pub fn generate(settings: &ResourceManagerSettings) -> Self {
        let key = |name, interval, peers_expiry: Duration| RollingKey {
            name,
            ring: RwLock::new(KeyRing::new(MasterKey::generate())),
            interval,
            overlap: peers_expiry.mul_f32(1.5),
        };
        Keys {
            master: key("master", settings.master_key_roll, settings.master_expiry),
            node: key("node", settings.node_key_roll, settings.node_expiry),
            container: key("container", settings.container_key_roll, settings.node_expiry),
        }
    }

    pub async fn keep_rolling(&self) {
        tokio::join!(
            self.master.keep_rolling(),
            self.node.keep_rolling(),
            self.container.keep_rolling()
        );
    }
}

impl RollingKey {
    pub fn ring(&self) -> RwLockReadGuard<'_, KeyRing> {
        self.ring.read().unwrap_or_else(PoisonError::into_inner)
    }

    async fn keep_rolling(&self) {
        sleep(self.interval).await;
        loop {
            self.change(|ring| ring.roll(ring.newest().successor()));
            info!("rolled the key of {} tokens", self.name);
            sleep(self.overlap).await;
            self.change(KeyRing::retire_older);
            sleep(self.interval.saturating_sub(self.overlap)).await;
        }
    }

    fn change(&self, change: impl FnOnce(&mut KeyRing)) {
        change(&mut self.ring.write().unwrap_or_else(PoisonError::into_inner));
    }
}
