//! Which bytes of which files go into an upload. This runs as the job's user.

use std::collections::{HashMap, HashSet};
use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use spinnery_records::{ApplicationId, ContainerId, LogRules};

use super::errand::{Finding, Voice};
use crate::logs::files::LogFolder;

/// The most files of a container that are uploaded from one disk.
const MAX_FILES: usize = 100_000;
const TAIL_BYTES: u64 = 1024;

/// An application's patterns for the names of files. An empty one leaves nothing out.
#[derive(Clone, Serialize, Deserialize)]
pub struct Patterns {
    include: String,
    exclude: String,
    rolled_include: String,
    rolled_exclude: String,
}

/// One container's share of an upload.
#[derive(Serialize, Deserialize)]
pub struct Share {
    pub container: String,
    pub is_running: bool,
    pub uploaded: Vec<Piece>,
}

/// The start of a running container's file, which has been uploaded.
#[derive(Clone, Serialize, Deserialize)]
pub struct Piece {
    pub container: String,
    /// Its device and inode, which last when a logger renames it.
    file: (u64, u64),
    length: u64,
    /// A checksum of its last bytes, which tells a file that has grown from a rewritten one.
    tail: u32,
}

/// The next `length` bytes of `file`, which are to be uploaded.
pub struct Part {
    pub name: String,
    pub file: File,
    pub length: u64,
}

pub struct Selection<'a> {
    log_folders: &'a [PathBuf],
    at_the_end: Filter,
    rolled: Option<Filter>,
    /// The files that some process has open, as `CONTAINER/NAME`.
    in_use: HashSet<PathBuf>,
    voice: &'a Voice,
}

struct Filter {
    include: Option<Regex>,
    exclude: Option<Regex>,
}

impl Patterns {
    /// A pattern that cannot be used is dropped, so that it costs no logs.
    pub fn of(id: ApplicationId, rules: &LogRules) -> Self {
        let usable = |pattern: &Option<String>| {
            let pattern = pattern.clone().unwrap_or_default();
            let Err(error) = Regex::new(&pattern) else { return pattern };
            tracing::warn!(application = %id, ?pattern, "ignoring a pattern for logs: {error}");
            String::new()
        };
        Patterns {
            include: usable(&rules.include),
            exclude: usable(&rules.exclude),
            rolled_include: usable(&rules.rolled_include),
            rolled_exclude: usable(&rules.rolled_exclude),
        }
    }

    pub fn ask_for_rolling(&self) -> bool {
        !self.rolled_include.is_empty()
    }
}

impl Filter {
    fn new(include: &str, exclude: &str) -> Self {
        let compile = |pattern: &str| Regex::new(pattern).ok().filter(|_| !pattern.is_empty());
        Filter { include: compile(include), exclude: compile(exclude) }
    }

    /// As with Java's `Matcher.find`, a pattern may match any part of the name.
    fn passes(&self, name: &str) -> bool {
        self.include.as_ref().is_none_or(|include| include.is_match(name))
            && !self.exclude.as_ref().is_some_and(|exclude| exclude.is_match(name))
    }
}

impl<'a> Selection<'a> {
    pub fn new(
        id: ApplicationId,
        log_folders: &'a [PathBuf],
        patterns: &Patterns,
        is_last: bool,
        voice: &'a Voice,
    ) -> Self {
        let Patterns { include, exclude, rolled_include, rolled_exclude } = patterns;
        Selection {
            log_folders,
            at_the_end: Filter::new(include, exclude),
            rolled: (!is_last).then(|| Filter::new(rolled_include, rolled_exclude)),
            in_use: if is_last { HashSet::new() } else { open_logs(id) },
            voice,
        }
    }

    /// A container's parts, each opened only when its turn comes.
    pub fn parts(&self, id: ContainerId, share: &Share) -> impl Iterator<Item = Part> {
        let uploaded: HashMap<_, _> = share.uploaded.iter().map(|it| (it.file, it)).collect();
        let folders = self.log_folders.iter().filter_map(move |root| {
            self.or_left_out(share, root.as_os_str(), LogFolder::open(root, id))
        });
        let entries = folders.flat_map(move |folder| {
            let names = self.names(share, &folder);
            let folder = Rc::new(folder);
            names.into_iter().map(move |name| (Rc::clone(&folder), name))
        });
        entries.filter_map(move |(folder, name)| {
            let part = self.part(share, &uploaded, &folder, &name);
            self.or_left_out(share, OsStr::from_bytes(name.as_bytes()), part)
        })
    }

    fn names(&self, share: &Share, folder: &LogFolder) -> Vec<CString> {
        let listed = folder.names(MAX_FILES + 1).map(Some);
        let mut names = self.or_left_out(share, ".".as_ref(), listed).unwrap_or_default();
        if names.len() > MAX_FILES {
            names.pop();
            let excess = io::Error::other(format!("it has over {MAX_FILES} files"));
            self.or_left_out::<()>(share, ".".as_ref(), Err(excess));
        }
        names.sort();
        names
    }

    fn part(
        &self,
        share: &Share,
        uploaded: &HashMap<(u64, u64), &Piece>,
        folder: &LogFolder,
        raw_name: &CString,
    ) -> io::Result<Option<Part>> {
        let name = raw_name.to_string_lossy().into_owned();
        let is_wanted = self.rolled.as_ref().is_some_and(|rolled| rolled.passes(&name))
            || (!share.is_running && self.at_the_end.passes(&name));
        if !is_wanted && uploaded.is_empty() {
            return Ok(None);
        }
        let Some(mut file) = folder.open_own(raw_name)? else { return Ok(None) };
        let metadata = file.metadata()?;
        let identity = (metadata.dev(), metadata.ino());
        let earlier = uploaded.get(&identity);
        let earlier = earlier.filter(|it| tail_of(&file, it.length).ok() == Some(it.tail));
        let start = earlier.map_or(0, |piece| piece.length);
        let end = if is_wanted { metadata.len().max(start) } else { start };
        let has_news = is_wanted && (earlier.is_none() || end > start);

        if share.is_running && (is_wanted || earlier.is_some()) {
            // Hadoop deletes a file as soon as it is uploaded, and loses all that is written to it
            // later. This one has been closed, and has not grown for a whole interval.
            let path = Path::new(&share.container).join(OsStr::from_bytes(raw_name.as_bytes()));
            if is_wanted && !has_news && !self.in_use.contains(&path) && folder.remove(raw_name) {
                return Ok(None);
            }
            let (container, tail) = (share.container.clone(), tail_of(&file, end)?);
            let piece = Piece { container, file: identity, length: end, tail };
            self.voice.found(Finding::Uploaded(piece))?;
        }
        file.seek(SeekFrom::Start(start))?;
        Ok(has_news.then_some(Part { name, file, length: end - start }))
    }

    /// One file or disk that cannot be read must not hold back the others.
    fn or_left_out<T>(
        &self,
        share: &Share,
        what: &OsStr,
        read: io::Result<Option<T>>,
    ) -> Option<T> {
        read.unwrap_or_else(|error| {
            let (container, cause) = (share.container.clone(), format!("{what:?}: {error}"));
            // If the NodeManager cannot hear this, it will not hear of success either.
            let _ = self.voice.found(Finding::LeftOut { container, cause });
            None
        })
    }
}

fn tail_of(file: &File, length: u64) -> io::Result<u32> {
    let mut tail = vec![0; length.min(TAIL_BYTES) as usize];
    file.read_exact_at(&mut tail, length.saturating_sub(TAIL_BYTES))?;
    let mut checksum = flate2::Crc::new();
    checksum.update(&tail);
    Ok(checksum.sum())
}

/// Looks through the processes of this user, which are all that can write the application's logs.
fn open_logs(id: ApplicationId) -> HashSet<PathBuf> {
    let children = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
    let descriptors = children("/proc".into()).flat_map(|it| children(it.path().join("fd")));
    let application = id.to_string();
    let below_application = |path: PathBuf| {
        let folder = path.ancestors().nth(2).filter(|folder| folder.ends_with(&application))?;
        path.strip_prefix(folder).ok().map(Path::to_owned)
    };
    descriptors.flat_map(|it| fs::read_link(it.path())).filter_map(below_application).collect()
}
