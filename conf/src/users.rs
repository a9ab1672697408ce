//! The settings of group mapping and of proxy users.

mod ldap;
mod mapping;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
pub use ldap::{BindUser, GroupSearch, LdapServer, LdapSettings, NameCase};
pub use mapping::{GroupSource, GroupSources};
use spinnery_records::Acl;

use crate::keys::keys;
use crate::values::{Count, Flag, Int, List, Millis, Positive, Seconds, Text, Verbatim, list};
use crate::{Reader, quoted};

keys! {
    "Users and groups", read by "the ResourceManager" => ProxyUsers;
    MAPPING: Text = "hadoop.security.group.mapping"
        or "org.apache.hadoop.security.JniBasedUnixGroupsMappingWithFallback",
        "Any of Hadoop's Unix mappings means the host's own groups, as `id` shows them. \
         `LdapGroupsMapping`, `RuleBasedLdapGroupsMapping`, `CompositeGroupsMapping` and \
         `NullGroupsMapping` work too." => Groups;
    CACHE_FOR: Seconds = "hadoop.security.groups.cache.secs" or "300",
        "How long a user's groups are cached." => Groups;
    CACHE_FAILURES_FOR: Int = "hadoop.security.groups.negative-cache.secs" or "30",
        "How many seconds a lookup that failed or found no groups is cached. With 0 or \
         less, it is repeated each time." => Groups;
    OVERRIDES: Text = "hadoop.user.group.static.mapping.overrides" or "dr.who=;",
        "Groups that are not looked up: `user1=group1,group2;user2=`." => Groups;
    PROVIDERS: List = "hadoop.security.group.mapping.providers",
        "The names of the mappings that `CompositeGroupsMapping` asks, in order." => Groups;
    COMBINES_PROVIDERS: Flag = "hadoop.security.group.mapping.providers.combined" or "true",
        "If false, the first mapping that knows any group of the user answers alone." => Groups;
    PROVIDER: Text = "hadoop.security.group.mapping.provider.<name>",
        "The class of one of those mappings." => Groups;
    PROVIDER_SETTING: Verbatim = "hadoop.security.group.mapping.provider.<name>.ldap.<key>",
        "Replaces one of the LDAP keys for that mapping." => Groups;
    LDAP_URLS: List = "hadoop.security.group.mapping.ldap.url",
        "The servers, as `ldap://host:port` or `ldaps://host:port`." => Groups;
    LDAP_USES_TLS: Flag = "hadoop.security.group.mapping.ldap.ssl" or "false",
        "Whether `ldap://` means TLS too." => Groups;
    LDAP_TRUSTSTORE: Text = "hadoop.security.group.mapping.ldap.ssl.truststore",
        "The store of trusted certificates, instead of the system's roots." => Groups;
    LDAP_TRUSTSTORE_PASSWORD: Verbatim = "hadoop.security.group.mapping.ldap.ssl.truststore.password",
        "That store's password." => Groups;
    LDAP_TRUSTSTORE_PASSWORD_FILE: Text = "hadoop.security.group.mapping.ldap.ssl.truststore.password.file",
        "A file with that store's password." => Groups;
    LDAP_KEYSTORE: Text = "hadoop.security.group.mapping.ldap.ssl.keystore",
        "The store with a client certificate, for servers that ask for one." => Groups;
    LDAP_KEYSTORE_PASSWORD: Verbatim = "hadoop.security.group.mapping.ldap.ssl.keystore.password",
        "That store's password." => Groups;
    LDAP_KEYSTORE_PASSWORD_FILE: Text = "hadoop.security.group.mapping.ldap.ssl.keystore.password.file",
        "A file with that store's password." => Groups;
    LDAP_BIND_USER: Text = "hadoop.security.group.mapping.ldap.bind.user",
        "The name to bind with. Without it, searches are anonymous." => Groups;
    LDAP_BIND_PASSWORD: Verbatim = "hadoop.security.group.mapping.ldap.bind.password",
        "That user's password." => Groups;
    LDAP_BIND_PASSWORD_ALIAS: Text = "hadoop.security.group.mapping.ldap.bind.password.alias",
        "The alias of that user's password in a credential provider." => Groups;
    LDAP_BIND_PASSWORD_FILE: Text = "hadoop.security.group.mapping.ldap.bind.password.file",
        "A file with that user's password." => Groups;
    LDAP_BIND_USERS: List = "hadoop.security.group.mapping.ldap.bind.users",
        "Names for several users to bind with. The next is tried when one is refused." => Groups;
    LDAP_BIND_USERS_SETTING: Verbatim = "hadoop.security.group.mapping.ldap.bind.users.<name>.bind.<key>",
        "The `user`, `password`, `password.alias` or `password.file` of one of them." => Groups;
    LDAP_BASE: Text = "hadoop.security.group.mapping.ldap.base",
        "The entry under which users and groups are sought." => Groups;
    LDAP_USER_BASE: Text = "hadoop.security.group.mapping.ldap.userbase",
        "Replaces the base for users." => Groups;
    LDAP_GROUP_BASE: Text = "hadoop.security.group.mapping.ldap.groupbase",
        "Replaces the base for groups." => Groups;
    LDAP_USER_FILTER: Text = "hadoop.security.group.mapping.ldap.search.filter.user"
        or "(&(objectClass=user)(sAMAccountName={0}))",
        "Finds a user's entry. `{0}` is the name, escaped." => Groups;
    LDAP_GROUP_FILTER: Text = "hadoop.security.group.mapping.ldap.search.filter.group"
        or "(objectClass=group)",
        "Matches groups. If it has `posixGroup` and the users' filter has \
         `posixAccount`, groups are found by the user's ids." => Groups;
    LDAP_GROUP_FILTER_ARGUMENTS: List = "hadoop.security.group.mapping.ldap.group.search.filter.pattern",
        "The user's attributes, or `userDN`, that fill `{0}`, `{1}` and so on in the \
         groups' filter, which is then used alone." => Groups;
    LDAP_MEMBER: Text = "hadoop.security.group.mapping.ldap.search.attr.member" or "member",
        "The attribute that lists a group's members." => Groups;
    LDAP_MEMBER_OF: Text = "hadoop.security.group.mapping.ldap.search.attr.memberof",
        "The attribute that lists a user's groups, which saves a search." => Groups;
    LDAP_GROUP_NAME: Text = "hadoop.security.group.mapping.ldap.search.attr.group.name" or "cn",
        "The attribute with a group's name." => Groups;
    LDAP_LEVELS: Count = "hadoop.security.group.mapping.ldap.search.group.hierarchy.levels" or "0",
        "How many levels of groups within groups count." => Groups;
    LDAP_POSIX_UID: Text = "hadoop.security.group.mapping.ldap.posix.attr.uid.name" or "uidNumber",
        "The user's attribute that a POSIX group lists its members by." => Groups;
    LDAP_POSIX_GID: Text = "hadoop.security.group.mapping.ldap.posix.attr.gid.name" or "gidNumber",
        "The attribute with a POSIX group's id, and a user's primary group." => Groups;
    LDAP_NAME_CASE: Text = "hadoop.security.group.mapping.ldap.conversion.rule" or "none",
        "For `RuleBasedLdapGroupsMapping`: `to_lower` or `to_upper` converts groups' \
         names." => Groups;
    LDAP_CONNECT_TIMEOUT: Millis = "hadoop.security.group.mapping.ldap.connection.timeout.ms"
        or "60000",
        "How long a server may take to accept a connection. 0 means an hour." => Groups;
    LDAP_READ_TIMEOUT: Millis = "hadoop.security.group.mapping.ldap.read.timeout.ms" or "60000",
        "How long a server may take to answer. 0 means an hour." => Groups;
    LDAP_SEARCH_TIMEOUT: Millis = "hadoop.security.group.mapping.ldap.directory.search.timeout"
        or "10000",
        "The time limit that a search asks the server for." => Groups;
    LDAP_ATTEMPTS: Positive = "hadoop.security.group.mapping.ldap.num.attempts" or "3",
        "How often a lookup is tried. It goes on until every server has been tried." => Groups;
    LDAP_ATTEMPTS_PER_SERVER: Positive = "hadoop.security.group.mapping.ldap.num.attempts.before.failover"
        or "3",
        "How often one server is tried before the next." => Groups;
    PROXY_USERS: List = "hadoop.proxyuser.<user>.users",
        "The users whom this proxy user may impersonate, or `*`.";
    PROXY_GROUPS: List = "hadoop.proxyuser.<user>.groups",
        "The groups whose members this proxy user may impersonate, or `*`.";
    PROXY_HOSTS: List = "hadoop.proxyuser.<user>.hosts",
        "The hosts, addresses or CIDR ranges from which this proxy user may impersonate others, \
         or `*`.";
    OWN_PROXY_USERS: List = "yarn.resourcemanager.proxyuser.<user>.users",
        "Replaces `hadoop.proxyuser.<user>.users`.";
    OWN_PROXY_GROUPS: List = "yarn.resourcemanager.proxyuser.<user>.groups",
        "Replaces `hadoop.proxyuser.<user>.groups`.";
    OWN_PROXY_HOSTS: List = "yarn.resourcemanager.proxyuser.<user>.hosts",
        "Replaces `hadoop.proxyuser.<user>.hosts`.";
}

/// How users' groups are looked up and cached.
#[derive(Clone, Debug)]
pub struct GroupSettings {
    /// Each reading of the settings makes a new one, so its address tells whether it has changed.
    pub sources: Arc<GroupSources>,
    /// The groups of the users who are never looked up.
    pub overrides: BTreeMap<String, Vec<String>>,
    pub cache_for: Duration,
    /// How long a lookup that failed or found no groups is cached.
    pub cache_failures_for: Duration,
}

/// The rule of each proxy user, by that user's name.
pub type ProxyUsers = BTreeMap<String, ProxyRule>;

/// Whom one proxy user may impersonate, and from where.
#[derive(Clone, Debug, PartialEq)]
pub struct ProxyRule {
    pub may_act_for: Acl,
    pub hosts: Vec<Hosts>,
}

/// One entry of a proxy user's `hosts` list.
#[derive(Clone, Debug, PartialEq)]
pub enum Hosts {
    Any,
    Network(IpNet),
    Named(String),
}

impl Hosts {
    pub(crate) fn parse(entry: String) -> Self {
        match entry.parse::<IpNet>().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from)) {
            Ok(network) => Hosts::Network(network),
            Err(_) if entry == "*" => Hosts::Any,
            Err(_) => Hosts::Named(entry),
        }
    }
}

impl GroupSettings {
    pub fn read(reader: &mut Reader) -> Self {
        let mut overrides = BTreeMap::new();
        for entry in
            reader.get(&OVERRIDES).split(';').map(str::trim).filter(|entry| !entry.is_empty())
        {
            let (user, groups) = entry.split_once('=').unwrap_or((entry, ""));
            if user.trim().is_empty() || groups.contains('=') {
                let message = format!(
                    "{} is not valid; write user=group1,group2 and a semicolon before the next user",
                    quoted(entry)
                );
                reader.error(OVERRIDES.name, message);
            }
            overrides.insert(user.trim().to_owned(), list(groups).map(str::to_owned).collect());
        }
        let failure_seconds = u64::try_from(reader.get(&CACHE_FAILURES_FOR)).unwrap_or(0);
        GroupSettings {
            sources: Arc::new(GroupSources::read(reader)),
            overrides,
            cache_for: reader.get(&CACHE_FOR),
            cache_failures_for: Duration::from_secs(failure_seconds),
        }
    }
}

pub(crate) fn read_proxy_users(reader: &mut Reader) -> ProxyUsers {
    let mut proxies = ProxyUsers::new();
    for prefix in ["hadoop.proxyuser.", "yarn.resourcemanager.proxyuser."] {
        for name in reader.names_under(prefix) {
            if let Some((user, _)) = name[prefix.len()..].rsplit_once('.') {
                proxies.insert(user.to_owned(), read_rule(reader, user));
            }
        }
    }
    proxies
}

fn read_rule(reader: &mut Reader, user: &str) -> ProxyRule {
    let mut items = |common, own| {
        let common = reader.get_for::<List>(common, &[user]);
        reader.optional_for::<List>(own, &[user]).unwrap_or(common)
    };
    let users = items(&PROXY_USERS, &OWN_PROXY_USERS).join(",");
    let groups = items(&PROXY_GROUPS, &OWN_PROXY_GROUPS).join(",");
    let hosts = items(&PROXY_HOSTS, &OWN_PROXY_HOSTS).into_iter().map(Hosts::parse);
    ProxyRule { hosts: hosts.collect(), may_act_for: Acl::parse(&format!("{users} {groups}")) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Site;

    #[test]
    fn the_resourcemanagers_own_proxy_keys_win() {
        let site = Site::from_pairs([
            ("hadoop.proxyuser.hive.users", "*"),
            ("hadoop.proxyuser.hive.hosts", "10.0.0.0/8, 127.0.0.1,\n gateway"),
            ("yarn.resourcemanager.proxyuser.hive.users", "ann, bob"),
        ]);
        let network = |text: &str| Hosts::Network(text.parse().unwrap());
        let hosts =
            vec![network("10.0.0.0/8"), network("127.0.0.1/32"), Hosts::Named("gateway".into())];
        let expected = ProxyRule { may_act_for: Acl::parse("ann,bob"), hosts };
        assert_eq!(site.read(read_proxy_users).settings["hive"], expected);
    }

    #[test]
    fn overrides_are_read_and_a_missing_semicolon_is_named() {
        let read = |text| Site::from_pairs([(OVERRIDES.name, text)]).read(GroupSettings::read);
        let overrides = read("ann=a, b;\n bob=;").settings.overrides;
        assert_eq!(
            overrides,
            [("ann".into(), vec!["a".into(), "b".into()]), ("bob".into(), vec![])].into()
        );
        assert!(read("ann=a bob=b").problems[0].message.contains("semicolon"));
    }
}
