//! A source on HDFS.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::iter::successors;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use spinnery_filesystems::{FileUrl, Files, Status};

use super::{Source, is_open_to_all, lets_all_pass, not_public};
use crate::os::Doing;

pub struct RemoteSource<'a> {
    files: &'a Files,
    url: FileUrl,
    status: Status,
    is_public: bool,
}

impl<'a> RemoteSource<'a> {
    /// `url` is the file's own, so that a mount point hides none of the folders above it.
    pub fn find(files: &'a Files, url: FileUrl, is_public: bool) -> io::Result<Self> {
        if is_public {
            // From the top, since a closed folder may not let us see what is in it.
            let folders: Vec<_> = successors(url.parent(), FileUrl::parent).collect();
            for folder in folders.iter().rev() {
                if !lets_all_pass(files.status(folder)?.mode) {
                    return Err(not_public(url));
                }
            }
        }
        let status = files.status(&url)?;
        RemoteSource { files, url, status, is_public }.checked()
    }

    fn checked(self) -> io::Result<Self> {
        if self.is_public && !is_open_to_all(self.status.mode, self.status.is_folder) {
            return Err(not_public(self.url));
        }
        Ok(self)
    }
}

impl Source for RemoteSource<'_> {
    fn bytes(&self) -> Option<u64> {
        (!self.status.is_folder).then_some(self.status.bytes)
    }

    fn modified(&self) -> i64 {
        self.status.modified_ms
    }

    fn modified_now(&self) -> io::Result<i64> {
        Ok(self.files.status(&self.url)?.modified_ms)
    }

    fn content(&self) -> io::Result<impl Read> {
        self.files.open(&self.url)
    }

    fn seekable_content(&self, spool: &Path) -> io::Result<File> {
        let created =
            File::options().read(true).write(true).create_new(true).mode(0o600).open(spool);
        let mut file = created.doing("create", spool)?;
        // Without a name, it goes when this process does, however that ends.
        fs::remove_file(spool).doing("remove", spool)?;
        let mut content = self.content()?.take(self.status.bytes);
        io::copy(&mut content, &mut file).doing("download to", spool)?;
        file.rewind()?;
        Ok(file)
    }

    fn visit_children(
        &self,
        visit: &mut dyn FnMut(&OsStr, Self) -> io::Result<()>,
    ) -> io::Result<()> {
        self.files.visit(&self.url, |status| {
            let (name, url) = (status.name.clone(), self.url.join(&status.name));
            visit(name.as_ref(), RemoteSource { url, status, ..*self }.checked()?)
        })
    }
}
