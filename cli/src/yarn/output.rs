//! The output of the `yarn` subcommands, as Hadoop's text or as JSON.

use std::fmt::{self, Display};
use std::io::{self, ErrorKind, Write};

use serde_json::Value;

use super::{CommandResult, EXIT_REFUSED};
use crate::terminal::{escape_controls, escape_json};

/// The output format. Under `--json`, standard output carries only JSON.
#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

/// A failure to write the output. It has its own type because, unlike a failure to read one source,
/// it must stop the command.
#[derive(Debug)]
pub struct OutputError {
    cause: io::Error,
}

impl OutputError {
    pub fn new(cause: io::Error) -> Self {
        OutputError { cause }
    }

    /// Whether the reader, such as `head`, has closed the pipe, which is not a failure.
    pub fn is_closed_pipe(&self) -> bool {
        self.cause.kind() == ErrorKind::BrokenPipe
    }
}

impl Display for OutputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot write the output: {}", self.cause)
    }
}

impl std::error::Error for OutputError {}

impl Output {
    /// Prints a command's result in the chosen format, and succeeds.
    pub fn show(
        self,
        text: impl FnOnce() -> String,
        json: impl FnOnce() -> Value,
    ) -> CommandResult {
        print(&if self.json {
            escape_json(format!("{:#}\n", json()))
        } else {
            escape_controls(text())
        })?;
        Ok(0)
    }

    /// Finishes a command whose text has all been printed by [`Output::print_progress`].
    pub fn done(self, json: Value) -> CommandResult {
        self.show(String::new, || json)
    }

    /// Prints a line about what the command is doing. A failed write is ignored, so that it does
    /// not stop the work.
    pub fn print_progress(self, line: impl Display) {
        match self.json {
            true => print_error(line),
            false => drop(print(&(escape_controls(line) + "\n"))),
        }
    }

    /// Prints one of the errors that Hadoop prints on standard output, and fails.
    pub fn refuse(self, line: impl Display) -> CommandResult {
        self.print_progress(line);
        Ok(EXIT_REFUSED)
    }
}

pub fn print(text: &str) -> Result<(), OutputError> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).map_err(OutputError::new)
}

/// Prints a line on standard error without the program's name, as Hadoop's messages have none.
pub fn print_error(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", escape_controls(line));
}
