//! Failures, and Hadoop's exit code for each.

use std::io::{self, Write};
use std::path::Path;

use rustix::io::Errno;

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    ArgumentCount = 1,
    Command = 3,
    Disk = 5,
    SwitchUser = 6,
    Exec = 7,
    Signal = 8,
    NoProcess = 9,
    UserDirectory = 20,
    BinaryPermissions = 22,
    Config = 24,
    Cgroup = 27,
    FeatureOff = 32,
    LogDirectory = 36,
    /// Hadoop's -1: a refused user, or a failure to delete or to mount.
    Other = 255,
}

#[derive(Debug)]
pub struct Failure {
    code: Code,
    pub message: String,
    /// What the system said. A refusal of our own has none.
    pub errno: Option<Errno>,
}

impl Code {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { code: self, message: message.into(), errno: None }
    }
}

impl Failure {
    /// Nothing else writes to standard error, which is how the caller tells a failure of ours
    /// from a job that exits with the same code.
    pub fn report(self) -> u8 {
        // With nobody listening, the exit code has to do.
        let _ = writeln!(io::stderr(), "container-executor: {}", self.message);
        self.code as u8
    }
}

/// Names the operation and its subject in a system error, which by itself has neither.
pub trait Doing<T> {
    fn doing(self, code: Code, operation: &str, subject: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> Doing<T> for std::result::Result<T, E> {
    fn doing(self, code: Code, operation: &str, subject: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| {
            let error = error.into();
            let message = format!("cannot {operation} {}: {error}", subject.as_ref().display());
            Failure { code, message, errno: Errno::from_io_error(&error) }
        })
    }
}

/// Spells a word so that a suggested command can be pasted into a shell.
pub fn quoted(word: impl AsRef<Path>) -> String {
    let word = word.as_ref().to_string_lossy();
    if word.chars().all(|it| it.is_ascii_alphanumeric() || "/._-,:=".contains(it)) {
        word.into_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
