//! Creates a container's directories and files, as the container's user.
//!
//! Hadoop's script does this with `ln`, `cp`, `ls` and `find`. Doing it here saves a process for
//! each resource and keeps resource names away from the shell.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use crate::os::IoContext;
use crate::os::confined::ConfinedDirectory;

pub const SCRIPT: &str = "launch_container.sh";
pub const TOKENS: &str = "container_tokens";
pub const PRELAUNCH_ERRORS: &str = "prelaunch.err";
/// As the last part of a resource's name, this asks for a link to each file in the resource.
const EACH_CHILD: &str = "*";

/// All that must be on the disks before a container's command runs. It is sent to a supervisor, so
/// its field names are a format.
#[derive(Serialize, Deserialize)]
pub struct WorkDirectory {
    pub path: PathBuf,
    /// The application's directories on the other disks.
    #[serde(rename = "scratch_folders")]
    pub scratch_directories: Vec<PathBuf>,
    /// The container's log directory on each disk. `<LOG_DIR>` is the first.
    #[serde(rename = "log_folders")]
    pub log_directories: Vec<PathBuf>,
    /// None where the executor has arranged for the right mode and group to be inherited.
    #[serde(rename = "log_folder_mode")]
    pub log_directory_mode: Option<u32>,
    /// Each resource's name and its copy in the cache.
    pub links: Vec<(String, PathBuf)>,
    pub script: String,
    /// The content of the token file.
    pub credentials: Vec<u8>,
    /// More files that only the container's user may read, by name.
    #[serde(default)]
    pub private_files: BTreeMap<String, Vec<u8>>,
    /// Variables that are kept out of the script, since that may be copied to the logs.
    #[serde(default)]
    pub private_variables: BTreeMap<String, String>,
    /// Whether the script and a list of the directory's contents go among the logs.
    pub logs_debug_info: bool,
}

/// The main function of the helper that the executor runs as the job's user. It becomes the
/// container.
pub fn enter() -> io::Result<()> {
    let work_directory: WorkDirectory = serde_json::from_reader(io::stdin().lock())?;
    Err(work_directory.prepare()?.exec())
}

impl WorkDirectory {
    /// Creates the directories and files, and returns the command that runs the container in them.
    pub fn prepare(&self) -> io::Result<Command> {
        let Some((logs, other_logs)) = self.log_directories.split_first() else {
            return Err(io::Error::other("the container has no log directory"));
        };
        self.create_log_directory(logs)?;
        create_directories(&self.path.join("tmp"))?;
        // One disk that has just failed should not fail every container until the next check.
        for directory in other_logs {
            let _ = self.create_log_directory(directory);
        }
        for directory in &self.scratch_directories {
            let _ = create_directories(directory);
        }

        let script = self.path.join(SCRIPT);
        write_new(&script, 0o700, self.script.as_bytes())?;
        write_new(&self.path.join(TOKENS), 0o600, &self.credentials)?;
        for (name, content) in &self.private_files {
            write_new(&self.path.join(name), 0o600, content)?;
        }
        let listing = self.link_resources()?;
        if self.logs_debug_info {
            write_new(&logs.join(SCRIPT), 0o640, self.script.as_bytes())?;
            write_new(&logs.join("directory.info"), 0o640, listing.as_bytes())?;
        }

        let mut command = Command::new("/bin/bash");
        command.arg(script).current_dir(&self.path).env_clear().stdin(Stdio::null());
        command.envs(&self.private_variables);
        command.stdout(write_new(&logs.join("prelaunch.out"), 0o644, b"")?);
        command.stderr(write_new(&logs.join(PRELAUNCH_ERRORS), 0o644, b"")?);
        Ok(command)
    }

    fn create_log_directory(&self, directory: &Path) -> io::Result<()> {
        create_directories(directory)?;
        let Some(mode) = self.log_directory_mode else { return Ok(()) };
        // The mode is for the container's directory and for its application's.
        directory.ancestors().take(2).try_for_each(|directory| {
            fs::set_permissions(directory, fs::Permissions::from_mode(mode))
                .context("protect", directory)
        })
    }

    /// Creates the links, and returns a list of them for people to read.
    fn link_resources(&self) -> io::Result<String> {
        let mut directory = ConfinedDirectory::new(&self.path, None);
        let mut listing = format!("Links in {}:\n", self.path.display());
        let mut link = |name: &Path, target: &Path| {
            let _ = writeln!(listing, "{} -> {}", name.display(), target.display());
            let place = directory.vacate(name)?;
            symlink(target, &place).context("create the link", &place)
        };
        for (name, target) in &self.links {
            let name = Path::new(name);
            if name.ends_with(EACH_CHILD) {
                for child in fs::read_dir(target).context("list", target)? {
                    let child = child?;
                    link(&name.with_file_name(child.file_name()), &child.path())?;
                }
            } else {
                link(name, target)?;
            }
        }
        Ok(listing)
    }
}

/// Creates a directory and those above it, closed to users outside its group.
pub fn create_directories(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o750).create(path).context("create the directory", path)
}

fn write_new(path: &Path, mode: u32, content: &[u8]) -> io::Result<File> {
    let create = || {
        // A container that is retried has the files of its last run.
        let _ = fs::remove_file(path);
        let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
        file.write_all(content).map(|()| file)
    };
    create().context("write", path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn work_directory(scratch: &Path, links: &[(&str, &str)]) -> WorkDirectory {
        fs::create_dir_all(scratch.join("cache/lib")).unwrap();
        fs::write(scratch.join("cache/lib/a.jar"), "a").unwrap();
        WorkDirectory {
            path: scratch.join("work"),
            scratch_directories: Vec::new(),
            log_directories: vec![scratch.join("logs/application/container")],
            log_directory_mode: Some(0o710),
            links: links.iter().map(|(name, to)| (name.to_string(), scratch.join(to))).collect(),
            script: String::new(),
            credentials: b"HDTS".to_vec(),
            private_files: BTreeMap::new(),
            private_variables: BTreeMap::new(),
            logs_debug_info: true,
        }
    }

    #[test]
    fn names_may_have_directories_and_a_star_links_each_child() {
        let scratch = tempfile::tempdir().unwrap();
        let links = [("job/$(x) y", "cache/lib/a.jar"), ("*", "cache/lib")];
        work_directory(scratch.path(), &links).prepare().unwrap();
        for name in ["work/job/$(x) y", "work/a.jar"] {
            assert_eq!(fs::read_to_string(scratch.path().join(name)).unwrap(), "a");
        }
        let tokens = fs::metadata(scratch.path().join("work").join(TOKENS)).unwrap();
        assert_eq!(tokens.permissions().mode() & 0o777, 0o600);
    }

    #[test]
    fn one_resource_cannot_be_linked_into_the_cached_copy_of_another() {
        let scratch = tempfile::tempdir().unwrap();
        let links = [("lib", "cache/lib"), ("lib/planted.jar", "cache/lib/a.jar")];
        let error = work_directory(scratch.path(), &links).prepare().unwrap_err();
        assert!(error.to_string().contains("through a link"), "{error}");
        assert!(!scratch.path().join("cache/lib/planted.jar").exists());
    }
}
