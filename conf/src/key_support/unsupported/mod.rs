//! The features of Apache YARN that Spinnery lacks.
//!
//! Each is declared once, in `features.rs`. The warnings about its keys, a daemon's refusal to
//! start, `check`'s list of what a site would be missing, and the manual's table follow from that.

mod conditions;
mod features;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Daemon, is_changed};
use crate::files::properties::Property;
use crate::keys::{self, pattern};
use crate::values::trim;
use crate::{Problem, Site, quoted};
pub(crate) use features::FEATURES;

/// The warning for a key of Apache YARN that belongs to none of the features.
pub(super) const IGNORED: &str = "is unsupported, and ignored; remove it if you can do without";

/// A feature of Apache YARN that Spinnery lacks, with the keys that belong to it.
pub(crate) struct Feature {
    /// A stable identifier for scripts.
    pub name: &'static str,
    pub title: &'static str,
    /// What Spinnery does instead.
    pub consequence: &'static str,
    /// The keys by which a site turns the feature on.
    pub switches: &'static [Switch],
    /// The keys that only tune the feature. They cause a warning, but do not show that it is in
    /// use.
    pub settings: &'static [&'static str],
}

/// A key that turns an unsupported feature on, with the values that do so.
pub(crate) struct Switch {
    /// A key, or a pattern for a family of keys.
    pub key: &'static str,
    is_on: IsOn,
    /// Whether the rest of the site lets the switch take effect under Apache YARN.
    applies: fn(&Site) -> bool,
    refusal: Option<Refusal>,
}

/// Which values switch a feature on. They are compared in lower case.
#[derive(Clone, Copy)]
enum IsOn {
    True,
    /// Any value except Hadoop's default.
    Changed,
    Containing(&'static str),
    OtherThan(&'static str),
    Matching(fn(&str) -> bool),
    /// The code that reads the key supports only some values, and has reported this one.
    Rejected,
    /// Like `Rejected`, but only if the value is a Java class and not a misspelt word.
    RejectedClass,
    /// Like `Rejected`, for a key whose reader also warns about values that it supports.
    RejectedWithError,
}

/// A rule that stops daemons from starting, because running without the feature would be less safe
/// than the site asked.
#[derive(Clone, Copy)]
struct Refusal {
    daemons: &'static [Daemon],
    applies: fn(&Site) -> bool,
    /// The danger, and then the remedy.
    reason: &'static str,
}

const fn switch(key: &'static str, is_on: IsOn) -> Switch {
    Switch { key, is_on, applies: |_| true, refusal: None }
}

impl Switch {
    const fn only_if(self, applies: fn(&Site) -> bool) -> Self {
        Switch { applies, ..self }
    }

    const fn stops(self, daemons: &'static [Daemon], reason: &'static str) -> Self {
        self.stops_if(|_| true, daemons, reason)
    }

    const fn stops_if(
        self,
        applies: fn(&Site) -> bool,
        daemons: &'static [Daemon],
        reason: &'static str,
    ) -> Self {
        Switch { refusal: Some(Refusal { daemons, applies, reason }), ..self }
    }

    /// The site's properties that turn this switch on, each with its value.
    fn turned_on_in<'a>(&self, site: &'a Site) -> Vec<(&'a Property, String)> {
        if self.is_checked_by_its_reader() {
            return Vec::new();
        }
        let is_family = pattern::is_family(self.key);
        let start = self.key.split('*').next().unwrap_or(self.key);
        let is_member = |property: &&Property| {
            pattern::matches(self.key, &property.name) && !keys::is_declared(&property.name)
        };
        let properties: Vec<_> = match is_family {
            true => site.properties.starting_with(start).filter(is_member).collect(),
            false => site.properties.get(self.key).into_iter().collect(),
        };
        let turns_on = |property: &'a Property| {
            let value = trim(&site.expand(&property.value).ok()?).to_owned();
            let lowered = value.to_lowercase();
            let is_on = match self.is_on {
                _ if value.is_empty() => false,
                IsOn::True => lowered == "true",
                IsOn::Changed => is_changed(site, &property.name, &value),
                IsOn::Containing(word) => lowered.contains(word),
                IsOn::OtherThan(usual) => !value.eq_ignore_ascii_case(usual),
                IsOn::Matching(is_on) => is_on(&lowered),
                IsOn::Rejected | IsOn::RejectedClass | IsOn::RejectedWithError => false,
            };
            (is_on && (self.applies)(site)).then_some((property, value))
        };
        properties.into_iter().filter_map(turns_on).collect()
    }

    fn is_checked_by_its_reader(&self) -> bool {
        matches!(self.is_on, IsOn::Rejected | IsOn::RejectedClass | IsOn::RejectedWithError)
    }

    /// Whether the problem is a reader's rejection of this switch's value.
    fn is_shown_by(&self, problem: &Problem) -> bool {
        let quotes_a_class =
            || problem.message.split('"').nth(1).is_some_and(|value| value.contains('.'));
        problem.key.as_ref().is_some_and(|key| pattern::matches(self.key, key))
            && match self.is_on {
                IsOn::Rejected => true,
                IsOn::RejectedClass => quotes_a_class(),
                IsOn::RejectedWithError => problem.is_error(),
                _ => false,
            }
    }
}

impl Feature {
    pub(super) fn warning(&self) -> String {
        format!("is unsupported: {}", self.consequence)
    }
}

/// The first feature that this unread key belongs to.
pub(super) fn feature_of(name: &str) -> Option<&'static Feature> {
    FEATURES.iter().find(|feature| {
        // A family that another module reads has members that are none of this feature's.
        let switches = feature.switches.iter().filter(|switch| !switch.is_checked_by_its_reader());
        let mut families =
            switches.map(|switch| switch.key).chain(feature.settings.iter().copied());
        families.any(|family| pattern::matches(family, name))
    })
}

/// An error or a warning for each switch that the site has turned on, as far as it concerns the
/// daemon.
pub(super) fn problems(site: &Site, daemon: Daemon) -> Vec<Problem> {
    let mut by_key = BTreeMap::new();
    for feature in FEATURES {
        for switch in feature.switches {
            for (Property { name, origin, .. }, value) in switch.turned_on_in(site) {
                let problem = match switch.refusal.filter(|refusal| (refusal.applies)(site)) {
                    Some(Refusal { daemons, reason, .. }) if daemons.contains(&daemon) => {
                        let value = quoted(&value);
                        Problem::error(origin, format!("{value} is unsupported: {reason}"))
                    }
                    None if daemon.is_concerned_with(name) => {
                        Problem::warning(origin, feature.warning())
                    }
                    _ => continue,
                };
                by_key.entry(name).or_insert(problem.about(name));
            }
        }
    }
    by_key.into_values().collect()
}

/// A feature that the site would have to do without.
#[derive(Clone, Debug, Serialize)]
pub struct MissingFeature {
    /// A stable identifier for scripts.
    pub feature: &'static str,
    #[serde(skip)]
    pub title: &'static str,
    pub consequence: &'static str,
    /// The keys that ask for it.
    pub keys: Vec<String>,
}

/// The unsupported features that the site uses. `sites` holds the site as each daemon has read it,
/// and `problems` everything that the daemons reported.
pub(crate) fn missing(sites: &[Site], problems: &[Problem]) -> Vec<MissingFeature> {
    let mut missing = Vec::new();
    let mut listed = BTreeSet::new();
    for &Feature { name, title, consequence, switches, .. } in FEATURES {
        let mut keys = BTreeSet::new();
        for switch in switches {
            let turned_on = sites.iter().flat_map(|site| switch.turned_on_in(site));
            keys.extend(turned_on.map(|(property, _)| property.name.clone()));
            let rejections = problems.iter().filter(|problem| switch.is_shown_by(problem));
            keys.extend(rejections.filter_map(|problem| problem.key.clone()));
        }
        listed.extend(keys.iter().cloned());
        missing.push(MissingFeature {
            feature: name,
            title,
            consequence,
            keys: Vec::from_iter(keys),
        });
    }
    let ignored = problems.iter().filter(|problem| problem.message == IGNORED);
    let ignored: BTreeSet<_> = ignored.filter_map(|problem| problem.key.clone()).collect();
    missing.push(MissingFeature {
        feature: "other-settings",
        title: "Other settings",
        consequence: "these keys of Apache YARN are ignored",
        keys: ignored.difference(&listed).cloned().collect(),
    });
    missing.retain(|missing| !missing.keys.is_empty());
    missing
}
