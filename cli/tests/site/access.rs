//! Tests of what anonymous callers and jobs can reach through the web ports.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::thread;

use serde_json::{Value, json};
use spinnery_conf::Address;
use spinnery_protocol::rpc::{Client, Login};
use spinnery_protocol::security::Credentials;
use spinnery_protocol::{Call, field, wire};
use spinnery_records::ApplicationId;
use spinnery_security::sasl::Protections;
use spinnery_testbed::wait_until;

use crate::daemons::{Site, http_request};

const APPS: &str = "/ws/v1/cluster/apps";
const KILL: &str = r#"{"state": "KILLED"}"#;
const STATIC_USER: &str = "hadoop.http.staticuser.user";

fn site_with(keys: &[(&str, &str)]) -> Site {
    let mut site = Site::new();
    site.set("yarn.webapp.enable-rest-app-submissions", true);
    for (key, value) in keys {
        site.set(key, value);
    }
    site
}

/// Submits an application as the user `alice`, and returns its id.
fn submit(site: &Site, mut context: Value) -> String {
    let post = |path, body: &str| {
        http_request("POST", site.web, &format!("{APPS}{path}?user.name=alice"), &[], body)
    };
    let reply: Value = serde_json::from_str(&post("/new-application", "").body).unwrap();
    context["application-id"] = reply["application-id"].clone();
    assert_eq!(post("", &context.to_string()).status, 202);
    reply["application-id"].as_str().unwrap().to_owned()
}

fn submit_unmanaged(site: &Site) -> String {
    submit(site, json!({ "unmanaged-AM": true }))
}

#[test]
fn without_acls_only_a_kill_may_be_anonymous() {
    let mut site = site_with(&[
        ("hadoop.proxyuser.dr.who.users", "*"),
        ("hadoop.proxyuser.dr.who.hosts", "*"),
    ]);
    site.start("resourcemanager");
    let id = submit_unmanaged(&site);
    let put = |route, headers: &[_], body| {
        http_request("PUT", site.web, &format!("{APPS}/{id}/{route}"), headers, body)
    };
    assert_eq!(put("priority", &[], r#"{"priority": 1}"#).status, 403);
    assert_eq!(put("queue", &[], r#"{"queue": "default"}"#).status, 403);
    assert_eq!(put("state", &[("Origin", "null")], KILL).status, 403);
    assert_eq!(put("state?doAs=alice", &[], KILL).status, 403);
    assert_eq!(site.get(&format!("{APPS}/{id}/state"))["state"], "ACCEPTED");

    let reply = put("state", &[], KILL);
    assert_eq!((reply.status, &*reply.body), (200, r#"{"state":"KILLED"}"#));
    let phrases = ["audit", "dr.who", "forceKillApplication", &id, "outcome=done"];
    let log = site.log("resourcemanager");
    assert!(log.lines().any(|line| phrases.iter().all(|phrase| line.contains(phrase))), "{log}");
}

#[test]
fn with_acls_an_anonymous_kill_needs_a_configured_static_user_with_access() {
    let acls = ("yarn.acl.enable", "true");
    let closed_queue = ("yarn.scheduler.capacity.root.acl_administer_queue", " ");
    let queues = [
        ("yarn.scheduler.capacity.root.queues", "default"),
        ("yarn.scheduler.capacity.root.default.capacity", "100"),
    ];
    let admins = ("yarn.admin.acl", "airflow");
    let cases: [(&[_], _); 4] = [
        // Hadoop's default ACLs would let dr.who kill.
        (&[acls], 403),
        (&[acls, closed_queue, admins, (STATIC_USER, "guest")], 403),
        (&[acls, closed_queue, admins, (STATIC_USER, "airflow")], 200),
        (&[("hadoop.http.authentication.simple.anonymous.allowed", "false")], 401),
    ];
    for (keys, expected) in cases {
        let mut site = site_with(&[keys, &queues].concat());
        site.start("resourcemanager");
        let path = format!("{APPS}/{}/state", submit_unmanaged(&site));
        assert_eq!(http_request("PUT", site.web, &path, &[], KILL).status, expected, "{keys:?}");
        let state = site.get(&format!("{path}?user.name=alice"))["state"].take();
        assert_eq!(state == "KILLED", expected == 200, "{keys:?}");
    }
}

fn call<C: Call>(address: SocketAddr, login: Login, request: &C) -> C::Response {
    let address = Address { host: address.ip().to_string(), port: address.port() };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { Client::new(&address, login).call(request).await.unwrap() })
}

/// A server on loopback that answers every request with "private".
fn private_server() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nprivate");
        }
    });
    address
}

/// Runs an unmanaged and a managed application whose pages are at `pages`, and returns their ids.
fn run_with_pages_at(site: &Site, pages: SocketAddr) -> [String; 2] {
    let unmanaged = submit_unmanaged(site);
    let application = field(unmanaged.parse::<ApplicationId>().unwrap());
    let request =
        wire::GetApplicationReportRequest { application_id: application, ..Default::default() };
    let token = || {
        call(site.client, Login::User("alice".into()), &request)
            .application_report
            .unwrap()
            .am_rm_token
    };
    wait_until("the unmanaged one has a token", || token().is_some());

    let copy = site.path("tokens").display().to_string();
    let command =
        format!("cp $HADOOP_TOKEN_FILE_LOCATION {copy}.new; mv {copy}.new {copy}; sleep 600");
    let managed = submit(
        site,
        json!({
            "resource": { "memory": 1024, "vCores": 1 },
            "am-container-spec": { "commands": { "command": command } },
        }),
    );
    wait_until("the managed one runs", || site.path("tokens").exists());
    let credentials = Credentials::parse(&fs::read(copy).unwrap()).unwrap();

    for token in [token().unwrap(), credentials.tokens.into_values().next().unwrap()] {
        let registration = wire::RegisterApplicationMasterRequest {
            host: Some("127.0.0.1".into()),
            tracking_url: Some(format!("http://{pages}/")),
            ..Default::default()
        };
        call(site.scheduler, Login::Token(token, Protections::default()), &registration);
    }
    [unmanaged, managed]
}

#[test]
fn the_proxy_reads_its_loopback_only_for_an_application_on_its_own_machine() {
    for is_a_daemon in [false, true] {
        let mut site = site_with(&[("yarn.scheduler.capacity.maximum-am-resource-percent", "1")]);
        // This is the same address, written as one number. The daemon treats it as a host name,
        // which may be reachable from other machines, as 0.0.0.0 is.
        let SocketAddr::V4(scheduler) = site.scheduler else { panic!() };
        let spare = site.spare;
        let by_name = format!("{}:{}", scheduler.ip().to_bits(), scheduler.port());
        site.set("yarn.resourcemanager.scheduler.address", by_name);
        if is_a_daemon {
            site.set("yarn.web-proxy.address", format!("0.0.0.0:{}", spare.port()))
                .set("yarn.web-proxy.bind-host", spare.ip())
                .start("proxyserver");
        }
        site.start_cluster();
        let proxy = if is_a_daemon { site.spare } else { site.web };
        let [unmanaged, managed] = run_with_pages_at(&site, private_server())
            .map(|id| http_request("GET", proxy, &format!("/proxy/{id}/"), &[], ""));
        assert!(unmanaged.status == 502 && unmanaged.body.contains("own machine"), "{unmanaged:?}");
        assert_eq!((managed.status, &*managed.body), (200, "private"));
    }
}

#[test]
fn conf_shows_a_changed_key_once_it_is_in_force() {
    let admins = "yarn.admin.acl";
    let attempts = "yarn.resourcemanager.am.max-attempts";
    let mut site = site_with(&[(admins, "ann"), (attempts, "3")]);
    site.start("resourcemanager");
    site.set(admins, "bob").set(attempts, 4);
    let shown_after = |flag| {
        assert!(site.command("rmadmin").arg(flag).output().unwrap().status.success());
        [admins, attempts]
            .map(|key| site.get(&format!("/conf?name={key}"))["property"]["value"].take())
    };
    assert_eq!(shown_after("-refreshQueues"), ["ann", "3"]);
    assert_eq!(shown_after("-refreshAdminAcls"), ["bob", "3"]);
}

#[test]
fn the_program_is_loaded_at_a_random_address() {
    const POSITION_INDEPENDENT: u16 = 3;
    let mut header = [0; 18];
    fs::File::open(env!("CARGO_BIN_EXE_spinnery")).unwrap().read_exact(&mut header).unwrap();
    assert_eq!(u16::from_ne_bytes([header[16], header[17]]), POSITION_INDEPENDENT);
}

#[test]
fn only_the_owner_can_read_a_local_clusters_configuration() {
    let local = site_with(&[("db.password", "hunter2")]);
    let script = "stat -c %a $HADOOP_CONF_DIR/yarn-site.xml";
    let output = local.command("local").args(["--", "sh", "-c", script]).output();
    assert_eq!(output.unwrap().stdout, b"600\n");
}
