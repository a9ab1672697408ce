//! Tests of the NodeManager's settings.

use std::path::PathBuf;

use super::*;

type Pairs<'a> = &'a [(&'a str, &'a str)];

const LINUX: (&str, &str) = (
    ".container-executor.class",
    "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor",
);
const LOCAL_USER: &str = ".linux-container-executor.nonsecure-mode.local-user";

/// A key that starts with a dot follows `yarn.nodemanager`.
fn load(pairs: Pairs<'_>) -> Loaded<NodeManagerSettings> {
    let full = |key: &str| {
        key.strip_prefix('.').map_or(key.into(), |ending| format!("yarn.nodemanager.{ending}"))
    };
    NodeManagerSettings::load(&Site::from_pairs(
        pairs.iter().map(|(key, value)| (full(key), value)),
    ))
}

fn settings(pairs: Pairs<'_>) -> NodeManagerSettings {
    let loaded = load(pairs);
    assert_eq!(loaded.problems, []);
    loaded.settings
}

#[test]
fn the_defaults_are_hadoops() {
    let settings = settings(&[]);
    assert_eq!((settings.host, settings.capacity), (None, Resources::new(8192, 8)));
    assert_eq!(settings.web_address.to_string(), "0.0.0.0:8042");
    assert_eq!(settings.launch.log_directory_mode, 0o710);
    assert!(settings.executor.linux.is_none() && !settings.monitor.checks_virtual);
    let is_error_file = |name| settings.diagnostics.error_files.is_match(name);
    assert!(
        is_error_file("AppMaster.stderr") && is_error_file("STDERR") && !is_error_file("stdout")
    );
}

#[test]
fn detection_offers_what_java_would() {
    let machine =
        Hardware { memory_mb: 65536, logical_processors: 48, cores: 24, cpu_percentage: 90 };
    let offer = |pairs: Pairs<'_>| {
        let detect = [("detect-hardware-capabilities", "true")];
        let pairs = pairs
            .iter()
            .chain(&detect)
            .map(|(ending, value)| (format!("yarn.nodemanager.resource.{ending}"), value));
        let offer =
            Site::from_pairs(pairs).read(|reader| machine.offer(reader, &Default::default()));
        offer.accept().ok().map(|offer| (offer.memory_mb(), offer.vcores()))
    };
    assert_eq!(offer(&[]), Some((52428, 22)));
    assert_eq!(
        offer(&[("system-reserved-memory-mb", "4096"), ("pcores-vcores-multiplier", "2")]),
        Some((61440, 43))
    );
    assert_eq!(
        offer(&[("memory-mb", "1024"), ("pcores-vcores-multiplier", "0.01")]),
        Some((1024, 1))
    );
    assert_eq!(offer(&[("system-reserved-memory-mb", "99999")]), None);
}

#[test]
fn a_node_has_the_sites_own_resource_types() {
    let settings = settings(&[("yarn.resource-types", "fpga"), (".resource-type.fpga", "2")]);
    assert_eq!(settings.capacity[2], 2);
}

#[test]
fn directories_may_be_spelled_as_uris_and_repeated() {
    let local =
        settings(&[(".local-dirs", "file:///a/yarn/,\n  /b//yarn, file:/a/yarn")]).disks.local;
    assert_eq!(local, ["/a/yarn", "/b/yarn"].map(PathBuf::from));
    assert_eq!(local[1].to_str(), Some("/b/yarn"));
}

#[test]
fn the_administrators_variables_are_read_in_both_forms() {
    let pairs = [(".admin-env", "A=$NOT_THE_DAEMONS:/a, B=\"1,2\""), (".admin-env.C", "3,4")];
    let forced: Vec<_> = settings(&pairs).launch.forced.into_values().collect();
    assert_eq!(forced, ["$NOT_THE_DAEMONS:/a", "\"1,2\"", "3,4"]);
    assert!(settings(&[]).launch.forced["MALLOC_ARENA_MAX"].parse::<u32>().is_ok());
}

#[test]
fn each_wrong_or_ineffective_setting_is_one_problem_at_its_key() {
    let group = ".linux-container-executor.group";
    let daemons_group = crate::accounts::groups_of("daemon").remove(0);
    let cases: &[(Pairs<'_>, bool, &str)] = &[
        (&[(".resource.memory-mb", "0")], true, "at least 1"),
        (&[(".resource.percentage-physical-cpu-limit", "90")], false, "limits nothing"),
        (&[(".local-dirs", "hdfs://host/yarn")], true, "not a local directory"),
        (&[(".recovery.dir", "hdfs://host/yarn")], true, "not a local directory"),
        (&[(".log-dirs", " ")], true, "names no directory"),
        (&[(".disk-health-checker.min-healthy-disks", "25")], true, "from 0 to 1"),
        (&[(".health-checker.script.path", "/no/such/script")], false, "will not be run"),
        (&[(".default-container-executor.log-dirs.permissions", "644")], true, "not a mode"),
        (&[(".container-executor.class", "com.example.Sandbox")], true, "not supported"),
        (&[(".resource.cpu.enabled", "true")], false, "creates no cgroups"),
        (&[(".linux-container-executor.cgroups.hierarchy", "/../x")], true, "below the top"),
        (&[(LOCAL_USER, "root"), LINUX], true, "cannot run as root"),
        (&[(LOCAL_USER, "daemon"), (group, &daemons_group), LINUX], false, "executor's group"),
        (&[(LOCAL_USER, "not-here"), (group, "not-here"), LINUX], false, "executor's group"),
        (&[(LOCAL_USER, "not-here"), LINUX], false, "has no user"),
    ];
    for (pairs, is_error, expected) in cases {
        let problems = load(pairs).problems;
        let [problem] = &problems[..] else { panic!("{pairs:?}: {problems:?}") };
        assert_eq!(problem.key, Some(format!("yarn.nodemanager{}", pairs[0].0)));
        assert!(
            problem.is_error() == *is_error && problem.message.contains(expected),
            "{problem:?}"
        );
    }
    assert!(
        settings(&[(LOCAL_USER, "daemon"), (group, "yarn-only"), LINUX]).executor.linux.is_some()
    );
}

#[test]
fn check_warns_when_cpu_limits_would_all_be_for_one_vcore() {
    let key = "yarn.scheduler.capacity.resource-calculator";
    let warnings = |site: Site| {
        crate::Report::of(&site)
            .problems
            .iter()
            .filter(|problem| problem.key.as_deref() == Some(key))
            .count()
    };
    let example = Site::load(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/cgroups").as_ref());
    let default = [(key, "org.apache.hadoop.yarn.util.resource.DefaultResourceCalculator")];
    assert_eq!(warnings(example.clone()), 0);
    assert_eq!(warnings(example.with(default)), 1);
}

const KERBEROS: [(&str, &str); 3] = [
    ("hadoop.security.authentication", "kerberos"),
    (".principal", "nm/_HOST@EXAMPLE.COM"),
    ("yarn.resourcemanager.principal", "rm/_HOST@EXAMPLE.COM"),
];

#[test]
fn under_kerberos_jobs_run_as_their_submitters_whatever_the_nonsecure_keys_say() {
    let loaded = load(&[&KERBEROS[..], &[LINUX, (LOCAL_USER, "root")]].concat());
    let linux = loaded.accept().unwrap().executor.linux.unwrap();
    assert!(linux.local_user.is_none() && linux.user_pattern.is_none());
}

#[test]
fn kerberos_needs_both_principals_and_an_executor_that_keeps_jobs_from_the_keytab() {
    let errors = |pairs: Pairs<'_>| {
        let errors = load(pairs).problems.into_iter().filter(|problem| problem.is_error());
        let mut keys = Vec::from_iter(errors.flat_map(|problem| problem.key));
        keys.sort();
        keys
    };
    assert_eq!(
        errors(&[KERBEROS[0], LINUX]),
        ["yarn.nodemanager.principal", "yarn.resourcemanager.principal"]
    );
    assert_eq!(errors(&KERBEROS), ["yarn.nodemanager.container-executor.class"]);
    let allowed = ("spinnery.nodemanager.allow-default-executor-with-kerberos", "true");
    assert!(errors(&[&KERBEROS[..], &[allowed]].concat()).is_empty());
}
