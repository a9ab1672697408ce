//! The cluster's resource types, and the smallest and largest container.

use spinnery_records::{ResourceTypes, Resources};

use crate::keys::{Key, keys};
use crate::queues::AllocationSizes;
use crate::values::{Count, List, LongCount, Positive, Text, trim};
use crate::{Reader, quoted};

keys! {
    "Resource types and container sizes", read by "both daemons";
    TYPES: List = "yarn.resource-types", "Up to six resource types besides memory and vcores.";
    UNITS: Text = "yarn.resource-types.<type>.units", "The unit in which a type is counted.";
    COUNTING: Text = "yarn.resource-types.<type>.type" or "COUNTABLE", "Must be `COUNTABLE`.";
    TYPE_MINIMUM: LongCount = "yarn.resource-types.<type>.minimum-allocation",
        "The smallest amount of the type in a container. For `memory-mb` and `vcores` it \
         overrides `yarn.scheduler.minimum-allocation-*`.";
    TYPE_MAXIMUM: LongCount = "yarn.resource-types.<type>.maximum-allocation",
        "The largest amount of the type in a container. For `memory-mb` and `vcores` it \
         overrides `yarn.scheduler.maximum-allocation-*`." => Queues;
    MINIMUM_MB: Count = "yarn.scheduler.minimum-allocation-mb" or "1024",
        "Requests for less memory are raised to this.";
    MAXIMUM_MB: Positive = "yarn.scheduler.maximum-allocation-mb" or "8192",
        "Requests for more memory are refused." => Queues;
    MINIMUM_VCORES: Count = "yarn.scheduler.minimum-allocation-vcores" or "1",
        "Requests for fewer vcores are raised to this.";
    MAXIMUM_VCORES: Positive = "yarn.scheduler.maximum-allocation-vcores" or "4",
        "Requests for more vcores are refused." => Queues;
}

pub(crate) fn read(reader: &mut Reader) -> ResourceTypes {
    let mut types = ResourceTypes::default();
    for name in reader.get(&TYPES) {
        if ["memory", "memory-mb", "vcores"].contains(&name.as_str()) {
            reader.error(TYPES.name, format!("{name} is built in; take it out of the list"));
            continue;
        }
        if !is_type_name(&name) {
            let message =
                format!("{} is not a name such as fpga or example.com/fpga", quoted(&name));
            reader.error(TYPES.name, message);
            continue;
        }
        if reader.get_for(&COUNTING, &[&name]) != "COUNTABLE" {
            reader.error(&COUNTING.name_for(&[&name]), "must be COUNTABLE");
        }
        let units = reader.get_for(&UNITS, &[&name]);
        match types.declare(&name, &units) {
            Err(error @ spinnery_records::ResourceError::UnknownUnit(_)) => {
                reader.error(&UNITS.name_for(&[&name]), error.to_string());
            }
            Err(error) => reader.error(TYPES.name, error.to_string()),
            Ok(_) => {}
        }
    }
    for key in reader.names_under("yarn.resource-types.") {
        let name = key["yarn.resource-types.".len()..].rsplit_once('.').map(|(name, _)| name);
        match name.map(|name| (name, types.index_of(name))) {
            Some((name, None)) if name != "memory" => {
                reader.warn(
                    &key,
                    format!(
                        "is ignored, as {} is not in {}; add it there",
                        quoted(name),
                        TYPES.name
                    ),
                );
            }
            Some((_, None)) => reader.error(&key, "memory is called memory-mb here; write that"),
            _ => {}
        }
    }
    types
}

fn is_type_name(name: &str) -> bool {
    let is_word = |word: &str, marks: &str| {
        word.starts_with(|character: char| character.is_alphanumeric())
            && word
                .chars()
                .all(|character| character.is_alphanumeric() || marks.contains(character))
    };
    match name.split_once('/') {
        Some((domain, name)) => is_word(domain, "-.") && is_word(name, "-._"),
        None => is_word(name, "-._"),
    }
}

/// Parses an amount such as `4Gi` of the type at `index`, and converts it to that type's units.
pub fn parse_amount(types: &ResourceTypes, index: usize, text: &str) -> Result<u64, String> {
    let text = trim(text);
    let (digits, units) = text
        .split_at(text.find(|character: char| !character.is_ascii_digit()).unwrap_or(text.len()));
    let amount = digits
        .parse()
        .map_err(|_| format!("{} is not an amount such as 2 or 4Gi", quoted(text)))?;
    types.convert(index, amount, trim(units)).map_err(|error| error.to_string())
}

/// Reads the smallest and largest container. The step is the minimum, as under the Capacity
/// Scheduler.
pub(crate) fn allocation_sizes(reader: &mut Reader, types: &ResourceTypes) -> AllocationSizes {
    let mut minimum = Resources::ZERO;
    let mut maximum = Resources::UNLIMITED;
    let built_in = [(&MINIMUM_MB, &MAXIMUM_MB), (&MINIMUM_VCORES, &MAXIMUM_VCORES)];
    for (index, (name, _)) in types.iter().enumerate() {
        let mut own = |key: &Key<LongCount>| {
            reader.optional_for(key, &[name]).map(|amount| (amount, key.name_for(&[name])))
        };
        let mut least = own(&TYPE_MINIMUM);
        let mut most = own(&TYPE_MAXIMUM);
        if let Some((low, high)) = built_in.get(index) {
            least = least.or_else(|| Some((reader.get(low).into(), low.name.into())));
            most = most.or_else(|| Some((reader.get(high).into(), high.name.into())));
        }
        minimum[index] = least.as_ref().map_or(0, |(amount, _)| *amount);
        maximum[index] = most.as_ref().map_or(u64::MAX, |(amount, _)| *amount);
        if let (Some((least, low)), Some((most, high))) = (least, most)
            && least > most
        {
            let message = format!(
                "the minimum, {low} = {least}, is above the maximum, {high} = {most}; change one of them"
            );
            reader.error(if reader.is_set(&low) { &low } else { &high }, message);
        }
    }
    AllocationSizes { minimum, step: minimum, maximum }
}
