//! Resolves URLs to file systems, as core-site.xml and hdfs-site.xml configure them.

mod hdfs;
mod kms;
mod mounts;
pub(crate) mod renewal;
mod security;
mod trusted;
mod url;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::hdfs::{HdfsSettings, NameNodes, NameService, ReplacementPolicy};
pub use self::kms::{KmsSettings, KmsUrl};
use self::mounts::MountTable;
pub use self::renewal::{RenewalSettings, SystemCredentialSettings};
pub use self::security::HdfsSecurity;
pub use self::trusted::TrustedServices;
pub use self::url::FileUrl;
use crate::Reader;
use crate::keys::keys;
use crate::values::{Bytes, Count, Flag, HostPort, Int, List, Millis, Positive, Seconds, Text};

const DEFAULT_PORT: u16 = 8020;
type NameNodeAddress = HostPort<DEFAULT_PORT>;

keys! {
    "File systems",
    read by "the NodeManager, and under Kerberos the ResourceManager, also from hdfs-site.xml";
    DEFAULT_FILE_SYSTEM: Text = "fs.defaultFS" or "file:///",
        "The file system of paths that have no scheme.";
    NAME_SERVICES: List = "dfs.nameservices",
        "The name services that jobs' own HDFS clients know.";
    NAME_NODES: List = "dfs.ha.namenodes.<service>", "The ids of a name service's NameNodes.";
    RPC_ADDRESS: Text = "dfs.namenode.rpc-address.<service>.<id>",
        "The RPC address of one NameNode of a name service.";
    PROVIDER: Text = "dfs.client.failover.proxy.provider.<service>",
        "With `IPFailoverProxyProvider`, the service's name is a host. With any other class, the \
         client looks for the active NameNode.";
    EXPANDS_HOSTS: Flag = "dfs.client.failover.resolve-needed.<service>" or "false",
        "Whether a NameNode's host stands for all its addresses in the DNS.";
    FAILOVERS: Count = "dfs.client.failover.max.attempts" or "15",
        "The client gives up on a name service that has no active NameNode after the sum of this \
         many failover pauses.";
    FIRST_FAILOVER_PAUSE: Millis = "dfs.client.failover.sleep.base.millis" or "500",
        "The first failover pause; each later one is twice as long. Each NameNode is still asked \
         at least once a second.";
    LONGEST_FAILOVER_PAUSE: Millis = "dfs.client.failover.sleep.max.millis" or "15000",
        "The longest failover pause.";
    CONNECT_RETRIES: Count = "ipc.client.connect.max.retries" or "10",
        "How often the connection to a single NameNode is retried.";
    CONNECT_PAUSE: Millis = "ipc.client.connect.retry.interval" or "1000",
        "The pause before each retry of that connection.";
    CALL_TIMEOUT: Int = "ipc.client.rpc-timeout.ms" or "120000",
        "How many milliseconds one call to the NameNodes may take, with its retries. 0 means the \
         default, not forever.";
    SOCKET_TIMEOUT: Millis = "dfs.client.socket-timeout" or "60000",
        "How long a DataNode may be silent before another is used. 0 means the default, not \
         forever.";
    READ_RETRIES: Count = "dfs.client.max.block.acquire.failures" or "3",
        "How often a block is looked up again when none of its DataNodes delivers it.";
    READ_PAUSE: Millis = "dfs.client.retry.window.base" or "3000",
        "The pause before a block is looked up again.";
    WRITE_RETRIES: Count = "dfs.client.block.write.retries" or "3",
        "How often a new block is given other DataNodes when one of its own fails at the start.";
    BY_HOSTNAME: Flag = "dfs.client.use.datanode.hostname" or "false",
        "Whether DataNodes are called by name instead of by address.";
    REPLICATION: Positive = "dfs.replication",
        "The replication factor of new files. If unset, the NameNode decides.";
    BLOCK_SIZE: Bytes = "dfs.blocksize",
        "The block size of new files. If unset, the NameNode decides.";
    REPLACE: Flag = "dfs.client.block.write.replace-datanode-on-failure.enable" or "true",
        "Whether a DataNode that fails during a write may be replaced.";
    REPLACE_POLICY: Text = "dfs.client.block.write.replace-datanode-on-failure.policy" or "DEFAULT",
        "When such a DataNode is replaced: `ALWAYS`, `NEVER`, or `DEFAULT` for when half the \
         replicas are lost.";
    REPLACE_BEST_EFFORT: Flag = "dfs.client.block.write.replace-datanode-on-failure.best-effort"
        or "false",
        "Whether a write continues if no replacement is found.";
    REPLACE_MIN_REPLICAS: Count = "dfs.client.block.write.replace-datanode-on-failure.min-replication"
        or "0",
        "If above 0, a write also continues without a replacement while this many DataNodes are \
         left.";
    PRINCIPAL: Text = "dfs.namenode.kerberos.principal",
        "The principal that a NameNode must have. `_HOST` stands for its host. If none of these \
         keys is set, a NameNode that the site names may have any.";
    SERVICE_PRINCIPAL: Text = "dfs.namenode.kerberos.principal.<service>",
        "The same for one name service, or with `.ID` after that for one of its NameNodes.";
    PRINCIPAL_PATTERN: Text = "dfs.namenode.kerberos.principal.pattern",
        "A glob. If set, any NameNode whose principal matches it is accepted.";
    TRANSFER_PROTECTION: List = "dfs.data.transfer.protection",
        "Under Kerberos, what connections to DataNodes on ports above 1023 may choose from: \
         `authentication`, `integrity` and `privacy`.";
    FALLS_BACK: Flag = "ipc.client.fallback-to-simple-auth-allowed" or "false",
        "Whether an HDFS with simple authentication may be used under Kerberos.";
    USE_IP: Flag = "hadoop.security.token.service.use_ip" or "true",
        "Whether a new token names its server by address, instead of by host name.";
    KEY_PROVIDER: Text = "hadoop.security.key.provider.path",
        "The KMS of encryption zones, such as `kms://https@host1;host2:9600/kms`, if the NameNode \
         names none. Other kinds of provider are unsupported.";
    OLD_KEY_PROVIDER: Text = "dfs.encryption.key.provider.uri", "That key's older name.";
    IGNORES_NAME_NODES_PROVIDER: Flag = "dfs.client.ignore.namenode.default.kms.uri" or "false",
        "Whether the KMS that the NameNode names is ignored.";
    TRUSTED_SERVICES: List = "spinnery.security.trusted-services",
        "Other clusters' NameNodes (`host:port`) and KMSs (`kms://https@host:9600/kms`) that get \
         the same trust as those in the site's files. No other KMS is sent a Kerberos ticket. Any \
         other NameNode must offer `integrity` or `privacy`, and its tokens are not cancelled.";
    KMS_TIMEOUT: Seconds = "hadoop.security.kms.client.timeout" or "60",
        "How long a KMS host may take before the next is tried. 0 means the default, not forever.";
    LINK: FileUrl = "fs.viewfs.mounttable.<table>.link.<path>",
        "The target of the mount point `viewfs://TABLE/PATH`.";
    FALLBACK: FileUrl = "fs.viewfs.mounttable.<table>.linkFallback",
        "The target of all paths that no mount point covers.";
    ROOT_LINK: FileUrl = "fs.viewfs.mounttable.<table>.linkMergeSlash",
        "The target of the table's root.";
    DEFAULT_TABLE: Text = "fs.viewfs.mounttable.default.name.key" or "default",
        "The mount table for `viewfs:` URLs that name none.";
    HDFS_CLASS: Text = "fs.hdfs.impl",
        "With `ViewFileSystemOverloadScheme` or `ViewDistributedFileSystem`, `hdfs://TABLE` has mount points too.";
}

/// Everything that is needed to reach a file. Helper processes get a copy, so that they read no
/// configuration.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileSystemSettings {
    default: FileUrl,
    mount_tables: BTreeMap<String, MountTable>,
    default_table: String,
    hdfs_has_mounts: bool,
    pub hdfs: HdfsSettings,
    pub kms: KmsSettings,
    pub trusted: TrustedServices,
}

/// A file's file system and absolute path, after mount points have been followed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Local(String),
    Hdfs(NameNodes, String),
}

impl FileSystemSettings {
    /// Reads the settings, after adding hdfs-site.xml to the files of `reader`.
    pub fn read(reader: &mut Reader) -> Self {
        reader.add_file("hdfs-site.xml");
        // The two old spellings that `FileSystem.fixName` knows.
        let default = match reader.get(&DEFAULT_FILE_SYSTEM).as_str() {
            "local" => FileUrl::parse("file:///"),
            address if !address.contains('/') => FileUrl::new("hdfs", address, "/"),
            url => FileUrl::parse(url),
        };
        let mut settings = FileSystemSettings {
            default,
            mount_tables: MountTable::read_all(reader),
            default_table: reader.get(&DEFAULT_TABLE),
            hdfs_has_mounts: reader.get(&HDFS_CLASS).contains(".View"),
            hdfs: HdfsSettings::read(reader),
            kms: KmsSettings::read(reader),
            trusted: TrustedServices::default(),
        };
        if settings.hdfs.security.uses_kerberos {
            settings.trusted = TrustedServices::read(reader, &settings);
        }
        let root = settings.qualify(&FileUrl::parse("/"));
        let usable = match settings.mount_table(&root) {
            Ok(Some(_)) => Ok(()),
            _ => settings.locate(&root).map(drop),
        };
        if let Err(why) = usable {
            let message = format!("cannot hold containers' files or logs: {why}");
            reader.warn(DEFAULT_FILE_SYSTEM.name, message);
        }
        settings
    }

    /// Fills in a missing scheme or authority from the default file system.
    pub fn qualify(&self, url: &FileUrl) -> FileUrl {
        let is_default = url.scheme.is_empty() || url.scheme == self.default.scheme;
        let scheme = if is_default { &self.default.scheme } else { &url.scheme };
        let named = if is_default && url.authority.is_empty() { &self.default } else { url };
        FileUrl::new(scheme, &named.authority, &url.path)
    }

    /// The file's own URL: qualified, and with any mount point followed.
    pub fn resolve(&self, url: &FileUrl) -> Result<FileUrl, String> {
        let url = self.qualify(url);
        if !url.path.starts_with('/') {
            return Err("its path is not absolute".to_owned());
        }
        match self.mount_table(&url)? {
            Some(table) => Ok(self.qualify(&table.follow(&url.path)?)),
            None => Ok(url),
        }
    }

    /// Where a URL leads, or why it cannot be used. No server is contacted.
    pub fn locate(&self, url: &FileUrl) -> Result<Location, String> {
        let url = self.resolve(url)?;
        match url.scheme.as_str() {
            "file" => Ok(Location::Local(url.path)),
            "hdfs" => Ok(Location::Hdfs(self.hdfs.name_nodes(&url)?, url.path)),
            other => Err(format!(
                "No FileSystem for scheme {other:?}. Spinnery knows file:, hdfs: and viewfs:"
            )),
        }
    }

    /// The NameNodes of each HDFS that the URL's file system consists of. A mount table may have
    /// several, and any other kind of file system has none.
    pub fn name_nodes_under(&self, url: &FileUrl) -> Result<BTreeSet<NameNodes>, String> {
        let url = self.qualify(url);
        let targets = match self.mount_table(&url)? {
            Some(table) => table.targets().map(|target| self.qualify(target)).collect(),
            None => vec![url],
        };
        let on_hdfs = targets.iter().filter(|target| target.scheme == "hdfs");
        on_hdfs.map(|target| self.hdfs.name_nodes(target)).collect()
    }

    fn mount_table(&self, url: &FileUrl) -> Result<Option<&MountTable>, String> {
        let name = if url.authority.is_empty() { &self.default_table } else { url.host() };
        let table = self.mount_tables.get(name);
        match url.scheme.as_str() {
            "viewfs" if table.is_none() => Err(format!(
                "Empty Mount table in config for viewfs://{name}/; set {}",
                LINK.name_for(&[name, "/PATH"])
            )),
            "viewfs" => Ok(table),
            "hdfs" if self.hdfs_has_mounts => Ok(table),
            _ => Ok(None),
        }
    }
}
