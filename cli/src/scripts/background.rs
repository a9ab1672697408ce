//! `--daemon start`, `stop` and `status`, with the pid and log files of Hadoop's scripts.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use rustix::process::{Pid, Signal, kill_process, setpriority_process, setsid};
use spinnery_conf::Environment;

use super::log_file::rotate;
use super::{DaemonAction, Invocation, numeric_variable};
use crate::terminal::print_note;

/// The exit statuses of `--daemon status`, which are those of an init script.
const DEAD: u8 = 1;
const NOT_RUNNING: u8 = 3;
const START_TIMEOUT: Duration = Duration::from_secs(60);
const KILL_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(20);
const OLD_OUT_FILES: u32 = 5;
const MAX_SHOWN_BYTES: u64 = 16 << 10;

/// A background daemon, identified by its pid file.
struct Daemon<'a> {
    subcommand: &'a str,
    environment: &'a Environment,
    /// The stem of its file names: `hadoop-USER-SUBCOMMAND`.
    name: String,
    pid_file: PathBuf,
}

pub(super) fn run(
    action: DaemonAction,
    invocation: &Invocation,
    environment: &Environment,
) -> anyhow::Result<ExitCode> {
    let user = environment.shell_variable("HADOOP_IDENT_STRING");
    let name = format!("hadoop-{}-{}", user.unwrap_or(environment.user()), invocation.subcommand);
    let pid_dir = environment.shell_variable("HADOOP_PID_DIR").unwrap_or_default();
    let pid_file = Path::new(pid_dir).join(format!("{name}.pid"));
    let daemon = Daemon { subcommand: invocation.subcommand, environment, name, pid_file };
    match action {
        DaemonAction::Start => daemon.start(invocation)?,
        DaemonAction::Stop => daemon.stop()?,
        DaemonAction::Status if daemon.running_pid()?.is_some() => {}
        DaemonAction::Status => {
            return Ok(if daemon.pid_file.exists() { DEAD } else { NOT_RUNNING }.into());
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Daemon<'_> {
    /// The argument by which Hadoop's scripts recognize a daemon's process.
    fn marker_argument(&self) -> String {
        format!("-Dproc_{}", self.subcommand)
    }

    /// Whether the process is this daemon, either Spinnery's or Apache's. The kernel may have
    /// reused the pid since the pid file was written.
    fn is_running_as(&self, pid: Pid) -> bool {
        let args = fs::read(format!("/proc/{}/cmdline", pid.as_raw_pid())).unwrap_or_default();
        args.split(|&byte| byte == 0).any(|arg| arg == self.marker_argument().as_bytes())
    }

    fn running_pid(&self) -> anyhow::Result<Option<Pid>> {
        let text = match read_prefix(&self.pid_file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text.with_context(|| format!("cannot read {}", self.pid_file.display()))?,
        };
        let pid = text.trim().parse().ok().filter(|&pid| pid > 0).and_then(Pid::from_raw);
        Ok(pid.filter(|&pid| self.is_running_as(pid)))
    }

    fn start(&self, invocation: &Invocation) -> anyhow::Result<()> {
        let logs = Path::new(&self.environment.system_properties["hadoop.log.dir"]);
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let [log, out] =
            ["log", "out"].map(|kind| logs.join(format!("{}-{host}.{kind}", self.name)));
        let unwritable =
            |path: &Path| format!("cannot write {}; set HADOOP_LOG_DIR", path.display());
        fs::create_dir_all(logs).with_context(|| unwritable(logs))?;
        // A lock on the log serializes concurrent starts.
        let start_lock = File::options()
            .append(true)
            .create(true)
            .open(&log)
            .with_context(|| unwritable(&log))?;
        start_lock.lock()?;
        if let Some(pid) = self.running_pid()? {
            bail!(
                "{} is running as process {}.  Stop it first.",
                self.subcommand,
                pid.as_raw_pid()
            );
        }
        let mut pid_file = self.new_pid_file().with_context(|| {
            format!("cannot write {}; set HADOOP_PID_DIR", self.pid_file.display())
        })?;
        let started = rotate(&out, OLD_OUT_FILES)
            .and_then(|()| File::options().append(true).create(true).open(&out));
        let started = started.with_context(|| unwritable(&out)).and_then(|output| {
            let (child, ready) = self.spawn(invocation, &log, output)?;
            writeln!(pid_file, "{}", child.id())?;
            self.await_readiness(child, ready, &out)
        });
        started.inspect_err(|_| drop(fs::remove_file(&self.pid_file)))
    }

    /// Creates the pid file afresh, so as never to write through a symbolic link left in /tmp.
    fn new_pid_file(&self) -> io::Result<File> {
        self.pid_file.parent().map_or(Ok(()), fs::create_dir_all)?;
        let _ = fs::remove_file(&self.pid_file);
        File::create_new(&self.pid_file)
    }

    /// Spawns the daemon. Its standard input is a socket on which it reports readiness.
    fn spawn(
        &self,
        invocation: &Invocation,
        log: &Path,
        output: File,
    ) -> anyhow::Result<(Child, UnixStream)> {
        if let Some(niceness) = numeric_variable(self.environment, "HADOOP_NICENESS")?
            && let Err(error) = setpriority_process(None, niceness)
        {
            print_note(format_args!(
                "cannot set the niceness of {} to {niceness}: {error}",
                self.subcommand
            ));
        }
        let mut command = Command::new(std::env::current_exe()?);
        command
            .arg(self.marker_argument())
            .arg("--log-file")
            .arg(log)
            .args(invocation.forwarded_args(&["--daemon"])?);
        let logger = self.environment.shell_variable("HADOOP_DAEMON_ROOT_LOGGER");
        let logger = logger.and_then(|logger| logger.split(',').next());
        let level = logger.filter(|level| level.parse::<tracing::Level>().is_ok());
        command.envs(level.map(|level| ("SPINNERY_LOG_LEVEL", level)));
        // The daemon runs the `-env.sh` scripts itself, but it reads these variables earlier.
        command.envs(
            self.environment.variables.iter().filter(|(name, _)| name.starts_with("SPINNERY_")),
        );
        let (ready, child_end) = UnixStream::pair()?;
        command.stdin(OwnedFd::from(child_end)).stdout(output.try_clone()?).stderr(output);
        Ok((command.spawn().context("cannot start the daemon")?, ready))
    }

    fn await_readiness(
        &self,
        mut child: Child,
        mut ready: UnixStream,
        out: &Path,
    ) -> anyhow::Result<()> {
        let log = out.with_extension("log");
        ready.set_read_timeout(Some(START_TIMEOUT))?;
        match ready.read(&mut [0]) {
            Ok(1..) => {}
            Err(_) if child.try_wait()?.is_none() => {
                print_note(format_args!(
                    "{} is still starting; see {}",
                    self.subcommand,
                    log.display()
                ));
            }
            _ => {
                child.wait()?;
                let output = read_prefix(out)?;
                let cause = output.trim().trim_start_matches("spinnery: ");
                bail!("{} did not start: {cause}\nSee also {}", self.subcommand, log.display())
            }
        }
        Ok(())
    }

    fn stop(&self) -> anyhow::Result<()> {
        if let Some(pid) = self.running_pid()? {
            let seconds = numeric_variable::<f64>(self.environment, "HADOOP_STOP_TIMEOUT")?
                .unwrap_or_default();
            let timeout = Duration::try_from_secs_f64(seconds.max(1.0)).unwrap_or(Duration::MAX);
            if !self.signal_and_wait(pid, Signal::TERM, timeout)? {
                print_note(format_args!(
                    "{} did not stop gracefully after {seconds} seconds (HADOOP_STOP_TIMEOUT), and is killed",
                    self.subcommand
                ));
                ensure!(
                    self.signal_and_wait(pid, Signal::KILL, KILL_TIMEOUT)?,
                    "Unable to kill {}",
                    pid.as_raw_pid()
                );
            }
        }
        // Another daemon may have been started meanwhile, and the pid file is then that one's.
        if self.running_pid()?.is_none() {
            let _ = fs::remove_file(&self.pid_file);
        }
        Ok(())
    }

    /// Sends the signal, and returns whether the process ended within the timeout.
    fn signal_and_wait(&self, pid: Pid, signal: Signal, timeout: Duration) -> anyhow::Result<bool> {
        match kill_process(pid, signal) {
            Err(rustix::io::Errno::SRCH) => return Ok(true),
            sent => sent.with_context(|| format!("cannot stop process {}", pid.as_raw_pid()))?,
        }
        let start = Instant::now();
        while is_alive(pid) && start.elapsed() < timeout {
            sleep(POLL_INTERVAL);
        }
        Ok(!is_alive(pid))
    }
}

/// Whether any thread of the process still runs. A process holds its ports and locks until its last
/// thread has exited, and may then remain as a zombie.
fn is_alive(pid: Pid) -> bool {
    let status = fs::read_to_string(format!("/proc/{}/status", pid.as_raw_pid()));
    status
        .is_ok_and(|status| !(status.contains("\nState:\tZ") && status.contains("\nThreads:\t1\n")))
}

fn read_prefix(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_SHOWN_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Called in the daemon to leave the terminal and session of the process that started it.
pub fn detach() {
    let _ = setsid();
}

/// Called in the daemon to let `--daemon start` return. Errors are ignored, because that command
/// may have stopped waiting.
pub fn announce_readiness() {
    if let Ok(socket) = io::stdin().as_fd().try_clone_to_owned() {
        let _ = UnixStream::from(socket).write_all(b"\n");
    }
}
