//! Parses the Capacity Scheduler's mapping rules in the JSON format.

use serde::Deserialize;

use crate::queues::{Fallback, Mapping, MappingAction, Subject};

#[derive(Deserialize)]
struct Document {
    #[serde(default)]
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    #[serde(rename = "type")]
    kind: Kind,
    matches: String,
    policy: Policy,
    parent_queue: Option<String>,
    fallback_result: Option<FallbackResult>,
    create: Option<CreateFlag>,
    value: Option<String>,
    custom_placement: Option<String>,
    #[serde(flatten)]
    unknown: serde_json::Map<String, serde_json::Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Kind {
    User,
    Group,
    Application,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Policy {
    Specified,
    Reject,
    DefaultQueue,
    User,
    PrimaryGroup,
    SecondaryGroup,
    PrimaryGroupUser,
    SecondaryGroupUser,
    ApplicationName,
    SetDefaultQueue,
    Custom,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum FallbackResult {
    Skip,
    Reject,
    PlaceDefault,
}

/// A rule's `create`. Hadoop's JSON library also accepts `"true"` in quotes.
#[derive(Deserialize)]
#[serde(untagged, expecting = "create must be true or false")]
enum CreateFlag {
    Bare(bool),
    Quoted(String),
}

/// Parses the rules, giving each one or what is wrong with it. The names of unknown fields are
/// added to `unknown_fields`.
pub fn parse(
    json: &[u8],
    unknown_fields: &mut Vec<String>,
) -> serde_json::Result<Vec<Result<Mapping, String>>> {
    let Document { rules } = serde_json::from_slice(json)?;
    unknown_fields.extend(rules.iter().flat_map(|rule| rule.unknown.keys().cloned()));
    Ok(rules.into_iter().map(mapping).collect())
}

fn mapping(rule: Rule) -> Result<Mapping, String> {
    let applies_to = match (rule.kind, rule.matches.as_str()) {
        (_, "") => return Err("matches is empty; give it a name".into()),
        (Kind::User, "*") => Subject::Everyone,
        (Kind::Group, "*") => return Err("* matches no group; use the type user".into()),
        (Kind::User, _) => Subject::User(rule.matches),
        (Kind::Group, _) => Subject::Group(rule.matches),
        (Kind::Application, _) => Subject::Application(rule.matches),
    };
    let create = match rule.create {
        None => true,
        Some(CreateFlag::Bare(create)) => create,
        Some(CreateFlag::Quoted(text)) => {
            text.to_lowercase().parse().map_err(|_| "create must be true or false")?
        }
    };
    let otherwise = match rule.fallback_result {
        None | Some(FallbackResult::Skip) => Fallback::Skip,
        Some(FallbackResult::Reject) => Fallback::Reject,
        Some(FallbackResult::PlaceDefault) => Fallback::PlaceDefault,
    };
    let place = |queue: String| MappingAction::Place { queue, create, otherwise };
    let beneath = |name: &str| match &rule.parent_queue {
        Some(parent) => place(format!("{parent}.{name}")),
        None => place(name.to_owned()),
    };
    let action = match rule.policy {
        Policy::Reject => MappingAction::Reject,
        Policy::Specified => place("%specified".into()),
        Policy::DefaultQueue => {
            MappingAction::Place { queue: "%default".into(), create: false, otherwise }
        }
        Policy::User => beneath("%user"),
        Policy::PrimaryGroup => beneath("%primary_group"),
        Policy::SecondaryGroup => beneath("%secondary_group"),
        Policy::PrimaryGroupUser => beneath("%primary_group.%user"),
        Policy::SecondaryGroupUser => beneath("%secondary_group.%user"),
        Policy::ApplicationName => beneath("%application"),
        Policy::Custom => {
            place(rule.custom_placement.ok_or("it has no queue; add customPlacement")?)
        }
        Policy::SetDefaultQueue => {
            MappingAction::SetDefault(rule.value.ok_or("it has no queue; add value")?)
        }
    };
    Ok(Mapping { applies_to, action })
}
