//! The keys and values of one or more files, where later files override earlier ones.

use std::collections::BTreeMap;

use super::renames::{current_name, shown_name};
use super::xml::Element;
use crate::values::trim;
use crate::{Origin, Problem, quoted};

/// One key with its value and the place where it is set.
#[derive(Clone, Debug)]
pub struct Property {
    pub name: String,
    /// The value as written, before `${...}` is substituted.
    pub value: String,
    pub origin: Origin,
}

/// A set of properties, like Hadoop's `Configuration` without its defaults.
#[derive(Clone, Debug, Default)]
pub struct Properties {
    /// The properties, by the current name of their key.
    values: BTreeMap<String, Property>,
    /// Where each final key was made final, by its current name.
    finals: BTreeMap<String, Origin>,
}

impl Properties {
    pub fn get(&self, name: &str) -> Option<&Property> {
        self.values.get(current_name(name))
    }

    pub fn is_final(&self, name: &str) -> bool {
        self.finals.contains_key(current_name(name))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Property> {
        self.values.values()
    }

    /// The properties whose key starts with `prefix`, in order.
    pub fn starting_with<'a>(&'a self, prefix: &str) -> impl Iterator<Item = &'a Property> {
        let from = self.values.range(prefix.to_owned()..);
        from.take_while(move |(name, _)| name.starts_with(prefix)).map(|(_, property)| property)
    }

    /// Sets a value, even over a final one.
    pub fn set(&mut self, name: &str, value: &str, origin: Origin) {
        let property = Property { name: shown_name(name).into(), value: value.into(), origin };
        self.values.insert(current_name(name).to_owned(), property);
    }

    /// Replaces the keys for which `is_taken` holds with those of `other`, removing any that it
    /// lacks.
    pub fn replace_from(&mut self, other: &Properties, is_taken: impl Fn(&str) -> bool) {
        self.values.retain(|name, _| !is_taken(name));
        self.finals.retain(|name, _| !is_taken(name));
        let values = other.values.iter().filter(|(name, _)| is_taken(name));
        self.values.extend(values.map(|(name, property)| (name.clone(), property.clone())));
        let finals = other.finals.iter().filter(|(name, _)| is_taken(name));
        self.finals.extend(finals.map(|(name, origin)| (name.clone(), origin.clone())));
    }

    /// Takes out the properties that are not final and for which `is_unwanted` holds.
    pub fn remove(&mut self, is_unwanted: impl Fn(&str) -> bool) -> Vec<Property> {
        let unwanted = self
            .values
            .extract_if(.., |name, _| !self.finals.contains_key(name) && is_unwanted(name));
        unwanted.map(|(_, property)| property).collect()
    }

    /// Adds every `<property>`, wherever it is. What Hadoop silently ignores gets a warning.
    pub fn add(&mut self, element: &Element, problems: &mut Vec<Problem>) {
        if element.name == "property"
            && !element.children.iter().any(|child| child.name == "property")
        {
            return self.add_property(element, problems);
        }
        if element.name != "property" && is_near(&element.name, "property") {
            let message = format!("<{}> is ignored; write <property>", element.name);
            return problems.push(Problem::warning(&element.origin, message));
        }
        if element.name == "name" {
            let message = "is ignored, as it is not in a <property> of its own; put it in one";
            problems.push(Problem::warning(&element.origin, message).about(element.text.trim()));
        }
        for child in &element.children {
            self.add(child, problems);
        }
    }

    fn add_property(&mut self, element: &Element, problems: &mut Vec<Problem>) {
        let parts =
            |tag: &'static str| element.children.iter().filter(move |child| child.name == tag);
        let last = |tag| parts(tag).rfind(|part| !part.text.is_empty());
        let origin = &last("name").unwrap_or(element).origin;
        let name = last("name").map(|name| trim(&name.text));
        let Some(name) = name.or(element.attribute("name")) else {
            if !element.children.is_empty() {
                problems.push(Problem::warning(origin, "a <property> without a <name> is ignored"));
            }
            return;
        };
        let mut warn = |text: String| problems.push(Problem::warning(origin, text).about(name));
        // `Configuration.get` trims the name that it looks for, so it never finds this one.
        if trim(name) != name {
            return warn("is ignored; take the spaces out of its name attribute".into());
        }
        for lost in parts("name").rev().skip(1) {
            let lost = quoted(lost.text.trim());
            warn(format!("shares its <property> with {lost}, which is ignored; give each its own"));
        }
        let value = last("value").map(|value| value.text.as_str()).or(element.attribute("value"));
        if let (None, Some(near)) =
            (value, element.children.iter().find(|child| is_misspelt_value(child)))
        {
            warn(format!("<{}> is ignored; write <value>", near.name));
        }
        match (value, self.finals.get(current_name(name)), self.get(name)) {
            (Some(value), Some(fixed), earlier) => {
                if earlier.is_none_or(|earlier| earlier.value != value) {
                    warn(format!("is ignored, as the key is final at {fixed}; change it there"));
                }
            }
            (Some(value), None, earlier) => {
                let replaced = earlier
                    .filter(|earlier| earlier.origin.file == origin.file && earlier.value != value);
                if let Some(Property { value, origin, .. }) = replaced {
                    warn(format!("replaces {} at {origin}; remove one of the two", quoted(value)));
                }
                self.set(name, value, origin.clone());
            }
            (None, ..) => {}
        }
        let finality = parts("final").next_back().map(|element| element.text.as_str());
        match finality.or(element.attribute("final")) {
            Some("true") => {
                self.finals.entry(current_name(name).to_owned()).or_insert_with(|| origin.clone());
            }
            Some(near) if near.trim().eq_ignore_ascii_case("true") => {
                warn("is not final; for that, write exactly <final>true</final>".into());
            }
            _ => {}
        }
    }
}

fn is_misspelt_value(element: &Element) -> bool {
    element.name != "value" && is_near(&element.name, "value")
}

fn is_near(tag: &str, meant: &str) -> bool {
    tag.len() <= meant.len() + 1 && strsim::osa_distance(&tag.to_lowercase(), meant) <= 1
}
