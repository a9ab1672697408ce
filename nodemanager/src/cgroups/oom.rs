//! Distinguishes a kill at a container's own memory limit from one that it did not cause, on cgroup
//! v1.
//!
//! Version 2 counts how often a group ran out of memory. Version 1 counts only the kills in a
//! group, including those for which the host or a group above ran out. Its `failcnt` is no help,
//! since reading files is enough to reach the limit. What it has is a notification, which needs a
//! listener. The supervisor listens, because it is there when the NodeManager is not, and records
//! the notifications in a file.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::{Path, PathBuf};

use rustix::event::{EventfdFlags, eventfd};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    /// The container's group ran out of memory at its own limit.
    ran_out: bool,
}

/// A listener for the out-of-memory notifications of one container's group, which keeps their
/// result in a file.
pub struct OomListener {
    group: PathBuf,
    own: Notifications,
    /// A group that runs out notifies all groups beneath it, so these are subtracted.
    parent: Notifications,
    record: PathBuf,
}

struct Notifications {
    events: File,
    count: u64,
}

impl OomListener {
    /// Starts to listen. It leaves no record if it fails, as on a kernel without these
    /// notifications.
    pub fn start(group: &Path, record: PathBuf) -> io::Result<Self> {
        let _ = fs::remove_file(&record);
        let parent = Notifications::of(group.parent().unwrap_or(group))?;
        let own = Notifications::of(group)?;
        let listener = OomListener { group: group.to_owned(), own, parent, record };
        listener.write(false)?;
        Ok(listener)
    }

    pub fn group(&self) -> &Path {
        &self.group
    }

    /// Reads the pending notifications, and updates the record.
    pub fn update(&mut self) {
        if self.own.take() {
            // The kernel notifies a parent before its children.
            self.parent.take();
            if self.own.count > self.parent.count && self.write(true).is_err() {
                // No record is better than a wrong one.
                let _ = fs::remove_file(&self.record);
            }
        }
    }

    fn write(&self, ran_out: bool) -> io::Result<()> {
        let draft = self.record.with_extension("tmp");
        fs::write(&draft, serde_json::to_vec(&Record { version: VERSION, ran_out })?)?;
        fs::rename(&draft, &self.record)
    }
}

/// It is readable when there is something for [`OomListener::update`].
impl AsFd for OomListener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.own.events.as_fd()
    }
}

impl Notifications {
    fn of(group: &Path) -> io::Result<Self> {
        let events = File::from(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        let control = File::open(group.join("memory.oom_control"))?;
        let request = format!("{} {}", events.as_raw_fd(), control.as_raw_fd());
        fs::write(group.join("cgroup.event_control"), request)?;
        Ok(Notifications { events, count: 0 })
    }

    /// Counts the pending notifications, and returns whether there were any.
    fn take(&mut self) -> bool {
        let mut new = [0; 8];
        let has_new = self.events.read_exact(&mut new).is_ok();
        self.count += u64::from_ne_bytes(new);
        has_new
    }
}

/// Whether the container ran out of memory at its own limit, if a supervisor has listened.
pub fn ran_out(record: &Path) -> Option<bool> {
    let record: Record = serde_json::from_slice(&fs::read(record).ok()?).ok()?;
    (record.version == VERSION).then_some(record.ran_out)
}
