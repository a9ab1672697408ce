//! Mounting, and changes to the top group. A test that succeeds at either changes the machine, so
//! it is ignored unless asked for, as `cargo xtask guest` does in a virtual machine.

use std::fs;
use std::path::Path;
use std::process::Command;

use spinnery_testbed::own_cgroup;

use crate::node::{Expect, Node, is_empty, link, rights, text};

const ALLOWED: &str = "feature.mount-cgroup.enabled=true";

fn arguments(controllers: &str, place: &Path) -> [String; 3] {
    ["--mount-cgroups".into(), "/hadoop-yarn".into(), format!("{controllers}={}", text(place))]
}

fn mount(node: &Node, controllers: &str, place: &Path) -> Command {
    node.call(&arguments(controllers, place).each_ref().map(String::as_str))
}

/// Mounts in a namespace of its own, so that a mount that should have been refused does not stay.
fn try_mount(node: &Node, place: &Path) -> Command {
    node.call_after("", &arguments("cpu", place).each_ref().map(String::as_str))
}

fn require_guest() {
    assert!(std::env::var_os("SPINNERY_TEST_CGROUPS").is_some(), "run `cargo xtask guest`");
}

#[test]
fn mounting_needs_the_feature_flag() {
    let node = node!();
    let place = node.directory("cpu", &node.nodemanager);
    try_mount(&node, &place).fails(32, "set feature.mount-cgroup.enabled=true");
}

#[test]
fn only_an_empty_directory_meant_for_it_is_mounted_on() {
    let node = node!();
    node.configure(ALLOWED);
    let cron = node.directory("cron.d", &node.nodemanager);
    let place = node.local.join("cpu");
    try_mount(&node, &cron).fails(3, "not named after a controller");
    try_mount(&node, &place).fails(3, "mkdir -p");
    link(&node.nodemanager, &cron, &place);
    try_mount(&node, &place).fails(3, "Not a directory");

    let place = node.directory("cpu", &node.other_user);
    try_mount(&node, &place).fails(3, "not to the NodeManager's account");
    node.nodemanager.own(&place);
    fs::write(place.join("file"), "").unwrap();
    try_mount(&node, &place).fails(3, "is not empty");

    node.configure(&format!("{ALLOWED}\n[cgroups]\nroot={}", text(&node.local)));
    try_mount(&node, &node.directory("logs/cpu", &node.nodemanager)).fails(3, "is not in the root");
}

#[test]
#[ignore = "mounts cgroups"]
fn guest_v1_controllers_are_mounted_and_given_a_hierarchy() {
    require_guest();
    let node = node!();
    node.configure(ALLOWED);
    for (controllers, name, file) in
        [("pids", "pids", "pids.max"), ("cpu,cpuacct", "cpu", "cpu.shares")]
    {
        let place = node.path().join(name);
        fs::create_dir(&place).unwrap();
        mount(&node, controllers, &place).succeeds();
        mount(&node, controllers, &place).succeeds();
        let mounts = fs::read_to_string("/proc/mounts").unwrap();
        let entries: Vec<_> = mounts.lines().filter(|line| line.contains(text(&place))).collect();
        assert!(
            matches!(entries[..], [entry] if entry.contains("nosuid,nodev,noexec")),
            "{mounts}"
        );
        assert_eq!(rights(place.join("hadoop-yarn").join(file)).0, node.nodemanager.uid);
        assert_eq!(rights(place.join("cgroup.procs")).0, 0);
        fs::remove_dir(place.join("hadoop-yarn")).unwrap();
        Command::new("umount").arg(&place).succeeds();
    }
}

#[test]
#[ignore = "mounts cgroups"]
fn guest_v1_one_of_two_co_mounted_controllers_cannot_be_mounted_alone() {
    require_guest();
    let node = node!();
    node.configure(ALLOWED);
    let place = node.directory("cpu", &node.nodemanager);
    mount(&node, "cpu", &place).fails(255, "together with other controllers");
    assert!(is_empty(place));
}

#[test]
#[ignore = "changes the top cgroup"]
fn guest_v2_controllers_are_passed_down_only_from_groups_open_to_yarn() {
    require_guest();
    let node = node!();
    let controllers_of_new = |group: &Path| {
        node.call(&["create-cgroup", text(group)]).succeeds();
        fs::read_to_string(group.join("cgroup.controllers")).unwrap().trim().to_owned()
    };
    let top = own_cgroup("cpu");
    fs::write(top.join("cgroup.subtree_control"), "-cpu -memory").unwrap();
    assert_eq!(controllers_of_new(&top.join("site/hadoop-yarn")), "cpu memory");
    for created in ["site/hadoop-yarn", "site"] {
        fs::remove_dir(top.join(created)).unwrap();
    }

    let service = node.cgroup("cpu");
    assert_eq!(controllers_of_new(&service.join("hadoop-yarn")), "");
    node.configure(&format!("[cgroups]\nroot={}", text(&service)));
    assert_eq!(controllers_of_new(&service.join("hadoop-yarn")), "cpu memory");
}
