//! What the daemons' stores share: values that show damage, and a directory that is private, locked
//! and of a known version.

mod directory;
mod envelope;
mod relocation;

use std::io;

pub use directory::{VERSION_FILE, lock_directory, replace_file};
pub use envelope::Unreadable;
pub use relocation::{abandon_move, unfinished_move};

/// A kind of store.
#[derive(Clone, Copy)]
pub struct Format {
    /// Of the store as a whole, and of each value in it.
    pub version: u8,
}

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
    /// The refusal of a store in which a later version was found.
    pub fn newer(self, found: u64) -> OpenError {
        OpenError::Newer { found, known: self.version }
    }
}
