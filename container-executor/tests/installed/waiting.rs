//! Processes for the executor to act on.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};

use spinnery_testbed::Account;

use crate::node::Node;

/// Processes that end by themselves when this is dropped, since they wait on their input.
pub struct Waiting {
    pub child: Child,
    output: BufReader<ChildStdout>,
}

impl Waiting {
    pub fn start(command: &mut Command) -> Waiting {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Waiting { child, output }
    }

    /// A process in a group of its own, which YARN has not started.
    pub fn bystander(account: &Account) -> Waiting {
        Waiting::start(account.command("cat").process_group(0))
    }

    /// A process of the NodeManager's, with a job below it that leads a process group.
    pub fn supervisor(node: &Node, script: &str) -> Waiting {
        Waiting::supervisor_with(node, &[], script)
    }

    /// The same, with options for the executor's `run`.
    pub fn supervisor_with(node: &Node, options: &[&str], script: &str) -> Waiting {
        let mut command = node.nodemanager.command("bash");
        command.args(["-c", "setsid \"$@\"; echo $?", "bash"]).arg(&node.executor);
        Waiting::start(command.args(node.run(options, script).get_args()).stderr(Stdio::null()))
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim().to_owned()
    }

    /// What is printed until every process has gone.
    pub fn rest(&mut self) -> String {
        let mut rest = String::new();
        self.output.read_to_string(&mut rest).unwrap();
        rest
    }

    pub fn was_left_alone(mut self) -> bool {
        self.child.wait().unwrap().success()
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}
