//! Tests of the ResourceManager's pages and REST API that need no Java client.

use std::fs;

use serde_json::Value;
use spinnery_conf::to_xml;
use spinnery_testbed::wait_until;
use tempfile::TempDir;

use crate::cluster::{ANY_DISK, ChildGuard, Cluster, get, http};
use crate::support::{CommandOutput, spinnery};

/// Starts a cluster whose only queue has all of the label `gpu`, which is also its default label.
fn cluster() -> Cluster {
    let site = TempDir::new().unwrap();
    let excluded = site.path().join("excluded");
    let keys = [
        ANY_DISK,
        ("yarn.node-labels.enabled", "true"),
        ("yarn.resourcemanager.nodes.exclude-path", excluded.to_str().unwrap()),
        ("yarn.webapp.enable-rest-app-submissions", "true"),
    ];
    let queues = [
        ("queues", "default"),
        ("default.capacity", "100"),
        ("accessible-node-labels.gpu.capacity", "100"),
        ("default.accessible-node-labels.gpu.capacity", "100"),
        ("default.default-node-label-expression", "gpu"),
    ];
    let queues = queues.map(|(key, value)| (format!("yarn.scheduler.capacity.root.{key}"), value));
    fs::write(site.path().join("yarn-site.xml"), to_xml(keys)).unwrap();
    fs::write(site.path().join("capacity-scheduler.xml"), to_xml(queues)).unwrap();
    fs::write(excluded, "").unwrap();
    let cluster = Cluster::on(site, "text");
    administer(&cluster, &["-addToClusterNodeLabels", "gpu"]);
    cluster
}

fn administer(cluster: &Cluster, arguments: &[&str]) {
    let mut command = spinnery(["rmadmin"]);
    let output = CommandOutput::of(command.args(arguments).env("HADOOP_CONF_DIR", &cluster.config));
    assert_eq!(output.code, Some(0), "{output:?}");
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn the_pages_say_what_is_held_under_a_label_and_on_a_draining_node() {
    let cluster = cluster();
    let page = |path| get(&cluster.addresses.web, path);
    let nodes = json(&page("/ws/v1/cluster/nodes"));
    let host = nodes["nodes"]["node"][0]["nodeHostName"].as_str().unwrap();
    administer(&cluster, &["-replaceLabelsOnNode", &format!("{host}=gpu")]);
    let mut job = spinnery(["run", "--memory=2048", "--", "sleep", "900"]);
    let _job = ChildGuard::spawn(job.env("HADOOP_CONF_DIR", &cluster.config));
    let node = nodes["nodes"]["node"][0]["nodeHTTPAddress"].as_str().unwrap();
    wait_until("it runs", || get(node, "/ws/v1/node/containers").contains("RUNNING"));

    assert!(page("/cluster/nodelabels").contains("<span>2 GB</span>"));
    assert!(page("/cluster/scheduler?queue=default").contains("gpu<small>2 GB</small>"));
    assert!(page("/cluster").contains("by memory on nodes without a label"));
    fs::write(cluster.site.path().join("excluded"), host).unwrap();
    administer(&cluster, &["-refreshNodes", "-g", "3600", "-server"]);
    wait_until("it drains", || {
        page("/cluster/nodes").contains(r#"2 GB<span class="quiet"> to drain"#)
    });
}

#[test]
fn a_submission_may_have_its_names_on_lines_of_their_own() {
    let cluster = cluster();
    let web = &cluster.addresses.web;
    let post = |path| http().post(format!("http://{web}/ws/v1/cluster/{path}?user.name=alice"));
    let mut reply = post("apps/new-application").send_empty().unwrap();
    let reply = json(&reply.body_mut().read_to_string().unwrap());
    let id = reply["application-id"].as_str().unwrap();
    let body = format!(
        "<application-submission-context><application-id>\n  {id}\n</application-id>\
         <queue>\n  default\n</queue><unmanaged-AM>true</unmanaged-AM>\
         <app-node-label-expression>\n  gpu\n</app-node-label-expression>\
         </application-submission-context>"
    );
    post("apps").content_type("application/xml").send(body).unwrap();
    let report = &json(&get(web, &format!("/ws/v1/cluster/apps/{id}")))["app"];
    let shown = ["state", "queue", "appNodeLabelExpression"].map(|name| report[name].as_str());
    assert_eq!(shown, ["ACCEPTED", "root.default", "gpu"].map(Some), "{report}");
}
