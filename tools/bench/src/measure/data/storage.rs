//! A real HDFS of one NameNode and one DataNode, which both implementations use.

use std::io;
use std::thread;

use anyhow::{Result, anyhow};
use compat_tests::hdfs::{Hdfs, Topology};
use compat_tests::java::Java;
use spinnery_conf::Site;
use spinnery_filesystems::{FileSystemClient, FileSystemSettings, FileUrl};
use tempfile::TempDir;

use crate::queues::Keys;

const SUPERUSER: &str = "hdfs";

/// A running HDFS, with the directory that holds its data.
pub struct Storage {
    hdfs: Hdfs,
    _directory: TempDir,
}

impl Storage {
    pub fn start() -> Result<Self> {
        let directory = tempfile::tempdir()?;
        let hdfs = Hdfs::start(Topology::Single, &Java::prepare()?, directory.path())?;
        Ok(Storage { hdfs, _directory: directory })
    }

    /// The keys that clients need in core-site.xml.
    pub fn client_keys(&self) -> Keys {
        let mut keys = Keys::from_iter(self.hdfs.client_keys.clone());
        keys.push(("fs.defaultFS".into(), self.hdfs.url.clone()));
        keys
    }

    pub fn url(&self, path: &str) -> FileUrl {
        FileUrl::parse(&format!("{}{path}", self.hdfs.url))
    }

    /// `host:port` of the NameNode.
    pub fn address(&self) -> &str {
        self.hdfs.url.trim_start_matches("hdfs://")
    }

    /// Does `work` as HDFS's superuser, on a thread of its own, since a task may not call
    /// [`FileSystemClient`].
    pub fn with_files<T: Send>(
        &self,
        work: impl FnOnce(&FileSystemClient) -> io::Result<T> + Send,
    ) -> Result<T> {
        let keys = self.client_keys();
        let working = || {
            let pairs = keys.iter().map(|(key, value)| (key.as_str(), value.as_str()));
            let settings = Site::from_pairs(pairs).read(FileSystemSettings::read).settings;
            work(&FileSystemClient::new(&settings, SUPERUSER))
        };
        let outcome = thread::scope(|scope| scope.spawn(working).join());
        Ok(outcome.map_err(|_| anyhow!("a call to HDFS panicked"))??)
    }
}
