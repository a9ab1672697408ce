//! Tests of a running cluster's Prometheus metrics and its log.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;
use spinnery_conf::{Addresses, to_xml};
use spinnery_protocol::{field, wire};
use spinnery_testbed::wait_until;
use tempfile::TempDir;

use crate::cluster::{ANY_DISK, ChildGuard, Cluster, call, get, http};
use crate::support::spinnery;

const SPECIAL_TEXT: &str = "集群\" \\\n\u{1b}[2J<b>";
const SPECIAL_USER: &str = "集\" outcome=done";
const FAIR: &str = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler";

impl Cluster {
    fn start(log_format: &str) -> Self {
        let site = TempDir::new().unwrap();
        let keys = [
            ("yarn.resourcemanager.scheduler.class", FAIR),
            ("yarn.resource-types", "yarn.io/gpu"),
            ("yarn.admin.acl", "boss"),
            ANY_DISK,
        ];
        fs::write(site.path().join("yarn-site.xml"), to_xml(keys)).unwrap();
        fs::write(site.path().join("fair-scheduler.xml"), "<allocations/>").unwrap();
        Cluster::on(site, log_format)
    }

    /// Sends calls that succeed and calls that are refused, and returns the log's lines.
    fn log_after_calls(&self) -> Vec<String> {
        let Addresses { client, admin, web, .. } = &self.addresses;
        let submit = |queue: &str| {
            let id = call(client, "alice", &wire::GetNewApplicationRequest::new())
                .unwrap()
                .application_id;
            let submission = wire::ApplicationSubmissionContext {
                application_id: id.clone(),
                application_name: Some(SPECIAL_TEXT.into()),
                queue: Some(queue.into()),
                unmanaged_am: Some(true),
                am_container_spec: field(wire::ContainerLaunchContext::new()),
                ..Default::default()
            };
            let request = wire::SubmitApplicationRequest {
                application_submission_context: field(submission),
                ..Default::default()
            };
            call(client, "alice", &request);
            id
        };
        let application = submit("a");
        let diagnostics = Some(SPECIAL_TEXT.into());
        submit("root");
        call(
            client,
            "alice",
            &wire::KillApplicationRequest {
                application_id: application,
                diagnostics,
                ..Default::default()
            },
        );
        call(client, "alice", &wire::KillApplicationRequest::new());
        call(admin, SPECIAL_USER, &wire::RefreshQueuesRequest::new());
        call(admin, "boss", &wire::RefreshQueuesRequest::new());
        let state = format!("http://{web}/ws/v1/cluster/apps/application_1_0001/state");
        for (query, origin) in
            [("?user.name=bob", None), ("", None), ("?user.name=bob", Some("null"))]
        {
            let request = http().put(format!("{state}{query}")).content_type("application/json");
            let request = origin
                .into_iter()
                .fold(request, |request, origin| request.header("Origin", origin));
            assert!(request.send(r#"{"state": "KILLED"}"#).is_err());
        }
        let log = fs::read_to_string(self.site.path().join("log")).unwrap();
        // `local` also prints messages for its user, and the last line may be incomplete.
        let complete_lines = log.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        complete_lines.filter(|line| !line.starts_with("spinnery: ")).map(String::from).collect()
    }
}

fn metrics_named_in(text: &str) -> BTreeSet<&str> {
    let tokens = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    tokens.filter(|token| token.starts_with("spinnery_") || token.starts_with("process_")).collect()
}

#[test]
fn the_dashboard_the_alerts_and_the_manual_match_the_served_metrics() {
    let cluster = Cluster::start("text");
    let web = &cluster.addresses.web;
    let mut job =
        spinnery(["run", "-n2", "--memory=8192", "--queue", r#"集"群\"#, "--", "sleep", "900"]);
    let _job = ChildGuard::spawn(job.env("HADOOP_CONF_DIR", &cluster.config));
    let waiting =
        r#"spinnery_queue_waiting_applications{queue="root.集\"群\\",kind="leaf",reason="#;
    wait_until("one container runs and one waits", || {
        let scrape = get(web, "/metrics");
        scrape.contains(waiting) && scrape.contains("\nspinnery_container_wait_seconds_count 1\n")
    });
    let beans: Value = serde_json::from_str(&get(web, "/jmx?qry=*:name=RMNMInfo,*")).unwrap();
    let nodes: Value =
        serde_json::from_str(beans["beans"][0]["LiveNodeManagers"].as_str().unwrap()).unwrap();
    let node = nodes[0]["NodeHTTPAddress"].as_str().unwrap();
    wait_until("the node runs it", || {
        get(node, "/prom").contains("\nspinnery_node_containers{state=\"running\"} 1\n")
    });
    assert_eq!([get(web, "/ready"), get(node, "/ready")], ["active\n", "healthy\n"]);

    let scrapes = get(web, "/prom") + &get(node, "/metrics");
    assert!(scrapes.contains("\nspinnery_resourcemanager_active 1\n"), "{scrapes}");
    assert!(!scrapes.contains("application_"), "{scrapes}");
    let read = |file: &str| {
        fs::read_to_string(format!("{}/../{file}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    let scrapes = scrapes + &crate::secure::resource_manager_metrics();
    let served = metrics_named_in(&scrapes);
    for file in [
        "packaging/monitoring/alerts.yml",
        "packaging/monitoring/dashboard.json",
        "docs/monitoring.md",
    ] {
        let text = read(file);
        assert_eq!(Vec::from_iter(metrics_named_in(&text).difference(&served)), [&""; 0], "{file}");
    }
    let manual = read("docs/monitoring.md");
    for name in scrapes.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert!(manual.contains(&format!("`{name}`")), "the manual lacks {name}");
    }
}

#[test]
fn the_dashboard_has_rates_at_the_default_scrape_interval_and_no_stale_figure() {
    let text = include_str!("../../../packaging/monitoring/dashboard.json");
    let dashboard: Value = serde_json::from_str(text).unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        for query in panel["targets"].as_array().into_iter().flatten() {
            // Grafana's rate window is four intervals, and one minute if no interval is set.
            let is_rate = query["expr"].as_str().unwrap().contains("$__rate_interval");
            assert_eq!(query["interval"] == "1m", is_rate, "{query}");
            // A range query would show the last value from before a daemon went down.
            assert_eq!(query["instant"] == true, panel["type"] == "stat", "{query}");
        }
    }
}

#[test]
fn each_change_and_each_refusal_has_one_audit_line_in_a_json_log() {
    let lines = Cluster::start("json").log_after_calls();
    let entries = lines.iter().map(|line| serde_json::from_str::<Value>(line).expect(line));
    let audit: Vec<Value> = entries.filter(|entry| entry["target"] == "audit").collect();
    let summarize = |entry: &Value| {
        ["user", "operation", "outcome"].map(|field| entry[field].as_str().unwrap().to_owned())
    };
    assert_eq!(
        audit.iter().map(summarize).collect::<Vec<_>>(),
        [
            ["alice", "submitApplication", "done"],
            ["alice", "submitApplication", "refused"],
            ["alice", "forceKillApplication", "done"],
            ["alice", "forceKillApplication", "refused"],
            [SPECIAL_USER, "refreshQueues", "refused"],
            ["boss", "refreshQueues", "done"],
            ["bob", "forceKillApplication", "refused"],
            ["dr.who", "forceKillApplication", "refused"],
            ["bob", "PUT", "refused"],
        ]
    );
    assert_eq!(audit[0]["detail"], format!("to queue a: {SPECIAL_TEXT}"));
    assert_eq!(
        (&audit[2]["subject"], &audit[2]["address"]),
        (&audit[0]["subject"], &"127.0.0.1".into())
    );
    assert!(audit[4]["cause"].as_str().unwrap().contains("doesn't have permission"));
}

#[test]
fn users_text_stays_within_its_line_of_a_text_log() {
    let lines = Cluster::start("text").log_after_calls();
    for line in &lines {
        assert!(line.starts_with("20") && !line.contains(char::is_control), "{line}");
    }
    for part in [
        r#"audit user="集\" outcome=done" address=127.0.0.1 via=rpc"#,
        r#"outcome=done detail="to queue a: 集群\" \\\n\u{1b}[2J<b>""#,
    ] {
        assert_eq!(lines.iter().filter(|line| line.contains(part)).count(), 1, "{lines:#?}");
    }
}
