//! The settings of Hadoop's `LdapGroupsMapping`.

use std::sync::LazyLock;
use std::time::Duration;

use regex_lite::Regex;
use spinnery_tls::{ClientOptions, KeystoreFile, Password, StoreFile, TlsClient};

use super::{
    LDAP_ATTEMPTS, LDAP_ATTEMPTS_PER_SERVER, LDAP_BASE, LDAP_BIND_PASSWORD,
    LDAP_BIND_PASSWORD_ALIAS, LDAP_BIND_PASSWORD_FILE, LDAP_BIND_USER, LDAP_BIND_USERS,
    LDAP_BIND_USERS_SETTING, LDAP_CONNECT_TIMEOUT, LDAP_GROUP_BASE, LDAP_GROUP_FILTER,
    LDAP_GROUP_FILTER_ARGUMENTS, LDAP_GROUP_NAME, LDAP_KEYSTORE, LDAP_KEYSTORE_PASSWORD,
    LDAP_KEYSTORE_PASSWORD_FILE, LDAP_LEVELS, LDAP_MEMBER, LDAP_MEMBER_OF, LDAP_NAME_CASE,
    LDAP_POSIX_GID, LDAP_POSIX_UID, LDAP_READ_TIMEOUT, LDAP_SEARCH_TIMEOUT, LDAP_TRUSTSTORE,
    LDAP_TRUSTSTORE_PASSWORD, LDAP_TRUSTSTORE_PASSWORD_FILE, LDAP_URLS, LDAP_USER_BASE,
    LDAP_USER_FILTER, LDAP_USES_TLS, PROVIDER_SETTING,
};
use crate::keys::Key;
use crate::security::tls::{jvm_truststore, passwords, store_at};
use crate::values::{HostPort, Kind, Millis, Text, Verbatim};
use crate::{Reader, quoted};

const PREFIX: &str = "hadoop.security.group.mapping.ldap.";
const RELOAD_INTERVAL: Duration = Duration::from_secs(10);
/// Stands for Hadoop's timeout of 0, which is none.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);

/// How to find a user's groups in one directory.
#[derive(Clone, Debug)]
pub struct LdapSettings {
    /// Replicas, of which one is used until it fails.
    pub servers: Vec<LdapServer>,
    /// Present if any server is reached with TLS.
    pub tls: Option<TlsClient>,
    /// Empty for anonymous searches.
    pub bind_users: Vec<BindUser>,
    pub user_base: String,
    pub group_base: String,
    /// `{0}` stands for the user's name.
    pub user_filter: String,
    pub group_filter: String,
    pub group_search: GroupSearch,
    pub member_attribute: String,
    pub member_of_attribute: Option<String>,
    pub group_name_attribute: String,
    /// How many levels of groups within groups count.
    pub levels: u32,
    pub name_case: NameCase,
    pub connect_timeout: Duration,
    pub read_timeout: Duration,
    /// Zero for no limit.
    pub search_time_limit: Duration,
    pub attempts: u32,
    pub attempts_per_server: u32,
}

/// One server of a directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LdapServer {
    /// `ldap://` or `ldaps://`, the host, and perhaps a port.
    pub url: String,
    /// The path of the configured URL, still percent-encoded. The bases are relative to it.
    pub root: String,
}

/// An account to bind with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BindUser {
    pub name: String,
    pub password: Password,
}

/// How a user's entry leads to the groups.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupSearch {
    /// Groups list their members' distinguished names.
    ByName,
    /// A group has the user's group id, or lists the user's id. These are the attributes' names.
    Posix { uid: String, gid: String },
    /// These attributes of the user fill `{0}`, `{1}` and so on in the groups' filter.
    Custom(Vec<String>),
}

/// How groups' names are converted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameCase {
    Unchanged,
    Lower,
    Upper,
}

impl LdapSettings {
    pub(super) fn read(reader: &mut Reader, provider: Option<&str>) -> Self {
        let mut keys = LdapKeys { reader, provider };
        let servers = keys.servers();
        let uses_tls = servers.iter().any(|server| server.url.starts_with("ldaps:"));
        let base = keys.get(&LDAP_BASE);
        let user_filter = keys.filter(&LDAP_USER_FILTER);
        let group_filter = keys.filter(&LDAP_GROUP_FILTER);
        if !user_filter.contains("{0}") {
            let message =
                "lacks {0}, so all users would get the same groups; write {0} for the name";
            keys.error(LDAP_USER_FILTER.name, message);
        }
        let arguments = keys.get(&LDAP_GROUP_FILTER_ARGUMENTS);
        let group_search = if !arguments.is_empty() {
            GroupSearch::Custom(arguments)
        } else if group_filter.contains("posixGroup") && user_filter.contains("posixAccount") {
            GroupSearch::Posix { uid: keys.get(&LDAP_POSIX_UID), gid: keys.get(&LDAP_POSIX_GID) }
        } else {
            GroupSearch::ByName
        };
        LdapSettings {
            servers,
            tls: if uses_tls { keys.tls_client() } else { None },
            bind_users: keys.bind_users(),
            user_base: keys.text(LDAP_USER_BASE.name).unwrap_or(base.clone()),
            group_base: keys.text(LDAP_GROUP_BASE.name).unwrap_or(base),
            user_filter,
            group_filter,
            group_search,
            member_attribute: keys.get(&LDAP_MEMBER),
            member_of_attribute: keys.text(LDAP_MEMBER_OF.name),
            group_name_attribute: keys.get(&LDAP_GROUP_NAME),
            levels: keys.get(&LDAP_LEVELS),
            name_case: NameCase::Unchanged,
            connect_timeout: keys.timeout(&LDAP_CONNECT_TIMEOUT),
            read_timeout: keys.timeout(&LDAP_READ_TIMEOUT),
            search_time_limit: keys.get(&LDAP_SEARCH_TIMEOUT),
            attempts: keys.get(&LDAP_ATTEMPTS),
            attempts_per_server: keys.get(&LDAP_ATTEMPTS_PER_SERVER),
        }
    }

    pub(super) fn read_rule_based(reader: &mut Reader, provider: Option<&str>) -> Self {
        let mut keys = LdapKeys { reader, provider };
        let rule = keys.get(&LDAP_NAME_CASE);
        let name_case = match rule.to_lowercase().as_str() {
            "to_lower" => NameCase::Lower,
            "to_upper" => NameCase::Upper,
            "none" => NameCase::Unchanged,
            _ => {
                let remedy = "write none, to_lower or to_upper";
                keys.error(
                    LDAP_NAME_CASE.name,
                    format!("{} is not valid; {remedy}", quoted(&rule)),
                );
                NameCase::Unchanged
            }
        };
        LdapSettings { name_case, ..LdapSettings::read(reader, provider) }
    }
}

/// The LDAP keys as one mapping sees them. A provider of the composite mapping may replace each.
struct LdapKeys<'a> {
    reader: &'a mut Reader,
    provider: Option<&'a str>,
}

impl LdapKeys<'_> {
    /// The name under which this mapping finds a key. It is noted, so that a refresh sees changes.
    fn name(&mut self, common: &str) -> String {
        let Some(provider) = self.provider else { return common.to_owned() };
        let parts = [provider, common.strip_prefix(PREFIX).unwrap_or(common)];
        match self.reader.optional_for(&PROVIDER_SETTING, &parts) {
            Some(_) => PROVIDER_SETTING.name_for(&parts),
            None => common.to_owned(),
        }
    }

    fn get<K: Kind>(&mut self, key: &Key<K>) -> K::Value {
        let name = self.name(key.name);
        let common = self.reader.get(key);
        self.reader.named::<K>(&name).unwrap_or(common)
    }

    /// A key's value, unless it is unset or empty.
    fn text(&mut self, common: &str) -> Option<String> {
        let name = self.name(common);
        self.reader.named::<Text>(&name).filter(|text| !text.is_empty())
    }

    fn error(&mut self, common: &str, message: impl Into<String>) {
        let name = self.name(common);
        self.reader.error(&name, message);
    }

    fn timeout(&mut self, key: &Key<Millis>) -> Duration {
        let timeout = self.get(key);
        if timeout.is_zero() { LONGEST_TIMEOUT } else { timeout.min(LONGEST_TIMEOUT) }
    }

    fn servers(&mut self) -> Vec<LdapServer> {
        let uses_tls = self.get(&LDAP_USES_TLS);
        let urls = self.get(&LDAP_URLS);
        if urls.is_empty() {
            self.error(LDAP_URLS.name, "is needed for groups from LDAP; list the servers");
        }
        let mut servers: Vec<LdapServer> = Vec::new();
        // Java also takes several URLs that are separated by spaces.
        for url in urls.iter().flat_map(|urls| urls.split_whitespace()) {
            match parse_url(url, uses_tls) {
                Some(server) => servers.push(server),
                None => {
                    let remedy =
                        "write ldap://host:port or ldaps://host:port, with %2C for a comma";
                    self.error(LDAP_URLS.name, format!("{} is not valid; {remedy}", quoted(url)));
                }
            }
        }
        servers
    }

    /// A filter in the strict form of RFC 4515. Java also takes white space between the parts, and
    /// does without the outer parentheses.
    fn filter(&mut self, key: &Key<Text>) -> String {
        static SPACE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\s*(\()\s*|(\))\s+").expect("the pattern is valid"));
        let written = self.get(key);
        if written.matches('(').count() != written.matches(')').count() {
            self.error(key.name, "has a parenthesis without its partner; add or remove one");
        }
        let filter = SPACE.replace_all(&written, "$1$2");
        if filter.starts_with('(') { filter.into_owned() } else { format!("({filter})") }
    }

    fn bind_users(&mut self) -> Vec<BindUser> {
        let names = self.get(&LDAP_BIND_USERS);
        if names.is_empty() {
            return Vec::from_iter(self.bind_user(&|key| key.to_owned()));
        }
        let mut users = Vec::new();
        for name in names {
            let own_key = |key: &str| {
                let suffix = &key[PREFIX.len() + "bind.".len()..];
                LDAP_BIND_USERS_SETTING.name_for(&[&name, suffix])
            };
            match self.bind_user(&own_key) {
                Some(user) => users.push(user),
                None => self.error(&own_key(LDAP_BIND_USER.name), "is needed, with a password"),
            }
        }
        users
    }

    /// `own_key` maps the keys of the single bind user to this user's.
    fn bind_user(&mut self, own_key: &dyn Fn(&str) -> String) -> Option<BindUser> {
        let name = self.text(&own_key(LDAP_BIND_USER.name))?;
        let alias = self.text(&own_key(LDAP_BIND_PASSWORD_ALIAS.name));
        let password_key = own_key(LDAP_BIND_PASSWORD.name);
        let password = alias
            .and_then(|alias| passwords::read_alias(self.reader, &alias))
            .or_else(|| self.password(&password_key, &own_key(LDAP_BIND_PASSWORD_FILE.name)));
        if password.is_none() {
            let key = self.name(&password_key);
            // This turns a provider's failure into an error.
            passwords::read_needed(self.reader, &key);
            self.reader.warn(&key, "was not found, so searches are anonymous; set it");
        }
        Some(BindUser { name, password: password? })
    }

    fn password(&mut self, key: &str, file_key: &str) -> Option<Password> {
        let key = self.name(key);
        passwords::read(self.reader, &key).or_else(|| {
            let read = passwords::read_file(self.text(file_key)?.as_ref());
            read.map_err(|failure| self.error(file_key, failure))
                .ok()
                .filter(|password| !password.is_empty())
        })
    }

    fn store(
        &mut self,
        location: &Key<Text>,
        password: &Key<Verbatim>,
        file: &Key<Text>,
    ) -> Option<StoreFile> {
        let location = self.text(location.name)?;
        Some(store_at(&location, self.password(password.name, file.name)))
    }

    fn tls_client(&mut self) -> Option<TlsClient> {
        let truststore =
            self.store(&LDAP_TRUSTSTORE, &LDAP_TRUSTSTORE_PASSWORD, &LDAP_TRUSTSTORE_PASSWORD_FILE);
        let keystore =
            self.store(&LDAP_KEYSTORE, &LDAP_KEYSTORE_PASSWORD, &LDAP_KEYSTORE_PASSWORD_FILE);
        let options = ClientOptions {
            truststore: truststore.or_else(|| jvm_truststore(self.reader)),
            keystore: keystore.map(|store| KeystoreFile { store, key_password: None }),
            reload_interval: Some(RELOAD_INTERVAL),
            ..ClientOptions::default()
        };
        TlsClient::new(options)
            .map_err(|error| self.error(LDAP_USES_TLS.name, error.to_string()))
            .ok()
    }
}

fn parse_url(url: &str, uses_tls: bool) -> Option<LdapServer> {
    let (scheme, rest) = url.split_once("://")?;
    let (authority, root) = rest.split_once('/').unwrap_or((rest, ""));
    let scheme = match scheme.to_lowercase().as_str() {
        "ldap" if !uses_tls => "ldap",
        "ldap" | "ldaps" => "ldaps",
        _ => return None,
    };
    HostPort::<389>::parse(authority).ok()?;
    Some(LdapServer { url: format!("{scheme}://{authority}"), root: root.to_owned() })
}
