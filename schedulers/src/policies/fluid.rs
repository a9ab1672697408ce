//! Weighted DRF with containers as fine as a fluid.

use spinnery_records::MAX_RESOURCE_TYPES;

use super::{Portion, TOLERANCE};

/// The demand of one child, who takes resources in fixed proportions.
#[derive(Clone, Copy)]
pub(crate) struct FluidDemand {
    /// With a dominant share of 1.
    pub direction: Portion,
    pub weight: f64,
    /// The dominant shares that it has from the start, and beyond which it wants nothing.
    pub least: f64,
    pub most: f64,
}

/// The dominant share of each. All rise with a common level, times their weights, and each stops
/// when it has enough or a resource that it needs runs out.
pub(crate) fn drf_shares(room: Portion, demands: &[FluidDemand]) -> Vec<f64> {
    let minimums = demands.iter().fold(Portion::default(), |sum, it| sum + it.direction * it.least);
    let covered = minimums.times_within(&room).min(1.0);
    let mut shares: Vec<f64> = demands.iter().map(|demand| demand.least * covered).collect();

    // Use is linear in the level, but for the levels at which one starts or stops rising.
    let mut bends = Vec::with_capacity(demands.len() * 2);
    for (index, demand) in demands.iter().enumerate() {
        if demand.weight > 0.0 && shares[index] < demand.most {
            bends.push((shares[index] / demand.weight, index));
            bends.push((demand.most / demand.weight, index));
        }
    }
    bends.sort_by(|a, b| a.0.total_cmp(&b.0));

    let mut states = vec![State::Waiting; demands.len()];
    let mut level = 0.0;
    let mut left = room - minimums * covered;
    let mut slope = Portion::default();
    let pace = |index: usize| demands[index].direction * demands[index].weight;
    for (bend, index) in bends {
        while let Some((kind, rise)) =
            first_to_run_out(&left, &slope).filter(|it| level + it.1 < bend)
        {
            (level, left, slope) = (level + rise, left - slope * rise, Portion::default());
            for (index, state) in states.iter_mut().enumerate() {
                match (*state, demands[index].direction.0[kind] > 0.0) {
                    (State::Rising, true) => {
                        (*state, shares[index]) = (State::Stopped, level * demands[index].weight);
                    }
                    (State::Rising, false) => slope += pace(index),
                    (_, true) => *state = State::Stopped,
                    (_, false) => {}
                }
            }
        }
        (level, left) = (bend, left - slope * (bend - level));
        match states[index] {
            State::Waiting => (states[index], slope) = (State::Rising, slope + pace(index)),
            State::Rising => {
                (states[index], slope) = (State::Stopped, slope - pace(index));
                shares[index] = demands[index].most;
            }
            State::Stopped => {}
        }
    }
    shares
}

#[derive(Clone, Copy)]
enum State {
    Waiting,
    Rising,
    Stopped,
}

/// The resource, and how far the level rises until then.
fn first_to_run_out(left: &Portion, slope: &Portion) -> Option<(usize, f64)> {
    let in_use = (0..MAX_RESOURCE_TYPES).filter(|&kind| slope.0[kind] > TOLERANCE * TOLERANCE);
    in_use.map(|kind| (kind, left.0[kind] / slope.0[kind])).min_by(|a, b| a.1.total_cmp(&b.1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn portion(amounts: [f64; 3]) -> Portion {
        Portion(std::array::from_fn(|kind| amounts.get(kind).copied().unwrap_or(0.0)))
    }

    fn percents(demands: &[([f64; 3], f64, f64, f64)]) -> Vec<f64> {
        let demand = |&(direction, weight, least, most)| FluidDemand {
            direction: portion(direction),
            weight,
            least,
            most,
        };
        let demands: Vec<FluidDemand> = demands.iter().map(demand).collect();
        drf_shares(portion([1.0; 3]), &demands).iter().map(|it| (it * 100.0).round()).collect()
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
        let demands =
            [with_gpu, with_gpu, with_gpu, with_gpu, without].map(|it| (it, 1.0, 0.0, 1.0));
        assert_eq!(percents(&demands), [25.0, 25.0, 25.0, 25.0, 80.0]);
    }
}
