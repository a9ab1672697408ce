//! Key support: every key is honoured, known to have no effect, or reported.

use std::fs;

use spinnery_conf::node::NodeManagerSettings;
use spinnery_conf::{
    Daemon, Problem, Report, ResourceManagerSettings, Site, keys, review_ports, to_xml,
};
use spinnery_records::Resources;

/// The site's problems, except for a missing Java, which depends on the machine.
fn problems_of(site: &Site) -> Vec<Problem> {
    let mut problems = Report::of(site).problems;
    problems.retain(|problem| problem.key.as_deref() != Some("JAVA_HOME"));
    problems
}

#[track_caller]
fn only_problem(name: &str, value: &str) -> Problem {
    let mut problems = problems_of(&Site::from_pairs([(name, value)]));
    assert_eq!(problems.len(), 1, "{name}: {problems:?}");
    assert_eq!(problems[0].key.as_deref(), Some(name));
    problems.remove(0)
}

fn settings(pairs: &[(&str, &str)]) -> ResourceManagerSettings {
    ResourceManagerSettings::load(&Site::from_pairs(pairs.iter().copied())).accept().unwrap()
}

#[test]
fn a_typo_gets_the_key_that_was_meant() {
    let cases = [
        ("yarn.nodemanager.resource.memory.mb", "yarn.nodemanager.resource.memory-mb"),
        ("yarn.nodemanager.resource.memory", "yarn.nodemanager.resource.memory-mb"),
        ("yarn.resourcemanager.resource.memory-mb", "yarn.nodemanager.resource.memory-mb"),
        ("yarn.resource.cpu-vcores", "yarn.nodemanager.resource.cpu-vcores"),
        ("yarn.resourcemanger.hostname", "yarn.resourcemanager.hostname"),
        ("Yarn.ResourceManager.hostname", "yarn.resourcemanager.hostname"),
        ("arn.resourcemanager.hostname", "yarn.resourcemanager.hostname"),
        ("resourcemanager.hostname", "yarn.resourcemanager.hostname"),
        ("yarn.resourcemanager.hostname\u{a0}", "yarn.resourcemanager.hostname"),
        ("yarn.log-aggregation-enabled", "yarn.log-aggregation-enable"),
        ("yarn.nodemanager.aux-service", "yarn.nodemanager.aux-services"),
        (
            "yarn.resource-types.vcores.maximum-alocation",
            "yarn.resource-types.vcores.maximum-allocation",
        ),
        ("hadoop.security.authenticaton", "hadoop.security.authentication"),
    ];
    for (typed, meant) in cases {
        let problem = only_problem(typed, "1");
        assert!(
            !problem.is_error() && problem.message.ends_with(&format!("did you mean {meant}?")),
            "{problem}"
        );
    }
    assert!(only_problem("yarn.made.up.entirely", "1").message.starts_with("is not a key"));
}

#[test]
fn a_real_key_that_is_not_honoured_is_unsupported() {
    let cases = [
        ("yarn.nodemanager.aux-services.manifest.enabled", "true", "no manifest"),
        ("yarn.resourcemanager.zk-state-store.root-node.acl", "digest:a:b:r", "hadoop.zk.acl"),
        ("yarn.timeline-service.ui-web-path.tez", "/tez", "history"),
        ("yarn.nodemanager.numa-awareness.enabled", "true", "ignored"),
    ];
    for (name, value, consequence) in cases {
        let problem = only_problem(name, value);
        assert!(!problem.is_error() && problem.message.starts_with("is unsupported"), "{problem}");
        assert!(problem.message.contains(consequence), "{problem}");
    }
}

#[test]
fn keys_that_change_nothing_cause_no_warning() {
    let site = Site::from_pairs([
        ("dfs.replication", "3"),
        ("hadoop.security.auth_to_local", "DEFAULT"),
        ("mapreduce.framework.name", "yarn"),
        ("yarn.app.mapreduce.am.resource.mb", "1024"),
        ("yarn.application.classpath", "/opt/*"),
        ("yarn.resourcemanager.client.thread-count", "500"),
        ("yarn.log-aggregation-enable", "FALSE"),
        ("yarn.my.host", "rm1"),
        ("yarn.resourcemanager.hostname", "${yarn.my.host}"),
        ("hadoop.security.authentication", "SIMPLE"),
        ("hadoop.security.authorization", "true"),
        ("hadoop.rpc.protection", "privacy, authentication"),
    ]);
    assert_eq!(problems_of(&site), []);
}

#[test]
fn a_daemon_refuses_to_be_less_safe_than_asked() {
    let cases = [
        ("hadoop.security.saslproperties.resolver.class", "com.example.Resolver", true, true),
        ("hadoop.security.impersonation.provider.class", "com.example.Judge", true, true),
        ("yarn.authorization-provider", "com.example.Authorizer", true, true),
        ("yarn.resourcemanager.resource-tracker.nm.ip-hostname-check", "true", true, false),
        ("yarn.nodemanager.container-executor.class", "com.example.Executor", false, true),
        ("yarn.nodemanager.runtime.linux.type", "docker", false, true),
        ("yarn.nodemanager.runtime.linux.sandbox-mode", "enforcing", false, true),
    ];
    for (name, value, stops_manager, stops_node) in cases {
        assert!(only_problem(name, value).is_error(), "{name}");
        let site = Site::from_pairs([(name, value)]);
        assert_eq!(ResourceManagerSettings::load(&site).accept().is_err(), stops_manager, "{name}");
        assert_eq!(NodeManagerSettings::load(&site).accept().is_err(), stops_node, "{name}");
    }
}

/// The features that a site would be missing, and then each daemon that would not start.
fn missing_and_stopped(pairs: &[(&str, &str)]) -> String {
    let report = Report::of(&Site::from_pairs(pairs.iter().copied()));
    let missing = report.missing();
    for key in missing.iter().flat_map(|missing| &missing.keys) {
        let about_key = report.problems.iter().filter(|problem| problem.key.as_ref() == Some(key));
        assert_eq!(about_key.count(), 1, "{key}: {:?}", report.problems);
    }
    let stopped =
        Daemon::ALL.into_iter().filter(|&daemon| !report.blocking_keys(daemon).is_empty());
    let features = missing.iter().map(|missing| missing.feature);
    Vec::from_iter(features.chain(stopped.map(Daemon::command))).join(" ")
}

#[test]
fn what_is_missing_is_listed_and_stops_a_daemon_where_it_guards_something() {
    let acls = ("yarn.acl.enable", "true");
    let groups = ("hadoop.security.group.mapping", "com.example.Groups");
    let labels = ("yarn.node-labels.enabled", "true");
    let distributed = ("yarn.node-labels.configuration-type", "distributed");
    let store = "yarn.scheduler.configuration.store.class";
    let runtimes = ("yarn.nodemanager.runtime.linux.allowed-runtimes", "default,docker");
    let linux = (
        "yarn.nodemanager.container-executor.class",
        "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor",
    );
    let fifo = (
        "yarn.resourcemanager.scheduler.class",
        "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fifo.FifoScheduler",
    );
    let filters = "hadoop.http.filter.initializers";
    let cases: [(&[_], _); _] = [
        (&[groups], "group-mapping"),
        (&[groups, ("hadoop.proxyuser.hue.groups", "*")], "group-mapping"),
        (&[groups, acls], "group-mapping resourcemanager nodemanager"),
        (&[groups, ("yarn.admin.acl", " ops")], "group-mapping resourcemanager nodemanager"),
        (
            &[groups, ("hadoop.proxyuser.hue.groups", "a")],
            "group-mapping resourcemanager nodemanager",
        ),
        (&[distributed], ""),
        (&[distributed, labels], "distributed-node-labels"),
        (&[distributed, labels, acls], "distributed-node-labels resourcemanager nodemanager"),
        (&[(store, "file")], ""),
        (&[(store, "memory")], "scheduler-configuration-store"),
        (&[(store, "zk")], "scheduler-configuration-store resourcemanager"),
        (&[(store, "zk"), fifo], ""),
        (&[("fs.defaultFS", "s3a://bucket")], "file-systems"),
        (&[("fs.default.name", "gs://bucket")], "file-systems"),
        (&[("fs.defaultFS", "hdfs://namenode:8020")], ""),
        (&[runtimes], ""),
        (&[runtimes, linux], "docker"),
        (&[("yarn.nodemanager.keytab", "/k"), ("hadoop.security.authentication", "simple")], ""),
        (&[(filters, "org.apache.hadoop.security.AuthenticationFilterInitializer")], ""),
        (&[(filters, "com.example.Login")], "web-authentication resourcemanager nodemanager"),
        (
            &[(
                "yarn.resourcemanager.configuration.provider-class",
                "org.apache.hadoop.yarn.FileSystemBasedConfigurationProvider",
            )],
            "configuration-provider resourcemanager",
        ),
        (&[("net.topology.node.switch.mapping.impl", "com.example.Racks")], "java-plugins"),
        (&[("yarn.resourcemanager.submission-preprocessor.enabled", "true")], "other-settings"),
    ];
    for (pairs, expected) in cases {
        assert_eq!(missing_and_stopped(pairs), expected, "{pairs:?}");
    }
}

/// This keeps a refusal that a key's reader reports by itself from being left out of the table.
#[test]
fn every_honoured_key_that_can_be_unsupported_is_listed_as_missing() {
    let context = [
        ("yarn.log-aggregation-enable", "true"),
        ("yarn.resourcemanager.scheduler.monitor.enable", "true"),
    ];
    let mut unlisted = Vec::new();
    for key in keys::declarations().filter(|key| !key.name.contains('<')) {
        let value = if key.kind == "boolean" { "true" } else { "com.example.Other" };
        let report = Report::of(&Site::from_pairs(context).with([(key.name, value)]));
        let is_unsupported = report.problems.iter().any(|problem| {
            let assert_problem = |words| problem.message.contains(words);
            problem.key.as_deref() == Some(key.name)
                && (assert_problem("unsupported") || assert_problem("not supported"))
        });
        let is_listed =
            report.missing().iter().any(|missing| missing.keys.contains(&key.name.into()));
        if is_unsupported && !is_listed {
            unlisted.push(key.name);
        }
    }
    assert_eq!(unlisted, [""; 0]);
}

#[test]
fn no_message_and_no_listing_shows_a_secret() {
    // The items of these two become parts of other keys' names.
    let lists_names = ["dfs.ha.namenodes.<service>", "yarn.nodemanager.aux-services"];
    let keys = keys::declarations().filter(|key| !lists_names.contains(&key.name));
    let names: Vec<_> = keys.map(|key| key.name.replace(['<', '>'], "")).collect();
    let mut leaks = Vec::new();
    for value in ["${db.password}", "s3a://id:hunter2/x@bucket/", "a=b,PASSWORD=hunter2"] {
        for name in &names {
            let pairs = [("db.password", "hunter2"), (name, value)];
            let site = Site::from_pairs([("yarn.log-aggregation-enable", "true")]).with(pairs);
            let report = Report::of(&site);
            let shown = format!("{:?} {:?}", report.problems, report.properties);
            if shown.contains("hunter2") {
                leaks.push(shown);
            }
        }
    }
    assert!(leaks.is_empty(), "{}", leaks.join("\n"));
}

#[test]
fn each_daemon_with_an_unauthenticated_port_beyond_loopback_is_named() {
    let warnings = |pairs: &[(&str, &str)]| {
        let problems = review_ports(&Site::from_pairs(pairs.iter().copied()));
        let ports = |message: &str| {
            message.split(" at ").nth(1)?.split(", beyond").next().map(String::from)
        };
        Vec::from_iter(problems.iter().filter_map(|problem| ports(&problem.message)))
    };
    let all = ["0.0.0.0:8032, 0.0.0.0:8031, 0.0.0.0:8033, 0.0.0.0:8088", "0.0.0.0:8042"];
    assert_eq!(warnings(&[]), all);
    assert_eq!(warnings(&[("hadoop.security.authentication", "kerberos")]), [""; 0]);
    let local =
        [("yarn.resourcemanager.hostname", "localhost"), ("yarn.nodemanager.bind-host", "::1")];
    assert_eq!(warnings(&local), [""; 0]);
    let with = |pair| warnings(&[&local[..], &[pair]].concat());
    assert_eq!(with(("yarn.resourcemanager.bind-host", "0.0.0.0")), all[..1]);
    assert_eq!(with(("yarn.resourcemanager.webapp.address", "rm1")), ["rm1:8088"]);
    assert_eq!(with(("yarn.web-proxy.address", "proxy")), ["proxy:9099"]);
}

#[test]
fn yarns_rules_are_read_from_the_policy_file_and_hdfss_are_left_alone() {
    let directory = tempfile::tempdir().unwrap();
    let write = |name: &str, text: String| fs::write(directory.path().join(name), text).unwrap();
    write("yarn-site.xml", to_xml([("hadoop.security.authorization", "true")]));
    let rules = [
        ("security.applicationclient.protocol.acl", "ann"),
        ("security.client.protocol.acl", "bob"),
        ("security.datanode.protocol.acl", "hdfs"),
    ];
    write("hadoop-policy.xml", to_xml(rules));
    let site = Site::load(directory.path());
    assert_eq!(problems_of(&site), []);

    let policy = ResourceManagerSettings::load(&site).settings.service_policy.unwrap();
    let rule = policy.rule_of("org.apache.hadoop.yarn.api.ApplicationClientProtocolPB").unwrap();
    assert!(rule.allows_user("ann", &[]) && !rule.allows_user("bob", &[]));
}

#[test]
fn a_missing_list_of_nodes_and_an_unknown_file_system_are_warnings() {
    assert!(!only_problem("yarn.resourcemanager.nodes.exclude-path", "/no/such/file").is_error());
    let problem = only_problem("fs.defaultFS", "s3a://bucket");
    assert!(!problem.is_error() && problem.message.contains("hdfs:"), "{problem}");
}

#[test]
fn a_wrong_value_is_one_error_that_names_its_key() {
    let cases = [
        (
            "yarn.scheduler.maximum-allocation-mb",
            "8GB",
            "\"8GB\" is not valid; write a whole number",
        ),
        ("yarn.scheduler.minimum-allocation-mb", "9000", "above the maximum"),
        ("yarn.resourcemanager.am.max-attempts", "0", "at least 1"),
        ("yarn.resourcemanager.address", "${rm}:8032", "define \"${rm}\""),
        ("yarn.resourcemanager.hostname", "rm1:8032", "without spaces, line breaks or a port"),
        ("yarn.resource-types", "vcores", "built in"),
        ("yarn.resource-types", "a,b,c,d,e,f,g", "at most 8"),
    ];
    for (name, value, cause) in cases {
        let problem = only_problem(name, value);
        assert!(problem.is_error() && problem.message.contains(cause), "{problem}");
    }
}

/// `Configuration.getBoolean` does the same, without the warning.
#[test]
fn a_wrong_boolean_gives_the_default() {
    assert!(!only_problem("yarn.acl.enable", "yes").is_error());
    assert!(!settings(&[("yarn.acl.enable", "yes")]).acls_enabled);
}

#[test]
fn a_cycle_is_an_error_only_in_a_key_that_is_read() {
    let host = "yarn.resourcemanager.bind-host";
    let site = Site::from_pairs([("a", "${b}"), ("b", "${c}"), ("c", "${a}"), (host, "${a}")]);
    let problems = problems_of(&site);
    assert!(problems.iter().all(|problem| problem.message.contains("cycle")));
    let errors: Vec<_> = problems.iter().map(Problem::is_error).collect();
    assert_eq!((errors, problems[0].key.as_deref()), (vec![true, false, false, false], Some(host)));
}

#[test]
fn addresses_follow_the_hostname_and_listen_on_the_bind_host() {
    let settings = settings(&[
        ("yarn.resourcemanager.hostname", "rm1"),
        ("yarn.resourcemanager.scheduler.address", "other:0"),
        ("yarn.resourcemanager.bind-host", "0.0.0.0"),
    ]);
    assert_eq!(settings.addresses.client.to_string(), "rm1:8032");
    assert_eq!(settings.addresses.scheduler.to_string(), "other:0");
    assert_eq!(settings.listen.tracker.to_string(), "0.0.0.0:8031");
}

#[test]
fn resource_types_bring_their_own_limits() {
    let settings = settings(&[
        ("yarn.resource-types", "yarn.io/gpu, disk"),
        ("yarn.resource-types.disk.units", "Gi"),
        ("yarn.resource-types.yarn.io/gpu.maximum-allocation", "4"),
        ("yarn.resource-types.memory-mb.maximum-allocation", "2048"),
        ("yarn.scheduler.maximum-allocation-mb", "4096"),
    ]);
    let types: Vec<_> = settings.resource_types.iter().skip(2).collect();
    assert_eq!(types, [("yarn.io/gpu", ""), ("disk", "Gi")]);
    assert_eq!(settings.plan.allocation.minimum, Resources::new(1024, 1));
    assert_eq!(settings.plan.allocation.maximum.amounts()[..4], [2048, 4, 4, u64::MAX]);
    assert_eq!(spinnery_conf::parse_amount(&settings.resource_types, 3, "2 Ti"), Ok(2048));
    assert!(
        only_problem("yarn.resource-types.fpga.units", "k")
            .message
            .contains("not in yarn.resource-types")
    );
}

#[test]
fn the_keys_of_opportunistic_containers_cause_no_warning_except_for_pausing() {
    let distributed = ("yarn.nodemanager.distributed-scheduling.enabled", "true");
    let site = [
        distributed,
        ("yarn.resourcemanager.opportunistic-container-allocation.nodes-used", "3"),
        ("yarn.resourcemanager.opportunistic.max.container-allocation.per.am.heartbeat", "5"),
        ("yarn.resourcemanager.nm-container-queuing.max-queue-length", "20"),
        ("yarn.resourcemanager.auto-update.containers", "true"),
        ("yarn.nodemanager.opportunistic-containers-max-queue-length", "10"),
        ("yarn.nodemanager.opportunistic-containers-queue-policy", "BY_RESOURCES"),
    ];
    assert_eq!(problems_of(&Site::from_pairs(site)).len(), 0);
    assert!(settings(&site).grants_opportunistic);
    assert_eq!(settings(&site).distributed_scheduling_nodes, Some(3));

    let central = [("yarn.resourcemanager.opportunistic-container-allocation.enabled", "true")];
    assert!(settings(&central).grants_opportunistic);
    assert_eq!(settings(&central).distributed_scheduling_nodes, None);
    assert!(!settings(&[]).grants_opportunistic);

    let pausing = "yarn.nodemanager.opportunistic-containers-use-pause-for-preemption";
    assert!(only_problem(pausing, "true").message.contains("not paused"));
}
