//! Runs a site's shell scripts to learn the environment that they produce.
//!
//! Bash gets driver.sh, and a line for each [`Step`]. It prints records that each end in a zero
//! byte: `ended` after each script, then `umask MASK`, `limits TABLE`, `set NAME=VALUE` for
//! Hadoop's variables, `exported NAME=VALUE`, and an empty one to close.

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

/// How long all the scripts together may run.
pub const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_OUTPUT_BYTES: u64 = 8 << 20;
const MAX_BASH_WARNINGS: usize = 20;

const DRIVER: &str = include_str!("driver.sh");
const ENDED: &str = "ended";

/// One step of Hadoop's start-up sequence, which becomes a line of the bash program.
pub(super) enum Step<'a> {
    /// Sources a script.
    Source(PathBuf),
    /// Gives a variable its default.
    Default(Fallback<'a>),
    /// Calls the function `_NAME_hadoop_HOOK` of each shell profile.
    Hook(&'static str),
}

/// A script that is ready for bash to source.
struct Script {
    path: PathBuf,
    /// The path that bash is given: `path`, or the path of `_copy`.
    given: PathBuf,
    _copy: Option<File>,
}

impl Script {
    /// Opens a script. Bash treats carriage returns and a byte order mark as parts of words, so a
    /// script that has any is run from a copy without them.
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

/// Runs the steps and returns the shell's final state. Returns `None` if there is no script among
/// them, or if one did not run to its end.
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
                    // The script is sourced outside any function, where its declarations would be
                    // local.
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

/// What bash printed.
struct Output {
    records: String,
    stderr: String,
    timed_out: bool,
}

fn output_of(mut bash: Command, timeout: Duration) -> io::Result<Output> {
    // The output goes to files, because a process that a script leaves running would hold a pipe
    // open.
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
    // The group's id cannot have been reused, since its leader has not been reaped. It may be
    // empty.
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

/// Turns one of bash's own error messages into a warning, since Hadoop's scripts do not stop at
/// them either. The message may be about a file that a script has sourced.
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
    // Bash quotes the word that it could not parse, which may be part of a password.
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
