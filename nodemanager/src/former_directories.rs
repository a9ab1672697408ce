//! Local and log directories that have left the configuration while applications still use them.
//!
//! They get no new containers. But running containers have their sockets, work directories, cached
//! files and logs there, and reducers fetch map output from them. So the node keeps reading them,
//! and releases a local one when the applications that it recovered have ended.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use spinnery_conf::node::DiskSettings;
use spinnery_records::ApplicationId;

use crate::disks::{Directories, Disks, read_marker};
use crate::stale_files::StaleFiles;
use crate::state::SharedState;
use crate::store::Contents;
use crate::tasks::blocking;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Finds the former directories that the store mentions. If one is still configured under another
/// name, such as a link, the records get that name instead.
pub fn find(settings: &DiskSettings, saved: &mut Contents) -> Directories {
    let node = saved.node.clone().unwrap_or_default();
    let identity = node.identity.unwrap_or_default();
    let mut local: BTreeSet<PathBuf> =
        identity.local_directories.iter().chain(&node.former_local).map(PathBuf::from).collect();
    // Stores of the first release list no directories, but their records lie in them.
    let runs = saved.containers.values().flat_map(|container| &container.run);
    local.extend(runs.map(|run| PathBuf::from(&run.local)));
    for resource in saved.resources.values() {
        let entry = Path::new(&resource.entry);
        if !local.iter().chain(&settings.local).any(|known| entry.starts_with(known)) {
            let root = entry.ancestors().find(|directory| read_marker(directory).is_some());
            local.extend(root.map(Path::to_owned));
        }
    }

    let mut former = Directories::default();
    for directory in local.into_iter().filter(|directory| !settings.local.contains(directory)) {
        match same_as(&directory, &settings.local) {
            Some(new_name) => rename(saved, &directory, new_name),
            // Without this store's marker it has been emptied, or has become another NodeManager's.
            None if read_marker(&directory).is_some_and(|mark| mark == node.mark) => {
                former.local.push(directory);
            }
            None => {}
        }
    }
    let logs: BTreeSet<PathBuf> =
        identity.log_directories.iter().chain(&node.former_logs).map(PathBuf::from).collect();
    former.logs.extend(
        logs.into_iter().filter(|directory| {
            same_as(directory, &settings.logs).is_none() && has_logs(directory)
        }),
    );
    former
}

/// The configured directory that is the same inode as `directory`, if one is.
fn same_as<'a>(directory: &Path, configured: &'a [PathBuf]) -> Option<&'a PathBuf> {
    let inode = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    let own = inode(directory)?;
    configured.iter().find(|other| inode(other) == Some(own))
}

fn rename(saved: &mut Contents, old: &Path, new: &Path) {
    let runs = saved.containers.values_mut().flat_map(|container| &mut container.run);
    let entries = saved.resources.values_mut().map(|resource| &mut resource.entry);
    for path in runs.map(|run| &mut run.local).chain(entries) {
        if let Ok(rest) = Path::new(path).strip_prefix(old) {
            let renamed: PathBuf = new.join(rest).components().collect();
            *path = renamed.display().to_string();
        }
    }
}

fn has_logs(directory: &Path) -> bool {
    let mut entries = directory.read_dir().into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name().to_string_lossy().starts_with("application_"))
}

/// Empties and unlocks the former local directories, once `applications` have left the node.
pub async fn release(
    disks: &Arc<Disks>,
    stale_files: &StaleFiles,
    state: &SharedState,
    mut applications: Vec<ApplicationId>,
) {
    if disks.former().local.is_empty() {
        return;
    }
    loop {
        applications.retain(|&id| state.lock().has_application(id));
        if applications.is_empty() {
            break;
        }
        tokio::time::sleep(CHECK_INTERVAL).await;
    }
    let releasing = Arc::clone(disks);
    blocking(move || releasing.set_aside_former()).await;
    stale_files.remove().await;
    disks.unlock_former();
}
