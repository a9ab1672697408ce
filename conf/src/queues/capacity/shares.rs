//! Reads one queue's node labels, and its capacity and maximum under each label.

use std::collections::BTreeSet;

use spinnery_records::Resources;

use super::amounts::AmountParser;
use super::keys::*;
use super::scope::{Scope, Setting};
use super::settings::warn_unless_fraction;
use super::tree::{Queue, TreeReader};
use super::unread_keys::FOR_LEAVES;
use crate::queues::{
    AccessibleLabels, Amount, Amounts, Calculator, DEFAULT_PARTITION, QueueRole, Share,
};
use crate::values::{float, list, trim};
use crate::{Reader, quoted};

const LABELS_SECTION: &str = "accessible-node-labels";

impl Queue {
    /// The name of the key that gives the queue's capacity for this label.
    pub fn capacity_key(&self, reader: &Reader, label: &str) -> String {
        self.scope.name(reader, if label.is_empty() { &CAPACITY } else { &LABEL_CAPACITY }, label)
    }
}

impl TreeReader<'_> {
    pub fn read_labels(&mut self, queue: &mut Queue, parent: &Queue) {
        let inherited = &parent.spec.accessible_labels;
        let own = queue.scope.setting(self.reader, &LABELS, "");
        queue.spec.accessible_labels = match own {
            Some(Setting { key, value }) if !queue.is_root() => {
                let labels: BTreeSet<String> = list(&value).map(str::to_owned).collect();
                if let Some(foreign) = labels.iter().find(|label| !inherited.allows(label)) {
                    let message = format!(
                        "{} is not among the labels of {}; add it there, or remove it here",
                        quoted(foreign),
                        parent.path
                    );
                    queue.scope.refuse(self.reader, &key, message);
                }
                if labels.contains("*") {
                    AccessibleLabels::Any
                } else {
                    AccessibleLabels::Only(labels)
                }
            }
            _ => inherited.clone(),
        };

        let own = queue.scope.setting(self.reader, &DEFAULT_LABEL, "");
        queue.spec.default_label = match own {
            Some(Setting { value, .. }) => Some(value).filter(|label| !label.is_empty()),
            // As in `QueueNodeLabelsSettings`, only a queue with all its parent's labels inherits.
            None if queue.spec.accessible_labels == *inherited => parent.spec.default_label.clone(),
            None => None,
        };
        let mut needed =
            queue.spec.default_label.iter().flat_map(|expression| expression.split("&&")).map(trim);
        if let Some(label) = needed.find(|label| !queue.spec.accessible_labels.allows(label))
            && queue.is_leaf()
        {
            let message = format!(
                "{} may not use the label {}; add it to the queue's {LABELS_SECTION}",
                queue.path,
                quoted(label)
            );
            let key = queue.scope.name(self.reader, &DEFAULT_LABEL, "");
            queue.scope.refuse(self.reader, &key, message);
        }
    }

    pub fn read_shares(&mut self, queue: &mut Queue, parent: &Queue) {
        // Hadoop reads the capacities in a managed parent's template at start-up.
        let is_eager = parent.role == QueueRole::Managed;
        let scope = if is_eager { queue.scope.strictly() } else { queue.scope.clone() };
        let unset = queue.spec.share(DEFAULT_PARTITION);
        for label in self.labels_with_keys(queue) {
            let unset = match unset.capacity.memory() {
                Amount::Percent(_) if !label.is_empty() => Share::default(),
                _ => unset,
            };
            let share = self.share(queue, &scope, &label, unset);
            queue.spec.shares.insert(label.clone(), share.into());
            self.check_maximum(queue, parent, &label);
        }
        let is_absolute = |share: &Share| matches!(share.capacity.memory(), Amount::Absolute(_));
        let first = is_absolute(&queue.spec.share(DEFAULT_PARTITION));
        let odd = queue.spec.shares.iter().find(|(_, share)| is_absolute(share) != first);
        if let Some((label, _)) = odd
            && self.plan.legacy_queue_mode
            && queue.has_valid_shares
            && !queue.is_root()
        {
            let message = format!(
                "{} mixes absolute amounts with another kind of capacity; use one kind for every label",
                queue.path
            );
            queue.scope.refuse(self.reader, &queue.capacity_key(self.reader, label), message);
        }
    }

    /// The default partition, and the labels in the queue's keys. The root has those of every
    /// key, even an undeclared queue's: see `ConfiguredNodeLabels.getAllConfiguredLabels`.
    fn labels_with_keys(&mut self, queue: &Queue) -> BTreeSet<String> {
        let mut endings = queue.scope.endings(self.reader, LABELS_SECTION);
        if queue.is_root() {
            let marker = format!(".{LABELS_SECTION}.");
            for key in self.reader.names_under(PREFIX) {
                let Some((_, ending)) = key.split_once(&marker) else { continue };
                if !ending.contains('.') {
                    self.reader
                        .error(&key, "names a label but no setting; end it with .capacity, say");
                }
                endings.insert(ending.to_owned());
            }
        }
        let labels = endings.iter().filter_map(|ending| Some(ending.split_once('.')?.0));
        labels.chain([DEFAULT_PARTITION]).map(str::to_owned).collect()
    }

    fn share(&mut self, queue: &mut Queue, scope: &Scope, label: &str, unset: Share) -> Share {
        let has_label = !label.is_empty();
        let (capacity_key, maximum_key) =
            if has_label { (LABEL_CAPACITY, LABEL_MAXIMUM) } else { (CAPACITY, MAXIMUM) };
        let mut share = unset;
        if let Some(setting) = scope.setting(self.reader, &capacity_key, label) {
            // The root's percentage is never parsed.
            if !queue.is_root() || setting.value.ends_with('w') || setting.value.contains('=') {
                let parsed = self.parse(scope, &setting, |parser, text| parser.capacity(text));
                queue.has_valid_shares &= parsed.is_some();
                share.capacity = parsed.unwrap_or(share.capacity);
            } else if float(&setting.value) != Some(100.0) {
                self.reader.warn(&setting.key, "is ignored, as the root always has 100; remove it");
            }
        }
        if let Some(setting) = scope.setting(self.reader, &maximum_key, label) {
            let is_labelled = has_label && !queue.is_root();
            let parsed =
                self.parse(scope, &setting, |parser, text| parser.maximum(text, is_labelled));
            share.maximum = parsed.unwrap_or(share.maximum);
            if queue.is_root() && share.maximum != Amounts::percent(100.0) {
                let message =
                    "does not limit the root, which has the whole cluster; limit its children";
                self.reader.warn(&setting.key, message);
            }
        }
        let fraction = self.am_fraction(queue, scope, label);
        if has_label {
            share.am_fraction = fraction;
        } else {
            queue.spec.am_fraction = fraction.or(Some(self.defaults.am_fraction.max(0.0)));
        }
        share
    }

    fn am_fraction(&mut self, queue: &Queue, scope: &Scope, label: &str) -> Option<f32> {
        let key = if label.is_empty() { &AM_FRACTION } else { &LABEL_AM_FRACTION };
        let Setting { key, value } = scope.setting(self.reader, key, label)?;
        if !queue.is_leaf() && !scope.is_template() {
            self.reader.warn(&key, FOR_LEAVES);
        }
        warn_unless_fraction(self.reader, &key, value);
        Some(value.max(0.0))
    }

    /// Runs an [`AmountParser`] on a setting, and reports its warnings and its error.
    pub fn parse<T>(
        &mut self,
        scope: &Scope,
        setting: &Setting<String>,
        parse: impl FnOnce(&mut AmountParser, &str) -> Result<T, String>,
    ) -> Option<T> {
        let mut parser = AmountParser::new(self.types, self.plan);
        let parsed = parse(&mut parser, &setting.value);
        parser.warnings.into_iter().for_each(|warning| self.reader.warn(&setting.key, warning));
        parsed.map_err(|error| scope.refuse(self.reader, &setting.key, error)).ok()
    }

    fn check_maximum(&mut self, queue: &mut Queue, parent: &Queue, label: &str) {
        let share = queue.spec.share(label);
        let key = if label.is_empty() { &MAXIMUM } else { &LABEL_MAXIMUM };
        let key = queue.scope.name(self.reader, key, label);
        let with_memory =
            |amounts: &Amounts| Some(amounts.absolute_part()).filter(|part| part.memory_mb() > 0);
        let minimum = with_memory(&share.capacity);
        let own = with_memory(&share.maximum);
        let above = parent.absolute_maximums.get(label).copied();
        let show = |resources| self.types.show(resources);
        if let (Some(own), Some(above)) = (own, above)
            && self.exceeds(own, above)
        {
            let message = format!(
                "{} is above the maximum of {}, {}; lower it",
                show(own),
                parent.path,
                show(above)
            );
            queue.scope.refuse(self.reader, &key, message);
        }
        let inherited = if minimum.is_some() { above } else { None };
        let Some(maximum) = own.or(inherited) else { return };
        queue.absolute_maximums.insert(label.to_owned(), maximum);
        if let Some(minimum) = minimum.filter(|&minimum| self.exceeds(minimum, maximum)) {
            let message = format!(
                "{} is above the queue's maximum, {}; lower it, or raise the maximum-capacity",
                show(minimum),
                show(maximum)
            );
            queue.scope.refuse(self.reader, &queue.capacity_key(self.reader, label), message);
        }
    }

    /// `Resources.greaterThan` as it is at start-up, when the cluster is empty.
    pub fn exceeds(&self, this: Resources, that: Resources) -> bool {
        match self.plan.calculator {
            Calculator::MemoryOnly => this.memory_mb() > that.memory_mb(),
            Calculator::Dominant => this != that && that.fits_in(&this),
        }
    }
}
