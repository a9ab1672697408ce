//! The machine's memory and processors, and how much of them the node offers.

use std::collections::BTreeMap;
use std::fs::read_to_string;

use spinnery_records::{ResourceTypes, Resources};

use crate::keys::keys;
use crate::values::{Flag, Float, Int, Long, Positive, Text};
use crate::{Reader, parse_amount};

keys! {
    "What a node offers", read by "the NodeManager";
    MEMORY: Long = "yarn.nodemanager.resource.memory-mb" or "-1",
        "The memory for containers, in MB. -1 means 8192, or the detected amount.";
    VCORES: Long = "yarn.nodemanager.resource.cpu-vcores" or "-1",
        "The vcores for containers. -1 means 8, or the detected number.";
    AMOUNT: Text = "yarn.nodemanager.resource-type.<type>",
        "How much of a resource type the node has. The key may be in node-resources.xml.";
    DETECT: Flag = "yarn.nodemanager.resource.detect-hardware-capabilities" or "false",
        "Whether memory and vcores that are not set are detected from the machine.";
    RESERVED: Int = "yarn.nodemanager.resource.system-reserved-memory-mb" or "-1",
        "How many MB of the detected memory are not offered to containers. -1 means a fifth of \
         it.";
    MULTIPLIER: Float = "yarn.nodemanager.resource.pcores-vcores-multiplier" or "1.0",
        "Vcores for each detected core.";
    COUNT_LOGICAL: Flag = "yarn.nodemanager.resource.count-logical-processors-as-cores" or "false",
        "Whether hyperthreads count as cores, for detection and for CPU limits.";
    CPU_PERCENTAGE: Positive = "yarn.nodemanager.resource.percentage-physical-cpu-limit" or "100",
        "The percentage of the cores that all containers together may use. CPU cgroups enforce \
         it.";
}

/// The machine's memory and processors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hardware {
    pub memory_mb: u64,
    pub logical_processors: u32,
    /// Physical cores, or logical processors where the site counts those.
    pub cores: u32,
    /// How much of the cores' time containers may have, from 1 to 100.
    pub cpu_percentage: u32,
}

impl Hardware {
    pub(super) fn read(reader: &mut Reader) -> Hardware {
        let counts_logical = reader.get(&COUNT_LOGICAL);
        let cpu_percentage = reader.get(&CPU_PERCENTAGE).clamp(1, 100);
        let read = |path| read_to_string(path).unwrap_or_default();
        let (logical_processors, physical) = count_processors(&read("/proc/cpuinfo"));
        Hardware {
            memory_mb: Self::bytes_in(&read("/proc/meminfo"), "MemTotal").unwrap_or(0) >> 20,
            logical_processors,
            cores: if counts_logical { logical_processors } else { physical },
            cpu_percentage,
        }
    }

    /// The resources that the node offers: the configured amounts, or else the detected ones, or
    /// else Hadoop's defaults.
    pub(super) fn offer(&self, reader: &mut Reader, types: &ResourceTypes) -> Resources {
        reader.add_file("node-resources.xml");
        let detected = self.detected(reader);
        let mut offer = if reader.get(&DETECT) { detected } else { Resources::new(8192, 8) };
        for (index, key) in [(Resources::MEMORY, &MEMORY), (Resources::VCORES, &VCORES)] {
            match reader.get(key) {
                -1 if offer[index] == 0 => {
                    reader.error(RESERVED.name, "leaves no memory for containers")
                }
                -1 => {}
                amount @ 1.. => offer[index] = amount.unsigned_abs(),
                _ => reader.error(key.name, "must be at least 1, or -1 to leave it unset"),
            }
        }
        for (index, (name, _)) in types.iter().enumerate() {
            let Some(text) = reader.optional_for(&AMOUNT, &[name]) else { continue };
            match parse_amount(types, index, &text) {
                Ok(amount) => offer[index] = amount,
                Err(message) => reader.error(&AMOUNT.name_for(&[name]), message),
            }
        }
        offer
    }

    /// The resources that detection offers. `NodeManagerHardwareUtils` also subtracts twice the
    /// JVM's heap, which Spinnery does not have.
    fn detected(&self, reader: &mut Reader) -> Resources {
        let memory_mb = match u64::try_from(reader.get(&RESERVED)) {
            Ok(reserved) => self.memory_mb.saturating_sub(reserved),
            Err(_) => (0.8 * self.memory_mb as f32) as u64,
        };
        let multiplier = reader.get(&MULTIPLIER);
        if multiplier <= 0.0 {
            reader.error(MULTIPLIER.name, "must be greater than 0");
        }
        Resources::new(memory_mb, ((self.cpus() * multiplier).round() as u64).max(1))
    }

    /// How many cores' worth of time containers may have.
    pub fn cpus(&self) -> f32 {
        (self.cpu_percentage * self.cores) as f32 / 100.0
    }

    /// How many of a node's vcores one busy logical processor counts as, as in
    /// `ContainersMonitorImpl`.
    pub fn vcores_per_core(&self, node_vcores: u64) -> f32 {
        let cores = (self.logical_processors * self.cpu_percentage) as f32 / 100.0;
        node_vcores as f32 / cores
    }

    /// The bytes on the line with this name in a table such as /proc/meminfo: `MemTotal:  1024 kB`.
    pub fn bytes_in(table: &str, name: &str) -> Option<u64> {
        let figure = table.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        figure.split_whitespace().next()?.parse::<u64>().ok()?.checked_mul(1024)
    }
}

/// The logical processors and the physical cores in `/proc/cpuinfo`, at least one of each.
fn count_processors(cpuinfo: &str) -> (u32, u32) {
    let mut logical = 0;
    let mut socket = "";
    let mut cores_by_socket = BTreeMap::new();
    for (name, value) in cpuinfo.lines().filter_map(|line| line.split_once(':')) {
        match name.trim() {
            "processor" => logical += 1,
            "physical id" => socket = value,
            "cpu cores" => {
                cores_by_socket.extend(value.trim().parse::<u32>().map(|cores| (socket, cores)))
            }
            _ => {}
        }
    }
    let logical = logical.max(1);
    let physical = cores_by_socket.values().sum();
    // ARM lists no cores, and a virtual machine may list all of its host's.
    (logical, if physical == 0 { logical } else { logical.min(physical) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cores_are_counted_once_for_each_socket() {
        let processor =
            |n| format!("processor\t: {n}\nphysical id\t: {}\ncpu cores\t: 6\n\n", n % 2);
        assert_eq!(count_processors(&(0..24).map(processor).collect::<String>()), (24, 12));
        assert_eq!(count_processors(&processor(0)), (1, 1));
        assert_eq!(count_processors("processor\t: 0\nBogoMIPS\t: 50\n\nprocessor\t: 1\n"), (2, 2));
    }
}
