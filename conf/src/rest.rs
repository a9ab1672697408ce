//! The REST API's settings, and the configuration as `/conf` shows it.

use std::collections::BTreeMap;
use std::sync::Arc;

use regex_lite::Regex;

use crate::keys::{self, keys};
use crate::node::ANONYMOUS_USER;
use crate::resourcemanager::FILTER_LISTS;
use crate::secrets::Secrets;
use crate::values::{Flag, List};
use crate::{Reader, Site, quoted};

keys! {
    "The REST API", read by "the ResourceManager and the NodeManager";
    SUBMISSIONS: Flag = "yarn.webapp.enable-rest-app-submissions" or "false",
        "Whether applications may be submitted over REST, by anyone who gives a name or, under \
         Kerberos, proves one.";
    SENSITIVE_KEYS: List = "hadoop.security.sensitive-config-keys",
        "Patterns for further keys whose values `/conf`, `check` and messages hide, besides those \
         that are always hidden.";
}

/// The prefixes of keys that are read from files of their own, so that `/conf` cannot tell whether
/// their defaults are in force.
const SET_ELSEWHERE: [&str; 3] = ["yarn.scheduler.capacity.", "dfs.", "mapreduce."];

/// The settings of a daemon's REST API, with the configuration that `/conf` shows.
#[derive(Clone, Debug)]
pub struct RestSettings {
    /// The name of callers who give none.
    pub anonymous_user: String,
    /// Whether the site has set that name explicitly, and so is taken to have considered its
    /// rights.
    pub is_anonymous_user_chosen: bool,
    /// Whether applications may be submitted over REST.
    pub takes_submissions: bool,
    /// Whether lists leave out the applications that the caller may not view.
    pub filters_lists: bool,
    site: Arc<Site>,
}

/// One key as `/conf` shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShownProperty {
    pub name: String,
    /// `None` for a secret.
    pub value: Option<ShownValue>,
    pub is_final: bool,
    /// The file that sets the key, or `default`.
    pub source: Arc<str>,
}

/// A value before and after `${...}` is expanded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShownValue {
    pub written: String,
    pub expanded: String,
}

impl RestSettings {
    pub(crate) fn read(reader: &mut Reader) -> Self {
        for pattern in reader.get(&SENSITIVE_KEYS) {
            if let Err(error) = Regex::new(&pattern) {
                let effect = "so every value is hidden; correct it";
                let message = format!("{} cannot be used ({error}), {effect}", quoted(&pattern));
                reader.warn(SENSITIVE_KEYS.name, message);
            }
        }
        RestSettings {
            is_anonymous_user_chosen: reader.is_set(ANONYMOUS_USER.name),
            anonymous_user: reader.get(&ANONYMOUS_USER),
            takes_submissions: reader.get(&SUBMISSIONS),
            filters_lists: reader.get(&FILTER_LISTS),
            site: Arc::new(reader.site().clone()),
        }
    }

    /// These settings, but showing the values of `fresh` for the keys that `is_applied` picks.
    pub fn with_refreshed(&self, fresh: &RestSettings, is_applied: impl Fn(&str) -> bool) -> Self {
        let mut site = Site::clone(&self.site);
        site.properties.replace_from(&fresh.site.properties, is_applied);
        RestSettings { site: Arc::new(site), ..self.clone() }
    }

    /// What the site files set, and the defaults of the other keys that Spinnery honours, by name.
    pub fn shown_properties(&self) -> Vec<ShownProperty> {
        let defaults = keys::declarations()
            .filter(|key| !key.name.contains('<'))
            .filter(|key| !SET_ELSEWHERE.iter().any(|prefix| key.name.starts_with(prefix)))
            .filter(|key| self.site.properties.get(key.name).is_none())
            .filter_map(|key| Some((key.name, (key.default?, Arc::from("default")))));
        let set = (self.site.properties.iter()).map(|property| {
            (property.name.as_str(), (property.value.as_str(), Arc::clone(&property.origin.file)))
        });
        let by_name: BTreeMap<_, _> = defaults.chain(set).collect();
        let secrets = Secrets::of(&self.site);
        let show = |(name, (written, source)): (&str, (&str, _))| ShownProperty {
            name: name.to_owned(),
            value: (!secrets.covers(name, written)).then(|| ShownValue {
                written: written.to_owned(),
                expanded: self.site.expand(written).unwrap_or_else(|_| written.to_owned()),
            }),
            is_final: self.site.properties.is_final(name),
            source,
        };
        by_name.into_iter().map(show).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(pairs: &[(&str, &str)]) -> BTreeMap<String, Option<String>> {
        let settings = Site::from_pairs(pairs.iter().copied()).read(RestSettings::read).settings;
        let properties = settings.shown_properties().into_iter();
        properties
            .map(|property| (property.name, property.value.map(|value| value.expanded)))
            .collect()
    }

    #[test]
    fn secrets_are_hidden_by_name_by_reference_and_by_content() {
        let secrets = [
            ("fs.s3a.secret.key", "x"),
            ("fs.s3a.bucket.b.access.key", "x"),
            ("fs.azure.account.key.b.blob.core.windows.net", "x"),
            ("fs.s3a.session.token", "x"),
            ("hadoop.zk.auth", "digest:u:x"),
            ("hadoop.tokens", "x"),
            ("ssl.server.keystore.PASSWORD", "x"),
            ("own.hidden", "x"),
            ("direct", "a${own.hidden}"),
            ("indirect", "a${direct}"),
            ("variable", "${env.DB_TOKEN:-x}"),
            ("jdbc", "jdbc:h2:mem:a;Password=x"),
            ("url", "http://u:x@localhost/"),
            ("yarn.nodemanager.admin-env", "A=b,AWS_SECRET_ACCESS_KEY=x"),
        ];
        let others = [(SENSITIVE_KEYS.name, "a^,\n  hidden$"), ("plain", "${b}!"), ("b", "1")];
        let shown = shown(&[&secrets[..], &others].concat());
        for (name, _) in secrets {
            assert_eq!(shown[name], None, "{name}");
        }
        assert_eq!(shown["plain"].as_deref(), Some("1!"));
        assert_eq!(shown["yarn.resourcemanager.address"].as_deref(), Some("0.0.0.0:8032"));
        assert_eq!(shown[SUBMISSIONS.name].as_deref(), Some("false"));
    }

    #[test]
    fn only_what_a_refresh_has_applied_shows_its_new_value() {
        let read =
            |pairs: [(&str, &str); 3]| Site::from_pairs(pairs).read(RestSettings::read).settings;
        let old = read([("live.changed", "1"), ("live.gone", "1"), ("fixed", "1")]);
        let fresh = read([("live.changed", "2"), ("live.new", "2"), ("fixed", "2")]);
        let merged = old.with_refreshed(&fresh, |name| name.starts_with("live."));
        let pairs: Vec<_> = merged.site.pairs().collect();
        assert_eq!(pairs, [("fixed", "1"), ("live.changed", "2"), ("live.new", "2")]);
    }

    #[test]
    fn a_pattern_that_cannot_be_used_hides_everything() {
        assert!(shown(&[(SENSITIVE_KEYS.name, "(")]).values().all(Option::is_none));
    }
}
