//! The ResourceManager's keys, and the checks of tokens against them.

use std::collections::BTreeMap;
use std::mem::take;

use spinnery_protocol::security::{ContainerToken, KeyRing, MasterKey, NmToken, Password};
use spinnery_protocol::{Exception, ExceptionClass, wire};
use spinnery_records::{ApplicationId, AttemptId, NodeId, ResourceTypes, Timestamp};

use crate::store::records::{SavedKey, SavedKeys};
use crate::store::{Contents, Kind, Store};

/// An ApplicationMaster (AM), or the ResourceManager on its behalf, that has authenticated with its
/// NM token.
#[derive(Clone)]
pub struct Caller {
    pub token: NmToken,
    key_id: i32,
}

/// The keys and the id with which a ResourceManager answers a registration.
pub struct IssuedKeys {
    pub container_tokens: MasterKey,
    pub node_tokens: MasterKey,
    pub resource_manager_id: i64,
}

/// The keys that this node checks container tokens and NM tokens with. Every change is stored.
pub struct Keys {
    container_tokens: KeyRing,
    node_tokens: KeyRing,
    resource_manager_id: i64,
    /// The key with which each attempt last started a container. An AM gets a new NM token only
    /// with a new container, so it must be able to stop its old ones after any number of rolls.
    in_use: BTreeMap<AttemptId, MasterKey>,
    store: Store,
}

/// The keys that the last NodeManager had.
pub struct StoredKeys {
    store: Store,
    rings: SavedKeys,
    in_use: BTreeMap<AttemptId, MasterKey>,
}

impl StoredKeys {
    /// Takes the keys out of the store's contents, and removes those of applications that have
    /// ended.
    pub fn take(store: &Store, saved: &mut Contents) -> Self {
        let mut in_use = BTreeMap::new();
        for (attempt, key) in take(&mut saved.attempt_keys) {
            match saved.applications.contains_key(&attempt.application) {
                true => drop(in_use.insert(attempt, MasterKey::new(key.id, &key.secret))),
                false => store.remove(Kind::Attempt, attempt),
            }
        }
        StoredKeys { store: store.clone(), rings: take(&mut saved.keys), in_use }
    }
}

fn saved(key: &MasterKey) -> SavedKey {
    SavedKey { id: key.id(), secret: wire::MasterKey::from(key).take_bytes() }
}

/// A ring of the issued key, and of the one before it that the last NodeManager had.
fn ring(stored: &[SavedKey], issued: MasterKey) -> KeyRing {
    let earlier = stored.iter().rfind(|key| key.id != issued.id());
    let mut ring =
        KeyRing::new(earlier.map_or(issued.clone(), |key| MasterKey::new(key.id, &key.secret)));
    ring.roll(issued);
    ring
}

impl Keys {
    pub fn new(StoredKeys { store, rings, in_use }: StoredKeys, issued: IssuedKeys) -> Self {
        let keys = Keys {
            container_tokens: ring(&rings.container_tokens, issued.container_tokens),
            node_tokens: ring(&rings.node_tokens, issued.node_tokens),
            resource_manager_id: issued.resource_manager_id,
            in_use,
            store,
        };
        keys.save();
        keys
    }

    /// The id of the newest key for container tokens.
    pub fn container_token_key_id(&self) -> i32 {
        self.container_tokens.newest().id()
    }

    /// The id of the newest key for NM tokens.
    pub fn node_token_key_id(&self) -> i32 {
        self.node_tokens.newest().id()
    }

    /// Takes the keys of a ResourceManager that the node has registered with again.
    pub fn adopt(&mut self, issued: IssuedKeys) {
        self.resource_manager_id = issued.resource_manager_id;
        self.roll(Some(issued.container_tokens), Some(issued.node_tokens));
    }

    /// Adds the new keys from a heartbeat's response, if it has any.
    pub fn roll(&mut self, container_tokens: Option<MasterKey>, node_tokens: Option<MasterKey>) {
        if container_tokens.is_some() || node_tokens.is_some() {
            container_tokens.into_iter().for_each(|key| self.container_tokens.roll(key));
            node_tokens.into_iter().for_each(|key| self.node_tokens.roll(key));
            self.save();
        }
    }

    fn save(&self) {
        let both = |ring: &KeyRing| vec![saved(ring.oldest()), saved(ring.newest())];
        let container_tokens = both(&self.container_tokens);
        let node_tokens = both(&self.node_tokens);
        self.store.put(Kind::Keys, "", &SavedKeys { container_tokens, node_tokens });
    }

    /// Reads an NM token's identifier, and returns the password that its holder must prove.
    pub fn admit(&self, identifier: &[u8], node: &NodeId) -> Result<(Caller, Password), Exception> {
        let (token, key_id) = NmToken::parse(identifier)?;
        if token.node != *node {
            return Err(ExceptionClass::INVALID_TOKEN.with(format_args!(
                "Given NMToken for application : {} is not valid for current node manager.\
                 expected : {node} found : {}",
                token.attempt, token.node
            )));
        }
        let caller = Caller { token, key_id };
        let password = self.key_of(&caller)?.password(identifier);
        Ok((caller, password))
    }

    fn key_of(&self, caller: &Caller) -> Result<&MasterKey, Exception> {
        let attempt = caller.token.attempt;
        let kept = self.in_use.get(&attempt).filter(|key| key.id() == caller.key_id);
        self.node_tokens.find(caller.key_id).or(kept).ok_or_else(|| {
            ExceptionClass::INVALID_TOKEN.with(format_args!(
                "Given NMToken for application : {attempt} seems to have been generated illegally."
            ))
        })
    }

    /// Keeps the caller's key for as long as its application runs.
    pub fn keep_key_of(&mut self, caller: &Caller) -> Result<(), Exception> {
        let attempt = caller.token.attempt;
        let key = self.key_of(caller)?.clone();
        if self.in_use.get(&attempt).is_none_or(|kept| kept.id() != key.id()) {
            self.store.put(Kind::Attempt, attempt, &saved(&key));
        }
        self.in_use.insert(attempt, key);
        Ok(())
    }

    /// Drops the keys that were kept for an application's attempts.
    pub fn forget(&mut self, application: ApplicationId) {
        let attempts = application.attempt(0)..=application.attempt(u32::MAX);
        for (attempt, _) in self.in_use.extract_if(attempts, |_, _| true) {
            self.store.remove(Kind::Attempt, attempt);
        }
    }

    /// Reads a container token that the ResourceManager has signed for this node.
    pub fn verify(
        &self,
        token: &wire::Token,
        node: &NodeId,
        types: &ResourceTypes,
    ) -> Result<ContainerToken, Exception> {
        let (content, key_id) = ContainerToken::parse(token.identifier(), types)?;
        let id = content.grant.id;
        let granted_on = &content.grant.node;
        let fault = match self.container_tokens.find(key_id) {
            None => format!("Given Container {id} seems to have an illegally generated token."),
            Some(key) if !key.signed(token) => {
                format!("Invalid container token used for starting container on : {node}")
            }
            Some(_) if granted_on != node => format!(
                "Given Container {id} identifier is not valid for current Node manager. \
                 Expected : {node} Found : {granted_on}"
            ),
            Some(_) => return Ok(content),
        };
        Err(ExceptionClass::INVALID_TOKEN.with(fault))
    }

    /// Checks that the caller may use a genuine token now. `purpose` ends "request to …".
    pub fn authorize(
        &self,
        caller: &Caller,
        token: &ContainerToken,
        purpose: &str,
        now: Timestamp,
    ) -> Result<(), Exception> {
        let holder = &caller.token;
        let grant = &token.grant;
        let fault = if holder.attempt.application != grant.id.application() {
            format!(
                "NMToken for application attempt : {} was used with container token issued for \
                 application attempt : {}",
                holder.attempt, grant.id.attempt
            )
        } else if holder.user != grant.user {
            format!(
                "NMToken of user {} was used with container token issued for user {}",
                holder.user, grant.user
            )
        } else if token.expires_at < now {
            format!(
                "This token is expired. current time is {} found {}\nNote: System times on \
                 machines may be out of sync. Check system time and time zones.",
                now.0, token.expires_at.0
            )
        } else if token.resource_manager_id != self.resource_manager_id {
            return Err(ExceptionClass::INVALID_CONTAINER.with(format_args!(
                "\nContainer {} rejected as it is allocated by a previous RM",
                grant.id
            )));
        } else {
            return Ok(());
        };
        Err(ExceptionClass::YARN.with(format_args!("Unauthorized request to {purpose}.\n{fault}")))
    }
}
