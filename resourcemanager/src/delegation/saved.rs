//! The stored forms of delegation tokens and of their master keys.
//!
//! These field names are the stored format. A new field needs a default, and none may be renamed.

use serde::{Deserialize, Serialize};

/// What a store holds of delegation tokens.
#[derive(Default)]
pub struct SavedDelegation {
    pub keys: SavedDelegationKeys,
    pub sequence: SavedSequence,
    pub tokens: Vec<SavedToken>,
}

/// The changes that are not stored yet. The store must write them in the order of these fields, so
/// that no token is there without its key.
pub struct DelegationChanges {
    /// The number of the last change that these include.
    pub version: u64,
    pub keys: Option<SavedDelegationKeys>,
    pub sequence: SavedSequence,
    pub tokens: Vec<SavedToken>,
    /// The sequence numbers of the tokens to delete.
    pub removed: Vec<i32>,
}

/// The master keys, oldest first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SavedDelegationKeys {
    pub(super) keys: Vec<SavedDelegationKey>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedDelegationKey {
    pub id: i32,
    pub secret: Vec<u8>,
    pub created_at: u64,
}

/// The sequence number of the token that was issued last.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct SavedSequence {
    pub(super) last: i32,
}

/// One token's identifier and expiry. It is no secret, since the password needs the master key.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedToken {
    pub sequence_number: i32,
    pub(super) owner: String,
    pub(super) renewer: String,
    pub(super) real_user: String,
    pub(super) issued_at: u64,
    pub(super) max_date: u64,
    pub(super) key_id: i32,
    pub(super) expires_at: u64,
}
