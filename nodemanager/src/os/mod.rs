//! What the NodeManager asks of Linux.

pub mod boot;
pub mod host;
pub mod sys;

use std::io;
use std::path::Path;

/// Names the operation and the path in an I/O error, which by itself has neither.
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
