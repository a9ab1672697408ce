//! Decides which configuration values are secrets. Everything that shows values uses it: `/conf`,
//! `check` and messages in logs.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use crate::file_systems::DEFAULT_FILE_SYSTEM;
use crate::files::substitution;
use crate::queues::capacity;
use crate::rest::SENSITIVE_KEYS;
use crate::values::list;
use crate::{Problem, Site, keys};

/// What Hadoop shows in the place of a secret.
pub const HIDDEN: &str = "<redacted>";

/// Matches the names of secret keys, including all that Hadoop hides by default.
static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"(?ix) secret | passw | passphrase | credential | oauth | sensitive-config-keys
        | ^hadoop\.tokens$
        | (token | username | [._]pass | [._]pwd | [._]key) $
        | (access | account | api | private) [._-]? key
        | ^fs\..*encryption | ^fs\.gs\.(auth | proxy) | \.sas\. | (zk | zookeeper) [.-] (auth | acl)",
    )
});

/// A secret within a connection string, a command's options or a list of variables.
static SECRET_WITHIN: LazyLock<Regex> = LazyLock::new(|| {
    compile(r"(?i)(passw\w*|pwd|secret[\w.]*|token|key|[?&]sig)\s*=|--(passw|secret|token)")
});

/// The login in a URL. An object store's secret key may have slashes.
static LOGIN_IN_URL: LazyLock<Regex> = LazyLock::new(|| compile(r"://[^/\s:@]*:[^\s@]*@"));

/// Matches the output of [`crate::quoted`].
static QUOTATION: LazyLock<Regex> = LazyLock::new(|| compile(r#""([^"\\]|\\.)*""#));

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

fn looks_secret(value: &str) -> bool {
    // Most values have none of these, and a site may have very many.
    let may_match = value.contains(['=', '@']) || value.contains("--");
    may_match && (SECRET_WITHIN.is_match(value) || LOGIN_IN_URL.is_match(value))
}

/// Whether a piece of a file that could not be parsed may hold a secret.
pub(crate) fn may_hold_secret(text: &str) -> bool {
    let mut words =
        text.split(|character: char| !character.is_alphanumeric() && !"._-".contains(character));
    looks_secret(text) || words.any(|word| SECRET_NAME.is_match(word))
}

/// The test for secrets under one site's configuration.
pub(crate) struct Secrets<'a> {
    site: &'a Site,
    /// The site's own patterns. `None` is one that cannot be used, and so hides everything.
    patterns: Vec<Option<Regex>>,
}

impl<'a> Secrets<'a> {
    pub fn of(site: &'a Site) -> Self {
        let written =
            site.properties.get(SENSITIVE_KEYS.name).map_or("", |property| &property.value);
        let expanded = site.expand(written).unwrap_or_else(|_| written.to_owned());
        Secrets {
            site,
            patterns: list(&expanded).map(|pattern| Regex::new(pattern).ok()).collect(),
        }
    }

    /// Whether a key with this value, as it is written, is a secret, refers to one or holds one.
    pub fn covers(&self, name: &str, written: &str) -> bool {
        let mut is_secret = self.is_secret_name(name) || looks_secret(written);
        let expanded = substitution::expand(written, |reference| {
            is_secret |= self.is_secret_name(reference);
            self.site.look_up(reference)
        });
        is_secret || expanded.is_ok_and(|expanded| looks_secret(&expanded))
    }

    fn covers_key(&self, key: &str) -> bool {
        let set = self.site.properties.get(key).map(|property| property.value.as_str());
        set.or_else(|| keys::default_of(key)).is_some_and(|written| self.covers(key, written))
    }

    fn is_secret_name(&self, name: &str) -> bool {
        // In `${env.NAME:-fallback}`, the name ends before the fallback does.
        let variable = name.strip_prefix("env.").and_then(|rest| rest.split([':', '-']).next());
        let name = variable.unwrap_or(name).trim();
        let matches =
            |pattern: &Option<Regex>| pattern.as_ref().is_none_or(|regex| regex.is_match(name));
        // A queue's name, whatever it is, does not make its keys secret.
        let is_queue_key = name.starts_with(capacity::keys::PREFIX);
        let significant_part =
            if is_queue_key { name.rsplit('.').next().unwrap_or(name) } else { name };
        SECRET_NAME.is_match(significant_part) || self.patterns.iter().any(matches)
    }

    /// Replaces the secrets that a problem's message quotes.
    fn hide_in(&self, problem: &mut Problem) {
        let key = problem.key.as_deref();
        let is_about_secret =
            key.is_some_and(|key| key != SENSITIVE_KEYS.name && self.covers_key(key));
        let message = QUOTATION.replace_all(&problem.message, |found: &Captures| {
            let quotation = &found[0];
            let is_secret = match problem.key {
                // Any URL may have been completed from the default file system's.
                _ if quotation.contains("://") && self.covers_key(DEFAULT_FILE_SYSTEM.name) => true,
                Some(_) => is_about_secret || looks_secret(quotation),
                None => may_hold_secret(quotation),
            };
            if is_secret { HIDDEN.to_owned() } else { quotation.to_owned() }
        });
        problem.message = LOGIN_IN_URL.replace_all(&message, format!("://{HIDDEN}@")).into_owned();
    }
}

/// Removes secrets from the problems' messages, so that they can be printed and logged.
pub(crate) fn hide_in(problems: &mut [Problem], site: &Site) {
    let quoting = problems.iter_mut().filter(|problem| problem.message.contains(['"', '@']));
    let mut secrets = None;
    for problem in quoting {
        secrets.get_or_insert_with(|| Secrets::of(site)).hide_in(problem);
    }
}
