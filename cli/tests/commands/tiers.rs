//! Tests that the pages, REST, the metrics and the commands agree on the lower tier.

mod mock;

use std::fs::{self, File};

use serde_json::{Value, json};
use spinnery_conf::to_xml;
use spinnery_records::Resources;
use spinnery_testbed::wait_until;
use tempfile::TempDir;

use crate::cluster::{ANY_DISK, ChildGuard, Cluster, get};
use crate::support::{CommandOutput, spinnery};
use mock::{MockAm, MockNode};

const GB: f64 = (1u64 << 30) as f64;

/// Starts a cluster with the queues `default` and `batch`, and one real node of this size.
fn cluster(node_mb: &str, tier_of_batch: &str) -> Cluster {
    let site = TempDir::new().unwrap();
    let keys = [
        ANY_DISK,
        ("yarn.nodemanager.resource.memory-mb", node_mb),
        ("yarn.nodemanager.container-monitor.interval-ms", "100"),
        ("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", "100"),
        ("spinnery.nodemanager.reclaim.warm-up", "0"),
        ("spinnery.queue.root.batch.tier", tier_of_batch),
    ];
    let queues = [
        ("queues", "default,batch"),
        ("default.capacity", "100"),
        ("batch.capacity", "0"),
        ("default.maximum-am-resource-percent", "1"),
    ];
    let queues = queues.map(|(key, value)| (format!("yarn.scheduler.capacity.root.{key}"), value));
    fs::write(site.path().join("yarn-site.xml"), to_xml(keys)).unwrap();
    fs::write(site.path().join("capacity-scheduler.xml"), to_xml(queues)).unwrap();
    Cluster::on(site, "text")
}

impl Cluster {
    /// The text of a page, with one space in place of each run of tags and spaces.
    fn page(&self, path: &str) -> String {
        let html = get(&self.addresses.web, path);
        let texts = html.split('<').filter_map(|part| Some(part.split_once('>')?.1));
        Vec::from_iter(texts.flat_map(str::split_whitespace)).join(" ")
    }

    fn json(&self, path: &str) -> Value {
        serde_json::from_str(&get(&self.addresses.web, path)).unwrap()
    }

    fn lower_tier(&self) -> Value {
        self.json("/ws/v1/cluster/metrics")["clusterMetrics"]["lowerTier"].take()
    }

    fn bean(&self, name: &str) -> Value {
        self.json(&format!("/jmx?qry=Hadoop:service=ResourceManager,name={name}"))["beans"][0]
            .take()
    }

    /// The value of the Prometheus sample with this name and these labels.
    fn metric(&self, sample: &str) -> Option<f64> {
        let scrape = get(&self.addresses.web, "/metrics");
        scrape.lines().find_map(|line| line.strip_prefix(sample)?.strip_prefix(' ')?.parse().ok())
    }

    fn lower_tier_gb(&self, measure: &str) -> f64 {
        let sample = format!(r#"spinnery_cluster_lower_tier_memory_bytes{{measure="{measure}"}}"#);
        self.metric(&sample).unwrap() / GB
    }

    fn output_of<const N: usize>(&self, arguments: [&str; N]) -> String {
        let output = CommandOutput::of(spinnery(arguments).env("HADOOP_CONF_DIR", &self.config));
        assert_eq!(output.code, Some(0), "{output:?}");
        output.stdout
    }

    fn hold<const N: usize>(&self, arguments: [&str; N]) -> ChildGuard {
        let mut command = spinnery(arguments);
        ChildGuard::spawn(command.args(["--", "sleep", "900"]).env("HADOOP_CONF_DIR", &self.config))
    }
}

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
}

#[track_caller]
fn assert_fields(object: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&object[name], value, "{name} in {object}");
    }
}

#[test]
fn a_site_without_tiers_is_told_what_it_could_gain_and_sees_no_zeros() {
    let cluster = cluster("4096", "guaranteed");
    let _job = cluster.hold(["run", "--memory=4096"]);
    // The gain is capped at half of the node.
    wait_until("the node has measured it", || cluster.lower_tier_gb("potential_slack") == 2.0);
    assert_has(
        &cluster.page("/cluster"),
        &[
            "Reclamation is off on 1 node.",
            "another 2 GB of memory (50% of the cluster) , which",
            "spinnery.nodemanager.reclaim.enabled",
            "spinnery.queue.PATH.tier",
        ],
    );
    let utilization = cluster.json("/ws/v1/spinnery/utilization");
    assert_fields(&utilization, json!({"nodesNotReclaiming": 1, "potentialSlackMB": 2048}));
    assert_eq!(utilization["queues"][1]["queuePath"], "root.default");

    let application = cluster.json("/ws/v1/cluster/apps")["apps"]["app"][0]["id"].take();
    let application = application.as_str().unwrap();
    let paths = [
        "/cluster",
        "/cluster/nodes",
        "/cluster/scheduler?queue=default",
        &format!("/cluster/app/{application}"),
        "/ws/v1/cluster/metrics",
        "/ws/v1/cluster/nodes",
        "/ws/v1/cluster/scheduler",
        "/ws/v1/cluster/apps",
        "/jmx",
    ];
    let why = cluster.output_of(["why", application]);
    assert_has(&why, &["Its containers really use "]);
    let printed = [why, cluster.output_of(["top", "-n", "1"])];
    for text in paths.map(|path| get(&cluster.addresses.web, path)).into_iter().chain(printed) {
        for phrase in ["ower tier", "owerTier", "Evicted"] {
            assert!(!text.contains(phrase), "{phrase:?} is in:\n{text}");
        }
    }
}

#[test]
fn run_repeats_an_evicted_container_and_every_interface_reports_the_eviction() {
    let cluster = cluster("4096", "guaranteed");
    let directory = cluster.site.path();
    let script = r#"echo $SPINNERY_RANK >> "$0/starts"
        for _ in $(seq 3000); do test -e "$0/open" && exit; sleep 0.1; done; exit 1"#;
    let mut batch = spinnery(["run", "-n3", "--tag", "Nightly", "--tag=spinnery.tier=best-effort"]);
    batch.args(["--", "sh", "-c", script]).arg(directory).env("HADOOP_CONF_DIR", &cluster.config);
    let mut batch = ChildGuard::spawn(batch.stderr(File::create(directory.join("notes")).unwrap()));
    let read = |name| fs::read_to_string(directory.join(name)).unwrap_or_default();
    wait_until("all three run", || read("starts").lines().count() == 3);
    let report =
        cluster.json("/ws/v1/cluster/apps?applicationTags=nightly")["apps"]["app"][0].take();
    let id = report["id"].as_str().unwrap();

    let guaranteed = cluster.hold(["run", "--memory=2048"]);
    wait_until("it asks again", || cluster.lower_tier()["pendingContainers"] == 1);
    let expected = json!({"allocatedMB": 2048, "allocatedContainers": 2, "evictedContainers": 1});
    let queues = cluster.json("/ws/v1/cluster/scheduler")["scheduler"]["schedulerInfo"].take();
    let node = cluster.json("/ws/v1/cluster/nodes")["nodes"]["node"][0].take();
    let application = || cluster.json(&format!("/ws/v1/cluster/apps/{id}"))["app"].take();
    assert_fields(&cluster.lower_tier(), expected.clone());
    for object in [&queues, &node, &application()] {
        assert_fields(&object["lowerTier"], expected.clone());
    }
    let hadoops =
        json!({"numContainers": 1, "numRunningOpportContainers": 2, "usedMemoryOpportGB": 2});
    assert_fields(&node, hadoops);
    let evictions = r#"spinnery_queue_containers_evicted_total{queue="root.default",kind="leaf"}"#;
    assert_eq!(cluster.metric(evictions), Some(1.0));
    assert_eq!(cluster.bean("ClusterMetrics")["AggregateContainersEvicted"], 1);
    let application_page = format!("/cluster/app/{id}");
    for path in ["/cluster", "/cluster/scheduler?queue=default", &application_page] {
        let phrases = ["Granted 2 GB, 2 vcores, in 2 containers", "Evicted 1 container"];
        assert_has(&cluster.page(path), &phrases);
    }
    wait_until("the page lists it", || cluster.page(&application_page).contains("evicted (-102)"));
    assert_has(&cluster.page(&application_page), &["to make room for the guaranteed container"]);
    assert_has(
        &cluster.output_of(["why", id]),
        &["It is best-effort", "<memory:2048, vCores:2> in 2", "Nodes have evicted 1 container,"],
    );
    let status = cluster.output_of(["application", "-status", id]);
    assert_has(&status, &["\tTier : best-effort\n", "\tEvicted Containers : 1\n"]);
    let notes = read("notes");
    let lost = notes.split([' ', ':']).find(|word| word.starts_with("container_")).unwrap();
    let container_page = cluster.page(&format!("/cluster/container/{lost}"));
    assert_has(&container_page, &["evicted (-102)", "Why it was evicted"]);

    drop(guaranteed);
    wait_until("the evicted one runs again", || read("starts").lines().count() == 4);
    File::create(directory.join("open")).unwrap();
    assert!(batch.child.wait().unwrap().success(), "{}", read("notes"));
    let starts = read("starts");
    let repeated = starts.lines().last().unwrap();
    assert_has(&notes, &[&format!("rank {repeated} runs again")]);
    wait_until("it has ended", || application()["finalStatus"] == "SUCCEEDED");
    assert_eq!(application()["lowerTier"]["evictedContainers"], 1);
}

#[test]
fn no_figure_misleads_on_a_node_that_holds_more_than_its_size() {
    // No container fits on the real node.
    let cluster = cluster("1024", "best-effort");
    let mut node = MockNode::register(&cluster, Resources::new(8192, 8));
    MockAm::register(&cluster, "default").ask(Resources::new(2048, 1), 4);
    node.report(Resources::new(4096, 4), 5120, 3072);
    MockAm::register(&cluster, "batch").ask(Resources::new(2048, 1), 3);
    wait_until("two fit in the slack", || cluster.lower_tier()["allocatedContainers"] == 2);

    let metrics = cluster.json("/ws/v1/cluster/metrics")["clusterMetrics"].take();
    assert_fields(&metrics, json!({"totalMB": 9216, "allocatedMB": 8192, "availableMB": 1024}));
    let expected =
        json!({"allocatedMB": 4096, "slackMB": 4096, "reclaimedMB": 4096, "utilizedMB": 3072});
    assert_fields(&metrics["lowerTier"], expected.clone());
    let described = cluster.json(&format!("/ws/v1/cluster/nodes/{}", node.id))["node"].take();
    assert_fields(&described, json!({"usedMemoryMB": 8192, "availMemoryMB": 0}));
    assert_fields(&described["lowerTier"], expected);
    let measures = ["allocated", "pending", "slack", "reclaimed"];
    assert_eq!(measures.map(|measure| cluster.lower_tier_gb(measure)), [4.0, 2.0, 4.0, 4.0]);
    assert_eq!(cluster.metric("spinnery_cluster_lower_tier_used_memory_bytes"), Some(3.0 * GB));
    assert_fields(
        &cluster.bean("ClusterMetrics"),
        json!({"LowerTierAllocatedMB": 4096, "LowerTierPendingMB": 2048, "ReclaimedMB": 4096}),
    );
    assert_eq!(cluster.bean("OpportunisticSchedulerMetrics")["AllocatedOContainers"], 2);

    assert_has(
        &cluster.page("/cluster"),
        &[
            "12 GB of 9 GB 8 GB guaranteed, 4 GB in the lower tier",
            "2 more in the lower tier, 1 pending",
            "Really used 3 GB",
            "Reclaimed: granted beyond the nodes' size 4 GB",
        ],
    );
    assert_has(
        &cluster.page("/cluster/nodes"),
        &["12 GB of 8 GB 4 GB in the lower tier, 4 GB reclaimed 5 GB really used"],
    );
    assert_has(&cluster.page("/cluster/nodelabels"), &["12 GB 4 GB in the lower tier"]);
    assert_has(
        &cluster.page("/cluster/scheduler?queue=batch"),
        &["batch best-effort 0 + 4 GB lower tier", "+ 4 GB, 2 vcores in the lower tier"],
    );
    assert_has(
        &cluster.output_of(["top", "-n", "1"]),
        &["8 allocated", "Lower tier: 4 GB, 2 vcores, 2 containers, 1 pending, 0 evicted"],
    );
    let status = cluster.output_of(["node", "-status", &node.id.to_string()]);
    assert_has(&status, &["Memory-Used : 8192MB", "\tReclaimed : <memory:4096, vCores:0>\n"]);
    let status = cluster.output_of(["queue", "-status", "batch"]);
    assert_has(&status, &["Tier : best-effort", "Lower-Tier Pending : <memory:2048, vCores:1>"]);
}
