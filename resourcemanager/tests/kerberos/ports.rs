//! Who gets in at which port.

use std::sync::{Arc, Mutex};

use spinnery_protocol::rpc::{CallError, Client, KerberosLogin, Login};
use spinnery_protocol::{ExceptionClass, field, wire};
use spinnery_records::NodeId;
use spinnery_resourcemanager::ResourceManager;
use spinnery_security::sasl::{Protection, Protections};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::cluster::*;

pub async fn ping(client: &mut Client) -> Result<(), CallError> {
    client.call(&wire::GetClusterMetricsRequest::new()).await.map(drop)
}

/// Sends an HTTP request that closes its connection, and returns the whole response.
async fn exchange(address: &str, request: &str) -> String {
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).await.unwrap();
    response
}

async fn register(tracker: &mut Client) -> Result<(), CallError> {
    let request = wire::RegisterNodeManagerRequest {
        node_id: field(&NodeId::new("localhost", 1)),
        resource: gigabyte(),
        ..Default::default()
    };
    assert!(tracker.call(&request).await?.nm_token_master_key.is_some());
    Ok(())
}

pub async fn a_start_without_an_identity_says_how_to_mend_it(realm: &Realm) {
    for (key, value, remedy) in [
        ("yarn.resourcemanager.principal", "", "set yarn.resourcemanager.principal"),
        ("yarn.resourcemanager.principal", "rm", "the form service/host@REALM"),
        ("yarn.resourcemanager.principal", "other/_HOST", "as other/localhost@EXAMPLE.COM"),
        ("yarn.resourcemanager.keytab", "/nonexistent", "yarn.resourcemanager.keytab must be"),
        ("yarn.nodemanager.principal", "", "set yarn.nodemanager.principal"),
        ("hadoop.security.auth_to_local", "RULE:[1:$1]", "maps to no user"),
    ] {
        assert_refused(realm.try_start(&[(key, value)]).await.map(drop), remedy);
    }
}

pub async fn each_port_wants_a_ticket_and_privacy_and_audits_refusals(realm: &Realm) {
    let manager = realm.start(&[]).await;
    let addresses = manager.addresses();
    for (port, address, offers) in [
        ("client", &addresses.client, "[TOKEN, KERBEROS]"),
        ("scheduler", &addresses.scheduler, "[TOKEN]"),
        ("tracker", &addresses.tracker, "[KERBEROS]"),
        ("admin", &addresses.admin, "[KERBEROS]"),
    ] {
        assert_refused(ping(&mut Client::new(address, Login::User("yarn".into()))).await, offers);
        assert_audited(&[&format!("subject={port:?}"), "outcome=refused", offers]).await;
    }
    let protections = Protections::only(Protection::Integrity);
    let mut weak =
        client_with(&addresses.client, KerberosLogin { protections, ..realm.login("ann") });
    assert_refused(ping(&mut weak).await, "No common protection");
    assert_audited(&["user=\"ann\"", "outcome=refused", "after its ticket was accepted"]).await;
}

pub async fn principals_are_mapped_to_users_and_proxy_users_are_checked(realm: &Realm) {
    let manager = realm.start(&[]).await;
    let address = &manager.addresses().client;
    assert_eq!(user_of(&mut realm.client(address, "nm/localhost")).await, "yarn");
    assert_eq!(user_of(&mut realm.proxy_client(address, "oozie", "ann@EXAMPLE.COM")).await, "ann");
    let denial = "User: oozie@EXAMPLE.COM is not allowed to impersonate bob";
    assert_refused(ping(&mut realm.proxy_client(address, "oozie", "bob")).await, denial);
    assert_audited(&[r#"user="oozie""#, r#"operation="impersonate" subject="bob""#, denial]).await;
    assert_eq!(count_audited(&[denial]), 1);
    assert_refused(ping(&mut realm.client(address, "unmapped/host")).await, "No rules applied");
    assert_audited(&[
        "user=\"unmapped/host@",
        "outcome=refused",
        "No rules applied to unmapped/host",
    ])
    .await;

    // The daemon's principal is an administrator, also after the list has been read again.
    let refresh = wire::RefreshAdminAclsRequest::new();
    let mut daemon = realm.client(&manager.addresses().admin, "rm/localhost");
    daemon.call(&refresh).await.unwrap();
    daemon.call(&refresh).await.unwrap();
    let mut ann = realm.client(&manager.addresses().admin, "ann");
    assert_refused(ann.call(&refresh).await, "doesn't have permission");
}

pub async fn only_a_nodemanager_on_its_own_host_registers(realm: &Realm) {
    let manager = realm.start(&[("hadoop.proxyuser.yarn.users", "*")]).await;
    let address = &manager.addresses().tracker;
    register(&mut realm.client(address, "nm/localhost")).await.unwrap();
    for principal in ["ann", "rm/localhost", "nm/elsewhere"] {
        assert_refused(
            register(&mut realm.client(address, principal)).await,
            "only accessible by nm/",
        );
        assert_audited(&["subject=\"tracker\"", &format!("User {principal}@")]).await;
    }
    let mut proxied = realm.proxy_client(address, "nm/localhost", "ann");
    assert_refused(register(&mut proxied).await, "in its own name");
}

pub async fn a_refreshed_policy_shuts_out_open_connections(realm: &Realm) {
    let enabled = ("hadoop.security.authorization", "true");
    let site =
        Arc::new(Mutex::new(realm.site(&[enabled, ("security.ha.service.protocol.acl", "ann")])));
    let source = Arc::clone(&site);
    let manager = ResourceManager::start(move || source.lock().unwrap().clone()).await.unwrap();
    let addresses = manager.addresses();
    let mut ann = realm.client(&addresses.client, "ann");
    let mut node = realm.client(&addresses.tracker, "nm/localhost");
    ping(&mut ann).await.unwrap();
    register(&mut node).await.unwrap();

    *site.lock().unwrap() = realm.site(&[
        enabled,
        ("security.ha.service.protocol.acl", "ann"),
        ("security.applicationclient.protocol.acl.blocked", "ann"),
        ("security.resourcetracker.protocol.hosts.blocked", "localhost"),
    ]);
    let mut admin = realm.client(&addresses.admin, "rm/localhost");
    admin.call(&wire::RefreshServiceAclsRequest::new()).await.unwrap();
    assert_refused(ping(&mut ann).await, "User ann is not authorized for protocol");
    assert_audited(&[r#"user="ann""#, "User ann is not authorized for protocol"]).await;
    ping(&mut realm.client(&addresses.client, "bob")).await.unwrap();
    assert_refused(register(&mut node).await, "Host 127.0.0.1 is not authorized for protocol");
    // This connection was opened for the other protocol of the admin port.
    let status = admin.call(&wire::GetServiceStatusRequest::new()).await;
    assert_refused(status, "security.ha.service.protocol.acl");
}

pub async fn a_block_by_group_holds_while_the_directory_is_down(realm: &Realm) {
    let url = format!("ldap://{}", compat_tests::free_addresses(1).unwrap()[0]);
    let manager = realm
        .start(&[
            ("hadoop.security.authorization", "true"),
            ("hadoop.security.group.mapping", "org.apache.hadoop.security.LdapGroupsMapping"),
            ("hadoop.security.group.mapping.ldap.url", &url),
            ("hadoop.user.group.static.mapping.overrides", "bob=staff"),
            ("security.applicationclient.protocol.acl.blocked", " guests"),
            ("security.resourcetracker.protocol.acl", " hadoop"),
        ])
        .await;
    let addresses = manager.addresses();
    let client = ping(&mut realm.client(&addresses.client, "ann")).await;
    let node = register(&mut realm.client(&addresses.tracker, "nm/localhost")).await;
    for outcome in [client, node] {
        let Err(CallError::Refused(exception)) = outcome else { panic!("{outcome:?}") };
        assert!(exception.message.contains("cannot be looked up"), "{}", exception.message);
        assert_eq!(exception.class, ExceptionClass::RETRIABLE);
    }
    ping(&mut realm.client(&addresses.client, "bob")).await.unwrap();
    // No group matters to this protocol.
    let mut admin = realm.client(&addresses.admin, "rm/localhost");
    admin.call(&wire::RefreshServiceAclsRequest::new()).await.unwrap();
}

pub async fn a_claimed_name_changes_nothing_over_rest(realm: &Realm) {
    let manager = realm.start(&[("yarn.acl.enable", "false")]).await;
    let mut ann = realm.client(&manager.addresses().client, "ann");
    let id = submit_unmanaged(&mut ann).await;
    let address = manager.addresses().web.to_string();
    for query in ["", "?user.name=ann"] {
        let body = r#"{"state": "KILLED"}"#;
        let request = format!(
            "PUT /ws/v1/cluster/apps/{id}/state{query} HTTP/1.1\r\nHost: {address}\r\n\
             Connection: close\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let response = exchange(&address, &request).await;
        assert!(response.starts_with("HTTP/1.1 403"), "{response}");
    }
    assert_eq!(
        report(&mut ann, id).await.yarn_application_state(),
        wire::YarnApplicationState::ACCEPTED
    );
}

pub async fn it_starts_and_serves_while_the_kdc_is_down(realm: &mut Realm) {
    realm.kdc.stop();
    let manager = realm.start(&[]).await;
    // These have their service tickets from the earlier steps.
    register(&mut realm.client(&manager.addresses().tracker, "nm/localhost")).await.unwrap();
    assert_eq!(user_of(&mut realm.client(&manager.addresses().client, "ann")).await, "ann");

    let web = manager.addresses().web.to_string();
    let shows = async |sample: &str| {
        exchange(&web, "GET /prom HTTP/1.0\r\n\r\n").await.lines().any(|line| line == sample)
    };
    wait_until("the login fails", async || shows("spinnery_kerberos_logins_failing 1").await).await;
    assert!(!shows("spinnery_kerberos_login_failures_total 0").await);
    realm.kdc.resume().unwrap();
    wait_until("it succeeds", async || shows("spinnery_kerberos_logins_failing 0").await).await;
}
