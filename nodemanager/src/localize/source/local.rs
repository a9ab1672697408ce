//! A source on this machine. It is checked through its descriptor, since its name may lead through
//! links.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use super::{Source, is_open_to_all, lets_all_pass, not_public};
use crate::os::IoContext;

/// An open file or directory on this machine.
pub struct LocalSource {
    path: PathBuf,
    file: File,
    metadata: Metadata,
    is_public: bool,
}

impl LocalSource {
    /// Opens a file or a directory. It refuses a pipe or a device, which might never end.
    pub fn open(path: PathBuf, is_public: bool) -> io::Result<Self> {
        let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
        let file = match OpenOptions::new().read(true).custom_flags(flags).open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let message = format!("File file:{} does not exist", path.display());
                return Err(io::Error::other(message));
            }
            opened => opened.context("read", &path)?,
        };
        let metadata = file.metadata()?;
        if !metadata.is_file() && !metadata.is_dir() {
            let message = format!("{} is neither a file nor a directory", path.display());
            return Err(io::Error::other(message));
        }
        let source = LocalSource { path, file, metadata, is_public };
        if is_public && !source.anyone_can_read()? {
            return Err(not_public(format_args!("file:{}", source.path.display())));
        }
        Ok(source)
    }

    fn by_descriptor(&self) -> String {
        format!("/proc/self/fd/{}", self.file.as_raw_fd())
    }

    fn anyone_can_read(&self) -> io::Result<bool> {
        let real_path = fs::read_link(self.by_descriptor())?;
        let can_enter = |directory| {
            fs::metadata(directory).is_ok_and(|metadata| lets_all_pass(metadata.mode()))
        };
        Ok(is_open_to_all(self.metadata.mode(), self.metadata.is_dir())
            && real_path.ancestors().skip(1).all(can_enter))
    }
}

impl Source for LocalSource {
    fn bytes(&self) -> Option<u64> {
        self.metadata.is_file().then_some(self.metadata.len())
    }

    fn modified(&self) -> i64 {
        modified(&self.metadata)
    }

    fn modified_now(&self) -> io::Result<i64> {
        Ok(modified(&fs::metadata(&self.path)?))
    }

    fn unchecked_content(&self) -> io::Result<impl Read> {
        Ok(&self.file)
    }

    fn visit_children(
        &self,
        visit: &mut dyn FnMut(&OsStr, Self) -> io::Result<()>,
    ) -> io::Result<()> {
        // This lists the directory that was checked, whatever its name leads to at present.
        for child in fs::read_dir(self.by_descriptor()).context("list", &self.path)? {
            let name = child?.file_name();
            visit(&name, LocalSource::open(self.path.join(&name), self.is_public)?)?;
        }
        Ok(())
    }
}

fn modified(metadata: &Metadata) -> i64 {
    metadata.mtime().saturating_mul(1000).saturating_add(metadata.mtime_nsec() / 1_000_000)
}
