//! What a resource is copied from.

mod local;
mod remote;

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub use self::local::LocalSource;
pub use self::remote::RemoteSource;

/// A file or a folder. One for the public cache exists only if everyone may read it.
pub trait Source: Sized {
    /// The length of a file. A folder has none.
    fn bytes(&self) -> Option<u64>;

    /// The modification time in milliseconds, as it was when the source was found.
    fn modified(&self) -> i64;

    /// The time of what the source's name leads to by now.
    fn modified_now(&self) -> io::Result<i64>;

    /// A file's bytes. They can be read once.
    fn content(&self) -> io::Result<impl Read>;

    /// The same for a reader that must seek. `spool` is a free name on the cache's disk.
    fn seekable_content(&self, spool: &Path) -> io::Result<File>;

    fn visit_children(
        &self,
        visit: &mut dyn FnMut(&OsStr, Self) -> io::Result<()>,
    ) -> io::Result<()>;
}

/// The permission bits that let everyone read, as in `FSDownload.checkPublicPermsForAll`.
fn is_open_to_all(mode: u32, is_folder: bool) -> bool {
    let needed = if is_folder { 0o005 } else { 0o004 };
    mode & needed == needed
}

fn lets_all_pass(folder_mode: u32) -> bool {
    folder_mode & 0o001 != 0
}

fn not_public(url: impl Display) -> io::Error {
    io::Error::other(format!(
        "Resource {url} is not publicly accessible and as such cannot be part of the public cache."
    ))
}
