//! Validation of what users and administrators send, with Hadoop's messages. It changes nothing.

mod asks;
mod labels;
mod submission;
mod tier_tag;
mod transfer;

pub use asks::AskError;
pub(crate) use asks::{check_entries, normalize, prepare_asks};
pub(crate) use labels::{check_new_labels, check_node_label, check_removal};
pub use submission::{Accepted, Rejection, Submission};
pub(crate) use submission::{accept, prepare_am, restore_am};
pub(crate) use tier_tag::{TIER_TAG, tagged_tier};
pub(crate) use transfer::{check_move, destination};
