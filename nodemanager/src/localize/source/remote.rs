//! A source on HDFS.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::iter::successors;

use spinnery_filesystems::{FileStatus, FileSystemClient, FileUrl};

use super::{Source, is_open_to_all, lets_all_pass, not_public};

/// A file or directory on HDFS, with its status when it was found.
pub struct RemoteSource<'a> {
    files: &'a FileSystemClient,
    url: FileUrl,
    status: FileStatus,
    is_public: bool,
}

impl<'a> RemoteSource<'a> {
    /// Looks a source up. `url` must have been resolved through viewfs, so that a mount point hides
    /// none of the directories above it.
    pub fn find(files: &'a FileSystemClient, url: FileUrl, is_public: bool) -> io::Result<Self> {
        if is_public {
            // The check starts at the top, since a closed directory may hide what is in it.
            let directories: Vec<_> = successors(url.parent(), FileUrl::parent).collect();
            for directory in directories.iter().rev() {
                if !lets_all_pass(files.status(directory)?.mode) {
                    return Err(not_public(url));
                }
            }
        }
        let status = files.status(&url)?;
        RemoteSource { files, url, status, is_public }.checked()
    }

    fn checked(self) -> io::Result<Self> {
        if self.is_public && !is_open_to_all(self.status.mode, self.status.is_directory) {
            return Err(not_public(self.url));
        }
        Ok(self)
    }
}

impl Source for RemoteSource<'_> {
    fn bytes(&self) -> Option<u64> {
        (!self.status.is_directory).then_some(self.status.bytes)
    }

    fn modified(&self) -> i64 {
        self.status.modified_ms
    }

    fn modified_now(&self) -> io::Result<i64> {
        Ok(self.files.status(&self.url)?.modified_ms)
    }

    fn unchecked_content(&self) -> io::Result<impl Read> {
        self.files.open(&self.url)
    }

    fn visit_children(
        &self,
        visit: &mut dyn FnMut(&OsStr, Self) -> io::Result<()>,
    ) -> io::Result<()> {
        self.files.visit(&self.url, |status| {
            let name = status.name.clone();
            let url = self.url.join(&status.name);
            visit(name.as_ref(), RemoteSource { url, status, ..*self }.checked()?)
        })
    }
}
