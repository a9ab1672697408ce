//! Support for running through a link named `yarn`: finds `HADOOP_HOME`, and delegates the
//! subcommands that Spinnery lacks to Hadoop's own script.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use spinnery_conf::Site;

const NAME: &str = "yarn";
/// The name of Hadoop's script once the link has replaced it.
const RENAMED_SCRIPT: &str = "yarn.apache";
const SCRIPT_VARIABLE: &str = "SPINNERY_HADOOP_YARN";
/// The variable that detects delegation loops. It holds a hash of the command, followed by the
/// scripts that the command has passed through.
const VISITED_VARIABLE: &str = "SPINNERY_YARN_TRAIL";

fn invoked_as() -> PathBuf {
    env::args_os().next().unwrap_or_default().into()
}

/// Whether the program was invoked under the name `yarn`.
pub fn is_yarn() -> bool {
    invoked_as().file_name().is_some_and(|name| name == NAME)
}

fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .filter(|directory| directory.is_absolute())
        .collect()
}

fn is_program(path: &Path) -> bool {
    fs::metadata(path)
        .is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}

/// The path of the link or script through which the program was invoked.
pub fn invoked_path() -> Option<PathBuf> {
    match invoked_as() {
        path if path.components().count() > 1 => path::absolute(path).ok(),
        name => search_path()
            .iter()
            .map(|directory| directory.join(&name))
            .find(|path| is_program(path)),
    }
}

/// The value of an environment variable as a path, unless it is unset or empty.
pub fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Executes the program again with `HADOOP_HOME` set, if that is unset and the link is inside a
/// Hadoop installation.
///
/// Hadoop's script derives the variable from its own location, and commands run by ssh and `su -l`
/// rely on that. Daemons and their containers need it in the environment.
pub fn reexec_with_hadoop_home(args: &[OsString]) -> anyhow::Result<()> {
    let home = || Some(fs::canonicalize(invoked_path()?.parent()?).ok()?.parent()?.to_owned());
    let is_hadoop_home = |home: &PathBuf| {
        ["libexec/yarn-config.sh", "etc/hadoop"].iter().any(|name| home.join(name).exists())
    };
    match home().filter(is_hadoop_home) {
        Some(home) if variable("HADOOP_HOME").is_none() => {
            let mut command = Command::new(env::current_exe()?);
            Err(command.arg0(invoked_as()).args(&args[1..]).env("HADOOP_HOME", home).exec().into())
        }
        _ => Ok(()),
    }
}

/// Replaces this process with Hadoop's `yarn` script. Returns if no script is found.
///
/// A script may lead back here with the same command, as a distribution's wrapper around the
/// replaced script does. Such a script is skipped the second time.
pub fn exec_hadoop_script(
    args: &[OsString],
    subcommand_index: usize,
    config_dir: Option<&Path>,
) -> anyhow::Result<()> {
    let command = BuildHasherDefault::<DefaultHasher>::new().hash_one(&args[subcommand_index..]);
    let mut visited: Vec<_> =
        env::split_paths(&env::var_os(VISITED_VARIABLE).unwrap_or_default()).collect();
    if visited.first() != Some(&command.to_string().into()) {
        visited = vec![command.to_string().into()];
    }
    let identity =
        |path: &Path| fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()));
    let own = [env::current_exe()?].into_iter().chain(invoked_path());
    let excluded: Vec<_> =
        own.chain(visited[1..].iter().cloned()).map(|path| identity(&path)).collect();
    let mut candidates = candidates(config_dir).into_iter();
    let Some(script) =
        candidates.find(|path| is_program(path) && !excluded.contains(&identity(path)))
    else {
        return Ok(());
    };
    visited.push(path::absolute(&script)?);
    let error = Command::new(&script)
        .args(&args[1..])
        .env(VISITED_VARIABLE, env::join_paths(visited)?)
        .exec();
    Err(error).with_context(|| format!("cannot run {}", script.display()))
}

/// The paths where Hadoop's script may be, in the order in which they are tried.
fn candidates(config_dir: Option<&Path>) -> Vec<PathBuf> {
    let site = config_dir.map(Site::load);
    let variable = |name| match &site {
        Some(site) => site.environment().shell_variable(name).map(PathBuf::from),
        None => variable(name),
    };
    let homes = ["HADOOP_YARN_HOME", "HADOOP_HOME"]
        .into_iter()
        .filter_map(variable)
        .map(|home| home.join("bin"));
    let own_directory = invoked_path().and_then(|path| Some(path.parent()?.to_owned()));
    let directories = own_directory.into_iter().chain(homes).chain(search_path());
    let standard =
        directories.flat_map(|directory| [RENAMED_SCRIPT, NAME].map(|name| directory.join(name)));
    variable(SCRIPT_VARIABLE).into_iter().chain(standard).collect()
}

/// The error for a subcommand that neither Spinnery nor any script can run.
pub fn no_script_for(subcommand: &OsString) -> anyhow::Error {
    anyhow::anyhow!(
        "{subcommand:?} is not a Spinnery command (see `yarn --help`), and Hadoop's own script was not \
         found. Keep it as {RENAMED_SCRIPT} in $HADOOP_HOME/bin, or name it in {SCRIPT_VARIABLE}"
    )
}
