//! Files on the local disk, on HDFS and behind `viewfs://`, through one interface.
//!
//! Every call blocks, so none may run on an async task. A call to HDFS ends in bounded time.
//! Errors name the operation and the URL, and have the kind that a local file would give.
//! [`io::ErrorKind::Unsupported`] means that no retry can succeed until the site's configuration
//! changes, and [`is_credential_failure`] that none can until the caller has other tokens.

mod caller;
mod hdfs;
mod kms;
mod local;
pub mod tokens;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::rc::Rc;

pub use spinnery_conf::file_systems::{FileSystemSettings, FileUrl};
use spinnery_conf::file_systems::{Location, NameNodes};
use spinnery_protocol::security::Credentials;
use spinnery_protocol::wire::Token;
use tokio::runtime::{Builder, Runtime};

use crate::caller::reworded;
pub use crate::caller::{Caller, is_credential_failure};
use crate::hdfs::Hdfs;
use crate::kms::Kms;
use crate::local::LocalFileSystem;

/// The metadata of a file or directory, like Hadoop's `FileStatus`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileStatus {
    /// The last part of its path.
    pub name: String,
    pub is_directory: bool,
    pub bytes: u64,
    /// The modification time, in milliseconds since 1970.
    pub modified_ms: i64,
    /// Permissions, with the sticky bit.
    pub mode: u32,
    pub owner: String,
    pub group: String,
}

/// A file that is being written. Small writes are slow, so buffer them.
pub trait NewFile: Write {
    /// Returns once all of it is stored. Without this, the file may lack its end.
    fn finish(self: Box<Self>) -> io::Result<()>;
}

/// The operations of one file system, which take absolute paths.
trait FileSystem {
    fn status(&self, path: &str) -> io::Result<FileStatus>;
    fn list(
        &self,
        path: &str,
        visit: &mut dyn FnMut(FileStatus) -> io::Result<()>,
    ) -> io::Result<()>;
    fn open(self: Rc<Self>, path: &str, part: Range<u64>) -> io::Result<Box<dyn Read>>;
    fn create(self: Rc<Self>, path: &str, mode: u32) -> io::Result<Box<dyn NewFile>>;
    fn create_directories(&self, path: &str, mode: u32) -> io::Result<()>;
    fn set_mode(&self, path: &str, mode: u32) -> io::Result<()>;
    fn set_owner(&self, path: &str, user: Option<&str>, group: Option<&str>) -> io::Result<()>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn delete(&self, path: &str) -> io::Result<bool>;
}

/// A client of all the configured file systems, acting as one user. It resolves each URL, including
/// viewfs mounts, to the file system that holds it.
pub struct FileSystemClient {
    settings: FileSystemSettings,
    caller: Caller,
    /// The file systems used so far, by their NameNodes. The key `None` is the local file system.
    file_systems: RefCell<BTreeMap<Option<NameNodes>, Rc<dyn FileSystem>>>,
}

impl FileSystemClient {
    /// Creates a client that calls HDFS as `user`. Local files are accessed with this process's own
    /// permissions.
    pub fn new(settings: &FileSystemSettings, user: &str) -> Self {
        FileSystemClient::for_caller(settings, Caller::User(user.to_owned()))
    }

    /// Like [`FileSystemClient::new`], for a caller who may have a Kerberos login or tokens.
    pub fn for_caller(settings: &FileSystemSettings, caller: Caller) -> Self {
        FileSystemClient { settings: settings.clone(), caller, file_systems: RefCell::default() }
    }

    /// Fails with [`io::ErrorKind::NotFound`] if the path does not exist.
    pub fn status(&self, url: &FileUrl) -> io::Result<FileStatus> {
        self.with_file_system(url, "read", |file_system, path| file_system.status(path))
    }

    /// A directory's entries, sorted by name.
    pub fn list(&self, url: &FileUrl) -> io::Result<Vec<FileStatus>> {
        let mut entries = Vec::new();
        self.visit(url, |entry| {
            entries.push(entry);
            Ok(())
        })?;
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    /// Like [`FileSystemClient::list`], but unsorted and streamed, for a directory that may be
    /// too large for memory.
    pub fn visit(
        &self,
        url: &FileUrl,
        mut visit: impl FnMut(FileStatus) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut failure = None;
        let mut recording =
            |entry| visit(entry).map_err(|error| failure.insert(error).kind().into());
        let listed = self.with_file_system(url, "list", |file_system, path| {
            file_system.list(path, &mut recording)
        });
        failure.map_or(listed, Err)
    }

    /// Opens a file for reading. An HDFS file that is being written is read as far as it was
    /// flushed.
    pub fn open(&self, url: &FileUrl) -> io::Result<Box<dyn Read>> {
        self.open_part(url, 0..u64::MAX)
    }

    /// Opens a range of a file for reading. The range is cut short at the file's end.
    pub fn open_part(&self, url: &FileUrl, part: Range<u64>) -> io::Result<Box<dyn Read>> {
        self.with_file_system(url, "read", |file_system, path| file_system.open(path, part))
    }

    /// Creates a file in an existing directory, replacing any file of that name. No umask applies.
    pub fn create(&self, url: &FileUrl, mode: u32) -> io::Result<Box<dyn NewFile>> {
        self.with_file_system(url, "create", |file_system, path| file_system.create(path, mode))
    }

    /// Creates the directory and its missing parents, each with `mode`. No umask applies.
    pub fn create_directories(&self, url: &FileUrl, mode: u32) -> io::Result<()> {
        self.with_file_system(url, "create the directory", |file_system, path| {
            file_system.create_directories(path, mode)
        })
    }

    pub fn set_mode(&self, url: &FileUrl, mode: u32) -> io::Result<()> {
        self.with_file_system(url, "set the permissions of", |file_system, path| {
            file_system.set_mode(path, mode)
        })
    }

    /// Changes the owner and the group. `None` leaves either as it is.
    pub fn set_owner(
        &self,
        url: &FileUrl,
        user: Option<&str>,
        group: Option<&str>,
    ) -> io::Result<()> {
        self.with_file_system(url, "set the owner of", |file_system, path| {
            file_system.set_owner(path, user, group)
        })
    }

    /// Renames atomically within one file system, replacing any file at `to`.
    pub fn rename(&self, from: &FileUrl, to: &FileUrl) -> io::Result<()> {
        self.with_file_system(from, "rename", |file_system, from| match self.resolve(to)? {
            (other, to) if Rc::ptr_eq(&file_system, &other) => file_system.rename(from, &to),
            _ => {
                let message = format!("{to} is on another file system");
                Err(io::Error::new(io::ErrorKind::CrossesDevices, message))
            }
        })
    }

    /// Deletes a file, or a directory with its contents. Returns whether it existed.
    pub fn delete(&self, url: &FileUrl) -> io::Result<bool> {
        self.with_file_system(url, "delete", |file_system, path| file_system.delete(path))
    }

    /// Fetches the delegation tokens of the URL's file system and of its KMS, as Hadoop's
    /// `addDelegationTokens`. A mount table needs a token for each HDFS in it.
    pub fn delegation_tokens(&self, url: &FileUrl, renewer: &str) -> io::Result<Credentials> {
        let mut credentials = Credentials::default();
        self.add_delegation_tokens(url, renewer, &mut credentials)?;
        Ok(credentials)
    }

    /// Like [`FileSystemClient::delegation_tokens`], but fetches only those that `credentials`
    /// lacks.
    pub fn add_delegation_tokens(
        &self,
        url: &FileUrl,
        renewer: &str,
        credentials: &mut Credentials,
    ) -> io::Result<()> {
        let mut add = || {
            for name_nodes in self.settings.name_nodes_under(url).map_err(unsupported)? {
                self.hdfs(&name_nodes)?.add_delegation_tokens(renewer, credentials)?;
            }
            Ok(())
        };
        add().map_err(|error: io::Error| {
            let url = self.settings.qualify(url);
            reworded(&error, format!("cannot get a delegation token for {url}: {error}"))
        })
    }

    /// Renews a token of HDFS or of a KMS. Returns its expiry, in milliseconds since 1970.
    pub fn renew_token(&self, token: &Token) -> io::Result<i64> {
        match token.kind() {
            tokens::KMS_KIND => self.kms_of(token)?.renew_token(token),
            _ => self.hdfs_of(token)?.renew_token(token),
        }
    }

    /// Cancels a token of HDFS or of a KMS.
    pub fn cancel_token(&self, token: &Token) -> io::Result<()> {
        match token.kind() {
            tokens::KMS_KIND => self.kms_of(token)?.cancel_token(token),
            _ => self.hdfs_of(token)?.cancel_token(token),
        }
    }

    fn hdfs_of(&self, token: &Token) -> io::Result<Hdfs> {
        self.hdfs(&self.settings.hdfs.name_nodes_of_token(token.service()).map_err(unsupported)?)
    }

    /// The KMS of a token, if the site or its default file system names it.
    fn kms_of(&self, token: &Token) -> io::Result<Kms<'_>> {
        let kms = Kms::of_token(&self.settings.kms, token, &self.caller)?;
        if self.settings.trusted.has_kms(kms.url()) {
            return Ok(kms);
        }
        for name_nodes in self.settings.name_nodes_under(&FileUrl::parse("/")).unwrap_or_default() {
            if self.hdfs(&name_nodes)?.has_kms(kms.url())? {
                return Ok(kms);
            }
        }
        Err(kms.not_trusted())
    }

    fn hdfs(&self, name_nodes: &NameNodes) -> io::Result<Hdfs> {
        Hdfs::new(&self.settings, name_nodes, &self.caller)
    }

    /// Runs `act` on the URL's file system and path, and adds the operation and the URL to any
    /// error.
    fn with_file_system<T>(
        &self,
        url: &FileUrl,
        operation: &str,
        act: impl FnOnce(Rc<dyn FileSystem>, &str) -> io::Result<T>,
    ) -> io::Result<T> {
        self.resolve(url).and_then(|(file_system, path)| act(file_system, &path)).map_err(|error| {
            let url = self.settings.qualify(url);
            reworded(&error, format!("cannot {operation} {url}: {error}"))
        })
    }

    fn resolve(&self, url: &FileUrl) -> io::Result<(Rc<dyn FileSystem>, String)> {
        let (name_nodes, path) = match self.settings.locate(url).map_err(unsupported)? {
            Location::Local(path) => (None, path),
            Location::Hdfs(name_nodes, path) => (Some(name_nodes), path),
        };
        if let Some(file_system) = self.file_systems.borrow().get(&name_nodes) {
            return Ok((Rc::clone(file_system), path));
        }
        let file_system: Rc<dyn FileSystem> = match &name_nodes {
            Some(name_nodes) => Rc::new(self.hdfs(name_nodes)?),
            None => Rc::new(LocalFileSystem),
        };
        self.file_systems.borrow_mut().insert(name_nodes, Rc::clone(&file_system));
        Ok((file_system, path))
    }
}

fn unsupported(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, why.into())
}

/// A runtime on the caller's thread, on which a blocking call runs its network I/O.
fn new_runtime() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}
