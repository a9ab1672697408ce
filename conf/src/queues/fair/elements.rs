//! Parses the settings inside one element of the allocation file.

use std::time::Duration;

use spinnery_records::{Acl, ResourceTypes, Resources};

use super::resources::{self, Quantity};
use crate::queues::Ordering;
use crate::queues::spelling::{nearest, remedy};
use crate::values::{float, trim};
use crate::xml::Element;
use crate::{Problem, Reader, problem, quoted};

pub const QUEUE_TAGS: [&str; 2] = ["queue", "pool"];
/// The tags that are valid inside a queue.
pub const IN_QUEUE: &[&str] = &[
    "queue",
    "pool",
    "weight",
    "minResources",
    "maxResources",
    "maxChildResources",
    "maxContainerAllocation",
    "maxRunningApps",
    "maxAMShare",
    "schedulingPolicy",
    "schedulingMode",
    "minSharePreemptionTimeout",
    "fairSharePreemptionTimeout",
    "fairSharePreemptionThreshold",
    "allowPreemptionFrom",
    "aclSubmitApps",
    "aclAdministerApps",
];
/// The tags that are valid directly inside `<allocations>`.
pub const AT_TOP: &[&str] = &[
    "queue",
    "pool",
    "user",
    "queuePlacementPolicy",
    "userMaxAppsDefault",
    "queueMaxAppsDefault",
    "queueMaxResourcesDefault",
    "queueMaxAMShareDefault",
    "defaultQueueSchedulingPolicy",
    "defaultQueueSchedulingMode",
    "defaultMinSharePreemptionTimeout",
    "defaultFairSharePreemptionTimeout",
    "fairSharePreemptionTimeout",
    "defaultFairSharePreemptionThreshold",
];
/// Hadoop 1's names, which YARN ignores.
const RENAMED: [(&str, &str); 6] = [
    ("maxRunningJobs", "maxRunningApps"),
    ("userMaxJobsDefault", "userMaxAppsDefault"),
    ("poolMaxJobsDefault", "queueMaxAppsDefault"),
    ("defaultPoolSchedulingMode", "defaultQueueSchedulingPolicy"),
    ("maxMaps", "maxResources"),
    ("minMaps", "minResources"),
];

pub fn error(reader: &mut Reader, element: &Element, message: impl Into<String>) {
    reader.report(Problem::error(&element.origin, message).about(&element.name));
}

pub fn warn(reader: &mut Reader, element: &Element, message: impl Into<String>) {
    reader.report(Problem::warning(&element.origin, message).about(&element.name));
}

/// The child elements of one queue, of one user or of the whole file.
pub struct Fields<'a> {
    elements: Vec<&'a Element>,
}

impl<'a> Fields<'a> {
    pub fn new(elements: Vec<&'a Element>) -> Self {
        Fields { elements }
    }

    /// The elements with any of these tags, in the file's order.
    pub fn all(&self, tags: &[&str]) -> impl DoubleEndedIterator<Item = &'a Element> {
        self.elements.iter().copied().filter(move |element| tags.contains(&element.name.as_str()))
    }

    pub fn last(&self, tag: &str) -> Option<&'a Element> {
        self.elements.iter().copied().rfind(|element| element.name == tag)
    }

    /// Parses the value of the elements with these tags. If there are several, the last wins.
    pub fn get<T>(
        &self,
        reader: &mut Reader,
        tags: &[&str],
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<T> {
        let mut value = None;
        let mut earlier: Option<&Element> = None;
        for element in self.all(tags) {
            if let Some(earlier) = earlier
                .replace(element)
                .filter(|earlier| trim(&earlier.text) != trim(&element.text))
            {
                warn(
                    reader,
                    element,
                    format!("replaces the value at {}; remove one of the two", earlier.origin),
                );
            }
            match parse(&element.text) {
                Ok(parsed) => value = Some(parsed),
                Err(cause) => error(reader, element, cause),
            }
        }
        value
    }

    /// Warns of each element that is not among the `known`.
    pub fn report_others(&self, reader: &mut Reader, known: &[&str]) {
        for element in
            self.elements.iter().filter(|element| !known.contains(&element.name.as_str()))
        {
            let renamed = RENAMED.iter().find(|(old, _)| *old == element.name);
            let tag = element.name.as_str();
            let message = if tag.to_lowercase().contains("reservation") {
                "is ignored, as the reservation system is not supported".to_owned()
            } else if IN_QUEUE.contains(&tag) {
                "is ignored here; move it into a <queue>".to_owned()
            } else if AT_TOP.contains(&tag) {
                "is ignored here; move it directly under <allocations>".to_owned()
            } else if let Some((_, current)) = renamed {
                format!("is Hadoop 1's, and is ignored; YARN has <{current}>")
            } else {
                let meant = nearest(tag, known.iter().copied()).map(|meant| format!("<{meant}>"));
                format!(
                    "is not a known element, and is ignored; {}",
                    remedy(meant.as_deref(), "remove it")
                )
            };
            warn(reader, element, message);
        }
    }
}

fn invalid(text: &str, expected: &str) -> String {
    problem::invalid(trim(text), expected)
}

pub fn number(text: &str) -> Result<f32, String> {
    float(text).ok_or_else(|| invalid(text, "a number such as 0.5"))
}

/// Parses a number, and limits it to the range from 0 to 1.
pub fn fraction(text: &str) -> Result<f32, String> {
    number(text).map(|number| number.clamp(0.0, 1.0))
}

/// Parses a `maxAMShare`. `None` is -1, for no limit.
pub fn am_share(text: &str) -> Result<Option<f32>, String> {
    number(text).map(|share| (share != -1.0).then(|| share.clamp(0.0, 1.0)))
}

/// Parses a limit. A negative one admits nothing.
pub fn count(text: &str) -> Result<u32, String> {
    let count: i32 = trim(text).parse().map_err(|_| invalid(text, "a whole number"))?;
    Ok(count.try_into().unwrap_or(0))
}

/// Parses a timeout. A negative one expires at once.
pub fn seconds(text: &str) -> Result<Duration, String> {
    let seconds: i64 =
        trim(text).parse().map_err(|_| invalid(text, "a whole number of seconds"))?;
    Ok(Duration::from_secs(seconds.clamp(0, i32::MAX.into()).unsigned_abs()))
}

pub fn acl(text: &str) -> Result<Acl, String> {
    if text.is_empty() {
        return Err("is empty; write one space for nobody, or * for everyone".into());
    }
    Ok(Acl::parse(text))
}

/// Parses a boolean. As in `Boolean.parseBoolean`, every word except `true` means false.
pub fn flag(text: &str) -> Result<bool, String> {
    if text.is_empty() {
        return Err("is empty; write true or false".into());
    }
    Ok(trim(text).eq_ignore_ascii_case("true"))
}

/// Parses the name or the Java class of a scheduling policy.
pub fn policy(text: &str, size_based_weight: bool) -> Result<Ordering, String> {
    const PACKAGE: &str = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.policies.";
    let name = trim(text);
    match name.strip_prefix(PACKAGE).unwrap_or(&name.to_lowercase()) {
        "fair" | "FairSharePolicy" => Ok(Ordering::Fair { size_based_weight }),
        "drf" | "DominantResourceFairnessPolicy" => Ok(Ordering::Drf { size_based_weight }),
        "fifo" | "FifoPolicy" => Ok(Ordering::Fifo),
        name => Ordering::policy(name)
            .ok_or_else(|| invalid(text, "fair, drf, fifo, mryarn, qknober or flex")),
    }
}

/// Gives an ordering the parameters that are attributes of the element which names it.
pub fn with_parameters(reader: &mut Reader, element: &Element, mut ordering: Ordering) -> Ordering {
    for (name, value) in &element.attributes {
        if let Err(cause) = ordering.set(name, value) {
            let is_parameter = ordering.parameters().contains(&name.as_str());
            let report = if is_parameter { error } else { warn };
            let separator = if is_parameter { ":" } else { "" };
            report(reader, element, format!("the attribute {}{separator} {cause}", quoted(name)));
        }
    }
    let has = |goal| element.attribute(goal).is_some();
    if matches!(ordering, Ordering::Flex(_)) && has("max-loss") && has("min-gain") {
        error(reader, element, "has both max-loss and min-gain, but flex has one goal; remove one");
    }
    ordering
}

/// Parses a maximum, in which a type that is left out is unlimited.
pub fn maximum(text: &str, types: &ResourceTypes) -> Result<Quantity, String> {
    resources::parse(text, types, Resources::UNLIMITED)
}
