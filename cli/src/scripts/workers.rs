//! `--workers`: runs the same command on other hosts, over ssh.

use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::Mutex;
use std::thread::scope;

use anyhow::{Context, ensure};
use spinnery_conf::{Environment, lines, read_text};

use super::{Invocation, Options, numeric_variable};
use crate::terminal::{escape_controls, print_note};

/// The default of `HADOOP_SSH_OPTS` in Hadoop's scripts.
const SSH_OPTIONS: &str = "-o BatchMode=yes -o StrictHostKeyChecking=no -o ConnectTimeout=10s";
const DEFAULT_PARALLELISM: usize = 10;

pub(super) fn run(
    options: &Options,
    invocation: &Invocation,
    environment: &Environment,
) -> anyhow::Result<ExitCode> {
    let hosts = match &options.hostnames {
        Some(names) => parse_hosts(names).context("--hostnames")?,
        None => read_hosts(&workers_file(options, invocation.config_dir, environment))?,
    };
    let command = invocation.shell_command(&["--workers", "--hostnames", "--hosts"])?;
    let parallelism = numeric_variable(environment, "HADOOP_SSH_PARALLEL")?
        .unwrap_or(DEFAULT_PARALLELISM)
        .clamp(1, hosts.len());
    let waiting = Mutex::new(hosts.iter());
    let failures = || {
        let taken = std::iter::from_fn(|| waiting.lock().ok()?.next());
        let outcomes =
            taken.map(|host| run_on(host, environment, &command).with_context(|| host.clone()));
        outcomes.filter_map(Result::err).collect::<Vec<_>>()
    };
    let failures: Vec<_> = scope(|scope| {
        let threads: Vec<_> = (0..parallelism).map(|_| scope.spawn(failures)).collect();
        threads.into_iter().flat_map(|thread| thread.join()).flatten().collect()
    });
    failures.iter().for_each(|failure| print_note(format_args!("{failure:#}")));
    Ok(if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn workers_file(options: &Options, directory: &Path, environment: &Environment) -> PathBuf {
    let candidates = match (&options.hosts, environment.shell_variable("HADOOP_WORKERS")) {
        (Some(named), _) => vec![named.clone(), directory.join(named)],
        (_, Some(named)) => vec![named.into()],
        _ => vec![directory.join("workers"), directory.join("slaves")],
    };
    candidates.iter().find(|file| file.is_file()).unwrap_or(&candidates[0]).clone()
}

fn read_hosts(file: &Path) -> anyhow::Result<Vec<String>> {
    let read = || parse_hosts(&read_text(file)?);
    read().with_context(|| format!("cannot read the hosts from {}", file.display()))
}

fn parse_hosts(text: &str) -> anyhow::Result<Vec<String>> {
    let mut hosts = Vec::new();
    for (number, line) in lines(text) {
        let names = line
            .split('#')
            .next()
            .unwrap_or_default()
            .split(|character: char| character == ',' || character.is_whitespace());
        for host in names.filter(|name| !name.is_empty()) {
            let is_plain = host
                .chars()
                .all(|character| character.is_alphanumeric() || "-_.:@[]%".contains(character));
            ensure!(
                is_plain && !host.starts_with('-'),
                "line {number}: {host:?} is not a host name"
            );
            hosts.push(host.to_owned());
        }
    }
    ensure!(!hosts.is_empty(), "it names no host");
    Ok(hosts)
}

fn run_on(host: &str, environment: &Environment, command: &str) -> anyhow::Result<()> {
    let options = match environment.has_shell_variable("HADOOP_SSH_OPTS") {
        true => environment.shell_variable("HADOOP_SSH_OPTS").unwrap_or_default(),
        false => SSH_OPTIONS,
    };
    let (output, input) = io::pipe()?;
    let mut child = (Command::new("ssh").args(options.split_whitespace()).args([host, command]))
        .envs(&environment.variables)
        .stdin(Stdio::null())
        .stdout(input.try_clone()?)
        .stderr(input)
        .spawn()
        .context("cannot run ssh")?;
    for line in BufReader::new(output).split(b'\n') {
        let _ = writeln!(
            io::stdout(),
            "{host}: {}",
            escape_controls(String::from_utf8_lossy(&line?).trim_end())
        );
    }
    let status = child.wait()?;
    ensure!(status.success(), "ssh ended with {status}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workers_file_may_have_any_line_endings_and_a_byte_order_mark() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let hosts =
            |text: &str| std::fs::write(&file, text).map(|()| read_hosts(file.path())).unwrap();
        for text in ["a\nb\n", "\u{feff}a\r\nb", "# rack 1\r a\t\rb # new\r\r", "a\u{a0}b\n"] {
            assert_eq!(hosts(text).unwrap(), ["a", "b"], "{text:?}");
        }
        let refusal = format!("{:#}", hosts("a\n-oProxyCommand\n").unwrap_err());
        assert!(refusal.ends_with(r#"line 2: "-oProxyCommand" is not a host name"#), "{refusal}");
    }
}
