//! The keystores and truststores of ssl-server.xml and ssl-client.xml.
//!
//! Those files and the credential providers are read only when a server or a client is built. Most
//! users may not read ssl-server.xml, and many sites keep sample files that name no real store.

pub(crate) mod passwords;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use regex_lite::Regex;
use spinnery_tls::{
    ClientOptions, ClientTrust, HostCheck, KeystoreFile, Password, ServerOptions, StoreFile,
    TlsClient, TlsError, TlsServer, Version, cipher_suite_names,
};

use crate::files::text::without_file_scheme;
use crate::keys::{Key, keys};
use crate::values::{Flag, List, Long, Text, Verbatim};
use crate::{InvalidConfiguration, Origin, Problem, Reader, Site, quoted};

keys! {
    "TLS", read by "both daemons and the command line";
    SERVER_FILE: Text = "hadoop.ssl.server.conf" or "ssl-server.xml",
        "The file with the `ssl.server` keys.";
    CLIENT_FILE: Text = "hadoop.ssl.client.conf" or "ssl-client.xml",
        "The file with the `ssl.client` keys.";
    PROTOCOLS: List = "hadoop.ssl.enabled.protocols" or "TLSv1.2",
        "`TLSv1.2`, `TLSv1.3` or both. As on Hadoop's web ports, `TLSv1.2` alone allows both. \
         Older protocols are never used.";
    HOST_CHECK: Text = "hadoop.ssl.hostname.verifier" or "DEFAULT",
        "A server's certificate must be for its name, except under `ALLOW_ALL`, or for localhost \
         under `DEFAULT_AND_LOCALHOST`. `STRICT` and `STRICT_IE6` mean `DEFAULT`.";
    USES_CLIENT_CERTIFICATES: Flag = "hadoop.ssl.require.client.cert" or "false",
        "Whether clients present the key in `ssl.client.keystore.location`, and the shuffle \
         requires one.";
    FACTORY: Text = "hadoop.ssl.keystores.factory.class"
        or "org.apache.hadoop.security.ssl.FileBasedKeyStoresFactory",
        "Must be the default, if TLS is used.";
    KEYSTORE: Text = "ssl.<side>.keystore.location",
        "The store with the private key of the `server` or the `client`: JKS, JCEKS or PKCS#12.";
    KEYSTORE_PASSWORD: Verbatim = "ssl.<side>.keystore.password", "That store's password.";
    KEY_PASSWORD: Verbatim = "ssl.<side>.keystore.keypassword",
        "The key's password, if it is not the store's.";
    TRUSTSTORE: Text = "ssl.<side>.truststore.location",
        "The store with the trusted certificates. Without one, a client uses the store in \
         `-Djavax.net.ssl.trustStore`, or else the system's roots.";
    TRUSTSTORE_PASSWORD: Verbatim = "ssl.<side>.truststore.password",
        "That store's password. Only PKCS#12 needs it.";
    RELOAD_INTERVAL: Long = "ssl.<side>.stores.reload.interval" or "10000",
        "How often the stores are checked for changes, in milliseconds. 0 means never.";
    WEB_NEEDS_CLIENT_CERTIFICATE: Flag = "ssl.server.need.client.auth" or "false",
        "Whether the web ports require a certificate that the server's truststore trusts.";
    EXCLUDED_CIPHERS: List = "ssl.server.exclude.cipher.list",
        "Cipher suites that servers refuse, as Java's names or regular expressions.";
    INCLUDED_CIPHERS: List = "ssl.server.include.cipher.list",
        "If set, servers accept only these cipher suites.";
    PROVIDERS: List = "hadoop.security.credential.provider.path",
        "Stores in which every password is sought first: `localjceks://file/PATH` or \
         `jceks://file/PATH`.";
    PROVIDER_PASSWORD_FILE: Text = "hadoop.security.credstore.java-keystore-provider.password-file",
        "A file in the configuration directory with those stores' password. \
         `HADOOP_CREDSTORE_PASSWORD` overrides it. Without either, the password is `none`.";
    CLEAR_TEXT_FALLBACK: Flag = "hadoop.security.credential.clear-text-fallback" or "true",
        "Whether a password that no provider has is taken from its key.";
}

const SERVER: &str = "server";
const CLIENT: &str = "client";

/// Builds TLS servers and clients from a site's files. Every method blocks, and reads the files
/// anew, so call it once and keep the result, which follows changes of the stores by itself.
#[derive(Clone, Default)]
pub struct TlsSettings {
    site: Arc<Site>,
}

impl TlsSettings {
    pub(crate) fn read(reader: &mut Reader) -> Self {
        TlsSettings::of(reader.site())
    }

    pub fn of(site: &Site) -> Self {
        let mut site = site.clone();
        // They are reported with the other settings.
        site.problems.clear();
        TlsSettings { site: Arc::new(site) }
    }

    /// For a web port.
    pub fn server(&self) -> Result<TlsServer, TlsError> {
        TlsServer::new(self.server_options()?)
    }

    /// For the shuffle's port, where another key asks for client certificates.
    pub fn shuffle_server(&self) -> Result<TlsServer, TlsError> {
        TlsServer::new(self.load(|reader| read_server(reader, &USES_CLIENT_CERTIFICATES))?)
    }

    pub fn client(&self) -> Result<TlsClient, TlsError> {
        TlsClient::new(self.client_options()?)
    }

    /// The client's trust alone, for a process of another user.
    pub fn client_trust(&self) -> Result<ClientTrust, TlsError> {
        ClientTrust::of(&self.client_options()?)
    }

    pub fn server_options(&self) -> Result<ServerOptions, TlsError> {
        self.load(|reader| read_server(reader, &WEB_NEEDS_CLIENT_CERTIFICATE))
    }

    pub fn client_options(&self) -> Result<ClientOptions, TlsError> {
        self.load(read_client)
    }

    fn load<T>(&self, read: impl FnOnce(&mut Reader) -> T) -> Result<T, TlsError> {
        let accepted = self.site.read(read).accept();
        accepted.map_err(|refused: InvalidConfiguration| TlsError::Settings(refused.to_string()))
    }
}

/// The site may hold passwords.
impl fmt::Debug for TlsSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsSettings").finish_non_exhaustive()
    }
}

fn read_server(reader: &mut Reader, needs_client_certificate: &Key<Flag>) -> ServerOptions {
    let file = add_file(reader, &SERVER_FILE);
    let keystore = read_keystore(reader, SERVER, &file);
    let mut client_truststore = None;
    if reader.get(needs_client_certificate) {
        client_truststore = read_truststore(reader, SERVER);
        if client_truststore.is_none() {
            let key = TRUSTSTORE.name_for(&[SERVER]);
            let message = format!("needs a store of the clients' issuers; set {key} in {file}");
            reader.error(needs_client_certificate.name, message);
        }
    }
    ServerOptions {
        keystore,
        client_truststore,
        versions: read_versions(reader),
        cipher_suites: read_cipher_suites(reader),
        reload_interval: read_reload_interval(reader, SERVER),
    }
}

fn read_client(reader: &mut Reader) -> ClientOptions {
    let file = add_file(reader, &CLIENT_FILE);
    let truststore = read_truststore(reader, CLIENT);
    let has_keystore = reader.get(&USES_CLIENT_CERTIFICATES);
    ClientOptions {
        truststore: truststore.or_else(|| jvm_truststore(reader)),
        keystore: has_keystore.then(|| read_keystore(reader, CLIENT, &file)),
        host_check: read_host_check(reader),
        versions: read_versions(reader),
        reload_interval: read_reload_interval(reader, CLIENT),
    }
}

/// Adds one side's file over the site's others, if it exists, and returns its name.
fn add_file(reader: &mut Reader, key: &Key<Text>) -> String {
    if Some(reader.get(&FACTORY).as_str()) != FACTORY.default {
        reader.error(FACTORY.name, "names a Java class, which cannot run here; remove the key");
    }
    let name = reader.get(key);
    reader.add_file(&name);
    name
}

fn read_keystore(reader: &mut Reader, side: &str, file: &str) -> KeystoreFile {
    let location = reader.get_for(&KEYSTORE, &[side]);
    let password = passwords::read_needed(reader, &KEYSTORE_PASSWORD.name_for(&[side]));
    let key_password = passwords::read(reader, &KEY_PASSWORD.name_for(&[side]));
    // An earlier error, such as a file that cannot be read, would be the real cause.
    if (location.is_empty() || password.is_none()) && !reader.has_errors() {
        let key = match location.is_empty() {
            true => KEYSTORE.name_for(&[side]),
            false => KEYSTORE_PASSWORD.name_for(&[side]),
        };
        reader.report(Problem::error(&Origin::file(file), "is needed for TLS; set it").about(&key));
    }
    KeystoreFile { store: store_at(&location, password), key_password }
}

fn read_truststore(reader: &mut Reader, side: &str) -> Option<StoreFile> {
    let location = reader.get_for(&TRUSTSTORE, &[side]);
    if location.is_empty() {
        return None;
    }
    Some(store_at(&location, passwords::read(reader, &TRUSTSTORE_PASSWORD.name_for(&[side]))))
}

/// The store at a path or a `file:` URL.
pub(crate) fn store_at(location: &str, password: Option<Password>) -> StoreFile {
    StoreFile { path: without_file_scheme(location).into(), password }
}

/// The store that replaces Java's `cacerts`, if the site's JVM options name one.
pub(crate) fn jvm_truststore(reader: &Reader) -> Option<StoreFile> {
    store_in_jvm_options(reader, "javax.net.ssl.trustStore", "javax.net.ssl.trustStorePassword")
}

/// The store that two system properties describe.
pub(crate) fn store_in_jvm_options(
    reader: &Reader,
    location: &str,
    password: &str,
) -> Option<StoreFile> {
    let properties = &reader.site().environment().system_properties;
    Some(store_at(properties.get(location)?, properties.get(password).map(Password::new)))
}

fn read_versions(reader: &mut Reader) -> Vec<Version> {
    let names = reader.get(&PROTOCOLS);
    let mut versions = Version::ALL.to_vec();
    if names != [Version::Tls12.name()] {
        versions.retain(|version| names.iter().any(|name| name == version.name()));
    }
    if versions.is_empty() {
        reader.error(PROTOCOLS.name, "allows no supported protocol; add TLSv1.2 or TLSv1.3");
    }
    versions
}

fn read_cipher_suites(reader: &mut Reader) -> Vec<String> {
    let included = read_patterns(reader, &INCLUDED_CIPHERS);
    let excluded = read_patterns(reader, &EXCLUDED_CIPHERS);
    let is_in =
        |patterns: &[Regex], name: &str| patterns.iter().any(|pattern| pattern.is_match(name));
    let mut names = cipher_suite_names();
    names.retain(|name| (included.is_empty() || is_in(&included, name)) && !is_in(&excluded, name));
    names
}

/// Jetty, which serves Hadoop's web ports, takes each name as a regular expression.
fn read_patterns(reader: &mut Reader, key: &Key<List>) -> Vec<Regex> {
    let mut patterns = Vec::new();
    for text in reader.get(key) {
        match Regex::new(&format!("^(?:{text})$")) {
            Ok(pattern) => patterns.push(pattern),
            Err(_) => {
                let remedy = "write a cipher suite's name, or a pattern without look-around";
                reader.error(key.name, format!("{} is not valid; {remedy}", quoted(&text)));
            }
        }
    }
    patterns
}

fn read_host_check(reader: &mut Reader) -> HostCheck {
    let name = reader.get(&HOST_CHECK);
    match name.to_uppercase().as_str() {
        "DEFAULT" | "STRICT" | "STRICT_IE6" => HostCheck::All,
        "DEFAULT_AND_LOCALHOST" => HostCheck::ExceptLocalhost,
        "ALLOW_ALL" => HostCheck::None,
        _ => {
            let remedy = "write DEFAULT, DEFAULT_AND_LOCALHOST, STRICT or ALLOW_ALL";
            reader.error(HOST_CHECK.name, format!("{} is not valid; {remedy}", quoted(&name)));
            HostCheck::All
        }
    }
}

fn read_reload_interval(reader: &mut Reader, side: &str) -> Option<Duration> {
    let millis = reader.get_for(&RELOAD_INTERVAL, &[side]);
    (millis > 0).then(|| Duration::from_millis(millis.unsigned_abs()))
}
