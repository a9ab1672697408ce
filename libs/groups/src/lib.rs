//! Looks up users' groups where `hadoop.security.group.mapping` says: on the host, in LDAP, or in
//! several such sources.

mod ldap;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use ldap::Directory;
use spinnery_conf::GroupSettings;
pub use spinnery_conf::accounts::GroupLookup;
use spinnery_conf::accounts::look_up_groups;
use spinnery_conf::users::{GroupSource, GroupSources};

/// A site's group mapping, with its static overrides. It caches nothing, but remembers which LDAP
/// server answers, so keep it for as long as the settings hold.
pub struct GroupMapping {
    settings: Arc<GroupSources>,
    overrides: BTreeMap<String, Vec<String>>,
    sources: Vec<Source>,
}

enum Source {
    Host,
    Ldap(Box<Directory>),
}

impl GroupMapping {
    /// Connects to nothing yet.
    pub fn new(settings: &GroupSettings) -> Self {
        let source = |source: &GroupSource| match source {
            GroupSource::Host => Source::Host,
            GroupSource::Ldap(ldap) => Source::Ldap(Box::new(Directory::new((**ldap).clone()))),
        };
        GroupMapping {
            settings: Arc::clone(&settings.sources),
            overrides: settings.overrides.clone(),
            sources: settings.sources.sources.iter().map(source).collect(),
        }
    }

    /// False once the settings have been read again.
    pub fn is_built_from(&self, settings: &GroupSettings) -> bool {
        Arc::ptr_eq(&self.settings, &settings.sources)
    }

    /// A source that fails is logged, adds no groups, and marks the result as failed.
    ///
    /// Blocking, for as long as the timeouts allow. It must not be called from an async task.
    pub fn look_up(&self, user: &str) -> GroupLookup {
        if let Some(fixed) = self.overrides.get(user) {
            return GroupLookup { names: fixed.clone(), is_complete: true, has_failed: false };
        }
        let mut names = Vec::new();
        let mut has_failed = false;
        let mut lacks_some = false;
        for source in &self.sources {
            match source {
                Source::Host => {
                    let found = look_up_groups(user);
                    has_failed |= found.has_failed;
                    // An unknown user lacks nothing, since another source may know the name.
                    lacks_some |= !found.is_complete && !found.names.is_empty();
                    names.extend(found.names);
                }
                Source::Ldap(directory) => match directory.groups_of(user) {
                    Some(found) => names.extend(found),
                    None => has_failed = true,
                },
            }
            if !names.is_empty() && !self.settings.are_combined {
                break;
            }
        }
        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
        let is_complete = !has_failed && !lacks_some && !names.is_empty();
        GroupLookup { names, is_complete, has_failed }
    }
}
