//! Group mapping against OpenLDAP's slapd, from Debian's packages.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::{fs, thread};

use compat_tests::slapd::{self, PASSWORD};
use spinnery_conf::{GroupSettings, InvalidConfiguration, Site};
use spinnery_groups::GroupMapping;
use spinnery_tls::testing::TestStores;
use tempfile::TempDir;

const MAPPING: &str = "hadoop.security.group.mapping";
const ANALYSTS: &str = "Analysts (EU)";

/// A server with directory.ldif, which only `cn=reader` may read.
struct Slapd {
    server: slapd::Slapd,
    directory: TempDir,
    stores: TestStores,
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Slapd {
    fn start() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let stores = TestStores::write(directory.path()).unwrap();
        let identity = stores.keystore.identity_as_pem().unwrap();
        let pem = directory.path().join("identity.pem");
        fs::write(&pem, identity.chain + identity.key.expose()).unwrap();
        let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/directory.ldif");
        let server = slapd::Slapd::start(directory.path(), &entries, Some(&pem)).unwrap();
        Slapd { server, directory, stores }
    }

    /// Keys are named without the common prefix. The empty name is the mapping's class.
    fn try_mapping(&self, keys: &[(&str, &str)]) -> Result<GroupMapping, InvalidConfiguration> {
        let untidy_filters = [
            (".ldap.search.filter.user", "(&\n  (objectClass=account)\n  (uid={0})\n)"),
            (".ldap.search.filter.group", "objectClass=groupOfNames"),
        ];
        let mut pairs = self.server.group_mapping();
        for (key, value) in untidy_filters.iter().chain(keys) {
            pairs.insert(format!("{MAPPING}{key}"), value.to_string());
        }
        let settings = Site::from_pairs(pairs).read(GroupSettings::read).accept()?;
        assert!(!format!("{settings:?}").contains("secret"));
        Ok(GroupMapping::new(&settings))
    }

    fn groups(&self, user: &str, keys: &[(&str, &str)]) -> Vec<String> {
        let found = self.try_mapping(keys).unwrap().look_up(user);
        assert_eq!(found.is_complete, !found.names.is_empty());
        found.names
    }
}

#[test]
fn groups_are_found_in_each_of_hadoops_ways() {
    let slapd = Slapd::start();
    assert_eq!(slapd.groups("ann", &[]), [ANALYSTS]);
    assert!(slapd.groups("nobody", &[]).is_empty());

    let levels = ".ldap.search.group.hierarchy.levels";
    assert_eq!(slapd.groups("ann", &[(levels, "1")]), [ANALYSTS, "staff"]);
    // The groups form a cycle.
    assert_eq!(slapd.groups("ann", &[(levels, "2000000000")]), [ANALYSTS, "staff", "everyone"]);

    let member_of = (".ldap.search.attr.memberof", "seealso");
    assert_eq!(slapd.groups("ann", &[member_of]), ["R,D (listed)"]);
    assert_eq!(slapd.groups("b*(ob)", &[member_of]), ["staff"]);

    let posix = [
        (".ldap.search.filter.user", "(&(objectClass=posixAccount)(uid={0}))"),
        (".ldap.search.filter.group", "(objectClass=posixGroup)"),
        (".ldap.search.attr.member", "memberUid"),
        (".ldap.posix.attr.uid.name", "uid"),
    ];
    assert_eq!(slapd.groups("ann", &posix), ["users", "wheel"]);

    let custom = [
        (".ldap.search.filter.group", "(|(member={0})(memberUid={1}))"),
        (".ldap.group.search.filter.pattern", "userDN,uid"),
    ];
    assert_eq!(slapd.groups("ann", &custom), [ANALYSTS, "wheel"]);

    let rule_based = ("", "org.apache.hadoop.security.RuleBasedLdapGroupsMapping");
    assert_eq!(
        slapd.groups("ann", &[rule_based, (".ldap.conversion.rule", "to_lower")]),
        ["analysts (eu)"]
    );

    let with_root = format!("{}/dc=example", slapd.server.url);
    assert_eq!(slapd.groups("ann", &[(".ldap.url", &with_root), (".ldap.base", "")]), [ANALYSTS]);
}

#[test]
fn a_name_is_matched_literally() {
    let slapd = Slapd::start();
    assert_eq!(slapd.groups("b*(ob)", &[]), ["staff"]);
    for name in ["*", "a*", "ann)(uid=*", "ann\\", "{0}", ""] {
        assert!(slapd.groups(name, &[]).is_empty(), "{name}");
    }
}

#[test]
fn a_lookup_passes_servers_that_are_down_or_silent_and_remembers_the_good_one() {
    let slapd = Slapd::start();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let urls = format!(
        "ldap://127.0.0.1:{},ldap://{},{}",
        free_port(),
        silent.local_addr().unwrap(),
        slapd.server.url
    );
    let keys = [
        (".ldap.url", urls.as_str()),
        (".ldap.read.timeout.ms", "2000"),
        (".ldap.num.attempts.before.failover", "1"),
        (".ldap.num.attempts", "1"),
    ];
    let mapping = slapd.try_mapping(&keys).unwrap();
    assert_eq!(mapping.look_up("ann").names, [ANALYSTS]);
    assert_eq!(mapping.look_up("ann").names, [ANALYSTS]);
    silent.set_nonblocking(true).unwrap();
    assert_eq!(silent.incoming().map_while(Result::ok).count(), 1);
}

#[test]
fn a_malformed_reply_fails_only_the_server_that_sent_it() {
    let slapd = Slapd::start();
    // A bind response without its fields, and a message without an id.
    for reply in [&[0x30, 5, 2, 1, 1, 0x61, 0][..], &[0x30, 0]] {
        let broken = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("ldap://{}", broken.local_addr().unwrap());
        let server = thread::spawn(move || {
            for mut client in broken.incoming().take(2).map(Result::unwrap) {
                assert_ne!(client.read(&mut [0; 1024]).unwrap(), 0);
                client.write_all(reply).unwrap();
                client.read_to_end(&mut Vec::new()).unwrap();
            }
        });
        let look_up = |urls: &str| {
            let keys = [
                (".ldap.url", urls),
                (".ldap.num.attempts.before.failover", "1"),
                (".ldap.num.attempts", "1"),
            ];
            slapd.try_mapping(&keys).unwrap().look_up("ann")
        };
        assert!(look_up(&url).has_failed);
        let found = look_up(&format!("{url},{}", slapd.server.url));
        assert!(found.names == [ANALYSTS] && !found.has_failed);
        server.join().unwrap();
    }
    assert!(!slapd.try_mapping(&[]).unwrap().look_up("nobody").has_failed);
}

#[test]
fn a_refused_bind_user_gives_way_to_the_next() {
    let slapd = Slapd::start();
    assert!(slapd.groups("ann", &[(".ldap.bind.password", "wrong")]).is_empty());
    assert!(slapd.groups("ann", &[(".ldap.bind.user", "")]).is_empty());
    let file = slapd.directory.path().join("password");
    fs::write(&file, format!("{PASSWORD}\r\n")).unwrap();
    let keys = [
        (".ldap.bind.users", "old,new"),
        (".ldap.bind.users.old.bind.user", "cn=reader,dc=example"),
        (".ldap.bind.users.old.bind.password", "wrong"),
        (".ldap.bind.users.new.bind.user", "cn=reader,dc=example"),
        (".ldap.bind.users.new.bind.password.file", file.to_str().unwrap()),
    ];
    assert_eq!(slapd.groups("ann", &keys), [ANALYSTS]);
}

#[test]
fn tls_needs_a_server_that_the_truststore_trusts() {
    let slapd = Slapd::start();
    let groups = |url: &str, stores: &TestStores| {
        let truststore = (".ldap.ssl.truststore", stores.truststore.path.to_str().unwrap());
        slapd.groups("ann", &[(".ldap.url", url), (".ldap.ssl", "true"), truststore])
    };
    let url = format!("ldap://127.0.0.1:{}", slapd.server.tls_port.unwrap());
    assert_eq!(groups(&url, &slapd.stores), [ANALYSTS]);
    let elsewhere = tempfile::tempdir().unwrap();
    assert!(groups(&url, &TestStores::write(elsewhere.path()).unwrap()).is_empty());
    assert!(groups(&slapd.server.url, &slapd.stores).is_empty());
}

#[test]
fn a_composite_mapping_asks_its_providers_in_order() {
    let slapd = Slapd::start();
    let mut keys = vec![
        ("", "org.apache.hadoop.security.CompositeGroupsMapping"),
        (".providers", "host,direct,nested"),
        (".provider.host", "org.apache.hadoop.security.ShellBasedUnixGroupsMapping"),
        (".provider.direct", "org.apache.hadoop.security.LdapGroupsMapping"),
        (".provider.nested", "org.apache.hadoop.security.LdapGroupsMapping"),
        (".provider.nested.ldap.search.group.hierarchy.levels", "1"),
    ];
    assert_eq!(slapd.groups("b*(ob)", &keys), ["staff", "everyone"]);
    assert_eq!(slapd.groups("root", &keys)[0], "root");
    keys.push((".providers.combined", "false"));
    assert_eq!(slapd.groups("b*(ob)", &keys), ["staff"]);

    let mut refusal = |key, value| {
        keys.push((key, value));
        slapd.try_mapping(&keys).err().unwrap().to_string()
    };
    assert!(refusal(".provider.host", "com.example.Groups").contains("is not supported"));
    assert!(refusal(".provider.direct.ldap.url", "ldap:///").contains("direct.ldap.url"));
    assert!(refusal(".ldap.search.filter.user", "(uid=*)").contains("lacks {0}"));
    assert!(refusal(".ldap.search.filter.group", "(a=b").contains("parenthesis"));
}
