//! The settings of auxiliary services.

pub mod common;

use common::site_in;
use spinnery_conf::node::{JavaServiceSettings, NodeManagerSettings, ServiceSettings};
use spinnery_conf::{Site, to_xml};

const NAMES: &str = "yarn.nodemanager.aux-services";
const CLASS: &str = "yarn.nodemanager.aux-services.x.class";

fn load(site: &Site) -> (Vec<ServiceSettings>, Vec<String>) {
    let mut loaded = NodeManagerSettings::load(site);
    loaded.problems.retain(|problem| problem.key.as_deref() != Some("JAVA_HOME"));
    let problems =
        loaded.problems.iter().map(|problem| format!("{:?} {problem}", problem.severity));
    (loaded.settings.services.into_values().collect(), problems.collect())
}

fn in_java(keys: &[(&str, &str)], variables: &[(&str, &str)]) -> JavaServiceSettings {
    let keys = [(NAMES, "x"), (CLASS, "org.X")].into_iter().chain(keys.iter().copied());
    let (services, problems) = load(&site_in(&[("yarn-site.xml", to_xml(keys))], variables));
    match (&services[..], &problems[..]) {
        ([ServiceSettings::Java(java)], []) => java.clone(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn only_the_shuffles_keys_are_taken_from_mapred_site() {
    let yarn = to_xml([(NAMES, " mapreduce_shuffle,\n"), ("mapreduce.shuffle.max.threads", "9")]);
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("yarn-site.xml"), yarn).unwrap();
    let with_port = |port| {
        let mapred = to_xml([("mapreduce.shuffle.port", port), (NAMES, "other"), ("yarn.x", "1")]);
        std::fs::write(directory.path().join("mapred-site.xml"), mapred).unwrap();
        load(&Site::load(directory.path()))
    };
    let (services, problems) = with_port("7");
    assert!(matches!(&services[..], [ServiceSettings::Shuffle(shuffle)] if shuffle.port == 7));
    assert_eq!(problems, [""; 0]);
    let (_, problems) = with_port("65536");
    assert!(
        matches!(&problems[..], [problem] if problem.starts_with("Error mapred-site.xml:4")),
        "{problems:?}"
    );
}

#[test]
fn an_encrypted_shuffle_is_never_served_in_the_clear() {
    let site =
        Site::from_pairs([(NAMES, "mapreduce_shuffle"), ("mapreduce.shuffle.ssl.enabled", "true")]);
    assert!(matches!(&load(&site).0[..], [ServiceSettings::Shuffle(shuffle)] if shuffle.uses_tls));
}

#[test]
fn what_cannot_be_a_service_is_named() {
    let collector = "org.apache.hadoop.yarn.server.timelineservice.collector.\
                     PerNodeTimelineCollectorsAuxService";
    let cases = [
        ("mapreduce.shuffle", "Error", "write mapreduce_shuffle"),
        ("../x", "Error", "only a-z"),
        ("spark_shuffle", "Error", "set yarn.nodemanager.aux-services.spark_shuffle.class"),
        (&"x,".repeat(33), "Error", "the limit is 32"),
        ("x", "Warning", "timeline"),
    ];
    for (names, severity, expected) in cases {
        let (services, problems) = load(&Site::from_pairs([(NAMES, names), (CLASS, collector)]));
        assert!(services.is_empty());
        let is_expected =
            |problem: &str| problem.starts_with(severity) && problem.contains(expected);
        assert!(matches!(&problems[..], [problem] if is_expected(problem)), "{problems:?}");
    }
}

#[test]
fn a_jvm_gets_the_node_managers_memory_and_nothing_that_takes_a_port() {
    let variables = [
        ("YARN_HEAPSIZE", "4096"),
        ("YARN_NODEMANAGER_OPTS", "-javaagent:a.jar=9 -Dcom.sun.management.jmxremote.port=9 -Da=b"),
    ];
    let own = [("spinnery.nodemanager.aux-services.x.java-options", "-Xmx1g\n -ea")];
    let expected = ["-Xmx4096m", "-Djava.net.preferIPv4Stack=true", "-Da=b", "-Xmx1g", "-ea"];
    assert_eq!(in_java(&own, &variables).java_options, expected);
}

#[test]
fn hadoops_class_path_follows_the_homes() {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(home.path().join("share/hadoop/common")).unwrap();
    let home = home.path().to_str().unwrap();
    let variables =
        [("HADOOP_COMMON_HOME", home), ("HADOOP_YARN_HOME", "/y"), ("HADOOP_CLASSPATH", ":/a.jar")];
    let class_path = in_java(&[], &variables).hadoop_class_path[1..].join(" ").replace(home, "");
    assert_eq!(
        class_path,
        "/share/hadoop/common/lib/* /share/hadoop/common/* /y/lib/* /y/* /a.jar"
    );
}
