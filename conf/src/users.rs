//! The settings of group mapping and of proxy users.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use spinnery_records::Acl;

use crate::keys::keys;
use crate::values::{Int, List, Seconds, Text, list};
use crate::{Reader, quoted};

keys! {
    "Users and groups", read by "the ResourceManager" => ProxyUsers;
    MAPPING: Text = "hadoop.security.group.mapping"
        or "org.apache.hadoop.security.JniBasedUnixGroupsMappingWithFallback",
        "Any of Hadoop's Unix mappings means the host's own groups, as `id` shows them." => Groups;
    CACHE_FOR: Seconds = "hadoop.security.groups.cache.secs" or "300",
        "How long a user's groups are cached." => Groups;
    CACHE_FAILURES_FOR: Int = "hadoop.security.groups.negative-cache.secs" or "30",
        "How many seconds a lookup that failed or found no groups is cached. With 0 or \
         less, it is repeated each time." => Groups;
    OVERRIDES: Text = "hadoop.user.group.static.mapping.overrides" or "dr.who=;",
        "Groups that are not looked up: `user1=group1,group2;user2=`." => Groups;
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
    pub(crate) fn read(reader: &mut Reader) -> Self {
        // This only lets a refresh notice a change. `key_support::unsupported` checks the class.
        reader.get(&MAPPING);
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
