//! Where a daemon keeps its store when the site names no directory for it.
//!
//! Hadoop's defaults are beneath `hadoop.tmp.dir`, which is in /tmp unless the site moves it.
//! Hadoop can afford that because its recovery is off by default. Ours is on, so it needs a
//! directory that survives a reboot.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::Uid;

use super::STATE_DIRECTORY;
use crate::Reader;
use crate::client::TMP_DIR;
use crate::files::text::without_file_scheme;

/// The packages create a subdirectory here for each daemon.
const SYSTEM_DIRECTORY: &str = "/var/lib/spinnery";
const BENEATH_HOME: &str = ".local/state/spinnery";
/// A reboot or a cleaner such as systemd-tmpfiles empties these.
const TEMPORARY_DIRECTORIES: [&str; 4] = ["/tmp", "/var/tmp", "/dev/shm", "/run"];

/// The directory of a store, with the other places where the same store may be found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoreDirectory {
    pub path: PathBuf,
    /// Earlier defaults. A store that is found in one of them is moved to `path`.
    pub former: Vec<PathBuf>,
    /// Where the store could be if the site named no place. Other daemons may be using these.
    pub defaults: Vec<PathBuf>,
    /// The one of `path` and `former` that is in a home directory, which other hosts may share.
    pub in_home: Option<PathBuf>,
    /// The configuration directory, by which a store in one of `defaults` is recognized later.
    pub config_directory: Option<PathBuf>,
    /// Whether that directory's files spell out `spinnery.state.dir`. Then none of its daemons uses
    /// `defaults` any more, and a store that one of them left there is moved to `path`.
    pub replaces_defaults: bool,
}

impl StoreDirectory {
    /// A store directory at `path` that has no earlier locations.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        StoreDirectory { path: path.into(), ..StoreDirectory::default() }
    }

    /// The default for `daemon`, which is `resourcemanager` or `nodemanager`. `None` means that the
    /// site's `hadoop.tmp.dir` is not a temporary directory, so that Hadoop's default beneath it is
    /// used.
    pub(crate) fn default_for(reader: &mut Reader, daemon: &str) -> Option<Self> {
        if let Some(chosen) = reader.optional(&STATE_DIRECTORY).filter(|path| !path.is_empty()) {
            let path = super::absolute_directory(reader, STATE_DIRECTORY.name, &chosen);
            // A value from the command line has no line, and a reference can differ by daemon.
            let replaces_defaults =
                reader.site().properties.get(STATE_DIRECTORY.name).is_some_and(|property| {
                    property.origin.line.is_some() && !property.value.contains("${")
                });
            return Some(Self { replaces_defaults, ..Self::at(path.join(daemon)) });
        }
        let tmp = tmp_directory(reader);
        if tmp.is_absolute() && !is_temporary(&tmp) {
            return None;
        }
        Some(Self::of_account(reader, &tmp, daemon))
    }

    /// The account's default places, for the site's `hadoop.tmp.dir` and for Hadoop's own.
    pub(crate) fn defaults_of_account(reader: &mut Reader, daemon: &str) -> Vec<PathBuf> {
        let mut places = Vec::new();
        for tmp in [tmp_directory(reader), default_tmp_directory(reader)] {
            let directory = Self::of_account(reader, &tmp, daemon);
            places.push(directory.path);
            places.extend(directory.former);
        }
        places
    }

    fn of_account(reader: &Reader, tmp: &Path, daemon: &str) -> Self {
        let environment = reader.site().environment();
        // Sites that share a host are told apart by their `hadoop.tmp.dir`, as under Hadoop.
        let subdirectory = match tmp == default_tmp_directory(reader) {
            true => PathBuf::from(daemon),
            false => Path::new("sites").join(tmp.strip_prefix("/").unwrap_or(tmp)).join(daemon),
        };
        let account = Uid::effective();
        if account.is_root() {
            return Self::at(Path::new(SYSTEM_DIRECTORY).join(subdirectory));
        }
        let home = environment.system_properties.get("user.home").map(String::as_str);
        let home = home.or(environment.variable("HOME")).unwrap_or("/");
        let in_home = Path::new(home).join(BENEATH_HOME).join(subdirectory);
        let packaged = Path::new(SYSTEM_DIRECTORY).join(daemon);
        let directory = match packaged.metadata().is_ok_and(|found| found.uid() == account.as_raw())
        {
            // The package may have been installed since the last start.
            true => Self { former: vec![in_home.clone()], ..Self::at(packaged) },
            false => Self::at(&in_home),
        };
        Self { in_home: Some(in_home), ..directory }
    }
}

/// The site's `hadoop.tmp.dir`, which may be written as a `file:` URI.
pub(super) fn tmp_directory(reader: &mut Reader) -> PathBuf {
    without_file_scheme(&reader.get(&TMP_DIR)).into()
}

fn default_tmp_directory(reader: &Reader) -> PathBuf {
    format!("/tmp/hadoop-{}", reader.site().environment().user()).into()
}

/// Whether a reboot or a cleaner may empty this directory.
pub fn is_temporary(directory: &Path) -> bool {
    TEMPORARY_DIRECTORIES.iter().any(|temporary| directory.starts_with(temporary))
}
