//! Finds and reads an application's uploaded logs, whether Apache's NodeManager or Spinnery's wrote
//! them.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use spinnery_conf::Reader;
use spinnery_conf::node::AggregationSettings;
use spinnery_filesystems::{Caller, FileStatus, FileSystemClient, FileSystemSettings, FileUrl};
use spinnery_records::{ApplicationId, ContainerId};

use super::remote::{DRAFT_SUFFIX, Layout};
use crate::logs::tfile::reader::{Index, damaged, java_text};

/// All the site's uploaded logs, as one user sees them. Every call blocks.
pub struct Archive {
    files: FileSystemClient,
    layouts: Vec<Layout>,
}

/// One upload of one node.
pub struct NodeFile {
    pub url: FileUrl,
    /// Its name is the node's, with `_` for the colon, and perhaps a time after that.
    pub status: FileStatus,
}

/// A [`NodeFile`] whose index has been read.
pub struct OpenNodeFile<'a> {
    files: &'a FileSystemClient,
    url: &'a FileUrl,
    index: Index,
}

/// A container's log file within a [`NodeFile`].
pub struct Entry<'a> {
    pub container: ContainerId,
    pub name: String,
    pub bytes: u64,
    pub content: &'a mut dyn Read,
}

impl Archive {
    /// Takes the places of uploaded logs from the site's configuration.
    pub fn read(reader: &mut Reader, user: &str) -> Self {
        Archive::read_as(reader, Caller::User(user.to_owned()))
    }

    /// The same for a caller with a Kerberos ticket or with tokens.
    pub fn read_as(reader: &mut Reader, caller: Caller) -> Self {
        let files = FileSystemClient::for_caller(&FileSystemSettings::read(reader), caller);
        let places = AggregationSettings::log_roots(reader);
        let layouts = places.iter().flat_map(|(root, suffix)| Layout::both(root, suffix));
        Archive { files, layouts: layouts.collect() }
    }

    /// The directory to which nodes upload, unless aggregation is off. Under Kerberos a job must
    /// bring a token for its file system.
    pub fn upload_root(reader: &mut Reader) -> Option<FileUrl> {
        let file_systems = FileSystemSettings::read(reader);
        AggregationSettings::upload_root(reader, &file_systems)
    }

    /// The uploads that are complete. Where there is none, the error says why the likeliest
    /// directory could not be listed.
    pub fn node_files(&self, id: ApplicationId, owner: &str) -> io::Result<Vec<NodeFile>> {
        let mut found = Vec::new();
        let mut directories = Vec::new();
        let mut failure = None::<io::Error>;
        for directory in self.layouts.iter().map(|layout| layout.application(owner, id)) {
            if directories.contains(&directory) {
                continue;
            }
            match self.files.list(&directory) {
                Ok(listed) => found.extend(
                    (listed.into_iter().filter(|status| is_upload(&status.name)))
                        .map(|status| NodeFile { url: directory.join(&status.name), status }),
                ),
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    failure = failure.or(Some(error))
                }
                Err(error) if error.kind() == ErrorKind::PermissionDenied => failure = Some(error),
                Err(error) => return Err(error),
            }
            directories.push(directory);
        }
        match failure {
            Some(error) if found.is_empty() => Err(error),
            _ => Ok(found),
        }
    }

    /// The user whose directory has an application's logs. It tries `likeliest`, and then every
    /// user.
    pub fn owner_of(&self, id: ApplicationId, likeliest: &str) -> Option<String> {
        let has_it =
            |layout: &Layout, user: &str| self.files.status(&layout.application(user, id)).is_ok();
        if self.layouts.iter().any(|layout| has_it(layout, likeliest)) {
            return Some(likeliest.to_owned());
        }
        self.layouts.iter().find_map(|layout| {
            let users = self.files.list(&layout.root).ok()?.into_iter();
            users.map(|directory| directory.name).find(|user| has_it(layout, user))
        })
    }

    pub fn open<'a>(&'a self, file: &'a NodeFile) -> io::Result<OpenNodeFile<'a>> {
        OpenNodeFile::open(&self.files, file)
    }
}

/// Whether a name is that of a complete upload. On a shared directory, Hadoop keeps each file's
/// checksums in a hidden one beside it.
pub(super) fn is_upload(name: &str) -> bool {
    !name.ends_with(DRAFT_SUFFIX) && !name.starts_with('.')
}

impl<'a> OpenNodeFile<'a> {
    pub(super) fn open(files: &'a FileSystemClient, file: &'a NodeFile) -> io::Result<Self> {
        let NodeFile { url, status } = file;
        if status.is_directory {
            return Err(damaged("it is a directory, such as `mapred archive-logs` creates"));
        }
        let index = Index::read(&|slice| files.open_part(url, slice), status.bytes)?;
        Ok(OpenNodeFile { files, url, index })
    }

    /// An upper bound on the size of all its logs.
    pub fn raw_bytes(&self) -> u64 {
        self.index.raw_bytes()
    }

    /// Shows `visitor` the logs of the wanted containers. It need not read them.
    pub fn visit<E: From<io::Error>>(
        &self,
        is_wanted: impl Fn(ContainerId) -> bool,
        mut visitor: impl FnMut(Entry) -> Result<(), E>,
    ) -> Result<(), E> {
        self.index.visit(&|slice| self.files.open_part(self.url, slice), |mut key, value| {
            // The other keys are those of the version, the ACLs and the owner.
            let container = java_text(&mut key)?.parse().ok();
            let Some(container) = container.filter(|&id| is_wanted(id)) else { return Ok(()) };
            let mut value = BufReader::new(value);
            while !value.fill_buf()?.is_empty() {
                let name = java_text(&mut value)?;
                let length = java_text(&mut value)?;
                let bytes = length.parse().map_err(|_| damaged("a log has no length"))?;
                let mut content = value.by_ref().take(bytes);
                visitor(Entry { container, name, bytes, content: &mut content })?;
                io::copy(&mut content, &mut io::sink())?;
                if content.limit() > 0 {
                    return Err(damaged(format!("a log of {container} is cut short")).into());
                }
            }
            Ok(())
        })
    }
}
