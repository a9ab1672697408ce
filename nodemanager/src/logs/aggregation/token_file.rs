//! The file that keeps a job's tokens until its logs are uploaded, so that the upload can follow a
//! restart of the NodeManager.
//!
//! It lies beside its journal, as `LOG_DIR/APP.STARTED.tokens`, and not in the store, because logs
//! are uploaded after a restart even if recovery is off. Only the NodeManager's account can read
//! it. It holds a version byte, the tokens as MessagePack, and a CRC-32.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use spinnery_storage::Format;

use crate::login::JobTokens;
use crate::os::IoContext;

pub const EXTENSION: &str = "tokens";
const DRAFT_EXTENSION: &str = "draft.tokens";
const FORMAT: Format = Format { version: 1 };
/// Room for the most tokens, in base64.
const MAX_BYTES: u64 = 2 * JobTokens::MAX_BYTES as u64;

#[derive(Serialize, Deserialize)]
struct Record {
    tokens: JobTokens,
}

/// The token file of one journal. It need not exist.
pub struct TokenFile(PathBuf);

impl TokenFile {
    pub fn beside(journal: &Path) -> Self {
        TokenFile(journal.with_extension(EXTENSION))
    }

    /// Returns no tokens if there is no file.
    pub fn read(&self) -> io::Result<JobTokens> {
        let file = match File::open(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(JobTokens::default()),
            opened => opened.context("open", &self.0)?,
        };
        let mut value = Vec::new();
        file.take(MAX_BYTES).read_to_end(&mut value).context("read", &self.0)?;
        let record: Record =
            FORMAT.open(&value).map_err(io::Error::other).context("read", &self.0)?;
        Ok(record.tokens)
    }

    /// Replaces the file in one step.
    pub fn write(&self, tokens: JobTokens) -> io::Result<()> {
        let draft = self.0.with_extension(DRAFT_EXTENSION);
        let write = || {
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
            file.write_all(&FORMAT.seal(&Record { tokens }))?;
            fs::rename(&draft, &self.0)
        };
        write().inspect_err(|_| drop(fs::remove_file(&draft))).context("write", &self.0)
    }

    pub fn erase(&self) -> io::Result<()> {
        match fs::remove_file(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.context("remove", &self.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The payload of version 1, with one token whose password is `p`.
    const FIRST_VERSION: &[u8] = b"\x81\xa6tokens\xbcSERUUwABAWEAAXAGa21zLWR0AAA=";

    #[test]
    fn the_first_version_is_read_and_a_later_or_damaged_one_is_not() {
        let scratch = tempfile::tempdir().unwrap();
        let file = TokenFile::beside(&scratch.path().join("application.1.pending"));
        assert!(file.read().unwrap().is_empty());
        let read = |value: &[u8]| fs::write(&file.0, value).and_then(|()| file.read());
        let first = Format { version: 1 }.seal_bytes(FIRST_VERSION);
        assert_eq!(read(&first).unwrap().to_credentials().tokens["a"].password(), b"p");
        assert!(read(&Format { version: 2 }.seal_bytes(FIRST_VERSION)).is_err());
        assert!((0..first.len()).all(|length| read(&first[..length]).is_err()));
    }
}
