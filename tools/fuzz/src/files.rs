//! The fuzz targets for configuration: `files`, `xml` and `keys`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use spinnery_conf::{Report, Site, queues, to_xml};
use spinnery_container_executor::config::Config;
use spinnery_records::{ApplicationId, Ask, NodeId, Resources, Timestamp};
use spinnery_schedulers::{Scheduler, Submission};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../conf/examples");
const FAIR: (&str, &str) = (
    "yarn.resourcemanager.scheduler.class",
    "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler",
);
const ONE_QUEUE: [(&str, &str); 2] = [
    ("yarn.scheduler.capacity.root.queues", "default"),
    ("yarn.scheduler.capacity.root.default.capacity", "100"),
];
const HOSTS: (&str, &str) = ("yarn.resourcemanager.nodes.exclude-path", "@/hosts");
const XML_HOSTS: (&str, &str) = ("yarn.resourcemanager.nodes.exclude-path", "@/hosts.xml");

/// Each file to fuzz, with the keys that make it be read. The `-env.sh` scripts are programs, and
/// so are not fuzzed.
const FILES: [(&str, &[(&str, &str)]); 6] = [
    ("yarn-site.xml", &[]),
    ("capacity-scheduler.xml", &[]),
    ("fair-scheduler.xml", &[FAIR]),
    ("hosts", &[HOSTS]),
    ("hosts.xml", &[XML_HOSTS]),
    ("container-executor.cfg", &[]),
];

/// The first byte picks the file, and the rest is its content.
pub fn files(input: &[u8]) -> bool {
    let Some((&which, content)) = input.split_first() else { return false };
    let (name, keys) = FILES[usize::from(which) % FILES.len()];
    if name == "container-executor.cfg" {
        return Config::parse(content).errors.is_empty();
    }
    let directory = tempfile::tempdir().expect("the disk has space");
    let write = |name, content: &[u8]| {
        fs::write(directory.path().join(name), content).expect("the disk has space")
    };
    let place = directory.path().to_string_lossy();
    let keys: Vec<_> = keys.iter().map(|&(key, value)| (key, value.replace('@', &place))).collect();
    write(
        "yarn-site.xml",
        to_xml(keys.iter().map(|(key, value)| (*key, value.as_str()))).as_bytes(),
    );
    write("capacity-scheduler.xml", to_xml(ONE_QUEUE).as_bytes());
    write(name, content);
    is_usable(&Site::load_in(directory.path(), BTreeMap::new()))
}

/// Fuzzes the XML reader alone, which is much faster than loading a directory.
pub fn xml(input: &[u8]) -> bool {
    let directory = tempfile::tempdir().expect("the disk has space");
    fs::write(directory.path().join("file.xml"), input).expect("the disk has space");
    spinnery_conf::xml::read(directory.path(), Path::new("file.xml")).is_ok()
}

pub fn xml_samples() -> Vec<Vec<u8>> {
    let text = "<?xml version='1.0' encoding='UTF-16'?><!DOCTYPE a [<!ENTITY e 'x'>]><!-- c -->\
        <a b='&lt;' xmlns:xi='http://www.w3.org/2001/XInclude'><c>&#233;&amp;<![CDATA[<]]></c>\
        <xi:include href='absent.xml'><xi:fallback><d/></xi:fallback></xi:include></a>";
    let wide = [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes);
    vec![wide.collect(), text.replace("UTF-16", "ISO-8859-1").into()]
}

/// Fuzzes settings as lines of `key=value`, so that the fuzzer need not produce valid XML.
pub fn keys(input: &[u8]) -> bool {
    let pairs: Option<Vec<_>> = str::from_utf8(input)
        .ok()
        .and_then(|text| text.lines().map(|line| line.split_once('=')).collect());
    pairs.is_some_and(|pairs| is_usable(&Site::from_pairs(ONE_QUEUE).with(pairs)))
}

/// Whether the configuration passes `spinnery check`. One that passes must also schedule without a
/// panic.
fn is_usable(site: &Site) -> bool {
    let report = Report::of(site);
    if report.has_errors() {
        return false;
    }
    let plan = report.resource_manager.plan;
    let types = report.resource_manager.resource_types;
    queues::draw(&plan, &types).to_string();
    let paths: Vec<String> = plan.queues().iter().map(|(path, _)| path.to_string()).collect();
    let mut scheduler = Scheduler::new(plan, types);
    scheduler.add_node(NodeId::new("node", 1), "/rack", Resources::new(8192, 8));
    for (number, path) in (0..).zip(paths) {
        let id = ApplicationId { cluster_timestamp: 1, number };
        if scheduler.submit(Submission::new(id, "alice", &path)).is_ok() {
            scheduler.start_attempt(id.attempt(1), 0, false);
            let ask = Ask::anywhere(Default::default(), Resources::new(1024, 1), 9);
            let _ = scheduler.set_asks(id, vec![ask]);
        }
        scheduler.schedule(Timestamp(u64::from(number) * 60_000), &mut Vec::new());
        scheduler.why(id);
    }
    scheduler.check_invariants().expect("the running totals match a recount");
    true
}

pub fn file_samples() -> Vec<Vec<u8>> {
    let example = |path: &str| fs::read(Path::new(EXAMPLES).join(path)).expect("it is an example");
    let xml_hosts = "<hosts><host><name>a, b</name><timeout>5</timeout></host></hosts>";
    let samples = [
        (0, example("small/yarn-site.xml")),
        (1, example("capacity/capacity-scheduler.xml")),
        (1, example("qknober/capacity-scheduler.xml")),
        (2, example("fair/fair-scheduler.xml")),
        (2, example("flex/fair-scheduler.xml")),
        (3, "# drained\nnode1 node2:8041\n".into()),
        (4, xml_hosts.into()),
        (5, example("cgroups/container-executor.cfg")),
    ];
    samples.map(|(which, content)| [vec![which], content].concat()).into()
}

pub fn key_samples() -> Vec<Vec<u8>> {
    let lines = |example| {
        let report = Report::of(&Site::load(&Path::new(EXAMPLES).join(example)));
        let pairs = report.properties.into_iter().filter(|(_, value)| !value.contains('\n'));
        pairs.flat_map(|(key, value)| format!("{key}={value}\n").into_bytes()).collect()
    };
    ["capacity", "mryarn", "qknober", "small"].map(lines).into()
}
