//! Standard output, as text or as JSON.

use std::fmt::{self, Display};
use std::io::{self, ErrorKind, Write};

use serde_json::Value;

use super::{CommandResult, EXIT_REFUSED};
use crate::terminal::{escape_controls, escape_json};

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

/// A failure of the output, which no other source of it would mend.
#[derive(Debug)]
pub struct OutputError(pub io::Error);

impl OutputError {
    /// Whoever reads it, such as `head`, has had enough.
    pub fn is_closed_pipe(&self) -> bool {
        self.0.kind() == ErrorKind::BrokenPipe
    }
}

impl Display for OutputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot write the output: {}", self.0)
    }
}

impl std::error::Error for OutputError {}

impl Output {
    /// A command's answer, with which it has succeeded.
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

    /// The answer of a command that has said all in [`Output::print_progress`].
    pub fn done(self, json: Value) -> CommandResult {
        self.show(String::new, || json)
    }

    /// A line on what is being done, which is done whether or not anybody reads it.
    pub fn print_progress(self, line: impl Display) {
        match self.json {
            true => print_error(line),
            false => drop(print(&(escape_controls(line) + "\n"))),
        }
    }

    /// One of the refusals that Hadoop prints on standard output.
    pub fn refuse(self, line: impl Display) -> CommandResult {
        self.print_progress(line);
        Ok(EXIT_REFUSED)
    }
}

pub fn print(text: &str) -> Result<(), OutputError> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).map_err(OutputError)
}

/// A line on standard error, in Hadoop's words and so without our name.
pub fn print_error(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", escape_controls(line));
}
