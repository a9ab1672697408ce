//! Preparing a job's directories, and running a program as its user.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use spinnery_testbed::{Account, JOB_GROUP, set_mode};

use crate::node::{APP, Expect, is_empty, link, rights, text};

#[test]
fn the_program_has_the_users_rights_and_no_others() {
    let node = node!();
    let Account { name, uid, gid } = node.job_user;
    let status = node.run(&[], "cat /proc/self/status").succeeds();
    for line in [
        format!("Uid:\t{uid}\t{uid}\t{uid}\t{uid}"),
        format!("Gid:\t{gid}\t{gid}\t{gid}\t{gid}"),
        "CapPrm:\t0000000000000000".to_owned(),
        "CapEff:\t0000000000000000".to_owned(),
        "Umask:\t0027".to_owned(),
    ] {
        assert!(status.lines().any(|found| found == line), "no {line} in {status}");
    }
    assert_eq!(node.run(&[], "id -Gn").succeeds(), format!("{name} {JOB_GROUP}\n"));
}

#[test]
fn the_program_inherits_only_the_standard_streams() {
    let node = node!();
    let mut env = node.call(&["run", node.job_user.name, "alice", APP, "--", "/usr/bin/env"]);
    assert_eq!(env.env("STORE_PASSWORD", "secret").succeeds(), "");

    let job = node.run(&[], "head -1; pwd; ls /proc/$$/fd; true");
    let mut caller = node.nodemanager.command("bash");
    caller.args(["-c", "exec \"$@\" 7</dev/null 200</dev/null", "bash"]).current_dir(&node.logs);
    caller.arg(&node.executor).args(job.get_args());
    fs::write(node.path().join("input"), "given\n").unwrap();
    caller.stdin(File::open(node.path().join("input")).unwrap());
    assert_eq!(caller.succeeds(), "given\n/\n0\n1\n2\n");
}

#[test]
fn a_jobs_exit_code_comes_without_a_message() {
    let node = node!();
    assert_eq!(node.run(&node.disks(), "exit 24").fails(24, ""), "");
    let absent = ["run", node.job_user.name, "alice", APP, "--", "/absent"];
    node.call(&absent).fails(7, "container-executor: cannot run /absent");
}

#[test]
fn directories_are_the_users_and_readable_by_the_nodemanager() {
    let node = node!();
    let directories = [node.local.join("usercache/alice"), node.logs.join(APP)];
    let wanted = (node.job_user.uid, node.nodemanager.gid, 0o2750);
    // Launches of one application race each other.
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| node.run(&node.disks(), "true").succeeds());
        }
    });
    assert_eq!(directories.each_ref().map(rights), [wanted; 2]);

    for directory in &directories {
        node.job_user.own(directory);
        set_mode(directory, 0);
    }
    let log = directories[1].join("container/stdout");
    node.run(
        &node.disks(),
        &format!("cd {}; mkdir container; echo hi >{}", text(&directories[1]), text(&log)),
    )
    .succeeds();
    assert_eq!(directories.each_ref().map(rights), [wanted; 2]);
    assert_eq!(node.nodemanager.command("cat").arg(log).succeeds(), "hi\n");
}

#[test]
fn the_nodemanagers_own_account_can_be_the_jobs() {
    let node = node!();
    let mut run = node.call(&["run", node.nodemanager.name, "alice", APP]);
    let status = run.args(node.disks()).args(["--", "/bin/cat", "/proc/self/status"]).succeeds();
    assert!(status.contains("CapPrm:\t0000000000000000"), "{status}");
    assert_eq!(rights(node.logs.join(APP)), (node.nodemanager.uid, node.nodemanager.gid, 0o2750));
}

#[test]
fn one_failed_disk_among_several_is_passed_over() {
    let node = node!();
    let gone = node.path().join("gone");
    node.run(&["--log-dir", text(&gone)], "echo ran").fails(5, "No such file");
    let full = node.directory("read-only", &node.nodemanager);
    let job = node.run(
        &["--log-dir", text(&gone), "--log-dir", text(&full), "--log-dir", text(&node.logs)],
        "true",
    );
    let arguments: Vec<_> = job.get_args().map(|argument| argument.to_str().unwrap()).collect();
    node.call_after("mount --bind -o ro read-only read-only", &arguments).succeeds();
    assert!(is_empty(full) && node.logs.join(APP).is_dir());
}

#[test]
fn a_disk_must_be_the_callers() {
    let node = node!();
    let roots = node.path().join("etc/empty");
    fs::create_dir(&roots).unwrap();
    let others = node.directory("others", &node.other_user);
    link(&node.nodemanager, &roots, &node.local.join("link"));
    for disk in [&roots, &others, &node.local.join("link")] {
        let options = ["--log-dir", text(disk), "--log-dir", text(&node.logs)];
        node.run(&options, "echo ran").fails(5, "not to the NodeManager's account");
        assert!(is_empty(disk));
    }
    let cache = node.local.join("usercache");
    node.other_user.own(&cache);
    node.run(&node.disks(), "echo ran").fails(20, "not to the NodeManager's account");
    assert!(is_empty(cache));
}

#[test]
fn a_disk_must_be_one_that_the_cfg_names() {
    let node = node!();
    let alias = node.path().join("alias");
    let named = node.logs.join("named");
    symlink(&node.logs, &alias).unwrap();
    node.configure(&format!("yarn.nodemanager.log-dirs={},{}", text(&alias), text(&named)));
    node.run(&["--log-dir", text(&node.logs)], "true").succeeds();

    let elsewhere = node.directory("elsewhere", &node.nodemanager);
    link(&node.nodemanager, &elsewhere, &named);
    for disk in [&elsewhere, &named] {
        node.run(&["--log-dir", text(disk)], "echo ran")
            .fails(5, "not among yarn.nodemanager.log-dirs");
    }
    assert!(is_empty(elsewhere));
    node.configure(&format!("yarn.nodemanager.local-dirs={}", text(&node.logs)));
    node.run(&node.disks(), "echo ran").fails(5, "not among yarn.nodemanager.local-dirs");
}

#[test]
fn no_link_below_a_disk_is_followed() {
    let node = node!();
    let home = node.directory("home", &node.job_user);
    let before = rights(&home);
    link(&node.nodemanager, &home, &node.logs.join(APP));
    node.run(&node.disks()[2..], "echo ran").fails(36, "Not a directory");

    let cache = node.local.join("usercache");
    link(&node.nodemanager, &home, &cache.join("alice"));
    node.run(&node.disks()[..2], "echo ran").fails(20, "Not a directory");

    let elsewhere = node.directory("elsewhere", &node.nodemanager);
    fs::remove_dir_all(&cache).unwrap();
    link(&node.nodemanager, &elsewhere, &cache);
    node.run(&node.disks()[..2], "echo ran").fails(20, "Not a directory");
    assert_eq!(rights(&home), before);
    assert!(is_empty(elsewhere));
}

#[test]
fn nothing_that_exists_changes_its_owner() {
    let node = node!();
    let theirs = node.directory(node.logs.join(APP), &node.other_user);
    node.run(&node.disks(), "echo ran").fails(36, "belongs to uid");
    assert_eq!(rights(&theirs), (node.other_user.uid, node.other_user.gid, 0o755));

    fs::remove_dir(&theirs).unwrap();
    fs::hard_link(&node.cfg, &theirs).unwrap();
    node.run(&node.disks(), "echo ran").fails(36, "Not a directory");
    assert_eq!(rights(&node.cfg), (0, 0, 0o644));
}

#[test]
fn a_rename_during_the_call_gains_nothing() {
    let node = node!();
    let place = node.logs.join(APP);
    let roots = node.logs.join("roots");
    fs::create_dir(&roots).unwrap();
    let handle = File::open(&roots).unwrap();
    let state = || {
        rustix::fs::fstat(&handle)
            .map(|status| (status.st_uid, status.st_gid, status.st_mode))
            .unwrap()
    };
    let before = state();
    let done = AtomicBool::new(false);
    let launch = |mut command: Command| command.output().unwrap().status.code();
    let codes: Vec<_> = thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                let _ = renameat_with(CWD, &place, CWD, &roots, RenameFlags::EXCHANGE);
                thread::yield_now();
            }
        });
        let codes = (0..40).map(|_| launch(node.run(&node.disks(), "true"))).collect();
        done.store(true, Ordering::Relaxed);
        codes
    });
    assert!(codes.iter().all(|code| matches!(code, Some(0 | 36))), "{codes:?}");
    assert_eq!(state(), before);
}
