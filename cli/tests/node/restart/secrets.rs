//! What the store keeps of secrets, and what jobs under the daemon's own account see of the stores.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use spinnery_protocol::wire::container_launch_context::ContainerRetryContext;
use spinnery_protocol::wire::container_launch_context::container_retry_context::ContainerRetryPolicy;
use spinnery_protocol::wire::local_resource::{LocalResourceType, LocalResourceVisibility};
use spinnery_protocol::{enumeration, field};
use spinnery_testbed::{cannot_run, set_mode};

use super::{IDLE, site};
use crate::rig::{Host, Job, Rig, Site, assert_has, names_in, until};

const SECRET: &str = "correct-horse";
/// Any number serves: the kernel does not look groups up.
const EXTRA_GROUP: u32 = 54_321;

fn holds(store: &Path, secret: &[u8]) -> bool {
    names_in(store).iter().any(|name| {
        let content = fs::read(store.join(name)).unwrap_or_default();
        content.windows(secret.len()).any(|window| window == secret)
    })
}

#[tokio::test]
async fn a_launch_context_is_stored_only_while_it_can_still_be_launched() {
    let mut rig = site().start().await;
    let store = rig.store();
    let job = Job::script(&format!("{IDLE} # {SECRET}")).variable("PASSWORD", SECRET);
    let token = rig.grant(job.size);
    let signed = rig.sign(&token);
    rig.try_start(signed.clone(), &job).await.unwrap();
    until("it is redacted", || !holds(&store, SECRET.as_bytes())).await;
    assert!(!holds(&store, signed.password()));

    let mut retried = job.clone();
    let policy = enumeration(ContainerRetryPolicy::RETRY_ON_ALL_ERRORS);
    retried.context.container_retry_context = field(ContainerRetryContext {
        retry_policy: policy,
        max_retries: Some(1),
        ..Default::default()
    });
    let retried = rig.start_ready(&retried).await;
    assert!(holds(&store, SECRET.as_bytes()));
    rig.stop(retried).await;
    until("it is redacted at its end", || !holds(&store, SECRET.as_bytes())).await;

    rig.kill().await;
    rig.restart(Site::command()).await;
    assert_eq!(rig.stop(token.grant.id).await.exit_status.0, -105);
    assert!(rig.end_with(Signal::TERM).await.success());
    let is_key = |name: &String| name == "keys" || name.starts_with("attempt.");
    assert_eq!(names_in(&store).into_iter().find(is_key), None);
}

/// A site with the default executor, and the directory of a ResourceManager's store.
fn shared_account(host: &Host) -> (Site, PathBuf) {
    let managers = host.bed.directory("resourcemanager", &host.bed.nodemanager);
    fs::write(managers.join("state.redb"), SECRET).unwrap();
    let site = host.site().unset(".container-executor.class");
    (site.set("spinnery.resourcemanager.store.dir", managers.display()), managers)
}

/// Runs `spinnery` as the NodeManager's account, with a supplementary group.
fn with_extra_group(host: &Host) -> Command {
    let account = &host.bed.nodemanager;
    let mut command = Command::new("setpriv");
    command.args([format!("--reuid={}", account.uid), format!("--regid={}", account.gid)]);
    command.arg(format!("--groups={EXTRA_GROUP}")).arg(host.program()).current_dir("/");
    command
}

fn can_hide(mut unshare: Command) -> bool {
    let is_possible =
        unshare.args(["--mount", "true"]).status().is_ok_and(|status| status.success());
    if !is_possible {
        cannot_run("this account may not create namespaces");
    }
    is_possible
}

fn host_that_can_hide() -> Option<Host> {
    let host = Host::without_cgroups()?;
    let mut unshare = host.bed.nodemanager.command("unshare");
    unshare.arg("--map-root-user");
    can_hide(unshare).then_some(host)
}

async fn can_read(rig: &Rig, path: &str) -> bool {
    rig.run(&Job::script(&format!("cat {path}"))).await.exit_status.0 == 0
}

#[tokio::test]
async fn a_job_under_the_daemons_account_reaches_neither_store() {
    let Some(host) = host_that_can_hide() else { return };
    let (site, managers) = shared_account(&host);
    let rig = site.start_with(host.command()).await;
    let daemon = rig.daemon.pid();
    for file in [rig.store().join("keys"), managers.join("state.redb")] {
        assert!(file.exists());
        let shown = file.display();
        for path in [
            shown.to_string(),
            format!("/proc/{daemon}/root{shown}"),
            format!("/proc/$PPID/root{shown}"),
            // The fork server.
            format!("/proc/$(cut -d' ' -f4 /proc/$PPID/stat)/root{shown}"),
        ] {
            assert!(!can_read(&rig, &path).await, "{path}");
        }
        let fetching = Job::script("true").resource(
            "it",
            &file,
            LocalResourceType::FILE,
            LocalResourceVisibility::PRIVATE,
        );
        assert_has(&rig.run(&fetching).await.diagnostics, "Failed to download resource");
    }
    // Opening `mem` takes the same right as tracing.
    let others = format!(
        "ls /proc/{daemon}/fd/*/keys; (: < /proc/{daemon}/mem) && echo traced; \
         touch {}/planted && echo written; grep CapEff /proc/self/status",
        rig.store().display()
    );
    assert_eq!(rig.output_of(&Job::script(&others)).await, "CapEff:\t0000000000000000\n");
}

#[tokio::test]
async fn hiding_leaves_a_job_its_account_its_groups_and_its_neighbours() {
    let Some(host) = host_that_can_hide() else { return };
    let shared = host.bed.path().join("for-the-group");
    fs::create_dir(&shared).unwrap();
    chown(&shared, Some(0), Some(EXTRA_GROUP)).unwrap();
    set_mode(&shared, 0o2770);
    let rig = shared_account(&host).0.start_with(with_extra_group(&host)).await;
    assert_has(&rig.daemon.site.daemon_log(), "stores are hidden");

    let neighbour = rig.start_ready(&Job::script("echo ready $$; sleep 600")).await;
    let pid = rig.output(neighbour)["ready".len()..].trim().to_owned();
    let script =
        format!("id -un && touch {}/created && readlink /proc/{pid}/cwd", shared.display());
    let expected =
        format!("{}\n{}\n", host.bed.nodemanager.name, rig.work_directory(neighbour).display());
    assert_eq!(rig.output_of(&Job::script(&script)).await, expected);
    let created = fs::metadata(shared.join("created")).unwrap();
    assert_eq!((created.uid(), created.gid()), (host.bed.nodemanager.uid, EXTRA_GROUP));
}

#[tokio::test]
async fn a_site_whose_jobs_need_setuid_programs_can_turn_hiding_off() {
    let Some(host) = host_that_can_hide() else { return };
    let mut rig = shared_account(&host).0.start_with(host.command()).await;
    let setuid = host.bed.executor.display();
    let job = Job::script(&format!("{setuid} --checksetup || (echo not setuid >&2; exit 1)"));
    assert_has(&rig.run(&job).await.diagnostics, "spinnery.nodemanager.hide-stores=false");
    rig.kill().await;
    rig.daemon.site.change("spinnery.nodemanager.hide-stores", false);
    rig.restart(host.command()).await;
    rig.output_of(&job).await;
}

#[tokio::test]
async fn a_store_that_holds_what_jobs_need_is_left_visible_and_the_other_is_hidden() {
    if !rustix::process::geteuid().is_root() {
        return cannot_run("it needs root");
    } else if !can_hide(Command::new("unshare")) {
        return;
    }
    let site = site();
    let above_all = site.path("");
    let rig = site.set("spinnery.resourcemanager.store.dir", above_all.display()).start().await;
    assert_has(&rig.daemon.site.daemon_log(), "give the store a directory of its own");
    assert!(can_read(&rig, "launch_container.sh").await);
    assert!(!can_read(&rig, &rig.store().join("keys").display().to_string()).await);
}
