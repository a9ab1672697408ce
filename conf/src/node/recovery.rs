//! Where a NodeManager keeps what it takes back after a restart.

use std::path::{Path, PathBuf};

use super::health::local_folder;
use crate::Reader;
use crate::keys::keys;
use crate::values::{Flag, Text};

keys! {
    "NodeManager restart", read by "the NodeManager";
    ENABLED: Flag = "yarn.nodemanager.recovery.enabled" or "true",
        "Whether containers outlive a NodeManager that dies, and the next one takes them back. Hadoop's default is false.";
    FOLDER: Text = "yarn.nodemanager.recovery.dir" or "${hadoop.tmp.dir}/yarn-nm-recovery",
        "A local folder. The store is `spinnery` beneath it.";
    SUPERVISED: Flag = "yarn.nodemanager.recovery.supervised" or "false",
        "Whether containers also outlive SIGTERM, since something will start the NodeManager again.";
}

#[derive(Clone, Debug)]
pub struct RestartSettings {
    /// The store is beneath it.
    pub folder: PathBuf,
    /// The site names no folder, so other NodeManagers of this host may have the same.
    pub is_default_folder: bool,
    pub is_supervised: bool,
}

impl RestartSettings {
    pub const FOLDER_KEY: &str = FOLDER.name;

    /// None where recovery is off.
    pub(super) fn read(reader: &mut Reader) -> Option<Self> {
        let (name, is_supervised) = (reader.get(&FOLDER), reader.get(&SUPERVISED));
        if !reader.get(&ENABLED) {
            return None;
        }
        let folder = local_folder(reader, FOLDER.name, &name)?;
        reader.foretell(&[FOLDER.name, ENABLED.name], RestartSettings::warning_about(&folder));
        let is_default_folder = !reader.is_set(FOLDER.name);
        Some(RestartSettings { folder, is_default_folder, is_supervised })
    }

    /// What is wrong with keeping the store in this folder, if anything.
    pub fn warning_about(folder: &Path) -> Option<String> {
        folder.starts_with("/tmp").then(|| {
            format!(
                "the NodeManager's store is in {}, which a cleaner or a reboot may empty; set {} \
                 to a folder on a lasting local disk",
                folder.display(),
                FOLDER.name
            )
        })
    }
}
