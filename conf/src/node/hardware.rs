//! The machine's memory and processors, and how much of them the node offers.

use std::collections::BTreeMap;
use std::fs::read_to_string;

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
    pub fn detect(counts_logical: bool, cpu_percentage: u32) -> Hardware {
        let read = |path| read_to_string(path).unwrap_or_default();
        let (logical_processors, physical) = count_processors(&read("/proc/cpuinfo"));
        Hardware {
            memory_mb: Self::bytes_in(&read("/proc/meminfo"), "MemTotal").unwrap_or(0) >> 20,
            logical_processors,
            cores: if counts_logical { logical_processors } else { physical },
            cpu_percentage,
        }
    }

    /// The figure on a line such as `MemTotal:  1024 kB`.
    pub fn bytes_in(table: &str, name: &str) -> Option<u64> {
        let figure = table.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        figure.split_whitespace().next()?.parse::<u64>().ok()?.checked_mul(1024)
    }
}

/// The logical processors and the physical cores in `/proc/cpuinfo`, at least one of each.
fn count_processors(cpuinfo: &str) -> (u32, u32) {
    let (mut logical, mut socket, mut cores_by_socket) = (0, "", BTreeMap::new());
    for (name, value) in cpuinfo.lines().filter_map(|line| line.split_once(':')) {
        match name.trim() {
            "processor" => logical += 1,
            "physical id" => socket = value,
            "cpu cores" => {
                cores_by_socket.extend(value.trim().parse::<u32>().map(|it| (socket, it)))
            }
            _ => {}
        }
    }
    let (logical, physical) = (logical.max(1), cores_by_socket.values().sum());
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
