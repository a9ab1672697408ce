//! Tests of `spinnery check`, as an administrator or a script runs it.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use spinnery_conf::to_xml;

const ON_LOOPBACK: [(&str, &str); 2] =
    [("yarn.nodemanager.bind-host", "127.0.0.1"), ("yarn.resourcemanager.bind-host", "127.0.0.1")];

/// Runs `check`, and returns its exit status and output. `JAVA_HOME` is a stub, so that the
/// machine's Java does not matter.
fn check(directory: &Path, flags: &[&str]) -> (Option<i32>, String) {
    let java_home = tempfile::tempdir().unwrap();
    fs::create_dir(java_home.path().join("bin")).unwrap();
    std::os::unix::fs::symlink("/bin/sh", java_home.path().join("bin/java")).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_spinnery"));
    command.arg("check").arg("--config").arg(directory).args(flags);
    let output = command.env("JAVA_HOME", java_home.path()).output().unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap())
}

fn check_files(files: &[(&str, &str)], flags: &[&str]) -> (Option<i32>, String) {
    let directory = tempfile::tempdir().unwrap();
    for (name, content) in files {
        fs::write(directory.path().join(name), content).unwrap();
    }
    check(directory.path(), flags)
}

/// Checks a yarn-site.xml beside a core-site.xml that binds to loopback, which avoids the warnings
/// about open ports. The bind keys have no default that would override core-site.xml.
fn check_site(yarn_site: &str, flags: &[&str]) -> (Option<i32>, String) {
    check_files(&[("core-site.xml", &to_xml(ON_LOOPBACK)), ("yarn-site.xml", yarn_site)], flags)
}

fn features_in(json: &str) -> String {
    let report: Value = serde_json::from_str(json).unwrap();
    let missing = report["missing"].as_array().unwrap().iter();
    Vec::from_iter(missing.map(|missing| missing["feature"].as_str().unwrap())).join(" ")
}

#[test]
fn the_small_example_is_clean() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../conf/examples/small");
    let (status, output) = check(example.as_ref(), &[]);
    assert_eq!(status, Some(0));
    assert!(output.ends_with("7 keys, no errors, no warnings\n"), "{output}");
}

#[test]
fn json_holds_properties_queues_and_every_problem() {
    let site = to_xml([
        ("size", "8g"),
        ("yarn.nodemanager.resource.cpu-vcore", "4"),
        ("yarn.scheduler.maximum-allocation-mb", "${size}"),
    ]);
    let (status, output) = check_site(&site, &["--json"]);
    assert_eq!(status, Some(1));
    let expected = json!({
        "properties": {
            "size": "8g",
            "yarn.nodemanager.bind-host": "127.0.0.1",
            "yarn.resourcemanager.bind-host": "127.0.0.1",
            "yarn.nodemanager.resource.cpu-vcore": "4",
            "yarn.scheduler.maximum-allocation-mb": "8g",
        },
        "queues": [{ "path": "root" }, { "path": "root.default" }],
        "problems": [
            {
                "severity": "error",
                "file": "yarn-site.xml",
                "line": 12,
                "key": "yarn.scheduler.maximum-allocation-mb",
                "message": "\"8g\" is not valid; write a whole number, without a unit or separators",
            },
            {
                "severity": "warning",
                "file": "yarn-site.xml",
                "line": 8,
                "key": "yarn.nodemanager.resource.cpu-vcore",
                "message": "is not a known key; did you mean yarn.nodemanager.resource.cpu-vcores?",
            },
        ],
        "daemons": {
            "resourcemanager": {
                "starts": false,
                "stopped_by": ["yarn.scheduler.maximum-allocation-mb"],
            },
            "nodemanager": { "starts": true, "stopped_by": [] },
        },
        "missing": [],
    });
    assert_eq!(serde_json::from_str::<Value>(&output).unwrap(), expected);
}

#[test]
fn json_is_printed_for_a_file_that_cannot_be_parsed() {
    let (status, output) = check_site("<configuration>\n&", &["--json"]);
    let report: Value = serde_json::from_str(&output).unwrap();
    assert_eq!((status, &report["problems"][0]["line"]), (Some(1), &json!(2)));
}

#[test]
fn warnings_alone_pass_and_share_their_message() {
    let site =
        to_xml([("yarn.timeline-service.enabled", "true"), ("yarn.timeline-service.version", "2")]);
    let (status, output) = check_site(&site, &[]);
    assert_eq!(status, Some(0));
    let expected = "warning: yarn-site.xml:4: yarn.timeline-service.enabled\n\
                    warning: yarn-site.xml:8: yarn.timeline-service.version\n    \
                    is unsupported: the daemons publish no history to it";
    assert!(output.starts_with(expected), "{output}");
}

#[test]
fn text_from_a_file_cannot_control_the_terminal() {
    let (_, output) = check_site(&to_xml([("yarn.a\u{9b}2J\u{202e}\nb", "1")]), &[]);
    assert!(output.contains(r"yarn.a\u{9b}2J\u{202e}\nb"), "{output}");
}

#[test]
fn the_summary_names_missing_features_and_which_daemons_would_start() {
    let site = to_xml([
        ("yarn.nodemanager.runtime.linux.type", "docker"),
        ("yarn.resourcemanager.principal", "rm/_HOST@EXAMPLE"),
        ("yarn.timeline-service.enabled", "false"),
        ("yarn.timeline-service.hostname", "unused.invalid"),
    ]);
    let files = [("yarn-site.xml", site.as_str())];
    let (_, text) = check_files(&files, &[]);
    let expected = "This site would be missing:\n    \
        Docker and runC: a container that asks for one fails, and never runs on the bare host\n        \
        see yarn.nodemanager.runtime.linux.type\n\n\
        The ResourceManager would start.\n\
        The NodeManager would not start: see yarn.nodemanager.runtime.linux.type\n";
    assert!(text.contains(expected), "{text}");
    let report: Value = serde_json::from_str(&check_files(&files, &["--json"]).1).unwrap();
    assert_eq!(report["missing"][0]["feature"], "docker");
    assert_eq!(report["missing"][0]["keys"], json!(["yarn.nodemanager.runtime.linux.type"]));
}

#[test]
fn features_in_files_other_than_xml_are_listed_too() {
    let cfg = "yarn.nodemanager.linux-container-executor.group=yarn\n\
               [docker]\n  module.enabled=true\n[gpu]\nmodule.enabled=false";
    let linux = to_xml([(
        "yarn.nodemanager.container-executor.class",
        "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor",
    )]);
    let features = |files: &[_]| features_in(&check_files(files, &["--json"]).1);
    assert_eq!(features(&[("container-executor.cfg", cfg), ("yarn-site.xml", &linux)]), "docker");
    assert_eq!(features(&[("container-executor.cfg", cfg)]), "");
    let metrics = "hadoop-metrics2.properties";
    assert_eq!(
        features(&[(metrics, "*.sink.file.class=A\n#nodemanager.sink.file.filename=a")]),
        ""
    );
    assert_eq!(features(&[(metrics, "*.period=9\rnodemanager.sink.a.class=A")]), "metrics-sinks");
}

#[test]
fn ports_that_are_open_by_default_draw_a_warning() {
    let (status, text) = check_files(&[], &[]);
    assert_eq!(status, Some(0));
    assert!(text.contains("not authenticated at 0.0.0.0:8032,"), "{text}");
    assert!(text.ends_with("no errors, 2 warnings\n"), "{text}");
}

#[test]
fn no_password_is_printed() {
    let core = to_xml([
        ("fs.s3a.secret.key", "hunter2 before"),
        ("fs.s3a.secret.key", "hunter2"),
        ("hadoop.zk.auth", "digest:yarn:hunter2"),
        ("hadoop.security.sensitive-config-keys", "^site[.]pin$"),
        ("site.pin", "hunter2"),
        ("site.url", "jdbc:h2:mem:a;x=${site.pin}"),
        ("site.plain", "shown"),
    ]);
    let property =
        |value| format!("<property><name>a.password</name><value>{value}</value></property>");
    let files = [
        ("core-site.xml", core),
        ("hadoop-env.sh", "export DB_PASSWORD=a hunter2!\nTOKEN= hunter2".into()),
        ("yarn-site.xml", format!("<configuration/>{}", property("hunter2"))),
        ("hdfs-site.xml", format!("<configuration>{}</configuration>", property("a&hunter2;"))),
    ];
    let files = files.each_ref().map(|(name, content)| (*name, content.as_str()));
    for flags in [&[][..], &["--json"]] {
        let (_, output) = check_files(&files, flags);
        assert!(!output.contains("hunter2"), "{output}");
        assert!(files.iter().all(|(name, _)| output.contains(name)), "{output}");
    }
    let report: Value = serde_json::from_str(&check_files(&files, &["--json"]).1).unwrap();
    assert_eq!(report["properties"]["hadoop.zk.auth"], "<redacted>");
    assert_eq!(report["properties"]["site.plain"], "shown");
}

/// Checks each yarn-site.xml of the corpus of real configurations, without its site's other files.
#[test]
fn real_sites_get_a_list_of_missing_features() {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/corpus/yarn-site");
    if !corpus.is_dir() {
        return eprintln!("SKIPPED: there is no {}", corpus.display());
    }
    let sites = [
        ("ambari-2013", ""),
        ("cgroups-docker", "docker web-ui"),
        ("cloudera-rm-fair", ""),
        ("dataproc", "timeline-service web-options"),
        ("emr-preemption", ""),
        ("ha-chinese", ""),
        // Its principals are commented out.
        ("ha-labels-kerberos", "web-ui web-options"),
        // It allows Docker, but has the default executor.
        (
            "hdp3-style",
            "timeline-service placement-constraints preemption-options web-ui web-options other-settings",
        ),
    ];
    for (name, expected) in sites {
        let site = fs::read_to_string(corpus.join(name).with_extension("xml")).unwrap();
        let (status, text) = check_site(&site, &[]);
        let (_, json) = check_site(&site, &["--json"]);
        assert_eq!(features_in(&json), expected, "{name}");
        let report: Value = serde_json::from_str(&json).unwrap();
        let missing = report["missing"].as_array().unwrap();
        assert!(
            missing.iter().all(|feature| text.contains(feature["consequence"].as_str().unwrap()))
        );
        let mut all_start = true;
        for daemon in ["ResourceManager", "NodeManager"] {
            let starts = report["daemons"][daemon.to_lowercase()]["starts"].as_bool().unwrap();
            assert!(starts || name.starts_with("ha-"), "{name}: {text}");
            assert_eq!(text.contains(&format!("The {daemon} would start.")), starts, "{name}");
            all_start &= starts;
        }
        assert_eq!(status == Some(0), all_start, "{name}");
    }
}

#[test]
fn a_service_in_java_is_checked_against_this_machine() {
    let directory = tempfile::tempdir().unwrap();
    let write_file = |name: &str, content: &str| {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    };
    let keys = [("", "x"), (".x.class", "org.X"), (".x.classpath", "${env.HADOOP_CONF_DIR}/x")];
    write_file(
        "yarn-site.xml",
        &to_xml(
            keys.map(|(suffix, value)| (format!("yarn.nodemanager.aux-services{suffix}"), value)),
        ),
    );
    write_file("core-site.xml", &to_xml(ON_LOOPBACK));
    write_file("hadoop-env.sh", "export JAVA_HOME=$HADOOP_CONF_DIR/jdk");
    write_file("jdk/release", "");
    fs::create_dir(directory.path().join("jdk/bin")).unwrap();
    std::os::unix::fs::symlink("/bin/sh", directory.path().join("jdk/bin/java")).unwrap();
    let (status, output) = check(directory.path(), &[]);
    assert_eq!(status, Some(0));
    for warning in ["Java's compiler", "the class \"org.X\" is in no jar"] {
        assert!(output.contains(warning), "{output}");
    }
    write_file("jdk/release", "MODULES=\"java.base jdk.compiler\"");
    write_file("x/org/X.class", "");
    write_file("org/apache/hadoop/yarn/server/api/AuxiliaryService.class", "");
    let (_, output) = check(directory.path(), &[]);
    assert!(output.ends_with("no errors, no warnings\n"), "{output}");
}

#[test]
fn kerberos_without_spnego_lacks_no_feature() {
    let features = |kind| {
        let site = to_xml([
            ("hadoop.security.authentication", "kerberos"),
            ("hadoop.http.authentication.type", kind),
        ]);
        features_in(&check_site(&site, &["--json"]).1)
    };
    assert_eq!(features("simple"), "");
    assert_eq!(features("ldap"), "web-authentication");
}

#[test]
fn an_unusable_keystore_or_keytab_stops_the_resource_manager() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name).display().to_string();
    let write = |name: &str, content: &str| fs::write(path(name), content).unwrap();
    write("junk", "junk");
    write("krb5.conf", "[libdefaults]\ndefault_realm = EXAMPLE.COM\ndns_lookup_kdc = false\n");
    write("hadoop-env.sh", &format!("export KRB5_CONFIG={}\n", path("krb5.conf")));
    write("core-site.xml", &to_xml(ON_LOOPBACK));
    write("ssl-server.xml", &to_xml([("ssl.server.keystore.location", path("junk").as_str())]));
    let site = to_xml([
        ("hadoop.tmp.dir", path("tmp").as_str()),
        ("hadoop.security.authentication", "kerberos"),
        ("yarn.http.policy", "HTTPS_ONLY"),
        ("yarn.nodemanager.webapp.https.address", "127.0.0.1:0"),
        ("yarn.nodemanager.principal", "nm/localhost@EXAMPLE.COM"),
        ("yarn.nodemanager.keytab", path("absent").as_str()),
        ("yarn.resourcemanager.principal", "rm/localhost@EXAMPLE.COM"),
        ("yarn.resourcemanager.keytab", path("junk").as_str()),
    ]);
    write("yarn-site.xml", &site);
    let (_, output) = check(directory.path(), &["--node", "--json"]);
    let report: Value = serde_json::from_str(&output).unwrap();
    let is_stopped_by = |daemon: &str, key: &str| {
        report["daemons"][daemon]["stopped_by"].as_array().unwrap().contains(&json!(key))
    };
    assert!(is_stopped_by("resourcemanager", "yarn.http.policy"), "{output}");
    assert!(is_stopped_by("resourcemanager", "yarn.resourcemanager.keytab"), "{output}");
    assert!(!is_stopped_by("nodemanager", "yarn.resourcemanager.keytab"), "{output}");
}
