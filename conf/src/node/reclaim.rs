//! The settings of reclamation, in which a node lends what its containers do not use to best-effort
//! containers.

use std::time::Duration;

use super::executor::{CgroupSettings, ENFORCE_MEMORY, LIMIT_CPU, LIMIT_MEMORY};
use super::monitor::{self, MonitorSettings};
use crate::keys::{Key, keys};
use crate::values::{Flag, Float, TimeSpan};
use crate::{Reader, Site};

keys! {
    "Reclamation", read by "the NodeManager";
    ENABLED: Flag = "spinnery.nodemanager.reclaim.enabled" or "false",
        "Whether best-effort containers may run in what other containers were granted and do not \
         use. Vcores are reclaimed if containers have CPU cgroups, and memory if they have enforced \
         memory cgroups.";
    WARM_UP: TimeSpan<1000> = "spinnery.nodemanager.reclaim.warm-up" or "5m",
        "How long a new container is expected to use all that it was granted. A bare number is \
         seconds.";
    WINDOW: TimeSpan<1000> = "spinnery.nodemanager.reclaim.window" or "15m",
        "A container's estimate follows its peak use over this time. A bare number is seconds.";
    MARGIN: Float = "spinnery.nodemanager.reclaim.margin" or "0.1",
        "The fraction that is added to that peak, up to the container's size.";
    ADMIT: Float = "spinnery.nodemanager.reclaim.admit" or "0.9",
        "The fraction of the node that the estimates may fill, where containers are granted more \
         than the node has.";
    MAX_RATIO: Float = "spinnery.nodemanager.reclaim.max-ratio" or "1.5",
        "No best-effort container is granted that would take the node's allocation beyond this \
         multiple of its size.";
    EVICT: Float = "spinnery.nodemanager.reclaim.evict" or "0.95",
        "The fraction of the node's memory in use above which best-effort containers are evicted, \
         if containers were granted more memory than the node has.";
    EVICT_TO: Float = "spinnery.nodemanager.reclaim.evict-to" or "0.9",
        "The fraction of the node's memory in use at which those evictions stop.";
    PRESSURE: Float = "spinnery.nodemanager.reclaim.pressure" or "0.2",
        "The fraction of the time that processes may stall for memory before it counts as \
         pressure. It needs a kernel with pressure stall information (PSI).";
    PRESSURE_DURATION: TimeSpan<1000> = "spinnery.nodemanager.reclaim.pressure-duration" or "10s",
        "One best-effort container is evicted each time that pressure has lasted this long, if \
         containers were granted more memory than the node has. A bare number is seconds.";
}

const LONGEST_DAYS: u64 = 30;
const MAX_MARGIN: f64 = 10.0;

/// How a node estimates its containers' use, how much of the rest it lends, and when it evicts.
#[derive(Clone, Debug, PartialEq)]
pub struct ReclaimSettings {
    /// Whether containers may be granted more memory than the node has.
    pub reclaims_memory: bool,
    /// Whether containers may be granted more vcores than the node has.
    pub reclaims_vcores: bool,
    /// How long a container's estimate stays at its request.
    pub warm_up: Duration,
    /// The time over which a container's peak use is taken.
    pub window: Duration,
    /// The fraction that is added to the peak.
    pub margin: f64,
    /// The fraction of the node that estimates may fill.
    pub admit: f64,
    /// The largest allocation, as a multiple of the node's size.
    pub max_ratio: f64,
    /// The fraction of the node's memory in use above which evictions start.
    pub evict: f64,
    /// The fraction of the node's memory in use at which they stop.
    pub evict_to: f64,
    /// The fraction of the time stalled for memory that counts as pressure.
    pub pressure: f64,
    /// How long pressure must last for each eviction.
    pub pressure_duration: Duration,
}

impl Default for ReclaimSettings {
    fn default() -> Self {
        Site::default().read(ReclaimSettings::read).settings
    }
}

impl ReclaimSettings {
    /// The key that turns reclamation on.
    pub fn enabling_key() -> &'static str {
        ENABLED.name
    }

    /// Whether anything is reclaimed.
    pub fn is_enabled(&self) -> bool {
        self.reclaims_memory || self.reclaims_vcores
    }

    /// Reads the settings for a node that can measure and protect its containers, as a simulated
    /// one can.
    pub fn read(reader: &mut Reader) -> Self {
        let is_enabled = reader.get(&ENABLED);
        let fraction = |value| value > 0.0 && value <= 1.0;
        let a_fraction = "a fraction above 0 and up to 1";
        let settings = ReclaimSettings {
            reclaims_memory: is_enabled,
            reclaims_vcores: is_enabled,
            warm_up: duration(reader, &WARM_UP),
            window: duration(reader, &WINDOW),
            margin: number(
                reader,
                &MARGIN,
                |value| (0.0..=MAX_MARGIN).contains(&value),
                &format!("a number from 0 to {MAX_MARGIN}"),
            ),
            admit: number(reader, &ADMIT, fraction, a_fraction),
            max_ratio: number(reader, &MAX_RATIO, |value| value >= 1.0, "a number of at least 1"),
            evict: number(reader, &EVICT, fraction, a_fraction),
            evict_to: number(reader, &EVICT_TO, fraction, a_fraction),
            pressure: number(reader, &PRESSURE, fraction, a_fraction),
            pressure_duration: duration(reader, &PRESSURE_DURATION),
        };
        settings.check_order(reader);
        settings
    }

    /// Reads a NodeManager's settings. It reclaims only what it measures, and what a cgroup lets it
    /// take back.
    pub(super) fn read_for_node(
        reader: &mut Reader,
        cgroups: Option<&CgroupSettings>,
        monitor: &MonitorSettings,
    ) -> Self {
        let mut settings = ReclaimSettings::read(reader);
        if !settings.is_enabled() {
            return settings;
        }
        let has_cpu = cgroups.is_some_and(|cgroups| cgroups.limits_cpu);
        let has_memory = cgroups
            .and_then(|cgroups| cgroups.memory.as_ref())
            .is_some_and(|memory| memory.is_enforced);
        settings.reclaims_vcores = monitor.is_enabled && has_cpu;
        settings.reclaims_memory = monitor.is_enabled && has_memory;
        let warning = match (has_cpu, has_memory) {
            _ if !monitor.is_enabled => format!(
                "reclaims nothing while containers are not measured; set {} to true, with an \
                 interval above 0",
                monitor::ENABLED.name
            ),
            (false, false) => format!(
                "reclaims nothing without cgroups, which protect guaranteed containers; use the \
                 LinuxContainerExecutor, and set {} and {} to true",
                LIMIT_CPU.name, LIMIT_MEMORY.name
            ),
            (false, true) => format!("reclaims no vcores until {} is true", LIMIT_CPU.name),
            (true, false) => format!(
                "reclaims no memory until {} and {} are true",
                LIMIT_MEMORY.name, ENFORCE_MEMORY.name
            ),
            (true, true) => return settings,
        };
        reader.warn(ENABLED.name, warning);
        settings
    }

    /// Reports thresholds that contradict each other, at a key that the site has set.
    fn check_order(&self, reader: &mut Reader) {
        let key_for = |lower: &Key<Float>| {
            if reader.is_set(lower.name) { lower.name } else { EVICT.name }
        };
        let evict_to_key = key_for(&EVICT_TO);
        let admit_key = key_for(&ADMIT);
        let ReclaimSettings { admit, evict, evict_to, .. } = self;
        if evict_to > evict {
            let message = format!(
                "evict-to ({evict_to}) is above evict ({evict}); evictions must stop at or below \
                 where they start"
            );
            reader.error(evict_to_key, message);
        }
        if admit > evict {
            let message = format!(
                "admit ({admit}) is above evict ({evict}), so containers may be evicted as soon \
                 as they have started"
            );
            reader.warn(admit_key, message);
        }
    }
}

/// Reads a number as the decimal that was written, which a Java `float` only comes near. One that
/// is not valid is reported, and gives the default.
fn number(
    reader: &mut Reader,
    key: &Key<Float>,
    is_valid: impl Fn(f64) -> bool,
    expected: &str,
) -> f64 {
    let written = reader.get(key).to_string();
    if let Some(value) = written.parse().ok().filter(|&value| is_valid(value)) {
        return value;
    }
    let default = key.default.unwrap_or_default();
    let message = format!("{written} is out of range; write {expected}, such as {default}");
    reader.error(key.name, message);
    default.parse().unwrap_or_default()
}

fn duration(reader: &mut Reader, key: &Key<TimeSpan<1000>>) -> Duration {
    let longest = Duration::from_hours(24 * LONGEST_DAYS);
    match reader.get(key) {
        Some(duration) if duration <= longest => duration,
        _ => {
            let message = format!("is out of range; write a time from 0s to {LONGEST_DAYS}d");
            reader.error(key.name, message);
            longest
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Loaded;
    use crate::node::NodeManagerSettings;

    fn read(pairs: &[(&str, &str)]) -> Loaded<ReclaimSettings> {
        let full = |ending| format!("spinnery.nodemanager.reclaim.{ending}");
        let pairs = pairs.iter().map(|(ending, value)| (full(ending), value));
        Site::from_pairs(pairs).read(ReclaimSettings::read)
    }

    #[test]
    fn numbers_are_the_decimals_that_were_written_and_bare_times_are_seconds() {
        let loaded = read(&[("admit", "0.85"), ("warm-up", "30"), ("window", "0s")]);
        assert_eq!(loaded.problems, []);
        let expected = ReclaimSettings {
            reclaims_memory: false,
            reclaims_vcores: false,
            warm_up: Duration::from_secs(30),
            window: Duration::ZERO,
            margin: 0.1,
            admit: 0.85,
            max_ratio: 1.5,
            evict: 0.95,
            evict_to: 0.9,
            pressure: 0.2,
            pressure_duration: Duration::from_secs(10),
        };
        assert_eq!(loaded.settings, expected);
    }

    #[test]
    fn each_wrong_value_is_one_problem_at_its_key() {
        let cases = [
            ("admit", "90", true, "above 0 and up to 1, such as 0.9"),
            ("admit", "0.99", false, "evicted as soon as"),
            ("evict", "0", true, "above 0 and up to 1"),
            ("evict-to", "0.99", true, "must stop at or below"),
            ("margin", "-0.1", true, "from 0 to 10"),
            ("max-ratio", "0.5", true, "at least 1"),
            ("max-ratio", "none", true, "a number"),
            ("pressure", "20", true, "up to 1"),
            ("warm-up", "-1", true, "from 0s to 30d"),
            ("window", "31d", true, "from 0s to 30d"),
            ("window", "15 minutes", true, "such as 30s"),
        ];
        for (ending, value, is_error, expected) in cases {
            let problems = read(&[(ending, value)]).problems;
            let [problem] = &problems[..] else { panic!("{ending}={value}: {problems:?}") };
            assert!(problem.key.as_ref().unwrap().ends_with(ending), "{problem:?}");
            assert_eq!(problem.is_error(), is_error, "{problem:?}");
            assert!(problem.message.contains(expected), "{problem:?}");
        }
    }

    #[test]
    fn a_node_reclaims_only_what_it_measures_and_has_cgroups_for() {
        let linux = (
            "yarn.nodemanager.container-executor.class",
            "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor",
        );
        let cpu = (LIMIT_CPU.name, "true");
        let memory = (LIMIT_MEMORY.name, "true");
        let unmeasured = (monitor::ENABLED.name, "false");
        let cases = [
            (vec![linux, cpu, memory], true, true, None),
            (vec![linux, cpu], true, false, Some("no memory")),
            (
                vec![linux, cpu, memory, (ENFORCE_MEMORY.name, "false")],
                true,
                false,
                Some("no memory"),
            ),
            (vec![linux, memory], false, true, Some("no vcores")),
            (vec![cpu, memory], false, false, Some("without cgroups")),
            (vec![linux, cpu, memory, unmeasured], false, false, Some("not measured")),
        ];
        for (mut pairs, vcores, memory, warning) in cases {
            pairs.push((ENABLED.name, "true"));
            let loaded = NodeManagerSettings::load(&Site::from_pairs(pairs));
            assert_eq!(loaded.settings.reclaim.reclaims_vcores, vcores);
            assert_eq!(loaded.settings.reclaim.reclaims_memory, memory);
            let mut problems = loaded.problems.iter();
            let problem = problems.find(|problem| problem.key.as_deref() == Some(ENABLED.name));
            match warning {
                Some(warning) => assert!(problem.unwrap().message.contains(warning)),
                None => assert_eq!(problem, None),
            }
        }
    }
}
