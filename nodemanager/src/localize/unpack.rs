//! Unpacking zip and tar archives.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use flate2::bufread::MultiGzDecoder;
use tar::EntryType;

use super::copy::LocalCopy;
use crate::confined::normalize;

/// The most that a tar may spend on describing one entry. The parser holds it all in memory.
const MAX_TAR_HEADER_BYTES: u64 = 1 << 20;
const BUFFER_BYTES: usize = 64 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Jar,
    Zip,
    Tar,
    GzippedTar,
}

impl Format {
    /// The name alone decides, as in `FSDownload.unpack`.
    pub fn of(name: &str) -> Option<Format> {
        let suffixes = [
            (".jar", Format::Jar),
            (".zip", Format::Zip),
            (".tar", Format::Tar),
            (".tar.gz", Format::GzippedTar),
            (".tgz", Format::GzippedTar),
        ];
        let name = name.to_ascii_lowercase();
        suffixes.into_iter().find(|(suffix, _)| name.ends_with(suffix)).map(|(_, format)| format)
    }
}

pub fn gunzip(compressed: impl Read) -> impl Read {
    MultiGzDecoder::new(BufReader::with_capacity(BUFFER_BYTES, compressed))
}

/// Where an entry goes. Like tar and Hadoop, this reads an absolute name as a relative one.
fn place(into: &Path, name: &Path) -> io::Result<PathBuf> {
    let inside = normalize(name.strip_prefix("/").unwrap_or(name)).ok_or_else(|| {
        io::Error::other(format!("expanding {name:?} would create a file outside of its folder"))
    })?;
    Ok(into.join(inside))
}

/// Unpacks the `wanted` entries into the folder `into` of the copy.
pub fn unzip(
    archive: &File,
    wanted: impl Fn(&str) -> bool,
    copy: &mut LocalCopy<'_>,
    into: &Path,
) -> io::Result<()> {
    copy.add_folder(into)?;
    let mut archive = zip::ZipArchive::new(BufReader::with_capacity(BUFFER_BYTES, archive))?;
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        let name = entry.name()?.into_owned();
        let path = place(into, Path::new(&name))?;
        if !wanted(&name) {
            copy.count(1)?;
        } else if entry.is_dir() {
            copy.add_folder(&path)?;
        } else {
            copy.check_room(entry.size())?;
            copy.add_file(&path, entry)?;
        }
    }
    Ok(())
}

pub fn untar(archive: impl Read, copy: &mut LocalCopy<'_>, into: &Path) -> io::Result<()> {
    copy.add_folder(into)?;
    let archive = BufReader::with_capacity(BUFFER_BYTES, archive);
    let allowance = Cell::new(MAX_TAR_HEADER_BYTES);
    let mut archive = tar::Archive::new(Rationed { source: archive, allowance: &allowance });
    for entry in archive.entries()? {
        let entry = entry?;
        let path = place(into, &entry.path()?)?;
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        // Old archives mark a folder by a final slash alone.
        let ends_in_slash = entry.path_bytes().ends_with(b"/");
        match entry.header().entry_type() {
            EntryType::Directory => copy.add_folder(&path)?,
            EntryType::Regular if ends_in_slash => copy.add_folder(&path)?,
            EntryType::Symlink => copy.add_symlink(&path, &target)?,
            EntryType::Link => copy.add_hard_link(&path, &place(into, &target)?)?,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                copy.check_room(entry.size())?;
                let seconds = entry.header().mtime().unwrap_or(0);
                allowance.set(u64::MAX);
                let file = copy.add_file(&path, entry)?;
                // Python trusts a compiled file only while its source has the recorded time.
                if let Some(time) = UNIX_EPOCH.checked_add(Duration::from_secs(seconds)) {
                    file.set_modified(time)?;
                }
            }
            // Devices, pipes and comments are left out.
            _ => {
                copy.check_room(entry.size())?;
                copy.bytes += entry.size();
                copy.count(1)?;
            }
        }
        allowance.set(MAX_TAR_HEADER_BYTES);
    }
    // gzip checks its sum only when read to the end, which lies past the tar's padding.
    io::copy(&mut archive.into_inner().source.take(MAX_TAR_HEADER_BYTES), &mut io::sink())?;
    Ok(())
}

/// A reader that fails once its allowance is spent.
struct Rationed<'a, R> {
    source: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("an entry's header exceeds 1 MB"))?);
        Ok(length)
    }
}
