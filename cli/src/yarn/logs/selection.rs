//! Which logs are asked for, and how much of each.

use std::collections::BTreeSet;

use regex_lite::Regex;
use spinnery_records::{ApplicationId, AttemptId, ContainerId};

pub struct Selection {
    pub application: ApplicationId,
    pub attempt: Option<AttemptId>,
    pub containers: Option<BTreeSet<ContainerId>>,
    pub node: Option<String>,
    pub names: Vec<String>,
    pub patterns: Vec<Regex>,
    /// The first bytes, or if it is negative the last.
    pub size: Option<i64>,
}

/// Some of a file's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByteRange {
    pub start: u64,
    pub bytes: u64,
}

/// How a node is spelt in the names of files.
pub fn file_name_of(node: &str) -> String {
    node.replace([':', '/'], "_")
}

impl Selection {
    pub fn has_container(&self, id: ContainerId) -> bool {
        self.attempt.is_none_or(|attempt| id.attempt == attempt)
            && self.containers.as_ref().is_none_or(|selected| selected.contains(&id))
    }

    /// Takes a node's id or the name of its upload, and a host alone for all its nodes.
    pub fn has_node(&self, node: &str) -> bool {
        let with_end = |node: &str| file_name_of(node) + "_";
        self.node.as_ref().is_none_or(|selected| with_end(node).starts_with(&with_end(selected)))
    }

    pub fn has_file(&self, name: &str) -> bool {
        (self.names.is_empty() && self.patterns.is_empty())
            || self.names.iter().any(|selected| selected == name)
            || self.patterns.iter().any(|pattern| pattern.is_match(name))
    }

    pub fn range_of(&self, length: u64) -> ByteRange {
        let bytes = self.size.map_or(length, |size| size.unsigned_abs().min(length));
        ByteRange {
            start: if self.size.is_some_and(i64::is_negative) { length - bytes } else { 0 },
            bytes,
        }
    }
}
