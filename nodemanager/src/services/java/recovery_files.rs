//! Keeps a service with its recovery files when the local directories change.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::disks::create_directory;
use crate::layout;

/// The local directories in the order in which the service is to try them: first the one where it
/// ran last. If that is one of the `former`, its recovery files are copied to the first. This
/// blocks.
pub fn directories_for(service: &str, configured: &[PathBuf], former: &[PathBuf]) -> Vec<PathBuf> {
    // site.xml is written at each launch, so its time is that of the last.
    let launched_at = |local: &&PathBuf| {
        let site = layout::service_directory(local, service).join("site.xml");
        site.metadata().and_then(|metadata| metadata.modified()).ok()
    };
    let used = configured.iter().chain(former).filter(|local| launched_at(local).is_some());
    let mut ordered = configured.to_vec();
    match (used.max_by_key(launched_at), configured.first()) {
        (Some(last), Some(first)) if former.contains(last) => {
            let files = |local| layout::service_directory(local, service).join("recovery");
            let _ = fs::remove_dir_all(files(first));
            if let Err(error) = copy_tree(&files(last), &files(first)) {
                tracing::warn!(service, "its recovery files stay in {}: {error}", last.display());
            }
        }
        (last, _) => ordered.sort_by_key(|local| Some(local) != last),
    }
    ordered
}

fn copy_tree(source: &Path, target: &Path) -> io::Result<()> {
    create_directory(target, 0o700)?;
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let copy = target.join(entry.file_name());
        match entry.file_type()?.is_dir() {
            true => copy_tree(&entry.path(), &copy)?,
            false => drop(fs::copy(entry.path(), copy)?),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_keeps_its_recovery_files_when_directories_are_reordered_or_replaced() {
        let scratch = tempfile::tempdir().unwrap();
        let [old, new] = ["old", "new"].map(|name| scratch.path().join(name));
        let home = layout::service_directory(&old, "shuffle");
        fs::create_dir_all(home.join("recovery/db")).unwrap();
        fs::write(home.join("recovery/db/CURRENT"), "executors").unwrap();
        fs::write(home.join("site.xml"), "").unwrap();

        let both = [new.clone(), old.clone()];
        assert_eq!(directories_for("shuffle", &both, &[]), [old, new.clone()]);
        assert_eq!(directories_for("shuffle", &both[..1], &both[1..]), both[..1]);
        let copy = layout::service_directory(&new, "shuffle").join("recovery/db/CURRENT");
        assert_eq!(fs::read_to_string(copy).unwrap(), "executors");
    }
}
