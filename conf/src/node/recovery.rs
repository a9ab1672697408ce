//! The settings of NodeManager recovery: where the store is, and how it is hidden from jobs.

use std::path::{Path, PathBuf};

use super::health::{LOCAL_DIRS, local_directory};
use crate::Reader;
use crate::client::TMP_DIR;
use crate::files::text::without_file_scheme;
use crate::keys::keys;
use crate::recovery::{StoreDirectory, embedded_store_directories, is_temporary, written_by_site};
use crate::values::{Flag, Text};

keys! {
    "NodeManager restart", read by "the NodeManager";
    ENABLED: Flag = "yarn.nodemanager.recovery.enabled" or "true",
        "Whether containers survive the death of the NodeManager, and the next one recovers them. \
         Hadoop's default is false.";
    DIRECTORY: Text = "yarn.nodemanager.recovery.dir" or "${hadoop.tmp.dir}/yarn-nm-recovery",
        "A local directory, whose subdirectory `spinnery` is the store. The default applies only \
         if `hadoop.tmp.dir` is not a temporary directory; otherwise the store is beneath \
         `spinnery.state.dir`.";
    SUPERVISED: Flag = "yarn.nodemanager.recovery.supervised" or "false",
        "Whether containers also survive SIGTERM, because a service manager will restart the \
         NodeManager.";
    HIDES_STORES: Flag = "spinnery.nodemanager.hide-stores" or "true",
        "Whether jobs that run as the NodeManager's account get a namespace that hides the daemons' stores. Setuid programs gain no rights in it.";
}

/// Where a NodeManager stores the state that it recovers after a restart.
#[derive(Clone, Debug)]
pub struct NodeRecoverySettings {
    /// The directory that the site names. The store is `spinnery` beneath it.
    pub directory: Option<PathBuf>,
    /// The directories beneath which NodeManagers that name none have their stores. The first is
    /// the current default, and the others are those of older releases.
    pub default_directories: Vec<PathBuf>,
    /// Where the store was if the site has set `spinnery.state.dir` or `hadoop.tmp.dir` only since
    /// the last start. The NodeManagers of other sites may be using these.
    pub account_directories: Vec<PathBuf>,
    /// The configuration directory, if its files spell out the local directories. No other
    /// NodeManager of this host can then be using it.
    pub own_config_directory: Option<PathBuf>,
    /// Whether containers keep running when the NodeManager is stopped with SIGTERM.
    pub is_supervised: bool,
}

impl NodeRecoverySettings {
    /// The key of `directory`, for messages.
    pub const DIRECTORY_KEY: &str = DIRECTORY.name;

    /// Reads the settings, or returns `None` if recovery is off.
    pub(super) fn read(reader: &mut Reader) -> Option<Self> {
        let written = written_by_site(reader, &DIRECTORY);
        let is_supervised = reader.get(&SUPERVISED);
        if !reader.get(&ENABLED) {
            return None;
        }
        let directory = match written {
            Some(written) => Some(local_directory(reader, DIRECTORY.name, &written)?),
            None => None,
        };
        let warning = directory.as_deref().and_then(NodeRecoverySettings::warning_about);
        reader.warn_in_check(&[DIRECTORY.name], warning);
        Some(NodeRecoverySettings {
            directory,
            default_directories: default_directories(reader),
            account_directories: StoreDirectory::defaults_of_account(reader, "nodemanager"),
            own_config_directory: own_config_directory(reader),
            is_supervised,
        })
    }

    /// What is wrong with keeping the store in this directory, if anything.
    pub fn warning_about(directory: &Path) -> Option<String> {
        is_temporary(directory).then(|| {
            format!(
                "the NodeManager's store is in {}, which a cleaner or a reboot may empty; set {} \
                 to a directory on a persistent local disk",
                directory.display(),
                DIRECTORY.name
            )
        })
    }
}

fn default_directories(reader: &mut Reader) -> Vec<PathBuf> {
    let mut directories = Vec::new();
    if let Some(StoreDirectory { path, former, .. }) =
        StoreDirectory::default_for(reader, "nodemanager")
    {
        directories.push(path);
        directories.extend(former);
    }
    let tmp = reader.get(&TMP_DIR);
    let hadoop_default = Path::new(without_file_scheme(&tmp)).join("yarn-nm-recovery");
    directories.extend(std::path::absolute(hadoop_default));
    directories
}

fn own_config_directory(reader: &Reader) -> Option<PathBuf> {
    let site = reader.site();
    let property = site.properties.get(LOCAL_DIRS.name)?;
    // A value from the command line has no line, and a reference can differ from start to start.
    if property.origin.line.is_none() || property.value.contains("${") {
        return None;
    }
    site.directory().map(Path::to_owned)
}

/// The store directories on this host that the configuration names. Returns `None` if the site has
/// turned hiding off.
pub(super) fn hidden_stores(
    reader: &mut Reader,
    restart: Option<&NodeRecoverySettings>,
) -> Option<Vec<PathBuf>> {
    if !reader.get(&HIDES_STORES) {
        return None;
    }
    let mut directories = embedded_store_directories(reader.site());
    directories.extend(restart.into_iter().flat_map(|restart| restart.default_directories.clone()));
    Some(directories)
}
