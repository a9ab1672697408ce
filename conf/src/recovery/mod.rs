//! The settings of ResourceManager recovery: where its state is stored, and how it fails over.

pub(crate) mod failover;
mod state_directory;
pub(crate) mod zookeeper;

use std::path::{Path, PathBuf};

pub use failover::{Election, Failover, Member};
use spinnery_records::ApplicationId;
pub use state_directory::{StoreDirectory, is_temporary};
pub use zookeeper::{
    KerberosSource, ZooKeeperAcl, ZooKeeperKerberos, ZooKeeperSasl, ZooKeeperSettings, ZooKeeperTls,
};

use crate::client::TMP_DIR;
use crate::files::text::without_file_scheme;
use crate::keys::{Key, keys};
use crate::values::{Count, Flag, Text};
use crate::{Daemon, Loaded, Reader, Site, quoted};

keys! {
    "Recovery", read by "the ResourceManager";
    ENABLED: Flag = "yarn.resourcemanager.recovery.enabled" or "true",
        "Whether applications, keys, labels and ledgers are stored. Hadoop's default is false.";
    STORE_CLASS: Text = "yarn.resourcemanager.store.class"
        or "org.apache.hadoop.yarn.server.resourcemanager.recovery.FileSystemRMStateStore",
        "`FileSystemRMStateStore` and `LeveldbRMStateStore` mean the embedded store, and `ZKRMStateStore` ZooKeeper.";
    STATE_DIRECTORY: Text = "spinnery.state.dir",
        "The parent of the stores `resourcemanager` and `nodemanager`, unless another key places \
         them. If unset, it is `/var/lib/spinnery` for root and the packages' account, and \
         `~/.local/state/spinnery` for others.";
    DIRECTORY: Text = "spinnery.resourcemanager.store.dir",
        "The embedded store's directory. It overrides `fs.state-store.uri` and \
         `leveldb-state-store.path`.";
    FILE_SYSTEM_URI: Text = "yarn.resourcemanager.fs.state-store.uri"
        or "${hadoop.tmp.dir}/yarn/system/rmstore",
        "For `FileSystemRMStateStore`: a local directory, whose subdirectory `spinnery` is the \
         store. The default applies only if `hadoop.tmp.dir` is not a temporary directory.";
    LEVELDB_PATH: Text = "yarn.resourcemanager.leveldb-state-store.path"
        or "${hadoop.tmp.dir}/yarn/system/rmstore",
        "Like `fs.state-store.uri`, for `LeveldbRMStateStore`.";
    MAX_STORED: Count = "yarn.resourcemanager.state-store.max-completed-applications",
        "How many completed applications stay readable by id. If unset, or set to the text of \
         Hadoop's default: 100,000 on disk, and 10,000 in ZooKeeper.";
    FIRST_EPOCH: Count = "yarn.resourcemanager.epoch" or "0",
        "The lowest epoch in container ids. The stored epoch rises with each start.";
    FAIL_FAST: Flag = "yarn.fail-fast" or "false",
        "The default of `yarn.resourcemanager.fail-fast`.";
    STOPS_ON_FAILURE: Flag = "yarn.resourcemanager.fail-fast" or "${yarn.fail-fast}",
        "Whether the daemon exits when its store cannot be written, instead of only refusing new \
         work.";
    APPLICATION_FAIL_FAST: Flag = "yarn.scheduler.capacity.application.fail-fast" or "false",
        "Whether a recovered application whose queue no longer exists stops start-up, instead of \
         being killed.";
}

const STORE_PACKAGE: &str = "org.apache.hadoop.yarn.server.resourcemanager.recovery.";
const DAEMON: &str = "resourcemanager";
const BENEATH_TMP: &str = "yarn/system/rmstore/spinnery";
const REMEDY: &str =
    "set spinnery.resourcemanager.store.dir to a directory on a persistent local disk";
const MAX_STORED_ON_DISK: u32 = 100_000;
/// Lower than on disk, because ZooKeeper holds everything in memory.
const MAX_STORED_IN_ZOOKEEPER: u32 = 10_000;
/// A container's id has 23 bits for its epoch, and later starts need some of them.
const MAX_FIRST_EPOCH: u32 = 1 << 22;

/// The ResourceManager's store and high-availability settings.
#[derive(Clone, Debug)]
pub struct RecoverySettings {
    pub store: StoreKind,
    /// Set if the store or failover needs it.
    pub zookeeper: Option<ZooKeeperSettings>,
    /// `None` without high availability.
    pub failover: Option<Failover>,
    /// How many completed applications the store keeps.
    pub max_stored_completed: u64,
    /// The lowest epoch in container ids.
    pub first_epoch: u32,
    /// Whether the daemon exits when its store cannot be written.
    pub stops_on_failure: bool,
    /// Whether a recovered application whose queue no longer exists stops start-up. Otherwise it is
    /// killed.
    pub fails_fast_on_recovery: bool,
}

/// Where the ResourceManager stores its state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StoreKind {
    /// Nothing is stored.
    None,
    /// The embedded store, on a local disk.
    Directory(StoreDirectory),
    ZooKeeper,
}

impl RecoverySettings {
    /// Reads only these settings, so that a mistake elsewhere does not prevent a restore.
    pub fn load(site: &Site) -> Loaded<Self> {
        site.clone().for_daemon(Daemon::ResourceManager).read(RecoverySettings::read)
    }

    /// Reads the settings. Call it after the queues are read, since one key belongs in
    /// capacity-scheduler.xml.
    pub(crate) fn read(reader: &mut Reader) -> Self {
        let failover = Failover::read(reader);
        let store = read_store(reader, failover.is_some());
        let is_in_zookeeper = store == StoreKind::ZooKeeper;
        let first_epoch = reader.get(&FIRST_EPOCH);
        if first_epoch > MAX_FIRST_EPOCH {
            reader.error(FIRST_EPOCH.name, format!("may be at most {MAX_FIRST_EPOCH}"));
        }
        // Hadoop's default, written out, is its in-memory limit of 1,000 and not the site's choice.
        let is_chosen = !reader.site().is_set_to_hadoop_default(MAX_STORED.name);
        let default_limit =
            if is_in_zookeeper { MAX_STORED_IN_ZOOKEEPER } else { MAX_STORED_ON_DISK };
        let max_stored = match reader.optional(&MAX_STORED) {
            Some(limit) if is_chosen => limit,
            _ => default_limit,
        };
        RecoverySettings {
            zookeeper: (is_in_zookeeper || failover.is_some())
                .then(|| ZooKeeperSettings::read(reader)),
            store,
            failover,
            max_stored_completed: max_stored.into(),
            first_epoch,
            stops_on_failure: reader.get(&STOPS_ON_FAILURE),
            fails_fast_on_recovery: reader.get(&APPLICATION_FAIL_FAST),
        }
    }

    /// Checks that the store takes a submission whose context has this many bytes. The error is
    /// the message for its sender, and starts as Hadoop's does.
    pub fn check_submission_size(&self, id: ApplicationId, bytes: u64) -> Result<(), String> {
        let Some(zookeeper) = &self.zookeeper else { return Ok(()) };
        let limit = zookeeper.max_submission_bytes;
        if self.store != StoreKind::ZooKeeper || bytes <= limit {
            return Ok(());
        }
        Err(format!(
            "Application {id} exceeds the maximum allowed size for application data. See {}. The \
             submission has {bytes} bytes, and the limit is {limit}",
            zookeeper::MAX_ZNODE_BYTES.name
        ))
    }
}

fn read_store(reader: &mut Reader, is_highly_available: bool) -> StoreKind {
    if !reader.get(&ENABLED) {
        return StoreKind::None;
    }
    let class = reader.get(&STORE_CLASS);
    match class.strip_prefix(STORE_PACKAGE).unwrap_or_default() {
        "ZKRMStateStore" => StoreKind::ZooKeeper,
        "NullRMStateStore" | "MemoryRMStateStore" => StoreKind::None,
        "FileSystemRMStateStore" | "LeveldbRMStateStore" if is_highly_available => {
            let key =
                if reader.is_set(STORE_CLASS.name) { STORE_CLASS.name } else { failover::KEY };
            let message = format!(
                "high availability cannot use a store on one machine's disk, which the standby \
                 could not read; set {} to {STORE_PACKAGE}ZKRMStateStore",
                STORE_CLASS.name
            );
            reader.error(key, message);
            StoreKind::None
        }
        name @ ("FileSystemRMStateStore" | "LeveldbRMStateStore") => {
            StoreKind::Directory(read_directory(reader, name == "LeveldbRMStateStore"))
        }
        _ => {
            let message = format!(
                "{} is not a store that Spinnery has; remove the key for the embedded store, or \
                 write {STORE_PACKAGE}ZKRMStateStore",
                quoted(&class)
            );
            reader.error(STORE_CLASS.name, message);
            StoreKind::None
        }
    }
}

fn read_directory(reader: &mut Reader, is_leveldb: bool) -> StoreDirectory {
    let hadoop_key = if is_leveldb { &LEVELDB_PATH } else { &FILE_SYSTEM_URI };
    let default_is_local = is_leveldb
        || reader.site().look_up("fs.defaultFS").is_none_or(|uri| uri.starts_with("file:"));
    let written = written_by_site(reader, hadoop_key);
    let local = written.as_deref().and_then(|uri| local_path(uri, default_is_local));
    let remote = if local.is_none() { written } else { None };
    let beneath_tmp = state_directory::tmp_directory(reader).join(BENEATH_TMP);
    // Version 0.1.0 took a `file:` URI for a path relative to the working directory.
    let mut earlier = vec![Path::new(&reader.get(&TMP_DIR)).join(BENEATH_TMP), beneath_tmp.clone()];
    earlier.dedup();
    let mut defaults = StoreDirectory::defaults_of_account(reader, DAEMON);
    defaults.extend(earlier.clone());
    defaults.sort();
    defaults.dedup();

    let own = reader.optional(&DIRECTORY).filter(|path| !path.is_empty());
    let (mut directory, key) = match (own, local) {
        (Some(own), _) => {
            // Version 0.1.0 used those directories when the configured store was remote.
            let former = if remote.is_some() { earlier } else { Vec::new() };
            (StoreDirectory { former, ..StoreDirectory::at(own) }, DIRECTORY.name)
        }
        (None, Some(local)) => (StoreDirectory::at(local.join("spinnery")), hadoop_key.name),
        (None, None) => {
            if let Some(uri) = remote {
                let message = format!(
                    "{} is not on a local disk, and Spinnery keeps no store on other file systems. \
                     To keep it on this machine, {REMEDY}; to have it outlast the machine, set {} \
                     to {STORE_PACKAGE}ZKRMStateStore",
                    quoted(&uri),
                    STORE_CLASS.name
                );
                reader.error(hadoop_key.name, message);
            }
            let (mut directory, key) = match StoreDirectory::default_for(reader, DAEMON) {
                Some(directory) => (directory, STATE_DIRECTORY.name),
                None => (StoreDirectory::at(beneath_tmp), TMP_DIR.name),
            };
            earlier.retain(|place| *place != directory.path);
            directory.former.extend(earlier);
            (directory, key)
        }
    };
    directory.defaults = defaults;
    directory.config_directory =
        reader.site().directory().and_then(|path| std::path::absolute(path).ok());
    reader.warn_in_check(&[key], warning_about(&directory.path));
    directory
}

/// Where this site's embedded store is, or was under an earlier default. It reports no problems,
/// since its caller is the NodeManager, which hides these directories from containers.
pub fn embedded_store_directories(site: &Site) -> Vec<PathBuf> {
    let site = site.clone().for_daemon(Daemon::ResourceManager);
    match site.read(|reader| read_store(reader, false)).settings {
        StoreKind::Directory(directory) => [vec![directory.path], directory.former].concat(),
        StoreKind::None | StoreKind::ZooKeeper => Vec::new(),
    }
}

/// The key's value, unless it is only Hadoop's default written out, as generated sites have it.
pub(crate) fn written_by_site(reader: &mut Reader, key: &Key<Text>) -> Option<String> {
    let value = reader.optional(key).filter(|value| !value.is_empty())?;
    let written = reader.site().properties.get(key.name)?.value.trim();
    (Some(written) != key.default).then_some(value)
}

fn absolute_directory(reader: &mut Reader, key: &str, written: &str) -> PathBuf {
    let path = without_file_scheme(written);
    if !path.starts_with('/') || path.contains("${") {
        let message = "is not a local directory; write an absolute path, with every ${...} defined";
        reader.error(key, format!("{} {message}", quoted(written)));
    }
    path.into()
}

/// What is wrong with keeping the store in this directory, if anything.
pub fn warning_about(directory: &Path) -> Option<String> {
    let shown = directory.display();
    is_temporary(directory).then(|| {
        format!("the ResourceManager's store is in {shown}, which a reboot may empty; {REMEDY}")
    })
}

fn local_path(uri: &str, default_is_local: bool) -> Option<PathBuf> {
    match without_file_scheme(uri) {
        path if path != uri => Some(path.into()),
        _ => (default_is_local && !uri.contains("://")).then(|| uri.into()),
    }
}
