//! Reads the allocation file's `<queuePlacementPolicy>`.

use std::mem::discriminant;

use super::elements::{error, warn};
use super::{UNDECLARED, UNREACHABLE_RULES, USER_AS_DEFAULT};
use crate::queues::spelling::{nearest, remedy};
use crate::queues::{FairRule, QueueSource, under_root};
use crate::xml::Element;
use crate::{Reader, quoted};

const NAMES: [&str; 7] = [
    "specified",
    "user",
    "primaryGroup",
    "secondaryGroupExistingQueue",
    "nestedUserQueue",
    "default",
    "reject",
];

/// Reads the placement rules of `policy`, or else those that the site's keys imply.
pub fn read(reader: &mut Reader, policy: Option<&Element>) -> Vec<FairRule> {
    let by_keys = rules_of_keys(reader);
    let Some(policy) = policy else { return by_keys };
    let elements = rule_elements(reader, policy);
    let Some(last) = elements.last() else {
        let report =
            if policy.text.is_empty() && policy.children.is_empty() { error } else { warn };
        report(reader, policy, "has no rules; add a <rule>, or remove it");
        return by_keys;
    };
    let rules: Vec<_> = elements.iter().map(|element| rule_with_parent(reader, element)).collect();
    let Some(rules) = rules.into_iter().collect::<Option<Vec<_>>>() else { return by_keys };
    if let Some(unreachable) =
        rules.iter().position(is_terminal).and_then(|index| elements.get(index + 1))
    {
        let message = "can never be reached, as the rule before it always gives a queue; \
                       remove it, or add create=\"false\" to that rule";
        let report = if reader.get(&UNREACHABLE_RULES) { warn } else { error };
        report(reader, unreachable, message);
    }
    if !rules.last().is_some_and(is_terminal) {
        let message = "is the last rule, but may give no queue; end with <rule name=\"default\"/> or <rule name=\"reject\"/>";
        error(reader, last, message);
    }
    rules
}

/// The rules that apply if the file has no placement policy.
fn rules_of_keys(reader: &mut Reader) -> Vec<FairRule> {
    let create = reader.get(&UNDECLARED);
    let by_user = reader.get(&USER_AS_DEFAULT);
    let mut rules = vec![FairRule::new(QueueSource::Specified, create)];
    rules.extend(by_user.then(|| FairRule::new(QueueSource::User, create)));
    rules.extend(
        (!by_user || !create)
            .then(|| FairRule::new(QueueSource::Fixed(under_root("default")), true)),
    );
    rules
}

fn rule_elements<'a>(reader: &mut Reader, parent: &'a Element) -> Vec<&'a Element> {
    let (rules, others): (Vec<_>, _) =
        parent.children.iter().partition(|child| child.name.eq_ignore_ascii_case("rule"));
    for other in others {
        warn(reader, other, "is ignored, as only <rule> belongs here; move or remove it");
    }
    rules
}

/// Whether the rule always decides, so that no later rule is reached.
fn is_terminal(rule: &FairRule) -> bool {
    let always_yields = match rule.source {
        QueueSource::Specified | QueueSource::ExistingGroup => false,
        QueueSource::Reject => true,
        QueueSource::User | QueueSource::PrimaryGroup | QueueSource::Fixed(_) => rule.create,
    };
    always_yields && rule.parent.as_deref().is_none_or(is_terminal)
}

fn rule_with_parent(reader: &mut Reader, element: &Element) -> Option<FairRule> {
    let own = rule(reader, element)?;
    let nested = rule_elements(reader, element);
    let Some((inner, ignored)) = nested.split_last() else {
        if element.attribute("name") == Some("nestedUserQueue") {
            error(
                reader,
                element,
                "nestedUserQueue needs a <rule> inside it, for the parent queue; add one",
            );
            return None;
        }
        return Some(own);
    };
    for ignored in ignored.iter().copied().chain(&inner.children) {
        warn(
            reader,
            ignored,
            "is ignored, as a rule takes its parent from one inner rule; remove it",
        );
    }
    let parent = rule(reader, inner)?;
    let takes_parent = matches!(
        own.source,
        QueueSource::User | QueueSource::PrimaryGroup | QueueSource::ExistingGroup
    );
    let gives_parent =
        parent.source != QueueSource::Reject && inner.attribute("name") != Some("nestedUserQueue");
    if !takes_parent || !gives_parent || discriminant(&own.source) == discriminant(&parent.source) {
        let [outer, inside] =
            [element, inner].map(|rule| rule.attribute("name").unwrap_or_default());
        error(
            reader,
            inner,
            format!("{inside} cannot give the parent queue for {outer}; remove or replace it"),
        );
        return None;
    }
    Some(FairRule { parent: Some(Box::new(parent)), ..own })
}

fn rule(reader: &mut Reader, element: &Element) -> Option<FairRule> {
    let source = match element.attribute("name").unwrap_or_default() {
        "specified" => QueueSource::Specified,
        "user" | "nestedUserQueue" => QueueSource::User,
        "primaryGroup" => QueueSource::PrimaryGroup,
        "secondaryGroupExistingQueue" => QueueSource::ExistingGroup,
        "default" => QueueSource::Fixed(default_queue(reader, element)),
        "reject" => QueueSource::Reject,
        name => {
            let advice =
                remedy(nearest(name, NAMES), &format!("write one of {}", NAMES.join(", ")));
            error(reader, element, format!("{} is not the name of a rule; {advice}", quoted(name)));
            return None;
        }
    };
    let create = element.attribute("create").unwrap_or_default().to_lowercase();
    if !["", "true", "false"].contains(&create.as_str()) {
        warn(
            reader,
            element,
            format!("create={} counts as false; write true or false", quoted(&create)),
        );
    }
    Some(FairRule::new(source, create.is_empty() || create == "true"))
}

fn default_queue(reader: &mut Reader, rule: &Element) -> String {
    match rule.attribute("queue").unwrap_or_default() {
        "" => under_root("default"),
        name if name == name.trim().trim_matches('.') => under_root(name),
        name => {
            warn(
                reader,
                rule,
                format!(
                    "{} is not a queue's name, so root.default is used; correct it",
                    quoted(name)
                ),
            );
            under_root("default")
        }
    }
}
