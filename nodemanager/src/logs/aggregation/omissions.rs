//! The list of what an upload leaves out of one container's logs.
//!
//! No report of an application has room for it, and few users can read a node's log. So it is also
//! uploaded as one more log of the container, where `yarn logs` prints it.

use std::cell::{Cell, RefCell};
use std::fmt::{Debug, Display};
use std::io;

/// The name of that log.
pub const LOG_NAME: &str = "not-uploaded.txt";
const MAX_LISTED: usize = 1000;
const MAX_IN_SUMMARY: usize = 10;
const MAX_SUMMARY_CHARACTERS: usize = 2048;

/// The files of one container that an upload has left out, and why.
#[derive(Default)]
pub struct Omissions {
    listed: RefCell<Vec<String>>,
    count: Cell<usize>,
}

impl Omissions {
    pub fn add(&self, name: impl Debug, cause: impl Display) {
        self.count.set(self.count.get() + 1);
        if self.count.get() <= MAX_LISTED {
            self.listed.borrow_mut().push(format!("{name:?}: {cause}"));
        }
    }

    /// Returns what was read, or lists the failure. One file or disk that cannot be read must not
    /// hold back the others.
    pub fn or_add<T>(&self, name: impl Debug, read: io::Result<Option<T>>) -> Option<T> {
        read.inspect_err(|error| self.add(name, error)).ok()?
    }

    pub fn is_empty(&self) -> bool {
        self.count.get() == 0
    }

    /// The content of the log [`LOG_NAME`].
    pub fn log(&self) -> String {
        let list = self.joined(MAX_LISTED, "\n");
        format!(
            "The NodeManager could not upload the following. The container's log directory stays \
             on the node for yarn.nodemanager.log.retain-seconds.\n{list}\n"
        )
    }

    /// One line for the NodeManager's log.
    pub fn summary(&self) -> String {
        format!("{:.MAX_SUMMARY_CHARACTERS$}", self.joined(MAX_IN_SUMMARY, "; "))
    }

    fn joined(&self, most: usize, separator: &str) -> String {
        let mut lines: Vec<_> = self.listed.borrow().iter().take(most).cloned().collect();
        if self.count.get() > lines.len() {
            lines.push(format!("and {} more", self.count.get() - lines.len()));
        }
        lines.join(separator)
    }
}
