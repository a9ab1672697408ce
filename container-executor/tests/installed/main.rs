//! The really installed setuid binary, run by real unprivileged accounts.
//!
//! docs/threat-model.md names the test of each rule.

/// A node for one test, or a return from it if this is not root.
macro_rules! node {
    () => {
        match crate::node::Node::new() {
            Some(node) => node,
            None => return,
        }
    };
}

mod binary;
mod cgroups;
mod delete;
mod mounts;
mod node;
mod run;
mod setup;
mod signal;
mod users;
