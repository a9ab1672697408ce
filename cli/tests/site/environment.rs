//! Tests that each daemon, and each script that it runs, gets the environment that Hadoop's scripts
//! would build.

use std::fs;

use spinnery_testbed::wait_until;

use crate::daemons::{Site, http_request};

const RACK_SCRIPT: &str = "net.topology.script.file.name";

#[test]
fn topology_and_health_scripts_get_what_the_sites_scripts_export() {
    let mut site = Site::new();
    site.write("hadoop-env.sh", "export ROOM=east\nPATH=$HADOOP_CONF_DIR:$PATH\nunexported=1");
    site.write("racks.data", "rack7");
    site.script("racks", "#!/bin/sh\necho /$ROOM$unexported/$(cat $HADOOP_CONF_DIR/racks.data)");
    let health =
        site.script("health", "echo ERROR in $ROOM$unexported, by $HADOOP_CONF_DIR/health");
    site.set(RACK_SCRIPT, "racks")
        .set("yarn.nodemanager.health-checker.script.path", &health)
        .set("yarn.nodemanager.health-checker.run-before-startup", true);
    let node = site.start_cluster();
    assert_eq!(node["rack"], "/east/rack7");
    assert_eq!(node["healthReport"], format!("ERROR in east, by {health}"));
}

#[test]
fn the_log_says_why_a_node_is_in_the_default_rack() {
    let cases = [
        ("echo no data file >&2; exit 3", ["ERROR", "exit status: 3", "no data file"]),
        ("echo no data file >&2; echo /default-rack", ["WARN", "knows no rack", "no data file"]),
        ("#!/bin/sh\r\necho /a\r\n", ["ERROR", "failed", "carriage return"]),
    ];
    for (text, phrases) in cases {
        let mut site = Site::new();
        let script = site.script("racks", text);
        assert_eq!(site.set(RACK_SCRIPT, script).start_cluster()["rack"], "/default-rack");
        let log = site.log("resourcemanager");
        assert!(
            log.lines().any(|line| phrases.iter().all(|phrase| line.contains(phrase))),
            "{log}"
        );
    }
}

#[test]
fn a_table_with_carriage_returns_places_the_node() {
    let mut site = Site::new();
    site.write("racks", "# host and rack\r127.0.0.9 /other\r127.0.0.1 /own\r");
    let table = site.path("racks");
    site.set("net.topology.node.switch.mapping.impl", "org.apache.hadoop.net.TableMapping")
        .set("net.topology.table.file.name", table.display());
    assert_eq!(site.start_cluster()["rack"], "/own");
}

#[test]
fn one_daemons_options_reach_no_other_and_stay_through_a_refresh() {
    let mut site = Site::new();
    let options = "YARN_RESOURCEMANAGER_OPTS=-Dwho=manager\nYARN_NODEMANAGER_OPTS=-Dwho=node\n\
                   echo ran >>$HADOOP_CONF_DIR/runs-$HADOOP_ZONE";
    site.write("yarn-env.sh", options);
    let node = site.set("site.who", "${who}").start_cluster();
    let node = node["nodeHTTPAddress"]
        .as_str()
        .unwrap()
        .replace("localhost", "127.0.0.1")
        .parse()
        .unwrap();
    for (address, expected) in [(site.web, r#""manager""#), (node, r#""node""#)] {
        let shown = http_request("GET", address, "/conf?name=site.who", &[], "").body;
        assert!(shown.contains(expected), "{shown}");
    }
    let mut refresh = site.command("rmadmin");
    assert!(refresh.arg("-refreshQueues").env("HADOOP_ZONE", "client").status().unwrap().success());
    assert_eq!(fs::read_to_string(site.path("runs-")).unwrap(), "ran\nran\n");
}

#[test]
fn a_daemon_inherits_the_umask_and_limits_of_the_sites_scripts() {
    let mut site = Site::new();
    site.write("hadoop-env.sh", "umask 027\nulimit -n 777");
    let health = site.script("health", "echo ERROR $(umask) $(ulimit -n)");
    site.set("yarn.nodemanager.health-checker.script.path", health).start_cluster();
    let report = || site.node()["healthReport"].take();
    wait_until("the script has run", || report() != "");
    assert_eq!(report(), "ERROR 0027 777");
}
