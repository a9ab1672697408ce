//! The three master keys that sign tokens, and their regular replacement, which Hadoop calls a
//! roll.

use std::io;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use spinnery_conf::ResourceManagerSettings;
use spinnery_protocol::security::{KeyRing, MasterKey};
use spinnery_protocol::wire;
use spinnery_records::{AttemptId, Timestamp};
use spinnery_security::random_bytes;
use tokio::time::sleep;
use tracing::{info, warn};

const RETRY_PAUSE: Duration = Duration::from_secs(10);
const WAIT_SLICE: Duration = Duration::from_secs(1);

/// The master keys of the tokens of ApplicationMasters (AMs), nodes and containers.
///
/// After a roll, the older key stays valid for long enough that every live peer has received the
/// new one. AMs' tokens are checked here, so they are signed with the newest key at once. The other
/// two are checked by nodes, so they are signed with the oldest.
pub struct Keys {
    pub am: RollingKey,
    pub node: RollingKey,
    pub container: RollingKey,
}

/// One master key, with its predecessor while that is still valid.
pub struct RollingKey {
    name: &'static str,
    ring: RwLock<KeyRing>,
    interval: Duration,
    /// How long the older key stays valid after a roll.
    overlap: Duration,
}

/// The keys of AM, node and container tokens, as they are stored.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedKeys([SavedRing; 3]);

#[derive(Clone, Serialize, Deserialize)]
struct SavedRing {
    /// The key's id and its secret.
    newest: (i32, Vec<u8>),
    older: Option<(i32, Vec<u8>)>,
    rolled_at: u64,
}

/// The secret from which the key of each attempt's client-to-AM tokens is derived. Hadoop stores a
/// random key with each attempt instead. It is never rolled, since an AM learns its key only when
/// it registers.
#[derive(Clone, Serialize, Deserialize)]
pub struct ClientTokenSecret {
    secret: Vec<u8>,
}

impl ClientTokenSecret {
    pub fn generate() -> Self {
        ClientTokenSecret { secret: random_bytes::<32>().into() }
    }

    /// The key that signs the tokens of the attempt's clients. Its AM can derive no other from it.
    pub fn key_of(&self, attempt: AttemptId) -> Vec<u8> {
        MasterKey::new(0, &self.secret).password(attempt.to_string().as_bytes()).into()
    }
}

impl SavedKeys {
    /// The keys with which a term starts: those that were stored, or else fresh ones.
    pub fn resumed(stored: Option<SavedKeys>, now: Timestamp) -> Self {
        let fresh =
            |_| SavedRing { newest: parts(&MasterKey::generate()), older: None, rolled_at: now.0 };
        let rings = stored.map_or_else(|| std::array::from_fn(fresh), |stored| stored.0);
        SavedKeys(rings.map(|ring| {
            // Peers received no new key while no ResourceManager was active, so an overlap begins
            // anew.
            let rolled_at = if ring.older.is_some() { now.0 } else { ring.rolled_at.min(now.0) };
            SavedRing { rolled_at, ..ring }
        }))
    }
}

impl SavedRing {
    fn ring(&self) -> KeyRing {
        let key = |(id, secret): &(i32, Vec<u8>)| MasterKey::new(*id, secret);
        let mut ring = KeyRing::new(key(self.older.as_ref().unwrap_or(&self.newest)));
        ring.roll(key(&self.newest));
        ring
    }

    /// Retires the older key or, if there is none, rolls.
    fn advance(&mut self, now: Timestamp) {
        if self.older.take().is_none() {
            let successor = parts(&self.ring().newest().successor());
            self.older = Some(std::mem::replace(&mut self.newest, successor));
            self.rolled_at = now.0;
        }
    }
}

fn parts(key: &MasterKey) -> (i32, Vec<u8>) {
    (key.id(), wire::MasterKey::from(key).take_bytes())
}

impl Keys {
    pub fn new(settings: &ResourceManagerSettings, saved: &SavedKeys) -> Self {
        let key = |name, saved: &SavedRing, interval, peers_expiry: Duration| RollingKey {
            name,
            ring: RwLock::new(saved.ring()),
            interval,
            overlap: peers_expiry.mul_f32(1.5),
        };
        let [am, node, container] = &saved.0;
        Keys {
            am: key("ApplicationMaster", am, settings.am_token_key_roll, settings.am_expiry),
            node: key("node", node, settings.nm_token_key_roll, settings.node_expiry),
            container: key(
                "container",
                container,
                settings.container_token_key_roll,
                settings.node_expiry,
            ),
        }
    }

    /// Rolls the keys, and never returns. No key is used before `save` has stored it, or a restart
    /// would lock its holders out.
    pub async fn keep_rolling<Saving: Future<Output = io::Result<()>>>(
        &self,
        mut saved: SavedKeys,
        clock: fn() -> Timestamp,
        save: impl Fn(SavedKeys) -> Saving,
    ) {
        let keys = [&self.am, &self.node, &self.container];
        let mut waits: [Duration; 3] = std::array::from_fn(|index| {
            let ring = &saved.0[index];
            let key = keys[index];
            let due = if ring.older.is_some() { key.overlap } else { key.interval };
            due.saturating_sub(clock().since(Timestamp(ring.rolled_at)))
        });
        loop {
            let Some((wait, index)) = waits.into_iter().zip(0..).min() else { return };
            if !wait.is_zero() {
                // Counting in slices leaves out the time for which the process is frozen. No peer
                // can receive a new key then, so that time must not shorten the overlap.
                let slice = wait.min(WAIT_SLICE);
                sleep(slice).await;
                waits = waits.map(|wait| wait - slice);
                continue;
            }

            let mut next = saved.clone();
            next.0[index].advance(clock());
            if let Err(error) = save(next.clone()).await {
                let name = keys[index].name;
                warn!(%error, "the key of {name} tokens stays, since it cannot be stored");
                sleep(RETRY_PAUSE).await;
                continue;
            }
            saved = next;
            waits[index] = keys[index].period(&saved.0[index]);
            *keys[index].ring.write().unwrap_or_else(PoisonError::into_inner) =
                saved.0[index].ring();
            if saved.0[index].older.is_some() {
                info!("rolled the key of {} tokens", keys[index].name);
            }
        }
    }
}

impl RollingKey {
    /// The time from a roll until the older key is retired, or from then until the next roll.
    fn period(&self, ring: &SavedRing) -> Duration {
        match ring.older {
            Some(_) => self.overlap,
            None => self.interval.saturating_sub(self.overlap),
        }
    }

    pub fn ring(&self) -> RwLockReadGuard<'_, KeyRing> {
        self.ring.read().unwrap_or_else(PoisonError::into_inner)
    }
}
