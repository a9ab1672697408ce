//! Creates files under names that a user chose, without letting any escape from one directory.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use crate::os::IoContext;

/// Returns `name` without its `.` parts, or none if it is absolute or has a `..` part.
pub fn normalize(name: &Path) -> Option<PathBuf> {
    let parts = name.components().filter(|part| *part != Component::CurDir);
    parts.map(|part| matches!(part, Component::Normal(_)).then_some(part)).collect()
}

/// A directory that only this process is filling. Nothing placed through it lands outside, even
/// after links that lead outside have been placed in it.
pub struct ConfinedDirectory<'a> {
    root: &'a Path,
    /// The exact mode of new directories. Without it they get 0750, less the umask.
    directory_mode: Option<u32>,
    /// The last path found to be real directories all the way. Directories are never replaced.
    verified: PathBuf,
    pub directories_created: u64,
}

impl<'a> ConfinedDirectory<'a> {
    pub fn new(root: &'a Path, directory_mode: Option<u32>) -> Self {
        ConfinedDirectory { root, directory_mode, verified: PathBuf::new(), directories_created: 0 }
    }

    /// Creates the directory `name`, and those above it.
    pub fn create_directory(&mut self, name: &Path) -> io::Result<()> {
        let name = normalize(name).ok_or_else(|| escape_error(name, ""))?;
        let known = name.iter().zip(&self.verified).take_while(|(a, b)| a == b).count();
        let mut path = self.root.join(name.iter().take(known).collect::<PathBuf>());
        for part in name.iter().skip(known) {
            path.push(part);
            match fs::symlink_metadata(&path) {
                Ok(found) if found.is_symlink() => {
                    return Err(escape_error(&name, " through a link"));
                }
                Ok(found) if found.is_dir() => continue,
                _ => DirBuilder::new()
                    .mode(0o750)
                    .create(&path)
                    .context("create the directory", &path)?,
            }
            if let Some(mode) = self.directory_mode {
                fs::set_permissions(&path, Permissions::from_mode(mode))
                    .context("protect", &path)?;
            }
            self.directories_created += 1;
        }
        self.verified = name;
        Ok(())
    }

    /// Returns the path of `name`, after creating the directories above it. It fails if one of
    /// those is a link.
    pub fn locate(&mut self, name: &Path) -> io::Result<PathBuf> {
        let relative = normalize(name).ok_or_else(|| escape_error(name, ""))?;
        self.create_directory(relative.parent().ok_or_else(|| escape_error(name, ""))?)?;
        Ok(self.root.join(relative))
    }

    /// Like [`Self::locate`], and also removes any file or link that is at the path.
    pub fn vacate(&mut self, name: &Path) -> io::Result<PathBuf> {
        let path = self.locate(name)?;
        match fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(error).context("replace", &path)
            }
            _ => Ok(path),
        }
    }
}

fn escape_error(name: &Path, how: &str) -> io::Error {
    io::Error::other(format!("{name:?} would create an entry outside of its directory{how}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn no_sequence_of_names_and_links_writes_outside(
            steps in prop::collection::vec(("/?((a|b|\\.|\\.\\.)/){0,3}(a|b|\\.\\.)", 0..3u8), 1..12)
        ) {
            let scratch = tempfile::tempdir().unwrap();
            let root = scratch.path().join("x/y/z/root");
            let outside = scratch.path().join("outside");
            fs::create_dir_all(&root).unwrap();
            fs::create_dir(&outside).unwrap();
            let mut directory = ConfinedDirectory::new(&root, None);
            for (name, kind) in steps {
                let name = match name.strip_prefix('/') {
                    Some(rest) => outside.join(rest),
                    None => PathBuf::from(name),
                };
                let _ = match kind {
                    0 => directory.create_directory(&name),
                    1 => directory.vacate(&name).and_then(|path| fs::write(path, "")),
                    _ => directory.vacate(&name).and_then(|path| std::os::unix::fs::symlink(&outside, path)),
                };
            }
            let count = |name: &str| fs::read_dir(scratch.path().join(name)).unwrap().count();
            prop_assert_eq!(["", "outside", "x", "x/y", "x/y/z"].map(count), [2, 0, 1, 1, 1]);
        }
    }
}
