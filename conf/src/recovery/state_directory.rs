//! Where a daemon keeps its store when the site names no directory for it.
//!
//! Hadoop's defaults lie beneath `hadoop.tmp.dir`, which is in /tmp unless the site moves it. Hadoop
//! can afford that because its recovery is off by default. Ours is on, so it needs a lasting place.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::Uid;

use super::STATE_DIRECTORY;
use crate::Reader;
use crate::client::TMP_DIR;

/// The packages create a subdirectory here for each daemon.
const SYSTEM_DIRECTORY: &str = "/var/lib/spinnery";
const BENEATH_HOME: &str = ".local/state/spinnery";
/// A reboot or a cleaner such as systemd-tmpfiles empties these.
const TEMPORARY_DIRECTORIES: [&str; 4] = ["/tmp", "/var/tmp", "/dev/shm", "/run"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreDirectory {
    pub path: PathBuf,
    /// Earlier defaults. A store that is found in one of them is moved to `path`.
    pub former: Vec<PathBuf>,
}

impl StoreDirectory {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        StoreDirectory { path: path.into(), former: Vec::new() }
    }

    /// The default for `daemon`, which is `resourcemanager` or `nodemanager`. `None` means that the
    /// site's `hadoop.tmp.dir` is a lasting directory, so that Hadoop's default beneath it serves.
    pub(crate) fn default_for(reader: &mut Reader, daemon: &str) -> Option<Self> {
        if let Some(chosen) = reader.optional(&STATE_DIRECTORY).filter(|path| !path.is_empty()) {
            let path = super::absolute_directory(reader, STATE_DIRECTORY.name, &chosen);
            return Some(StoreDirectory::at(path.join(daemon)));
        }
        let tmp = reader.get(&TMP_DIR);
        let tmp = Path::new(crate::files::text::without_file_scheme(&tmp));
        if tmp.is_absolute() && !is_temporary(tmp) {
            return None;
        }
        let environment = reader.site().environment();
        // Sites that share a host are told apart by their `hadoop.tmp.dir`, as under Hadoop.
        let subdirectory = match tmp == Path::new(&format!("/tmp/hadoop-{}", environment.user())) {
            true => PathBuf::from(daemon),
            false => Path::new("sites").join(tmp.strip_prefix("/").unwrap_or(tmp)).join(daemon),
        };
        let account = Uid::effective();
        if account.is_root() {
            return Some(StoreDirectory::at(Path::new(SYSTEM_DIRECTORY).join(subdirectory)));
        }
        let home = environment.system_properties.get("user.home").map(String::as_str);
        let home = home.or(environment.variable("HOME")).unwrap_or("/");
        let in_home = Path::new(home).join(BENEATH_HOME).join(subdirectory);
        let packaged = Path::new(SYSTEM_DIRECTORY).join(daemon);
        Some(match packaged.metadata().is_ok_and(|found| found.uid() == account.as_raw()) {
            // The package may have been installed since the last start.
            true => StoreDirectory { path: packaged, former: vec![in_home] },
            false => StoreDirectory::at(in_home),
        })
    }
}

/// Whether a reboot or a cleaner may empty this directory.
pub fn is_temporary(directory: &Path) -> bool {
    TEMPORARY_DIRECTORIES.iter().any(|temporary| directory.starts_with(temporary))
}
