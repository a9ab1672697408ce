//! The ResourceManager's delegation tokens, and client-to-AM tokens.

use std::time::{Duration, SystemTime};

use spinnery_conf::ResourceManagerSettings;
use spinnery_protocol::rpc::{CallError, Client};
use spinnery_protocol::security::{MasterKey, RmDelegationToken};
use spinnery_protocol::{field, wire};
use spinnery_resourcemanager::store::Maintenance;

use crate::cluster::*;
use crate::ports::ping;

pub async fn get(client: &mut Client, renewer: &str) -> Result<wire::Token, CallError> {
    let request =
        wire::GetDelegationTokenRequest { renewer: Some(renewer.into()), ..Default::default() };
    Ok(client.call(&request).await?.token.unwrap())
}

async fn renew(client: &mut Client, token: &wire::Token) -> Result<u64, CallError> {
    let request =
        wire::RenewDelegationTokenRequest { token: field(token.clone()), ..Default::default() };
    Ok(client.call(&request).await?.new_expiry_time())
}

pub async fn cancel(client: &mut Client, token: &wire::Token) -> Result<(), CallError> {
    let request =
        wire::CancelDelegationTokenRequest { token: field(token.clone()), ..Default::default() };
    client.call(&request).await.map(drop)
}

fn identifier_of(token: &wire::Token) -> RmDelegationToken {
    RmDelegationToken::parse(token.identifier()).unwrap().0
}

pub async fn a_token_logs_in_as_its_owner_and_manages_no_tokens(realm: &Realm) {
    let manager = realm.start(&[]).await;
    let address = &manager.addresses().client;
    let token =
        get(&mut realm.proxy_client(address, "oozie", "ann"), "bob@EXAMPLE.COM").await.unwrap();
    let RmDelegationToken { owner, renewer, real_user, .. } = identifier_of(&token);
    assert_eq!([owner, renewer, real_user], ["ann", "bob", "oozie@EXAMPLE.COM"]);

    let mut holder = token_client(address, &token);
    assert_eq!(user_of(&mut holder).await, "ann");
    let needs_kerberos = "only with kerberos authentication";
    assert_refused(get(&mut holder, "ann").await, needs_kerberos);
    assert_refused(renew(&mut holder, &token).await, needs_kerberos);
    assert_refused(cancel(&mut holder, &token).await, needs_kerberos);
    assert_refused(ping(&mut token_client(&manager.addresses().admin, &token)).await, "no tokens");
    let mut forged = token.clone();
    forged.mut_password()[0] ^= 1;
    assert!(ping(&mut token_client(address, &forged)).await.is_err());

    assert_refused(renew(&mut realm.client(address, "ann"), &token).await, "non-matching renewer");
    assert_refused(cancel(&mut realm.client(address, "oozie"), &token).await, "not authorized");
    renew(&mut realm.client(address, "rm/localhost"), &token).await.unwrap();
    let mut bob = realm.client(address, "bob");
    renew(&mut bob, &token).await.unwrap();
    cancel(&mut bob, &token).await.unwrap();
    assert_audited(&["user=\"bob\"", "cancelDelegationToken", "token 1 of ann", "done"]).await;
    assert_refused(ping(&mut holder).await, "can't be found in cache");
    assert_refused(ping(&mut token_client(address, &token)).await, "can't be found in cache");
}

pub async fn tokens_outlast_a_restart_but_not_a_restore(realm: &Realm) {
    let directory = tempfile::tempdir().unwrap();
    let store = directory.path().join("store");
    let manager = realm.start_with_store(&store).await;
    let mut ann = realm.client(&manager.addresses().client, "ann");
    let kept = get(&mut ann, "ann").await.unwrap();
    let cancelled = get(&mut ann, "ann").await.unwrap();
    cancel(&mut ann, &cancelled).await.unwrap();
    stop(manager).await;

    let backup = directory.path().join("backup");
    let restored = directory.path().join("restored");
    let maintenance = |store| {
        let settings = ResourceManagerSettings::load(&realm.site(&store_keys(store))).settings;
        Maintenance::new(&settings.recovery, tokio::runtime::Handle::current()).unwrap()
    };
    maintenance(&store).backup(&backup, SystemTime::now().into()).unwrap();
    let outcome = maintenance(&restored).restore(&backup, SystemTime::now().into());
    assert_eq!(outcome.unwrap().report.damage, [""; 0]);

    for store in [&store, &restored] {
        let manager = realm.start_with_store(store).await;
        let address = &manager.addresses().client;
        if *store == restored {
            assert_refused(ping(&mut token_client(address, &kept)).await, "can't be found");
        } else {
            assert_eq!(user_of(&mut token_client(address, &kept)).await, "ann");
        }
        assert_refused(ping(&mut token_client(address, &cancelled)).await, "can't be found");
        let next = get(&mut realm.client(address, "ann"), "").await.unwrap();
        assert_eq!(identifier_of(&next).sequence_number, 3);
        stop(manager).await;
    }
}

pub async fn a_token_expires(realm: &Realm) {
    let manager =
        realm.start(&[("yarn.resourcemanager.delegation.token.renew-interval", "1")]).await;
    let address = &manager.addresses().client;
    let token = get(&mut realm.client(address, "ann"), "ann").await.unwrap();
    tokio::time::sleep(Duration::from_millis(10)).await;
    assert_refused(ping(&mut token_client(address, &token)).await, "is expired");
    assert_audited(&["outcome=refused", "is expired"]).await;
}

pub async fn an_am_keeps_the_key_of_its_clients_tokens_across_a_restart(realm: &Realm) {
    let store = tempfile::tempdir().unwrap();
    let manager = realm.start_with_store(store.path()).await;
    let mut ann = realm.client(&manager.addresses().client, "ann");
    let id = submit_unmanaged(&mut ann).await;
    let other = submit_unmanaged(&mut ann).await;
    let am_token = report(&mut ann, id).await.am_rm_token.unwrap();
    let mut am = token_client(&manager.addresses().scheduler, &am_token);
    let response = am.call(&wire::RegisterApplicationMasterRequest::new()).await.unwrap();
    let key = MasterKey::new(0, response.client_to_am_token_master_key());
    stop(manager).await;

    let manager = realm.start_with_store(store.path()).await;
    let mut ann = realm.client(&manager.addresses().client, "ann");
    let token = report(&mut ann, id).await.client_to_am_token.unwrap();
    assert!(key.signed(&token) && token.identifier().ends_with(b"ann@EXAMPLE.COM"));
    assert!(!key.signed(&report(&mut ann, other).await.client_to_am_token.unwrap()));
    let kill = wire::KillApplicationRequest { application_id: field(id), ..Default::default() };
    ann.call(&kill).await.unwrap();
    assert!(report(&mut ann, id).await.client_to_am_token.is_none());
}
