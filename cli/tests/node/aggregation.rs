//! What log aggregation does across failures and restarts. Hadoop's own reader judges the uploaded
//! files, in the `logs/*` compatibility suites.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::process::Signal;
use spinnery_records::LogStatus;

use crate::logs::{browse, fetch};
use crate::rig::{Host, Job, Rig, Site, assert_has, eventually, names_in, until};

const APPLICATION: &str = "alice/bucket-logs-tfile/0001/application_1_0001";
/// Its output differs from its text, of which the logs have a copy.
const JOB: &str = "echo precious | tr a-z A-Z; echo ready";

fn aggregating(site: Site) -> Site {
    let root = site.path("remote");
    site.set("yarn.log-aggregation-enable", true).set(".remote-app-log-dir", root.display())
}

fn copies_uploaded(rig: &Rig) -> usize {
    let folder = rig.path("remote").join(APPLICATION);
    let content =
        |name| String::from_utf8_lossy(&fs::read(folder.join(name)).unwrap()).into_owned();
    names_in(&folder).into_iter().map(|name| content(name).matches("PRECIOUS").count()).sum()
}

/// Waits until the node has reported `status`, and returns its words.
async fn reported(rig: &Rig, status: LogStatus) -> String {
    eventually(&format!("the node reports {status:?}"), || {
        let books = rig.manager.books();
        Some(books.log_reports.iter().find(|it| it.status == status)?.diagnostics.clone())
    })
    .await
}

fn make_old(path: &Path) {
    let long_ago = SystemTime::now() - Duration::from_hours(48);
    File::open(path).unwrap().set_modified(long_ago).unwrap();
}

#[tokio::test]
async fn logs_stay_on_the_node_until_an_upload_succeeds() {
    let rig = aggregating(Site::default()).set(".log.retain-seconds", 0).start().await;
    fs::create_dir(rig.path("remote")).unwrap();
    fs::write(rig.path("remote/alice"), "in the way").unwrap();
    let id = rig.run(&Job::script(JOB)).await.id;
    rig.end_application();
    assert_has(&reported(&rig, LogStatus::RunningWithFailure).await, "remote/alice");
    assert_has(&rig.output(id), "PRECIOUS");

    fs::remove_file(rig.path("remote/alice")).unwrap();
    reported(&rig, LogStatus::Succeeded).await;
    assert_eq!((copies_uploaded(&rig), names_in(&rig.path("logs"))), (1, vec![]));
}

#[tokio::test]
async fn a_node_uploads_as_it_stops_and_replaces_nothing_on_its_return() {
    let mut rig = aggregating(Site::default()).start().await;
    let folder = rig.path("remote").join(APPLICATION);
    // As an earlier NodeManager with the same port would have left it.
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(rig.node().to_string().replace(':', "_")), "PRECIOUS").unwrap();
    rig.start_ready(&Job::script(&format!("{JOB}; sleep 600"))).await;
    rig.daemon.signal(Signal::TERM);
    assert!(rig.daemon.exit().await.success());
    assert_eq!((copies_uploaded(&rig), names_in(&rig.path("logs"))), (2, vec![]));
}

#[tokio::test]
async fn logs_that_a_killed_node_never_uploaded_outlast_its_restart() {
    let site = aggregating(Site::default()).set(".log.retain-seconds", 0);
    let [strangers, uploaded] = [8, 9].map(|n| site.path(&format!("logs/application_1_000{n}")));
    for folder in [&strangers, &uploaded] {
        fs::create_dir_all(folder.join("container")).unwrap();
        make_old(folder);
    }
    fs::write(uploaded.with_extension("uploaded"), "").unwrap();
    let mut rig = site.start().await;
    rig.run(&Job::script(JOB)).await;
    rig.kill().await;

    // The journal beside the logs is enough.
    fs::remove_dir_all(rig.store()).unwrap();
    rig.restart(Site::command()).await;
    reported(&rig, LogStatus::Succeeded).await;
    assert_eq!(copies_uploaded(&rig), 1);
    until("the rest has gone", || names_in(&rig.path("logs")) == ["application_1_0008"]).await;
    assert_has(&rig.daemon.site.daemon_log(), "application_1_0008 were never uploaded");
}

#[tokio::test]
async fn an_application_that_is_taken_back_has_all_its_logs_in_one_upload() {
    let mut rig = aggregating(Site::default()).start().await;
    let early = rig.run(&Job::script(JOB)).await.id;
    let lasting =
        rig.start_ready(&Job::script(&format!("{JOB}; {}; {JOB}", rig.gate("end")))).await;
    rig.kill().await;
    rig.restart(Site::command()).await;
    rig.open_gate("end");
    rig.ended(lasting).await;
    rig.run(&Job::script(JOB)).await;
    assert!(rig.log_folder(early).exists() && rig.manager.books().log_reports.is_empty());

    rig.end_application();
    reported(&rig, LogStatus::Succeeded).await;
    assert_eq!(names_in(&rig.path("remote").join(APPLICATION)).len(), 1);
    assert_eq!((copies_uploaded(&rig), names_in(&rig.path("logs"))), (4, vec![]));
}

#[tokio::test]
async fn without_a_log_server_a_page_says_how_to_read_logs_that_have_left() {
    let rig = aggregating(Site::default()).start().await;
    let id = rig.run(&Job::script(JOB)).await.id;
    rig.end_application();
    reported(&rig, LogStatus::Succeeded).await;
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
    reported(&rig, LogStatus::Succeeded).await;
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
    assert_has(&reported(&rig, LogStatus::Succeeded).await, "\"stderr\": Permission denied");
    assert_eq!(copies_uploaded(&rig), 2);
    assert!(rig.log_folder(locked).exists() && !rig.log_folder(whole).exists());
}

/// Old and new logs of one user, and things that only look like them. Returns what must go, and
/// what must stay.
fn plant_logs(user: &Path, own: impl Fn(&Path)) -> [Vec<PathBuf>; 2] {
    let old =
        ["bucket-logs-tfile/0001/application_1_0001/n_1", "logs-tfile/application_1_0002/n_1"];
    let mixed = "bucket-logs-tfile/0003/application_1_0003";
    let (stale, fresh) = (format!("{mixed}/n_1"), format!("{mixed}/n_2"));
    let others = ["bucket-logs-tfile/0001/notes/n_1", "data/application_1_0004/n_1", &fresh];
    let files = old.iter().chain(&others).copied().chain([stale.as_str()]);
    let files: Vec<_> = files.map(|file| user.join(file)).collect();
    for file in &files {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "logs").unwrap();
    }
    symlink("../data", user.join("bucket-logs-tfile/0004")).unwrap();
    for path in files.iter().flat_map(|it| it.ancestors()).filter(|it| it.starts_with(user)) {
        own(path);
        if !path.ends_with(&fresh) {
            make_old(path);
        }
    }
    let folders = old.map(|file| user.join(file).parent().unwrap().to_owned());
    [[&folders[..], &[user.join(&stale)]].concat(), others.map(|file| user.join(file)).to_vec()]
}

#[tokio::test]
async fn old_logs_are_deleted_as_their_owner_and_nothing_else_is() {
    let Some(host) = Host::without_cgroups() else { return };
    let site = aggregating(host.site()).set("yarn.log-aggregation.retain-seconds", 86_400);
    let site = site.set("yarn.log-aggregation.retain-check-interval-seconds", 1);
    let owners = [("alice", &host.bed.job_user), ("bob", &host.bed.nodemanager)];
    let planted =
        owners.map(|(user, owner)| plant_logs(&site.path("remote").join(user), |it| owner.own(it)));
    let _rig = site.start_with(host.command()).await;
    for [old, kept] in planted {
        until("the old logs are gone", || !old.iter().any(|path| path.exists())).await;
        assert!(kept.iter().all(|path| path.exists()));
    }
}
