//! Reads a job's `use`, and the scenario's `uses`, which gives names to those that jobs share.

use std::collections::BTreeMap;
use std::sync::Arc;

use spinnery_conf::{Problem, quoted};

use super::fields::{Field, Table};
use crate::Millis;
use crate::use_profile::{Clock, Curve, UseProfile};

/// The most fractions in one list.
const MAX_STEPS: usize = 1_000_000;
const SHORTEST_STEP_S: f64 = 1.0;

/// The profiles that a scenario's `uses` names.
#[derive(Default)]
pub struct NamedUses<'a> {
    profiles: BTreeMap<&'a str, Arc<UseProfile>>,
}

impl<'a> NamedUses<'a> {
    pub fn read(field: Field<'a>) -> Result<Self, Problem> {
        let mut profiles = BTreeMap::new();
        for named in field.table()?.fields() {
            profiles.insert(named.key, Arc::new(profile(named.table()?)?));
        }
        Ok(NamedUses { profiles })
    }

    /// Reads a job's `use`: a table, a name, or a list of those that its tasks take in turn.
    pub fn of_job(&self, field: Field) -> Result<Arc<[Arc<UseProfile>]>, Problem> {
        let profiles = field.each(|item| match item.text() {
            Ok(name) => self.profiles.get(name).cloned().ok_or_else(|| {
                item.error(format!("{} is not a name in [uses]; define it there", quoted(name)))
            }),
            Err(_) => {
                let example = "a table such as { vcores = 0.3, memory = 0.6 }, or a name in [uses]";
                let table = item.table().map_err(|_| item.expected(example))?;
                profile(table).map(Arc::new)
            }
        })?;
        if profiles.is_empty() {
            return Err(field.error("is empty; remove it, and the tasks use all that they ask for"));
        }
        Ok(profiles.into())
    }
}

fn profile(table: Table) -> Result<UseProfile, Problem> {
    let table = table.with_keys("use", &["step-s", "clock", "vcores", "memory"])?;
    let step_s = table
        .optional("step-s", |field| field.number(SHORTEST_STEP_S..=Millis::LONGEST.seconds()))?;
    let step = step_s.map(Millis::from_seconds);
    let clock = table.optional("clock", clock)?.unwrap_or(Clock::Simulation);
    let curve_of = |key| {
        let written = table.optional(key, |field| curve(field, step, clock))?;
        Ok::<_, Problem>(written.unwrap_or(Curve::Constant(1.0)))
    };
    Ok(UseProfile { vcores: curve_of("vcores")?, memory: curve_of("memory")? })
}

fn clock(field: Field) -> Result<Clock, Problem> {
    match field.text()?.to_ascii_lowercase().as_str() {
        "simulation" => Ok(Clock::Simulation),
        "task" => Ok(Clock::Task),
        _ => Err(field.expected("\"simulation\" or \"task\"")),
    }
}

fn curve(field: Field, step: Option<Millis>, clock: Clock) -> Result<Curve, Problem> {
    if let Ok(table) = field.table() {
        let table = table.with_keys("a use that changes evenly", &["from", "to"])?;
        let from = fraction(table.require("from")?)?;
        let to = fraction(table.require("to")?)?;
        return Ok(Curve::Linear { from, to });
    }
    let fractions = field.each(fraction)?;
    match (&fractions[..], step) {
        ([], _) => Err(field.error("is empty; give at least one fraction")),
        _ if fractions.len() > MAX_STEPS => {
            Err(field.error(format!("has more than {MAX_STEPS} fractions; use longer steps")))
        }
        ([only], _) => Ok(Curve::Constant(*only)),
        (_, Some(step)) => Ok(Curve::Steps { fractions, step, clock }),
        (_, None) => {
            Err(field.error("needs step-s beside it, to say how long each fraction holds"))
        }
    }
}

fn fraction(field: Field) -> Result<f64, Problem> {
    field.number(0.0..=1.0).map_err(|_| field.expected("a fraction of the request, from 0 to 1"))
}
