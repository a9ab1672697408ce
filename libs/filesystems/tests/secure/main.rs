//! The client against Hadoop's own NameNodes, DataNodes and KMS, under a real KDC. It needs Java
//! and Maven, so it runs only with `--ignored`.
//!
//! The Kerberos library finds its realm through the environment, which a process has only once. So
//! this program has one test, which sets that before it starts any thread.

mod cluster;

use std::io::{self, ErrorKind, Write};
use std::net::TcpListener;
use std::path::Path;
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use compat_tests::hdfs::Topology;
use compat_tests::java::Java;
use compat_tests::kms;
use compat_tests::process::wait_for;
use compat_tests::realm::{Realm, Security};
use spinnery_filesystems::tokens::{HDFS_KIND, KMS_KIND, TokenIdentifier};
use spinnery_filesystems::{Caller, FileUrl, is_credential_failure};
use spinnery_protocol::security::Credentials;
use spinnery_protocol::wire::Token;

use self::cluster::{Cluster, content, job, read, round_trip, write};

const RPC_PROTECTION: &str = "hadoop.rpc.protection";
const TRANSFER_PROTECTION: &str = "dfs.data.transfer.protection";
const ALL_PROTECTIONS: &str = "privacy,integrity,authentication";
const PRINCIPAL: &str = "dfs.namenode.kerberos.principal";
const TRUSTED: &str = "spinnery.security.trusted-services";
const RENEWER: &str = "rm/localhost@EXAMPLE.COM";
const WHOLE: std::ops::Range<u64> = 0..u64::MAX;

#[test]
#[ignore = "needs Java and Maven"]
fn the_client_works_with_hadoops_secure_servers() {
    let mut directory = tempfile::tempdir().unwrap();
    directory.disable_cleanup(true);
    let root = directory.path();
    println!("If this fails, the servers' logs stay in {}", root.display());
    let mut realm =
        Realm::create(root, &Security { https: true, ..Default::default() }, None).unwrap();
    for (name, value) in realm.kdc.environment() {
        #[allow(unsafe_code)]
        // SAFETY: This is the only test of its program, and has started no thread.
        unsafe {
            std::env::set_var(name, value);
        }
    }
    let java = Java::prepare().unwrap();

    on_a_name_service_with_a_kms(&mut realm, &java, root);
    realm.security = Security::default();
    with_encrypted_transfer_and_failures(&mut realm, &java, &root.join("encrypted"));
    on_a_simple_cluster(&realm, &java, &root.join("simple"));
    directory.disable_cleanup(false);
}

fn on_a_name_service_with_a_kms(realm: &mut Realm, java: &Java, root: &Path) {
    realm.security.core_settings.insert(RPC_PROTECTION.into(), ALL_PROTECTIONS.into());
    realm.security.hdfs_settings.insert(TRANSFER_PROTECTION.into(), ALL_PROTECTIONS.into());
    let kms = kms::start(realm, root).unwrap();
    let cluster = Cluster::start(realm, java, Topology::Ha, root);

    each_protection_works_with_a_ticket_and_with_a_token(&cluster);
    only_the_configured_principal_is_accepted(&cluster);
    a_proxy_user_acts_only_for_whom_it_may(&cluster);
    tokens_are_found_under_each_kind_of_service(&cluster);
    a_file_that_is_being_written_is_read(&cluster);
    hadoops_client_and_ours_share_a_zone_and_tokens(&cluster, root);
    a_zone_refuses_who_may_not_have_its_keys(&cluster);
    servers_that_the_site_does_not_name_get_less_trust(&cluster);
    tokens_are_renewed_and_cancelled(&cluster);

    drop(kms);
    let files = cluster.files(&cluster.login("alice", None));
    let failure = read(&files, "/zone/theirs", WHOLE).unwrap_err();
    assert_fails(&failure, ErrorKind::Other, "the call to the KMS failed");
}

fn each_protection_works_with_a_ticket_and_with_a_token(cluster: &Cluster) {
    let alice = cluster.login("alice", None);
    for caller in [job(&tokens_of(cluster, &alice)), alice] {
        for protection in ALL_PROTECTIONS.split(',') {
            let keys = [(RPC_PROTECTION, protection), (TRANSFER_PROTECTION, protection)];
            assert_eq!(round_trip(&cluster.files_with(&caller, &keys), "/tmp/file"), "alice");
        }
    }
    let failure = write(&cluster.files(&Caller::User("alice".into())), "/tmp/file").unwrap_err();
    assert_lacks_credentials(&failure, "HDFS requires a Kerberos ticket");
}

fn only_the_configured_principal_is_accepted(cluster: &Cluster) {
    let alice = cluster.login("alice", None);
    let wrong = (PRINCIPAL, "rm/_HOST@EXAMPLE.COM");
    let failure = write(&cluster.files_with(&alice, &[wrong]), "/tmp/file").unwrap_err();
    assert_fails(&failure, ErrorKind::PermissionDenied, "Server has invalid Kerberos principal");
    for (suffix, value) in [("pattern", "hdfs/*"), ("spindle", "hdfs/_HOST@EXAMPLE.COM")] {
        let keys = [wrong, (&format!("{PRINCIPAL}.{suffix}"), value)];
        assert_eq!(round_trip(&cluster.files_with(&alice, &keys), "/tmp/file"), "alice");
    }
}

fn a_proxy_user_acts_only_for_whom_it_may(cluster: &Cluster) {
    assert_eq!(
        round_trip(&cluster.files(&cluster.login("oozie", Some("bob"))), "/tmp/file"),
        "bob"
    );
    let failure = write(&cluster.files(&cluster.login("oozie", Some("alice"))), "/tmp/file");
    assert_fails(&failure.unwrap_err(), ErrorKind::PermissionDenied, "not allowed to impersonate");
}

fn tokens_are_found_under_each_kind_of_service(cluster: &Cluster) {
    let alice = cluster.login("alice", None);
    let address = &cluster.keys["dfs.namenode.rpc-address.spindle.nn2"];
    let by_name = address.replace("127.0.0.1", "localhost");
    let url = format!("hdfs://{by_name}/tmp/file");
    for (use_ip, service) in [("true", address), ("false", &by_name)] {
        let files = cluster.files_with(&alice, &[("hadoop.security.token.service.use_ip", use_ip)]);
        let credentials = files.delegation_tokens(&FileUrl::parse(&url), RENEWER).unwrap();
        assert_eq!(token(&credentials, HDFS_KIND).service(), service);
        let files = cluster.files(&job(&credentials));
        assert_eq!(round_trip(&files, &url), "alice");
        let failure = write(&files, "/tmp/file").unwrap_err();
        assert_lacks_credentials(
            &failure,
            "no HDFS_DELEGATION_TOKEN for ha-hdfs:spindle, only for",
        );
    }

    let mounts = [
        ("fs.viewfs.mounttable.t.link./pair", "hdfs://spindle/tmp"),
        ("fs.viewfs.mounttable.t.link./one", &format!("hdfs://{address}/tmp")),
    ];
    let files = cluster.files_with(&alice, &mounts);
    let credentials = files.delegation_tokens(&FileUrl::parse("viewfs://t/"), RENEWER).unwrap();
    for url in ["viewfs://t/pair/file", "viewfs://t/one/file"] {
        assert_eq!(round_trip(&cluster.files_with(&job(&credentials), &mounts), url), "alice");
    }
}

/// Its length comes from a DataNode's RPC port, which takes the block's token.
fn a_file_that_is_being_written_is_read(cluster: &Cluster) {
    let files = cluster.files(&job(&tokens_of(cluster, &cluster.login("alice", None))));
    let mut file = files.create(&FileUrl::parse("/tmp/open"), 0o644).unwrap();
    file.write_all(&content()).unwrap();
    let visible = || Ok(Some(read(&files, "/tmp/open", WHOLE)?).filter(|bytes| !bytes.is_empty()));
    let bytes = wait_for("a packet to be visible", Duration::from_mins(1), visible).unwrap();
    assert!(content().starts_with(&bytes));
}

fn hadoops_client_and_ours_share_a_zone_and_tokens(cluster: &Cluster, root: &Path) {
    fs::write(root.join("theirs"), content()).unwrap();
    cluster.run_hadoops_client("put", &root.join("theirs"));
    let theirs = Credentials::parse(&fs::read(root.join("theirs.tokens")).unwrap()).unwrap();
    let ours = tokens_of(cluster, &cluster.login("rm", Some("alice")));
    let names = |credentials: &Credentials| {
        let tokens = credentials.tokens.iter();
        Vec::from_iter(
            tokens.map(|(alias, token)| format!("{alias} {} {}", token.kind(), token.service())),
        )
    };
    assert_eq!(names(&ours), names(&theirs));
    for kind in [HDFS_KIND, KMS_KIND] {
        let identifier = TokenIdentifier::parse(token(&ours, kind).identifier()).unwrap();
        assert_eq!((identifier.owner.as_str(), identifier.renewer.as_str()), ("alice", "yarn"));
        assert_eq!(identifier.max_date_ms - identifier.issued_ms, 7 * 24 * 3_600_000);
    }

    for caller in [job(&theirs), job(&ours), cluster.login("alice", None)] {
        let files = cluster.files(&caller);
        assert!(read(&files, "/zone/theirs", WHOLE).unwrap() == content());
        assert_eq!(
            read(&files, "/zone/theirs", 70_003..70_040).unwrap(),
            content()[70_003..70_040]
        );
    }
    write(&cluster.files(&job(&ours)), "/zone/ours").unwrap();
    fs::write(root.join("ours.tokens"), ours.to_bytes()).unwrap();
    cluster.run_hadoops_client("get", &root.join("ours"));
    assert!(fs::read(root.join("ours")).unwrap() == content());
}

fn a_zone_refuses_who_may_not_have_its_keys(cluster: &Cluster) {
    let files = cluster.files(&cluster.login("eve", None));
    let failure = write(&files, "/zone/eve").unwrap_err();
    assert_fails(&failure, ErrorKind::PermissionDenied, "not allowed to do 'DECRYPT_EEK'");
    assert_eq!(files.status(&FileUrl::parse("/zone/eve")).unwrap_err().kind(), ErrorKind::NotFound);

    let alice = cluster.login("alice", None);
    let mut credentials = tokens_of(cluster, &alice);
    credentials.tokens.retain(|_, token| token.kind() != KMS_KIND);
    let failure = read(&cluster.files(&job(&credentials)), "/zone/theirs", WHOLE).unwrap_err();
    assert_lacks_credentials(&failure, "the credentials have no kms-dt for kms://https@localhost");

    let distrusting = cluster.files_with(&alice, &[("ssl.client.truststore.location", "")]);
    let failure = read(&distrusting, "/zone/theirs", WHOLE).unwrap_err();
    assert_fails(&failure, ErrorKind::Other, "certificate");
}

fn servers_that_the_site_does_not_name_get_less_trust(cluster: &Cluster) {
    let credentials = tokens_of(cluster, &cluster.login("alice", None));
    let rm = cluster.login("rm", None);
    let assert_refused =
        |failure: io::Error| assert_fails(&failure, ErrorKind::Unsupported, TRUSTED);
    let at = |kind, service: &str| Token {
        service: Some(service.into()),
        ..token(&credentials, kind).clone()
    };

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let elsewhere = listener.local_addr().unwrap().to_string();
    let files = cluster.files(&rm);
    assert_refused(
        files.renew_token(&at(KMS_KIND, &format!("kms://https@{elsewhere}/kms"))).unwrap_err(),
    );
    assert_refused(files.cancel_token(&at(HDFS_KIND, &elsewhere)).unwrap_err());
    for key in [(RPC_PROTECTION, "authentication"), (PRINCIPAL, "")] {
        assert_refused(
            cluster.files_with(&rm, &[key]).renew_token(&at(HDFS_KIND, &elsewhere)).unwrap_err(),
        );
    }
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    // The site has this NameNode's IP address, not its host name.
    let alias =
        cluster.keys["dfs.namenode.rpc-address.spindle.nn2"].replace("127.0.0.1", "localhost");
    files.renew_token(&at(HDFS_KIND, &alias)).unwrap();
    let no_provider = ("hadoop.security.key.provider.path", "");
    let files = cluster.files_with(&rm, &[no_provider]);
    files.renew_token(token(&credentials, KMS_KIND)).unwrap();
    let url = format!("hdfs://{alias}/zone/theirs");
    assert_refused(read(&files, &url, WHOLE).unwrap_err());
    let files = cluster
        .files_with(&rm, &[no_provider, (TRUSTED, &alias), (RPC_PROTECTION, "authentication")]);
    assert!(read(&files, &url, WHOLE).unwrap() == content());
    files.cancel_token(&at(HDFS_KIND, &alias)).unwrap();
}

fn tokens_are_renewed_and_cancelled(cluster: &Cluster) {
    let credentials = tokens_of(cluster, &cluster.login("alice", None));
    let renewer = cluster.files(&cluster.login("rm", None));
    let other = cluster.files(&cluster.login("bob", None));
    for kind in [KMS_KIND, HDFS_KIND] {
        let token = token(&credentials, kind);
        let expiry = Duration::from_millis(renewer.renew_token(token).unwrap().cast_unsigned());
        let left = expiry - SystemTime::UNIX_EPOCH.elapsed().unwrap();
        assert!((23..24).contains(&(left.as_secs() / 3600)), "{kind} is valid for {left:?}");
        assert_eq!(other.renew_token(token).unwrap_err().kind(), ErrorKind::PermissionDenied);

        renewer.cancel_token(token).unwrap();
        assert_eq!(renewer.renew_token(token).unwrap_err().kind(), ErrorKind::PermissionDenied);
        let failure = read(&cluster.files(&job(&credentials)), "/zone/theirs", WHOLE).unwrap_err();
        assert_lacks_credentials(&failure, "the delegation token has expired or was cancelled");
    }
}

fn with_encrypted_transfer_and_failures(realm: &mut Realm, java: &Java, root: &Path) {
    let keys = [
        ("dfs.namenode.delegation.token.renew-interval", "1"),
        ("dfs.encrypt.data.transfer.cipher.suites", ""),
    ];
    realm.security.hdfs_settings.extend(keys.map(|(key, value)| (key.into(), value.into())));
    let cluster = Cluster::start(realm, java, Topology::EncryptedTransfer, root);
    let alice = cluster.login("alice", None);
    assert_eq!(round_trip(&cluster.files(&alice), "/tmp/file"), "alice");

    let weaker = cluster.files_with(&alice, &[(RPC_PROTECTION, "integrity")]);
    let failure = write(&weaker, "/tmp/file").unwrap_err();
    assert_fails(&failure, ErrorKind::PermissionDenied, "No common protection layer");

    let files = cluster.files(&job(&tokens_of(&cluster, &alice)));
    thread::sleep(Duration::from_millis(10));
    assert_lacks_credentials(&write(&files, "/tmp/file").unwrap_err(), "has expired");

    realm.kdc.stop();
    let files =
        cluster.files_with(&cluster.login("bob", None), &[("ipc.client.connect.max.retries", "1")]);
    assert_fails(
        &write(&files, "/tmp/file").unwrap_err(),
        ErrorKind::Other,
        "Cannot log in as bob",
    );
    realm.kdc.resume().unwrap();
    assert_eq!(round_trip(&files, "/tmp/file"), "bob");
}

fn on_a_simple_cluster(realm: &Realm, java: &Java, root: &Path) {
    let cluster = Cluster::start_simple(realm, java, root);
    for caller in [cluster.login("alice", None), job(&Credentials::default())] {
        let failure = write(&cluster.files(&caller), "/tmp/file").unwrap_err();
        assert_eq!(failure.kind(), ErrorKind::PermissionDenied, "{failure}");
        let allowed = [("ipc.client.fallback-to-simple-auth-allowed", "true")];
        assert_eq!(round_trip(&cluster.files_with(&caller, &allowed), "/tmp/file"), "alice");
    }
    let allowed = [("ipc.client.fallback-to-simple-auth-allowed", "true")];
    let unknown =
        format!("{}/tmp/file", cluster.keys["fs.defaultFS"].replace("127.0.0.1", "localhost"));
    let failure = write(&cluster.files_with(&cluster.login("alice", None), &allowed), &unknown);
    assert_fails(&failure.unwrap_err(), ErrorKind::PermissionDenied, "does not offer Kerberos");
}

fn tokens_of(cluster: &Cluster, caller: &Caller) -> Credentials {
    cluster.files(caller).delegation_tokens(&FileUrl::parse("/"), RENEWER).unwrap()
}

fn token<'a>(credentials: &'a Credentials, kind: &str) -> &'a Token {
    credentials.tokens.values().find(|token| token.kind() == kind).unwrap()
}

#[track_caller]
fn assert_fails(failure: &io::Error, kind: ErrorKind, phrase: &str) {
    println!("{failure}");
    assert!(failure.kind() == kind && failure.to_string().contains(phrase), "{failure:?}");
}

#[track_caller]
fn assert_lacks_credentials(failure: &io::Error, phrase: &str) {
    assert_fails(failure, ErrorKind::PermissionDenied, phrase);
    assert!(is_credential_failure(failure), "{failure:?}");
}
