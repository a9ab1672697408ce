//! How to reach ZooKeeper, and who else may read the state that is stored there.

mod jaas;
mod sasl;
mod tls;

use std::fmt;
use std::time::Duration;

pub use sasl::{KerberosSource, ZooKeeperKerberos, ZooKeeperSasl};
pub use tls::ZooKeeperTls;

use crate::files::text::{lines, read_text};
use crate::keys::{Key, keys};
use crate::security::tls::passwords;
use crate::security::uses_kerberos;
use crate::values::{Flag, Interval, List, Positive, Text, Verbatim};
use crate::{Reader, quoted};

keys! {
    "ZooKeeper", read by "the ResourceManager";
    OWN_QUORUM: List = "yarn.resourcemanager.zk-address",
        "Overrides `hadoop.zk.address`.";
    QUORUM: List = "hadoop.zk.address", "The servers, as `host:port`, and an optional `/chroot`.";
    TIMEOUT: Interval = "hadoop.zk.timeout-ms" or "10000",
        "The session's timeout. A standby takes over about this long after the active one dies.";
    ACL: Text = "hadoop.zk.acl" or "world:anyone:rwcda",
        "Who may use the store: a comma-separated list of `scheme:id:rights`, or `@FILE`. Any \
         value but the default is also applied to existing znodes.";
    AUTH: Text = "hadoop.zk.auth",
        "The credentials to log in with: a comma-separated list of `digest:user:password`, or \
         `@FILE`.";
    STORE_PATH: Text = "yarn.resourcemanager.zk-state-store.parent-path" or "/rmstore",
        "The parent znode of the store, `SpinneryRoot`, which is beside Apache YARN's \
         `ZKRMStateRoot`.";
    MAX_ZNODE_BYTES: Positive = "yarn.resourcemanager.zk-max-znode-size.bytes" or "1048576",
        "A larger submission is refused, because ZooKeeper holds the submission of every \
         unfinished application in memory.";
    USES_TLS: Flag = "yarn.resourcemanager.zk-client-ssl.enabled" or "false",
        "Whether the connection uses TLS. `-Dzookeeper.client.secure=true` does the same.";
    TRUSTSTORE: Text = "hadoop.zk.ssl.truststore.location",
        "The store of the certificates that ZooKeeper's must be issued by.";
    TRUSTSTORE_PASSWORD: Verbatim = "hadoop.zk.ssl.truststore.password", "That store's password.";
    KEYSTORE: Text = "hadoop.zk.ssl.keystore.location", "The store with the client's certificate.";
    KEYSTORE_PASSWORD: Verbatim = "hadoop.zk.ssl.keystore.password", "That store's password.";
    PRINCIPAL: Text = "hadoop.zk.kerberos.principal",
        "The principal to log in as, unless the JAAS file has a `Client` section.";
    KEYTAB: Text = "hadoop.zk.kerberos.keytab", "That principal's keytab.";
    SERVER_PRINCIPAL: Text = "hadoop.zk.server.principal",
        "The first part of the servers' principals, if it is not `zookeeper`, or a whole \
         principal with `_HOST`.";
}

/// The ResourceManager's connection to ZooKeeper.
#[derive(Clone)]
pub struct ZooKeeperSettings {
    /// The connection string: servers separated by commas, and an optional chroot.
    pub quorum: String,
    pub session_timeout: Duration,
    pub acl: Vec<ZooKeeperAcl>,
    /// The credentials to log in with, each as a scheme and a secret.
    pub logins: Vec<(String, String)>,
    pub sasl: Option<ZooKeeperSasl>,
    pub tls: Option<ZooKeeperTls>,
    /// The store's root znode.
    pub root: String,
    /// The size of the largest submission that is stored.
    pub max_submission_bytes: u64,
}

/// One entry of `hadoop.zk.acl`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZooKeeperAcl {
    pub scheme: String,
    pub id: String,
    /// Some of the letters `rwcda`.
    pub rights: String,
}

impl fmt::Debug for ZooKeeperSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ZooKeeperSettings").field("quorum", &self.quorum).finish_non_exhaustive()
    }
}

impl ZooKeeperSettings {
    pub(super) fn read(reader: &mut Reader) -> Self {
        let own = reader.optional(&OWN_QUORUM).filter(|servers| !servers.is_empty());
        let quorum = own.unwrap_or(reader.get(&QUORUM)).join(",");
        if quorum.is_empty() {
            let message = "is needed for failover and for ZKRMStateStore; list ZooKeeper's servers";
            reader.error(QUORUM.name, message);
        }
        let tls = ZooKeeperTls::read(reader);
        if tls.is_some() && quorum.contains("tcp://") {
            // Our client would take the scheme as a wish for a connection in the clear.
            reader.error(QUORUM.name, "has tcp:// although TLS is on; write only host:port");
        }
        let written_acl = reader.get(&ACL);
        let form = "scheme:id:rights, with rights from rwcda";
        let acl = entries(reader, &ACL, written_acl, form, acl_entry);
        if uses_kerberos(reader) && acl.iter().any(|entry| entry.scheme == "world") {
            let message = "is open to all, which defeats Kerberos: whoever reaches ZooKeeper has \
                           these rights on the election and on the store, with its keys and \
                           tokens. Log in with SASL, and write sasl:USER:rwcda";
            reader.warn(ACL.name, message);
        }
        let written_logins = passwords::read(reader, AUTH.name).unwrap_or_default();
        // This only lets a refresh notice a change.
        reader.get(&AUTH);
        let login = |entry: &str| {
            entry.split_once(':').map(|(scheme, secret)| (scheme.into(), secret.into()))
        };
        ZooKeeperSettings {
            quorum,
            session_timeout: reader.get(&TIMEOUT),
            logins: entries(
                reader,
                &AUTH,
                written_logins.expose().trim().into(),
                "scheme:secret",
                login,
            ),
            sasl: ZooKeeperSasl::read(reader, acl.iter().any(|entry| entry.scheme == "sasl")),
            tls,
            acl,
            root: node_path(reader, &STORE_PATH) + "/SpinneryRoot",
            max_submission_bytes: reader.get(&MAX_ZNODE_BYTES).into(),
        }
    }
}

fn acl_entry(entry: &str) -> Option<ZooKeeperAcl> {
    let (scheme, rest) = entry.split_once(':')?;
    let (id, rights) = rest.rsplit_once(':')?;
    let acl = ZooKeeperAcl { scheme: scheme.into(), id: id.into(), rights: rights.into() };
    (!rights.is_empty() && rights.chars().all(|right| "rwcda".contains(right))).then_some(acl)
}

/// Parses a list in the key's value or, after `@`, in a file. No message quotes the list, because
/// it may hold passwords.
fn entries<T>(
    reader: &mut Reader,
    key: &Key<Text>,
    mut text: String,
    form: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Vec<T> {
    if let Some(file) = text.strip_prefix('@').map(str::trim) {
        match read_text(file.as_ref()) {
            Ok(contents) => text = contents,
            Err(error) => {
                reader.error(key.name, format!("cannot read {}: {error}", quoted(file)));
                return Vec::new();
            }
        }
    }
    let listed = lines(&text).flat_map(|(_, line)| line.split(','));
    let listed = listed.map(str::trim).filter(|entry| !entry.is_empty());
    listed.map(parse).collect::<Option<_>>().unwrap_or_else(|| {
        reader.error(key.name, format!("has an entry that is not of the form {form}"));
        Vec::new()
    })
}

/// Reads the path of a znode, and removes any trailing slash.
pub(super) fn node_path(reader: &mut Reader, key: &Key<Text>) -> String {
    let path = reader.get(key);
    if !path.starts_with('/') || path.contains("//") {
        reader.error(key.name, format!("{} is not a path from ZooKeeper's root", quoted(&path)));
    }
    path.trim_end_matches('/').to_owned()
}
