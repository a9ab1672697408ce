//! The paths of uploaded logs. `yarn logs` and the history server know them, so they are Hadoop's.

use std::io;

use serde::{Deserialize, Serialize};
use spinnery_conf::node::AggregationSettings;
use spinnery_filesystems::{FileSystemClient, FileUrl};
use spinnery_records::{ApplicationId, NodeId};

use super::retention;

const ROOT_MODE: u32 = 0o1777;
pub const DIRECTORY_MODE: u32 = 0o770;
pub const FILE_MODE: u32 = 0o640;
/// Readers skip a file whose name ends with this.
pub const DRAFT_SUFFIX: &str = ".tmp";
const BUCKETS: u32 = 10_000;

/// One of Hadoop's two arrangements of applications' directories below a root.
#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    pub root: FileUrl,
    suffix: String,
    pub is_bucketed: bool,
}

impl Layout {
    pub fn of(settings: &AggregationSettings) -> Self {
        let root = settings.root.clone();
        let suffix = settings.suffix.clone();
        Layout { root, suffix, is_bucketed: settings.is_bucketed }
    }

    /// The layout with buckets, and the one without.
    pub fn both(root: &FileUrl, suffix: &str) -> [Self; 2] {
        let root = || root.clone();
        let suffix = || suffix.to_owned();
        [true, false].map(|is_bucketed| Layout { root: root(), suffix: suffix(), is_bucketed })
    }

    /// The directory of a user's buckets, each of which holds applications.
    pub fn buckets(&self, user: &str) -> FileUrl {
        self.root.join(&format!("{user}/bucket-{}", self.suffix))
    }

    /// The directory that holds a user's applications in Hadoop 3.2 and older.
    pub fn unbucketed(&self, user: &str) -> FileUrl {
        self.root.join(&format!("{user}/{}", self.suffix))
    }

    pub fn application(&self, user: &str, id: ApplicationId) -> FileUrl {
        match self.is_bucketed {
            true => self.buckets(user).join(&format!("{:04}/{id}", id.number % BUCKETS)),
            false => self.unbucketed(user).join(&id.to_string()),
        }
    }
}

/// What a node's files are named after.
pub fn node_name(node: &NodeId) -> String {
    node.to_string().replace(':', "_")
}

/// Creates the root, open to every user. On HDFS all below it inherits its group, so it gets its
/// name only once it has that.
pub fn create_root(
    files: &FileSystemClient,
    root: &FileUrl,
    group: Option<&str>,
    has_retention: bool,
) -> io::Result<()> {
    let parent = root.parent().ok_or_else(|| io::Error::other(format!("{root} is missing")))?;
    files.create_directories(&parent, 0o755)?;
    let draft = parent.join(&format!(".{}-{:x}{DRAFT_SUFFIX}", root.name(), fastrand::u64(..)));
    files.create_directories(&draft, ROOT_MODE)?;
    // HDFS may not count the NodeManager among that group, which is no reason to upload nothing.
    let _ = files.set_owner(&draft, None, group);
    if has_retention {
        // Without it, the first uploads would count as earlier ones, and only be kept longer.
        let _ = retention::mark_start(files, &draft);
    }
    // Another node may have been quicker.
    let placed = files.status(root).map(drop).or_else(|_| files.rename(&draft, root));
    let _ = files.delete(&draft);
    placed.or_else(|error| files.status(root).map(drop).map_err(|_| error))
}
