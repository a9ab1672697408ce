//! Where the store is, and what failover needs.

use std::fs;

use spinnery_conf::node::NodeManagerSettings;
use spinnery_conf::recovery::{RecoverySettings, StoreKind};
use spinnery_conf::{ClientSettings, Report, ResourceManagerSettings, Site};

const CLASS: &str = "yarn.resourcemanager.store.class";
const URI: &str = "yarn.resourcemanager.fs.state-store.uri";
const IN_ZOOKEEPER: &str = "org.apache.hadoop.yarn.server.resourcemanager.recovery.ZKRMStateStore";
const LEVELDB: &str = "org.apache.hadoop.yarn.server.resourcemanager.recovery.LeveldbRMStateStore";

const PAIR: [(&str, &str); 8] = [
    ("yarn.resourcemanager.ha.enabled", "true"),
    ("yarn.resourcemanager.ha.rm-ids", "rm1, rm2"),
    ("yarn.resourcemanager.hostname.rm1", "one"),
    ("yarn.resourcemanager.hostname.rm2", "two"),
    ("yarn.resourcemanager.address.rm2", "other:9032"),
    ("yarn.resourcemanager.cluster-id", "prod"),
    ("yarn.resourcemanager.zk-address", "zk1:2181,\n zk2:2181"),
    (CLASS, IN_ZOOKEEPER),
];

fn read(site: Site) -> (RecoverySettings, String) {
    let loaded = ResourceManagerSettings::load(&site);
    (loaded.settings.recovery, loaded.problems.iter().map(ToString::to_string).collect())
}

#[test]
fn the_embedded_store_lies_beneath_hadoops_folder_unless_that_is_not_local() {
    let on_hdfs = ("fs.defaultFS", "hdfs://namenode");
    let stand_in = "/data/yarn/system/rmstore/spinnery";
    let cases: [(&[_], _, _); 8] = [
        (&[], stand_in, ""),
        (&[(URI, "")], stand_in, ""),
        (&[(URI, "file:///state"), on_hdfs], "/state/spinnery", ""),
        (&[(URI, "/state"), on_hdfs], stand_in, "stands in for it"),
        (&[(URI, "hdfs://namenode/state")], stand_in, "stands in for it"),
        (
            &[(CLASS, LEVELDB), ("yarn.resourcemanager.leveldb-state-store.path", "/db"), on_hdfs],
            "/db/spinnery",
            "",
        ),
        (
            &[("spinnery.resourcemanager.store.dir", "/own"), (URI, "hdfs://namenode/state")],
            "/own",
            "",
        ),
        (&[("hadoop.tmp.dir", "/tmp/x")], "/tmp/x/yarn/system/rmstore/spinnery", ""),
    ];
    for (pairs, folder, warning) in cases {
        let (settings, problems) =
            read(Site::from_pairs([("hadoop.tmp.dir", "/data")]).with(pairs.iter().copied()));
        assert_eq!(settings.store, StoreKind::Folder(folder.into()), "{pairs:?}");
        assert!(
            problems.contains(warning) && problems.is_empty() == warning.is_empty(),
            "{problems}"
        );
    }
}

/// The daemons warn when they open it, and are not to do so twice.
#[test]
fn only_check_warns_of_a_store_in_tmp_while_reading() {
    let cases = [
        ("hadoop.tmp.dir", "/tmp/x"),
        ("spinnery.resourcemanager.store.dir", "/tmp/x"),
        ("yarn.resourcemanager.recovery.enabled", "true"),
        ("yarn.nodemanager.recovery.dir", "/tmp/x"),
        ("yarn.nodemanager.recovery.enabled", "true"),
    ];
    for (key, value) in cases {
        let site = Site::from_pairs([(key, value)]);
        let mut read = ResourceManagerSettings::load(&site).problems;
        read.extend(NodeManagerSettings::load(&site).problems);
        let keys = [read, Report::of(&site).problems].map(|problems| {
            let warnings = problems.into_iter().filter(|it| it.message.contains("may empty"));
            Vec::from_iter(warnings.filter_map(|it| it.key))
        });
        assert_eq!(keys, [vec![], vec![key]]);
    }
}

#[test]
fn hadoops_default_written_out_does_not_limit_the_stored_applications() {
    let key = "yarn.resourcemanager.state-store.max-completed-applications";
    let stored = |value| read(Site::from_pairs([(key, value)])).0.max_stored_ended;
    let values = ["${yarn.resourcemanager.max-completed-applications}", "1000"];
    assert_eq!(values.map(stored), [100_000, 1000]);
}

#[test]
fn each_of_a_pair_has_its_own_addresses() {
    let (settings, problems) = read(Site::from_pairs(PAIR));
    assert_eq!(problems, "");
    assert_eq!(settings.zookeeper.unwrap().quorum, "zk1:2181,zk2:2181");
    assert_eq!(settings.failover.unwrap().election.unwrap().path, "/yarn-leader-election/prod");
    let managers = ClientSettings::load(&Site::from_pairs(PAIR)).settings.resource_managers;
    let addresses: Vec<_> =
        managers.iter().map(|it| format!("{} {}", it.client, it.tracker)).collect();
    assert_eq!(addresses, ["one:8032 one:8031", "other:9032 two:8031"]);
}

#[test]
fn a_pair_that_could_not_work_is_refused_with_the_cause() {
    let cases = [
        (CLASS, LEVELDB, "which the standby could not read"),
        (CLASS, "com.example.Store", "is not a store that Spinnery has"),
        ("yarn.resourcemanager.ha.rm-ids", "rm1", "2 to 16 different names"),
        ("yarn.resourcemanager.ha.rm-ids", "rm1,rm3", "set yarn.resourcemanager.hostname.rm3"),
        ("yarn.resourcemanager.ha.id", "rm9", "is not in yarn.resourcemanager.ha.rm-ids"),
        ("yarn.resourcemanager.cluster-id", "", "name the cluster"),
        ("yarn.resourcemanager.zk-address", "", "list ZooKeeper's servers"),
        ("yarn.resourcemanager.zk-acl", "world:anyone:all", "rights from rwcda"),
        ("yarn.resourcemanager.zk-client-ssl.enabled", "true", "in the clear"),
        ("yarn.resourcemanager.ha.curator-leader-elector.enabled", "true", "could be active"),
    ];
    for (key, value, cause) in cases {
        let refused =
            ResourceManagerSettings::load(&Site::from_pairs(PAIR).with([(key, value)])).accept();
        let message = refused.unwrap_err().to_string();
        assert!(message.contains(cause), "{key}: {message}");
    }
}

#[test]
fn logins_may_be_in_a_file_as_an_editor_saves_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "\u{feff}digest:yarn:wool\r\n").unwrap();
    let reference = format!("@{}", file.path().display());
    let (settings, _) = read(Site::from_pairs(PAIR).with([("hadoop.zk.auth", reference)]));
    assert_eq!(settings.zookeeper.unwrap().logins, [("digest".into(), "yarn:wool".into())]);
}
