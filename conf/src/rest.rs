//! The REST API's settings, and the configuration as `/conf` shows it.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use regex_lite::Regex;

use crate::files::substitution;
use crate::keys::{self, keys};
use crate::node::ANONYMOUS_USER;
use crate::resourcemanager::FILTER_LISTS;
use crate::values::{Flag, List};
use crate::{Reader, Site, Viewers, quoted};

keys! {
    "The REST API", read by "the ResourceManager and the NodeManager";
    SUBMISSIONS: Flag = "yarn.webapp.enable-rest-app-submissions" or "false",
        "Whether applications may be submitted over REST, by anyone who gives a name.";
    SENSITIVE_KEYS: List = "hadoop.security.sensitive-config-keys",
        "Patterns for the keys whose values `/conf` hides, besides those that it always does.";
}

/// Takes in all that Hadoop hides by default.
static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?ix) secret | passw | passphrase | credential | oauth | sensitive-config-keys
        | (token | username | [._]pass | [._]key) $ | (access | account | api | private) [._-]? key
        | ^fs\..*encryption | ^fs\.gs\.(auth | proxy) | \.sas\. | (zk | zookeeper) [.-] (auth | acl)";
    Regex::new(pattern).expect("the pattern is valid")
});

/// A secret within a URL, a JVM's options or a list of variables.
static SECRET_WITHIN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i)(passw\w*|pwd|secret[\w.]*|token|key)\s*=|://[^/\s:@]*:[^/\s@]*@";
    Regex::new(pattern).expect("the pattern is valid")
});

/// These are read from files of their own, so their defaults say nothing of what is in force.
const SET_ELSEWHERE: [&str; 3] = ["yarn.scheduler.capacity.", "dfs.", "mapreduce."];

#[derive(Clone, Debug)]
pub struct RestSettings {
    pub viewers: Viewers,
    /// The name under which nobody may change anything.
    pub anonymous_user: String,
    pub takes_submissions: bool,
    pub filters_lists: bool,
    site: Arc<Site>,
    secret_names: Vec<Regex>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShownProperty {
    pub name: String,
    /// `None` for a secret.
    pub value: Option<ShownValue>,
    pub is_final: bool,
    pub source: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShownValue {
    pub written: String,
    pub expanded: String,
}

impl RestSettings {
    pub(crate) fn read(reader: &mut Reader) -> Self {
        let patterns = reader.get(&SENSITIVE_KEYS);
        let compile = |pattern: &String| {
            Regex::new(pattern).unwrap_or_else(|error| {
                let effect = "so /conf hides every value; correct it";
                let message = format!("{} cannot be used ({error}), {effect}", quoted(pattern));
                reader.warn(SENSITIVE_KEYS.name, message);
                Regex::new("").expect("the empty pattern is valid")
            })
        };
        RestSettings {
            secret_names: patterns.iter().map(compile).collect(),
            viewers: Viewers::read(reader),
            anonymous_user: reader.get(&ANONYMOUS_USER),
            takes_submissions: reader.get(&SUBMISSIONS),
            filters_lists: reader.get(&FILTER_LISTS),
            site: Arc::new(reader.site().clone()),
        }
    }

    /// What the site files set, and the defaults of the other keys that Spinnery honours, by name.
    pub fn shown_properties(&self) -> Vec<ShownProperty> {
        let defaults = keys::declarations()
            .filter(|key| !key.name.contains('<'))
            .filter(|key| !SET_ELSEWHERE.iter().any(|prefix| key.name.starts_with(prefix)))
            .filter(|key| self.site.properties.get(key.name).is_none())
            .filter_map(|key| Some((key.name, (key.default?, Arc::from("default")))));
        let set = (self.site.properties.iter())
            .map(|it| (it.name.as_str(), (it.value.as_str(), Arc::clone(&it.origin.file))));
        let by_name: BTreeMap<_, _> = defaults.chain(set).collect();
        let show = |(name, (written, source)): (&str, (&str, _))| ShownProperty {
            name: name.to_owned(),
            value: self.shown_value(name, written),
            is_final: self.site.properties.is_final(name),
            source,
        };
        by_name.into_iter().map(show).collect()
    }

    fn shown_value(&self, name: &str, written: &str) -> Option<ShownValue> {
        let mut is_secret = self.names_a_secret(name);
        let expanded = substitution::expand(written, |reference| {
            is_secret |= self.names_a_secret(reference);
            self.site.look_up(reference)
        });
        let expanded = expanded.unwrap_or_else(|_| written.to_owned());
        let holds_one = SECRET_WITHIN.is_match(written) || SECRET_WITHIN.is_match(&expanded);
        (!is_secret && !holds_one).then(|| ShownValue { written: written.to_owned(), expanded })
    }

    fn names_a_secret(&self, name: &str) -> bool {
        // In `${env.NAME:-fallback}`, the name ends before the fallback does.
        let variable = name.strip_prefix("env.").and_then(|rest| rest.split([':', '-']).next());
        let name = variable.unwrap_or(name).trim();
        SECRET_NAME.is_match(name) || self.secret_names.iter().any(|it| it.is_match(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(pairs: &[(&str, &str)]) -> BTreeMap<String, Option<String>> {
        let settings = Site::from_pairs(pairs.iter().copied()).read(RestSettings::read).settings;
        let properties = settings.shown_properties().into_iter();
        properties.map(|it| (it.name, it.value.map(|value| value.expanded))).collect()
    }

    #[test]
    fn secrets_are_hidden_by_name_by_reference_and_by_their_look() {
        let secrets = [
            ("fs.s3a.secret.key", "x"),
            ("fs.s3a.bucket.b.access.key", "x"),
            ("fs.azure.account.key.b.blob.core.windows.net", "x"),
            ("fs.s3a.session.token", "x"),
            ("hadoop.zk.auth", "digest:u:x"),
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
    fn a_pattern_that_cannot_be_used_hides_everything() {
        assert!(shown(&[(SENSITIVE_KEYS.name, "(")]).values().all(Option::is_none));
    }
}
