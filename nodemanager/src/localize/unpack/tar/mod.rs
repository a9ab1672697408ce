//! Extracts a tar as GNU tar does for a user other than root.

mod pax;
mod reader;
mod sparse;

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use self::reader::{Kind, Member, Reader};
use super::place;
use crate::localize::copy::LocalCopy;

/// Unpacks the archive into the directory `into` of the copy.
pub fn untar(archive: impl Read, copy: &mut LocalCopy<'_>, into: &Path) -> io::Result<()> {
    copy.add_directory(into)?;
    let mut reader = Reader::new(archive);
    let mut extraction =
        Extraction { copy, into, open_directories: Vec::new(), is_incremental: false };
    while let Some(member) = reader.next_member()? {
        extraction.extract(member, &mut reader)?;
    }
    extraction.close_directories_beside(Path::new(""))?;
    // gzip verifies its checksum only when read to the end, which lies past the tar's padding.
    copy.skip(reader.into_rest())
}

/// The state of unpacking one archive.
struct Extraction<'a, 'b> {
    copy: &'a mut LocalCopy<'b>,
    into: &'a Path,
    /// The directories above the latest member, outermost first. Adding a member changes its
    /// directory's time, so each gets its own time once the archive has moved on.
    open_directories: Vec<(PathBuf, SystemTime)>,
    /// Whether the archive is incremental, and so has all its directories first and their contents
    /// later.
    is_incremental: bool,
}

impl Extraction<'_, '_> {
    fn extract(&mut self, member: Member, reader: &mut Reader<impl Read>) -> io::Result<()> {
        let Member { name, kind, modified, header_bytes } = member;
        self.copy.count_skipped(header_bytes)?;
        if let Kind::Label = kind {
            self.copy.count(1)?;
            return self.copy.skip(reader.data());
        }
        let path = self.locate(&name)?;
        self.close_directories_beside(&path)?;
        if self.is_incremental {
            self.reopen_parent(&path);
        }
        self.is_incremental |= matches!(kind, Kind::IncrementalDirectory);
        match kind {
            Kind::File { bytes } => {
                self.copy.check_room(bytes)?;
                // Python trusts a compiled file only while its source has the recorded time.
                self.copy.add_file(&path, reader.data())?.set_modified(modified)
            }
            Kind::SparseFile { bytes, regions } => {
                let file = self.copy.add_sparse_file(&path, bytes, &regions, reader.data())?;
                file.set_modified(modified)
            }
            Kind::Directory | Kind::IncrementalDirectory => {
                self.copy.replace_with_directory(&path)?;
                self.open_directories.push((path, modified));
                self.copy.skip(reader.data())
            }
            Kind::Symlink { target } => {
                self.copy.add_symlink(&path, &target)?;
                self.copy.set_modified(&path, modified)
            }
            Kind::HardLink { target } => {
                let earlier = self.locate(&target)?;
                self.copy.add_hard_link(&path, &earlier)
            }
            Kind::Pipe => {
                self.copy.add_pipe(&path)?;
                self.copy.set_modified(&path, modified)
            }
            Kind::Label => Ok(()),
        }
    }

    fn locate(&mut self, name: &Path) -> io::Result<PathBuf> {
        Ok(self.copy.follow_inner_links(self.into, place(self.into, name)?))
    }

    /// Has the directory above `path` keep the time that it has.
    fn reopen_parent(&mut self, path: &Path) {
        let Some(parent) = path.parent() else { return };
        let is_open = self.open_directories.last().is_some_and(|(open, _)| open == parent);
        if !is_open && let Some(modified) = self.copy.modified(parent) {
            self.open_directories.push((parent.to_owned(), modified));
        }
    }

    /// Sets the time of each open directory that is not above `path`.
    fn close_directories_beside(&mut self, path: &Path) -> io::Result<()> {
        let is_beside = |(directory, _): &mut (PathBuf, _)| {
            !path.parent().is_some_and(|parent| parent.starts_with(directory))
        };
        while let Some((directory, modified)) = self.open_directories.pop_if(is_beside) {
            self.copy.set_modified(&directory, modified)?;
        }
        Ok(())
    }
}
