//! When a changed key takes effect.

use std::collections::BTreeMap;
use std::fmt;

/// What brings a changed key into force: a restart, or one of `rmadmin`'s refreshes.
///
/// Each refresh applies its own keys and no others, as in Hadoop. An administrator who reloads the
/// queues does not expect a node that is already in the exclude file to be shut out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refresh {
    Restart,
    Queues,
    MaxPriority,
    AdminAcls,
    ServiceAcls,
    ProxyUsers,
    Groups,
    Nodes,
    NodeSizes,
}

impl Refresh {
    /// The `rmadmin` flag that triggers this refresh.
    pub fn flag(self) -> Option<&'static str> {
        Some(match self {
            Refresh::Restart => return None,
            Refresh::Queues => "-refreshQueues",
            Refresh::MaxPriority => "-refreshClusterMaxPriority",
            Refresh::AdminAcls => "-refreshAdminAcls",
            Refresh::ServiceAcls => "-refreshServiceAcl",
            Refresh::ProxyUsers => "-refreshSuperUserGroupsConfiguration",
            Refresh::Groups => "-refreshUserToGroupsMappings",
            Refresh::Nodes => "-refreshNodes",
            Refresh::NodeSizes => "-refreshNodesResources",
        })
    }
}

/// A key whose value in the files differs from the value in force.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PendingKey {
    pub name: String,
    /// What would apply the change.
    pub needs: Refresh,
}

/// Leaves out both values, which may be secrets.
impl fmt::Display for PendingKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} has changed, and keeps its earlier value until ",
            crate::printable(&self.name)
        )?;
        match self.needs.flag() {
            Some(flag) => write!(f, "rmadmin {flag}"),
            None => f.write_str("the ResourceManager restarts"),
        }
    }
}

/// The values of the keys that were read and are not at their defaults, so that a refresh can name
/// the changes that it leaves out. The keys of queues, which may be very many, are not among them.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct KeyValues {
    by_name: BTreeMap<String, KeyValue>,
}

/// One key's value, and what applies a change of it.
#[derive(Clone, PartialEq, Eq)]
struct KeyValue {
    refresh: Refresh,
    value: String,
}

/// Leaves out the values, which may be secrets.
impl fmt::Debug for KeyValues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.by_name.keys()).finish()
    }
}

impl KeyValues {
    pub fn insert(&mut self, name: &str, refresh: Refresh, value: String) {
        self.by_name.insert(name.to_owned(), KeyValue { refresh, value });
    }

    /// These values, with those of `fresh` for the keys that `is_applied` picks.
    pub fn merged(&self, fresh: &KeyValues, is_applied: impl Fn(&str, Refresh) -> bool) -> Self {
        let kept = self.by_name.iter().filter(|(name, entry)| !is_applied(name, entry.refresh));
        let taken = fresh.by_name.iter().filter(|(name, entry)| is_applied(name, entry.refresh));
        let by_name = kept.chain(taken).map(|(name, entry)| (name.clone(), entry.clone()));
        KeyValues { by_name: by_name.collect() }
    }

    /// The keys that have another value in `fresh`, by name.
    pub fn differences(&self, fresh: &KeyValues) -> Vec<PendingKey> {
        let all = self.by_name.iter().chain(&fresh.by_name);
        let changed: BTreeMap<&String, Refresh> = all
            .filter(|(name, _)| self.by_name.get(*name) != fresh.by_name.get(*name))
            .map(|(name, entry)| (name, entry.refresh))
            .collect();
        changed.into_iter().map(|(name, needs)| PendingKey { name: name.clone(), needs }).collect()
    }
}
