//! Which sources of groups `hadoop.security.group.mapping` names.

use super::ldap::LdapSettings;
use super::{COMBINES_PROVIDERS, MAPPING, PROVIDER, PROVIDERS};
use crate::{Reader, quoted};

const PACKAGE: &str = "org.apache.hadoop.security.";

/// Where users' groups come from.
#[derive(Debug)]
pub struct GroupSources {
    /// In the order in which they are asked.
    pub sources: Vec<GroupSource>,
    /// If false, the first source that knows any group of the user answers alone.
    pub are_combined: bool,
}

/// One source of groups.
#[derive(Debug)]
pub enum GroupSource {
    /// The host's name service, as `id` uses it.
    Host,
    Ldap(Box<LdapSettings>),
}

impl GroupSources {
    pub(super) fn read(reader: &mut Reader) -> Self {
        let class = reader.get(&MAPPING);
        if class.strip_prefix(PACKAGE) != Some("CompositeGroupsMapping") {
            // `key_support::unsupported` reports a class that is not known here.
            let sources = sources_of(reader, &class, None).unwrap_or(vec![GroupSource::Host]);
            return GroupSources { sources, are_combined: true };
        }
        let names = reader.get(&PROVIDERS);
        if names.is_empty() {
            reader.warn(PROVIDERS.name, "is empty, so nobody has groups; list the mappings");
        }
        let mut sources = Vec::new();
        for name in names {
            let class = reader.get_for(&PROVIDER, &[&name]);
            match sources_of(reader, &class, Some(&name)) {
                Some(found) => sources.extend(found),
                None => {
                    let remedy = "name one of Hadoop's Unix or LDAP mappings";
                    let message = format!("{} is not supported; {remedy}", quoted(&class));
                    reader.error(&PROVIDER.name_for(&[&name]), message);
                }
            }
        }
        GroupSources { sources, are_combined: reader.get(&COMBINES_PROVIDERS) }
    }
}

/// Returns `None` for a class that is not known here.
fn sources_of(
    reader: &mut Reader,
    class: &str,
    provider: Option<&str>,
) -> Option<Vec<GroupSource>> {
    let ldap = |settings| vec![GroupSource::Ldap(Box::new(settings))];
    match class.strip_prefix(PACKAGE)? {
        "NullGroupsMapping" => Some(Vec::new()),
        "LdapGroupsMapping" => Some(ldap(LdapSettings::read(reader, provider))),
        "RuleBasedLdapGroupsMapping" => Some(ldap(LdapSettings::read_rule_based(reader, provider))),
        name if name.contains("BasedUnixGroups") => Some(vec![GroupSource::Host]),
        _ => None,
    }
}
