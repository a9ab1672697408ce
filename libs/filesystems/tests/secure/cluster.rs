//! A real HDFS in a Kerberos realm, and clients of it.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use compat_tests::hdfs::{Hdfs, Topology};
use compat_tests::java::Java;
use compat_tests::realm::{Realm, Settings};
use compat_tests::tools::output_of;
use spinnery_conf::Site;
use spinnery_filesystems::{Caller, FileSystemClient, FileSystemSettings, FileUrl};
use spinnery_protocol::security::Credentials;
use spinnery_security::kerberos::Initiator;

/// A running HDFS, and the settings of its clients.
pub struct Cluster<'a> {
    /// The directory of the realm's keytabs.
    keytabs: PathBuf,
    environment: Vec<(&'static str, OsString)>,
    java: &'a Java,
    pub keys: Settings,
    _hdfs: Hdfs,
}

impl<'a> Cluster<'a> {
    pub fn start(realm: &Realm, java: &'a Java, topology: Topology, root: &Path) -> Self {
        fs::create_dir_all(root).unwrap();
        Cluster::of(realm, java, Hdfs::start_in(Some(realm), topology, java, root).unwrap())
    }

    /// An HDFS with simple authentication, whose clients are configured for Kerberos.
    pub fn start_simple(realm: &Realm, java: &'a Java, root: &Path) -> Self {
        fs::create_dir_all(root).unwrap();
        Cluster::of(realm, java, Hdfs::start(Topology::Single, java, root).unwrap())
    }

    fn of(realm: &Realm, java: &'a Java, hdfs: Hdfs) -> Self {
        let mut keys = realm.core_settings().unwrap();
        keys.extend(realm.hdfs_settings().unwrap());
        keys.extend(hdfs.client_keys.clone());
        keys.insert("fs.defaultFS".into(), hdfs.url.clone());
        // Failures that the tests expect should come soon.
        keys.insert("dfs.client.max.block.acquire.failures".into(), "0".into());
        Cluster {
            keytabs: realm.path(""),
            environment: realm.daemon_environment(),
            java,
            keys,
            _hdfs: hdfs,
        }
    }

    /// The login from the keytab of a user, or of `rm`.
    pub fn login(&self, name: &str, proxied_user: Option<&str>) -> Caller {
        let principal = if name == "rm" { "rm/localhost" } else { name };
        let keytab = self.keytabs.join(format!("{name}.keytab"));
        Caller::Kerberos {
            initiator: Initiator::from_keytab(principal.parse().unwrap(), &keytab).unwrap(),
            proxied_user: proxied_user.map(str::to_owned),
        }
    }

    pub fn files(&self, caller: &Caller) -> FileSystemClient {
        self.files_with(caller, &[])
    }

    pub fn files_with(&self, caller: &Caller, changed_keys: &[(&str, &str)]) -> FileSystemClient {
        let site = Site::from_pairs(&self.keys).with(changed_keys.iter().copied());
        FileSystemClient::for_caller(&site.read(FileSystemSettings::read).settings, caller.clone())
    }

    /// Runs `ZoneClient.java`, which has no ticket cache.
    pub fn run_hadoops_client(&self, verb: &str, file: &Path) {
        let mut command = self.java.command(None).unwrap();
        command.envs(self.environment.clone()).args(["secure.ZoneClient", verb]).arg(file);
        command.args(self.keys.iter().map(|(key, value)| format!("{key}={value}")));
        output_of(&mut command).unwrap();
    }
}

pub fn job(credentials: &Credentials) -> Caller {
    Caller::Tokens { user: "alice".into(), credentials: Arc::new(credentials.clone()) }
}

/// Bytes that fill several packets, and do not repeat within one.
pub fn content() -> Vec<u8> {
    (0..50_001u32).flat_map(u32::to_be_bytes).collect()
}

pub fn write(files: &FileSystemClient, url: &str) -> io::Result<()> {
    let mut file = files.create(&FileUrl::parse(url), 0o644)?;
    file.write_all(&content())?;
    file.finish()
}

pub fn read(files: &FileSystemClient, url: &str, part: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    files.open_part(&FileUrl::parse(url), part)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Writes a file and reads it back. Returns its owner.
#[track_caller]
pub fn round_trip(files: &FileSystemClient, url: &str) -> String {
    write(files, url).unwrap();
    assert!(read(files, url, 0..u64::MAX).unwrap() == content());
    let owner = files.status(&FileUrl::parse(url)).unwrap().owner;
    files.delete(&FileUrl::parse(url)).unwrap();
    owner
}
