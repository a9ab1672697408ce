//! Runs the `spinnery` command.

use std::process::{Command, Stdio};

pub const SPINNERY: &str = env!("CARGO_BIN_EXE_spinnery");

/// The `spinnery` command, without any configuration directory from the environment.
pub fn spinnery<const N: usize>(arguments: [&str; N]) -> Command {
    let mut command = Command::new(SPINNERY);
    command
        .args(arguments)
        .env_remove("YARN_CONF_DIR")
        .env_remove("HADOOP_CONF_DIR")
        .stdin(Stdio::null());
    command
}

/// The exit status and output of a finished command.
#[derive(Debug)]
pub struct CommandOutput {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        CommandOutput {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}
