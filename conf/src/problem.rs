//! What is wrong with a configuration, and where.

use std::fmt::{self, Write};
use std::sync::Arc;

use serde::Serialize;

/// Whether a problem stops a daemon.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The daemons that the problem concerns do not start.
    Error,
    /// The daemon starts, but does not do all that the files ask.
    Warning,
}

/// A place in a file, which is named relative to the configuration directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub file: Arc<str>,
    pub line: Option<u32>,
}

impl Origin {
    /// A file as a whole.
    pub fn file(name: &str) -> Self {
        Origin { file: name.into(), line: None }
    }
}

/// An error or a warning about the configuration, with the file, line and key that it concerns.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Problem {
    pub severity: Severity,
    pub file: String,
    pub line: Option<u32>,
    pub key: Option<String>,
    /// The cause, then the remedy.
    pub message: String,
}

impl Problem {
    pub fn new(severity: Severity, origin: &Origin, message: impl Into<String>) -> Self {
        let file = origin.file.to_string();
        let line = origin.line;
        Problem { severity, file, line, key: None, message: message.into() }
    }

    pub fn error(origin: &Origin, message: impl Into<String>) -> Self {
        Problem::new(Severity::Error, origin, message)
    }

    pub fn warning(origin: &Origin, message: impl Into<String>) -> Self {
        Problem::new(Severity::Warning, origin, message)
    }

    /// Names the key that the problem concerns.
    pub fn about(self, key: &str) -> Self {
        Problem { key: Some(key.to_owned()), ..self }
    }

    /// `file:line: key`, safe to print to a terminal.
    pub fn place(&self) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            write!(f, "{}", printable(&self.file))?;
            if let Some(line) = self.line {
                write!(f, ":{line}")?;
            }
            self.key.iter().try_for_each(|key| write!(f, ": {}", printable(key)))
        })
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// `file:line: key: message` on one line, safe to print to a terminal.
impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place(), printable(&self.message))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// Text from a file, with control characters and other invisible ones escaped.
pub fn printable(text: &str) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        text.chars().try_for_each(|character| match character {
            '"' | '\'' | '\\' => f.write_char(character),
            _ => write!(f, "{}", character.escape_debug()),
        })
    })
}

/// A value as a message shows it: in quotes, and cut short if it is long.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(120) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The message for an invalid value, which says what to write instead.
pub(crate) fn invalid(text: &str, expected: &str) -> String {
    format!("{} is not valid; write {expected}", quoted(text))
}

/// Settings, with every problem found while reading them. Defaults replace invalid values.
#[derive(Clone, Debug)]
pub struct Loaded<T> {
    pub settings: T,
    pub problems: Vec<Problem>,
}

impl<T> Loaded<T> {
    /// Returns the settings and logs the warnings, unless there is an error.
    pub fn accept(self) -> Result<T, InvalidConfiguration> {
        let (settings, warnings) = self.with_warnings()?;
        for warning in warnings {
            tracing::warn!("{warning}");
        }
        Ok(settings)
    }

    /// Returns the settings and the warnings, unless there is an error.
    pub fn with_warnings(self) -> Result<(T, Vec<Problem>), InvalidConfiguration> {
        let (errors, warnings): (Vec<_>, _) =
            self.problems.into_iter().partition(Problem::is_error);
        if !errors.is_empty() {
            return Err(InvalidConfiguration(errors));
        }
        Ok((self.settings, warnings))
    }
}

/// The errors for which a configuration cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
pub struct InvalidConfiguration(pub Vec<Problem>);

impl From<Problem> for InvalidConfiguration {
    fn from(error: Problem) -> Self {
        InvalidConfiguration(vec![error])
    }
}

impl fmt::Display for InvalidConfiguration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [only] = &self.0[..] {
            return only.fmt(f);
        }
        write!(f, "the configuration has {} errors:", self.0.len())?;
        self.0.iter().try_for_each(|error| write!(f, "\n  {error}"))
    }
}
