//! The sources that resources are copied from: local files and HDFS.

mod local;
mod remote;

use std::ffi::OsStr;
use std::fmt::Display;
use std::io::{self, Read};

pub use self::local::LocalSource;
pub use self::remote::RemoteSource;

/// A file or a directory to copy. A source for the public cache can be opened only if everyone may
/// read it.
pub trait Source: Sized {
    /// The length of a file. A directory has none. A file that is being written may hold more.
    fn bytes(&self) -> Option<u64>;

    /// The modification time in milliseconds, as it was when the source was found.
    fn modified(&self) -> i64;

    /// The modification time of what the source's name leads to at present.
    fn modified_now(&self) -> io::Result<i64>;

    /// A file's bytes. They can be read once, and reading fails if they end before its length.
    fn content(&self) -> io::Result<impl Read> {
        let length = self.bytes().unwrap_or_default();
        Ok(LengthChecked { content: self.unchecked_content()?, length, received: 0 })
    }

    /// A file's bytes, for a caller that calls [`Source::check_length`] itself. Between local
    /// files, this lets the kernel do the copying.
    fn unchecked_content(&self) -> io::Result<impl Read>;

    /// Fails if a copy of this many bytes is shorter than the file.
    fn check_length(&self, copied: u64) -> io::Result<()> {
        check_length(copied, self.bytes().unwrap_or_default())
    }

    /// Calls `visit` with each entry of a directory.
    fn visit_children(
        &self,
        visit: &mut dyn FnMut(&OsStr, Self) -> io::Result<()>,
    ) -> io::Result<()>;
}

/// A file's content, which must not end before the length that the file had when it was found.
struct LengthChecked<R> {
    content: R,
    length: u64,
    received: u64,
}

impl<R: Read> Read for LengthChecked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.content.read(buffer)?;
        self.received += count as u64;
        if count == 0 && !buffer.is_empty() {
            check_length(self.received, self.length)?;
        }
        Ok(count)
    }
}

/// Fails if fewer bytes came than expected. The error is not `UnexpectedEof`, which a reader of
/// archives may take for the archive's end.
fn check_length(received: u64, length: u64) -> io::Result<()> {
    if received >= length {
        return Ok(());
    }
    Err(io::Error::other(format!("the source ended after {received} of its {length} bytes")))
}

/// Whether a mode lets everyone read, as in `FSDownload.checkPublicPermsForAll`.
fn is_open_to_all(mode: u32, is_directory: bool) -> bool {
    let needed = if is_directory { 0o005 } else { 0o004 };
    mode & needed == needed
}

fn lets_all_pass(directory_mode: u32) -> bool {
    directory_mode & 0o001 != 0
}

fn not_public(url: impl Display) -> io::Error {
    io::Error::other(format!(
        "Resource {url} is not publicly accessible and as such cannot be part of the public cache."
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_may_grow_but_not_shrink() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read_after_resizing = |bytes| {
            file.as_file().set_len(10).unwrap();
            let source = LocalSource::open(file.path().to_owned(), false).unwrap();
            file.as_file().set_len(bytes).unwrap();
            let copied = io::copy(&mut source.content().unwrap(), &mut io::sink());
            copied.map_err(|error| error.to_string())
        };
        assert_eq!(read_after_resizing(10), Ok(10));
        assert_eq!(read_after_resizing(12), Ok(12));
        assert_eq!(read_after_resizing(4), Err("the source ended after 4 of its 10 bytes".into()));
    }
}
