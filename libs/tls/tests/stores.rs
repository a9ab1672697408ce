//! Stores that `keytool`, OpenSSL and Hadoop wrote (see fixtures/make.sh), in real handshakes.

use std::io::{self, BufRead, BufReader, Read};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};
use std::{env, fs, thread};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use spinnery_tls::keystore::{Format, Keystore, KeystoreError};
use spinnery_tls::rustls::{ClientConnection, Connection, ServerConnection, StreamOwned};
use spinnery_tls::testing::TestStores;
use spinnery_tls::*;

const APPLICATION: &str = "application_1_0001";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn store(name: &str) -> StoreFile {
    StoreFile { path: fixture(name), password: Some(Password::new("storepass")) }
}

fn keystore(name: &str) -> KeystoreFile {
    let key_password = (name == "server.jks").then(|| Password::new("kéypass"));
    KeystoreFile { store: store(name), key_password }
}

fn options(keystore: KeystoreFile) -> ServerOptions {
    ServerOptions {
        keystore,
        client_truststore: None,
        versions: Version::ALL.to_vec(),
        cipher_suites: cipher_suite_names(),
        reload_interval: None,
    }
}

fn server(name: &str) -> TlsServer {
    TlsServer::new(options(keystore(name))).unwrap()
}

fn trusting(truststore: StoreFile) -> ClientOptions {
    ClientOptions { truststore: Some(truststore), ..ClientOptions::default() }
}

fn client(name: &str) -> TlsClient {
    TlsClient::new(trusting(store(name))).unwrap()
}

/// Shakes hands in memory, and returns the name of the cipher suite.
fn handshake(client: &TlsClient, server: &TlsServer, host: &str) -> Result<String, String> {
    let name = host.to_owned().try_into().unwrap();
    let mut sender = Connection::from(ClientConnection::new(client.config(), name).unwrap());
    let mut receiver = Connection::from(ServerConnection::new(server.config()).unwrap());
    while sender.is_handshaking() || receiver.is_handshaking() {
        let mut bytes = Vec::new();
        while sender.wants_write() {
            sender.write_tls(&mut bytes).unwrap();
        }
        let mut unread = bytes.as_slice();
        while !unread.is_empty() {
            receiver.read_tls(&mut unread).unwrap();
            receiver.process_new_packets().map_err(|error| explain(&io::Error::other(error)))?;
        }
        std::mem::swap(&mut sender, &mut receiver);
    }
    Ok(format!("{:?}", sender.negotiated_cipher_suite().unwrap()))
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug, E: ToString>(outcome: Result<T, E>, part: &str) {
    let message = outcome.map_err(|error| error.to_string()).unwrap_err();
    assert!(message.contains(part), "{message:?} lacks {part:?}");
}

#[test]
fn every_format_serves_the_same_key() {
    let formats = [
        ("server.jks", Format::Jks),
        ("server.jceks", Format::Jceks),
        ("server.p12", Format::Pkcs12),
        ("legacy.p12", Format::Pkcs12),
    ];
    for (name, format) in formats {
        assert_eq!(store(name).open().unwrap().format(), format);
        let server = server(name);
        handshake(&client("trust.jks"), &server, "localhost").unwrap();
        handshake(&client("trust.p12"), &server, "127.0.0.1").unwrap();
        let [own, issuer] = &server.chain()[..] else { panic!("{name} lacks its chain") };
        assert_eq!(own.dns_names, ["localhost"]);
        assert_eq!(issuer.subject, "CN=Authority");
        assert!(own.is_valid_at(SystemTime::now()) && own.is_for_host("127.0.0.1"));
    }
}

#[test]
fn a_credential_provider_gives_its_secrets() {
    let password = Password::new("none");
    let file = StoreFile { path: fixture("credentials.jceks"), password: Some(password.clone()) };
    let store = file.open().unwrap();
    let secret = store.secret("SSL.server.keystore.keypassword", &password).unwrap().unwrap();
    assert_eq!(secret.expose(), "kéypass");
    assert_eq!(store.secret("absent", &password), Ok(None));
    assert!(!format!("{file:?} {store:?} {secret:?}").contains("none"));
    let bytes = fs::read(&file.path).unwrap();
    let limited = Keystore::parse_within(&bytes, None, 1000).unwrap();
    assert_eq!(limited.secret("hadoop.zk.auth", &password), Err(KeystoreError::TooManyIterations));
}

#[test]
fn errors_name_the_file_and_the_cause() {
    let with = |name: &str, password: &str| {
        let store = StoreFile { path: fixture(name), password: Some(Password::new(password)) };
        TlsServer::new(options(KeystoreFile { store, key_password: None }))
    };
    assert_fails(with("server.jks", "wrong"), "server.jks: has another password");
    assert_fails(with("server.p12", "wrong"), "server.p12: has another password");
    assert_fails(with("server.p12", "storepass\n"), "white space");
    assert_fails(with("server.jks", "storepass"), "configure the key's password");
    assert_fails(with("trust.jks", "storepass"), "no private key");
    assert_fails(with("dsa.jks", "storepass"), "not supported");
    assert_fails(with("make.sh", "storepass"), "is not a JKS");
    assert_fails(with("absent", "storepass"), "absent: cannot be read");
    assert_fails(with("", "storepass"), "not a regular file");
    assert_fails(Keystore::parse(b"-----BEGIN CERTIFICATE-----", None), "PEM");

    let without_password =
        |name| TlsClient::new(trusting(StoreFile { password: None, ..store(name) }));
    assert_eq!(without_password("trust.jks").unwrap().trusted().len(), 1);
    assert_fails(without_password("trust.p12"), "configure the password");
}

#[test]
fn a_client_refuses_other_issuers_other_names_and_expired_certificates() {
    let trusted = client("trust.jks");
    assert_fails(handshake(&trusted, &server("common-name.jks"), "localhost"), "to the truststore");
    assert_fails(handshake(&trusted, &server("server.p12"), "other"), "use a name");
    // The common name does not count beside alternative names.
    assert_fails(handshake(&trusted, &server("server.p12"), "server"), "use a name");
    assert_fails(handshake(&client("expired.jks"), &server("expired.jks"), "localhost"), "renew");

    let any_name = ClientOptions { host_check: HostCheck::None, ..trusting(store("trust.jks")) };
    let any_name = ClientTrust::of(&any_name).unwrap().client().unwrap();
    handshake(&any_name, &server("server.p12"), "other").unwrap();
    assert_fails(handshake(&any_name, &server("common-name.jks"), "other"), "to the truststore");
}

#[test]
fn self_signed_certificates_with_only_a_common_name_work_as_in_java() {
    for name in ["common-name.jks", "openssl.p12"] {
        handshake(&client(name), &server(name), "localhost").unwrap();
        assert_fails(handshake(&client(name), &server(name), "other"), "use a name");
    }
}

#[test]
fn a_server_can_require_client_certificates() {
    let client_truststore = Some(store("trust.jks"));
    let server =
        TlsServer::new(ServerOptions { client_truststore, ..options(keystore("server.p12")) });
    let server = server.unwrap();
    let connect = |name: Option<&str>| {
        let options =
            ClientOptions { keystore: name.map(keystore), ..trusting(store("trust.jks")) };
        handshake(&TlsClient::new(options).unwrap(), &server, "localhost")
    };
    connect(Some("server.jks")).unwrap();
    assert_fails(connect(None), "requires a client certificate");
    assert_fails(connect(Some("common-name.jks")), "to the truststore");
}

#[test]
fn only_the_allowed_suites_and_versions_are_agreed() {
    let allowing = |suite: &str, versions: &[Version]| {
        TlsServer::new(ServerOptions {
            cipher_suites: vec![suite.into()],
            versions: versions.to_vec(),
            ..options(keystore("server.p12"))
        })
    };
    let old = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256";
    let agreed = |server| handshake(&client("trust.jks"), &server, "localhost").unwrap();
    assert_eq!(agreed(allowing(old, &Version::ALL).unwrap()), old);
    assert!(agreed(allowing("TLS_AES_256_GCM_SHA384", &Version::ALL).unwrap()).contains("AES_256"));
    assert_fails(allowing(old, &[Version::Tls13]), "no allowed cipher suite");
    assert_fails(allowing(&old.replace("RSA", "ECDSA"), &Version::ALL), "no allowed cipher suite");
}

#[test]
fn changed_stores_are_reloaded_and_broken_ones_are_not() {
    let directory = tempfile::tempdir().unwrap();
    let stores = TestStores::write(directory.path()).unwrap();
    let reload_interval = Some(Duration::from_millis(10));
    let server =
        TlsServer::new(ServerOptions { reload_interval, ..options(stores.keystore.clone()) });
    let server = server.unwrap();
    let fixed = TlsClient::new(trusting(stores.truststore.clone())).unwrap();
    let following =
        TlsClient::new(ClientOptions { reload_interval, ..trusting(stores.truststore) });
    let following = following.unwrap();

    fs::write(&stores.keystore.store.path, "half a file").unwrap();
    thread::sleep(Duration::from_millis(200));
    handshake(&fixed, &server, "localhost").unwrap();

    TestStores::write(directory.path()).unwrap();
    let started = Instant::now();
    while handshake(&fixed, &server, "localhost").is_ok()
        || handshake(&following, &server, "localhost").is_err()
    {
        assert!(started.elapsed() < Duration::from_secs(30), "nothing was reloaded");
        thread::sleep(Duration::from_millis(10));
    }
}

/// Issues an AM's stores, and writes them as a NodeManager would.
fn issue(
    authority: &CertificateAuthority,
    id: &str,
    directory: &Path,
) -> (KeystoreFile, StoreFile) {
    let stores = authority.issue(id).unwrap();
    let write = |kind: &str, bytes: &[u8], password| {
        let path = directory.join(format!("{id}.{kind}"));
        fs::write(&path, bytes).unwrap();
        StoreFile { path, password: Some(password) }
    };
    let store = write("keystore", &stores.keystore, stores.keystore_password);
    let truststore = write("truststore", &stores.truststore, stores.truststore_password);
    (KeystoreFile { store, key_password: None }, truststore)
}

#[test]
fn the_proxy_accepts_only_the_applications_own_certificate_or_a_trusted_one() {
    let directory = tempfile::tempdir().unwrap();
    let authority = CertificateAuthority::generate().unwrap();
    let am = TlsServer::new(options(issue(&authority, APPLICATION, directory.path()).0)).unwrap();
    let others = client("trust.jks");
    let connect = |authority: &CertificateAuthority, id, server: &TlsServer, host| {
        handshake(&authority.proxy_client(id, &others).unwrap(), server, host)
    };
    let restored = CertificateAuthority::from_stored(&authority.to_stored()).unwrap();
    connect(&restored, APPLICATION, &am, "any-node").unwrap();
    assert_fails(connect(&restored, "application_1_0002", &am, "any-node"), "not that of");
    let foreign = CertificateAuthority::generate().unwrap();
    assert_fails(connect(&foreign, APPLICATION, &am, "any-node"), "invalid peer certificate");
    connect(&restored, APPLICATION, &server("server.p12"), "localhost").unwrap();
    assert_fails(connect(&restored, APPLICATION, &server("server.p12"), "any-node"), "use a name");
}

#[test]
fn the_first_stored_form_of_the_authority_opens() {
    let stored = fs::read(fixture("authority-1.bin")).unwrap();
    assert_eq!(CertificateAuthority::from_stored(&stored).unwrap().to_stored(), stored);
    assert_fails(CertificateAuthority::from_stored(&[&[2], &stored[1..]].concat()), "version 2");
    for length in 0..stored.len() {
        assert!(CertificateAuthority::from_stored(&stored[..length]).is_err());
    }
}

#[test]
fn java_serves_with_an_ams_stores_and_admits_only_the_proxy() {
    let directory = tempfile::tempdir().unwrap();
    let authority =
        CertificateAuthority::from_stored(&fs::read(fixture("authority-1.bin")).unwrap());
    let authority = authority.unwrap();
    let (keystore, truststore) = issue(&authority, APPLICATION, directory.path());
    let mut java = Command::new("java");
    for (kind, store) in [("keyStore", &keystore.store), ("trustStore", &truststore)] {
        let password = store.password.as_ref().unwrap().expose();
        java.arg(format!("-Djavax.net.ssl.{kind}={}", store.path.display()));
        java.arg(format!("-Djavax.net.ssl.{kind}Password={password}"));
    }
    let Ok(mut am) = java.arg(fixture("Am.java")).stdout(Stdio::piped()).spawn() else {
        assert!(env::var("CI").as_deref() != Ok("true"), "this test needs a JDK");
        return eprintln!("SKIPPED: this test needs a JDK");
    };
    let port = BufReader::new(am.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let first_byte = |config| {
        let connection = ClientConnection::new(config, "localhost".try_into().unwrap()).unwrap();
        let socket = TcpStream::connect(format!("127.0.0.1:{port}"))?;
        socket.set_read_timeout(Some(Duration::from_secs(60)))?;
        let mut byte = [0];
        StreamOwned::new(connection, socket).read_exact(&mut byte).map(|()| byte[0])
    };
    let proxy = authority.proxy_client(APPLICATION, &client("trust.jks")).unwrap().config();
    // Another AM accepts this one's certificate as the proxy would, and presents its own.
    let other = issue(&authority, "application_1_0002", directory.path()).0;
    let other = TlsClient::new(ClientOptions { keystore: Some(other), ..trusting(truststore) });
    let mut as_other = (*proxy).clone();
    as_other.client_auth_cert_resolver = other.unwrap().config().client_auth_cert_resolver.clone();

    let outcomes = [first_byte(as_other.into()), first_byte(proxy)];
    am.kill().unwrap();
    am.wait().unwrap();
    let [as_other, as_proxy] = outcomes;
    assert!(as_other.is_err());
    assert_eq!(as_proxy.unwrap(), b'!');
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn damage_causes_no_panic_and_fails_the_checksum(
        name in prop::sample::select(&["server.jks", "server.jceks", "credentials.jceks", "trust.p12"]),
        position: prop::sample::Index,
        change in 1..=u8::MAX,
        is_cut: bool,
    ) {
        let mut bytes = fs::read(fixture(name)).unwrap();
        let position = position.index(bytes.len());
        bytes[position] ^= change;
        if is_cut {
            bytes.truncate(position);
        }
        let password = Password::new(if name == "credentials.jceks" { "none" } else { "storepass" });
        prop_assert!(Keystore::parse_within(&bytes, Some(&password), 100).is_err());
        if let Ok(store) = Keystore::parse_within(&bytes, None, 100) {
            for alias in store.aliases() {
                prop_assert!(store.private_key(alias, &password).is_err());
                let _ = store.secret(alias, &password);
            }
            store.trusted().for_each(|(_, der)| drop(CertificateSummary::of(der)));
        }
    }
}
