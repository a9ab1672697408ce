//! Reading logs over HTTP.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use spinnery_protocol::wire;
use spinnery_records::ApplicationAcls;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::rig::{ATTEMPT, Job, Rig, Site, assert_has, until};

/// The whole response, with its head.
pub async fn fetch(rig: &Rig, path: &str) -> String {
    fetch_with(rig, path, "").await
}

pub async fn browse(rig: &Rig, path: &str) -> String {
    fetch_with(rig, path, "Accept: text/html,application/xhtml+xml\r\n").await
}

async fn fetch_with(rig: &Rig, path: &str, headers: &str) -> String {
    let port = rig.manager.state().registrations[0].http_port();
    let mut socket = TcpStream::connect(format!("127.0.0.1:{port}")).await.unwrap();
    socket.write_all(format!("GET {path} HTTP/1.0\r\n{headers}\r\n").as_bytes()).await.unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).await.unwrap();
    response
}

async fn get(rig: &Rig, path: &str) -> (u16, String) {
    let response = fetch(rig, path).await;
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    assert_has(head, "content-type: text/plain");
    (head[9..12].parse().unwrap(), body.to_owned())
}

#[tokio::test]
async fn a_log_is_read_from_any_offset() {
    let rig = Site::default().start().await;
    let id = rig.run(&Job::script("seq 100000")).await.id;
    let whole = rig.output(id);
    let own = format!("/spinnery/v1/containers/{id}/logs");
    let hadoops = format!("/node/containerlogs/{id}/alice");
    let reads = [
        (format!("{own}/stdout"), whole.as_str()),
        (format!("{own}/stdout?offset=2"), &whole[2..]),
        (format!("{own}/stdout?offset=99999999"), ""),
        (format!("{hadoops}/stdout?start=-7"), "100000\n"),
        (format!("{hadoops}/stdout/?start=-99999999"), &whole),
    ];
    for (path, expected) in reads {
        assert!(get(&rig, &path).await == (200, expected.to_owned()), "{path}");
    }
    assert_has(&get(&rig, &hadoops).await.1, "stdout : 588895 bytes\n");
    assert_eq!(get(&rig, &format!("{own}/later")).await.0, 404);
    assert_eq!(
        get(&rig, &format!("/node/containerlogs/{}/alice", ATTEMPT.container(0, 9))).await.0,
        404
    );
    assert_eq!(get(&rig, "/node/containerlogs/nonsense/alice").await.0, 400);
}

#[tokio::test]
async fn the_sites_authentication_holds_for_logs_and_pages() {
    let site = Site::default().set("hadoop.http.authentication.simple.anonymous.allowed", false);
    let rig = site.start().await;
    let id = rig.run(&Job::script("echo wool")).await.id;
    let paths = [
        format!("/spinnery/v1/containers/{id}/logs/stdout"),
        format!("/node/containerlogs/{id}/alice/stdout"),
        "/node".to_owned(),
    ];
    for path in paths {
        for (query, is_served) in [("", false), ("?user.name=alice", true)] {
            let response = browse(&rig, &format!("{path}{query}")).await;
            assert_eq!(&response[9..12] == "200", is_served, "{path}{query}");
        }
    }
}

#[tokio::test]
async fn no_name_or_link_leads_out_of_a_containers_logs() {
    let rig = Site::default().start().await;
    fs::write(rig.path("secret"), "the secret").unwrap();
    let secret = rig.path("secret").display().to_string();
    let plant =
        format!("cd $LOG_DIRS; ln -sf {secret} stderr; ln {secret} hard; mkfifo pipe; exit 1");
    let status = rig.run(&Job::script(&plant)).await;
    assert!(!status.diagnostics.contains("the secret"));
    for name in ["stderr", "hard", "pipe", "..", "..%2F..%2F..%2Fyarn-site.xml", "%00"] {
        let path = format!("/spinnery/v1/containers/{}/logs/{name}", status.id);
        assert_eq!(get(&rig, &path).await.0, 404, "{name}");
    }
    let page = browse(&rig, &format!("/node/containerlogs/{}/alice", status.id)).await;
    assert!(page.contains("All files") && !page.contains("the secret"), "{page}");
    let swap = format!("rm -r $LOG_DIRS; ln -s {} $LOG_DIRS", rig.path("").display());
    let id = rig.run(&Job::script(&swap)).await.id;
    assert_eq!(get(&rig, &format!("/node/containerlogs/{id}/alice/yarn-site.xml")).await.0, 404);
}

#[tokio::test]
async fn with_acls_only_the_owner_the_viewers_and_the_admins_read() {
    let rig = Site::default()
        .set("yarn.acl.enable", true)
        .set("yarn.admin.acl", "boss root")
        .start()
        .await;
    let mut job = Job::script("echo private");
    let acls = ApplicationAcls { view: Some("bob".to_owned()), modify: Some("carol".to_owned()) };
    job.context.application_acls = wire::ApplicationACLMap::list(&acls);
    let id = rig.run(&job).await.id;
    let path = format!("/node/containerlogs/{id}/alice/stdout");
    for (user, code) in [("alice", 200), ("bob", 200), ("boss", 200), ("root", 200), ("carol", 403)]
    {
        assert_eq!(get(&rig, &format!("{path}?user.name={user}")).await.0, code, "{user}");
    }
    assert_has(&get(&rig, &path).await.1, "User [dr.who] is not authorized");
}

#[tokio::test]
async fn logs_from_before_a_restart_expire_too() {
    let site = Site::default();
    let [old, recent, other] = ["application_1_0008", "application_1_0009", "notes"]
        .map(|name| site.path("logs").join(name));
    for (directory, hours) in [(&recent, 2), (&other, 4), (&old, 4)] {
        fs::create_dir_all(directory.join("container")).unwrap();
        let changed = SystemTime::now() - Duration::from_secs(hours * 3600);
        File::open(directory).unwrap().set_modified(changed).unwrap();
    }
    let _rig = site.start().await;
    until("the old logs are gone", || !old.exists()).await;
    assert!(recent.exists() && other.exists());
}
