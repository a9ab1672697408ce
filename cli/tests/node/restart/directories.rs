//! Where the default store is, and containers through a change of directories.

use std::fs;
use std::path::{Path, PathBuf};

use spinnery_protocol::wire::local_resource::{LocalResourceType, LocalResourceVisibility};
use spinnery_storage::Format;

use super::{IDLE, holding, registered, site};
use crate::rig::{Host, Job, Lifeline, Rig, Site, assert_has, names_in, until};

/// A site that names no directory for its store. `shared` stands for the host's disks.
fn default_site(shared: &Path) -> Site {
    site()
        .unset(".recovery.dir")
        .set("hadoop.tmp.dir", shared.join("tmp").display())
        .set("spinnery.state.dir", shared.join("state").display())
}

fn stores_in(directory: &Path) -> Vec<PathBuf> {
    names_in(directory).iter().map(|name| directory.join(name)).collect()
}

async fn restart_with(rig: &mut Rig, key: &str, names: &[&str]) {
    rig.kill().await;
    let paths: Vec<_> = names.iter().map(|name| rig.path(name).display().to_string()).collect();
    rig.daemon.site.change(key, paths.join(","));
    rig.restart(Site::command()).await;
}

#[tokio::test]
async fn containers_are_recovered_through_every_change_of_the_local_directories() {
    let shared = tempfile::tempdir().unwrap();
    let mut rig = default_site(shared.path()).start().await;
    let lifeline = Lifeline::new(rig.path("lifeline"));
    fs::write(rig.path("data"), "cached").unwrap();
    let job = |script: &str| {
        holding(&lifeline, script).resource(
            "data",
            &rig.path("data"),
            LocalResourceType::FILE,
            LocalResourceVisibility::PUBLIC,
        )
    };
    let late_reader = job(&format!("echo ready; {}; cat data; exit 7", rig.gate("end")));
    let locator = job("echo $PWD $LOCAL_DIRS $(readlink data)");
    let id = rig.start_ready(&late_reader).await;
    let first = rig.path("local");

    let changes: [&[&str]; 5] = [&["local", "b"], &["b", "local"], &["b"], &["c", "d"], &["e"]];
    for directories in changes {
        restart_with(&mut rig, ".local-dirs", directories).await;
        assert_eq!(registered(&rig), [(id, 256)], "{directories:?}");
        assert!(lifeline.is_held(), "{directories:?}");
    }
    assert_eq!(names_in(&shared.path().join("state/nodemanager")).len(), 1);
    let places = rig.output_of(&locator).await;
    assert!(places.split_whitespace().all(|place| Path::new(place).starts_with(rig.path("e"))));

    rig.open_gate("end");
    assert_eq!(rig.ended(id).await.exit_status.0, 7);
    assert_eq!(rig.output(id), "ready\ncached");
    rig.end_application();
    let released = format!("{} is no longer in use", first.display());
    until("the first is released", || rig.daemon.site.daemon_log().contains(&released)).await;
    assert_eq!(names_in(&first), [""; 0]);
}

#[tokio::test]
async fn a_local_directory_under_another_name_keeps_its_containers_files() {
    let mut rig = site().start().await;
    fs::write(rig.path("data"), "cached").unwrap();
    let job = Job::script(&format!("echo ready; {}; cat data", rig.gate("end")));
    let job = job.resource(
        "data",
        &rig.path("data"),
        LocalResourceType::FILE,
        LocalResourceVisibility::PUBLIC,
    );
    let id = rig.start_ready(&job).await;
    std::os::unix::fs::symlink(rig.path("local"), rig.path("alias")).unwrap();
    fs::create_dir(rig.local("filecache/90_tmp")).unwrap();
    restart_with(&mut rig, ".local-dirs", &["alias"]).await;
    until("the stale files are gone", || !rig.local("filecache/90_tmp").exists()).await;
    rig.open_gate("end");
    assert_eq!(rig.ended(id).await.exit_status.0, 0);
    assert_eq!(rig.output(id), "ready\ncached");
}

#[tokio::test]
async fn logs_in_a_former_log_directory_are_still_read_and_removed() {
    let mut rig = site().set(".log.retain-seconds", 0).start().await;
    let failing = format!("echo ready; {}; echo last words >&2; exit 7", rig.gate("end"));
    let id = rig.start_ready(&Job::script(&failing)).await;
    for directory in ["second", "third"] {
        restart_with(&mut rig, ".log-dirs", &[directory]).await;
    }
    rig.open_gate("end");
    assert_has(&rig.ended(id).await.diagnostics, "last words");
    rig.end_application();
    until("the logs have expired", || names_in(&rig.path("logs")).is_empty()).await;
}

#[tokio::test]
async fn node_managers_that_name_no_directory_each_keep_their_own_store() {
    let shared = tempfile::tempdir().unwrap();
    let mut first = default_site(shared.path()).start().await;
    let twin = default_site(shared.path()).set(".local-dirs", first.local("").display());
    assert_has(&twin.failure(Site::command()).await, "its own yarn.nodemanager.local-dirs");
    let own = first.start_ready(&Job::script(IDLE)).await;

    // A new one must not take the store of one that is down.
    first.kill().await;
    let mut second = default_site(shared.path()).start().await;
    assert_eq!(registered(&second), []);
    let other = second.start_ready(&Job::script(IDLE).size(512, 1)).await;
    first.restart(Site::command()).await;
    restart_with(&mut first, ".local-dirs", &["new"]).await;
    restart_with(&mut second, ".local-dirs", &["new"]).await;
    assert_eq!((registered(&first), registered(&second)), (vec![(own, 256)], vec![(other, 512)]));
    assert_eq!(names_in(&shared.path().join("state/nodemanager")).len(), 2);
    tokio::join!(first.stop(own), second.stop(other));
}

#[tokio::test]
async fn a_store_is_recognized_by_a_fixed_address_where_the_directories_are_variables() {
    let shared = tempfile::tempdir().unwrap();
    let site = default_site(shared.path()).set(".local-dirs", "${disk}");
    let disk = site.path("local");
    let mut rig = site.set("disk", disk.display()).start().await;
    let id = rig.start_ready(&Job::script(IDLE)).await;
    rig.daemon.site.change(".address", format!("127.0.0.1:{}", rig.node().port));
    for directory in ["local", "new"] {
        restart_with(&mut rig, "disk", &[directory]).await;
    }
    assert_eq!(rig.stop(id).await.exit_status.0, -105);
}

/// Leaves the `node` record with the fields that the first release wrote.
fn age_node_record(store: &Path) {
    let format = Format { version: 1 };
    let record = store.join("node");
    let mut node: serde_json::Map<_, _> = format.open(&fs::read(&record).unwrap()).unwrap();
    node.retain(|field, _| ["mark", "port", "web_port", "shuffle_port"].contains(&field.as_str()));
    fs::write(record, format.seal(&node)).unwrap();
}

#[tokio::test]
async fn a_store_at_an_earlier_default_is_moved_with_its_containers() {
    let shared = tempfile::tempdir().unwrap();
    let default = shared.path().join("state/nodemanager");
    let mut rig = default_site(shared.path()).start().await;
    let id = rig.start_ready(&Job::script(IDLE)).await;
    let in_tmp = shared.path().join("tmp/yarn-nm-recovery");
    fs::create_dir_all(&in_tmp).unwrap();
    let earlier =
        [in_tmp.join("spinnery-0f69b630"), in_tmp.join("spinnery"), rig.local("nm-recovery")];
    for (number, earlier) in earlier.iter().enumerate() {
        rig.kill().await;
        fs::rename(&stores_in(&default)[0], earlier).unwrap();
        age_node_record(earlier);
        let local =
            format!("{},{}", rig.path("local").display(), rig.path(&format!("{number}")).display());
        rig.daemon.site.change(".local-dirs", local);
        if number == 1 {
            rig.daemon.site.change(".recovery.dir", "${hadoop.tmp.dir}/yarn-nm-recovery");
        }
        rig.restart(Site::command()).await;
        assert_eq!(registered(&rig), [(id, 256)]);
        assert!(!earlier.exists() && stores_in(&default).len() == 1);
    }

    restart_with(&mut rig, ".recovery.dir", &["named"]).await;
    assert!(stores_in(&default).is_empty() && rig.store().join("VERSION").exists());
    assert_eq!(rig.stop(id).await.exit_status.0, -105);
}

#[tokio::test]
async fn a_default_store_is_found_though_its_node_record_is_damaged() {
    let shared = tempfile::tempdir().unwrap();
    let mut rig = default_site(shared.path()).start().await;
    let id = rig.start_ready(&Job::script(IDLE)).await;
    restart_with(&mut rig, ".local-dirs", &["local", "more"]).await;
    rig.kill().await;
    fs::write(stores_in(&shared.path().join("state/nodemanager"))[0].join("node"), "").unwrap();
    rig.restart(Site::command()).await;
    assert_eq!(rig.stop(id).await.exit_status.0, -105);
}

#[tokio::test]
async fn an_account_gets_a_store_in_its_home_or_else_wherever_it_can_write() {
    let Some(host) = Host::without_cgroups() else { return };
    let closed = host.bed.directory("closed", &host.bed.job_user);
    spinnery_testbed::set_mode(&closed, 0o755);
    let site = || host.site().unset(".recovery.dir").set("hadoop.tmp.dir", closed.display());
    let mut rig = site().start_with(host.command()).await;
    assert!(rig.local("nm-recovery/VERSION").exists());
    let id = rig.start_ready(&Job::script(IDLE)).await;

    rig.kill().await;
    let home = host.bed.directory("home", &host.bed.nodemanager);
    rig.daemon.site.change("hadoop.tmp.dir", "/tmp/hadoop-${user.name}");
    let command = || {
        let mut command = host.command();
        command.env("HADOOP_OPTS", format!("-Duser.home={}", home.display()));
        command
    };
    rig.restart(command()).await;
    let in_home = home.join(".local/state/spinnery/nodemanager");
    assert_eq!(names_in(&in_home).len(), 1);
    assert!(!rig.local("nm-recovery").exists());

    rig.kill().await;
    let state = host.bed.directory("state", &host.bed.nodemanager);
    rig.daemon.site.change("spinnery.state.dir", state.display());
    rig.restart(command()).await;
    assert_eq!((names_in(&in_home).len(), names_in(&state.join("nodemanager")).len()), (0, 1));
    assert_eq!(rig.stop(id).await.exit_status.0, -105);
}
