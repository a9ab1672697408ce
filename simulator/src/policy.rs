//! The policies that a simulation compares.

use std::fmt;

use spinnery_conf::queues::{Ordering, QueuePlan, QueueSpec, SchedulerKind};
use spinnery_conf::quoted;

const AS_CONFIGURED: &str = "configured";

/// A policy to simulate, which is an ordering for every queue. It prints in the form that
/// [`Policy::parse`] reads.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    /// The ordering, or `None` to leave each queue its configured one.
    ordering: Option<Ordering>,
    /// The parameters that were set, as they were written.
    parameters: Vec<(String, String)>,
}

impl Policy {
    /// The most policies that one simulation may compare.
    const MAX_COMPARED: usize = 32;
    pub(crate) const CONFIGURED: Policy = Policy { ordering: None, parameters: Vec::new() };

    /// Reads `drf`, `qknober:0.5` or `mryarn floor=0 half-life=1h`. A parameter with several
    /// values, such as `qknober:0,0.5`, gives a policy for each.
    pub fn parse(text: &str) -> Result<Vec<Policy>, String> {
        let mut settings = text.split_whitespace();
        let first = settings.next().unwrap_or_default();
        let (name, main) =
            first.split_once(':').map_or((first, None), |(name, main)| (name, Some(main)));
        let policy = Policy::named(name)?;
        let main = main.map(|values| match policy.ordering {
            Some(Ordering::Mryarn(_)) => Ok(("floor", values)),
            Some(Ordering::Qknober(_)) => Ok(("knob", values)),
            Some(Ordering::Flex(_)) => Ok(("max-loss", values)),
            _ => Err(format!("{name} has no parameters")),
        });
        let others = settings.map(|setting| {
            setting
                .split_once('=')
                .ok_or_else(|| format!("{} is not PARAMETER=VALUE", quoted(setting)))
        });
        main.into_iter().chain(others).try_fold(vec![policy], |policies, setting| {
            let (parameter, values) = setting?;
            let values: Vec<String> = values.split(',').map(str::to_owned).collect();
            Policy::vary(&policies, parameter, &values)
                .map_err(|error| format!("{parameter}: {error}"))
        })
    }

    pub(crate) fn named(name: &str) -> Result<Policy, String> {
        let ordering = match name.to_ascii_lowercase().as_str() {
            AS_CONFIGURED => return Ok(Policy::CONFIGURED),
            "drf" => Ordering::Drf { size_based_weight: false },
            "fair" => Ordering::Fair { size_based_weight: false },
            "fifo" => Ordering::Fifo,
            other => Ordering::policy(other).ok_or_else(|| {
                let names = "drf, fair, fifo, mryarn, qknober, flex or configured";
                format!("{} is not a policy; write {names}", quoted(name))
            })?,
        };
        Ok(Policy { ordering: Some(ordering), parameters: Vec::new() })
    }

    /// Every combination of one of `policies` with one of the `values` of a parameter.
    pub(crate) fn vary(
        policies: &[Policy],
        parameter: &str,
        values: &[String],
    ) -> Result<Vec<Policy>, String> {
        // FLEX's candidates are one value that is itself a list.
        let values = if parameter == "candidates" { &[values.join(",")] } else { values };
        Policy::check_count(policies.len() * values.len())?;
        let pairs =
            policies.iter().flat_map(|policy| values.iter().map(move |value| (policy, value)));
        pairs.map(|(policy, value)| policy.clone().with(parameter, value)).collect()
    }

    pub(crate) fn check_count(count: usize) -> Result<(), String> {
        match count {
            0 => Err("is empty; give at least one value".to_owned()),
            1..=Policy::MAX_COMPARED => Ok(()),
            _ => Err(format!(
                "that gives more than {} policies; compare fewer",
                Policy::MAX_COMPARED
            )),
        }
    }

    fn with(mut self, parameter: &str, value: &str) -> Result<Policy, String> {
        let ordering = self.ordering.as_mut().ok_or("configured has no parameters")?;
        ordering.set(parameter, value)?;
        let is_goal = |name: &str| matches!(name, "max-loss" | "min-gain");
        let clashes = |name: &&String| *name == parameter || (is_goal(name) && is_goal(parameter));
        if let Some(earlier) = self.parameters.iter().map(|(name, _)| name).find(clashes) {
            return Err(format!("cannot be set beside {earlier}; remove one"));
        }
        self.parameters.push((parameter.to_owned(), value.replace(char::is_whitespace, "")));
        Ok(self)
    }

    pub(crate) fn is_fifo(&self) -> bool {
        self.ordering == Some(Ordering::Fifo)
    }

    /// Sets the ordering on every queue that can have it, and on the templates of auto-created
    /// queues.
    pub(crate) fn apply_to(&self, plan: &mut QueuePlan) {
        let Some(ordering) = self.ordering else { return };
        let parent_ordering = match (plan.kind, ordering) {
            _ if ordering.is_policy() => ordering,
            (SchedulerKind::Fair, Ordering::Fifo) => Ordering::Fair { size_based_weight: false },
            (SchedulerKind::Fair, _) => ordering,
            _ => Ordering::Utilization,
        };
        let mut specs: Vec<(&mut QueueSpec, bool)> = vec![(&mut plan.root, true)];
        specs.extend(plan.presets.values_mut().map(|preset| (preset, false)));
        while let Some((spec, is_parent)) = specs.pop() {
            spec.ordering = if is_parent || spec.is_parent() { parent_ordering } else { ordering };
            specs.extend(spec.children.iter_mut().map(|child| (child, false)));
            if let Some(templates) = &mut spec.templates {
                specs.push((&mut templates.leaf, false));
                specs.extend(templates.parent.as_mut().map(|parent| (parent, true)));
            }
        }
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.ordering.as_ref().map_or(AS_CONFIGURED, Ordering::name))?;
        self.parameters.iter().try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}
