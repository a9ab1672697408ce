//! The helper that fetches one resource.
//!
//! It is a process of its own so that it can run as the job's user, be ended at any point, and
//! keep what an archive does to its memory away from the daemon.

use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Read, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use super::copy::{Limits, LocalCopy};
use super::unpack::{Format, unpack};
use crate::helper::Parent;
use crate::launch::work_folder::make_folders;
use crate::os::Doing;

/// How deep the folders of a source may nest. It also ends a loop of links.
const MAX_DEPTH: usize = 128;
const MAX_MESSAGE_CHARACTERS: usize = 4096;

#[derive(Serialize, Deserialize)]
pub struct Fetch {
    /// The source as the client named it, for messages.
    pub url: String,
    pub source: PathBuf,
    pub timestamp: i64,
    pub treatment: Treatment,
    pub is_public: bool,
    /// The cache entry: a new folder, which gets the copy under the source's name.
    pub entry: PathBuf,
    pub limits: Limits,
}

#[derive(Serialize, Deserialize)]
pub enum Treatment {
    Copy,
    Unpack,
    /// Keep a jar, beside those of its entries that match.
    UnpackMatching(Option<String>),
}

/// The size of the copy in bytes, or why there is none.
pub type Fetched = Result<u64, String>;

pub fn run() -> io::Result<()> {
    let mut parent = Parent::connect()?;
    let fetch: Fetch = parent.receive()?;
    let mut socket = parent.socket().try_clone()?;
    std::thread::Builder::new().spawn(move || {
        // The NodeManager hangs up when nobody wants the copy any more, and removes the draft.
        let _ = socket.read(&mut [0]);
        std::process::exit(1)
    })?;
    let fetched: Fetched = fetch.perform().map_err(|error| {
        let message = format!("Failed to download resource {}: {error}", fetch.url);
        message.chars().take(MAX_MESSAGE_CHARACTERS).collect()
    });
    parent.send(&fetched)
}

/// Where the entry is built, so that the cache never holds part of one.
pub fn draft_of(entry: &Path) -> PathBuf {
    let mut draft = entry.as_os_str().to_owned();
    draft.push("_tmp");
    draft.into()
}

impl Fetch {
    pub(super) fn perform(&self) -> io::Result<u64> {
        let name = self.source.file_name().ok_or_else(|| io::Error::other("it has no name"))?;
        let (source, metadata) = self.open(&self.source)?;
        self.check_unchanged(&metadata)?;

        let draft = draft_of(&self.entry);
        make_folders(&draft)?;
        if self.is_public {
            fs::set_permissions(&draft, Permissions::from_mode(0o755)).doing("open up", &draft)?;
        }
        let mut copy = LocalCopy::new(&draft, self.is_public, self.limits);
        let format = Format::of(&name.to_string_lossy()).filter(|_| metadata.is_file());
        let name = Path::new(name);
        match (&self.treatment, format) {
            (Treatment::Copy, _) | (_, None) => self.copy_tree(&self.source, &mut copy, name, 0)?,
            (Treatment::UnpackMatching(pattern), Some(Format::Jar)) => {
                let pattern = format!("^(?:{})$", pattern.as_deref().unwrap_or(".*"));
                let pattern = Regex::new(&pattern)
                    .map_err(|error| io::Error::other(format!("bad pattern {pattern}: {error}")))?;
                unpack(&source, Format::Jar, |entry| pattern.is_match(entry), &mut copy, name)?;
                (&source).rewind()?;
                copy.add_file(&name.join(name), &source)?;
            }
            (_, Some(format)) => unpack(&source, format, |_| true, &mut copy, name)?,
        }
        // A source that was rewritten meanwhile would give a copy that is neither version.
        self.check_unchanged(&fs::metadata(&self.source)?)?;
        fs::rename(&draft, &self.entry).doing("rename", &draft)?;
        Ok(copy.bytes)
    }

    fn check_unchanged(&self, metadata: &Metadata) -> io::Result<()> {
        let found =
            metadata.mtime().saturating_mul(1000).saturating_add(metadata.mtime_nsec() / 1_000_000);
        if found == self.timestamp {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "Resource {} changed on src filesystem - expected: {}, was: {found}",
            self.url, self.timestamp
        )))
    }

    fn copy_tree(
        &self,
        path: &Path,
        copy: &mut LocalCopy<'_>,
        name: &Path,
        depth: usize,
    ) -> io::Result<()> {
        let (source, metadata) = self.open(path)?;
        if metadata.is_file() {
            copy.check_room(metadata.len())?;
            return copy.add_file(name, source).map(drop);
        }
        if depth == MAX_DEPTH {
            return Err(io::Error::other(format!("its folders nest more than {MAX_DEPTH} deep")));
        }
        copy.add_folder(name)?;
        // The folder that was checked, whatever its name leads to by now.
        for child in fs::read_dir(by_descriptor(&source)).doing("list", path)? {
            let child = child?.file_name();
            self.copy_tree(&path.join(&child), copy, &name.join(&child), depth + 1)?;
        }
        Ok(())
    }

    /// Opens a file or a folder. A pipe or a device might never end.
    fn open(&self, path: &Path) -> io::Result<(File, Metadata)> {
        let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
        let file = match OpenOptions::new().read(true).custom_flags(flags).open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let message = format!("File file:{} does not exist", path.display());
                return Err(io::Error::other(message));
            }
            opened => opened.doing("read", path)?,
        };
        let metadata = file.metadata()?;
        if !metadata.is_file() && !metadata.is_dir() {
            let message = format!("{} is neither a file nor a folder", path.display());
            return Err(io::Error::other(message));
        }
        if self.is_public && !anyone_can_read(&file, &metadata)? {
            return Err(io::Error::other(format!(
                "Resource file:{} is not publicly accessible and as such cannot be part of the \
                 public cache.",
                path.display()
            )));
        }
        Ok((file, metadata))
    }
}

fn by_descriptor(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

/// Judges the file that was opened, and not its name, which may have led through links.
fn anyone_can_read(file: &File, metadata: &Metadata) -> io::Result<bool> {
    let needed = if metadata.is_dir() { 0o005 } else { 0o004 };
    let real_path = fs::read_link(by_descriptor(file))?;
    let can_enter = |folder: &Path| fs::metadata(folder).is_ok_and(|it| it.mode() & 0o001 != 0);
    Ok(metadata.mode() & needed == needed && real_path.ancestors().skip(1).all(can_enter))
}
