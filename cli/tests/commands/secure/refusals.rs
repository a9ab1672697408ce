//! A command that cannot authenticate says why in one line, and does not try again.

use std::time::Duration;

use super::site::{SecureSite, assert_refused};

/// With this, a command that retried would print a second line to say so.
const LONG_RETRIES: (&str, &str) = ("yarn.resourcemanager.connect.max-wait.ms", "20000");

fn assert_every_command_is_refused(site: &SecureSite, user: &str, expected: &str) {
    assert_refused(&mut site.command(user, ["application", "-list"]), expected);
    assert_refused(&mut site.command(user, ["rmadmin", "-refreshQueues"]), expected);
    assert_refused(&mut site.command(user, ["top", "-n", "1"]), expected);
    assert_refused(&mut site.command(user, ["why", "application_1_0001"]), expected);
    assert_refused(&mut site.command(user, ["run", "true"]), expected);
    assert_refused(&mut site.command(user, ["policy"]), expected);
}

#[test]
fn without_a_valid_ticket_no_server_is_called() {
    let mut site = SecureSite::new();
    site.set([LONG_RETRIES]);
    let keytab = site.realm.path("alice.keytab");
    site.realm.kdc.administer(&["modprinc", "-maxlife", "1s", "alice"]).unwrap();
    site.realm.kdc.kinit("alice", &keytab, &site.ticket_cache("alice")).unwrap();
    std::thread::sleep(Duration::from_secs(2));
    for (user, expected) in [("nobody", "run kinit"), ("alice", "expired")] {
        assert_every_command_is_refused(&site, user, expected);
        let logs = ["logs", "-applicationId", "application_1_0001"];
        assert_refused(&mut site.command(user, logs), expected);
    }
}

#[test]
fn a_ticket_that_the_kdc_cannot_give_is_not_asked_for_again() {
    let mut site = SecureSite::new();
    site.set([LONG_RETRIES]);
    let _resource_manager = site.start_resource_manager();
    site.realm.kdc.stop();
    assert_every_command_is_refused(&site, "alice", "Cannot contact any KDC");
}

#[test]
fn a_server_with_weaker_protection_or_another_certificate_is_refused() {
    let mut site = SecureSite::new();
    site.set([LONG_RETRIES, ("hadoop.rpc.protection", "integrity")]);
    let _resource_manager = site.start_resource_manager();
    site.set([("hadoop.rpc.protection", "privacy")]);
    assert_refused(&mut site.command("alice", ["node", "-list"]), "No common protection layer");

    let others = tempfile::tempdir().unwrap();
    spinnery_tls::testing::TestStores::write(others.path()).unwrap();
    site.write("ssl-client.xml", std::fs::read(others.path().join("ssl-client.xml")).unwrap());
    assert_refused(&mut site.command("alice", ["policy"]), "certificate");
}

#[test]
fn a_missing_krb5_conf_is_named() {
    let site = SecureSite::new();
    site.write("hadoop-env.sh", "export HADOOP_OPTS=-Djava.security.krb5.conf=/no/such.conf");
    assert_every_command_is_refused(&site, "nobody", "cannot read /no/such.conf");
    assert_refused(&mut site.command("nobody", ["resourcemanager"]), "cannot read /no/such.conf");
}

#[test]
fn a_local_cluster_does_not_start_on_a_secure_site() {
    let mut site = SecureSite::new();
    let directory = site.path("").display().to_string();
    let local = ["local", "--config", &directory, "--", "true"];
    assert_refused(&mut site.command("nobody", local), "asks for Kerberos");
    site.set([("hadoop.security.authentication", "simple")]);
    assert_refused(&mut site.command("nobody", local), "asks for HTTPS");
}
