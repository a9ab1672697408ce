//! The selection of logs that the flags of `yarn logs` describe.

use std::collections::BTreeSet;

use regex_lite::Regex;
use spinnery_records::{ApplicationId, AttemptId, ContainerId};

/// The logs to print, and how much of each. An unset filter selects everything.
pub struct Selection {
    pub application: ApplicationId,
    pub attempt: Option<AttemptId>,
    pub containers: Option<BTreeSet<ContainerId>>,
    pub node: Option<String>,
    pub names: Vec<String>,
    pub patterns: Vec<Regex>,
    /// How many bytes to print from the start of each file, or if negative from its end.
    pub size: Option<i64>,
}

/// A range of a file's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByteRange {
    pub start: u64,
    pub bytes: u64,
}

/// A node's id as it appears in file names.
pub fn file_name_of(node: &str) -> String {
    node.replace([':', '/'], "_")
}

impl Selection {
    pub fn has_container(&self, id: ContainerId) -> bool {
        self.attempt.is_none_or(|attempt| id.attempt == attempt)
            && self.containers.as_ref().is_none_or(|selected| selected.contains(&id))
    }

    /// Whether a node is selected, given its id or the name of its aggregated log file. A host
    /// without a port selects all the nodes on that host.
    pub fn has_node(&self, node: &str) -> bool {
        let with_end = |node: &str| file_name_of(node) + "_";
        self.node.as_ref().is_none_or(|selected| with_end(node).starts_with(&with_end(selected)))
    }

    pub fn has_file(&self, name: &str) -> bool {
        (self.names.is_empty() && self.patterns.is_empty())
            || self.names.iter().any(|selected| selected == name)
            || self.patterns.iter().any(|pattern| pattern.is_match(name))
    }

    /// The bytes that `-size` selects from a file of this length.
    pub fn range_of(&self, length: u64) -> ByteRange {
        let bytes = self.size.map_or(length, |size| size.unsigned_abs().min(length));
        ByteRange {
            start: if self.size.is_some_and(i64::is_negative) { length - bytes } else { 0 },
            bytes,
        }
    }
}
