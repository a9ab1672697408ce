//! Files are read as Hadoop's `Configuration` reads them.

mod common;

use std::collections::BTreeMap;

use common::{problems, site_in};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use spinnery_conf::{Site, to_xml};

fn yarn_site(content: impl AsRef<[u8]>) -> Site {
    site_in(&[("yarn-site.xml", content)], &[])
}

fn wrapped(body: &str) -> String {
    format!("<configuration xmlns:xi='http://www.w3.org/2001/XInclude'>\n{body}\n</configuration>")
}

fn property(name: &str, value: &str) -> String {
    format!("<property><name>{name}</name><value>{value}</value></property>\n")
}

fn final_property(name: &str, value: &str) -> String {
    property(name, value).replace("</value>", "</value><final>true</final>")
}

#[track_caller]
fn assert_resolves(site: &Site, expected: &[(&str, &str)]) {
    let expected = expected.iter().map(|(name, value)| (name.to_string(), value.to_string()));
    assert_eq!(site.resolved(), expected.collect());
}

#[track_caller]
fn assert_one_problem(site: &Site, start: &str, cause: &str) {
    let found = problems(site);
    assert!(
        found.len() == 1 && found[0].starts_with(start) && found[0].contains(cause),
        "{found:?}"
    );
}

#[test]
fn encodings_and_line_ends_make_no_difference() {
    let text = |encoding: &str| {
        format!("<?xml version='1.0' encoding='{encoding}'?>\n{}", wrapped(&property("a", "é,\nb")))
    };
    let utf16 = |order: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{}", text("UTF-16")).encode_utf16().flat_map(order).collect()
    };
    let files: [Vec<u8>; 7] = [
        text("UTF-16").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        format!("\u{feff}{}", text("UTF-8")).replace('\n', "\r\n").into(),
        text("utf8").replace('\n', "\r").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        text("ISO-8859-1").chars().map(|character| character as u8).collect(),
        encoding_rs::GBK.encode(&text("GBK")).0.into(),
    ];
    for file in files {
        assert_resolves(&yarn_site(file), &[("a", "é,\nb")]);
    }
}

#[test]
fn names_are_trimmed_and_values_are_joined() {
    let body = property("\n a ", " <b>x</b><!-- c --><![CDATA[<y>]]>&amp;&#65;&host; ");
    let site = yarn_site(format!("<!DOCTYPE c [<!ENTITY host 'rm1'>]>{}", wrapped(&body)));
    assert_resolves(&site, &[("a", " x<y>&Arm1 ")]);
}

/// `Configuration.Parser.handleEndElement` takes an empty element for no value at all.
#[test]
fn an_empty_value_leaves_the_earlier_one() {
    let body = property("a", "1") + &property("a", "") + "<property name='b' value=''/>";
    assert_resolves(&yarn_site(wrapped(&body)), &[("a", "1"), ("b", "")]);
}

#[test]
fn a_final_key_holds_against_later_files_and_says_so() {
    let core = wrapped(&(final_property("a", "1") + &final_property("unset", "")));
    let yarn = wrapped(&(property("a", "2") + &property("unset", "2")));
    let site = site_in(&[("core-site.xml", core), ("yarn-site.xml", yarn)], &[]);
    assert_resolves(&site, &[("a", "1")]);
    assert_eq!(
        problems(&site)[0],
        "Warning yarn-site.xml:2: a: is ignored, as the key is final at core-site.xml:2; change it there"
    );
    assert_resolves(&site.with([("a", "3")]), &[("a", "3")]);
}

#[test]
fn yarns_defaults_override_core_site() {
    let body = property("yarn.resourcemanager.hostname", "lost")
        + &final_property("yarn.acl.enable", "true")
        + &property("yarn.resourcemanager.bind-host", "kept");
    let site = site_in(&[("core-site.xml", wrapped(&body))], &[]);
    assert_resolves(
        &site,
        &[("yarn.acl.enable", "true"), ("yarn.resourcemanager.bind-host", "kept")],
    );
    assert_one_problem(&site, "Warning core-site.xml:2: yarn.resourcemanager.hostname", "move it");
}

#[test]
fn a_renamed_key_shares_its_value_with_the_new_name() {
    let body = property("fs.defaultFS", "a")
        + &property("fs.default.name", "b")
        + &property("yarn.resourcemanager.zk-acl", "c")
        + &property("x", "${fs.default.name}${hadoop.zk.acl}");
    assert_resolves(
        &yarn_site(wrapped(&body)),
        &[("fs.defaultFS", "b"), ("yarn.resourcemanager.zk-acl", "c"), ("x", "bc")],
    );
}

#[test]
fn what_hadoop_silently_ignores_gets_a_warning() {
    let cases = [
        ("<Property><Name>a</Name></Property>", "write <property>"),
        ("<proprety><name>a</name></proprety>", "write <property>"),
        ("<property name=' a ' value='1'/>", "take the spaces out"),
        ("<name>a</name><value>1</value>", "not in a <property>"),
        ("<property><value>1</value></property>", "without a <name>"),
        ("<property><name>a</name><vaule>1</vaule></property>", "write <value>"),
        (
            "<property><name>a</name><name>b</name><value>1</value></property>",
            "\"a\", which is ignored",
        ),
        ("<property name='a' value='1'/><property name='a' value='2'/>", "replaces \"1\""),
        ("<property name='a' value='1'><final>TRUE</final></property>", "is not final"),
    ];
    for (body, cause) in cases {
        assert_one_problem(&yarn_site(wrapped(body)), "Warning yarn-site.xml:2", cause);
    }
}

#[test]
fn includes_are_relative_to_their_file_and_may_fall_back() {
    let fallback = format!("<xi:fallback>{}</xi:fallback>", property("c", "fallback"));
    let outer = format!(
        "{}<xi:include href='more/a.xml'>{}</xi:include>{}<xi:include href='absent.xml'>{fallback}</xi:include>",
        property("a", "outer"),
        fallback.replace(">c<", ">unused<"),
        property("b", "outer"),
    );
    let files = [
        ("yarn-site.xml", wrapped(&outer)),
        ("more/a.xml", wrapped("<xi:include href='b.xml'/>")),
        ("more/b.xml", wrapped(&(property("a", "inner") + &property("b", "inner")))),
    ];
    assert_resolves(&site_in(&files, &[]), &[("a", "inner"), ("b", "outer"), ("c", "fallback")]);
}

#[test]
fn a_broken_file_is_named_with_its_line_and_cause() {
    let cases: [(&[u8], u32, &str); 17] = [
        (b"", 1, "empty"),
        (b"\n<?xml version='1.0'?><c/>", 2, "blank line"),
        (b"<c>\n<!-- \xd7\xca\xd4 -->\n</c>", 2, "not valid UTF-8"),
        (b"<?xml version='1.0' encoding='UTF-16'?><c/>", 1, "encoding"),
        (b"<?xml version='1.0' encoding='klingon'?><c/>", 1, "klingon"),
        (b"<c>\n<v>a&b=1</v></c>", 2, "&amp;"),
        (b"<c>\n<v>&nbsp;</v></c>", 2, "&nbsp;"),
        (b"<c>\n<v>1 < 2</v></c>", 2, "&lt;"),
        (b"<c>\n<!-- a -- b -->\n</c>", 2, "double hyphen"),
        (b"<c/>\n<c/>", 2, "second root"),
        (b"<c/>\n\nx", 3, "outside the root"),
        (b"<c/>\n</c>", 2, "no element to close"),
        (b"<c>\n<property>\n</c>", 3, "<property> is still open"),
        (b"<c>\n<property>\n", 2, "cut short"),
        (b"<c>\n<xi:include href='a'/></c>", 2, "xmlns:xi"),
        (b"<c>\n<include href='absent.xml'/></c>", 2, "\"absent.xml\", which is missing"),
        (b"<c>\n<include href='./yarn-site.xml'/></c>", 2, "includes itself"),
    ];
    for (content, line, cause) in cases {
        assert_one_problem(&yarn_site(content), &format!("Error yarn-site.xml:{line}:"), cause);
    }
}

#[test]
fn what_is_not_a_local_file_is_not_read() {
    let remote = yarn_site(wrapped("<xi:include href='http://127.0.0.1:1/a.xml'/>"));
    assert_one_problem(&remote, "Error", "only local files");
    let device = yarn_site(wrapped("<xi:include href='/dev/zero'/>"));
    assert_one_problem(&device, "Error", "not a regular file");
    assert_one_problem(&Site::load("/dev/null/conf".as_ref()), "Error", "configuration directory");
}

#[test]
fn limits_are_refused_by_name() {
    let deep = "<a>".repeat(100_000) + &"</a>".repeat(100_000);
    assert_one_problem(&yarn_site(deep), "Error", "more than 200 deep");

    let entity =
        |level: u32| format!("<!ENTITY e{level} '{}'>", format!("&e{};", level + 1).repeat(10));
    let laughs = format!(
        "<!DOCTYPE c [{}<!ENTITY e9 'ha'>]><c>&e0;</c>",
        (0..9).map(entity).collect::<String>()
    );
    assert_one_problem(&yarn_site(laughs), "Error", "entities");

    let wide = format!(
        "<!DOCTYPE c [<!ENTITY e '{}'>]><c>{}</c>",
        "x".repeat(100_000),
        "&e;".repeat(1000)
    );
    assert_one_problem(&yarn_site(wide), "Error", "64 MiB");

    let uses: String = (0..1000).map(|index| property(&format!("k{index}"), "${big}")).collect();
    let copies = wrapped(&(property("big", &"x".repeat(100_000)) + &uses));
    assert_one_problem(&yarn_site(copies), "Error", "64 MiB");

    let chain = |files: u32, width: usize| {
        let name = |index| if index == 0 { "yarn-site.xml".into() } else { format!("{index}.xml") };
        let names: Vec<String> = (0..=files).map(name).collect();
        let include = |next: &String| format!("<include href='{next}'/>").repeat(width);
        let bodies = names[1..].iter().map(include).chain([String::new()]);
        let files = names.iter().map(String::as_str).zip(bodies.map(|body| wrapped(&body)));
        site_in(&files.collect::<Vec<_>>(), &[])
    };
    assert_one_problem(&chain(20, 1), "Error", "more than 16 deep");
    assert_one_problem(&chain(8, 10), "Error", "more than 10000 includes");
}

#[test]
fn references_expand_as_in_hadoop() {
    let cases = [
        ("${host}:${h.${id}}", "rm1:one"),
        ("${host\n}", "rm1"),
        ("${nope}/${host}", "${nope}/${host}"),
        ("${host}/${nope}", "rm1/${nope}"),
        ("${host}${it}", "${host}${it}"),
        ("$HOME ${host:-d} ${host}", "$HOME ${host:-d} ${host}"),
        ("${} ${a b} ${host}", "${} ${a b} rm1"),
        ("${env.SET}|${env.EMPTY:-d}|${env.EMPTY-d}|${env.UNSET-d}", "yes|d||d"),
        ("${env.UNSET}", "${env.UNSET}"),
        ("${user.name}", "ann"),
    ];
    for (written, expected) in cases {
        let pairs =
            [("host", "rm1"), ("id", "1"), ("h.1", "one"), ("user.name", "key"), ("it", written)];
        let variables = [("SET", "yes"), ("EMPTY", ""), ("HADOOP_OPTS", "-Xmx1g -Duser.name=ann")];
        let site = site_in(&[("yarn-site.xml", to_xml(pairs))], &variables);
        assert_eq!(site.resolved()["it"], expected);
    }
}

#[test]
fn defaults_fill_references_in_our_own_keys() {
    let ours = "yarn.nodemanager.local-dirs";
    let value = "${hadoop.tmp.dir},${yarn.nodemanager.keytab}";
    let file = to_xml([(ours, value), ("dfs.dirs", value)]);
    let site = site_in(&[("yarn-site.xml", file)], &[("HADOOP_OPTS", "-Duser.name=ann")]);
    assert_resolves(&site, &[(ours, "/tmp/hadoop-ann,/etc/krb5.keytab"), ("dfs.dirs", value)]);
}

fn seeded() -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases: 128, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn written_pairs_read_back(
        pairs in prop::collection::btree_map("[a-c<&é][a-c.\"]{0,6}", "[ a-c<>&'\"\\]$é集\t\r\n{}]{0,12}", 0..6),
    ) {
        let site = yarn_site(to_xml(&pairs));
        let read: BTreeMap<_, _> = site.pairs().map(|(k, v)| (k.to_owned(), v.to_owned())).collect();
        prop_assert_eq!(read, pairs);
    }

    #[test]
    fn a_damaged_file_loads_or_is_refused_with_a_line(
        edits in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>(), any::<bool>()), 1..4),
    ) {
        let body = property("a", "${b}é&e;<![CDATA[x]]>") + "<!-- c --><property name='b' value='1'/>";
        let start = "<?xml version='1.0' encoding='UTF-8'?>\n<!DOCTYPE c [<!ENTITY e 'v'>]>";
        let mut bytes = (start.to_owned() + &wrapped(&body)).into_bytes();
        for (place, byte, removes) in edits {
            let place = place.index(bytes.len());
            bytes.splice(place..=place, (!removes).then_some(byte));
        }
        let site = yarn_site(bytes);
        for error in site.read(|_| ()).problems.iter().filter(|problem| problem.is_error()) {
            prop_assert!(error.line.is_some() && site.pairs().next().is_none(), "{error}");
        }
    }
}
