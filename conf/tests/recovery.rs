//! Where the store is, and what failover needs.

use std::fs;
use std::path::Path;

use spinnery_conf::node::NodeManagerSettings;
use spinnery_conf::recovery::{
    RecoverySettings, StoreDirectory, StoreKind, embedded_store_directories, is_temporary,
};
use spinnery_conf::{ClientSettings, Daemon, Report, ResourceManagerSettings, Site, to_xml};

const CLASS: &str = "yarn.resourcemanager.store.class";
const OWN_DIRECTORY: &str = "spinnery.resourcemanager.store.dir";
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

fn directory_of(pairs: &[(&str, &str)]) -> StoreDirectory {
    let (settings, problems) = read(Site::from_pairs(pairs.iter().copied()));
    assert_eq!(problems, "", "{pairs:?}");
    let StoreKind::Directory(directory) = settings.store else { panic!("{pairs:?}") };
    directory
}

#[test]
fn the_embedded_store_is_where_the_site_says() {
    let on_hdfs = ("fs.defaultFS", "hdfs://namenode");
    let cases: [(&[_], _); 5] = [
        (&[("hadoop.tmp.dir", "/data")], "/data/yarn/system/rmstore/spinnery"),
        (&[("hadoop.tmp.dir", "/data"), (URI, "")], "/data/yarn/system/rmstore/spinnery"),
        (&[(URI, "file:///state"), on_hdfs], "/state/spinnery"),
        (
            &[(CLASS, LEVELDB), ("yarn.resourcemanager.leveldb-state-store.path", "/db"), on_hdfs],
            "/db/spinnery",
        ),
        (&[(OWN_DIRECTORY, "/own"), (URI, "file:///state")], "/own"),
    ];
    for (pairs, path) in cases {
        let directory = directory_of(pairs);
        assert_eq!((directory.path, directory.former), (path.into(), vec![]), "{pairs:?}");
    }
}

#[test]
fn the_temporary_directory_may_be_a_uri() {
    let beneath = |tmp: &str| Path::new(tmp).join("yarn/system/rmstore/spinnery");
    for uri in ["file:/data/tmp", "file:///data/tmp"] {
        let pairs = [("hadoop.tmp.dir", uri), (URI, "${hadoop.tmp.dir}/yarn/system/rmstore")];
        for directory in [directory_of(&pairs[..1]), directory_of(&pairs)] {
            assert_eq!(directory.path, beneath("/data/tmp"));
            assert_eq!(directory.former, [beneath(uri)]);
        }
    }
    let former = directory_of(&[("hadoop.tmp.dir", "file:/tmp/x")]).former;
    assert!(former.ends_with(&[beneath("file:/tmp/x"), beneath("/tmp/x")]), "{former:?}");
}

#[test]
fn only_a_state_directory_that_the_files_spell_out_replaces_the_defaults() {
    let usual = directory_of(&[]);
    let state = "spinnery.state.dir";
    let config = tempfile::tempdir().unwrap();
    let cases =
        [(state, "/a", true), (state, "/${user.name}", false), (OWN_DIRECTORY, "/a", false)];
    for (key, value, replaces_defaults) in cases {
        fs::write(config.path().join("yarn-site.xml"), to_xml([(key, value)])).unwrap();
        let (settings, _) = read(Site::load_in(config.path(), Default::default()));
        let StoreKind::Directory(directory) = settings.store else { panic!("{key}") };
        assert_eq!(directory.replaces_defaults, replaces_defaults, "{key}={value}");
        assert_eq!(directory.config_directory.as_deref(), Some(config.path()));
    }
    let chosen = directory_of(&[(state, "/a")]);
    assert!(!chosen.replaces_defaults && chosen.defaults.contains(&usual.path));
    assert!(chosen.defaults.contains(usual.former.last().unwrap()));
}

#[test]
fn the_default_survives_reboots_and_a_store_in_tmp_is_moved_to_it() {
    let usual = directory_of(&[]);
    let is_known = usual.path == Path::new("/var/lib/spinnery/resourcemanager")
        || usual.path.ends_with(".local/state/spinnery/resourcemanager");
    assert!(is_known, "{usual:?}");
    let former = usual.former.last().unwrap();
    assert!(former.starts_with("/tmp") && former.ends_with("yarn/system/rmstore/spinnery"));

    let written_out = [
        ("hadoop.tmp.dir", "/tmp/hadoop-${user.name}"),
        (URI, "${hadoop.tmp.dir}/yarn/system/rmstore"),
        ("fs.defaultFS", "hdfs://namenode"),
    ];
    assert_eq!(directory_of(&written_out), usual);

    let chosen = directory_of(&[("hadoop.tmp.dir", "/tmp/x"), ("spinnery.state.dir", "/state")]);
    assert_eq!(chosen.path, Path::new("/state/resourcemanager"));
    assert_eq!(chosen.former, [Path::new("/tmp/x/yarn/system/rmstore/spinnery")]);
    assert!(!is_temporary(&directory_of(&[("hadoop.tmp.dir", "/tmp/x")]).path));
}

#[test]
fn a_store_on_hdfs_is_refused_until_the_site_names_a_directory() {
    let on_hdfs = ("fs.defaultFS", "hdfs://namenode");
    for uri in ["/state", "hdfs://namenode/state"] {
        let pairs = [(URI, uri), on_hdfs, ("hadoop.tmp.dir", "/data")];
        let refused = ResourceManagerSettings::load(&Site::from_pairs(pairs)).accept();
        assert!(refused.unwrap_err().to_string().contains(OWN_DIRECTORY));

        let directory = directory_of(&[&pairs[..], &[(OWN_DIRECTORY, "/own")]].concat());
        assert_eq!(directory.path, Path::new("/own"));
        assert_eq!(directory.former, [Path::new("/data/yarn/system/rmstore/spinnery")]);
    }
}

/// The daemons warn when they open the store, and must not warn twice.
#[test]
fn only_check_warns_of_a_store_in_tmp_while_reading() {
    let cases = [
        (OWN_DIRECTORY, "/tmp/x"),
        (URI, "/var/tmp/x"),
        ("yarn.nodemanager.recovery.dir", "/tmp/x"),
    ];
    for (key, value) in cases {
        let site = Site::from_pairs([(key, value)]);
        let mut read = ResourceManagerSettings::load(&site).problems;
        read.extend(NodeManagerSettings::load(&site).problems);
        let keys = [read, Report::of(&site).problems].map(|problems| {
            let warnings =
                problems.into_iter().filter(|problem| problem.message.contains("may empty"));
            Vec::from_iter(warnings.filter_map(|problem| problem.key))
        });
        assert_eq!(keys, [vec![], vec![key]]);
    }
}

#[test]
fn hadoops_default_written_out_does_not_limit_the_stored_applications() {
    let key = "yarn.resourcemanager.state-store.max-completed-applications";
    let stored = |value| read(Site::from_pairs([(key, value)])).0.max_stored_completed;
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
        managers.iter().map(|manager| format!("{} {}", manager.client, manager.tracker)).collect();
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
        ("yarn.resourcemanager.zk-client-ssl.enabled", "true", "TLS"),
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
    let text = "\u{feff}digest:yarn:wool\r\ndigest:a:b\rdigest:c:d\n";
    let in_utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes().to_vec(), in_utf16] {
        fs::write(&file, bytes).unwrap();
        let reference = format!("@{}", file.path().display());
        let (settings, _) = read(Site::from_pairs(PAIR).with([("hadoop.zk.auth", reference)]));
        let secrets = settings.zookeeper.unwrap().logins.into_iter().map(|(_, secret)| secret);
        assert_eq!(Vec::from_iter(secrets), ["yarn:wool", "a:b", "c:d"]);
    }
    fs::write(&file, "auth::rwcda\rworld:anyone:r\r").unwrap();
    let reference = format!("@{}", file.path().display());
    let (settings, _) = read(Site::from_pairs(PAIR).with([("hadoop.zk.acl", reference)]));
    let rights = settings.zookeeper.unwrap().acl.into_iter().map(|entry| entry.rights);
    assert_eq!(Vec::from_iter(rights), ["rwcda", "r"]);
}

/// Otherwise `spinnery store` would back up, and the NodeManager would hide, a different store.
#[test]
fn others_find_the_store_with_the_resourcemanagers_own_options() {
    let directory = tempfile::tempdir().unwrap();
    let keys = to_xml([(OWN_DIRECTORY, "/${disk}/store")]);
    fs::write(directory.path().join("yarn-site.xml"), keys).unwrap();
    let variables =
        [("YARN_RESOURCEMANAGER_OPTS", "-Ddisk=one"), ("YARN_NODEMANAGER_OPTS", "-Ddisk=two")];
    let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
    let site = Site::load_in(directory.path(), variables.into()).for_daemon(Daemon::NodeManager);
    let StoreKind::Directory(found) = RecoverySettings::load(&site).settings.store else {
        panic!()
    };
    assert_eq!(found.path, Path::new("/one/store"));
    assert_eq!(embedded_store_directories(&site), [Path::new("/one/store")]);
}
