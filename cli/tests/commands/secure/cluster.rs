//! The commands work with a ticket, as a proxy user, and with a delegation token.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::Value;
use spinnery_conf::to_xml;

use super::site::{SecureSite, assert_refused, stdout_of, unused_address};
use crate::cluster::ChildGuard;
use crate::support::CommandOutput;

/// Starts a job that prints `hello` and stays, and returns it with its application's id.
fn start_job(
    site: &SecureSite,
    caller: impl Fn(&mut Command) -> &mut Command,
) -> (ChildGuard, String) {
    let mut run = site.command("alice", ["run", "sh", "-c", "echo hello; exec sleep 300"]);
    let mut job = ChildGuard::spawn(caller(&mut run).stdout(Stdio::piped()));
    let first_line = BufReader::new(job.child.stdout.take().unwrap()).lines().next();
    assert_eq!(first_line.unwrap().unwrap(), "hello");
    let listing = stdout_of(caller(&mut site.command("alice", ["application", "-list"])));
    let id = listing.split_whitespace().find(|word| word.starts_with("application_"));
    (job, id.unwrap().to_owned())
}

fn uptime_is_shown(top: &mut Command) -> bool {
    let snapshot: Value = serde_json::from_str(&stdout_of(top)).unwrap();
    snapshot["startedOn"].is_i64()
}

#[test]
fn every_command_works_from_a_ticket_cache() {
    let site = SecureSite::new();
    let _resource_manager = site.start_resource_manager();
    let _node = site.start_node_manager("alice");
    // Under Kerberos this variable must not count.
    let (_job, id) = start_job(&site, |command| command.env("HADOOP_USER_NAME", "boss"));

    assert!(stdout_of(&mut site.command("alice", ["why", &id])).contains("user alice,"));
    assert!(stdout_of(&mut site.command("alice", ["policy"])).starts_with("No queue has"));
    assert!(
        stdout_of(&mut site.command("alice", ["queue", "-status", "default"])).contains("RUNNING")
    );
    assert!(uptime_is_shown(&mut site.command("alice", ["top", "--json"])));
    assert_eq!(stdout_of(&mut site.command("alice", ["rmadmin", "-getGroups"])), "alice : staff\n");
    let logs = ["logs", "-applicationId", &id, "-log_files", "stdout"];
    assert!(stdout_of(&mut site.command("alice", logs)).contains("\nhello\n"));

    let others = CommandOutput::of(&mut site.command("bob", logs));
    assert!(others.code == Some(255) && !others.stdout.contains("hello"), "{others:?}");
    assert_refused(&mut site.command("bob", ["application", "-kill", &id]), "bob");
    stdout_of(&mut site.command("alice", ["application", "-kill", &id]));
}

#[test]
fn a_proxy_user_acts_only_for_those_whom_it_may() {
    let site = SecureSite::new();
    let _resource_manager = site.start_resource_manager();
    let _node = site.start_node_manager("oozie");
    let cache = site.ticket_cache("oozie");
    let (_job, id) = start_job(&site, |command| {
        command.env("KRB5CCNAME", &cache).env("HADOOP_PROXY_USER", "alice")
    });

    let mut why = site.command("oozie", ["why", &id]);
    assert!(stdout_of(why.env("HADOOP_PROXY_USER", "alice")).contains("user alice,"));
    assert_refused(why.env("HADOOP_PROXY_USER", "bob"), "not allowed to impersonate bob");
    let mut logs = site.command("oozie", ["logs", "-applicationId", &id]);
    assert!(!CommandOutput::of(&mut logs).stdout.contains("hello"));
    assert!(stdout_of(logs.env("HADOOP_PROXY_USER", "alice")).contains("\nhello\n"));
}

#[test]
fn an_administrator_reloads_the_service_policy() {
    let site = SecureSite::new();
    site.add_user("boss");
    let _resource_manager = site.start_resource_manager();
    let mut list = site.command("alice", ["application", "-list"]);
    site.write("hadoop-policy.xml", to_xml([("security.applicationclient.protocol.acl", "boss")]));
    assert_refused(&mut site.command("alice", ["rmadmin", "-refreshServiceAcl"]), "alice");
    stdout_of(&mut list);
    stdout_of(&mut site.command("boss", ["rmadmin", "-refreshServiceAcl"]));
    assert_refused(&mut list, "not authorized");

    // The systemd unit reloads the queues in this way.
    let mut reload = site.command("nobody", ["rmadmin", "-refreshQueues"]);
    reload.env("KRB5CCNAME", "MEMORY:").env("KRB5_CLIENT_KTNAME", site.realm.path("rm.keytab"));
    stdout_of(&mut reload);
}

#[test]
fn each_member_of_an_ha_group_has_the_principal_of_its_own_host() {
    let mut site = SecureSite::new();
    site.add_user("boss");
    let keytab = site.realm.kdc.add_principal("rm/127.0.0.1").unwrap();
    site.set([
        ("yarn.resourcemanager.principal", "rm/127.0.0.1@EXAMPLE.COM"),
        ("yarn.resourcemanager.keytab", keytab.to_str().unwrap()),
    ]);
    let _resource_manager = site.start_resource_manager();
    // The first member is down, and the second is the daemon above.
    let address = site.key("yarn.resourcemanager.admin.address");
    let unused = unused_address().port();
    site.set([
        ("yarn.resourcemanager.principal", "rm/_HOST@EXAMPLE.COM"),
        ("yarn.resourcemanager.ha.enabled", "true"),
        ("yarn.resourcemanager.ha.rm-ids", "rm1,rm2"),
        ("yarn.resourcemanager.hostname.rm1", "localhost"),
        ("yarn.resourcemanager.hostname.rm2", "127.0.0.1"),
        ("yarn.resourcemanager.admin.address.rm1", &format!("localhost:{unused}")),
        ("yarn.resourcemanager.admin.address.rm2", &address.replace("localhost", "127.0.0.1")),
    ]);
    let groups = ["rmadmin", "-getGroups", "alice"];
    assert_eq!(stdout_of(&mut site.command("boss", groups)), "alice : staff\n");
    site.set([("yarn.resourcemanager.admin.address.rm2", &address)]);
    assert_refused(&mut site.command("boss", groups), "Server has invalid Kerberos principal");
}
