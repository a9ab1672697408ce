//! Service-level authorization: the rules of hadoop-policy.xml for who may use each protocol.

use std::collections::BTreeMap;
use std::net::{IpAddr, ToSocketAddrs};

use spinnery_records::Acl;

use crate::keys::keys;
use crate::values::{AccessList, Flag, List};
use crate::{Hosts, Reader};

keys! {
    "Service-level authorization", read by "both daemons" => ServiceAcls;
    ENABLED: Flag = "hadoop.security.authorization" or "false",
        "Whether the other keys here apply. They belong in hadoop-policy.xml." => Restart;
    ALLOWED: AccessList = "security.<service>.protocol.acl",
        "Who may use a protocol: `applicationclient`, `applicationmaster`, `containermanagement`, \
         `resourcetracker`, `resourcemanager-administration` or `ha.service`.";
    BLOCKED: AccessList = "security.<service>.protocol.acl.blocked", "Who may not.";
    ALLOWED_HOSTS: List = "security.<service>.protocol.hosts",
        "The hosts, addresses and CIDR ranges from which it may be used.";
    BLOCKED_HOSTS: List = "security.<service>.protocol.hosts.blocked", "Those from which it may not.";
    DEFAULT_ALLOWED: AccessList = "security.service.authorization.default.acl" or "*",
        "For a protocol without its own `acl`.";
    DEFAULT_BLOCKED: AccessList = "security.service.authorization.default.acl.blocked",
        "For a protocol without its own `acl.blocked`.";
    DEFAULT_ALLOWED_HOSTS: List = "security.service.authorization.default.hosts" or "*",
        "For a protocol without its own `hosts`.";
    DEFAULT_BLOCKED_HOSTS: List = "security.service.authorization.default.hosts.blocked",
        "For a protocol without its own `hosts.blocked`.";
}

const POLICY_FILE: &str = "hadoop-policy.xml";

/// Each protocol's name in the keys, and on the wire after `org.apache.hadoop.`.
const SERVICES: [(&str, &str); 6] = [
    ("applicationclient", "yarn.api.ApplicationClientProtocolPB"),
    ("applicationmaster", "yarn.api.ApplicationMasterProtocolPB"),
    ("containermanagement", "yarn.api.ContainerManagementProtocolPB"),
    ("resourcetracker", "yarn.server.api.ResourceTrackerPB"),
    ("resourcemanager-administration", "yarn.server.api.ResourceManagerAdministrationProtocolPB"),
    ("ha.service", "ha.HAServiceProtocol"),
];

/// The rule of each of YARN's protocols, by its name on the wire.
#[derive(Clone, Debug)]
pub struct ServicePolicy(BTreeMap<String, ServiceRule>);

/// Who may use one protocol, and from where.
#[derive(Clone, Debug)]
pub struct ServiceRule {
    /// The key of the ACL, for messages.
    pub key: String,
    allowed: Acl,
    blocked: Acl,
    allowed_hosts: Vec<Hosts>,
    blocked_hosts: Vec<Hosts>,
}

impl ServicePolicy {
    /// Returns `None` if service-level authorization is off.
    pub(crate) fn read(reader: &mut Reader) -> Option<Self> {
        if !reader.get(&ENABLED) {
            return None;
        }
        reader.add_keys_of(POLICY_FILE, "security.");
        let rules = SERVICES.map(|(service, protocol)| {
            (format!("org.apache.hadoop.{protocol}"), ServiceRule::read(reader, service))
        });
        Some(ServicePolicy(rules.into()))
    }

    /// Replaces the host names in the rules with their addresses. Until then they match nothing, so
    /// a daemon must call this before it uses the rules. Returns the names that did not resolve.
    /// Blocking.
    pub fn resolve_hosts(&mut self) -> Vec<String> {
        let mut addresses_by_name = BTreeMap::new();
        for rule in self.0.values_mut() {
            for hosts in [&mut rule.allowed_hosts, &mut rule.blocked_hosts] {
                for entry in std::mem::take(hosts) {
                    let Hosts::Named(name) = entry else {
                        hosts.push(entry);
                        continue;
                    };
                    let addresses = addresses_by_name.entry(name).or_insert_with_key(|name| {
                        Vec::from_iter((name.as_str(), 0).to_socket_addrs().into_iter().flatten())
                    });
                    hosts.extend(
                        addresses.iter().map(|address| Hosts::Network(address.ip().into())),
                    );
                }
            }
        }
        addresses_by_name.retain(|_, addresses| addresses.is_empty());
        addresses_by_name.into_keys().collect()
    }

    /// Returns `None` for a protocol that is not YARN's.
    pub fn rule_of(&self, protocol: &str) -> Option<&ServiceRule> {
        self.0.get(protocol)
    }
}

impl ServiceRule {
    fn read(reader: &mut Reader, service: &str) -> Self {
        let mut acl = |own, default| {
            let default = reader.get(default);
            reader.optional_for(own, &[service]).unwrap_or(default)
        };
        let allowed = acl(&ALLOWED, &DEFAULT_ALLOWED);
        let blocked = acl(&BLOCKED, &DEFAULT_BLOCKED);
        let mut hosts = |own, default| {
            let default = reader.get::<List>(default);
            let entries = reader.optional_for::<List>(own, &[service]).unwrap_or(default);
            entries.into_iter().map(Hosts::parse).collect()
        };
        ServiceRule {
            key: ALLOWED.name_for(&[service]),
            allowed,
            blocked,
            allowed_hosts: hosts(&ALLOWED_HOSTS, &DEFAULT_ALLOWED_HOSTS),
            blocked_hosts: hosts(&BLOCKED_HOSTS, &DEFAULT_BLOCKED_HOSTS),
        }
    }

    pub fn allows_user(&self, user: &str, groups: &[String]) -> bool {
        self.allowed.allows(user, groups) && !self.blocked.allows(user, groups)
    }

    /// Whether a group that `groups` lacks could change the decision, by blocking the user or by
    /// letting the user in. After a failed lookup, the user can then be neither admitted nor denied.
    pub fn depends_on_more_groups(&self, user: &str, groups: &[String]) -> bool {
        if self.blocked.allows(user, groups) {
            return false;
        }
        if self.allowed.allows(user, groups) {
            return self.blocked.has_groups();
        }
        self.allowed.has_groups()
    }

    pub fn allows_address(&self, address: IpAddr) -> bool {
        let includes = |entry: &Hosts| match entry {
            Hosts::Any => true,
            Hosts::Network(network) => network.contains(&address),
            Hosts::Named(_) => false,
        };
        self.allowed_hosts.iter().any(includes) && !self.blocked_hosts.iter().any(includes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Site;

    #[test]
    fn a_protocols_own_keys_replace_the_defaults_and_blocking_wins() {
        let site = Site::from_pairs([
            ("hadoop.security.authorization", "true"),
            ("security.service.authorization.default.acl", "yarn"),
            ("security.applicationclient.protocol.acl", " staff"),
            ("security.applicationclient.protocol.acl.blocked", "eve"),
            ("security.ha.service.protocol.hosts", "10.0.0.0/8, localhost"),
            ("security.ha.service.protocol.hosts.blocked", "10.0.0.9"),
        ]);
        let mut policy = site.read(ServicePolicy::read).settings.unwrap();
        assert!(policy.resolve_hosts().is_empty());
        let client =
            policy.rule_of("org.apache.hadoop.yarn.api.ApplicationClientProtocolPB").unwrap();
        let staff = ["staff".to_owned()];
        assert!(client.allows_user("ann", &staff));
        assert!(!client.allows_user("eve", &staff) && !client.allows_user("yarn", &[]));
        let ha = policy.rule_of("org.apache.hadoop.ha.HAServiceProtocol").unwrap();
        assert!(ha.allows_user("yarn", &[]) && !ha.allows_user("ann", &staff));
        let allowed = ["10.0.0.8", "127.0.0.1", "10.0.0.9", "11.0.0.1"];
        let allowed = allowed.map(|address| ha.allows_address(address.parse().unwrap()));
        assert_eq!(allowed, [true, true, false, false]);
    }

    #[test]
    fn unknown_groups_matter_only_where_a_group_could_change_the_decision() {
        let depends = |allowed, blocked| {
            let site = Site::from_pairs([
                ("security.service.authorization.default.acl", allowed),
                ("security.service.authorization.default.acl.blocked", blocked),
            ]);
            let rule = site.read(|reader| ServiceRule::read(reader, "ha.service")).settings;
            rule.depends_on_more_groups("ann", &[])
        };
        assert!(depends("*", " guests") && depends("ann", " guests") && depends(" staff", "eve"));
        assert!(!depends("*", "eve") && !depends("ann staff", "eve"));
        assert!(!depends("bob", " guests") && !depends(" staff", "ann guests"));
    }
}
