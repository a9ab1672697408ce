//! Who a job may run as.

use std::fs;

use crate::node::{APP, Expect, Node, is_empty};

/// Every command that acts as a user refuses this one.
#[track_caller]
fn assert_refused(node: &Node, user: &str, cause: &str) {
    let mut run = node.call(&["run", user, "alice", APP]);
    run.args(node.disks()).args(["--", "/bin/echo", "ran"]).fails(255, cause);
    assert!(is_empty(&node.logs));
    // No process has this id: it is the kernel's highest limit.
    node.call(&["signal", user, "18", "4194304"]).fails(255, cause);
    let mut delete = node.call(&["delete", user]);
    delete.args(node.disks()).arg("--").arg(node.logs.join(APP)).fails(255, cause);
}

#[test]
fn root_is_refused_whatever_the_cfg_says() {
    let node = node!();
    node.configure("min.user.id=0\nbanned.users=bin\nallowed.system.users=root");
    assert_refused(&node, "root", "Running as root is not allowed");
}

#[test]
fn an_unknown_name_or_a_number_is_no_user() {
    let node = node!();
    for name in ["spinnery-test-absent", &node.job_user.uid.to_string(), "0", "--help"] {
        assert_refused(&node, name, &format!("User {name} not found"));
    }
}

#[test]
fn a_ban_wins_over_an_allowance() {
    let node = node!();
    let user = node.job_user.name;
    node.configure(&format!("allowed.system.users={user}\nbanned.users=yarn, {user}"));
    assert_refused(&node, user, "is banned");
}

#[test]
fn a_system_user_must_be_allowed_by_name() {
    let node = node!();
    let user = node.system_user.name;
    assert_refused(&node, user, "below the minimum allowed 1000");
    for setting in
        [format!("allowed.system.users={user}"), format!("min.user.id={}", node.system_user.uid)]
    {
        node.configure(&setting);
        let uid = node.call(&["run", user, "alice", APP, "--", "/usr/bin/id", "-u"]).succeeds();
        assert_eq!(uid.trim(), node.system_user.uid.to_string());
    }
}

#[test]
fn accounts_are_judged_by_id_whatever_their_name() {
    let node = node!();
    let banned = &node.other_user;
    node.configure(&format!("min.user.id=0\nbanned.users={}", banned.name));
    let accounts = [
        ("second-root", 0, "Running as root is not allowed"),
        ("second-name", banned.uid, "is banned"),
        ("reserved", 65535, "has a reserved id"),
    ];
    let mut passwd = fs::read_to_string("/etc/passwd").unwrap();
    for (name, uid, _) in accounts {
        passwd += &format!("{name}:x:{uid}:{}::/:/bin/false\n", banned.gid);
    }
    fs::write(node.path().join("passwd"), passwd).unwrap();
    for (name, _, cause) in accounts {
        let arguments = ["run", name, "alice", APP, "--", "/bin/echo", "ran"];
        node.call_after("mount --bind passwd /etc/passwd", &arguments).fails(255, cause);
    }
}
