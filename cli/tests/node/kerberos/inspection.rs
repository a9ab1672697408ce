//! What `spinnery check --node` says of keytabs, logins and certificates.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use spinnery_testbed::{cannot_run, set_mode};
use spinnery_tls::testing::TestStores;

use super::realm::{NODE, Realm, in_realm};
use crate::rig::{Site, assert_has};

/// The findings about security, one a line: the status, the subject, the text and the remedy.
fn findings(site: &Site) -> String {
    findings_of(Site::command(), site)
}

fn findings_of(command: Command, site: &Site) -> String {
    site.write();
    let mut command = in_realm(command, site);
    command.args(["check", "--node", "--json", "--config"]).arg(site.scratch.path());
    let report: Value = serde_json::from_slice(&command.output().unwrap().stdout).unwrap();
    let subjects = ["keytab", "login", "names", "clock", "tls"];
    let host = report["host"].as_array().unwrap().iter();
    let about_security =
        host.filter(|finding| subjects.iter().any(|subject| finding["subject"] == *subject));
    let line = |finding: &Value| {
        let parts = ["status", "subject", "found", "remedy"];
        parts.map(|part| finding[part].as_str().unwrap_or_default()).join(" ") + "\n"
    };
    about_security.map(line).collect()
}

fn site(realm: &Realm) -> Site {
    realm.configure(Site::default()).set("yarn.resourcemanager.hostname", "localhost")
}

#[test]
fn a_sound_host_passes_for_each_daemon_that_has_a_keytab() {
    let Some(realm) = Realm::enter() else { return };
    let keytab = realm.kdc.add_principal("rm/localhost").unwrap();
    let site = site(&realm).set("yarn.http.policy", "HTTPS_ONLY");
    let site = site.set(".webapp.https.address", "127.0.0.1:0");
    let stores = TestStores::write(site.scratch.path()).unwrap();
    set_mode(&stores.keystore.store.path, 0o600);
    assert!(!findings(&site).contains("the ResourceManager can log in"));

    let found = findings(&site.set("yarn.resourcemanager.keytab", keytab.display()));
    assert!(found.lines().all(|line| line.starts_with("ok ")), "{found}");
    assert_has(&found, &format!("the NodeManager can log in as {NODE}, which is the user nm"));
    assert_has(&found, "the ResourceManager can log in as rm/localhost");
    assert_has(&found, "localhost resolves to 127.0.0.1, and back");
    assert_has(&found, "ok clock");
    assert_has(&found, "is valid until");
}

#[test]
fn each_fault_comes_with_its_remedy() {
    let Some(mut realm) = Realm::enter() else { return };
    let site = site(&realm).set("yarn.http.policy", "HTTPS_ONLY");
    let site = site.set(".webapp.https.address", "127.0.0.1:0");
    set_mode(&site.path("nm.keytab"), 0o644);
    let found = findings(&site);
    assert_has(&found, "error keytab anyone can read");
    assert_has(&found, "not found in Kerberos database create that principal");
    assert_has(&found, "correct ssl-server.xml");

    realm.kdc.rotate_keys(NODE).unwrap();
    assert_has(&findings(&site), "the keytab's keys are not the KDC's");
    realm.kdc.stop();
    assert_has(&findings(&site), "see that the KDC runs");
    assert_has(&findings(&site.set(".principal", "other/_HOST")), "`klist -k`");
}

#[test]
fn the_clock_is_compared_with_the_kdcs() {
    let Some(realm) = Realm::enter() else { return };
    let below_usr_lib = fs::read_dir("/usr/lib").unwrap().flatten().map(|entry| entry.path());
    let mut places = below_usr_lib
        .chain([PathBuf::from("/usr/lib64")])
        .map(|directory| directory.join("faketime/libfaketimeMT.so.1"));
    let Some(library) = places.find(|library| library.exists()) else {
        return cannot_run("it needs libfaketime");
    };
    let site = site(&realm);
    for (offset, status, direction) in
        [("+100", "warning", "ahead of"), ("-1000", "error", "behind")]
    {
        let mut command = Site::command();
        command.env("LD_PRELOAD", &library).env("FAKETIME", offset).env("DONT_FAKE_MONOTONIC", "1");
        let found = findings_of(command, &site);
        assert_has(&found, &format!("{status} clock it is "));
        assert_has(&found, &format!("s {direction} the KDC's"));
    }
}
