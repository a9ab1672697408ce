//! Deleting as the job's user.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::node::{APP, Expect, Node, is_empty, link, text};

fn delete(node: &Node, paths: &[&Path]) -> Command {
    let mut command = node.call(&["delete", node.job_user.name]);
    command.args(node.disks()).arg("--").args(paths);
    command
}

/// Runs `script` in the job's directory on the local disk, which is returned.
fn job_did(node: &Node, script: &str) -> PathBuf {
    let top = node.local.join("usercache/alice");
    node.run(&node.disks(), &format!("set -e; cd {}; {script}", text(&top))).succeeds();
    top
}

/// A directory of the job user's outside YARN, with one file in it.
fn home(node: &Node) -> (PathBuf, PathBuf) {
    let home = node.directory("home", &node.job_user);
    let file = home.join("thesis");
    fs::write(&file, "").unwrap();
    node.job_user.own(&file);
    (home, file)
}

#[test]
fn whatever_a_job_left_is_removed() {
    let node = node!();
    let top = job_did(
        &node,
        "mkdir -p app/work/locked/in app/kept; mkfifo app/work/pipe; touch $'app/work/\\xff\\n'
         (cd app/work; deep=$(printf 'd/%.0s' {1..1000}); mkdir -p $deep; cd $deep; mkdir -p $deep)
         chmod 0 app/work/locked/in app/work/locked app/work app",
    );
    let missing =
        [top.join("app/absent"), top.join("absent/below"), node.logs.join("application_1_2")];
    delete(&node, &[&top.join("app/work"), &missing[0], &missing[1], &missing[2]]).succeeds();
    assert!(!top.join("app/work").exists() && top.join("app/kept").exists());
}

#[test]
fn a_top_directory_is_emptied_for_the_nodemanager_to_remove() {
    let node = node!();
    let logs = node.logs.join(APP);
    job_did(&node, &format!("mkdir -p a/b {}/container", text(&logs)));
    let old = node.local.join("usercache_DEL_1700000000000");
    fs::rename(node.local.join("usercache"), &old).unwrap();
    delete(&node, &[&old.join("alice"), &logs]).succeeds();
    node.nodemanager.command("rmdir").arg(old.join("alice")).arg(logs).succeeds();
}

#[test]
fn no_link_is_followed() {
    let node = node!();
    let (home, file) = home(&node);
    let top =
        job_did(&node, &format!("mkdir work; ln -s {0} work/in; ln -s {0} link", text(&home)));
    let planted = node.local.join("usercache/bob");
    link(&node.nodemanager, &home, &planted);

    for path in [top.join("link/thesis"), planted.join("thesis"), planted] {
        delete(&node, &[&path]).fails(255, "Not a directory");
    }
    delete(&node, &[&top.join("work"), &top.join("link")]).succeeds();
    assert!(is_empty(top) && file.exists());
}

#[test]
fn nothing_outside_a_jobs_directories_is_deleted() {
    let node = node!();
    let (home, file) = home(&node);
    let inside = job_did(&node, "touch inside").join("inside");
    let outside = [
        &file,
        &node.local,
        &node.local.join("usercache"),
        &node.local.join("filecache/1"),
        &node.logs.join("other"),
    ];
    for path in outside {
        delete(&node, &[&inside, path]).fails(3, "not in a job's directory");
    }
    delete(&node, &[&node.logs.join(APP).join("../../home")]).fails(3, "without \"..\"");

    let lookalike = node.directory(home.join(APP), &node.job_user);
    let mut in_home = node.call(&["delete", node.job_user.name, "--log-dir", text(&home), "--"]);
    in_home.arg(&lookalike).fails(5, "not to the NodeManager's account");
    node.configure(&format!("yarn.nodemanager.local-dirs={}", text(&node.logs)));
    delete(&node, &[&inside]).fails(5, "not among");
    assert!(inside.exists() && file.exists());
}

#[test]
fn only_what_the_user_could_delete_is_deleted() {
    let node = node!();
    let top = job_did(&node, "touch a z");
    let roots = top.join("roots");
    fs::create_dir(&roots).unwrap();
    fs::write(roots.join("file"), "").unwrap();
    delete(&node, &[&top]).fails(255, "Permission denied");
    assert!(roots.join("file").exists());
    assert_eq!(fs::read_dir(top).unwrap().count(), 1);
}
