//! Thin wrappers around Linux: system calls, names, ports, and file operations that know nothing of
//! YARN.

pub mod boot;
pub mod confined;
pub mod host;
pub mod ports;
pub mod sys;

use std::io;
use std::path::{Path, PathBuf};

/// An extension of `Result` that adds the operation and the path to an I/O error, which by itself
/// has neither.
pub trait IoContext<T> {
    fn context(self, operation: &str, path: &Path) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn context(self, operation: &str, path: &Path) -> io::Result<T> {
        self.map_err(|error| {
            let error = error.into();
            io::Error::new(error.kind(), format!("cannot {operation} {}: {error}", path.display()))
        })
    }
}

/// The last part of a path, as text.
pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The entries of a directory, or none if it cannot be listed.
pub fn children(directory: &Path) -> Vec<PathBuf> {
    directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
