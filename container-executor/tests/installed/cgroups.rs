//! Creating and joining cgroups, on whichever version this machine has.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use crate::node::{Expect, Node, link, rights, text};

fn create(node: &Node, group: &Path) -> Command {
    node.call(&["create-cgroup", text(group)])
}

fn join(node: &Node, group: &Path) -> Command {
    node.run(&["--cgroup", text(group)], "cat /proc/self/cgroup")
}

#[test]
fn a_new_group_is_the_nodemanagers_to_use() {
    let node = node!();
    let groups = ["cpu", "memory"].map(|name| node.cgroup(name).join("site/hadoop-yarn"));
    let mut options = Vec::new();
    for group in &groups {
        create(&node, group).succeeds();
        create(&node, group).succeeds();
        assert_eq!(rights(group), (node.nodemanager.uid, node.nodemanager.gid, 0o755));
        assert_eq!(rights(group.join("cgroup.procs")).0, node.nodemanager.uid);
        let container = group.join("container_1");
        node.nodemanager.command("mkdir").arg("-p").arg(&container).succeeds();
        options.extend(["--cgroup".to_owned(), text(&container).to_owned()]);
    }
    let options: Vec<&str> = options.iter().map(String::as_str).collect();
    let script = format!("grep -lx $$ {}/cgroup.procs {}/cgroup.procs", options[1], options[3]);
    assert_eq!(node.run(&options, &script).succeeds().lines().count(), 2);
}

#[test]
fn a_group_that_exists_is_neither_handed_over_nor_joined() {
    let node = node!();
    let group = node.cgroup("cpu");
    create(&node, &group).fails(27, &format!("chown -R {} ", node.nodemanager.uid));
    join(&node, &group).fails(27, "not to the NodeManager's account");
    assert_eq!((rights(&group).0, rights(group.join("cgroup.procs")).0), (0, 0));
}

#[test]
fn a_directory_that_only_looks_like_a_group_is_not_written_in() {
    let node = node!();
    let fake = node.directory("fake", &node.nodemanager);
    let before = fs::read(&node.cfg).unwrap();
    fs::hard_link(&node.cfg, fake.join("cgroup.procs")).unwrap();
    join(&node, &fake).fails(27, "is not a cgroup");
    assert_eq!(fs::read(&node.cfg).unwrap(), before);

    create(&node, &node.path().join("etc/new/hadoop-yarn")).fails(27, "is not a cgroup");
    assert!(!node.path().join("etc/new").exists());
}

#[test]
fn only_roots_links_lead_to_a_group() {
    let node = node!();
    let roots = node.path().join("cpu");
    let callers = node.local.join("cpu");
    symlink(node.cgroup("cpu"), &roots).unwrap();
    link(&node.nodemanager, &node.cgroup("cpu"), &callers);
    create(&node, &callers.join("hadoop-yarn")).fails(27, "is not root's");
    create(&node, &roots.join("hadoop-yarn")).succeeds();
    join(&node, &callers.join("hadoop-yarn")).fails(27, "is not root's");
    assert!(join(&node, &roots.join("hadoop-yarn")).succeeds().contains("/hadoop-yarn\n"));
}

#[test]
fn groups_stay_inside_what_the_cfg_names() {
    let node = node!();
    let root = node.cgroup("cpu");
    let unlisted = root.join("stray");
    create(&node, &unlisted).succeeds();
    node.configure(&format!("[cgroups]\nroot={}\nyarn-hierarchy=/yarn", text(&root)));
    for inside in ["yarn", "yarn/container_1", "cpu,cpuacct/yarn"] {
        create(&node, &root.join(inside)).succeeds();
    }
    for outside in ["yarn2", "docker/yarn", "cpu/a/yarn"] {
        create(&node, &root.join(outside)).fails(27, "is outside");
        assert!(!root.join(outside).exists());
    }
    for settings in ["yarn-hierarchy=yarn".to_owned(), format!("root={}/yarn", text(&root))] {
        node.configure(&format!("[cgroups]\n{settings}"));
        join(&node, &root.join("yarn/container_1")).succeeds();
        join(&node, &unlisted).fails(27, "is outside");
    }
}

#[test]
fn a_name_that_systemd_may_use_is_not_taken() {
    let node = node!();
    let unit = node.cgroup("cpu").join("backup.service");
    for group in [unit.clone(), unit.join("hadoop-yarn")] {
        create(&node, &group).fails(27, "systemd's to create");
    }
    assert!(!unit.exists());
}
