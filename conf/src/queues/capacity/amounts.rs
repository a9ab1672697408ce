//! Parses the values of `capacity`, `maximum-capacity` and `maximum-allocation`.

use spinnery_records::{ResourceTypes, Resources};

use crate::queues::{Amount, Amounts, Calculator, QueuePlan};
use crate::values::{float, trim};
use crate::{parse_amount, quoted};

const MAX_WEIGHT: f32 = 10_000.0;

/// A parser for one value, which collects warnings about it.
pub struct AmountParser<'a> {
    types: &'a ResourceTypes,
    plan: &'a QueuePlan,
    pub warnings: Vec<String>,
}

impl<'a> AmountParser<'a> {
    pub fn new(types: &'a ResourceTypes, plan: &'a QueuePlan) -> Self {
        AmountParser { types, plan, warnings: Vec::new() }
    }

    /// Parses a `capacity`: a percentage, a weight or a vector in brackets.
    pub fn capacity(&mut self, text: &str) -> Result<Amounts, String> {
        if text.starts_with('[') {
            return self.vector(text);
        }
        if let Some(weight) = text.strip_suffix('w').and_then(float) {
            return match weight {
                -1.0 => Ok(Amounts::percent(0.0)),
                0.0..=MAX_WEIGHT => Ok(Amounts::weight(weight)),
                _ => {
                    Err(format!("{text} is out of range; write a weight from 0w to {MAX_WEIGHT}w"))
                }
            };
        }
        let percent = float(text).ok_or_else(|| not_an_amount(text, "a weight such as 3w, "))?;
        within_100(percent)
    }

    /// Parses a `maximum-capacity`. `has_label` says that it is for a node label.
    pub fn maximum(&mut self, text: &str, has_label: bool) -> Result<Amounts, String> {
        const ALL: f32 = 100.0;
        if text.starts_with('[') {
            let amounts = self.vector(text)?;
            if !self.plan.legacy_queue_mode
                && amounts.0.iter().any(|amount| amount.as_weight().is_some())
            {
                return Err("a maximum cannot be a weight; write a percentage or an amount".into());
            }
            return Ok(self.fill_in_maximum(amounts));
        }
        if has_label && text.ends_with('w') {
            self.warnings.push("a weight sets no maximum; write a percentage".into());
            return Ok(Amounts::percent(ALL));
        }
        // `getNonLabeledQueueMaximumCapacity` alone takes -1, and checks no range.
        match float(text).ok_or_else(|| not_an_amount(text, ""))? {
            percent if has_label => within_100(percent),
            -1.0 => Ok(Amounts::percent(ALL)),
            percent => within_100(percent).or_else(|warning| {
                self.warnings.push(warning);
                Ok(Amounts::percent(percent.clamp(0.0, ALL)))
            }),
        }
    }

    /// Replaces the zeros in a maximum that mean no limit by 100%.
    fn fill_in_maximum(&mut self, mut amounts: Amounts) -> Amounts {
        let is_zero = |amount| matches!(amount, Amount::Absolute(0) | Amount::Percent(0.0));
        let is_legacy = self.plan.legacy_queue_mode;
        if is_legacy && !matches!(amounts.memory(), Amount::Absolute(1..)) {
            return Amounts::percent(100.0);
        }
        let zeros_bind = is_legacy && self.plan.calculator == Calculator::Dominant;
        if zeros_bind && is_zero(amounts.0[Resources::VCORES]) {
            self.warnings.push("allows no vcores, so nothing can run here; add vcores=N".into());
        }
        let binding = if zeros_bind { self.types.iter().len() } else { 0 };
        for amount in amounts.0.iter_mut().skip(binding).filter(|amount| is_zero(**amount)) {
            *amount = Amount::Percent(100.0);
        }
        amounts
    }

    /// `[memory=8Gi,vcores=4]` or, outside the legacy mode, `[memory=50%,vcores=2w]`.
    fn vector(&mut self, text: &str) -> Result<Amounts, String> {
        let is_allowed = |character: char| {
            character.is_ascii_alphanumeric() || character <= ' ' || "_.,-=/%".contains(character)
        };
        let inside = text.strip_prefix('[').and_then(|text| text.strip_suffix(']'));
        let inside = inside.filter(|inside| !inside.is_empty() && inside.chars().all(is_allowed));
        let mut amounts = Amounts::absolute(Resources::ZERO);
        for pair in inside.ok_or_else(|| not_an_amount(text, ""))?.split(',').map(trim) {
            let Some((name, value)) = pair.split_once('=') else {
                if !pair.is_empty() {
                    self.warnings.push(format!("{} is ignored; write name=amount", quoted(pair)));
                }
                continue;
            };
            match self.index_of(trim(name)) {
                Some(index) => amounts.0[index] = self.entry(index, trim(value))?,
                None => self.warnings.push(format!(
                    "{} is ignored, as it is not a resource type; use one of yarn.resource-types",
                    quoted(trim(name))
                )),
            }
        }
        Ok(if self.plan.legacy_queue_mode { self.in_legacy_mode(amounts) } else { amounts })
    }

    fn index_of(&self, name: &str) -> Option<usize> {
        if name == "memory" { Some(Resources::MEMORY) } else { self.types.index_of(name) }
    }

    fn entry(&mut self, index: usize, text: &str) -> Result<Amount, String> {
        if text.strip_prefix('-').and_then(float).is_some() {
            self.warnings.push(format!("{text} counts as 0; write an amount from 0 up"));
            return Ok(Amount::Absolute(0));
        }
        let (number, suffix) = text.split_at(
            text.find(|character| !matches!(character, '0'..='9' | '.')).unwrap_or(text.len()),
        );
        let suffix = trim(suffix);
        let number =
            float(number).ok_or(format!("{} is not an amount such as 4Gi", quoted(text)))?;
        match suffix {
            "%" => Ok(Amount::Percent(number.min(100.0))),
            "w" => Ok(Amount::Weight(number)),
            _ if let Err(unknown) = self.types.convert(index, 0, suffix) => {
                self.warnings.push(format!("{} is ignored: {unknown}", quoted(text)));
                Ok(Amount::Absolute(0))
            }
            _ => parse_amount(self.types, index, text).map(Amount::Absolute).map_err(|_| {
                format!(
                    "{} is not a whole amount, or is too large; write one such as 1536Mi",
                    quoted(text)
                )
            }),
        }
    }

    /// Reduces a vector to what the legacy queue mode makes of it. Only absolute amounts count
    /// there, and only if they include memory: see `internalGetLabeledResourceRequirementForQueue`.
    /// The same weight for all types counts as a plain weight.
    fn in_legacy_mode(&mut self, amounts: Amounts) -> Amounts {
        let declared = &amounts.0[..self.types.iter().len()];
        if let Amount::Weight(weight) = amounts.memory()
            && declared.iter().all(|&amount| amount == amounts.memory())
        {
            return Amounts::weight(weight);
        }
        let absolute = Amounts::absolute(amounts.absolute_part());
        let has_percent = declared.iter().any(|amount| matches!(amount, Amount::Percent(_)));
        if absolute != amounts {
            self.warnings.push(
                "percentages and weights in brackets are ignored; write absolute amounts, or set \
                 yarn.scheduler.capacity.legacy-queue-mode.enabled to false"
                    .into(),
            );
        } else if amounts.memory() == Amount::Absolute(0) && !amounts.absolute_part().is_zero() {
            self.warnings.push("is ignored, as it gives no memory; add memory=N".into());
        }
        match absolute.memory() {
            _ if has_percent => Amounts::percent(0.0),
            Amount::Absolute(0) => Amounts::absolute(Resources::ZERO),
            _ => absolute,
        }
    }

    /// Parses a `maximum-allocation` such as `memory-mb=4G,vcores=2`, where G is 1024 MB. As in
    /// `createResourceFromString`, a type that is left out gets 0.
    pub fn maximum_allocation(&mut self, text: &str) -> Result<Resources, String> {
        let mut largest = Resources::ZERO;
        for pair in text.trim_end_matches(',').split(',').map(trim) {
            let malformed =
                || format!("{} is not a pair such as memory-mb=4G or vcores=2", quoted(pair));
            let (name, value) = pair.split_once('=').ok_or_else(malformed)?;
            let name = trim(name);
            let index = self.index_of(name).or_else(|| match name {
                "gpu" | "fpga" => self.index_of(&format!("yarn.io/{name}")),
                _ => None,
            });
            let index = index.ok_or_else(|| {
                format!("{} is not a resource type; use one of yarn.resource-types", quoted(name))
            })?;
            let number = value.strip_suffix(['M', 'm', 'G', 'g']).unwrap_or(value);
            let amount: u64 = trim(number).parse().map_err(|_| malformed())?;
            let is_gigabytes = index == Resources::MEMORY && value.ends_with(['G', 'g']);
            largest[index] = amount.saturating_mul(if is_gigabytes { 1024 } else { 1 });
        }
        if largest.memory_mb() == 0 || largest.vcores() == 0 {
            self.warnings.push("allows no container; give both memory-mb and vcores".into());
        }
        Ok(largest)
    }
}

fn within_100(percent: f32) -> Result<Amounts, String> {
    if (0.0..=100.0).contains(&percent) {
        return Ok(Amounts::percent(percent));
    }
    Err(format!("{percent} is out of range; write a percentage from 0 to 100"))
}

fn not_an_amount(text: &str, other_forms: &str) -> String {
    format!(
        "{} is not valid; write a percentage such as 12.5 (without %), {other_forms}or amounts \
         such as [memory=8Gi,vcores=4]",
        quoted(text)
    )
}
