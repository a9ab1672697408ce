//! An unhealthy node says why, and recovers by itself.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::rig::{Job, Rig, Site, assert_has, eventually};

/// The report, once the verdict is `is_healthy` and the report has `words`.
async fn verdict(rig: &Rig, is_healthy: bool, words: &str) -> String {
    eventually(&format!("healthy is {is_healthy} with {words:?}"), || {
        let health = rig.manager.books().status.node_health_status.clone();
        (health.is_node_healthy() == is_healthy && health.health_report().contains(words))
            .then(|| health.health_report().to_owned())
    })
    .await
}

#[tokio::test]
async fn the_health_script_is_heard_from_before_the_node_joins() {
    let site = Site::default();
    let script = site.path("health.sh");
    let finding = site.path("finding");
    // Without a `#!` line, as Java allows.
    fs::write(&script, "cat \"$1\"\n").unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    fs::write(&finding, "ERROR the fan has stopped\n").unwrap();
    let site = site
        .set(".health-checker.script.path", script.display())
        .set(".health-checker.script.opts", finding.display())
        .set(".health-checker.interval-ms", 50)
        .set(".health-checker.run-before-startup", true);
    let rig = site.start().await;
    assert_eq!(
        rig.manager.books().registrations[0].node_status.node_health_status.health_report(),
        "ERROR the fan has stopped"
    );
    verdict(&rig, false, "fan").await;
    fs::write(&finding, "all is well\n").unwrap();
    assert_eq!(verdict(&rig, true, "").await, "");
}

#[tokio::test]
async fn a_node_works_around_a_bad_disk_and_fails_without_any() {
    let site = Site::default();
    let disks = [site.path("disk1"), site.path("disk2")];
    // A file in a directory's way stops root too.
    fs::write(&disks[0], "").unwrap();
    let site =
        site.set(".local-dirs", format!("{}/yarn,{}/yarn", disks[0].display(), disks[1].display()));
    let rig = site.set(".disk-health-checker.interval-ms", 50).start().await;
    assert_has(&verdict(&rig, true, "1/2 local-dirs are bad").await, "disk1/yarn : cannot make");
    let job = Job::script("echo $LOCAL_DIRS");
    assert!(!rig.output_of(&job).await.contains("disk1"));

    eventually("the second disk is broken", || {
        let _ = fs::remove_dir_all(&disks[1]);
        fs::write(&disks[1], "").ok()
    })
    .await;
    verdict(&rig, false, "2/2 local-dirs are bad").await;
    assert_eq!(rig.run(&job).await.exit_status.0, -101);

    fs::remove_file(&disks[0]).unwrap();
    verdict(&rig, true, "1/2 local-dirs are bad").await;
    assert_has(&rig.output_of(&job).await, "disk1");
}

#[tokio::test]
async fn a_full_disk_is_reported_with_the_key_that_sets_the_mark() {
    let key = ".disk-health-checker.min-free-space-per-disk-mb";
    let rig = Site::default().set(key, 1_000_000_000).start().await;
    assert_has(&verdict(&rig, false, "1/1 log-dirs are bad").await, key);
}
