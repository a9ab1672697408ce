//! Computes the caps on CPU time with Hadoop's arithmetic.
//!
//! It is done in `f32`, in the order of `CGroupsCpuResourceHandlerImpl`, and truncated. Exact
//! arithmetic would differ in the last digit from the figures that administrators know.

use spinnery_conf::node::Hardware;

use crate::cgroups::Bandwidth;

/// The longest period that the kernel takes, in microseconds.
const MAX_MICROS: u32 = 1_000_000;
const MIN_PERIOD_MICROS: u32 = 1000;
const MIN_QUOTA_MICROS: u32 = 1000;
/// The lower tier's cap is a whole number of these parts of the parent's, so that it seldom changes.
const LOWER_TIER_STEPS: u32 = 50;
/// How much more than at the last sample guaranteed containers can use without being throttled.
const GUARANTEED_HEADROOM: f32 = 1.2;

/// The error for a share of a processor that is too small to enforce.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0} of a CPU is less than 0.01, the least that can be enforced")]
pub struct TooLittleCpu(f32);

/// The cap on all containers together, if there is one.
pub fn for_parent(hardware: &Hardware) -> Result<Option<Bandwidth>, TooLittleCpu> {
    if hardware.cpus() as u32 == hardware.cores { Ok(None) } else { bandwidth(hardware.cpus()) }
}

/// The strict cap on a container with `vcores` of the node's `node_vcores`, if there is one.
pub fn for_container(
    hardware: &Hardware,
    vcores: u64,
    node_vcores: u64,
) -> Result<Option<Bandwidth>, TooLittleCpu> {
    // The default calculator can grant more than the node has, and cgroup v1 refuses a cap above
    // the parent's.
    if vcores >= node_vcores {
        return Ok(None);
    }
    bandwidth(vcores as f32 * hardware.cpus() / node_vcores as f32)
}

/// The cap on the lower tier: what guaranteed containers leave of the parent's, but none below
/// those in `at_least`. It is never under one step, so that evicted processes can still exit.
pub fn for_lower_tier(
    parent: Bandwidth,
    guaranteed_cores: f32,
    at_least: &[Bandwidth],
) -> Bandwidth {
    let step = parent.quota / LOWER_TIER_STEPS;
    let kept = (guaranteed_cores * GUARANTEED_HEADROOM * parent.period as f32) as u32;
    let left = parent.quota.saturating_sub(kept).saturating_sub(step);
    let left = (left - left % step.max(1)).max(step).max(MIN_QUOTA_MICROS);
    let quota = at_least.iter().map(|cap| cap.quota_per(parent.period)).fold(left, u32::max);
    Bandwidth { quota: quota.min(parent.quota), period: parent.period }
}

fn bandwidth(cpus: f32) -> Result<Option<Bandwidth>, TooLittleCpu> {
    if cpus < 0.01 {
        return Err(TooLittleCpu(cpus));
    }
    let max = MAX_MICROS as f32;
    let (quota, period) = if cpus < 1.0 {
        ((max * cpus) as u32, MAX_MICROS)
    } else {
        (MAX_MICROS, (max / cpus) as u32)
    };
    Ok((period >= MIN_PERIOD_MICROS).then_some(Bandwidth { quota, period }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn show(cap: Result<Option<Bandwidth>, TooLittleCpu>) -> String {
        match cap {
            Ok(Some(Bandwidth { quota, period })) => format!("{quota}/{period}"),
            Ok(None) => "none".to_owned(),
            Err(_) => "error".to_owned(),
        }
    }

    #[test]
    fn the_lower_tier_is_capped_at_what_guaranteed_containers_leave() {
        let ten_cores = Bandwidth { quota: 1_000_000, period: 100_000 };
        let quota = |cores, at_least: &[_]| for_lower_tier(ten_cores, cores, at_least).quota;
        assert_eq!([0.0, 4.9, 30.0].map(|cores| quota(cores, &[])), [980_000, 380_000, 20_000]);
        assert_eq!(quota(30.0, &[Bandwidth { quota: 1_000_000, period: 300_000 }]), 333_334);
    }

    #[test]
    fn caps_are_those_that_java_computes() {
        let vectors = [
            (24, 90, 20, 2, "1000000/46296", "1000000/462962"),
            (24, 90, 20, 3, "1000000/46296", "1000000/308641"),
            (12, 90, 10, 2, "1000000/92592", "1000000/462962"),
            (24, 90, 20, 20, "1000000/46296", "none"),
            (24, 90, 24, 1, "1000000/46296", "900000/1000000"),
            (2, 90, 8, 1, "1000000/555555", "225000/1000000"),
            (2, 90, 8, 3, "1000000/555555", "674999/1000000"),
            (4, 100, 8, 2, "none", "1000000/1000000"),
            (1, 1, 8, 1, "10000/1000000", "error"),
            (2048, 90, 8, 7, "none", "none"),
        ];
        for (cores, cpu_percentage, node_vcores, vcores, parent, container) in vectors {
            let machine =
                Hardware { memory_mb: 0, logical_processors: cores, cores, cpu_percentage };
            assert_eq!(show(for_parent(&machine)), parent, "{machine:?}");
            assert_eq!(
                show(for_container(&machine, vcores, node_vcores)),
                container,
                "{machine:?}"
            );
        }
    }
}
