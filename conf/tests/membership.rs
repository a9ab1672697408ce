//! Include and exclude files as people write them, and dynamic-resources.xml.

use std::fs;
use std::net::IpAddr;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use spinnery_conf::membership::{NodeLists, NodeSize, NodeSizes};
use spinnery_conf::{Loaded, Site, to_xml};
use spinnery_records::{NodeId, Resources};

const EXCLUDE: &str = "yarn.resourcemanager.nodes.exclude-path";

fn exclude(bytes: impl AsRef<[u8]>) -> Loaded<NodeLists> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    Site::from_pairs([(EXCLUDE, file.path().to_str().unwrap())]).read(NodeLists::read_again)
}

fn hosts(bytes: impl AsRef<[u8]>) -> Vec<String> {
    let lists = exclude(bytes).accept().unwrap();
    lists.excluded.iter().map(|(node, _)| node.host.to_string()).collect()
}

#[test]
fn every_way_to_write_two_hosts_gives_the_same() {
    let utf16: Vec<u8> =
        "\u{feff}a.test\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(hosts(utf16), ["a.test", "b"]);
    for text in [
        "a.test\nb",
        "\u{feff}a.test\r\n\r\n\u{feff}b\r\n",
        "# retired\ra.test # c\rb#d\r",
        " A.Test.\u{a0}\tb b",
        "\"a.test\", 'b';",
        "<?xml version=\"1.0\"?>\n<hosts><host><name>a.test,\n b</name></host><!-- c --></hosts>",
        "<hosts><host><name>a.test</name><name>b</name><timeout/></host></hosts>",
    ] {
        assert_eq!(hosts(text), ["a.test", "b"], "{text:?}");
    }
    for empty in ["", "\n# none\n", "<hosts/>"] {
        assert!(hosts(empty).is_empty());
    }
}

#[test]
fn a_node_is_found_by_name_address_or_port() {
    let lists = exclude("a b:8041 127.0.0.7 [0::1]").accept().unwrap();
    let admits = |host, port, address: &str| {
        lists.admits(&NodeId::new(host, port), &[address.parse::<IpAddr>().unwrap()])
    };
    assert!(!admits("A", 1, "127.0.0.2") && admits("a.test", 1, "127.0.0.2"));
    assert!(!admits("b", 8041, "127.0.0.2") && admits("b", 8042, "127.0.0.2"));
    assert!(!admits("c", 1, "127.0.0.7") && !admits("c", 1, "::1"));
}

#[test]
fn a_timeout_is_the_hosts_own_or_none_or_without_limit() {
    let text = "<hosts><host><name>a</name></host>
        <host><name>b</name><timeout> 90 </timeout></host>
        <host><name>c</name><timeout>-1</timeout></host></hosts>";
    let lists = exclude(text).accept().unwrap();
    let timeouts: Vec<_> = lists.excluded.iter().map(|(_, entry)| entry.timeout).collect();
    assert_eq!(timeouts, [None, Some(Some(Duration::from_secs(90))), Some(None)]);
}

#[test]
fn what_would_silently_match_no_node_is_an_error_on_its_line() {
    for (text, cause) in [
        ("a\nworker-*", "\"worker-*\" is not a host"),
        ("a\n127.0.0.0/8", "is not a host"),
        ("<hosts>\n<host>a</host></hosts>", "has no <name>"),
        ("<hosts>\n<node><name>a</name></node></hosts>", "is no entry"),
        ("<hosts><host><name>a</name>\n<timeout>1h</timeout></host></hosts>", "is no timeout"),
        ("<hosts><host><name>a</name>\n<Timeout>1</Timeout></host></hosts>", "means nothing"),
        ("<hosts><host><name>a</name>\n</hosts>", "still open"),
    ] {
        let problems = exclude(text).problems;
        let [problem] = &problems[..] else { panic!("{text}: {problems:?}") };
        assert!(problem.is_error() && problem.line == Some(2), "{problem}");
        assert!(problem.message.contains(cause), "{problem}");
    }
}

#[test]
fn a_missing_file_fails_a_refresh() {
    let loaded = Site::from_pairs([(EXCLUDE, "/no/such/file")]).read(NodeLists::read_again);
    assert!(loaded.accept().is_err());
}

#[test]
fn sizes_come_from_their_file_and_a_node_left_out_of_its_list_is_named() {
    let directory = tempfile::tempdir().unwrap();
    let file = to_xml([
        ("yarn.resource.dynamic.nodes", "a.test:1"),
        ("yarn.resource.dynamic.a.test:1.memory", "4096"),
        ("yarn.resource.dynamic.a.test:1.vcores", "2"),
        ("yarn.resource.dynamic.a.test:1.overcommittimeout", "500"),
        ("yarn.resource.dynamic.b:1.memory", "1"),
    ]);
    fs::write(directory.path().join("dynamic-resources.xml"), file).unwrap();
    let Loaded { settings, problems } = Site::load(directory.path()).read(NodeSizes::read);
    let size = NodeSize::new(Resources::new(4096, 2), 500);
    assert_eq!(settings.0, [(NodeId::new("a.test", 1), size)].into());
    let keys: Vec<_> = problems.iter().filter_map(|problem| problem.key.as_deref()).collect();
    assert_eq!(keys, ["yarn.resource.dynamic.b:1.memory"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn later_lines_do_not_disturb_the_first(rest in "[a-c0-9<>#:.,*\\[\\]é \r\n]{0,30}") {
        let loaded = exclude(format!("first\n{rest}"));
        prop_assert!(!loaded.settings.admits(&NodeId::new("first", 1), &[]));
        prop_assert!(loaded.problems.iter().all(|problem| problem.is_error() && problem.line > Some(1)));
    }
}
