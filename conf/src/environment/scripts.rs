//! Runs hadoop-env.sh and yarn-env.sh, which are shell, to learn the environment that they make.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::{Origin, Problem};

pub const SCRIPTS: [&str; 2] = ["hadoop-env.sh", "yarn-env.sh"];
pub const PATIENCE: Duration = Duration::from_secs(30);
const MAX_OUTPUT_BYTES: u64 = 8 << 20;
const MAX_COMPLAINTS: usize = 20;

/// Prints [`ENDED`] after each script and then the variables, each followed by a zero byte.
const DRIVER: &str = include_str!("driver.sh");
const ENDED: &str = "ended";

type Variables = BTreeMap<String, String>;

/// The variables after the directory's scripts have run, if it has any and they ran to their end.
pub fn run(
    directory: &Path,
    variables: &Variables,
    patience: Duration,
    problems: &mut Vec<Problem>,
) -> Option<Variables> {
    let scripts: Vec<_> = SCRIPTS.into_iter().filter(|it| directory.join(it).is_file()).collect();
    let first = Origin::file(scripts.first()?);
    let mut bash = Command::new("bash");
    bash.args(["--norc", "-c", DRIVER, "bash"]).args(scripts.iter().map(|it| directory.join(it)));
    bash.env_clear().envs(variables).env_remove("BASH_ENV");
    let output = match output_of(bash, patience) {
        Ok(output) => output,
        Err(error) => {
            problems.push(Problem::error(&first, format!("cannot be run with bash: {error}")));
            return None;
        }
    };
    for script in &scripts {
        problems.extend(complaints(directory, script, &output.remarks));
    }
    let records = output.records.split('\0');
    let ended = records.clone().take_while(|record| *record == ENDED).count();
    let message = match (output.is_late, scripts.get(ended)) {
        (true, _) => format!("did not end within {patience:?}; take out the command that waits"),
        (_, Some(_)) => "ends the shell that reads it; take out the exit, or what fails".to_owned(),
        _ if !output.records.ends_with("\0\0") => {
            format!("exports over {} MiB; export less", MAX_OUTPUT_BYTES >> 20)
        }
        _ => {
            let pairs = records.filter_map(|record| record.split_once('='));
            return Some(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect());
        }
    };
    let origin = scripts.get(ended).map_or(first, |script| Origin::file(script));
    problems.push(Problem::error(&origin, message));
    None
}

struct Output {
    records: String,
    remarks: String,
    is_late: bool,
}

fn output_of(mut bash: Command, patience: Duration) -> io::Result<Output> {
    // Not pipes, which whatever a script leaves running would hold open.
    let (records, remarks) = (bounded_file()?, bounded_file()?);
    bash.stdin(Stdio::null()).stdout(records.try_clone()?).stderr(remarks.try_clone()?);
    let mut child = bash.process_group(0).spawn()?;
    let (pid, start) = (Pid::from_child(&child), Instant::now());
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let is_running = || matches!(waitid(WaitId::Pid(pid), peek), Ok(None));
    while is_running() && start.elapsed() < patience {
        thread::sleep(Duration::from_millis(2));
    }
    let is_late = is_running();
    // The group cannot be another's, since its leader has not been waited for. It may be gone.
    let _ = kill_process_group(pid, Signal::KILL);
    child.wait()?;
    Ok(Output { records: written_to(records)?, remarks: written_to(remarks)?, is_late })
}

/// A file in memory that refuses to be written past [`MAX_OUTPUT_BYTES`].
fn bounded_file() -> io::Result<File> {
    let file = File::from(memfd_create("output", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
    file.set_len(MAX_OUTPUT_BYTES)?;
    fcntl_add_seals(&file, SealFlags::GROW)?;
    Ok(file)
}

fn written_to(mut file: File) -> io::Result<String> {
    let mut bytes = vec![0; file.stream_position()?.min(MAX_OUTPUT_BYTES) as usize];
    // A script that opens /dev/stderr anew empties the file.
    let length = file.read_at(&mut bytes, 0)?;
    bytes.truncate(length);
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Bash's own complaints, in which Hadoop's scripts see no reason to stop either.
fn complaints(directory: &Path, script: &str, remarks: &str) -> Vec<Problem> {
    let start = format!("{}: line ", directory.join(script).display());
    let complaint = |remark: &str| {
        let (line, message) = remark.strip_prefix(&start)?.split_once(": ")?;
        let origin = Origin { file: script.into(), line: line.parse().ok() };
        // After a syntax error bash repeats the line, which may hold a password.
        (!message.starts_with('`'))
            .then(|| Problem::warning(&origin, format!("bash says: {message}")))
    };
    remarks.lines().filter_map(complaint).take(MAX_COMPLAINTS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_that_hangs_is_stopped_and_named() {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("yarn-env.sh"), "sleep 600\n").unwrap();
        let variables = [("PATH".to_owned(), "/usr/bin:/bin".to_owned())].into();
        let mut problems = Vec::new();
        let patience = Duration::from_millis(200);
        assert_eq!(run(directory.path(), &variables, patience, &mut problems), None);
        assert_eq!(
            problems[0].to_string(),
            "yarn-env.sh: did not end within 200ms; take out the command that waits"
        );
    }
}
