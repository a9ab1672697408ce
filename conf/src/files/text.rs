//! Reading a file of bounded size.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

/// The most that one file may hold, with all that it includes.
pub const MAX_FILE_BYTES: u64 = 64 << 20;

pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a named pipe would wait for a writer.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is over {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(bytes)
}

/// `file:///a` and `file:/a` as `/a`, and anything else as it is.
pub fn without_file_scheme(name: &str) -> &str {
    name.strip_prefix("file://").or(name.strip_prefix("file:")).unwrap_or(name)
}

/// Finds the line of a byte offset without counting from the start each time.
pub struct Lines(Vec<usize>);

impl Lines {
    pub fn of(text: &str) -> Self {
        Lines(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    pub fn at(&self, offset: usize) -> u32 {
        self.0.partition_point(|&end| end < offset) as u32 + 1
    }
}
