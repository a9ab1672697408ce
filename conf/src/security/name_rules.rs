//! The `auth_to_local` rules, which map Kerberos principals to user names as Hadoop's
//! `KerberosName` does.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex, RegexBuilder};
use spinnery_records::is_plain_user_name;
use spinnery_security::kerberos::Principal;

use crate::keys::keys;
use crate::values::Text;
use crate::{Reader, quoted};

keys! {
    "Principals and users", read by "both daemons and the command line";
    RULES: Text = "hadoop.security.auth_to_local" or "DEFAULT",
        "The rules that map a principal to a user. The first that matches counts. \
         `spinnery check --principal NAME` tries them.";
    MECHANISM: Text = "hadoop.security.auth_to_local.mechanism" or "hadoop",
        "With `MIT`, a user's name may contain `@`, and a principal that no rule matches keeps its \
         whole name.";
}

const MAX_RULES: usize = 10_000;
const MAX_COMPILED_PATTERN_BYTES: usize = 1 << 20;

/// The parsed rules, in order.
#[derive(Clone, Debug, Default)]
pub struct NameRules {
    rules: Vec<Rule>,
    follows_mit: bool,
}

#[derive(Clone, Debug)]
struct Rule {
    /// As written, for messages.
    text: String,
    /// Absent for `DEFAULT`.
    translation: Option<Translation>,
    lowers_case: bool,
}

/// `RULE:[components:format](filter)s/from/to/g`.
#[derive(Clone, Debug)]
struct Translation {
    components: usize,
    format: String,
    filter: Option<Regex>,
    substitution: Option<Substitution>,
}

#[derive(Clone, Debug)]
struct Substitution {
    from: Regex,
    /// In the syntax of `regex_lite`.
    to: String,
    is_global: bool,
}

/// The rules together with the default realm, which `DEFAULT` needs.
#[derive(Clone, Debug)]
pub struct NameMapper {
    rules: NameRules,
    default_realm: String,
}

/// Why a principal is no user. The words are Hadoop's, where it has any.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoShortName {
    #[error("No rules applied to {0}; add one to hadoop.security.auth_to_local")]
    NoRule(Principal),
    #[error("Non-simple name {name:?} after auth_to_local rule {rule}")]
    NotSimple { name: String, rule: String },
}

impl NameMapper {
    pub fn new(rules: NameRules, default_realm: String) -> Self {
        NameMapper { rules, default_realm }
    }

    /// The user that a principal is.
    pub fn short_name(&self, principal: &Principal) -> Result<String, NoShortName> {
        self.short_name_and_rule(principal).map(|(name, _)| name)
    }

    /// Also returns the text of the rule that matched, unless none was needed.
    pub fn short_name_and_rule(
        &self,
        principal: &Principal,
    ) -> Result<(String, Option<&str>), NoShortName> {
        let NameRules { rules, follows_mit } = &self.rules;
        let is_short_already = principal.instance.is_none() && principal.realm.is_none();
        let mut matches = rules.iter().filter_map(|rule| {
            Some((rule.apply(principal, &self.default_realm)?, Some(rule.text.as_str())))
        });
        let (name, rule) = match matches.next() {
            _ if is_short_already => (principal.primary.clone(), None),
            Some(found) => found,
            None if *follows_mit => (principal.to_string(), None),
            None => return Err(NoShortName::NoRule(principal.clone())),
        };
        // Even MIT's rules allow no slash here.
        let is_simple = is_plain_user_name(&name) && (*follows_mit || !name.contains('@'));
        if !is_simple {
            return Err(NoShortName::NotSimple { name, rule: rule.unwrap_or("(none)").to_owned() });
        }
        Ok((name, rule))
    }
}

impl Rule {
    fn apply(&self, principal: &Principal, default_realm: &str) -> Option<String> {
        let name = match &self.translation {
            Some(translation) => translation.apply(principal)?,
            None if principal.realm.as_deref() == Some(default_realm) => principal.primary.clone(),
            None => return None,
        };
        Some(if self.lowers_case { name.to_lowercase() } else { name })
    }
}

impl Translation {
    fn apply(&self, principal: &Principal) -> Option<String> {
        let realm = principal.realm.as_deref().unwrap_or_default();
        let mut parameters = vec![realm, &principal.primary];
        parameters.extend(principal.instance.as_deref());
        if parameters.len() != self.components + 1 {
            return None;
        }
        let name = PARAMETER.replace_all(&self.format, |parameter: &Captures| {
            parameter[1]
                .parse()
                .ok()
                .and_then(|index: usize| parameters.get(index))
                .copied()
                .unwrap_or_default()
        });
        if self.filter.as_ref().is_some_and(|filter| !filter.is_match(&name)) {
            return None;
        }
        let Some(Substitution { from, to, is_global }) = &self.substitution else {
            return Some(name.into_owned());
        };
        let limit = if *is_global { 0 } else { 1 };
        Some(from.replacen(&name, limit, to).into_owned())
    }
}

static PARAMETER: LazyLock<Regex> = LazyLock::new(|| constant(r"\$(\d*)"));

fn constant(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

impl NameRules {
    /// Parses the value of `hadoop.security.auth_to_local`.
    pub fn parse(text: &str, follows_mit: bool) -> Result<Self, String> {
        static RULE: LazyLock<Regex> = LazyLock::new(|| {
            constant(
                r"(?x) ^(?: DEFAULT
                          | RULE:\[ (?<components>\d+) : (?<format>[^\]]*) \]
                            (?: \( (?<filter>[^)]*) \) )?
                            (?: s/ (?<from>[^/]*) / (?<to>[^/]*) / (?<global>g)? )?
                        ) /? (?<lower>L)?",
            )
        });
        let mut rules = Vec::new();
        let mut rest = text.trim();
        while !rest.is_empty() {
            let line = || quoted(rest.lines().next().unwrap_or_default());
            let parts = RULE.captures(rest).ok_or_else(|| {
                format!(
                    "{} is not a rule; write DEFAULT or RULE:[n:format](regex)s/from/to/",
                    line()
                )
            })?;
            if rules.len() == MAX_RULES {
                return Err(format!("has more than {MAX_RULES} rules"));
            }
            let translation = parts.name("components").map(|_| Translation::parse(&parts));
            rules.push(Rule {
                text: parts[0].to_owned(),
                translation: translation
                    .transpose()
                    .map_err(|cause| format!("{} {cause}", line()))?,
                lowers_case: parts.name("lower").is_some(),
            });
            rest = rest[parts[0].len()..].trim_start();
        }
        Ok(NameRules { rules, follows_mit })
    }

    pub(super) fn read(reader: &mut Reader) -> Self {
        let mechanism = reader.get(&MECHANISM);
        let follows_mit = mechanism.eq_ignore_ascii_case("MIT");
        if !follows_mit && !mechanism.eq_ignore_ascii_case("hadoop") {
            let message = format!("{} is not valid; write hadoop or MIT", quoted(&mechanism));
            reader.error(MECHANISM.name, message);
        }
        let rules = NameRules::parse(&reader.get(&RULES), follows_mit);
        rules.map_err(|message| reader.error(RULES.name, message)).unwrap_or_default()
    }
}

impl Translation {
    fn parse(parts: &Captures) -> Result<Self, String> {
        let components: usize =
            parts["components"].parse().map_err(|_| "has too large a number")?;
        let format = parts["format"].to_owned();
        for parameter in PARAMETER.captures_iter(&format) {
            if !parameter[1].parse().is_ok_and(|index: usize| index <= components) {
                return Err(format!(
                    "has {}, where $0 to ${components} are allowed",
                    &parameter[0]
                ));
            }
        }
        let filter = parts.name("filter").map(|filter| java_regex(filter.as_str(), "^(?:", ")$"));
        let substitution = parts.name("from").map(|from| {
            let from = java_regex(from.as_str(), "", "")?;
            let to = java_replacement(&parts["to"], &from)?;
            Ok::<_, String>(Substitution { from, to, is_global: parts.name("global").is_some() })
        });
        Ok(Translation {
            components,
            format,
            filter: filter.transpose()?,
            substitution: substitution.transpose()?,
        })
    }
}

/// Compiles one of Java's regular expressions between `prefix` and `suffix`. Cloudera Manager's
/// rules quote their realms with `\Q` and `\E`, which `regex_lite` lacks.
fn java_regex(pattern: &str, prefix: &str, suffix: &str) -> Result<Regex, String> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| constant(r"(?s)\\Q(.*?)(?:\\E|$)|\\."));
    // `regex_lite` would read these as a repetition of a repetition, which matches more.
    static POSSESSIVE: LazyLock<Regex> = LazyLock::new(|| constant(r"[*+?}]\+"));
    let unsupported = |cause: &dyn std::fmt::Display| {
        format!("has a regular expression that is wrong or unsupported: {cause}")
    };
    if POSSESSIVE.is_match(&ESCAPE.replace_all(pattern, "x")) {
        return Err(unsupported(&"it has a possessive quantifier"));
    }
    let pattern = ESCAPE.replace_all(pattern, |escape: &Captures| match escape.get(1) {
        Some(literal) => regex_lite::escape(literal.as_str()),
        None => escape[0].to_owned(),
    });
    let mut builder = RegexBuilder::new(&format!("{prefix}{pattern}{suffix}"));
    builder.size_limit(MAX_COMPILED_PATTERN_BYTES).build().map_err(|error| unsupported(&error))
}

/// Translates a replacement of Java's `Matcher`, in which a backslash quotes and `$1` is a group.
fn java_replacement(replacement: &str, from: &Regex) -> Result<String, String> {
    let mut translated = String::new();
    let mut characters = replacement.chars();
    while let Some(character) = characters.next() {
        if character == '$' {
            let group = characters.next().and_then(|digit| digit.to_digit(10));
            let group = group.filter(|&group| (group as usize) < from.captures_len());
            translated += &format!("${{{}}}", group.ok_or("has a $ that names no group")?);
            continue;
        }
        let literal = if character == '\\' { characters.next() } else { Some(character) };
        match literal.ok_or("ends its replacement with a backslash")? {
            '$' => translated += "$$",
            literal => translated.push(literal),
        }
    }
    Ok(translated)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn user(rules: &str, follows_mit: bool, principal: &str) -> Option<String> {
        let mapper =
            NameMapper::new(NameRules::parse(rules, follows_mit).unwrap(), "EXAMPLE.COM".into());
        mapper.short_name(&principal.parse().unwrap()).ok()
    }

    #[test]
    fn the_first_matching_rule_counts() {
        let rules =
            "RULE:[2:$1@$0](rm@.*)s/.*/yarn/\r\n\tRULE:[1:$1@$0](.*@AD\\.COM)s/@.*///L DEFAULT";
        for (principal, expected) in [
            ("rm/h@X.ORG", Some("yarn")),
            ("Bob@AD.COM", Some("bob")),
            ("nm/h@EXAMPLE.COM", Some("nm")),
            ("alice", Some("alice")),
            ("eve@X.ORG", None),
            ("eve@AD.COM.X.ORG", None),
            ("bob/h@AD.COM", None),
            ("-rf@EXAMPLE.COM", None),
        ] {
            assert_eq!(user(rules, false, principal).as_deref(), expected, "{principal}");
        }
    }

    #[test]
    fn javas_quotations_and_groups_work() {
        let quoting = r"RULE:[1:$1@$0](.*@\QA.COM\E$)s/@\QA.COM\E$//";
        assert_eq!(user(quoting, false, "ann@A.COM").as_deref(), Some("ann"));
        assert_eq!(user(quoting, false, "ann@AxCOM"), None);
        let groups = r"RULE:[1:$1](.*)s/(.)\.(.)/$2_$1\$/g";
        assert_eq!(user(groups, false, "a.b-c.d@R").as_deref(), Some("b_a$-d_c$"));
    }

    #[test]
    fn only_mits_mechanism_leaves_a_realm_in_a_name() {
        assert_eq!(user("RULE:[1:$1@$0]", false, "eve@X.ORG"), None);
        assert_eq!(user("DEFAULT", true, "eve@X.ORG").as_deref(), Some("eve@X.ORG"));
        assert_eq!(user("DEFAULT", true, "eve/h@X.ORG"), None);
    }

    #[test]
    fn wrong_rules_are_refused() {
        for rules in
            ["default", "RULE:[1:$2]", "RULE:[1:$1]([)", "RULE:[1:$1]s/a/$1/", "RULE:[1:$1](a*+a)"]
        {
            assert!(NameRules::parse(rules, false).is_err(), "{rules}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_rule_gives_a_name_that_is_not_simple(
            rules in r"(RULE:\[[12]:[$012/@a.]{0,6}\](\([.*a\\QE]{0,4}\))?(s/[.*a(@)]{0,4}/[$01\\a.-]{0,3}/g?)?L? ){1,3}",
        ) {
            if NameRules::parse(&rules, false).is_ok() {
                for name in ["a@R", "a/h@R"].into_iter().filter_map(|name| user(&rules, false, name)) {
                    prop_assert!(!name.is_empty() && !name.contains(['/', '@']) && !name.starts_with(['.', '-']));
                }
            }
        }
    }
}
