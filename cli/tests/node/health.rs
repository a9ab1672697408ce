//! An unhealthy node says why, and recovers by itself.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::rig::{Job, Rig, Site, assert_has, eventually};

/// Waits until a heartbeat has this health and a report with the expected text, and returns the
/// report.
pub async fn await_health(rig: &Rig, is_healthy: bool, expected: &str) -> String {
    eventually(&format!("healthy is {is_healthy} with {expected:?}"), || {
        let health = rig.manager.state().status.node_health_status.clone();
        (health.is_node_healthy() == is_healthy && health.health_report().contains(expected))
            .then(|| health.health_report().to_owned())
    })
    .await
}

#[tokio::test]
async fn the_health_script_runs_before_the_node_registers() {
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
        rig.manager.state().registrations[0].node_status.node_health_status.health_report(),
        "ERROR the fan has stopped"
    );
    await_health(&rig, false, "fan").await;
    fs::write(&finding, "all is well\n").unwrap();
    assert_eq!(await_health(&rig, true, "").await, "");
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
    assert_has(
        &await_health(&rig, true, "1/2 local-dirs are bad").await,
        "disk1/yarn : cannot create",
    );
    let job = Job::script("echo $LOCAL_DIRS");
    assert!(!rig.output_of(&job).await.contains("disk1"));

    eventually("the second disk is broken", || {
        let _ = fs::remove_dir_all(&disks[1]);
        fs::write(&disks[1], "").ok()
    })
    .await;
    await_health(&rig, false, "2/2 local-dirs are bad").await;
    assert_eq!(rig.run(&job).await.exit_status.0, -101);

    fs::remove_file(&disks[0]).unwrap();
    await_health(&rig, true, "1/2 local-dirs are bad").await;
    assert_has(&rig.output_of(&job).await, "disk1");
}

#[tokio::test]
async fn a_full_disk_is_reported_with_the_key_that_sets_the_threshold() {
    let key = ".disk-health-checker.min-free-space-per-disk-mb";
    let rig = Site::default().set(key, 1_000_000_000).start().await;
    assert_has(&await_health(&rig, false, "1/1 log-dirs are bad").await, key);
}
