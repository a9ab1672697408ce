//! Runs a site's scripts, which are shell, to learn the environment that they make.
//!
//! Bash gets driver.sh, and a line for each [`Step`]. It prints records that each end in a zero byte:
//! `ended` after each script, then `umask MASK`, `limits TABLE`, `set NAME=VALUE` for Hadoop's
//! variables, `exported NAME=VALUE`, and an empty one to close.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use super::Variables;
use super::limits::ProcessLimits;
use super::shell::{Fallback, HADOOP_ENV, Shell, YARN_ENV};
use crate::files::text::{lines, read_bytes, read_text};
use crate::{Origin, Problem, secrets};

pub const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_OUTPUT_BYTES: u64 = 8 << 20;
const MAX_BASH_WARNINGS: usize = 20;

const DRIVER: &str = include_str!("driver.sh");
const ENDED: &str = "ended";

pub(super) enum Step<'a> {
    Source(PathBuf),
    Default(Fallback<'a>),
    /// Calls the function `_NAME_hadoop_HOOK` of each shell profile.
    Hook(&'static str),
}

struct Script {
    path: PathBuf,
    /// What bash is given: the path, or that of `_copy`.
    given: PathBuf,
    _copy: Option<File>,
}

impl Script {
    /// Bash takes carriage returns and a byte order mark for parts of words. A script that has any
    /// is run from a copy without them.
    fn open(path: &Path) -> io::Result<Self> {
        let bytes = read_bytes(path)?;
        if !bytes.contains(&b'\r') && encoding_rs::Encoding::for_bom(&bytes).is_none() {
            return Ok(Script { path: path.into(), given: path.into(), _copy: None });
        }
        let text = read_text(path)?.replace("\r\n", "\n").replace('\r', "\n");
        let mut copy = File::from(memfd_create("script", MemfdFlags::empty())?);
        copy.write_all(text.as_bytes())?;
        let given = format!("/dev/fd/{}", copy.as_raw_fd()).into();
        Ok(Script { path: path.into(), given, _copy: Some(copy) })
    }
}

/// The shell after the steps, if there are scripts among them and they ran to their end.
pub(super) fn run(
    directory: &Path,
    steps: &[Step],
    variables: &Variables,
    timeout: Duration,
    problems: &mut Vec<Problem>,
) -> Option<Shell> {
    let mut program = OsString::from(DRIVER);
    let mut scripts = Vec::new();
    for step in steps {
        match step {
            Step::Source(path) => match Script::open(path) {
                Ok(script) => {
                    // Not in a function, where what the script declares would be local.
                    program.push("source ");
                    program.push(shell_quote(script.given.as_ref()));
                    program.push(" >/dev/null\nspinnery_ended\n");
                    scripts.push(script);
                }
                Err(error) => {
                    let message = format!("cannot be read, so what it sets is missing: {error}");
                    problems.push(Problem::warning(&origin_of(directory, path), message));
                }
            },
            Step::Default(Fallback { name, base, text, is_exported }) => {
                program.push(format!("spinnery_default {name} '{base}' "));
                program.push(shell_quote(text.as_ref()));
                program.push(format!(" {is_exported}\n"));
            }
            Step::Hook(name) => program.push(format!("spinnery_hook {name} >/dev/null\n")),
        }
    }
    program.push("spinnery_report\n");
    let first = origin_of(directory, &scripts.first()?.path);
    let mut bash = Command::new("bash");
    bash.args(["--norc", "-c"]).arg(program).arg("bash");
    bash.env_clear().envs(variables).env_remove("BASH_ENV");
    let output = match output_of(bash, timeout) {
        Ok(output) => output,
        Err(error) => {
            problems.push(Problem::error(&first, format!("cannot be run with bash: {error}")));
            return None;
        }
    };
    let warnings = output.stderr.lines().filter_map(|line| bash_warning(directory, &scripts, line));
    problems.extend(warnings.take(MAX_BASH_WARNINGS));

    let ended = output.records.split('\0').take_while(|record| *record == ENDED).count();
    let unfinished = scripts.get(ended);
    let message = if output.timed_out {
        format!("did not end within {timeout:?}; take out the command that waits")
    } else if unfinished.is_some() || !output.records.contains("\0umask ") {
        "ends the shell that reads it; take out the exit, or what fails".to_owned()
    } else if !output.records.ends_with("\0\0") {
        format!("exports over {} MiB; export less", MAX_OUTPUT_BYTES >> 20)
    } else {
        return Some(parse_shell(&output.records));
    };
    let origin = unfinished.map_or(first, |script| origin_of(directory, &script.path));
    problems.push(Problem::error(&origin, message));
    None
}

fn shell_quote(text: &OsStr) -> OsString {
    let between_quotes: Vec<&[u8]> = text.as_bytes().split(|&byte| byte == b'\'').collect();
    OsString::from_vec([b"'", &between_quotes.join(&br"'\''"[..])[..], b"'"].concat())
}

fn parse_shell(records: &str) -> Shell {
    let of_kind = |kind| records.split('\0').filter_map(move |record| record.strip_prefix(kind));
    let variables = |kind| {
        let pairs = of_kind(kind).filter_map(|assignment: &str| assignment.split_once('='));
        pairs.map(|(name, value)| (name.to_owned(), value.to_owned()))
    };
    let exported: Variables = variables("exported ").collect();
    let umask = of_kind("umask ").next().unwrap_or_default();
    let limits = of_kind("limits ").next().unwrap_or_default();
    Shell {
        unexported: variables("set ").filter(|(name, _)| !exported.contains_key(name)).collect(),
        limits: Some(ProcessLimits::parse(umask, limits)),
        exported,
    }
}

fn origin_of(directory: &Path, script: &Path) -> Origin {
    Origin::file(&script.strip_prefix(directory).unwrap_or(script).display().to_string())
}

struct Output {
    records: String,
    stderr: String,
    timed_out: bool,
}

fn output_of(mut bash: Command, timeout: Duration) -> io::Result<Output> {
    // Not pipes, which whatever a script leaves running would hold open.
    let records = bounded_file()?;
    let stderr = bounded_file()?;
    bash.stdin(Stdio::null()).stdout(records.try_clone()?).stderr(stderr.try_clone()?);
    let mut child = bash.process_group(0).spawn()?;
    let pid = Pid::from_child(&child);
    let start = Instant::now();
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let is_running = || matches!(waitid(WaitId::Pid(pid), peek), Ok(None));
    while is_running() && start.elapsed() < timeout {
        thread::sleep(Duration::from_millis(2));
    }
    let timed_out = is_running();
    // The group cannot be another's, since its leader has not been waited for. It may be gone.
    let _ = kill_process_group(pid, Signal::KILL);
    child.wait()?;
    Ok(Output { records: written_to(records)?, stderr: written_to(stderr)?, timed_out })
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

/// One of bash's own complaints, in which Hadoop's scripts see no reason to stop either. It may be
/// about a file that a script has sourced.
fn bash_warning(directory: &Path, scripts: &[Script], stderr_line: &str) -> Option<Problem> {
    let (file, rest) =
        stderr_line.split_once(": line ").filter(|(file, _)| file.starts_with('/'))?;
    let (number, mut message) = rest.split_once(": ")?;
    let number: u32 = number.parse().ok()?;
    // After a syntax error bash repeats the whole line.
    if message.starts_with('`') {
        return None;
    }
    let script = scripts.iter().find(|script| script.given == Path::new(file));
    let path = script.map_or(Path::new(file), |script| &script.path);
    // Bash names the word that it stumbled over, which may be a part of a password.
    let text = read_text(path).unwrap_or_default();
    if lines(&text).any(|(at, line)| at == number && secrets::may_hold_secret(line)) {
        let cause = message.rsplit(": ").next().unwrap_or_default();
        message = cause.split('`').next().unwrap_or_default().trim_end();
    }
    let origin = Origin { line: Some(number), ..origin_of(directory, path) };
    Some(Problem::warning(&origin, format!("bash says: {message}")))
}

/// The last line of hadoop-env.sh or yarn-env.sh that assigns to a variable.
pub(super) fn last_assignment(directory: &Path, variable: &str) -> Option<Origin> {
    let assignment = format!("{variable}=");
    let assigns =
        |line: &str| line.split('#').next().is_some_and(|code| code.contains(&assignment));
    [YARN_ENV, HADOOP_ENV].into_iter().find_map(|script| {
        let text = read_text(&directory.join(script)).ok()?;
        let (number, _) = lines(&text).filter(|(_, line)| assigns(line)).last()?;
        Some(Origin { file: script.into(), line: Some(number) })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_that_hangs_is_stopped_and_named() {
        let directory = tempfile::tempdir().unwrap();
        let script = directory.path().join(YARN_ENV);
        std::fs::write(&script, "sleep 600\n").unwrap();
        let variables = [("PATH".to_owned(), "/usr/bin:/bin".to_owned())].into();
        let mut problems = Vec::new();
        let timeout = Duration::from_millis(200);
        let steps = [Step::Source(script)];
        assert!(run(directory.path(), &steps, &variables, timeout, &mut problems).is_none());
        assert_eq!(
            problems[0].to_string(),
            "yarn-env.sh: did not end within 200ms; take out the command that waits"
        );
    }
}
