//! The journal: a file that says whose logs a directory holds, and which of them still await their
//! upload.
//!
//! It is `LOG_DIR/APP.STARTED.pending`, with one JSON value a line: a [`Header`], then entries.
//! Once all is uploaded it is removed, or becomes `APP.uploaded` for as long as some logs stay.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use spinnery_records::{ApplicationId, ContainerId, NodeId};

use super::remote::node_name;
use super::selection::Patterns;
use super::token_file::TokenFile;
use crate::helper::encode;
use crate::now;
use crate::os::IoContext;

const VERSION: u32 = 1;
/// The extension of a journal whose upload is unfinished.
pub const PENDING: &str = "pending";
/// The extension of a journal that has been closed.
pub const UPLOADED: &str = "uploaded";
/// Room for a million containers.
const MAX_BYTES: u64 = 256 << 20;

/// The first line of a journal: what an upload needs to know of the application.
#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    pub user: String,
    /// The node's name, as in the names of the uploaded files.
    pub node: String,
    pub started_ms: u64,
    pub view_acl: Option<String>,
    pub modify_acl: Option<String>,
    pub patterns: Patterns,
}

impl Header {
    /// A header for logs of which only the owner is known: all are uploaded, and no ACL admits
    /// anyone else.
    pub fn bare(user: String, node: &NodeId) -> Self {
        let node = node_name(node);
        let patterns = Patterns::default();
        Header { user, node, started_ms: now().0, view_acl: None, modify_acl: None, patterns }
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    container: String,
    /// A container's last entry counts.
    is_pending: bool,
}

/// An open journal, to which entries are appended.
pub struct Journal {
    path: PathBuf,
    /// Locked, so that another NodeManager with the same log directory leaves these logs alone.
    file: File,
}

impl Journal {
    pub fn create(log_directory: &Path, id: ApplicationId, header: &Header) -> io::Result<Self> {
        let path = log_directory.join(format!("{id}.{}.{PENDING}", header.started_ms));
        let file = File::options().append(true).create_new(true).mode(0o600).open(&path);
        let journal = Journal::locking(file.context("create", &path)?, path)?;
        journal.append(&encode(&Versioned { version: VERSION, content: header })?)?;
        Ok(journal)
    }

    /// Opens an earlier NodeManager's journal. It also returns the header, each container, and
    /// whether its logs await their upload. A journal whose header is damaged fails with
    /// [`io::ErrorKind::InvalidData`].
    pub fn reopen(path: PathBuf) -> io::Result<(Self, Header, BTreeMap<ContainerId, bool>)> {
        let file = File::options().read(true).append(true).open(&path).context("open", &path)?;
        let journal = Journal::locking(file, path)?;
        let (header, containers) = journal.read().context("read", &journal.path)?;
        // A crash may have left half a line.
        let _ = journal.append(b"\n");
        Ok((journal, header, containers))
    }

    fn locking(file: File, path: PathBuf) -> io::Result<Self> {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                Err(io::Error::other(format!("another NodeManager uses {}", path.display())))
            }
            _ => Ok(Journal { path, file }),
        }
    }

    fn read(&self) -> io::Result<(Header, BTreeMap<ContainerId, bool>)> {
        if self.file.metadata()?.len() > MAX_BYTES {
            return Err(io::Error::other(format!("it is over {MAX_BYTES} bytes")));
        }
        let mut lines = BufReader::new((&self.file).take(MAX_BYTES)).split(b'\n');
        let first = lines.next().transpose()?.unwrap_or_default();
        let damaged = |error| io::Error::new(io::ErrorKind::InvalidData, error);
        let Versioned { version, content: () } = serde_json::from_slice(&first).map_err(damaged)?;
        if version != VERSION {
            return Err(io::Error::other(format!("its version, {version}, is a later release's")));
        }
        let mut containers = BTreeMap::new();
        for line in lines {
            if let Ok(Entry { container, is_pending }) = serde_json::from_slice(&line?) {
                containers.extend(container.parse().map(|id| (id, is_pending)));
            }
        }
        Ok((serde_json::from_slice(&first).map_err(damaged)?, containers))
    }

    /// Appends an entry for each container.
    pub fn note(&self, containers: &[ContainerId], is_pending: bool) -> io::Result<()> {
        let line = |id: &ContainerId| encode(&Entry { container: id.to_string(), is_pending });
        self.append(&containers.iter().map(line).collect::<io::Result<Vec<_>>>()?.concat())
    }

    fn append(&self, lines: &[u8]) -> io::Result<()> {
        (&self.file).write_all(lines).context("write", &self.path)
    }

    pub fn token_file(&self) -> TokenFile {
        TokenFile::beside(&self.path)
    }

    /// Ends the journal, and erases its tokens. With `logs_stay` it is renamed, to record that what
    /// is left in the directory may expire.
    pub fn close(self, id: ApplicationId, logs_stay: bool) -> io::Result<()> {
        let erased = self.token_file().erase();
        let closed = match logs_stay {
            true => fs::rename(&self.path, self.path.with_file_name(format!("{id}.{UPLOADED}"))),
            false => fs::remove_file(&self.path),
        };
        closed.context("remove", &self.path).and(erased)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST_VERSION: &str = r#"{"version":1,"user":"alice","node":"n_1","started_ms":5,"view_acl":"bob","modify_acl":null,"patterns":{"include":"out","exclude":"","rolled_include":"","rolled_exclude":""}}
{"container":"container_1_0001_01_000001","is_pending":true}
{"container":"container_1_0001_01_000002","is_pending":true}
{"container":"container_1_0001_01_000001","is_pending":false}
{"container":"container_1_0001_01_0"#;

    fn reopen(content: &str) -> io::Result<(String, Vec<bool>)> {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("journal");
        fs::write(&path, content).unwrap();
        let (_journal, header, containers) = Journal::reopen(path.clone())?;
        assert!(Journal::reopen(path).is_err(), "it is locked");
        Ok((header.user, containers.into_values().collect()))
    }

    #[test]
    fn the_first_version_is_read_up_to_a_torn_line() {
        assert_eq!(reopen(FIRST_VERSION).unwrap(), ("alice".to_owned(), vec![false, true]));
    }

    #[test]
    fn a_later_version_and_a_lost_header_are_refused() {
        assert!(reopen(r#"{"version":2}"#).unwrap_err().to_string().contains("later release"));
        assert_eq!(reopen("").unwrap_err().kind(), io::ErrorKind::InvalidData);
    }
}
