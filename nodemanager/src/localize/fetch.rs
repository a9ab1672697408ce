//! The helper that fetches one resource.
//!
//! It is a process of its own so that it can run as the job's user, be ended at any point, and
//! keep what an archive does to its memory away from the daemon.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::tz::TimeZone;
use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use spinnery_conf::file_systems::Location;
use spinnery_container_executor::remove::remove_tree;
use spinnery_filesystems::{FileSystemSettings, FileUrl};

use super::copy::{Limits, LocalCopy};
use super::source::{LocalSource, RemoteSource, Source};
use super::unpack::{Dialect, Format, Unzip, gunzip, untar};
use crate::helper::Parent;
use crate::login::HelperLogin;
use crate::os::IoContext;
use crate::runtime::work_directory::create_directories;

/// How deep the directories of a source may nest. It also ends a loop of links.
const MAX_DEPTH: usize = 128;
const MAX_MESSAGE_CHARACTERS: usize = 4096;
/// How long a fetch in the node's own name waits for the KDC.
const KDC_TIMEOUT: Duration = Duration::from_secs(600);

/// The instructions to the helper. A NodeManager may send them to a newer program, so the field
/// names must not change.
#[derive(Serialize, Deserialize)]
pub struct Fetch {
    pub url: FileUrl,
    pub file_systems: FileSystemSettings,
    /// The user in whose name HDFS is called.
    pub user: String,
    #[serde(default)]
    pub login: HelperLogin,
    /// The login for a second try, if the first is refused.
    #[serde(default)]
    pub fallback_login: Option<HelperLogin>,
    /// The modification time that the source must have, in milliseconds.
    pub timestamp: i64,
    pub treatment: Treatment,
    pub is_public: bool,
    /// The cache entry: a new directory, which gets the copy under the source's name.
    pub entry: PathBuf,
    pub limits: Limits,
    /// The NodeManager's time zone, if it is not the machine's. A helper inherits no environment.
    pub time_zone: Option<String>,
}

/// What is done with the source, which follows from the resource's type.
#[derive(Serialize, Deserialize)]
pub enum Treatment {
    Copy,
    Unpack,
    /// Keep a jar, beside those of its entries that match.
    UnpackMatching(Option<String>),
}

/// The size of the copy in bytes, or why there is none.
pub type Fetched = Result<u64, String>;

/// The helper's main function.
pub fn run() -> io::Result<()> {
    let mut parent = Parent::connect()?;
    let fetch: Fetch = parent.receive()?;
    // The NodeManager disconnects when nobody wants the copy any more, and removes the draft.
    parent.exit_on_disconnect()?;
    let fetched: Fetched = fetch.perform().map_err(|error| {
        let cause = error.to_string();
        let repetition = format!("cannot read {}: ", fetch.url);
        let cause = cause.strip_prefix(&repetition).unwrap_or(&cause);
        let message = format!("Failed to download resource {}: {cause}", fetch.url);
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
    /// Fetches the resource, and returns the size of its copy.
    pub(super) fn perform(&self) -> io::Result<u64> {
        match self.file_systems.locate(&self.url).map_err(io::Error::other)? {
            Location::Local(path) => self.copy(&LocalSource::open(path.into(), self.is_public)?),
            Location::Hdfs(..) => match (self.download(&self.login), &self.fallback_login) {
                (Err(error), Some(fallback)) if error.kind() == io::ErrorKind::PermissionDenied => {
                    let draft = draft_of(&self.entry);
                    if draft.exists() {
                        remove_tree(&draft).context("remove", &draft)?;
                    }
                    self.download(fallback)
                }
                (outcome, _) => outcome,
            },
        }
    }

    fn download(&self, login: &HelperLogin) -> io::Result<u64> {
        let files = login.file_systems(&self.file_systems, &self.user, KDC_TIMEOUT)?;
        let url = self.file_systems.resolve(&self.url).map_err(io::Error::other)?;
        self.copy(&RemoteSource::find(&files, url, self.is_public)?)
    }

    fn copy(&self, source: &impl Source) -> io::Result<u64> {
        if self.url.name().is_empty() {
            return Err(io::Error::other("it has no name"));
        }
        self.check_unchanged(source.modified())?;

        let draft = draft_of(&self.entry);
        create_directories(&draft)?;
        if self.is_public {
            fs::set_permissions(&draft, Permissions::from_mode(0o755))
                .context("open up", &draft)?;
        }
        let mut copy = LocalCopy::new(&draft, self.is_public, self.limits);
        let name = Path::new(self.url.name());
        // A directory is copied, whatever its name.
        let format = source.bytes().and(Format::of(self.url.name()));
        match (&self.treatment, format) {
            (Treatment::Copy, _) | (_, None) => copy_tree(source, &mut copy, name, 0)?,
            (_, Some(Format::Tar)) => untar(source.content()?, &mut copy, name)?,
            (_, Some(Format::GzippedTar)) => untar(gunzip(source.content()?)?, &mut copy, name)?,
            (_, Some(Format::Zip)) => {
                self.unzip(Dialect::Zip, &|_| true).run(source.content()?, &mut copy, name)?
            }
            (Treatment::Unpack, Some(Format::Jar)) => {
                self.unzip(Dialect::Jar, &|_| true).run(source.content()?, &mut copy, name)?
            }
            (Treatment::UnpackMatching(pattern), Some(Format::Jar)) => {
                let pattern = whole_match(pattern.as_deref().unwrap_or(".*"))?;
                let jar = name.join(name);
                copy_tree(source, &mut copy, &jar, 0)?;
                let jar = File::open(draft.join(&jar)).context("read", &jar)?;
                // An entry with the jar's own name must not replace it.
                let is_wanted = |entry: &str| pattern.is_match(entry) && entry != self.url.name();
                self.unzip(Dialect::Jar, &is_wanted).run(jar, &mut copy, name)?
            }
        }
        // A source that was rewritten meanwhile would give a copy that is neither version.
        self.check_unchanged(source.modified_now()?)?;
        fs::rename(&draft, &self.entry).context("rename", &draft)?;
        Ok(copy.bytes)
    }

    fn unzip<'a>(&self, dialect: Dialect, is_wanted: &'a dyn Fn(&str) -> bool) -> Unzip<'a> {
        let time_zone = self.time_zone.as_deref().map_or_else(TimeZone::system, java_time_zone);
        Unzip { dialect, time_zone, is_wanted }
    }

    fn check_unchanged(&self, found: i64) -> io::Result<()> {
        if found == self.timestamp {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "Resource {} changed on src filesystem - expected: {}, was: {found}",
            self.url, self.timestamp
        )))
    }
}

/// Reads a name as `TimeZone.getTimeZone` does: `Asia/Shanghai` or `GMT+08:00`, and otherwise UTC.
fn java_time_zone(name: &str) -> TimeZone {
    let name = name.trim_start_matches(':');
    // POSIX counts its offsets westward, and Java eastward.
    let zone = match (name.strip_prefix("GMT+"), name.strip_prefix("GMT-")) {
        (Some(offset), _) => TimeZone::posix(&format!("GMT-{offset}")),
        (_, Some(offset)) => TimeZone::posix(&format!("GMT+{offset}")),
        _ => TimeZone::get(name),
    };
    zone.unwrap_or(TimeZone::UTC)
}

fn whole_match(pattern: &str) -> io::Result<Regex> {
    let pattern = format!("^(?:{pattern})$");
    Regex::new(&pattern)
        .map_err(|error| io::Error::other(format!("bad pattern {pattern}: {error}")))
}

fn copy_tree<S: Source>(
    source: &S,
    copy: &mut LocalCopy<'_>,
    name: &Path,
    depth: usize,
) -> io::Result<()> {
    if let Some(bytes) = source.bytes() {
        copy.check_room(bytes)?;
        let file = copy.add_file(name, source.unchecked_content()?)?;
        return source.check_length(file.metadata()?.len());
    }
    if depth == MAX_DEPTH {
        return Err(io::Error::other(format!("its directories nest more than {MAX_DEPTH} deep")));
    }
    copy.add_directory(name)?;
    source.visit_children(&mut |part, child| copy_tree(&child, copy, &name.join(part), depth + 1))
}
