//! Signalling as the job's user.

use std::fs;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use spinnery_testbed::wait_until;

use crate::node::{Expect, Node, text};
use crate::waiting::Waiting;

fn signal(node: &Node, number: &str, target: &str) -> Command {
    node.call(&["signal", node.job_user.name, number, target])
}

#[test]
fn a_process_and_a_group_get_the_signal() {
    let node = node!();
    let mut alone = Waiting::supervisor(&node, "echo $$; exec cat");
    let pid = alone.line();
    signal(&node, "15", &pid).succeeds();
    assert_eq!(alone.rest(), "143\n");
    signal(&node, "15", &pid).fails(9, "no such process");

    let mut family = Waiting::supervisor(&node, "cat <&0 & echo $$; cat");
    let group = format!("group:{}", family.line());
    signal(&node, "9", &group).succeeds();
    assert_eq!(family.rest(), "137\n");
}

#[test]
fn descendants_get_it_though_they_left_the_session() {
    let node = node!();
    let script = "trap 'echo trapped' TERM; setsid bash -c 'echo ready; exec cat'; echo $?";
    let mut supervisor = Waiting::supervisor(&node, script);
    assert_eq!(supervisor.line(), "ready");
    signal(&node, "15", &format!("below:{}", supervisor.child.id())).succeeds();
    assert_eq!(supervisor.rest(), "trapped\n143\n0\n");
}

#[test]
fn one_group_among_the_descendants_can_be_spared() {
    let node = node!();
    let script =
        "trap 'echo trapped' TERM; echo $$; setsid bash -c 'echo ready; exec cat'; echo $?";
    let mut supervisor = Waiting::supervisor(&node, script);
    let target = format!("below:{}:{}", supervisor.child.id(), supervisor.line());
    assert_eq!(supervisor.line(), "ready");
    signal(&node, "15", &target).succeeds();
    assert_eq!(supervisor.rest(), "143\n0\n");
}

#[test]
fn the_members_of_a_cgroup_get_it_whoever_their_parent_is() {
    let node = node!();
    let group = node.cgroup("cpu").join("hadoop-yarn");
    let target = format!("cgroup:{}", text(&group));
    signal(&node, "9", &target).fails(9, "no such process");
    node.call(&["create-cgroup", text(&group)]).succeeds();
    let mut orphan =
        Waiting::start(&mut node.run(&["--cgroup", text(&group)], "echo ready; exec cat"));
    assert_eq!(orphan.line(), "ready");
    signal(&node, "9", &target).succeeds();
    assert_eq!(orphan.child.wait().unwrap().signal(), Some(9));
}

#[test]
fn the_users_other_processes_are_out_of_reach() {
    let node = node!();
    let bystander = Waiting::bystander(&node.job_user);
    let pid = bystander.child.id();
    for target in [format!("{pid}"), format!("group:{pid}"), format!("below:{pid}")] {
        signal(&node, "9", &target).fails(8, "not started by the NodeManager's account");
    }
    let group = node.cgroup("cpu");
    fs::write(group.join("cgroup.procs"), pid.to_string()).unwrap();
    signal(&node, "9", &format!("cgroup:{}", text(&group))).fails(27, "not to the NodeManager's");
    assert!(bystander.was_left_alone());
}

#[test]
fn other_users_processes_are_out_of_reach() {
    let node = node!();
    let nodemanager = Waiting::bystander(&node.nodemanager);
    signal(&node, "9", &nodemanager.child.id().to_string()).fails(8, "not permitted");

    let group = node.cgroup("cpu").join("hadoop-yarn");
    node.call(&["create-cgroup", text(&group)]).succeeds();
    let roots = Waiting::start(&mut Command::new("cat"));
    fs::write(group.join("cgroup.procs"), roots.child.id().to_string()).unwrap();
    signal(&node, "9", &format!("cgroup:{}", text(&group))).fails(9, "no such process");
    assert!(nodemanager.was_left_alone() && roots.was_left_alone());
}

#[test]
fn ids_that_mean_many_processes_are_refused() {
    let node = node!();
    // The user is unknown, so nothing would be sent even if the parser let these through.
    for target in
        ["0", "-1", "group:1", "group:-1", "below:1", "below:1:9", "below:9:0", "4294967295"]
    {
        node.call(&["signal", "spinnery-test-absent", "18", target]).fails(3, "must be above 1");
    }
}

#[test]
fn a_job_cannot_stop_the_process_that_signals_it() {
    let node = node!();
    // With nothing to signal it has a message to write, and a full pipe holds it there.
    let (_reader, mut writer) = io::pipe().unwrap();
    let room = rustix::pipe::fcntl_getpipe_size(&writer).unwrap();
    writer.write_all(&vec![0; room]).unwrap();
    let mut signaller = signal(&node, "18", "4194304").stderr(writer).spawn().unwrap();
    let status = format!("/proc/{}/status", signaller.id());
    let ids = format!("Uid:\t65535\t{}\t65535", node.job_user.uid);
    wait_until("it acts as the user", || fs::read_to_string(&status).unwrap().contains(&ids));

    let mut attempt = node.job_user.command("bash");
    attempt.args(["-c", &format!("kill -0 {}", signaller.id())]).fails(1, "not permitted");
    signaller.kill().unwrap();
    signaller.wait().unwrap();
}
