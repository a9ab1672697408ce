//! Reads the records of a store's files, or of a backup, without opening them in redb.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use spinnery_records::ApplicationId;
use tracing::warn;

use super::pages::{Commit, DamagedPage, Entry, Header, Pages};
use super::secrets::{self, Slot};
use super::{BACKUP_TABLE, COMMIT_FILE, KEY_FILE};
use crate::core::SavedApplication;
use crate::store::{FORMAT, Section, is_cluster_record};

/// How certain it is that a value is its record's latest, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Confidence {
    /// Found by scanning the file, so it may be an earlier value.
    Scanned,
    /// Found where the record belongs, on a page whose checksum is wrong.
    OnDamagedPage,
    /// Found where the record belongs, on a page whose checksum is right.
    Verified,
}

/// A record that was found in a store or a backup, already decrypted.
pub struct FoundRecord<'a> {
    pub section: Section,
    pub name: &'a str,
    pub value: &'a [u8],
    pub confidence: Confidence,
    /// The slot of its key, if it was encrypted.
    pub slot: Option<Slot>,
}

/// A callback for each record that is found.
pub type RecordVisitor<'a> = dyn FnMut(FoundRecord) -> io::Result<()> + 'a;

/// What reading a store revealed besides its records.
#[derive(Default)]
pub struct Inspection {
    /// One sentence for each piece of damage.
    pub damage: Vec<String>,
    /// The description of the backup, if the file is one.
    pub backup: Option<Vec<u8>>,
}

/// A read-only view of a database file at one moment, which tolerates damage.
pub struct StoreImage {
    file: File,
    header: Header,
    /// The contents of the key file.
    keys: Vec<u8>,
    /// The id of the last commit that the daemon is known to have finished.
    last_commit: Option<u64>,
    /// Whether a daemon is writing the file. It then preserves only our tables of the header's
    /// commit, and not redb's own.
    is_live: bool,
}

impl StoreImage {
    /// Opens a file that nobody is writing. The store's other files are looked for beside it.
    pub fn open_offline(path: &Path) -> io::Result<Self> {
        // Opening a FIFO would block.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let file = File::open(path)?;
        let beside = |name| match fs::read(path.with_file_name(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            read => read,
        };
        Ok(StoreImage {
            header: Header::read(&file)?,
            keys: beside(KEY_FILE)?,
            last_commit: commit_id(&beside(COMMIT_FILE)?),
            is_live: false,
            file,
        })
    }

    /// The view of a commit that a running daemon preserves for us.
    pub(super) fn live(file: File, header: Header, keys: Vec<u8>) -> Self {
        StoreImage { file, header, keys, last_commit: None, is_live: true }
    }

    /// Takes the keys from this store's directory, if there were none beside the file.
    pub fn or_keys_in(mut self, directory: &Path) -> Self {
        if self.keys.is_empty() {
            self.keys = fs::read(directory.join(KEY_FILE)).unwrap_or_default();
        }
        self
    }

    /// Visits the records of the latest commit, as far as they can be reached.
    pub fn read(&self, visit: &mut RecordVisitor) -> io::Result<Inspection> {
        let mut inspection = Inspection::default();
        if let Some(defect) = self.header.defect(self.file.metadata()?.len()) {
            inspection.damage.push(format!("the file {defect}"));
        }
        let commit = self.latest_commit()?;
        let mut undecryptable = Vec::new();
        let mut pages = Pages::of(&self.file)?.walk(commit.tables, &mut |entry| {
            if entry.table == BACKUP_TABLE {
                inspection.backup = Some(entry.value.to_vec());
            } else if !self.decode(&entry, visit)? {
                let name = String::from_utf8_lossy(entry.key);
                undecryptable.push(format!("{}/{name}", entry.table));
            }
            Ok(())
        })?;
        if !self.is_live {
            pages.extend(Pages::of(&self.file)?.walk(commit.system_tables, &mut |_| Ok(()))?);
        }

        if inspection.damage.is_empty() {
            let is_outdated = self.last_commit.is_some_and(|last| commit.id < last);
            if !commit.is_intact {
                inspection.damage.push("the header's record of the last write is damaged".into());
            } else if is_outdated && inspection.backup.is_none() {
                inspection.damage.push("the file lacks the daemon's last write".into());
            }
        }
        inspection.damage.extend(describe_pages(&pages));
        let cause = match self.keys.is_empty() {
            true => format!("cannot be decrypted without the store's file {KEY_FILE}"),
            false => format!("is damaged, or its key in {KEY_FILE} is"),
        };
        let described = undecryptable.iter().map(|name| format!("the record {name:.100?} {cause}"));
        inspection.damage.extend(described);
        Ok(inspection)
    }

    /// Visits whatever looks like a record, anywhere in the file.
    pub fn scan(&self, visit: &mut RecordVisitor) -> io::Result<()> {
        Pages::of(&self.file)?.scan(&mut |entry| self.decode(&entry, visit).map(drop))
    }

    /// The commit that redb would open or, if redb would wrongly roll back, the one that it should.
    ///
    /// A crash can leave the last commit unfinished, and redb then rightly returns to the one
    /// before. Damage to a finished commit looks the same, except that `last_commit` names it.
    fn latest_commit(&self) -> io::Result<Commit> {
        if self.is_live {
            return Ok(self.header.primary());
        }
        let mut candidates = self.header.candidates();
        candidates.retain(|commit| self.last_commit.is_none_or(|last| commit.id >= last));
        let primary = self.header.primary();
        let secondary = self.header.secondary();
        let latest = match candidates[..] {
            [] if primary.is_intact && secondary.is_intact && secondary.id > primary.id => {
                // redb would open the older one, so the header's flags are wrong.
                return Ok(Commit { is_intact: false, ..secondary });
            }
            [] => return Ok(primary),
            [latest, earlier] if !self.has_no_damage(latest)? && self.has_no_damage(earlier)? => {
                earlier
            }
            [latest, ..] => latest,
        };
        if self.last_commit.is_none() && (!primary.is_intact || latest.id < primary.id) {
            // Without the commit file the two cases look alike, so warn the administrator.
            warn!("the store's last write is unfinished or damaged, and is left out");
        }
        Ok(latest)
    }

    fn has_no_damage(&self, commit: Commit) -> io::Result<bool> {
        let damage = |root| Pages::of(&self.file)?.walk(root, &mut |_| Ok(()));
        Ok(damage(commit.tables)?.is_empty() && damage(commit.system_tables)?.is_empty())
    }

    /// Passes an entry to `visit` if it is a record. Returns false if it cannot be decrypted.
    fn decode(&self, entry: &Entry, visit: &mut RecordVisitor) -> io::Result<bool> {
        let name = String::from_utf8_lossy(entry.key);
        let named = Section::ALL.into_iter().find(|section| section.name() == entry.table);
        let is_encrypted = secrets::is_encrypted(entry.value)
            && named.is_none_or(|section| section.holds_secret(&name));
        let value = match is_encrypted {
            false => Cow::Borrowed(entry.value),
            true => match secrets::decrypt(&self.keys, &name, entry.value) {
                Some(plaintext) => Cow::Owned(plaintext),
                None => return Ok(named.is_none()),
            },
        };
        let confidence = match entry.is_verified {
            _ if entry.table.is_empty() => Confidence::Scanned,
            true => Confidence::Verified,
            false => Confidence::OnDamagedPage,
        };
        if let Some(section) = named.or_else(|| section_by_content(&name, &value)) {
            let slot = if is_encrypted { secrets::slot_of(entry.value) } else { None };
            visit(FoundRecord { section, name: &name, value: &value, confidence, slot })?;
        }
        Ok(true)
    }
}

/// Guesses the section of an entry whose table is not known.
fn section_by_content(name: &str, value: &[u8]) -> Option<Section> {
    FORMAT.open_bytes(value).ok()?;
    if is_cluster_record(name) {
        return Some(Section::Cluster);
    }
    name.parse::<ApplicationId>().ok()?;
    Some(match FORMAT.open::<SavedApplication>(value) {
        Ok(saved) if saved.is_retired() => Section::Ended,
        Ok(_) => Section::Unended,
        Err(_) => Section::Launches,
    })
}

fn describe_pages(pages: &[DamagedPage]) -> Vec<String> {
    let mut offsets_by_table = BTreeMap::<&str, Vec<u64>>::new();
    for page in pages {
        offsets_by_table.entry(&page.table).or_default().push(page.offset);
    }
    let describe = |(table, offsets): (&str, Vec<u64>)| {
        let part = match table {
            "" => "the list of tables".to_owned(),
            table => format!("the table {table:.40?}"),
        };
        match offsets[..] {
            [only] => format!("{part} has a damaged page, at byte {only}"),
            _ => format!(
                "{part} has {} damaged pages, the first at byte {}",
                offsets.len(),
                offsets[0]
            ),
        }
    };
    offsets_by_table.into_iter().map(describe).collect()
}

fn commit_id(sealed: &[u8]) -> Option<u64> {
    Some(u64::from_be_bytes(FORMAT.open_bytes(sealed).ok()?.try_into().ok()?))
}
