//! `--checksetup`, whose checks precede every other command too.

use std::fs;
use std::os::unix::fs::{chown, symlink};
use std::process::Command;

use spinnery_testbed::{GROUP, set_mode};

use crate::node::{Expect, link, text};

#[test]
fn a_sound_setup_passes_in_silence() {
    let node = node!();
    set_mode(&node.cfg, 0o400);
    for mode in [0o6050, 0o4750, 0o6054] {
        set_mode(&node.executor, mode);
        assert_eq!(node.call(&["--checksetup"]).succeeds(), "");
        assert_eq!(Command::new(&node.executor).arg("--checksetup").succeeds(), "");
    }
}

#[test]
fn only_the_group_can_run_it() {
    let node = node!();
    let error = node.job_user.command(&node.executor).arg("--checksetup").output().unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::PermissionDenied);
}

#[test]
fn one_run_lists_every_fault_and_its_commands_fix_them() {
    let node = node!();
    let etc = node.path().join("etc");
    let conf = node.path().join("it's here");
    fs::rename(etc.join("hadoop"), &conf).unwrap();
    symlink(&conf, etc.join("hadoop")).unwrap();
    node.nodemanager.own(&etc);
    set_mode(&conf, 0o775);
    node.nodemanager.own(&node.cfg);
    set_mode(&node.cfg, 0o666);
    node.other_user.own(&node.executor);
    set_mode(&node.executor, 0o755);

    let first =
        format!("{}\n  found:  owned by uid {}\n  wanted: ", text(&etc), node.nodemanager.uid);
    let report = node.call(&["--checksetup"]).fails(24, &first);
    let remedies: Vec<_> = report.lines().filter_map(|line| line.strip_prefix("  fix: ")).collect();
    assert_eq!(remedies.len(), 7, "{report}");
    Command::new("bash").arg("-ec").arg(remedies.join("\n")).succeeds();
    node.call(&["--checksetup"]).succeeds();
}

#[test]
fn a_binary_that_others_can_run_or_change_does_nothing() {
    let node = node!();
    for mode in [0o6051, 0o6052, 0o6070, 0o2050] {
        set_mode(&node.executor, mode);
        node.run(&[], "echo ran").fails(22, &format!("found:  mode {mode:04o}"));
    }
    chown(&node.executor, None, Some(0)).unwrap();
    set_mode(&node.executor, 0o6050);
    Command::new(&node.executor).arg("--checksetup").fails(22, &format!("chgrp {GROUP} "));
}

#[test]
fn a_cfg_that_the_caller_could_have_changed_is_not_obeyed() {
    let node = node!();
    for place in node.cfg.ancestors().take(4) {
        node.nodemanager.own(place);
        node.run(&[], "echo ran").fails(24, &format!("chown root {}", text(place)));
        chown(place, Some(0), None).unwrap();
        for mode in [0o775, 0o757, 0o1777] {
            set_mode(place, mode);
            node.run(&[], "echo ran").fails(24, &format!("found:  mode {mode:04o}"));
        }
        set_mode(place, 0o755);
    }
}

#[test]
fn a_file_that_the_caller_chose_is_not_read_as_root() {
    let node = node!();
    let private = node.path().join("private");
    fs::write(&private, "min.user.id=confidential").unwrap();
    set_mode(&private, 0o600);
    fs::remove_file(&node.cfg).unwrap();
    node.nodemanager.own(node.cfg.parent().unwrap());
    link(&node.nodemanager, &private, &node.cfg);
    let report = node.call(&["--checksetup"]).fails(24, "Permission denied");
    assert!(!report.contains("confidential"), "{report}");
}

#[test]
fn a_link_to_the_binary_does_not_choose_the_cfg() {
    let node = node!();
    let own = node.directory("own", &node.nodemanager);
    for name in ["bin", "etc", "etc/hadoop"] {
        node.directory(own.join(name), &node.nodemanager);
    }
    fs::copy(&node.cfg, own.join("etc/hadoop/container-executor.cfg")).unwrap();
    node.configure(&format!("banned.users={}", node.job_user.name));
    let arguments = node.run(&[], "echo ran").get_args().map(ToOwned::to_owned).collect::<Vec<_>>();

    symlink(&node.executor, own.join("bin/soft")).unwrap();
    node.nodemanager.command(own.join("bin/soft")).args(&arguments).fails(255, "is banned");
    fs::hard_link(&node.executor, own.join("bin/hard")).unwrap();
    node.nodemanager.command(own.join("bin/hard")).args(&arguments).fails(24, "owned by root");
}

#[test]
fn faults_in_the_cfg_are_named_by_line() {
    let node = node!();
    node.write_cfg("min.user.id=many\nbanned.users\n");
    let report = node.call(&["--checksetup"]).fails(24, "line 1: min.user.id is \"many\"");
    assert!(
        report.contains("line 2: expected key=value") && report.contains("no group"),
        "{report}"
    );

    node.write_cfg("yarn.nodemanager.linux-container-executor.group=spinnery-test-absent");
    node.call(&["--checksetup"]).fails(24, "groupadd --system spinnery-test-absent");
    fs::remove_file(&node.cfg).unwrap();
    node.call(&["--checksetup"]).fails(24, "No such file");
    fs::create_dir(&node.cfg).unwrap();
    node.call(&["--checksetup"]).fails(24, "not a regular file");
}

#[test]
fn a_setuid_bit_without_effect_is_explained() {
    let node = node!();
    let nosuid = "mount --bind bin bin; mount -o remount,bind,nosuid bin";
    node.call_after(nosuid, &["--checksetup"]).fails(22, "mounted nosuid");
    let mut restricted = node.nodemanager.command("setpriv");
    restricted.arg("--no-new-privs").arg(&node.executor).arg("--checksetup");
    restricted.fails(22, "NoNewPrivileges=no");
}
