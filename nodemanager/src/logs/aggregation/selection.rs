//! Selects the bytes of the files that go into an upload. This runs as the job's user.

use std::collections::{HashMap, HashSet};
use std::ffi::{CStr, CString, OsStr};
use std::fs::{self, File, Metadata};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use spinnery_records::{ApplicationId, ContainerId, LogAggregationContext};

use super::omissions::Omissions;
use super::operation::{Notice, Reporter};
use crate::layout;
use crate::logs::files::LogDirectory;
use crate::os::sys;

/// The most files of a container that are uploaded from one disk.
const MAX_FILES: usize = 100_000;
const TAIL_BYTES: u64 = 1024;

/// An application's patterns for the names of files. An empty one leaves nothing out.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Patterns {
    include: String,
    exclude: String,
    rolled_include: String,
    rolled_exclude: String,
}

/// One container in an upload.
#[derive(Serialize, Deserialize)]
pub struct ContainerUpload {
    pub container: String,
    pub is_running: bool,
    /// What earlier rolling uploads have taken of its files.
    pub uploaded: Vec<UploadedPrefix>,
}

/// The start of a running container's file, which has been uploaded.
#[derive(Clone, Serialize, Deserialize)]
pub struct UploadedPrefix {
    pub container: String,
    source: Source,
    length: u64,
    /// A checksum of its last bytes, which distinguishes a file that has grown from a rewritten
    /// one.
    tail: u32,
}

/// The identity of a log between two uploads.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Source {
    /// The inode, which stays the same when a logger renames the file.
    file: FileId,
    /// The name of the link by which the file is reached. A link is a log of its own.
    link: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct FileId {
    device: u64,
    inode: u64,
}

/// A container's log directory on one disk, as it was listed.
struct Listing {
    directory: LogDirectory,
    /// The files that links in it lead to, while the container runs.
    linked: HashSet<FileId>,
}

/// The next `length` bytes of `file`, which are to be uploaded.
pub struct LogSlice {
    pub name: String,
    pub file: File,
    pub length: u64,
}

/// The rules that choose the files of one upload.
pub struct Selection<'a> {
    log_directories: &'a [PathBuf],
    /// The filter for a container that has ended.
    at_the_end: Filter,
    /// The filter for a rolling upload, if this is one.
    rolled: Option<Filter>,
    follows_links: bool,
    reporter: &'a Reporter,
}

struct Filter {
    include: Option<Regex>,
    exclude: Option<Regex>,
}

impl Patterns {
    /// The patterns in an application's rules. A pattern that cannot be used is dropped, so that it
    /// costs no logs.
    pub fn of(id: ApplicationId, rules: &LogAggregationContext) -> Self {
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

    /// Whether the application wants uploads while it runs.
    pub fn ask_for_rolling(&self) -> bool {
        !self.rolled_include.is_empty()
    }
}

impl Filter {
    fn new(include: &str, exclude: &str) -> Self {
        let compile =
            |pattern: &str| if pattern.is_empty() { None } else { Regex::new(pattern).ok() };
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
        log_directories: &'a [PathBuf],
        patterns: &Patterns,
        is_last: bool,
        follows_links: bool,
        reporter: &'a Reporter,
    ) -> Self {
        let Patterns { include, exclude, rolled_include, rolled_exclude } = patterns;
        Selection {
            log_directories,
            at_the_end: Filter::new(include, exclude),
            rolled: (!is_last).then(|| Filter::new(rolled_include, rolled_exclude)),
            follows_links,
            reporter,
        }
    }

    /// The slices to upload of a container's files. Each file is opened only when the iterator
    /// reaches it.
    pub fn slices(
        &self,
        id: ContainerId,
        container: &ContainerUpload,
        omissions: &Omissions,
    ) -> impl Iterator<Item = LogSlice> {
        let uploaded: HashMap<_, _> =
            container.uploaded.iter().map(|prefix| (&prefix.source, prefix)).collect();
        let listings = self.log_directories.iter().filter_map(move |root| {
            omissions.or_add(layout::container_logs(root, id), list(root, id, container, omissions))
        });
        let entries = listings.flat_map(|(listing, names)| {
            let listing = Rc::new(listing);
            names.into_iter().map(move |name| (Rc::clone(&listing), name))
        });
        entries.filter_map(move |(listing, name)| {
            let slice = self.slice(container, &uploaded, &listing, &name);
            omissions.or_add(OsStr::from_bytes(name.as_bytes()), slice)
        })
    }

    /// The slice of one file that is new and wanted, if any is. It also removes a rolled file that
    /// is finished.
    fn slice(
        &self,
        container: &ContainerUpload,
        uploaded: &HashMap<&Source, &UploadedPrefix>,
        Listing { directory, linked }: &Listing,
        raw_name: &CStr,
    ) -> io::Result<Option<LogSlice>> {
        let name = raw_name.to_string_lossy().into_owned();
        let matches = self.rolled.as_ref().is_some_and(|rolled| rolled.passes(&name))
            || (!container.is_running && self.at_the_end.passes(&name));
        if !matches && uploaded.is_empty() {
            return Ok(None);
        }
        let opened = match self.follows_links {
            true => directory.open_as_job(raw_name),
            false => directory.open_unlinked(raw_name),
        };
        let mut file = match opened {
            Ok(Some(file)) => file,
            Err(error) if matches => return Err(error),
            Ok(None) | Err(_) => return Ok(None),
        };
        let metadata = file.metadata()?;
        let link = directory.is_link(raw_name).then(|| name.clone());
        let source = Source { file: FileId::of(&metadata), link };
        let earlier = uploaded.get(&source);
        let earlier =
            earlier.filter(|prefix| tail_of(&file, prefix.length).ok() == Some(prefix.tail));
        // A log whose start has been uploaded gets its end too, whatever its name is by then.
        let is_wanted = matches || (!container.is_running && earlier.is_some());
        let start = earlier.map_or(0, |prefix| prefix.length);
        let end = if is_wanted { metadata.len().max(start) } else { start };
        let has_new_bytes = is_wanted && (earlier.is_none() || end > start);

        if container.is_running && (is_wanted || earlier.is_some()) {
            // Hadoop deletes a file as soon as it is uploaded, and loses all that is written to it
            // later. Here a file is deleted only once no process has it open for writing, and it
            // has not grown for a whole interval.
            let is_idle = is_wanted && !has_new_bytes && !linked.contains(&source.file);
            if is_idle && is_closed_at(&file, end) && directory.remove(raw_name) {
                return Ok(None);
            }
            let container = container.container.clone();
            let prefix =
                UploadedPrefix { container, source, length: end, tail: tail_of(&file, end)? };
            self.reporter.notify(Notice::Uploaded(prefix))?;
        }
        file.seek(SeekFrom::Start(start))?;
        Ok(has_new_bytes.then_some(LogSlice { name, file, length: end - start }))
    }
}

impl FileId {
    fn of(metadata: &Metadata) -> Self {
        FileId { device: metadata.dev(), inode: metadata.ino() }
    }
}

/// Opens a container's directory on one disk, and returns the names in it in order. None if it has
/// no directory there.
fn list(
    root: &Path,
    id: ContainerId,
    container: &ContainerUpload,
    omissions: &Omissions,
) -> io::Result<Option<(Listing, Vec<CString>)>> {
    let path = layout::container_logs(root, id);
    let Some(directory) = LogDirectory::open(root, id)? else {
        if fs::symlink_metadata(path).is_ok() {
            return Err(io::Error::other("a link or a file has replaced the log directory"));
        }
        return Ok(None);
    };
    let mut names = directory.names(MAX_FILES + 1)?;
    if names.len() > MAX_FILES {
        names.pop();
        omissions.add(path, format_args!("all but {MAX_FILES} of its files"));
    }
    names.sort();
    let mut linked = HashSet::new();
    if container.is_running {
        let links = names.iter().filter(|name| directory.is_link(name));
        let targets = links.filter_map(|name| directory.open_as_job(name).ok()??.metadata().ok());
        linked.extend(targets.map(|target| FileId::of(&target)));
    }
    Ok(Some((Listing { directory, linked }, names)))
}

fn tail_of(file: &File, length: u64) -> io::Result<u32> {
    let mut tail = vec![0; length.min(TAIL_BYTES) as usize];
    file.read_exact_at(&mut tail, length.saturating_sub(TAIL_BYTES))?;
    let mut checksum = flate2::Crc::new();
    checksum.update(&tail);
    Ok(checksum.sum())
}

/// Whether nobody has the file open for writing, and it still has this length.
fn is_closed_at(file: &File, length: u64) -> bool {
    sys::has_no_writer(file) && file.metadata().is_ok_and(|status| status.len() == length)
}
