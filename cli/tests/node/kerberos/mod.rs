//! A NodeManager under a real KDC. It meets Apache's ResourceManager and a real secure HDFS in the
//! `secure/*` compatibility suites.

mod inspection;
mod job_tokens;
mod realm;

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use spinnery_protocol::rpc::{Client, Login};
use spinnery_protocol::security::NmToken;
use spinnery_protocol::{ExceptionClass, wire};
use spinnery_security::sasl::Protections;

use self::realm::{ALLOW_DEFAULT_EXECUTOR, NODE, Realm, in_realm, restart_command};
use crate::aggregation::logged;
use crate::rig::{ATTEMPT, Host, Job, Rig, Site, assert_has, refusal};

#[tokio::test]
async fn a_node_logs_in_and_its_port_requires_the_sites_protection() {
    let Some(realm) = Realm::enter() else { return };
    let site = Site::default().set(".env-whitelist", "PATH,KRB5_CONFIG,KRB5CCNAME");
    let rig = realm.start(site.set(".admin-env", "CACHE=$KRB5CCNAME")).await;
    assert_eq!(rig.manager.state().principals, [NODE]);
    let script = "echo \"[$CACHE]\"; cat /proc/{$$,$PPID}/environ | grep -ac KRB5[_C][C]; true";
    assert_eq!(rig.output_of(&Job::script(script)).await, "[]\n0\n");

    let token = NmToken { attempt: ATTEMPT, node: rig.node(), user: rig.user.into() };
    let token = token.sign(&rig.manager.state().node_key);
    for login in [Login::Token(token, Protections::default()), Login::User("alice".into())] {
        let mut client = Client::new(rig.node(), login);
        refusal(client.call(&wire::StopContainersRequest::default()).await.unwrap_err());
    }
    logged(&rig, "outcome=refused cause=\"SIMPLE authentication is not enabled").await;
    assert_has(&logged(&rig, "accepts none of the protections").await, "outcome=refused");
}

#[tokio::test]
async fn a_node_refuses_to_start_without_a_usable_login_and_says_what_to_do() {
    let Some(realm) = Realm::enter() else { return };
    let cases = [
        (".principal", "", "such as nm/_HOST@EXAMPLE.COM"),
        (
            ".principal",
            "other/_HOST@EXAMPLE.COM",
            "other/localhost@EXAMPLE.COM with `kadmin ktadd`",
        ),
        (".keytab", "/nonexistent", "correct its path"),
        ("yarn.resourcemanager.principal", "", "such as rm/_HOST@EXAMPLE.COM"),
        ("hadoop.security.auth_to_local", "RULE:[1:$1]", "add a rule"),
        (ALLOW_DEFAULT_EXECUTOR, "false", "could read its keytab"),
    ];
    for (key, value, remedy) in cases {
        let site = realm.configure(Site::default()).set(key, value);
        let command = in_realm(Site::command(), &site);
        assert_has(&site.failure(command).await, remedy);
    }
}

#[tokio::test]
async fn a_node_does_not_register_with_a_server_of_another_principal() {
    let Some(realm) = Realm::enter() else { return };
    let mut rig = realm.start(Site::default()).await;
    realm.kdc.add_principal("real/localhost").unwrap();
    rig.kill().await;
    rig.daemon.site.change("yarn.resourcemanager.principal", "real/_HOST@EXAMPLE.COM");
    rig.respawn(restart_command(&rig));
    logged(&rig, "Server has invalid Kerberos principal: rm/localhost").await;
    assert_eq!(rig.manager.state().registrations.len(), 1);
}

/// Restarts the node under a running container while `outage` lasts, which is longer than the node
/// would wait for a ResourceManager.
async fn outlast(mut realm: Realm, outage: fn(&mut Realm), recovery: fn(&mut Realm)) {
    let site = Site::default().set("yarn.resourcemanager.connect.max-wait.ms", 100);
    let mut rig: Rig = realm.start(site).await;
    outage(&mut realm);
    let id = rig.start_ready(&Job::script(&format!("echo ready; {}", rig.gate("end")))).await;
    rig.next_heartbeat().await;

    rig.kill().await;
    rig.respawn(restart_command(&rig));
    logged(&rig, "waiting for the ResourceManager").await;
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    recovery(&mut realm);
    rig.await_registration(2).await;
    rig.open_gate("end");
    assert_eq!(rig.ended(id).await.exit_status.0, 0);
}

#[tokio::test]
async fn containers_outlast_a_restart_while_the_kdc_is_down() {
    let Some(realm) = Realm::enter() else { return };
    outlast(realm, |realm| realm.kdc.stop(), |realm| realm.kdc.resume().unwrap()).await;
}

#[tokio::test]
async fn containers_outlast_a_restart_while_the_kdc_is_frozen() {
    fn signal(realm: &Realm, signal: Signal) {
        let pid = Pid::from_raw(realm.kdc.process_id().unwrap().cast_signed()).unwrap();
        kill_process(pid, signal).unwrap();
    }
    let Some(realm) = Realm::enter() else { return };
    outlast(realm, |realm| signal(realm, Signal::STOP), |realm| signal(realm, Signal::CONT)).await;
}

#[tokio::test]
async fn containers_run_as_their_submitters_and_cannot_read_the_keytab() {
    let Some(realm) = Realm::enter() else { return };
    let Some(host) = Host::without_cgroups() else { return };
    let site = realm.with_resource_manager(realm.configure(host.site()));
    let site = site.unset(ALLOW_DEFAULT_EXECUTOR);
    let site = site.set(".linux-container-executor.nonsecure-mode.user-pattern", "nobody");
    host.bed.nodemanager.own(site.path("nm.keytab"));
    let command = in_realm(host.command(), &site);
    let mut rig = site.start_with(command).await;
    rig.user = host.bed.other_user.name;
    let script = format!("id -un; cat {} || echo closed", rig.path("nm.keytab").display());
    assert_eq!(rig.output_of(&Job::script(&script)).await, format!("{}\nclosed\n", rig.user));
}

#[tokio::test]
async fn the_service_policy_applies_to_the_port_for_containers() {
    let rules = [
        ("acl", "yarn", "denied by configured ACL"),
        ("hosts.blocked", "localhost", "Host 127.0.0.1"),
    ];
    for (ending, value, cause) in rules {
        let site = Site::default().set("hadoop.security.authorization", true);
        let name = format!("security.containermanagement.protocol.{ending}");
        let policy = format!(
            "<configuration><property><name>{name}</name>\
             <value>{value}</value></property></configuration>"
        );
        fs::write(site.path("hadoop-policy.xml"), policy).unwrap();
        let rig = site.start().await;
        let refused = rig.call(&wire::StopContainersRequest::default()).await.unwrap_err();
        assert_eq!(refused.class, ExceptionClass::AUTHORIZATION);
        assert_has(&logged(&rig, "outcome=refused").await, cause);
    }
    let site = Site::default().set("hadoop.security.authorization", true);
    let rig = site.set("security.containermanagement.protocol.acl", ATTEMPT).start().await;
    rig.call(&wire::StopContainersRequest::default()).await.unwrap();
}
