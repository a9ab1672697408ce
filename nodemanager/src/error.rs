//! The error with which any part of the NodeManager can refuse to start.

use std::fmt::Display;

/// The reason that a NodeManager cannot start, with the configuration key that bears on it.
#[derive(Debug, thiserror::Error)]
#[error("{problem} (see {key})")]
pub struct StartError {
    key: String,
    problem: String,
}

impl StartError {
    pub(crate) fn new(key: &str, problem: impl Display) -> Self {
        StartError { key: key.to_owned(), problem: problem.to_string() }
    }
}
