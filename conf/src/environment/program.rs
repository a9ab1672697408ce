//! Programs that the configuration names and a daemon runs, such as topology and health scripts.

use std::collections::BTreeMap;
use std::env::split_paths;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use super::Environment;

/// The most bytes of a `#!` line that the kernel reads.
const MAX_FIRST_LINE_BYTES: u64 = 256;

/// A site's program, with the environment variables that it runs with.
#[derive(Clone, PartialEq, Eq)]
pub struct Program {
    /// A name without a slash is looked for on the daemon's `PATH`.
    pub path: PathBuf,
    variables: Arc<BTreeMap<String, String>>,
}

/// Leaves out the variables, which may hold passwords.
impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}

impl Program {
    /// The program at `path`, to be run with the exported variables of `environment`.
    pub fn new(path: impl Into<PathBuf>, environment: &Environment) -> Self {
        Program { path: path.into(), variables: Arc::new(environment.variables.clone()) }
    }

    /// A command that runs the program with the daemon's variables and no others.
    pub fn command(&self) -> Command {
        self.command_for(&self.path)
    }

    /// Like [`Program::command`], for a script without a `#!` line. Java runs such a script with
    /// the shell, so real sites have them.
    pub fn shell_command(&self) -> Command {
        let mut command = self.command_for(Path::new("/bin/sh"));
        command.arg(self.file().unwrap_or(self.path.clone()));
        command
    }

    fn command_for(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.variables.iter());
        command
    }

    fn file(&self) -> Option<PathBuf> {
        if self.path.as_os_str().as_encoded_bytes().contains(&b'/') {
            return self.path.is_file().then(|| self.path.clone());
        }
        let search_path = split_paths(self.variables.get("PATH")?);
        search_path.map(|directory| directory.join(&self.path)).find(|file| file.is_file())
    }

    /// Why the program cannot work on this machine, as far as that shows without running it.
    pub fn defect(&self) -> Option<&'static str> {
        let Some(file) = self.file() else { return Some("is not a file on this machine") };
        if !file.metadata().is_ok_and(|metadata| metadata.mode() & 0o111 != 0) {
            return Some("is not executable");
        }
        let mut start = Vec::new();
        File::open(file).ok()?.take(MAX_FIRST_LINE_BYTES).read_to_end(&mut start).ok()?;
        let first_line = start.split(|&byte| byte == b'\n').next()?;
        if encoding_rs::Encoding::for_bom(first_line).is_some() {
            return Some("starts with a byte order mark, which hides its #! line");
        }
        (first_line.starts_with(b"#!") && first_line.contains(&b'\r'))
            .then_some("has a carriage return in its #! line")
    }
}
