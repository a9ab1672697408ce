//! Unpacks archives into the same files as Apache's NodeManager does.
//!
//! `FSDownload.unpack` hands a tar to the host's GNU tar, a zip to Commons Compress and a jar to
//! the JDK. All three read the archive once, from its start, and so does this module. Where they
//! would silently give a job wrong or missing data, as from an archive that is cut short, it fails.
//!
//! - Files get the mode 500 and directories 700, or 555 and 755 in the public cache.
//! - A tar (v7, ustar, GNU or pax) keeps its empty directories and its links, which may point
//!   anywhere.
//! - In a zip or jar, a link becomes a file, empty directories are dropped, absolute names count as
//!   relative, and times are read in the NodeManager's time zone (`-Duser.timezone` or `TZ`). A
//!   jar's leading manifest is not unpacked.

mod gzip;
mod input;
mod tar;
#[cfg(test)]
mod tests;
mod zip;

use std::io;
use std::path::{Path, PathBuf};

pub use self::gzip::gunzip;
pub use self::tar::untar;
pub use self::zip::{Dialect, Unzip};
use crate::os::confined::normalize;

/// No longer path can be opened on Linux.
const MAX_NAME_BYTES: usize = 4096;

/// The kinds of archive that are unpacked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Jar,
    Zip,
    Tar,
    GzippedTar,
}

impl Format {
    /// The format of a file. The name alone decides, as in `FSDownload.unpack`.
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

/// Where an entry goes. Like tar and Hadoop, this reads an absolute name as a relative one.
fn place(into: &Path, name: &Path) -> io::Result<PathBuf> {
    if name.as_os_str().len() > MAX_NAME_BYTES {
        let start = name.display().to_string();
        return Err(damaged(format!("the name {start:.80}... has over {MAX_NAME_BYTES} bytes")));
    }
    let inside = normalize(name.strip_prefix("/").unwrap_or(name)).ok_or_else(|| {
        io::Error::other(format!("expanding {name:?} would create a file outside of its directory"))
    })?;
    Ok(into.join(inside))
}

fn damaged(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

fn cut_short() -> io::Error {
    damaged("the archive is cut short")
}
