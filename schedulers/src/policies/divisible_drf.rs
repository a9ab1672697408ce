//! Weighted DRF for demands that can be divided without limit, as if containers had no size.

use spinnery_records::MAX_RESOURCE_TYPES;

use super::{ResourceFractions, TOLERANCE};

/// The demand of one child, who takes resources in fixed proportions.
#[derive(Clone, Copy)]
pub(crate) struct DivisibleDemand {
    /// Its proportions, scaled to a dominant share of 1.
    pub direction: ResourceFractions,
    pub weight: f64,
    /// The dominant share that it has from the start. It wants no more than `most`.
    pub least: f64,
    pub most: f64,
}

/// The dominant share of each. All rise with a common level, times their weights, and each stops
/// when it has enough or a resource that it needs runs out.
pub(crate) fn drf_shares(room: ResourceFractions, demands: &[DivisibleDemand]) -> Vec<f64> {
    let minimums = demands
        .iter()
        .fold(ResourceFractions::default(), |sum, demand| sum + demand.direction * demand.least);
    let covered = minimums.times_within(&room).min(1.0);
    let mut shares: Vec<f64> = demands.iter().map(|demand| demand.least * covered).collect();

    // Use is linear in the level, except at the levels where a share starts or stops rising.
    let mut breakpoints = Vec::with_capacity(demands.len() * 2);
    for (index, demand) in demands.iter().enumerate() {
        if demand.weight > 0.0 && shares[index] < demand.most {
            breakpoints.push((shares[index] / demand.weight, index));
            breakpoints.push((demand.most / demand.weight, index));
        }
    }
    breakpoints.sort_by(|a, b| a.0.total_cmp(&b.0));

    let mut states = vec![Progress::Waiting; demands.len()];
    let mut level = 0.0;
    let mut left = room - minimums * covered;
    let mut slope = ResourceFractions::default();
    let pace = |index: usize| demands[index].direction * demands[index].weight;
    for (breakpoint, index) in breakpoints {
        while let Some((kind, rise)) =
            first_to_run_out(&left, &slope).filter(|&(_, rise)| level + rise < breakpoint)
        {
            level += rise;
            left = left - slope * rise;
            slope = ResourceFractions::default();
            for (index, state) in states.iter_mut().enumerate() {
                match (*state, demands[index].direction.0[kind] > 0.0) {
                    (Progress::Rising, true) => {
                        *state = Progress::Stopped;
                        shares[index] = level * demands[index].weight;
                    }
                    (Progress::Rising, false) => slope += pace(index),
                    (_, true) => *state = Progress::Stopped,
                    (_, false) => {}
                }
            }
        }
        left = left - slope * (breakpoint - level);
        level = breakpoint;
        match states[index] {
            Progress::Waiting => {
                states[index] = Progress::Rising;
                slope += pace(index);
            }
            Progress::Rising => {
                states[index] = Progress::Stopped;
                slope = slope - pace(index);
                shares[index] = demands[index].most;
            }
            Progress::Stopped => {}
        }
    }
    shares
}

/// Whether a demand's share has started to rise with the level, and whether it has stopped.
#[derive(Clone, Copy)]
enum Progress {
    Waiting,
    Rising,
    Stopped,
}

/// The resource that runs out first, and how far the level rises until then.
fn first_to_run_out(left: &ResourceFractions, slope: &ResourceFractions) -> Option<(usize, f64)> {
    let in_use = (0..MAX_RESOURCE_TYPES).filter(|&kind| slope.0[kind] > TOLERANCE * TOLERANCE);
    in_use.map(|kind| (kind, left.0[kind] / slope.0[kind])).min_by(|a, b| a.1.total_cmp(&b.1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fractions(amounts: [f64; 3]) -> ResourceFractions {
        ResourceFractions(std::array::from_fn(|kind| amounts.get(kind).copied().unwrap_or(0.0)))
    }

    fn percents(demands: &[([f64; 3], f64, f64, f64)]) -> Vec<f64> {
        let demand = |&(direction, weight, least, most)| DivisibleDemand {
            direction: fractions(direction),
            weight,
            least,
            most,
        };
        let demands: Vec<DivisibleDemand> = demands.iter().map(demand).collect();
        drf_shares(fractions([1.0; 3]), &demands)
            .iter()
            .map(|share| (share * 100.0).round())
            .collect()
    }

    #[test]
    fn weights_divide_what_minimums_and_small_demands_leave() {
        let all = [1.0, 1.0, 0.0];
        let demands = [
            (all, 1.0, 0.0, 0.1),
            (all, 1.0, 0.5, 1.0),
            (all, 1.0, 0.0, 1.0),
            (all, 3.0, 0.0, 1.0),
        ];
        assert_eq!(percents(&demands), [10.0, 50.0, 10.0, 30.0]);
        assert_eq!(percents(&[(all, 1.0, 0.9, 1.0), (all, 0.0, 0.6, 1.0)]), [60.0, 40.0]);
    }

    #[test]
    fn whoever_needs_nothing_of_what_ran_out_goes_on() {
        let with_gpu = [0.2, 0.2, 1.0];
        let without = [1.0, 0.5, 0.0];
        let demands = [with_gpu, with_gpu, with_gpu, with_gpu, without]
            .map(|direction| (direction, 1.0, 0.0, 1.0));
        assert_eq!(percents(&demands), [25.0, 25.0, 25.0, 25.0, 80.0]);
    }
}
