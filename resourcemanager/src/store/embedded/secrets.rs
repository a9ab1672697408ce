//! Encrypts the secrets in the database, so that they can really be erased.
//!
//! redb copies on write, so a deleted launch context or signing key lingers in free pages for any
//! length of time, in places that redb does not reveal. Each secret is therefore stored encrypted,
//! with a key of its own from a slot of the key file, and deleting the secret overwrites that slot.
//! This does not hide live secrets from anyone who can read the directory.
//!
//! Slots are filled and synced in advance, so that storing a secret needs no extra sync.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use aes::Aes256;
use ctr::cipher::{KeyIvInit, StreamCipher};
use tracing::warn;

use crate::store::Section;

const KEY_BYTES: usize = 32;
const NONCE_BYTES: usize = 16;
/// The least number of secrets that can be stored between two syncs of the key file.
const SLOTS_PER_SYNC: usize = 256;
/// The first byte of an encrypted value, which is followed by its slot, nonce, ciphertext and
/// checksum. Other values start with their format's version, which is at least 1.
const ENCRYPTED: u8 = 0;

/// The index of a key in the key file.
pub type Slot = u32;
/// Identifies a record in the store.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RecordName {
    pub section: Section,
    pub name: String,
}

impl RecordName {
    pub fn new(section: Section, name: &str) -> Self {
        RecordName { section, name: name.to_owned() }
    }
}

pub fn is_encrypted(value: &[u8]) -> bool {
    value.first() == Some(&ENCRYPTED)
}

pub fn slot_of(value: &[u8]) -> Option<Slot> {
    Some(Slot::from_be_bytes(*value.strip_prefix(&[ENCRYPTED])?.first_chunk()?))
}

/// Decrypts a value, given the whole key file. `None` means that the value, its name or its key is
/// damaged, or that the secret has been erased.
pub fn decrypt(keys: &[u8], name: &str, value: &[u8]) -> Option<Vec<u8>> {
    let key = keys.as_chunks().0.get(slot_of(value)? as usize)?;
    decrypt_with(key, name, value)
}

fn decrypt_with(key: &[u8; KEY_BYTES], name: &str, value: &[u8]) -> Option<Vec<u8>> {
    let (content, stored_checksum) = value.split_last_chunk()?;
    if checksum(key, name, content) != *stored_checksum {
        return None;
    }
    let (nonce, ciphertext) = content.get(1 + size_of::<Slot>()..)?.split_first_chunk()?;
    let mut plaintext = ciphertext.to_vec();
    apply_cipher(key, nonce, &mut plaintext);
    Some(plaintext)
}

fn checksum(key: &[u8], name: &str, content: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    [key, name.as_bytes(), content].into_iter().for_each(|part| hasher.update(part));
    hasher.finalize().to_be_bytes()
}

fn apply_cipher(key: &[u8; KEY_BYTES], nonce: &[u8; NONCE_BYTES], text: &mut [u8]) {
    ctr::Ctr128BE::<Aes256>::new(key.into(), nonce.into()).apply_keystream(text);
}

fn random_bytes(count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(bytes)
}

/// The open key file, and which record uses which of its slots.
pub struct Secrets {
    file: File,
    slot_count: Slot,
    stored: BTreeMap<RecordName, Slot>,
    /// The slots of writes that have not been confirmed. A write that failed may still have reached
    /// the disk, so its key is kept and reused for the next attempt.
    attempted: BTreeMap<RecordName, Slot>,
    /// Free slots whose fresh key is on the disk.
    ready: Vec<Slot>,
    /// Free slots whose fresh key has not been synced.
    unsynced: Vec<Slot>,
}

impl Secrets {
    /// Takes over a key file, and erases the keys that no stored record uses, which a crash may
    /// have left.
    pub fn resume(file: File, stored: BTreeMap<RecordName, Slot>) -> io::Result<Self> {
        let slot_count = Slot::try_from(file.metadata()?.len() / KEY_BYTES as u64);
        let slot_count = slot_count.map_err(io::Error::other)?;
        let used: BTreeSet<Slot> = stored.values().copied().collect();
        let mut secrets = Secrets {
            file,
            slot_count,
            stored,
            attempted: BTreeMap::new(),
            ready: Vec::new(),
            unsynced: Vec::new(),
        };
        for slot in (0..slot_count).filter(|slot| !used.contains(slot)) {
            secrets.erase(slot);
        }
        Ok(secrets)
    }

    /// Encrypts a record's new value. Call [`Secrets::confirm`] once the value is durable.
    pub fn encrypt(&mut self, record: &RecordName, plaintext: &[u8]) -> io::Result<Vec<u8>> {
        let slot = match self.attempted.get(record) {
            Some(&slot) => slot,
            None => self.take_slot()?,
        };
        self.attempted.insert(record.clone(), slot);
        let key = self.key(slot)?;
        let mut nonce = [0; NONCE_BYTES];
        nonce.copy_from_slice(&random_bytes(NONCE_BYTES)?);

        let mut value = [&[ENCRYPTED], &slot.to_be_bytes()[..], &nonce, plaintext].concat();
        let start = value.len() - plaintext.len();
        apply_cipher(&key, &nonce, &mut value[start..]);
        value.extend(checksum(&key, &record.name, &value));
        Ok(value)
    }

    pub fn decrypt(&self, name: &str, value: &[u8]) -> io::Result<Vec<u8>> {
        let damaged = || io::Error::other(format!("the record of {name} or its key is damaged"));
        let key = self.key(slot_of(value).ok_or_else(damaged)?)?;
        decrypt_with(&key, name, value).ok_or_else(damaged)
    }

    /// Notes that a record's new value, or its deletion, is durable, and erases its earlier value.
    pub fn confirm(&mut self, record: &RecordName, is_deleted: bool) {
        if let Some(earlier) = self.stored.remove(record) {
            self.erase(earlier);
        }
        match self.attempted.remove(record) {
            Some(slot) if is_deleted => self.erase(slot),
            Some(slot) => drop(self.stored.insert(record.clone(), slot)),
            None => {}
        }
    }

    /// The whole key file.
    pub fn keys(&self) -> io::Result<Vec<u8>> {
        let mut keys = vec![0; self.slot_count as usize * KEY_BYTES];
        self.file.read_exact_at(&mut keys, 0)?;
        Ok(keys)
    }

    fn key(&self, slot: Slot) -> io::Result<[u8; KEY_BYTES]> {
        let mut key = [0; KEY_BYTES];
        self.file.read_exact_at(&mut key, offset_of(slot))?;
        Ok(key)
    }

    fn erase(&mut self, slot: Slot) {
        match self.fill(slot, 1) {
            Ok(()) => self.unsynced.push(slot),
            Err(error) => warn!(%error, "a deleted secret stays in the store until the next start"),
        }
    }

    fn fill(&self, first: Slot, count: usize) -> io::Result<()> {
        self.file.write_all_at(&random_bytes(count * KEY_BYTES)?, offset_of(first))
    }

    fn take_slot(&mut self) -> io::Result<Slot> {
        if self.ready.is_empty() {
            if self.unsynced.len() < SLOTS_PER_SYNC {
                self.fill(self.slot_count, SLOTS_PER_SYNC)?;
                let end = self.slot_count.saturating_add(SLOTS_PER_SYNC as Slot);
                self.unsynced.extend(self.slot_count..end);
                self.slot_count = end;
            }
            if let Err(error) = self.file.sync_data() {
                // The kernel drops the pages that it could not write, so a second sync would prove
                // nothing.
                std::mem::take(&mut self.unsynced).into_iter().for_each(|slot| self.erase(slot));
                return Err(error);
            }
            self.ready = std::mem::take(&mut self.unsynced);
        }
        self.ready.pop().ok_or_else(|| io::Error::other("the key file is full"))
    }
}

fn offset_of(slot: Slot) -> u64 {
    u64::from(slot) * KEY_BYTES as u64
}
