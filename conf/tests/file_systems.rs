//! Where URLs lead, and what `check` says of the keys that decide it.

use proptest::prelude::*;
use spinnery_conf::file_systems::{FileSystemSettings, FileUrl, Location, NameNodes};
use spinnery_conf::{Report, Site, to_xml};

const PROVIDER: &str = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider";
const SERVICE: [(&str, &str); 5] = [
    ("dfs.nameservices", "prod"),
    ("dfs.ha.namenodes.prod", " nn1,\n nn2 "),
    ("dfs.namenode.rpc-address.prod.nn1", "${first}:9000"),
    ("dfs.namenode.rpc-address.prod.nn2", " second "),
    ("dfs.client.failover.proxy.provider.prod", PROVIDER),
];

fn site(core: &[(&str, &str)], hdfs: &[(&str, &str)]) -> (Site, tempfile::TempDir) {
    let directory = tempfile::tempdir().unwrap();
    for (name, keys) in [("core-site.xml", core), ("hdfs-site.xml", hdfs)] {
        std::fs::write(directory.path().join(name), to_xml(keys.iter().copied())).unwrap();
    }
    (Site::load(directory.path()), directory)
}

fn settings(core: &[(&str, &str)], hdfs: &[(&str, &str)]) -> FileSystemSettings {
    site(core, hdfs).0.read(FileSystemSettings::read).settings
}

fn location_of(settings: &FileSystemSettings, url: &str) -> String {
    match settings.locate(&FileUrl::parse(url)) {
        Ok(Location::Local(path)) => format!("here {path}"),
        Ok(Location::Hdfs(NameNodes::Single(address), path)) => format!("{address} {path}"),
        Ok(Location::Hdfs(NameNodes::Service(service), path)) => {
            format!("{:?} {path}", service.addresses)
        }
        Err(why) => why,
    }
}

fn problems(core: &[(&str, &str)], hdfs: &[(&str, &str)]) -> Vec<String> {
    let mut problems = Report::of(&site(core, hdfs).0).problems;
    problems.retain(|problem| problem.key.as_deref() != Some("JAVA_HOME"));
    problems.iter().map(|problem| format!("{:?} {problem}", problem.severity)).collect()
}

#[test]
fn urls_lead_where_hadoops_do() {
    let settings = settings(&[("fs.default.name", "hdfs://prod/"), ("first", "one")], &SERVICE);
    let service = r#"["one:9000", "second:8020"] /a/b"#;
    let cases = [
        ("/a/b", service),
        ("hdfs:/a//b/", service),
        ("HDFS://prod:8020/a/x/../b", service),
        ("hdfs://prod:9000/a", "prod:9000 /a"),
        ("hdfs://ann@host", "host:8020 /"),
        ("hdfs://[::1]:9000/50% #1", "[::1]:9000 /50% #1"),
        ("file:///a:b", "here /a:b"),
        ("a/b", "its path is not absolute"),
        ("hdfs://host:port/a", "\"host:port\" is not a host and a port"),
        ("s3a://bucket/a", "No FileSystem for scheme \"s3a\""),
    ];
    for (url, expected) in cases {
        let found = location_of(&settings, url);
        assert!(found.starts_with(expected), "{url}: {found}");
    }
}

#[test]
fn the_default_file_system_may_be_spelled_the_old_way() {
    for (written, expected) in [("local", "here /a"), ("host:9000", "host:9000 /a")] {
        assert_eq!(location_of(&settings(&[("fs.defaultFS", written)], &[]), "/a"), expected);
    }
    assert!(location_of(&settings(&[], &[]), "hdfs:///a").starts_with("Incomplete HDFS URI"));
}

#[test]
fn the_longest_mount_point_wins() {
    let keys = [
        ("fs.defaultFS", "viewfs://all"),
        ("fs.hdfs.impl", "org.apache.hadoop.hdfs.ViewDistributedFileSystem"),
        ("fs.viewfs.mounttable.all.link./data", "hdfs://one/d"),
        ("fs.viewfs.mounttable.all.link./data/v1.2/", "file:///mnt"),
        ("fs.viewfs.mounttable.all.linkFallback", "hdfs://two/rest"),
        ("fs.viewfs.mounttable.whole.linkMergeSlash", "hdfs://three"),
        ("fs.viewfs.mounttable.odd.linkFallback", "hdfs://two"),
        ("fs.viewfs.mounttable.odd.linkRegex.^/(\\w+)", "hdfs://one/$1"),
    ];
    let settings = settings(&keys, &[]);
    let cases = [
        ("/data", "one:8020 /d"),
        ("viewfs:///data/x", "one:8020 /d/x"),
        ("hdfs://all/data/x", "one:8020 /d/x"),
        ("/data/v1.2/x", "here /mnt/x"),
        ("/database", "two:8020 /rest/database"),
        ("/data/../../etc", "two:8020 /rest/etc"),
        ("viewfs://whole/x", "three:8020 /x"),
        ("viewfs://odd/x", "it may lie under fs.viewfs.mounttable.odd.linkRegex"),
    ];
    for (url, expected) in cases {
        let found = location_of(&settings, url);
        assert!(found.starts_with(expected), "{url}: {found}");
    }
}

#[test]
fn a_correct_hdfs_site_has_no_problems() {
    let daemons_own = [
        ("dfs.namenode.name.dir", "file://${hadoop.tmp.dir}/name"),
        ("dfs.namenode.rpc-address", "one:8020"),
        ("dfs.namenode.rpc-address.prod", "one:8020"),
        ("dfs.namenode.http-address.prod.nn1", "one:9870"),
        ("dfs.namenode.servicerpc-address.prod.nn1", "one:8021"),
        ("dfs.ha.namenode.id", "nn1"),
        ("dfs.nameservice.id", "prod"),
        ("dfs.block.size", "128m"),
        ("dfs.replication.max", "50"),
        ("fs.viewfs.impl", "org.apache.hadoop.fs.viewfs.ViewFileSystem"),
        ("fs.gs.impl", "com.google.cloud.hadoop.fs.gcs.GoogleHadoopFileSystem"),
        ("fs.adl.impl", "x"),
        ("fs.abfs.impl", "x"),
        ("fs.webhdfs.impl", "x"),
    ];
    let core = [("fs.defaultFS", "hdfs://prod"), ("first", "one")];
    assert_eq!(problems(&core, &[&SERVICE[..], &daemons_own].concat()), [""; 0]);
}

#[test]
fn each_mistake_is_reported_with_its_file() {
    let cases = [
        ("dfs.ha.namenodes.prod", "nn1,nn3", "set dfs.namenode.rpc-address.prod.nn3"),
        ("dfs.namenode.rpc-address.prod.nn2", "two:80200", "is not valid, and is ignored"),
        ("dfs.nameservices", "other", "add prod to dfs.nameservices"),
        ("dfs.client.failover.max.attempts", "many", "\"many\" is not valid"),
        ("dfs.client.failover.max.atempts", "3", "did you mean dfs.client.failover.max.attempts"),
        ("fs.viewfs.mounttable.t.link./a", "s3a://bucket", "is unsupported"),
        ("fs.viewfs.mounttable.t.link.a", "hdfs://prod/a", "write fs.viewfs.mounttable.t.link./a"),
        ("fs.viewfs.mounttable.t.linkNfly../a", "hdfs://prod/a", "is unsupported"),
        ("fs.defaultFS", "viewfs://t", "set fs.viewfs.mounttable.t.link./PATH"),
        ("fs.defaultFS", "hdfs:///", "no host"),
    ];
    for (key, value, expected) in cases {
        let others = SERVICE.into_iter().filter(|(name, _)| *name != key);
        let found = problems(&[("first", "one")], &Vec::from_iter(others.chain([(key, value)])));
        let is_named = |line: &String| line.contains("hdfs-site.xml") && line.contains(expected);
        assert!(found.len() == 1 && is_named(&found[0]), "{key}: {found:?}");
    }
    let found = problems(&[("first", "one")], &SERVICE[..4]);
    assert!(found[0].contains("set dfs.client.failover.proxy.provider.prod"), "{found:?}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_path_leaves_its_mount_point(path in "(/|\\.\\.|\\.|a|in|中|:){0,12}") {
        let site = Site::from_pairs([("fs.viewfs.mounttable.t.link./in", "file:///mnt/in")]);
        let settings = site.read(FileSystemSettings::read).settings;
        let url = FileUrl::new("viewfs", "t", &format!("/in/{path}"));
        prop_assert_eq!(&FileUrl::parse(&url.to_string()), &url);
        if let Ok(Location::Local(found)) = settings.locate(&url) {
            let parts: Vec<_> = found.split('/').collect();
            prop_assert!(parts.starts_with(&["", "mnt", "in"]) && !parts.contains(&".."), "{}", found);
        }
    }
}
