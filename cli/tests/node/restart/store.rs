//! The store's own rules.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use spinnery_protocol::wire::local_resource::{LocalResourceType, LocalResourceVisibility};
use spinnery_storage::Format;
use spinnery_testbed::set_mode;

use super::{IDLE, holding, registered, site};
use crate::rig::{ATTEMPT, Host, Job, Lifeline, Rig, Site, assert_has, names_in, until};

fn contents(directory: &Path) -> BTreeMap<String, Vec<u8>> {
    names_in(directory)
        .into_iter()
        .map(|name| (name.clone(), fs::read(directory.join(name)).unwrap()))
        .collect()
}

fn health_report(rig: &Rig) -> String {
    let health = rig.manager.state().status.node_health_status.decode();
    assert!(health.is_healthy);
    health.report
}

fn damage(record: &Path) {
    let mut value = fs::read(record).unwrap();
    value[3] ^= 0x10;
    fs::write(record, value).unwrap();
}

#[tokio::test]
async fn a_store_is_private_has_one_user_and_a_newer_one_is_left_untouched() {
    let mut rig = site().start().await;
    let store = rig.store();
    assert_eq!(fs::metadata(&store).unwrap().mode() & 0o777, 0o700);
    assert_has(&rig.daemon.site.daemon_log(), "which a cleaner or a reboot may empty");
    let second = Site::default().set(".recovery.dir", store.parent().unwrap().display());
    let output = second.failure(Site::command()).await;
    assert_has(&output, "another NodeManager is using it");
    assert_has(&output, "(see yarn.nodemanager.recovery.dir)");

    let id = rig.start_ready(&Job::script(IDLE)).await;
    rig.kill().await;
    set_mode(&store, 0o777);
    assert_has(&rig.failed_restart().await, "others may write");
    set_mode(&store, 0o700);
    damage(&store.join("keys"));
    let newer_record = Format { version: 2 }.seal(&"more");
    for (file, newer) in [("VERSION", &b"2\n"[..]), (&format!("run.{id}"), &newer_record)] {
        let present = fs::read(store.join(file)).unwrap();
        fs::write(store.join(file), newer).unwrap();
        let before = contents(&store);
        assert_has(&rig.failed_restart().await, "a newer Spinnery, in format 2");
        assert!(before == contents(&store));
        fs::write(store.join(file), present).unwrap();
    }
    rig.restart(Site::command()).await;
    assert_eq!(rig.stop(id).await.exit_status.0, -105);
}

#[tokio::test]
async fn a_store_of_another_owner_is_refused() {
    let Some(host) = Host::without_cgroups() else { return };
    let theirs = host.bed.directory("theirs", &host.bed.job_user);
    fs::create_dir(theirs.join("spinnery")).unwrap();
    set_mode(&theirs, 0o755);
    set_mode(&theirs.join("spinnery"), 0o755);
    let site = host.site().set(".recovery.dir", theirs.display());
    assert_has(&site.failure(host.command()).await, "belongs to uid 0");
}

#[tokio::test]
async fn damaged_records_are_set_aside_and_the_rest_is_recovered() {
    let mut rig = site().start().await;
    let lifeline = Lifeline::new(rig.path("lifeline"));
    let holding = holding(&lifeline, IDLE);
    let sound = rig.start_ready(&Job::script(IDLE)).await;
    let without_run = rig.start_ready(&holding).await;
    let token = rig.grant(holding.size);
    rig.try_start(rig.sign(&token), &holding).await.unwrap();
    let unknown = token.grant.id;
    let node = rig.node();
    until("it runs", || rig.output(unknown).contains("ready")).await;
    rig.kill().await;
    let application = format!("application.{}", ATTEMPT.application);
    let records =
        ["node", "keys", &application, &format!("run.{without_run}"), &format!("launch.{unknown}")];
    records.iter().for_each(|record| damage(&rig.store().join(record)));

    rig.restart(Site::command()).await;
    assert_eq!((rig.node(), registered(&rig)), (node, vec![(sound, 256), (without_run, 256)]));
    assert!(!lifeline.is_held(), "what cannot be watched must not run");
    assert_eq!(rig.ended(without_run).await.exit_status.0, 154);
    assert_has(&rig.try_start(rig.sign(&token), &holding).await.unwrap_err().message, "relaunch");
    for record in records {
        assert!(rig.store().join(format!("damaged.{record}")).exists());
        assert_has(&rig.daemon.site.daemon_log(), &format!("set aside record={record:?}"));
    }
    assert_eq!(fs::read(rig.store().join("damaged.keys")).unwrap(), b"");
    assert_has(&health_report(&rig), "is damaged, and the log names 4 more");
    assert!(rig.work_directory(sound).exists());
    assert_eq!(rig.stop(sound).await.exit_status.0, -105);
}

#[tokio::test]
async fn a_missing_record_is_reported_and_no_command_runs_twice() {
    let mut rig = site().start().await;
    let job = Job::script(&format!("echo run >> {}; {IDLE}", rig.path("runs").display()));
    let sound = rig.start_ready(&job).await;
    let without_run = rig.start_ready(&job).await;
    until("its pid is stored", || rig.store().join(format!("leader.{without_run}")).exists()).await;
    rig.kill().await;
    let records = ["node", "keys", &format!("run.{without_run}")];
    records.iter().for_each(|record| fs::remove_file(rig.store().join(record)).unwrap());

    rig.restart(Site::command()).await;
    for record in records {
        assert_has(&rig.daemon.site.daemon_log(), &format!("the record {record} is missing"));
    }
    assert_has(&health_report(&rig), "the NodeManager's store was damaged");
    assert_eq!(rig.ended(without_run).await.exit_status.0, 154);
    assert_eq!(fs::read_to_string(rig.path("runs")).unwrap(), "run\nrun\n");
    assert_eq!(rig.stop(sound).await.exit_status.0, -105);

    rig.kill().await;
    rig.restart(Site::command()).await;
    assert_eq!(health_report(&rig), "");
}

#[tokio::test]
async fn a_full_disk_refuses_new_containers_and_leaves_the_others_running() {
    let mut rig = site().start().await;
    let id =
        rig.start_ready(&Job::script(&format!("echo ready; {}; exit 6", rig.gate("end")))).await;
    until("its pid is stored", || rig.store().join(format!("leader.{id}")).exists()).await;
    let draft = rig.store().join("draft");
    symlink("/dev/full", &draft).unwrap();
    let job = Job::script(&format!("touch {}", rig.path("ran").display()));
    let first = rig.grant(job.size);
    let second = rig.grant(job.size);
    for token in [&first, &second] {
        let refusal = rig.try_start(rig.sign(token), &job).await.unwrap_err().message;
        assert_has(&refusal, "could not be recorded, as the NodeManager's store is failing");
        assert_has(&refusal, "No space left on device");
    }
    assert_eq!(rig.ended(first.grant.id).await.exit_status.0, -101);
    let health = || rig.manager.state().status.node_health_status.decode();
    rig.next_heartbeat().await;
    assert!(health().is_healthy && health().report.contains("No space left"));
    rig.open_gate("end");
    assert_eq!(rig.ended(id).await.exit_status.0, 6);
    until("the idle node is unhealthy", || !health().is_healthy).await;

    fs::remove_file(draft).unwrap();
    until("it is healthy again", || health().is_healthy).await;
    rig.kill().await;
    rig.manager.state().ended.clear();
    rig.restart(Site::command()).await;
    assert_eq!(rig.ended(id).await.exit_status.0, 6);
    assert_eq!(rig.ended(first.grant.id).await.exit_status.0, -101);
    assert!(!rig.path("ran").exists());
    rig.try_start(rig.sign(&second), &job).await.unwrap();
}

#[tokio::test]
async fn without_its_store_a_node_ends_what_still_runs_and_starts_empty() {
    for is_turned_off in [false, true] {
        let mut rig = site().start().await;
        let lifeline = Lifeline::new(rig.path("lifeline"));
        let id = rig.start_ready(&holding(&lifeline, IDLE)).await;
        rig.kill().await;
        match is_turned_off {
            true => rig.daemon.site.change(".recovery.enabled", false),
            false => fs::remove_dir_all(rig.store()).unwrap(),
        }
        rig.restart(Site::command()).await;
        assert!(registered(&rig).is_empty() && !lifeline.is_held());
        assert_eq!(health_report(&rig).contains("local is gone"), !is_turned_off);
        until("the old directories are gone", || names_in(&rig.local("")).len() == 3).await;
        assert!(!rig.work_directory(id).exists());
    }
}

#[tokio::test]
async fn copies_are_not_trusted_after_a_reboot_or_a_run_without_the_store() {
    let mut rig = site().start().await;
    fs::write(rig.path("data"), "whole").unwrap();
    let job = Job::script("cat data").resource(
        "data",
        &rig.path("data"),
        LocalResourceType::FILE,
        LocalResourceVisibility::PUBLIC,
    );
    let spoil = |cache: &Path| {
        let copy = cache.join(&names_in(cache)[0]).join("data");
        fs::remove_file(&copy).and_then(|()| fs::write(copy, "torn")).unwrap();
    };
    rig.output_of(&job).await;
    rig.kill().await;
    let format = Format { version: 1 };
    let record = rig.store().join("resource.1");
    let mut fields = format.open_bytes(&fs::read(&record).unwrap()).unwrap().to_vec();
    // The boot's id comes last.
    *fields.last_mut().unwrap() = b'x';
    fs::write(record, format.seal_bytes(&fields)).unwrap();
    spoil(&rig.local("filecache"));
    rig.restart(Site::command()).await;
    assert_eq!(rig.output_of(&job).await, "whole");
    until("the old copy is gone", || names_in(&rig.local("filecache")).len() == 1).await;

    rig.kill().await;
    // As a release without a store leaves the directory.
    fs::remove_file(rig.local("nmPrivate/store")).unwrap();
    spoil(&rig.local("filecache"));
    rig.restart(Site::command()).await;
    assert_eq!(rig.output_of(&job).await, "whole");
}

/// It has one record of each kind. Its node had another address, which ends what was running.
#[tokio::test]
async fn the_store_of_the_first_version_opens() {
    // An address of its own, on which the stored ports are free.
    let [_, a, b, c] = std::process::id().to_be_bytes();
    let host = format!("127.{}.{b}.{c}", a + 128);
    let site = Site::default().set(".hostname", &host).set(".bind-host", &host);
    let store = site.path("recovery/spinnery");
    fs::create_dir_all(&store).unwrap();
    set_mode(&store, 0o700);
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/node-store-1");
    contents(&fixture).iter().for_each(|(name, value)| fs::write(store.join(name), value).unwrap());
    let rig = site.set("yarn.acl.enable", true).start().await;

    assert!(!rig.daemon.site.daemon_log().contains("damaged"));
    let [resized, stopping, ended] = [1, 2, 3].map(|number| ATTEMPT.container(0, number));
    assert_eq!(registered(&rig), [(resized, 512), (stopping, 256), (ended, 256)]);
    assert_eq!(rig.node().port, 18041);
    assert_eq!(
        rig.manager.state().registrations[0].running_applications,
        [ATTEMPT.application.into()]
    );
    for (id, status, expected) in [
        (resized, -100, "its node localhost:18041 has become"),
        (stopping, -105, "killed by the ApplicationMaster"),
        (ended, 4, "Exit code: 4"),
    ] {
        let end = rig.ended(id).await;
        assert_eq!(end.exit_status.0, status);
        assert_has(&end.diagnostics, expected);
    }
}
