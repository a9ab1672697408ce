//! ssl-server.xml, ssl-client.xml and credential providers.

use std::fs;

use spinnery_conf::security::tls::TlsSettings;
use spinnery_conf::{Site, to_xml};
use spinnery_tls::testing::{PASSWORD, TestStores};
use spinnery_tls::{HostCheck, Version};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../libs/tls/tests/fixtures");
const PROVIDERS: &str = "hadoop.security.credential.provider.path";

fn settings(pairs: &[(&str, &str)]) -> TlsSettings {
    let keystore = format!("{FIXTURES}/server.jks");
    let site = Site::from_pairs([("ssl.server.keystore.location", keystore)]);
    TlsSettings::of(&site.with(pairs.iter().copied()))
}

fn refusal(pairs: &[(&str, &str)]) -> String {
    settings(pairs).server().unwrap_err().to_string()
}

#[test]
fn each_side_reads_only_its_own_file() {
    let directory = tempfile::tempdir().unwrap();
    TestStores::write(directory.path()).unwrap();
    let tls = TlsSettings::of(&Site::load(directory.path()));
    assert!(tls.server().unwrap().chain()[0].is_for_host("localhost"));
    assert!(!format!("{tls:?} {:?}", tls.server_options()).contains(PASSWORD));

    fs::write(directory.path().join("ssl-server.xml"), "<broken").unwrap();
    assert!(tls.server().unwrap_err().to_string().starts_with("ssl-server.xml"));
    let client = tls.client().unwrap();
    assert_eq!(client.trusted().len(), 1);
    assert!(client.chain().is_empty());

    fs::write(directory.path().join("ssl-server.xml"), to_xml([("a", "b")])).unwrap();
    let message = tls.server().unwrap_err().to_string();
    assert_eq!(message, "ssl-server.xml: ssl.server.keystore.location: is needed for TLS; set it");
}

#[test]
fn a_provider_comes_before_the_key() {
    let providers =
        format!("user:///,jceks://file/absent,localjceks://file{FIXTURES}/credentials.jceks");
    settings(&[(PROVIDERS, &providers), ("ssl.server.keystore.password", "stale")])
        .server()
        .unwrap();
}

#[test]
fn a_provider_that_cannot_be_read_is_an_error_if_the_password_is_nowhere_else() {
    let remote = (PROVIDERS, "jceks://hdfs@namenode/secrets.jceks");
    assert!(refusal(&[remote]).contains("write localjceks://file/PATH"));
    let in_clear = ("ssl.server.keystore.password", "storepass");
    settings(&[remote, in_clear]).server_options().unwrap();
    let no_fallback = ("hadoop.security.credential.clear-text-fallback", "false");
    assert!(refusal(&[in_clear, no_fallback]).contains("keystore.password: is needed"));
}

#[test]
fn a_providers_password_is_in_a_variable_or_a_file() {
    let directory = tempfile::tempdir().unwrap();
    let provider = format!("jceks://file{FIXTURES}/credentials.jceks");
    let keys = [
        (PROVIDERS, provider.as_str()),
        ("hadoop.security.credstore.java-keystore-provider.password-file", "secret.txt"),
        ("ssl.server.keystore.location", "unused"),
    ];
    fs::write(directory.path().join("core-site.xml"), to_xml(keys)).unwrap();
    fs::write(directory.path().join("secret.txt"), "none\r\n").unwrap();
    TlsSettings::of(&Site::load(directory.path())).server_options().unwrap();
    let variables = [("HADOOP_CREDSTORE_PASSWORD".into(), "wrong".into())].into();
    let refused = TlsSettings::of(&Site::load_in(directory.path(), variables)).server_options();
    assert!(refused.unwrap_err().to_string().contains("credentials.jceks: has another password"));
}

#[test]
fn ciphers_protocols_and_client_certificates_follow_their_keys() {
    let password = ("ssl.server.keystore.password", "storepass");
    let options = |key, value| settings(&[password, (key, value)]).server_options().unwrap();
    let suites =
        options("ssl.server.exclude.cipher.list", "^TLS_ECDHE.*$,\n .*CHACHA.*, TLS_AES_128");
    assert_eq!(suites.cipher_suites, ["TLS_AES_256_GCM_SHA384", "TLS_AES_128_GCM_SHA256"]);
    let protocols = "hadoop.ssl.enabled.protocols";
    assert_eq!(options(protocols, "TLSv1.2").versions, Version::ALL);
    assert_eq!(options(protocols, "TLSv1.1,TLSv1.2").versions, [Version::Tls12]);
    assert!(refusal(&[password, (protocols, "TLSv1")]).contains("no supported protocol"));
    assert!(refusal(&[password, ("ssl.server.need.client.auth", "true")]).contains("truststore"));

    // This key is the shuffle's, and must not lock browsers out.
    let required = ("hadoop.ssl.require.client.cert", "true");
    assert!(options(required.0, required.1).client_truststore.is_none());
    assert!(
        settings(&[password, required])
            .shuffle_server()
            .unwrap_err()
            .to_string()
            .contains("truststore")
    );
    let client = settings(&[("hadoop.ssl.hostname.verifier", "allow_all")]).client_options();
    assert_eq!(client.unwrap().host_check, HostCheck::None);
}
