//! What the daemons' stores share: values with a version and a checksum, and a directory that is
//! private, locked, versioned and can be moved safely.

mod directory;
mod envelope;
mod relocation;

use std::io;

pub use directory::{VERSION_FILE, lock_directory, replace_file};
pub use envelope::Unreadable;
pub use relocation::{abandon_move, unfinished_move};

/// The format of one kind of store. Its methods read and write that store's directory and values.
#[derive(Clone, Copy)]
pub struct Format {
    /// The version that this release writes and the latest that it reads, for the store as a whole
    /// and for each value in it.
    pub version: u8,
}

/// Why a store cannot be opened.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(
        "it was written by a newer Spinnery, in format {found}, and this one reads up to {known}; \
         it is left as it is. Run the newer version, or move the store away to start empty"
    )]
    Newer { found: u64, known: u8 },
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Format {
    /// The error for a store that has a later version than this format.
    pub fn newer(self, found: u64) -> OpenError {
        OpenError::Newer { found, known: self.version }
    }
}
