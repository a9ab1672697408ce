//! The stores for TLS to ZooKeeper.

use spinnery_tls::{KeystoreFile, StoreFile};

use super::{KEYSTORE, KEYSTORE_PASSWORD, TRUSTSTORE, TRUSTSTORE_PASSWORD, USES_TLS};
use crate::Reader;
use crate::keys::Key;
use crate::security::tls::{passwords, store_at, store_in_jvm_options};
use crate::values::{Text, Verbatim};

/// The stores for TLS to ZooKeeper. They are read again for each session.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZooKeeperTls {
    pub truststore: StoreFile,
    /// ZooKeeper requires a client certificate, unless its `ssl.clientAuth` says otherwise.
    pub keystore: Option<KeystoreFile>,
}

impl ZooKeeperTls {
    pub(super) fn read(reader: &mut Reader) -> Option<Self> {
        let in_options =
            reader.site().environment().system_properties.get("zookeeper.client.secure");
        let is_in_options = in_options.is_some_and(|value| value.eq_ignore_ascii_case("true"));
        if !reader.get(&USES_TLS) && !is_in_options {
            return None;
        }
        if !cfg!(feature = "zookeeper-tls") {
            let message = "this build has no TLS to ZooKeeper, so keys would travel in the clear; \
                           build with the cargo feature zookeeper-tls";
            reader.error(USES_TLS.name, message);
        }
        let keystore = read_store(reader, &KEYSTORE, &KEYSTORE_PASSWORD, "zookeeper.ssl.keyStore");
        let truststore =
            read_store(reader, &TRUSTSTORE, &TRUSTSTORE_PASSWORD, "zookeeper.ssl.trustStore");
        if truststore.is_none() {
            reader.error(TRUSTSTORE.name, "is needed for TLS; set it");
        }
        let keystore = keystore.map(|store| KeystoreFile { store, key_password: None });
        Some(ZooKeeperTls { truststore: truststore?, keystore })
    }
}

/// The store in Hadoop's keys, or else in the system properties of ZooKeeper's own client.
fn read_store(
    reader: &mut Reader,
    location: &Key<Text>,
    password: &Key<Verbatim>,
    property: &str,
) -> Option<StoreFile> {
    let location = reader.get(location);
    if location.is_empty() {
        let location = format!("{property}.location");
        return store_in_jvm_options(reader, &location, &format!("{property}.password"));
    }
    Some(store_at(&location, passwords::read(reader, password.name)))
}
