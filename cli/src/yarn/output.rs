//! Standard output, as text or as JSON.

use std::fmt::{self, Display};
use std::io::{self, ErrorKind, Write};

use serde_json::Value;

use super::{Outcome, REFUSED};
use crate::terminal::{plain, plain_json};

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

/// A failure of the output, which no other source of it would mend.
#[derive(Debug)]
pub struct Unwritable(pub io::Error);

impl Unwritable {
    /// Whoever reads it, such as `head`, has had enough.
    pub fn is_closed_pipe(&self) -> bool {
        self.0.kind() == ErrorKind::BrokenPipe
    }
}

impl Display for Unwritable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot write the output: {}", self.0)
    }
}

impl std::error::Error for Unwritable {}

impl Output {
    /// A command's answer, with which it has succeeded.
    pub fn show(self, text: impl FnOnce() -> String, json: impl FnOnce() -> Value) -> Outcome {
        print(&if self.json { plain_json(format!("{:#}\n", json())) } else { plain(text()) })?;
        Ok(0)
    }

    /// The answer of a command that has said all in [`Output::say`].
    pub fn done(self, json: Value) -> Outcome {
        self.show(String::new, || json)
    }

    /// A line on what is being done, which is done whether or not anybody reads it.
    pub fn say(self, line: impl Display) {
        match self.json {
            true => complain(line),
            false => drop(print(&(plain(line) + "\n"))),
        }
    }

    /// One of the refusals that Hadoop prints on standard output.
    pub fn refuse(self, line: impl Display) -> Outcome {
        self.say(line);
        Ok(REFUSED)
    }
}

pub fn print(text: &str) -> Result<(), Unwritable> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).map_err(Unwritable)
}

/// A line on standard error, in Hadoop's words and so without our name.
pub fn complain(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", plain(line));
}
