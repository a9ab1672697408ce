//! How the program is linked, and how it treats a wrong command line.

use std::env;
use std::process::Command;

use spinnery_testbed::EXECUTOR_VARIABLE;

use crate::node::{APP, Expect};

#[test]
fn it_names_no_library_directory() {
    let built = env!("CARGO_BIN_EXE_container-executor");
    let binary = env::var_os(EXECUTOR_VARIABLE).unwrap_or(built.into());
    let listing = Command::new("readelf").env("LC_ALL", "C").arg("-d").arg(binary).succeeds();
    assert!(listing.contains("Dynamic section"), "{listing}");
    assert!(!listing.contains("RUNPATH") && !listing.contains("RPATH"), "{listing}");
}

#[test]
fn it_prints_its_version_before_it_is_installed() {
    let mut executor = Command::new(env!("CARGO_BIN_EXE_container-executor"));
    assert_eq!(executor.arg("--version").succeeds(), "spinnery container-executor 3\n");
}

#[test]
fn malformed_arguments_are_refused() {
    let node = node!();
    let user = node.job_user.name;
    for arguments in
        [&[][..], &["run", user], &["run", user, "a", APP, "--"], &["signal", user, "9"]]
    {
        node.call(arguments).fails(1, "Usage:");
    }
    let long = format!("/{}", "a/".repeat(3000));
    for (arguments, cause) in [
        (&[user, "alice", "1"][..], "is no command"),
        (&["run", user, "../alice", APP, "--", "/bin/true"], "not a user's name"),
        (&["run", user, "..", APP, "--", "/bin/true"], "not a user's name"),
        (&["run", user, "alice", "application_1_1/..", "--", "/bin/true"], "application id"),
        (&["run", user, "alice", APP, "--", "true"], "absolute path"),
        (&["run", user, "alice", APP, "--log-dir", "/a/../b", "--", "/bin/true"], "absolute path"),
        (&["run", user, "alice", APP, "--docker", "/a", "--", "/bin/true"], "not an option"),
        (&["move", user, "--oom-score-adj", "-1000", "--", "4194304"], "only OOM score"),
        (&["move", user, "--log-dir", "/a", "--", "4194304"], "not an option"),
        (&["move", user, "--", "1"], "must be above 1"),
        (&["create-cgroup", &long], "4096 bytes"),
        (&["signal", user, "99", "4194304"], "signal's number"),
        (&["--mount-cgroups", "../up", "cpu=/absent/cpu"], "absolute path"),
        (&["--mount-cgroups", "/", "cpu=/absent/cpu"], "cgroup's name"),
        (&["--mount-cgroups", "yarn", "cpu,release_agent=/absent/cpu"], "with controllers from"),
    ] {
        node.call(arguments).fails(3, cause);
    }
}
