//! Failures, and Hadoop's exit code for each.

use std::io::{self, Write};
use std::path::Path;

use rustix::io::Errno;

/// The result of any step of this program.
pub type Result<T> = std::result::Result<T, Failure>;

/// The exit code of a failure, with Hadoop's numbers.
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

/// An error, with its exit code and its message.
#[derive(Debug)]
pub struct Failure {
    code: Code,
    pub message: String,
    /// The system call's error. A refusal of this program's own has none.
    pub errno: Option<Errno>,
}

impl Code {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { code: self, message: message.into(), errno: None }
    }
}

impl Failure {
    /// Prints the message, and returns the exit code. Nothing else writes to standard error, which
    /// is how the caller distinguishes a failure of this program from a job that exits with the
    /// same code.
    pub fn report(self) -> u8 {
        // With nobody listening, the exit code has to do.
        let _ = writeln!(io::stderr(), "container-executor: {}", self.message);
        self.code as u8
    }
}

/// An extension of `Result` that adds the exit code, the operation and its subject to a system
/// error.
pub trait IoContext<T> {
    fn context(self, code: Code, operation: &str, subject: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for std::result::Result<T, E> {
    fn context(self, code: Code, operation: &str, subject: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| {
            let error = error.into();
            let message = format!("cannot {operation} {}: {error}", subject.as_ref().display());
            Failure { code, message, errno: Errno::from_io_error(&error) }
        })
    }
}

/// Quotes an argument, so that a suggested command can be pasted into a shell.
pub fn quoted(argument: impl AsRef<Path>) -> String {
    let argument = argument.as_ref().to_string_lossy();
    if argument
        .chars()
        .all(|character| character.is_ascii_alphanumeric() || "/._-,:=".contains(character))
    {
        argument.into_owned()
    } else {
        format!("'{}'", argument.replace('\'', r"'\''"))
    }
}
