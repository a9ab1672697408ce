//! A disk that a case can fill: a tmpfs that only one NodeManager and its containers see.

use std::process::Command;

use crate::site::NODE_VARIABLE;

/// Wraps `daemon` in a mount namespace of its own, in which its local directory is a tmpfs of the
/// given size. The tmpfs disappears with the namespace.
pub fn confine(daemon: &Command, megabytes: u32) -> Command {
    let script = format!(
        r#"directory="${NODE_VARIABLE}/local" && mkdir -p "$directory" &&
           mount -t tmpfs -o size={megabytes}m,mode=755 tmpfs "$directory" && exec "$@""#
    );
    let mut confined = Command::new("unshare");
    confined.args(["--mount", "--map-root-user", "sh", "-c", &script, "sh"]);
    confined.arg(daemon.get_program()).args(daemon.get_args());
    confined.envs(daemon.get_envs().filter_map(|(name, value)| Some((name, value?))));
    confined
}
