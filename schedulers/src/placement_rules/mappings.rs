//! The Capacity Scheduler's mapping rules.

use spinnery_conf::queues::{
    Fallback, MAPPING_VARIABLES, Mapping, MappingAction, QueueLookup, Subject, mapping_target,
};

use super::{DEFAULT_QUEUE, Placed, RuleInput, as_queue_name};

pub fn place(mappings: &[Mapping], input: RuleInput, queues: &impl QueueLookup) -> Placed {
    let mut variables = Variables { input, default: format!("root.{DEFAULT_QUEUE}") };
    for (mapping, number) in mappings.iter().zip(1..) {
        if !variables.matches(&mapping.applies_to) {
            continue;
        }
        let cause = match &mapping.action {
            MappingAction::Reject => "its policy is reject".to_owned(),
            MappingAction::SetDefault(queue) => {
                variables.default = variables.in_text(queue);
                continue;
            }
            MappingAction::Place { queue, create, otherwise } => {
                match (
                    mapping_target(queues, &variables.in_path(queue, queues), *create),
                    otherwise,
                ) {
                    (Ok(path), _) => return Placed::In(path),
                    (Err(_), Fallback::Skip) => continue,
                    (Err(fault), Fallback::Reject) => fault.to_string(),
                    (Err(fault), Fallback::PlaceDefault) => {
                        match mapping_target(queues, &variables.default, false) {
                            Ok(path) => return Placed::In(path),
                            Err(second) => {
                                format!("{fault}; and as for the default queue, {second}")
                            }
                        }
                    }
                }
            }
        };
        return Placed::Refused(format!(
            "Application submission have been rejected by a mapping rule. It is rule {number}: \
             {cause}"
        ));
    }
    Placed::AsNamed
}

/// The values of the `%` variables in mapping rules, for one submission.
struct Variables<'a> {
    input: RuleInput<'a>,
    default: String,
}

impl Variables<'_> {
    fn matches(&self, subject: &Subject) -> bool {
        match subject {
            Subject::Everyone => true,
            Subject::User(user) => self.in_text(user) == self.input.user,
            Subject::Group(group) => self.input.groups.contains(&self.in_text(group)),
            Subject::Application(name) => self.in_text(name) == self.input.application_name,
        }
    }

    fn value(&self, variable: &str) -> Option<String> {
        let RuleInput { user, groups, queue, application_name } = self.input;
        Some(match variable {
            "%user" => as_queue_name(user),
            "%primary_group" => {
                groups.first().map(|group| as_queue_name(group)).unwrap_or_default()
            }
            "%application" => application_name.to_owned(),
            "%specified" if queue == DEFAULT_QUEUE => String::new(),
            "%specified" => queue.to_owned(),
            "%default" => self.default.clone(),
            _ => return None,
        })
    }

    /// Replaces variables anywhere in a text. A variable's value is not searched for more
    /// variables.
    fn in_text(&self, mut text: &str) -> String {
        let mut replaced = String::new();
        while let Some(start) = text.find('%') {
            let mut variables = MAPPING_VARIABLES.into_iter();
            let found =
                variables.find(|variable| text[start..].starts_with(variable)).unwrap_or("%");
            replaced += &text[..start];
            replaced += self.value(found).as_deref().unwrap_or(found);
            text = &text[start + found.len()..];
        }
        replaced + text
    }

    /// Replaces variables in a queue path, where each must be a whole part. `%secondary_group` is
    /// the first group, after the primary one, that has a queue at that point of the path.
    fn in_path(&self, pattern: &str, queues: &impl QueueLookup) -> String {
        let mut path = String::new();
        for part in pattern.split('.') {
            let name = if part == "%secondary_group" {
                let mut groups = self.input.groups.iter().skip(1).map(|group| as_queue_name(group));
                groups
                    .find(|group| queues.find(&format!("{path}{group}")).is_ok())
                    .unwrap_or_default()
            } else {
                self.value(part).unwrap_or_else(|| part.to_owned())
            };
            path = path + &name + ".";
        }
        path.pop();
        path
    }
}
