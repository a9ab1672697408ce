//! Creating, joining and changing cgroups, on whichever version this machine has.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::thread::{CapabilitySet, capabilities};

use crate::node::{Expect, Node, link, rights, text};
use crate::waiting::Waiting;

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

/// Two groups of YARN's, side by side.
fn two_groups(node: &Node) -> [PathBuf; 2] {
    ["first", "second"].map(|name| {
        let group = node.cgroup("cpu").join("hadoop-yarn").join(name);
        create(node, &group).succeeds();
        group
    })
}

fn move_below(node: &Node, user: &str, options: &[&str], root: &Waiting) -> Command {
    let mut command = node.call(&["move", user]);
    command.args(options).args(["--", &root.child.id().to_string()]);
    command
}

/// The OOM score of each member of a group.
fn scores_in(group: &Path) -> Vec<String> {
    let members = fs::read_to_string(group.join("cgroup.procs")).unwrap();
    members.lines().map(score_of).collect()
}

fn score_of(pid: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/oom_score_adj")).unwrap().trim().to_owned()
}

#[test]
fn a_job_is_moved_with_all_its_processes_and_its_oom_score() {
    let node = node!();
    let [first, second] = two_groups(&node);
    let lower = ["--cgroup", text(&first), "--oom-score-adj", "1000"];
    let script = "setsid bash -c 'echo ready; exec cat'; true";
    let mut job = Waiting::supervisor_with(&node, &lower, script);
    assert_eq!(job.line(), "ready");
    assert_eq!(scores_in(&first), ["1000", "1000"]);

    move_below(&node, node.job_user.name, &["--cgroup", text(&second)], &job).succeeds();
    assert!(scores_in(&first).is_empty());
    assert_eq!(scores_in(&second), [score_of("self"), score_of("self")]);

    move_below(&node, node.job_user.name, &lower, &job).succeeds();
    assert_eq!(scores_in(&first), ["1000", "1000"]);
}

#[test]
fn only_a_jobs_processes_are_moved_and_only_into_yarns_groups() {
    let node = node!();
    let [first, second] = two_groups(&node);
    let options = ["--cgroup", text(&second), "--oom-score-adj", "1000"];
    let bystander = Waiting::bystander(&node.job_user);
    move_below(&node, node.job_user.name, &options, &bystander)
        .fails(8, "not started by the NodeManager's account");

    let mut job =
        Waiting::supervisor_with(&node, &["--cgroup", text(&first)], "echo ready; exec cat");
    assert_eq!(job.line(), "ready");
    move_below(&node, node.other_user.name, &options, &job).succeeds();
    move_below(&node, "root", &options, &job).fails(255, "root is not allowed");
    move_below(&node, node.job_user.name, &["--cgroup", text(&node.cgroup("cpu"))], &job)
        .fails(27, "not to the NodeManager's account");
    assert_eq!(scores_in(&first), [score_of("self")]);
}

#[test]
fn a_job_stays_where_it_is_placed() {
    let node = node!();
    let [first, second] = two_groups(&node);
    let script = format!(
        "exec 2>/dev/null; echo $$ > {}/cgroup.procs; echo 0 > /proc/$$/oom_score_adj
        grep -cx $$ {}/cgroup.procs; cat /proc/$$/oom_score_adj",
        text(&second),
        text(&first)
    );
    let output =
        node.run(&["--cgroup", text(&first), "--oom-score-adj", "1000"], &script).succeeds();
    // Root may lack the capability that makes a score binding, as it does in many containers.
    let is_binding = capabilities(None).unwrap().effective.contains(CapabilitySet::SYS_RESOURCE);
    assert_eq!(output, if is_binding { "1\n1000\n" } else { "1\n0\n" });
}
