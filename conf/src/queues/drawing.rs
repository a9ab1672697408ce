//! Draws the queue tree for `spinnery check`. The cluster's size is not known there, so limits are
//! shown as fractions of it wherever the files do not give amounts.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use spinnery_records::{ResourceTypes, Resources, Tier};

use super::capacity::keys::CALCULATOR;
use super::{
    Amount, Amounts, Calculator, DEFAULT_PARTITION, QueuePlan, QueueSpec, QueueState,
    SchedulerKind, Share,
};
use crate::printable;

/// The widest that a column grows. A longer cell shifts only the rest of its own row.
const WIDEST_COLUMN: usize = 60;

/// Draws one table for the nodes without a label, and one for each label that a queue has a share
/// of.
pub fn draw(plan: &QueuePlan, types: &ResourceTypes) -> String {
    let mut text = heading(plan);
    let queues = plan.queues();
    let labels: BTreeSet<&String> =
        queues.iter().flat_map(|(_, spec)| spec.shares.keys()).collect();
    for label in labels {
        let title =
            if label.is_empty() { "QUEUE".into() } else { format!("QUEUE (label {label})") };
        let columns = match plan.kind {
            SchedulerKind::Fair => ["SHARE", "MINIMUM", "MAXIMUM", "AM LIMIT", "ORDER", ""],
            _ => ["GUARANTEE", "MAXIMUM", "ONE USER", "AM LIMIT", "ORDER", ""],
        };
        let header = [title].into_iter().chain(columns.map(String::from)).collect();
        let mut table = Table { plan, types, label, rows: vec![header] };
        let whole = Extent::Fraction(1.0);
        table.add(
            &plan.root,
            &plan.root.name,
            plan.root.name.clone(),
            "",
            Limits { guarantee: whole, maximum: whole },
        );
        text = text + "\n" + &align(&table.rows);
    }
    text += &tiers_of_undeclared_queues(plan, &queues);
    text += &policies(plan);
    if plan.kind == SchedulerKind::Capacity && plan.calculator == Calculator::MemoryOnly {
        text += &format!(
            "\nOnly memory is counted: the vcores that a request asks for are dropped. To count them, set\n\
             {} to\norg.apache.hadoop.yarn.util.resource.DominantResourceCalculator.\n",
            CALCULATOR.name
        );
    }
    text
}

/// The tiers that are set for queues which will be auto-created, and so have no row.
fn tiers_of_undeclared_queues(plan: &QueuePlan, declared: &[(String, &QueueSpec)]) -> String {
    let declared: BTreeSet<&String> = declared.iter().map(|(path, _)| path).collect();
    let undeclared = plan.tiers.iter().filter(|(path, _)| !declared.contains(path));
    let text: String = undeclared
        .map(|(path, tier)| format!("\n{} is {tier} once it is auto-created.", printable(path)))
        .collect();
    if text.is_empty() { text } else { text + "\n" }
}

/// The parameters of each of our own orderings, once for all the queues that agree on them.
fn policies(plan: &QueuePlan) -> String {
    let mut groups: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    let queues = plan.queues();
    let mut has_percentages = false;
    for (path, queue) in queues.iter().filter(|(_, queue)| queue.ordering.is_policy()) {
        let settings = queue.ordering.settings().into_iter();
        let settings: String = settings.map(|(name, value)| format!(" {name}={value}")).collect();
        groups.entry(format!("{}{settings}", queue.ordering.name())).or_default().push(path);
        let mut shares = queue.children.iter().flat_map(|child| child.shares.values());
        has_percentages |=
            shares.any(|share| matches!(share.capacity.memory(), Amount::Percent(_)));
    }
    let mut text = String::new();
    for (ordering, paths) in groups {
        let others =
            if paths.len() > 1 { format!(" and {} more", paths.len() - 1) } else { String::new() };
        text += &format!("\n{}{others}: {ordering}", printable(paths[0]));
    }
    if has_percentages {
        text +=
            "\nUnder mryarn, qknober and flex a percentage capacity is a weight, not a minimum.";
    }
    if text.is_empty() { text } else { text + "\n" }
}

fn heading(plan: &QueuePlan) -> String {
    let switch = |is_on| if is_on { "on" } else { "off" };
    let minimum = plan.allocation.minimum;
    let maximum = plan.allocation.maximum;
    format!(
        "{:?} Scheduler: containers of {} to {} MB, preemption {}, access lists {}\n",
        plan.kind,
        minimum.memory_mb(),
        maximum.memory_mb(),
        switch(plan.preemption.is_some()),
        switch(plan.acls_enabled)
    )
}

/// The size of a guarantee or a limit, as far as it is known without the cluster's size.
#[derive(Clone, Copy)]
enum Extent {
    /// A fraction of the cluster.
    Fraction(f64),
    Fixed(Resources),
    /// The size depends on the cluster's.
    Varies,
}

impl Extent {
    fn times(self, factor: f32) -> Extent {
        match self {
            Extent::Fraction(fraction) => Extent::Fraction(fraction * f64::from(factor)),
            Extent::Fixed(amounts) => {
                Extent::Fixed(amounts.map(|amount| (amount as f32 * factor) as u64))
            }
            Extent::Varies => Extent::Varies,
        }
    }

    /// The smaller of the two, or `self` if they cannot be compared.
    fn at_most(self, limit: Extent) -> Extent {
        match (self, limit) {
            (Extent::Fraction(own), Extent::Fraction(limit)) => Extent::Fraction(own.min(limit)),
            (Extent::Fraction(1.0..), limit) => limit,
            (Extent::Fixed(own), Extent::Fixed(limit)) => Extent::Fixed(
                own.zip_with(limit, |own, limit| if limit == 0 { own } else { own.min(limit) }),
            ),
            _ => self,
        }
    }

    /// The extent of these amounts, judged by their memory. Percentages are of `whole`.
    fn of(amounts: &Amounts, whole: Extent) -> Extent {
        match amounts.memory() {
            Amount::Percent(percent) => whole.times(percent / 100.0),
            Amount::Absolute(_) => Extent::Fixed(amounts.absolute_part()),
            Amount::Weight(_) => Extent::Varies,
        }
    }
}

#[derive(Clone, Copy)]
struct Limits {
    guarantee: Extent,
    maximum: Extent,
}

/// The table for one node label.
struct Table<'a> {
    plan: &'a QueuePlan,
    types: &'a ResourceTypes,
    label: &'a str,
    rows: Vec<Vec<String>>,
}

impl Table<'_> {
    fn add(&mut self, queue: &QueueSpec, path: &str, title: String, indent: &str, limits: Limits) {
        self.rows.push(self.row(queue, self.plan.tier_of(path), title, limits));
        let may_use = |queue: &&QueueSpec| queue.accessible_labels.allows(self.label);
        let children: Vec<&QueueSpec> = queue.children.iter().filter(may_use).collect();
        let siblings = Siblings::of(children.iter().map(|child| child.share(self.label)));
        // Every Fair parent auto-creates queues, so showing templates would only clutter its table.
        let shows_templates = self.plan.kind == SchedulerKind::Capacity;
        let templates = if shows_templates { queue.templates.as_ref() } else { None };
        let template = templates.map(|templates| &templates.leaf).filter(may_use);
        let count = children.len() + usize::from(template.is_some());
        for (position, child) in children.into_iter().chain(template).enumerate() {
            let (branch, beneath) =
                if position + 1 == count { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            let is_template = template.is_some() && position + 1 == count;
            let name = if is_template { "(auto-created)" } else { &child.name };
            let share = child.share(self.label);
            let guarantee = match share.capacity.memory() {
                _ if is_template => Extent::of(&share.capacity, limits.guarantee),
                _ => siblings.guarantee(&share, limits.guarantee),
            };
            let base = if self.plan.kind == SchedulerKind::Fair {
                Extent::Fraction(1.0)
            } else {
                limits.maximum
            };
            let maximum = Extent::of(&share.maximum, base).at_most(limits.maximum);
            let limits = Limits { guarantee: guarantee.at_most(maximum), maximum };
            self.add(
                child,
                &format!("{path}.{name}"),
                format!("{indent}{branch}{name}"),
                &format!("{indent}{beneath}"),
                limits,
            );
        }
    }

    fn row(
        &self,
        queue: &QueueSpec,
        tier: Tier,
        title: String,
        Limits { guarantee, maximum }: Limits,
    ) -> Vec<String> {
        let share = queue.share(self.label);
        let of_leaf = |text: Option<String>| {
            if queue.is_parent() { String::new() } else { text.unwrap_or_default() }
        };
        let ams = share.am_fraction.or(queue.am_fraction);
        let limits = if self.plan.kind == SchedulerKind::Fair {
            let minimum = share.minimum.absolute_part();
            let minimum =
                if minimum.is_zero() { String::new() } else { self.show(Extent::Fixed(minimum)) };
            let ams = ams.map(|fraction| format!("{} of share", percent(fraction.into())));
            [self.show(guarantee), minimum, self.show(maximum), of_leaf(ams)]
        } else {
            let factor = queue.user_limits.as_ref().and_then(|limits| limits.factor);
            // The factor does not hold in the lower tier.
            let factor = if tier == Tier::BestEffort { None } else { factor };
            let one_user =
                factor.map_or(maximum, |factor| guarantee.times(factor).at_most(maximum));
            let ams = ams.map(|fraction| self.show(maximum.times(fraction)));
            [
                self.show(guarantee),
                self.show(maximum),
                of_leaf(Some(self.show(one_user))),
                of_leaf(ams),
            ]
        };
        let remarks =
            if self.label == DEFAULT_PARTITION { self.remarks(queue, tier) } else { String::new() };
        [title].into_iter().chain(limits).chain([queue.ordering.name().into(), remarks]).collect()
    }

    fn remarks(&self, queue: &QueueSpec, tier: Tier) -> String {
        let seconds = |lifetime: Duration| format!("lifetime {} s", lifetime.as_secs());
        let is_spared = self.plan.preemption.is_some() && !queue.preemption.preemptable;
        let remarks = [
            (queue.state == QueueState::Stopped).then(|| "STOPPED".to_owned()),
            (tier != Tier::Guaranteed).then(|| tier.to_string()),
            queue
                .maximum_applications
                .filter(|&limit| limit < u32::MAX)
                .map(|limit| format!("{limit} applications")),
            queue.maximum_running.map(|most| format!("{most} running")),
            queue.maximum_allocation.map(|most| format!("containers to {} MB", most.memory_mb())),
            queue.lifetimes.maximum.map(seconds),
            queue.default_label.as_ref().map(|label| format!("label {label}")),
            is_spared.then(|| "never preempted".to_owned()),
        ];
        remarks.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    fn show(&self, extent: Extent) -> String {
        let amounts = match extent {
            Extent::Fraction(fraction) => return percent(fraction),
            Extent::Varies => return "varies".into(),
            Extent::Fixed(amounts) => amounts,
        };
        let others = self.types.iter().enumerate().skip(1).filter(|&(index, _)| amounts[index] > 0);
        let others =
            others.map(|(index, (name, units))| format!(", {}{units} {name}", amounts[index]));
        format!("{} MB{}", amounts.memory_mb(), others.collect::<String>())
    }
}

/// The sums of the capacities of a parent's children.
#[derive(Default)]
struct Siblings {
    has_amounts: bool,
    percent: f32,
    weight: f32,
}

impl Siblings {
    fn of(shares: impl Iterator<Item = Share>) -> Self {
        let mut all = Siblings::default();
        for share in shares {
            match share.capacity.memory() {
                Amount::Absolute(amount) => all.has_amounts |= amount > 0,
                Amount::Percent(percent) => all.percent += percent,
                Amount::Weight(weight) => all.weight += weight,
            }
        }
        all
    }

    fn guarantee(&self, share: &Share, whole: Extent) -> Extent {
        match share.capacity.memory() {
            Amount::Percent(0.0) | Amount::Weight(0.0) => Extent::Fraction(0.0),
            Amount::Percent(_) | Amount::Weight(_) if self.has_amounts => Extent::Varies,
            Amount::Weight(weight) => {
                whole.times((1.0 - self.percent / 100.0).max(0.0) * weight / self.weight)
            }
            _ => Extent::of(&share.capacity, whole),
        }
    }
}

fn percent(fraction: f64) -> String {
    format!("{}%", (fraction * 10_000.0).round() / 100.0)
}

fn align(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        let widths = rows.iter().map(|row| row[column].chars().count());
        widths.filter(|&width| width <= WIDEST_COLUMN).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}  "));
        format!("{}\n", printable(cells.collect::<String>().trim_end()))
    };
    rows.iter().map(line).collect()
}
