//! Ends a container whose logs would fill the node's disks.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use spinnery_conf::node::LogCap;
use spinnery_records::{ContainerId, ExitStatus};

use crate::disks::Disks;
use crate::layout;
use crate::state::{SharedState, StopReason};
use crate::tasks::{TaskGroup, blocking};

/// A directory with more than this is not measured further, and counts as over any limit.
const MAX_ENTRIES: usize = 1_000_000;

/// Measures the running containers' logs at the cap's interval, until `tasks` are told to end.
pub async fn enforce(
    cap: Option<&LogCap>,
    state: &SharedState,
    disks: &Arc<Disks>,
    tasks: &TaskGroup,
) {
    let Some(cap) = cap else { return };
    while tasks.sleep(cap.interval).await {
        let state = state.clone();
        let disks = Arc::clone(disks);
        let cap = cap.clone();
        blocking(move || {
            let running: Vec<_> = (state.lock().containers())
                .filter_map(|container| Some((container.grant().id, container.processes()?.leader)))
                .collect();
            for (id, leader) in running {
                if let Some(excess) = excess(&disks, &cap, id) {
                    // The text is that of `ContainersMonitorImpl`, which people search for.
                    let reason = format!(
                        "Container [pid={leader},containerID={id}] is logging beyond the \
                         container {excess}\nKilling container."
                    );
                    state.lock().stop([id], &StopReason::new(ExitStatus::EXCESS_LOGS, reason));
                }
            }
        })
        .await;
    }
}

/// The end of the diagnostic for a container whose logs are over a limit, if they are.
fn excess(disks: &Disks, cap: &LogCap, id: ContainerId) -> Option<String> {
    let mut total = 0u64;
    for root in &disks.all().logs {
        let directory = layout::container_logs(root, id);
        let Some(bytes) = size_of(&directory) else {
            return Some(format!("limit of {MAX_ENTRIES} files in {}.", directory.display()));
        };
        total = total.saturating_add(bytes);
        if bytes > cap.directory_bytes {
            return Some(format!(
                "single log directory limit.\nLimit: {} Log Directory Size: {bytes} Log Directory: {}",
                cap.directory_bytes,
                directory.display()
            ));
        } else if total > cap.total_bytes {
            let limit = cap.total_bytes;
            return Some(format!("total log limit.\nLimit: {limit} Total Size: >={total}"));
        }
    }
    None
}

/// The length of all files below a directory, or none if they are too many. Links count as nothing.
fn size_of(directory: &Path) -> Option<u64> {
    let is_directory = fs::symlink_metadata(directory).is_ok_and(|metadata| metadata.is_dir());
    let mut unvisited = Vec::from_iter(is_directory.then(|| directory.to_owned()));
    let mut bytes = 0u64;
    let mut entries_left = MAX_ENTRIES;
    while let Some(directory) = unvisited.pop() {
        for entry in fs::read_dir(directory).into_iter().flatten().map_while(Result::ok) {
            entries_left = entries_left.checked_sub(1)?;
            match entry.metadata() {
                Ok(found) if found.is_dir() => unvisited.push(entry.path()),
                Ok(found) if found.is_file() => bytes = bytes.saturating_add(found.len()),
                _ => {}
            }
        }
    }
    Some(bytes)
}
