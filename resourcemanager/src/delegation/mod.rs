//! The ResourceManager's own delegation tokens, as Hadoop's `RMDelegationTokenSecretManager`.
//!
//! A valid signature is not enough for a login, because a token can be cancelled, and expires
//! unless it is renewed. So every token is kept in a table, and in the store. The table has no
//! clock and does no I/O. It notes which of its entries are not stored yet, and
//! `service::TokenService` writes those before it replies.

mod saved;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use saved::SavedDelegationKey;
pub use saved::{
    DelegationChanges, SavedDelegation, SavedDelegationKeys, SavedSequence, SavedToken,
};
use spinnery_conf::DelegationTokenSettings;
use spinnery_protocol::security::{MasterKey, Password, RmDelegationToken};
use spinnery_protocol::wire;
use spinnery_records::Timestamp;

/// An expired token can still be renewed for this long. Hadoop allows that until its hourly scan
/// removes the token, which lets a job outlast a ResourceManager that was down when it was due.
const RENEWAL_GRACE: Duration = Duration::from_hours(1);

/// Why a token is refused. The words that tools look for are Hadoop's.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    #[error("The token is not a readable {}", RmDelegationToken::KIND)]
    Unreadable,
    #[error(
        "Token {0} can't be found in cache: it was cancelled, has expired, or is another cluster's"
    )]
    Unknown(i32),
    #[error("Renewal request for unknown token {0}")]
    NothingToRenew(i32),
    #[error("Token not found: {0}")]
    NothingToCancel(i32),
    #[error("Token {0} has the wrong password")]
    WrongPassword(i32),
    #[error("Token {0} is expired")]
    Expired(i32),
    #[error("{user} tried to renew a token ({sequence_number}) without a renewer")]
    NoRenewer { user: String, sequence_number: i32 },
    #[error(
        "{user} tries to renew a token ({sequence_number}) with non-matching renewer {renewer}"
    )]
    NotRenewer { user: String, sequence_number: i32, renewer: String },
    #[error("{0} is not authorized to cancel the token")]
    MayNotCancel(String),
    #[error(
        "{whose} may have {limit} delegation tokens, by \
         spinnery.resourcemanager.max-delegation-tokens. Cancel those that are not in use."
    )]
    TooMany { whose: &'static str, limit: usize },
}

impl TokenError {
    /// Hadoop has other words for an unknown token in each operation.
    fn if_unknown(self, reworded: fn(i32) -> TokenError) -> TokenError {
        match self {
            TokenError::Unknown(sequence_number) => reworded(sequence_number),
            other => other,
        }
    }
}

/// The names in a token that is to be issued. See [`RmDelegationToken`].
pub struct TokenRequest {
    pub owner: String,
    pub renewer: String,
    pub real_user: String,
}

/// A new token, with what its identifier says.
pub struct IssuedToken {
    pub token: wire::Token,
    pub identifier: RmDelegationToken,
    pub expires_at: Timestamp,
}

/// Who asks to renew or cancel a token.
#[derive(Clone, Copy)]
pub enum Requester<'a> {
    /// The ResourceManager itself, which keeps jobs' tokens alive whoever their renewer is.
    Daemon,
    User {
        short_name: &'a str,
        full_name: &'a str,
    },
}

/// The tokens that have been issued and not cancelled, and their master keys.
pub struct TokenTable {
    settings: DelegationTokenSettings,
    /// Oldest first. The last signs new tokens, and the others stay while a token needs them.
    keys: Vec<DatedKey>,
    tokens: BTreeMap<i32, Entry>,
    count_by_owner: BTreeMap<String, usize>,
    last_sequence_number: i32,
    /// The number of changes so far.
    version: u64,
    /// The tokens whose last change is not stored, each with the version of that change.
    unsaved_tokens: BTreeMap<i32, u64>,
    /// The version of the last change to the keys, until it is stored.
    unsaved_keys: Option<u64>,
}

struct DatedKey {
    key: MasterKey,
    created_at: Timestamp,
}

struct Entry {
    identifier: RmDelegationToken,
    key_id: i32,
    expires_at: Timestamp,
}

impl TokenTable {
    pub fn new(settings: DelegationTokenSettings, saved: SavedDelegation) -> Self {
        let restore_key = |saved: SavedDelegationKey| DatedKey {
            key: MasterKey::new(saved.id, &saved.secret),
            created_at: Timestamp(saved.created_at),
        };
        let mut table = TokenTable {
            settings,
            keys: saved.keys.keys.into_iter().map(restore_key).collect(),
            tokens: BTreeMap::new(),
            count_by_owner: BTreeMap::new(),
            last_sequence_number: saved.sequence.last,
            version: 0,
            unsaved_tokens: BTreeMap::new(),
            unsaved_keys: None,
        };
        for token in saved.tokens {
            table.insert(token.into());
        }
        table
    }

    pub fn issue(
        &mut self,
        request: TokenRequest,
        now: Timestamp,
    ) -> Result<IssuedToken, TokenError> {
        self.check_room_for(&request.owner)?;
        let TokenRequest { owner, renewer, real_user } = request;
        let identifier = RmDelegationToken {
            owner,
            renewer,
            real_user,
            issued_at: now,
            max_date: now + self.settings.max_lifetime,
            sequence_number: self.next_sequence_number(),
        };
        let key = self.signing_key(now);
        let token = identifier.sign(&key);
        let expires_at = identifier.max_date.min(now + self.settings.renew_interval);
        self.note_change(identifier.sequence_number);
        self.insert(Entry { identifier: identifier.clone(), key_id: key.id(), expires_at });
        Ok(IssuedToken { token, identifier, expires_at })
    }

    /// Returns the token's new expiry.
    pub fn renew(
        &mut self,
        token: &wire::Token,
        requester: Requester,
        now: Timestamp,
    ) -> Result<Timestamp, TokenError> {
        let RmDelegationToken { renewer, max_date, sequence_number, .. } =
            self.authentic(token).map_err(|error| error.if_unknown(TokenError::NothingToRenew))?;
        if max_date < now {
            return Err(TokenError::Expired(sequence_number));
        }
        let user = match requester {
            Requester::Daemon => "The ResourceManager",
            Requester::User { short_name, .. } => short_name,
        };
        if renewer.is_empty() {
            return Err(TokenError::NoRenewer { user: user.into(), sequence_number });
        }
        if matches!(requester, Requester::User { .. }) && user != renewer {
            return Err(TokenError::NotRenewer { user: user.into(), sequence_number, renewer });
        }
        let expires_at = max_date.min(now + self.settings.renew_interval);
        self.tokens.entry(sequence_number).and_modify(|entry| entry.expires_at = expires_at);
        self.note_change(sequence_number);
        Ok(expires_at)
    }

    pub fn cancel(&mut self, token: &wire::Token, requester: Requester) -> Result<(), TokenError> {
        let identifier =
            self.authentic(token).map_err(|error| error.if_unknown(TokenError::NothingToCancel))?;
        if let Requester::User { short_name, full_name } = requester
            && full_name != identifier.owner
            && short_name != identifier.renewer
        {
            return Err(TokenError::MayNotCancel(full_name.into()));
        }
        self.remove(identifier.sequence_number);
        Ok(())
    }

    /// Reads the identifier of a token that is valid now, and returns the password that its holder
    /// must know.
    pub fn password_of(
        &self,
        identifier: &[u8],
        now: Timestamp,
    ) -> Result<(RmDelegationToken, Password), TokenError> {
        let (parsed, key) = self.find(identifier)?;
        self.check_valid(&parsed, now)?;
        Ok((parsed, key.password(identifier)))
    }

    /// Checks a whole token, as it comes over HTTP.
    pub fn verify(
        &self,
        token: &wire::Token,
        now: Timestamp,
    ) -> Result<RmDelegationToken, TokenError> {
        let identifier = self.authentic(token)?;
        self.check_valid(&identifier, now)?;
        Ok(identifier)
    }

    /// Checks that a token has been neither cancelled nor left to expire.
    pub fn check_valid(
        &self,
        identifier: &RmDelegationToken,
        now: Timestamp,
    ) -> Result<(), TokenError> {
        if self.entry(identifier)?.expires_at < now {
            return Err(TokenError::Expired(identifier.sequence_number));
        }
        Ok(())
    }

    /// Whether the token has a renewer, and names one of our keys. Ids of keys start at random, so
    /// another cluster's token does not.
    pub fn is_renewable_here(&self, token: &wire::Token) -> bool {
        RmDelegationToken::parse(token.identifier())
            .is_ok_and(|(parsed, key_id)| !parsed.renewer.is_empty() && self.key(key_id).is_some())
    }

    /// Removes the tokens that can no longer be renewed, and the old keys that no token needs.
    pub fn remove_expired(&mut self, now: Timestamp) {
        let is_over =
            |entry: &Entry| entry.identifier.max_date.min(entry.expires_at + RENEWAL_GRACE) < now;
        let expired = self.tokens.iter().filter(|(_, entry)| is_over(entry));
        for sequence_number in Vec::from_iter(expired.map(|(&number, _)| number)) {
            self.remove(sequence_number);
        }
        let mut needed: BTreeSet<i32> = self.tokens.values().map(|entry| entry.key_id).collect();
        needed.extend(self.keys.last().map(|newest| newest.key.id()));
        let count = self.keys.len();
        self.keys.retain(|dated| needed.contains(&dated.key.id()));
        if self.keys.len() < count {
            self.note_key_change();
        }
    }

    /// The changes that are not stored. They stay so until [`TokenTable::mark_saved`].
    pub fn unsaved(&self) -> Option<DelegationChanges> {
        if self.unsaved_tokens.is_empty() && self.unsaved_keys.is_none() {
            return None;
        }
        let mut changes = DelegationChanges {
            version: self.version,
            keys: self.unsaved_keys.map(|_| self.saved_keys()),
            sequence: SavedSequence { last: self.last_sequence_number },
            tokens: Vec::new(),
            removed: Vec::new(),
        };
        for &sequence_number in self.unsaved_tokens.keys() {
            match self.tokens.get(&sequence_number) {
                Some(entry) => changes.tokens.push(entry.into()),
                None => changes.removed.push(sequence_number),
            }
        }
        Some(changes)
    }

    /// Notes that every change up to this version is durable.
    pub fn mark_saved(&mut self, version: u64) {
        self.unsaved_tokens.retain(|_, changed| *changed > version);
        self.unsaved_keys.take_if(|changed| *changed <= version);
    }

    /// One owner may have half of the limit, so that a flood leaves room for the others.
    fn check_room_for(&self, owner: &str) -> Result<(), TokenError> {
        let limit = self.settings.max_tokens;
        let own_limit = limit.div_ceil(2);
        if self.count_by_owner.get(owner).is_some_and(|&count| count >= own_limit) {
            return Err(TokenError::TooMany { whose: "One user", limit: own_limit });
        }
        if self.tokens.len() >= limit {
            return Err(TokenError::TooMany { whose: "The cluster", limit });
        }
        Ok(())
    }

    fn next_sequence_number(&mut self) -> i32 {
        loop {
            self.last_sequence_number = self.last_sequence_number.checked_add(1).unwrap_or(1);
            if !self.tokens.contains_key(&self.last_sequence_number) {
                return self.last_sequence_number;
            }
        }
    }

    /// The newest key, after a roll if one is due. A new key is stored with its first token.
    fn signing_key(&mut self, now: Timestamp) -> MasterKey {
        let key = match self.keys.last() {
            Some(newest) if now.since(newest.created_at) < self.settings.key_roll => {
                return newest.key.clone();
            }
            Some(newest) => newest.key.successor(),
            None => MasterKey::generate(),
        };
        self.keys.push(DatedKey { key: key.clone(), created_at: now });
        self.note_key_change();
        key
    }

    fn key(&self, id: i32) -> Option<&MasterKey> {
        self.keys.iter().map(|dated| &dated.key).rfind(|key| key.id() == id)
    }

    fn entry(&self, identifier: &RmDelegationToken) -> Result<&Entry, TokenError> {
        let entry = self.tokens.get(&identifier.sequence_number);
        let entry = entry.filter(|entry| entry.identifier == *identifier);
        entry.ok_or(TokenError::Unknown(identifier.sequence_number))
    }

    /// Reads the identifier of a token that is in the table, and finds its key.
    fn find(&self, identifier: &[u8]) -> Result<(RmDelegationToken, &MasterKey), TokenError> {
        let (parsed, _) =
            RmDelegationToken::parse(identifier).map_err(|_| TokenError::Unreadable)?;
        let key = self.key(self.entry(&parsed)?.key_id);
        let key = key.ok_or(TokenError::Unknown(parsed.sequence_number))?;
        Ok((parsed, key))
    }

    /// The identifier of a token that is in the table and has the right password.
    fn authentic(&self, token: &wire::Token) -> Result<RmDelegationToken, TokenError> {
        let (identifier, key) = self.find(token.identifier())?;
        if !key.signed(token) {
            return Err(TokenError::WrongPassword(identifier.sequence_number));
        }
        Ok(identifier)
    }

    fn insert(&mut self, entry: Entry) {
        *self.count_by_owner.entry(entry.identifier.owner.clone()).or_default() += 1;
        self.tokens.insert(entry.identifier.sequence_number, entry);
    }

    fn remove(&mut self, sequence_number: i32) {
        let Some(entry) = self.tokens.remove(&sequence_number) else { return };
        let owner = &entry.identifier.owner;
        match self.count_by_owner.get_mut(owner) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.count_by_owner.remove(owner)),
        }
        self.note_change(sequence_number);
    }

    fn note_change(&mut self, sequence_number: i32) {
        self.version += 1;
        self.unsaved_tokens.insert(sequence_number, self.version);
    }

    fn note_key_change(&mut self) {
        self.version += 1;
        self.unsaved_keys = Some(self.version);
    }

    fn saved_keys(&self) -> SavedDelegationKeys {
        let save = |dated: &DatedKey| SavedDelegationKey {
            id: dated.key.id(),
            secret: wire::MasterKey::from(&dated.key).take_bytes(),
            created_at: dated.created_at.0,
        };
        SavedDelegationKeys { keys: self.keys.iter().map(save).collect() }
    }
}

impl From<SavedToken> for Entry {
    fn from(saved: SavedToken) -> Self {
        let identifier = RmDelegationToken {
            owner: saved.owner,
            renewer: saved.renewer,
            real_user: saved.real_user,
            issued_at: Timestamp(saved.issued_at),
            max_date: Timestamp(saved.max_date),
            sequence_number: saved.sequence_number,
        };
        Entry { identifier, key_id: saved.key_id, expires_at: Timestamp(saved.expires_at) }
    }
}

impl From<&Entry> for SavedToken {
    fn from(Entry { identifier, key_id, expires_at }: &Entry) -> Self {
        SavedToken {
            sequence_number: identifier.sequence_number,
            owner: identifier.owner.clone(),
            renewer: identifier.renewer.clone(),
            real_user: identifier.real_user.clone(),
            issued_at: identifier.issued_at.0,
            max_date: identifier.max_date.0,
            key_id: *key_id,
            expires_at: expires_at.0,
        }
    }
}
