//! What log aggregation does across failures and restarts. Hadoop's own reader judges the uploaded
//! files, in the `logs/*` compatibility suites.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustix::process::{Signal, geteuid};
use spinnery_conf::accounts;
use spinnery_records::{LogAggregationContext, LogAggregationStatus};

use crate::logs::{browse, fetch};
use crate::rig::{Host, Job, Rig, Site, assert_has, eventually, names_in, until};

const APPLICATION: &str = "alice/bucket-logs-tfile/0001/application_1_0001";
/// Its output differs from its text, of which the logs have a copy.
const JOB: &str = "echo precious | tr a-z A-Z; echo ready";

pub fn aggregating(site: Site) -> Site {
    let root = site.path("remote");
    site.set("yarn.log-aggregation-enable", true).set(".remote-app-log-dir", root.display())
}

/// The bytes of all files in a directory of the root. Uploads are not compressed by default.
fn uploads_in(rig: &Rig, directory: &str) -> String {
    let directory = rig.path("remote").join(directory);
    let content =
        |name| String::from_utf8_lossy(&fs::read(directory.join(name)).unwrap()).into_owned();
    names_in(&directory).into_iter().map(content).collect()
}

fn copies_uploaded(rig: &Rig) -> usize {
    uploads_in(rig, APPLICATION).matches("PRECIOUS").count()
}

pub async fn logged(rig: &Rig, expected: &str) -> String {
    eventually(&format!("the node logs {expected:?}"), || {
        rig.daemon.site.daemon_log().lines().find(|line| line.contains(expected)).map(String::from)
    })
    .await
}

/// Waits until the node has reported `status`, and returns the diagnostics.
pub async fn reported(rig: &Rig, status: LogAggregationStatus) -> String {
    eventually(&format!("the node reports {status:?}"), || {
        let state = rig.manager.state();
        Some(state.log_reports.iter().find(|report| report.status == status)?.diagnostics.clone())
    })
    .await
}

fn set_age(path: &Path, days: u64) {
    let then = SystemTime::now() - Duration::from_hours(24 * days);
    File::open(path).unwrap().set_modified(then).unwrap();
}

fn backdate(path: &Path) {
    set_age(path, 2);
}

fn write_with_directories(path: &Path, content: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

#[tokio::test]
async fn logs_stay_on_the_node_until_an_upload_succeeds() {
    let rig = aggregating(Site::default()).set(".log.retain-seconds", 0).start().await;
    fs::create_dir(rig.path("remote")).unwrap();
    fs::write(rig.path("remote/alice"), "in the way").unwrap();
    let id = rig.run(&Job::script(JOB)).await.id;
    rig.end_application();
    assert_has(&reported(&rig, LogAggregationStatus::RunningWithFailure).await, "remote/alice");
    assert_has(&rig.output(id), "PRECIOUS");

    fs::remove_file(rig.path("remote/alice")).unwrap();
    reported(&rig, LogAggregationStatus::Succeeded).await;
    assert_eq!((copies_uploaded(&rig), names_in(&rig.path("logs"))), (1, vec![]));
}

#[tokio::test]
async fn a_node_uploads_as_it_stops_and_replaces_nothing_on_its_return() {
    let mut rig = aggregating(Site::default()).start().await;
    let directory = rig.path("remote").join(APPLICATION);
    // As an earlier NodeManager with the same port would have left it.
    fs::create_dir_all(&directory).unwrap();
    fs::write(directory.join(rig.node().to_string().replace(':', "_")), "PRECIOUS").unwrap();
    rig.start_ready(&Job::script(&format!("{JOB}; sleep 600"))).await;
    rig.daemon.signal(Signal::TERM);
    assert!(rig.daemon.exit().await.success());
    assert_eq!((copies_uploaded(&rig), names_in(&rig.path("logs"))), (2, vec![]));
}

#[tokio::test]
async fn logs_that_a_killed_node_never_uploaded_outlast_its_restart() {
    let site = aggregating(Site::default()).set(".log.retain-seconds", 0);
    let uploaded = site.path("logs/application_1_0009");
    fs::create_dir_all(uploaded.join("container")).unwrap();
    backdate(&uploaded);
    fs::write(uploaded.with_extension("uploaded"), "").unwrap();
    let mut rig = site.start().await;
    rig.run(&Job::script(JOB)).await;
    rig.kill().await;

    // The journal beside the logs is enough.
    fs::remove_dir_all(rig.store()).unwrap();
    rig.restart(Site::command()).await;
    reported(&rig, LogAggregationStatus::Succeeded).await;
    assert_eq!(copies_uploaded(&rig), 1);
    until("the rest has gone", || names_in(&rig.path("logs")).is_empty()).await;
}

#[tokio::test]
async fn a_recovered_application_has_all_its_logs_in_one_upload() {
    let mut rig = aggregating(Site::default()).start().await;
    let early = rig.run(&Job::script(JOB)).await.id;
    let lasting =
        rig.start_ready(&Job::script(&format!("{JOB}; {}; {JOB}", rig.gate("end")))).await;
    rig.kill().await;
    rig.restart(Site::command()).await;
    rig.open_gate("end");
    rig.ended(lasting).await;
    rig.run(&Job::script(JOB)).await;
    assert!(rig.log_directory(early).exists() && rig.manager.state().log_reports.is_empty());

    rig.end_application();
    reported(&rig, LogAggregationStatus::Succeeded).await;
    assert_eq!(names_in(&rig.path("remote").join(APPLICATION)).len(), 1);
    assert_eq!((copies_uploaded(&rig), names_in(&rig.path("logs"))), (4, vec![]));
}

#[tokio::test]
async fn without_a_log_server_a_page_says_how_to_read_logs_that_have_left() {
    let rig = aggregating(Site::default()).start().await;
    let id = rig.run(&Job::script(JOB)).await.id;
    rig.end_application();
    reported(&rig, LogAggregationStatus::Succeeded).await;
    until("the logs have left", || !rig.path("logs").join(id.application().to_string()).exists())
        .await;
    let page = browse(&rig, &format!("/node/containerlogs/{id}/alice")).await;
    let command = format!("spinnery logs -applicationId {} -containerId {id}", id.application());
    assert_has(&page, &command);
}

#[tokio::test]
async fn a_browser_is_sent_to_the_log_server_for_logs_that_have_left() {
    let site = aggregating(Site::default()).set("yarn.log.server.url", "http://127.0.0.1:1/logs");
    let rig = site.start().await;
    let id = rig.run(&Job::script(JOB)).await.id;
    rig.end_application();
    reported(&rig, LogAggregationStatus::Succeeded).await;
    let page = format!("/node/containerlogs/{id}/alice/std%0Aout?start=-4096");
    let mut response = fetch(&rig, &page).await;
    while response.contains(" 404 ") {
        rig.next_heartbeat().await;
        response = fetch(&rig, &page).await;
    }
    let node = rig.node();
    assert_has(&response, &format!(":1/logs/{node}/{id}/{id}/alice/std%0Aout?start=-4096\r\n"));
}

#[tokio::test]
async fn a_file_that_cannot_be_read_keeps_its_containers_logs_on_the_node() {
    let Some(host) = Host::without_cgroups() else { return };
    let site = aggregating(host.site());
    host.bed.nodemanager.own(site.scratch.path());
    let rig = site.start_with(host.command()).await;
    let whole = rig.run(&Job::script(JOB)).await.id;
    let locked = rig.run(&Job::script(&format!("{JOB}; chmod 0 $LOG_DIRS/stderr"))).await.id;
    rig.end_application();
    assert_has(
        &reported(&rig, LogAggregationStatus::Succeeded).await,
        "\"stderr\": Permission denied",
    );
    assert_eq!(copies_uploaded(&rig), 2);
    assert!(rig.log_directory(locked).exists() && !rig.log_directory(whole).exists());
}

#[tokio::test]
async fn links_are_uploaded_as_what_they_lead_to() {
    let rig = aggregating(Site::default()).start().await;
    let elsewhere = rig.path("elsewhere");
    fs::write(&elsewhere, "PRECIOUS").unwrap();
    let script = format!("cd $LOG_DIRS; ln -s {} linked; ln -s stdout twin", elsewhere.display());
    rig.run(&Job::script(&format!("{JOB}; {script}"))).await;
    rig.end_application();
    assert_eq!(reported(&rig, LogAggregationStatus::Succeeded).await, "");
    assert_eq!(copies_uploaded(&rig), 3);
    assert!(names_in(&rig.path("logs")).is_empty() && elsewhere.exists());
}

#[tokio::test]
async fn all_that_is_left_out_is_named_and_stays_on_the_node() {
    let rig = aggregating(Site::default()).start().await;
    // A file in /sys is shorter than its length says.
    let script = "cd $LOG_DIRS; ln -s gone dangling; ln -s /dev/zero endless; mkfifo pipe; \
                  mkdir deeper; touch deeper/log; ln -s /sys/devices/system/cpu/online short";
    let id = rig.run(&Job::script(&format!("{JOB}; {script}"))).await.id;
    rig.end_application();
    let report = reported(&rig, LogAggregationStatus::Succeeded).await;
    let uploaded = uploads_in(&rig, APPLICATION);
    let omissions = [
        r#""dangling": a link to "gone": No such file"#,
        r#""endless": a link to "/dev/zero": it is a device"#,
        r#""pipe": it is a pipe"#,
        r#""deeper": it is a directory"#,
        r#""short": all after byte"#,
    ];
    for omission in omissions {
        assert_has(&report, omission);
        assert_has(&uploaded, omission);
    }
    assert_has(&uploaded, "not-uploaded.txt");
    assert_has(&logged(&rig, "left out").await, "dangling");
    assert_eq!(copies_uploaded(&rig), 1);
    assert!(rig.log_directory(id).join("deeper/log").exists());
}

#[tokio::test]
async fn a_link_reaches_nothing_that_the_job_may_not_read() {
    let Some(host) = Host::without_cgroups() else { return };
    let site = aggregating(host.site());
    host.bed.nodemanager.own(site.scratch.path());
    let secret = site.path("secret");
    fs::write(&secret, "PRECIOUS").unwrap();
    host.bed.nodemanager.own(&secret);
    fs::set_permissions(&secret, Permissions::from_mode(0o600)).unwrap();
    let rig = site.start_with(host.command()).await;
    rig.run(&Job::script(&format!("ln -s {} $LOG_DIRS/link", secret.display()))).await;
    rig.end_application();
    assert_has(
        &reported(&rig, LogAggregationStatus::Succeeded).await,
        "secret\": Permission denied",
    );
    assert_eq!(copies_uploaded(&rig), 0);
}

#[tokio::test]
async fn a_rolled_log_stays_while_it_is_open_and_is_uploaded_to_its_end() {
    // Unless the daemon is root, the helper and the job are in different user namespaces.
    let Some(host) = Host::without_cgroups() else { return };
    let site = aggregating(host.site()).unset(".container-executor.class");
    let site = site.set(".log-aggregation.roll-monitoring-interval-seconds", 1);
    let site = site.set(".log-aggregation.debug-enabled", true);
    host.bed.nodemanager.own(site.scratch.path());
    let rig = site.start_with(host.command()).await;
    let job = Job::script(
        "cd $LOG_DIRS; exec 3>open.rolled; echo precious | tr a-z A-Z >&3; echo x >closed.rolled; \
         ln -s open.rolled link.rolled; exec 4>unlinked.rolled; echo precious | tr a-z A-Z >&4; \
         while [ -e closed.rolled ]; do sleep 0.1; done; echo y >later.rolled; \
         while [ -e later.rolled ]; do sleep 0.1; done; \
         for fd in 3 4; do echo precious | tr a-z A-Z >&$fd; done",
    );
    let mut token = rig.grant(job.size);
    token.log_aggregation_context = Some(Arc::new(LogAggregationContext {
        rolled_include: Some("rolled$".to_owned()),
        exclude: Some("rolled$".to_owned()),
        ..Default::default()
    }));
    rig.try_start(rig.sign(&token), &job).await.unwrap();
    rig.ended(token.grant.id).await;
    rig.end_application();
    assert_eq!(reported(&rig, LogAggregationStatus::Succeeded).await, "");
    assert_eq!(copies_uploaded(&rig), 6);
}

#[tokio::test]
async fn logs_that_cannot_be_uploaded_in_time_are_deleted_with_notice() {
    let site = aggregating(Site::default());
    let rig = site.set("spinnery.nodemanager.log-aggregation.retry-seconds", 2).start().await;
    write_with_directories(&rig.path("remote/alice"), "in the way");
    let id = rig.run(&Job::script(JOB)).await.id;
    rig.end_application();
    assert_has(
        &reported(&rig, LogAggregationStatus::RunningWithFailure).await,
        "and then deletes the logs",
    );
    let notice = logged(&rig, "deleting logs that could not be uploaded").await;
    for part in ["ERROR", &id.to_string(), "remote/alice"] {
        assert_has(&notice, part);
    }
    until("the logs have gone", || names_in(&rig.path("logs")).is_empty()).await;
    until("the ResourceManager has the report", || {
        let state = rig.manager.state();
        let last = state.log_reports.last().unwrap();
        last.status == LogAggregationStatus::Failed && last.diagnostics.contains("has given up")
    })
    .await;
}

/// A container's logs as Apache's NodeManager leaves them. Returns their directory.
fn plant_local_logs(site: &Site, number: u32, script: Option<&str>) -> PathBuf {
    let directory =
        site.path(&format!("logs/application_1_{number:04}/container_1_{number:04}_01_000001"));
    write_with_directories(&directory.join("stdout"), "PRECIOUS");
    if let Some(script) = script {
        fs::write(directory.join("launch_container.sh"), script).unwrap();
    }
    directory
}

fn remote_directory(user: &str, number: u32) -> String {
    format!("{user}/bucket-logs-tfile/{number:04}/application_1_{number:04}")
}

#[tokio::test]
async fn logs_that_no_journal_lists_are_uploaded_for_their_user_and_removed() {
    let site = aggregating(Site::default());
    plant_local_logs(&site, 2, Some("export NM_PORT=\"45454\"\nexport USER=\"bob\"\n"));
    plant_local_logs(&site, 3, None);
    fs::create_dir_all(site.path("local/usercache/carol/appcache/application_1_0003")).unwrap();
    plant_local_logs(&site, 4, Some("export USER=\"../escaped\"\n"));
    // A power cut has left the journal empty.
    plant_local_logs(&site, 5, Some("export USER='bob'\n"));
    fs::write(site.path("logs/application_1_0005.7.pending"), "").unwrap();
    let rig = site.start().await;

    until("the logs have left", || names_in(&rig.path("logs")).is_empty()).await;
    let account = accounts::name_of(geteuid().as_raw()).unwrap();
    for (user, number) in [("bob", 2), ("carol", 3), (&account, 4), ("bob", 5)] {
        assert_has(&uploads_in(&rig, &remote_directory(user, number)), "PRECIOUS");
    }
    let old_address = format!("{}_45454", rig.node().host);
    assert_eq!(names_in(&rig.path("remote").join(remote_directory("bob", 2))), [old_address]);
}

#[tokio::test]
async fn logs_that_a_journal_lists_and_those_that_it_lacks_are_all_uploaded() {
    let site = aggregating(Site::default());
    // Large enough for two uploads to overlap, if they could.
    let content = format!("{}PRECIOUS", "x".repeat(4 << 20));
    let numbers = 2..6;
    for number in numbers.clone() {
        let listed = plant_local_logs(&site, number, None);
        let unlisted = listed.with_file_name(format!("container_1_{number:04}_01_000002"));
        write_with_directories(&listed.join("stdout"), &content);
        write_with_directories(&unlisted.join("stdout"), &content);
        let journal = format!(
            r#"{{"version":1,"user":"bob","node":"n_1","started_ms":5,"view_acl":null,"modify_acl":null,"patterns":{{"include":"","exclude":"","rolled_include":"","rolled_exclude":""}}}}
{{"container":"container_1_{number:04}_01_000001","is_pending":true}}
"#
        );
        fs::write(site.path(&format!("logs/application_1_{number:04}.5.pending")), journal)
            .unwrap();
    }
    let rig = site.start().await;
    until("all uploads have ended", || {
        rig.daemon.site.daemon_log().matches("its logs are uploaded").count() == 2 * numbers.len()
    })
    .await;
    assert!(!rig.daemon.site.daemon_log().contains("were not uploaded"));
    for number in numbers {
        assert_eq!(
            uploads_in(&rig, &remote_directory("bob", number)).matches("PRECIOUS").count(),
            2
        );
    }
}

#[tokio::test]
async fn inherited_logs_are_uploaded_whatever_the_policy_unless_their_very_bytes_were() {
    let site = aggregating(Site::default()).set(
        ".log-aggregation.policy.class",
        "org.apache.hadoop.yarn.server.nodemanager.containermanager.logaggregation.\
         AMOnlyLogAggregationPolicy",
    );
    let directory = site.path("logs/application_1_0002/container_1_0002_01_000002");
    let plant = |rolled| {
        write_with_directories(&directory.join("launch_container.sh"), "export USER=\"bob\"\n");
        write_with_directories(&directory.join("stdout"), "PRECIOUS");
        write_with_directories(&directory.join("rolled"), rolled);
    };
    plant("FORMER");
    let mut rig = site.start().await;
    until("the logs have left", || names_in(&rig.path("logs")).is_empty()).await;
    rig.kill().await;
    plant("LATTER");
    rig.restart(Site::command()).await;
    until("they have left again", || names_in(&rig.path("logs")).is_empty()).await;
    let uploaded = uploads_in(&rig, &remote_directory("bob", 2));
    for text in ["PRECIOUS", "FORMER", "LATTER"] {
        assert_eq!(uploaded.matches(text).count(), 1, "{text}");
    }
}

#[tokio::test]
async fn no_link_is_followed_among_inherited_logs_that_are_read_as_the_nodemanager() {
    let Some(host) = Host::without_cgroups() else { return };
    let site = aggregating(host.site());
    host.bed.nodemanager.own(site.scratch.path());
    let secret = site.path("secret");
    fs::write(&secret, "HIDDEN").unwrap();
    host.bed.nodemanager.own(&secret);
    fs::set_permissions(&secret, Permissions::from_mode(0o600)).unwrap();
    // As a job under the default executor left them.
    let directory =
        site.directory("log-dirs").join("application_1_0007/container_1_0007_01_000001");
    write_with_directories(&directory.join("stdout"), "PRECIOUS");
    directory.join("stdout").ancestors().take(3).for_each(|path| host.bed.nodemanager.own(path));
    symlink(&secret, directory.join("soft")).unwrap();
    fs::hard_link(&secret, directory.join("hard")).unwrap();
    let rig = site.start_with(host.command()).await;
    logged(&rig, "its logs are uploaded").await;
    let uploaded = uploads_in(&rig, &remote_directory(host.bed.nodemanager.name, 7));
    assert!(!uploaded.contains("HIDDEN"));
    for text in ["PRECIOUS", r#""soft": it is a link"#, r#""hard": it is a link"#] {
        assert_has(&uploaded, text);
    }
}

#[tokio::test]
async fn logs_that_another_nodemanagers_container_still_writes_wait_for_its_end() {
    let site = aggregating(Site::default());
    let directory = plant_local_logs(&site, 6, Some("export USER=\"bob\"\n"));
    let mut container = Command::new("bash")
        .arg("-c")
        .arg(format!("read -r _; echo LAST >>{}/stdout; true", directory.display()))
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let rig = site.start().await;
    logged(&rig, "still runs").await;
    drop(container.stdin.take());
    container.wait().unwrap();
    until("the logs have left", || !directory.exists()).await;
    assert_has(&uploads_in(&rig, &remote_directory("bob", 6)), "PRECIOUSLAST");
}

#[tokio::test]
async fn a_job_cannot_have_inherited_logs_uploaded_in_anothers_name() {
    let Some(host) = Host::without_cgroups() else { return };
    let limit_users = ".linux-container-executor.nonsecure-mode.limit-users";
    let site = aggregating(host.site()).set(limit_users, false);
    host.bed.nodemanager.own(site.scratch.path());
    let logs = site.directory("log-dirs").join("application_1_0007");
    let script = logs.join("container_1_0007_01_000001/launch_container.sh");
    write_with_directories(&script, "export USER=\"victim\"\n");
    script.ancestors().take(3).for_each(|path| host.bed.job_user.own(path));
    let rig = site.start_with(host.command()).await;
    until("the logs have left", || !logs.exists()).await;
    assert_eq!(names_in(&rig.path("remote")), [host.bed.job_user.name]);
}

#[tokio::test]
async fn inherited_logs_that_the_nodemanager_cannot_list_are_named_and_kept() {
    let Some(host) = Host::without_cgroups() else { return };
    let site = aggregating(host.site()).set(".log.retain-seconds", 0);
    let [closed, empty] = ["application_1_0007", "application_1_0008"]
        .map(|name| site.directory("log-dirs").join(name));
    let log = closed.join("container_1_0007_01_000001/stdout");
    write_with_directories(&log, "PRECIOUS");
    log.ancestors().take(3).for_each(|path| host.bed.job_user.own(path));
    fs::set_permissions(&closed, Permissions::from_mode(0o700)).unwrap();
    fs::create_dir(&empty).unwrap();
    host.bed.job_user.own(&empty);
    let rig = site.start_with(host.command()).await;
    assert_has(&logged(&rig, "application_1_0007 were never uploaded").await, "Permission denied");
    until("the later directory has expired", || !empty.exists()).await;
    assert!(log.exists());
}

#[tokio::test]
async fn without_aggregation_logs_expire_from_their_last_write() {
    let site = Site::default();
    let [recent, stale] = [8, 9].map(|number| plant_local_logs(&site, number, None));
    backdate(&stale.join("stdout"));
    set_age(recent.parent().unwrap(), 3);
    set_age(stale.parent().unwrap(), 2);
    let rig = site.start().await;
    assert_has(&logged(&rig, "deleting logs").await, "application_1_0009");
    until("the stale logs have gone", || !stale.exists()).await;
    assert!(recent.exists());
}

fn retaining(site: Site, seconds: u32) -> Site {
    let site = aggregating(site).set("yarn.log-aggregation.retain-seconds", seconds);
    site.set("yarn.log-aggregation.retain-check-interval-seconds", 1)
}

/// An upload of this age, in an application's directory that sorts before [`APPLICATION`].
fn plant_upload(site: &Site, days: u64) -> PathBuf {
    let file = site.path("remote/alice/bucket-logs-tfile/0000/application_1_10000/n_1");
    write_with_directories(&file, "logs");
    file.ancestors().take(2).for_each(|path| set_age(path, days));
    file
}

#[tokio::test]
async fn retention_deletes_only_what_was_uploaded_since_spinnery_came() {
    let site = retaining(Site::default(), 1);
    let earlier = plant_upload(&site, 2);
    let rig = site.start().await;
    logged(&rig, "log retention begins").await;
    rig.run(&Job::script(JOB)).await;
    rig.end_application();
    assert_has(&logged(&rig, "deleting uploaded logs").await, APPLICATION);
    until("they have gone", || !rig.path("remote").join(APPLICATION).exists()).await;
    assert!(earlier.exists());
}

#[tokio::test]
async fn retention_begins_anew_after_a_long_absence() {
    let site = retaining(Site::default(), 1);
    let meanwhile = plant_upload(&site, 20);
    for file in ["remote/.retention-start", "remote/.last-sweep"] {
        fs::write(site.path(file), "").unwrap();
        set_age(&site.path(file), 30);
    }
    let rig = site.start().await;
    logged(&rig, "log retention begins").await;
    rig.run(&Job::script(JOB)).await;
    rig.end_application();
    logged(&rig, "deleting uploaded logs").await;
    assert!(meanwhile.exists());
}

#[tokio::test]
async fn a_start_of_retention_that_a_user_has_planted_deletes_nothing() {
    let site = retaining(Site::default(), 1);
    let earlier = plant_upload(&site, 2);
    fs::write(site.path("old"), "").unwrap();
    set_age(&site.path("old"), 3);
    symlink(site.path("old"), site.path("remote/.retention-start")).unwrap();
    let rig = site.start().await;
    until("a sweep has been refused", || {
        rig.daemon.site.daemon_log().matches("not written by the NodeManager's user").count() > 1
    })
    .await;
    assert!(earlier.exists());
}

/// Old and new logs of one user, and things that only look like them. Returns what must go, and
/// what must stay.
fn plant_logs(user: &Path, own: impl Fn(&Path)) -> [Vec<PathBuf>; 2] {
    let old =
        ["bucket-logs-tfile/0001/application_1_0001/n_1", "logs-tfile/application_1_0002/n_1"];
    let mixed = "bucket-logs-tfile/0003/application_1_0003";
    let stale = format!("{mixed}/n_1");
    let fresh = format!("{mixed}/n_2");
    let others = ["bucket-logs-tfile/0001/notes/n_1", "data/application_1_0004/n_1", &fresh];
    let files = old.iter().chain(&others).copied().chain([stale.as_str()]);
    let files: Vec<_> = files.map(|file| user.join(file)).collect();
    for file in &files {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "logs").unwrap();
    }
    symlink("../data", user.join("bucket-logs-tfile/0004")).unwrap();
    for path in files.iter().flat_map(|file| file.ancestors()).filter(|path| path.starts_with(user))
    {
        own(path);
        if !path.ends_with(&fresh) {
            backdate(path);
        }
    }
    let directories = old.map(|file| user.join(file).parent().unwrap().to_owned());
    [[&directories[..], &[user.join(&stale)]].concat(), others.map(|file| user.join(file)).to_vec()]
}

#[tokio::test]
async fn old_logs_are_deleted_as_their_owner_and_nothing_else_is() {
    let Some(host) = Host::without_cgroups() else { return };
    let site = retaining(host.site(), 86_400);
    let site = site.set("spinnery.nodemanager.log-aggregation.delete-earlier-logs", true);
    let owners = [("alice", &host.bed.job_user), ("bob", &host.bed.nodemanager)];
    let planted = owners
        .map(|(user, owner)| plant_logs(&site.path("remote").join(user), |path| owner.own(path)));
    let rig = site.start_with(host.command()).await;
    for [old, kept] in planted {
        until("the old logs are gone", || !old.iter().any(|path| path.exists())).await;
        assert!(kept.iter().all(|path| path.exists()));
    }
    assert_eq!(rig.daemon.site.daemon_log().matches("deleting uploaded logs").count(), 6);
}
