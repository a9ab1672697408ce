//! The LinuxContainerExecutor: jobs as real users, under a NodeManager that is not root.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::process::Command;

use spinnery_protocol::wire;
use spinnery_protocol::wire::local_resource::{LocalResourceType, LocalResourceVisibility};
use spinnery_testbed::{Account, JOB_GROUP, set_mode};

use crate::rig::{CGROUPS, EXECUTOR, Host, Job, Lifeline, assert_has, names_in, until};

#[tokio::test]
async fn a_job_has_its_users_rights_and_none_of_the_node_managers() {
    let Some(host) = Host::without_cgroups() else { return };
    let site = host.site().set(".log.retain-seconds", 0).set(".localizer.cache.target-size-mb", 0);
    let rig =
        site.set(".localizer.cache.cleanup.interval-ms", 100).start_with(host.command()).await;
    let user = &host.bed.job_user;
    let daemon = &host.bed.nodemanager;
    let file = |name, owner: &Account, mode| {
        fs::write(rig.path(name), name).unwrap();
        owner.own(rig.path(name));
        set_mode(&rig.path(name), mode);
        rig.path(name)
    };
    let own = file("own", user, 0o600);
    let open = file("open", daemon, 0o644);
    let secret = file("secret", daemon, 0o640);
    let script = "id -un; id -Gn; echo $USER; cat a b c; kill -0 $PPID || echo ' apart'; \
                  ls $LOCAL_USER_DIRS/../../nmPrivate || echo closed";
    let job = Job::script(script)
        .resource("a", &own, LocalResourceType::FILE, LocalResourceVisibility::PRIVATE)
        .resource("b", &own, LocalResourceType::FILE, LocalResourceVisibility::APPLICATION)
        .resource("c", &open, LocalResourceType::FILE, LocalResourceVisibility::PUBLIC);
    let expected = format!("{0}\n{0} {JOB_GROUP}\nalice\nownownopen apart\nclosed\n", user.name);
    assert_eq!(rig.output_of(&job).await, expected);
    let directory = fs::metadata(rig.local("usercache/alice")).unwrap();
    assert_eq!(
        (directory.uid(), directory.gid(), directory.mode() & 0o7777),
        (user.uid, daemon.gid, 0o2750)
    );

    for (visibility, cause) in [
        (LocalResourceVisibility::PRIVATE, "Permission denied"),
        (LocalResourceVisibility::PUBLIC, "not publicly"),
    ] {
        let reader =
            Job::script("cat s").resource("s", &secret, LocalResourceType::FILE, visibility);
        assert_has(&rig.run(&reader).await.diagnostics, cause);
    }
    // The NodeManager can read the job's logs, but not its own files through them.
    let plant =
        format!("echo last words >&2; ln -s {} $LOG_DIRS/stderr.2; exit 24", secret.display());
    let status = rig.run(&Job::script(&plant)).await;
    assert_eq!(status.exit_status.0, 24);
    assert!(status.diagnostics.ends_with("stderr :\nlast words\n\n"), "{}", status.diagnostics);

    rig.end_application();
    let emptied = ["filecache", "usercache/alice/filecache", "usercache/alice/appcache", "../logs"];
    for directory in emptied.map(|directory| rig.local(directory)) {
        until(&format!("{directory:?} is empty"), || names_in(&directory).is_empty()).await;
    }
}

#[tokio::test]
async fn another_users_processes_are_signalled_measured_and_ended() {
    let Some(host) = Host::without_cgroups() else { return };
    let rig = host.site().set(".resource-monitor.interval-ms", 50).start_with(host.command()).await;
    let lifeline = Lifeline::new(rig.path("lifeline"));
    let id = rig.start_ready(&lifeline.stubborn_job()).await;
    assert_eq!(rig.stop(id).await.exit_status.0, -105);
    assert!(!lifeline.is_held());
    until("the work directory is gone", || !rig.work_directory(id).exists()).await;

    let id = rig.start_ready(&Job::script("echo ready; sleep 600")).await;
    rig.signal(id, wire::SignalContainerCommand::FORCEFUL_SHUTDOWN).await;
    assert_eq!(rig.ended(id).await.exit_status.0, 137);
    let memory_hog = Job::script("printf -v hoard %30000000s; sleep 600; exit").size(20, 1);
    assert_eq!(rig.run(&memory_hog).await.exit_status.0, -104);
}

#[tokio::test]
async fn each_of_another_users_processes_gets_one_sigterm() {
    let Some(host) = Host::without_cgroups() else { return };
    let site = host.site().set(".sleep-delay-before-sigkill.ms", 600_000);
    let rig = site.start_with(host.command()).await;
    crate::stopping::assert_each_process_gets_one_sigterm(&rig).await;
    crate::stopping::assert_leaving_the_group_brings_no_second_sigterm(&rig).await;
}

#[tokio::test]
async fn a_kill_during_a_fetch_ends_it_and_leaves_no_part() {
    let Some(host) = Host::without_cgroups() else { return };
    let rig = host.site().start_with(host.command()).await;
    // Each directory leads twice to the next, which makes a copy far too long to finish.
    let endless = rig.path("endless");
    for level in 0..30 {
        fs::create_dir_all(endless.join(level.to_string())).unwrap();
        if level == 0 {
            continue;
        }
        for link in ["a", "b"] {
            symlink(format!("../{level}"), endless.join(format!("{}/{link}", level - 1))).unwrap();
        }
    }
    let job = Job::script("true").resource(
        "r",
        &endless.join("0"),
        LocalResourceType::FILE,
        LocalResourceVisibility::PRIVATE,
    );
    let id = rig.start(&job).await;
    let cache = rig.local("usercache/alice/filecache");
    until("the fetch is under way", || !names_in(&cache).is_empty()).await;
    let status = rig.stop(id).await;
    assert_eq!(status.exit_status.0, -105);
    assert_has(&status.diagnostics, "killed before being launched");
    until("the part is gone", || names_in(&cache).is_empty()).await;
}

#[tokio::test]
async fn without_limit_users_a_job_runs_as_its_submitter_if_the_executor_agrees() {
    let Some(host) = Host::without_cgroups() else { return };
    let site = host.site().set(&format!("{EXECUTOR}.nonsecure-mode.limit-users"), false);
    let mut rig = site.start_with(host.command()).await;
    rig.user = host.bed.other_user.name;
    let job = Job::script("id -un");
    assert_eq!(rig.output_of(&job).await.trim(), rig.user);

    // The executor's refusal is never taken for an exit code of the job's.
    host.bed.configure(&format!("banned.users={}", rig.user));
    let refused = rig.run(&job).await;
    assert_eq!(refused.exit_status.0, -1);
    assert_has(&refused.diagnostics, "banned.users");
    let fetcher = job.clone().resource(
        "r",
        &rig.path("yarn-site.xml"),
        LocalResourceType::FILE,
        LocalResourceVisibility::PRIVATE,
    );
    assert_has(&rig.run(&fetcher).await.diagnostics, "banned.users");
    host.bed.configure("");

    rig.user = "-rf x";
    let refusal = rig.try_start(rig.sign(&rig.grant(job.size)), &job).await.unwrap_err();
    assert_has(&refusal.message, "user-pattern");
}

#[tokio::test]
async fn a_faulty_set_up_stops_the_node_manager_with_the_remedy() {
    let Some(host) = Host::with_cgroups() else { return };
    let failure =
        async |key: &str, value: &str| host.site().set(key, value).failure(host.command()).await;
    let path = format!("{EXECUTOR}.path");
    assert_has(&failure(&path, "/no/such/executor").await, "it is missing");
    assert_has(&failure(&path, "/bin/true").await, "not the container-executor that comes with");
    assert_has(&failure(&format!("{CGROUPS}.mount"), "false").await, "mkdir -p");
    set_mode(&host.bed.cfg, 0o666);
    assert_has(&failure(".hostname", "127.0.0.1").await, "chmod");
}

#[tokio::test]
async fn mounting_a_controller_needs_the_cfgs_consent() {
    let Some(host) = Host::with_cgroups() else { return };
    // A private mount table without any cgroups.
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-c", r#"umount -a -t cgroup,cgroup2; exec "$@""#, "sh"]);
    let Account { uid, gid, .. } = host.bed.nodemanager;
    command.args([
        "setpriv",
        "--clear-groups",
        &format!("--reuid={uid}"),
        &format!("--regid={gid}"),
    ]);
    command.arg(host.command().get_program()).current_dir("/");
    let site = host.site().set(&format!("{CGROUPS}.mount-path"), "/cgroup");
    assert_has(&site.failure(command).await, "feature.mount-cgroup.enabled");
}
