//! The settings of log aggregation.

use std::time::Duration;

use spinnery_conf::node::{AggregationSettings, NodeManagerSettings};
use spinnery_conf::{Problem, Site};

const FORMATS: &str = "yarn.log-aggregation.file-formats";
const COMPRESSION: &str = "yarn.nodemanager.log-aggregation.compression-type";
const ROLL: &str = "yarn.nodemanager.log-aggregation.roll-monitoring-interval-seconds";

fn read(pairs: &[(&str, &str)]) -> (AggregationSettings, Vec<Problem>) {
    let pairs = pairs.iter().copied().chain([("yarn.log-aggregation-enable", "true")]);
    let mut loaded = NodeManagerSettings::load(&Site::from_pairs(pairs));
    loaded.problems.retain(|problem| problem.key.as_deref() != Some("JAVA_HOME"));
    (loaded.settings.logs.aggregation.unwrap(), loaded.problems)
}

#[test]
fn the_directory_follows_the_sites_name_for_tfile() {
    let place = |pairs| {
        let (settings, problems) = read(pairs);
        assert_eq!(problems, []);
        format!("{} {}", settings.root, settings.suffix)
    };
    assert_eq!(place(&[("fs.defaultFS", "hdfs://nn:9")]), "hdfs://nn:9/tmp/logs logs-tfile");
    let class =
        "org.apache.hadoop.yarn.logaggregation.filecontroller.tfile.LogAggregationTFileController";
    let renamed = [(FORMATS, "Old"), ("yarn.log-aggregation.file-controller.Old.class", class)];
    assert_eq!(place(&renamed), "file:/tmp/logs logs-old");
    let own = [
        ("yarn.log-aggregation.TFile.remote-app-log-dir", "/app-logs/"),
        ("yarn.log-aggregation.TFile.remote-app-log-dir-suffix", "logs"),
    ];
    assert_eq!(place(&own), "file:/app-logs logs");
}

#[test]
fn an_unsupported_setting_is_one_problem_at_its_key() {
    let cases = [
        (FORMATS, "IndexedFormat,TFile", false, "written as TFile"),
        (FORMATS, "IFile", true, "add TFile"),
        (COMPRESSION, "lzo", false, "logs get gz"),
        (COMPRESSION, "snappy", true, "write none or gz"),
        ("yarn.nodemanager.remote-app-log-dir", "s3a://bucket/logs", true, "scheme \"s3a\""),
        ("yarn.nodemanager.log-aggregation.policy.class", "org.example.Own", false, "every"),
        (ROLL, "60", false, "raised to 3600"),
    ];
    for (key, value, is_error, expected) in cases {
        let (_, problems) = read(&[(key, value)]);
        let [problem] = &problems[..] else { panic!("{key}: {problems:?}") };
        assert_eq!((problem.key.as_deref(), problem.is_error()), (Some(key), is_error));
        assert!(problem.message.contains(expected), "{problem}");
    }
}

#[test]
fn nothing_rolls_or_expires_unless_the_site_says() {
    let (usual, _) = read(&[]);
    assert!(usual.roll_interval.is_none() && usual.retention.is_none());
    let (settings, _) = read(&[(ROLL, "60"), ("yarn.log-aggregation.retain-seconds", "36000")]);
    assert_eq!(settings.roll_interval, Some(Duration::from_hours(1)));
    assert_eq!(settings.retention.unwrap().interval, Duration::from_hours(1));
}
