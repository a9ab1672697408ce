//! The one declaration of each key that Spinnery honours.
//!
//! An area declares its keys with `keys!`, next to the code that reads them, and is listed in
//! `AREAS`. The manual's table and `spinnery check` follow from that.

pub(crate) mod hadoop;
pub(crate) mod manual;
pub(crate) mod pattern;
mod refresh;

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::LazyLock;

use crate::values::Kind;
pub use manual::manual;
use pattern::Names;
pub(crate) use refresh::KeyValues;
pub use refresh::{PendingKey, Refresh};

/// Every area, in the order of docs/keys.md.
const AREAS: &[&Area] = &[
    &crate::client::AREA,
    &crate::resourcemanager::AREA,
    &crate::recovery::AREA,
    &crate::recovery::failover::AREA,
    &crate::recovery::zookeeper::AREA,
    &crate::security::AREA,
    &crate::security::name_rules::AREA,
    &crate::security::token_sources::AREA,
    &crate::security::policy::AREA,
    &crate::file_systems::renewal::AREA,
    &crate::security::web::AREA,
    &crate::security::tls::AREA,
    &crate::users::AREA,
    &crate::topology::AREA,
    &crate::membership::AREA,
    &crate::web_proxy::AREA,
    &crate::rest::AREA,
    &crate::resource_types::AREA,
    &crate::queues::cluster::AREA,
    &crate::queues::capacity::keys::AREA,
    &crate::queues::capacity::monitors::AREA,
    &crate::queues::fair::AREA,
    &crate::queues::tiers::AREA,
    &crate::node::AREA,
    &crate::node::hardware::AREA,
    &crate::node::launch::AREA,
    &crate::file_systems::AREA,
    &crate::node::logs::AREA,
    &crate::node::monitor::AREA,
    &crate::node::reclaim::AREA,
    &crate::node::queuing::AREA,
    &crate::node::health::AREA,
    &crate::node::executor::AREA,
    &crate::node::services::AREA,
    &crate::node::recovery::AREA,
    &crate::key_support::safety::AREA,
];

/// A group of related keys, which is one section of docs/keys.md.
pub(crate) struct Area {
    pub title: &'static str,
    /// The programs that read these keys, as the manual names them.
    pub readers: &'static str,
    pub keys: &'static [Declaration],
}

/// The description of one key, without its Rust type, for the manual and for checks over all keys.
#[derive(Clone, Copy, Debug)]
pub struct Declaration {
    /// A part in angle brackets, such as `<queue>`, stands for a name of the site's choosing.
    pub name: &'static str,
    /// The name of the value's type.
    pub kind: &'static str,
    pub default: Option<&'static str>,
    /// The key's description in the manual.
    pub about: &'static str,
    /// What applies a change of the key.
    pub refresh: Refresh,
}

/// A declared key whose value is parsed as the kind `K`. `Reader::get` reads it.
pub(crate) struct Key<K> {
    pub name: &'static str,
    pub default: Option<&'static str>,
    pub refresh: Refresh,
    kind: PhantomData<K>,
}

impl<K: Kind> Key<K> {
    pub const fn new(name: &'static str, default: Option<&'static str>) -> Self {
        Key { name, default, refresh: Refresh::Restart, kind: PhantomData }
    }

    /// Sets what applies a change of the key.
    pub const fn applied_by(self, refresh: Refresh) -> Self {
        Key { refresh, ..self }
    }

    /// The name with each `<part>` filled in, in order.
    pub fn name_for(&self, parts: &[&str]) -> String {
        let mut pieces = self.name.split(['<', '>']).step_by(2);
        let start = pieces.next().unwrap_or_default().to_owned();
        parts.iter().zip(pieces).fold(start, |name, (part, piece)| name + part + piece)
    }
}

/// Declares an area's keys, and the constant `AREA` that lists them.
///
/// A changed key needs a restart, unless it or its area names a [`Refresh`] after `=>`.
///
/// ```text
/// keys! {
///     "Title in the manual", read by "NodeManager";
///     WITH_DEFAULT: Count = "yarn.some.key" or "4", "What it does.";
///     WITHOUT: Text = "yarn.some.<name>.key", "What it does." => Queues;
/// }
/// ```
macro_rules! keys {
    (
        $title:literal, read by $readers:literal $(=> $usual:ident)?;
        $(
            $key:ident: $kind:ty = $name:literal $(or $default:literal)?, $about:literal
            $(=> $refresh:ident)?;
        )*
    ) => {
        const AREA_REFRESH: $crate::keys::Refresh =
            $crate::keys::keys!(@refresh $crate::keys::Refresh::Restart; $($usual)?);
        $(
            pub(crate) const $key: $crate::keys::Key<$kind> =
                $crate::keys::Key::new($name, $crate::keys::keys!(@default $($default)?))
                    .applied_by($crate::keys::keys!(@refresh AREA_REFRESH; $($refresh)?));
        )*
        pub(crate) const AREA: $crate::keys::Area = $crate::keys::Area {
            title: $title,
            readers: $readers,
            keys: &[$($crate::keys::Declaration {
                name: $key.name,
                kind: <$kind as $crate::values::Kind>::NAME,
                default: $key.default,
                about: $about,
                refresh: $key.refresh,
            }),*],
        };
    };
    (@refresh $otherwise:expr;) => { $otherwise };
    (@refresh $otherwise:expr; $refresh:ident) => { $crate::keys::Refresh::$refresh };
    (@default) => { None };
    (@default $default:literal) => { Some($default) };
}
pub(crate) use keys;

/// The declaration with exactly this name.
pub fn declared(name: &str) -> Option<&'static Declaration> {
    static BY_NAME: LazyLock<BTreeMap<&str, &Declaration>> =
        LazyLock::new(|| declarations().map(|key| (key.name, key)).collect());
    BY_NAME.get(name).copied()
}

/// Whether Spinnery honours the key, by itself or as a member of a family.
pub fn is_declared(name: &str) -> bool {
    static NAMES: LazyLock<Names> = LazyLock::new(|| Names::of(declarations().map(|key| key.name)));
    NAMES.has(name)
}

/// What applies a change of the key with this full name. Queue templates have keys that no
/// declaration spells out, so an unknown key under the Capacity Scheduler's prefix counts as a
/// queue's.
pub(crate) fn refresh_of(name: &str) -> Refresh {
    let family = || declarations().find(|key| pattern::matches(key.name, name));
    match declared(name).or_else(family) {
        Some(key) => key.refresh,
        None if name.starts_with(crate::queues::capacity::keys::PREFIX) => Refresh::Queues,
        None => Refresh::Restart,
    }
}

/// Whether a key says where the ResourceManager listens, how it authenticates, how many threads it
/// has, or where its store is. A standby that becomes active reads all other keys again.
pub(crate) fn is_fixed_at_start(name: &str) -> bool {
    use crate::{client, recovery, resourcemanager};
    let areas = [
        &client::AREA,
        &recovery::AREA,
        &recovery::failover::AREA,
        &recovery::zookeeper::AREA,
        &crate::security::AREA,
        &crate::security::name_rules::AREA,
    ];
    let mut keys = areas.into_iter().flat_map(|area| area.keys);
    [resourcemanager::BIND_HOST.name, resourcemanager::THREADS.name].contains(&name)
        || keys.any(|key| pattern::matches(key.name, name))
}

/// Every key that Spinnery honours.
pub fn declarations() -> impl Iterator<Item = &'static Declaration> {
    AREAS.iter().flat_map(|area| area.keys)
}

/// The value of a key that no file sets, before substitution.
pub(crate) fn default_of(name: &str) -> Option<&'static str> {
    declared(name).and_then(|key| key.default).or_else(|| hadoop::default_of(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declared_defaults_are_hadoops() {
        // Virtual memory is checked only on request, because the check kills healthy JVMs.
        // Recovery is on, because a restart should lose nothing.
        // Submission over REST is off, because open web ports get abused.
        let deliberate = [
            "yarn.webapp.enable-rest-app-submissions",
            "yarn.nodemanager.vmem-check-enabled",
            "yarn.resourcemanager.recovery.enabled",
            "yarn.nodemanager.recovery.enabled",
        ];
        for key in declarations().filter(|key| !deliberate.contains(&key.name)) {
            if let Some((ours, hadoops)) = key.default.zip(hadoop::default_of(key.name)) {
                assert_eq!(ours, hadoops, "{}", key.name);
            }
        }
    }
}
