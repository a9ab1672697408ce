//! `spinnery check --principal`: shows which user a Kerberos principal is, and by which rule.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use serde_json::json;
use spinnery_conf::security::{NameMapper, NoShortName};
use spinnery_conf::{ClientSettings, Site};
use spinnery_security::kerberos::{Principal, default_realm};

use crate::terminal::{escape_controls, escape_json, print_note};

const AUTHENTICATION_KEY: &str = "hadoop.security.authentication";

/// Prints the user, and fails if the principal is none. The rules can be tried before a site turns
/// Kerberos on.
pub fn run(site: &Site, mut principal: Principal, as_json: bool) -> anyhow::Result<ExitCode> {
    if ClientSettings::load(site).settings.security.kerberos.is_none() {
        print_note(format_args!("the rules apply only once {AUTHENTICATION_KEY} is kerberos"));
    }
    let site = site.clone().with([(AUTHENTICATION_KEY, "kerberos")]);
    let kerberos = ClientSettings::load(&site).accept()?.security.kerberos;
    let rules = kerberos.context("Kerberos cannot be turned on")?.name_rules;
    let default_realm = default_realm()?;
    // A ticket always has a realm.
    principal.realm.get_or_insert_with(|| default_realm.clone());

    let mapper = NameMapper::new(rules, default_realm.clone());
    let outcome = mapper.short_name_and_rule(&principal);
    let text = match as_json {
        true => escape_json(format!("{:#}", to_json(&principal, &default_realm, &outcome))),
        false => escape_controls(describe(&principal, &default_realm, &outcome)),
    };
    writeln!(io::stdout(), "{text}")?;
    Ok(if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The user and the rule that matched, or why there is no user.
type Mapping<'a> = Result<(String, Option<&'a str>), NoShortName>;

fn describe(principal: &Principal, default_realm: &str, mapping: &Mapping) -> String {
    match mapping {
        Ok((user, Some(rule))) => format!("{principal} is the user {user}, by the rule {rule}"),
        Ok((user, None)) => format!(
            "{principal} is the user {user}: no rule matches, and the MIT mechanism keeps the name"
        ),
        Err(error @ NoShortName::NoRule(_)) => {
            let components = 1 + usize::from(principal.instance.is_some());
            format!(
                "{principal} is no user, and would be refused.\n{error}.\nIt needs a rule that \
                 begins RULE:[{components}: and whose (regex) matches all of the formatted name. \
                 DEFAULT matches only the default realm, {default_realm}."
            )
        }
        Err(error @ NoShortName::NotSimple { .. }) => format!(
            "{principal} is no user, and would be refused.\n{error}\nA user's name has no / or @, \
             and does not begin with - or a dot."
        ),
    }
}

fn to_json(principal: &Principal, default_realm: &str, mapping: &Mapping) -> serde_json::Value {
    let rule = match mapping {
        Ok((_, rule)) => *rule,
        Err(NoShortName::NotSimple { rule, .. }) => Some(rule.as_str()),
        Err(NoShortName::NoRule(_)) => None,
    };
    json!({
        "principal": principal.to_string(),
        "default_realm": default_realm,
        "user": mapping.as_ref().ok().map(|(user, _)| user),
        "rule": rule,
        "error": mapping.as_ref().err().map(ToString::to_string),
    })
}
