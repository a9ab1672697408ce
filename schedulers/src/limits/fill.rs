//! Divides an amount by weight, between floors and ceilings.

/// Takes its weight times a common level, but no less than `floor` and no more than `ceiling`.
#[derive(Clone, Copy)]
pub(crate) struct Vessel {
    pub weight: f64,
    pub floor: u64,
    pub ceiling: u64,
}

/// What each vessel holds at the level where together they hold `total`, or are all full.
pub(crate) fn fill(total: u64, vessels: &[Vessel]) -> Vec<u64> {
    let level = level(total as f64, vessels);
    // The margin keeps a third of 3 from rounding down to nothing.
    let held = |vessel: &Vessel| ((vessel.weight * level + 1e-6) as u64).min(vessel.ceiling);
    vessels.iter().map(|vessel| held(vessel).max(vessel.floor)).collect()
}

fn level(total: f64, vessels: &[Vessel]) -> f64 {
    // The sum is linear in the level, but for the levels at which a vessel starts or stops rising.
    let mut bends = Vec::with_capacity(vessels.len() * 2);
    for &Vessel { weight, floor, ceiling } in vessels {
        if weight > 0.0 && floor < ceiling {
            bends.push((floor as f64 / weight, weight));
            bends.push(((ceiling as f64).min(total.max(floor as f64)) / weight, -weight));
        }
    }
    bends.sort_by(|a, b| a.0.total_cmp(&b.0));

    let mut sum: f64 = vessels.iter().map(|vessel| vessel.floor as f64).sum();
    let mut level = 0.0;
    let mut slope = 0.0;
    for (bend, change) in bends {
        if sum >= total {
            break;
        }
        let rise = slope * (bend - level);
        if sum + rise >= total {
            return level + (total - sum) / slope;
        }
        (sum, level, slope) = (sum + rise, bend, slope + change);
    }
    level
}

#[cfg(test)]
mod tests {
    use super::*;

    fn vessel(weight: f64, floor: u64, ceiling: u64) -> Vessel {
        Vessel { weight, floor, ceiling }
    }

    #[test]
    fn weights_divide_what_floors_and_ceilings_leave() {
        let free = |weight| vessel(weight, 0, u64::MAX);
        assert_eq!(fill(100, &[free(1.0), free(1.0), free(2.0)]), [25, 25, 50]);
        assert_eq!(fill(100, &[vessel(1.0, 40, u64::MAX), free(1.0), free(2.0)]), [40, 20, 40]);
        assert_eq!(fill(100, &[vessel(1.0, 0, 10), free(1.0), free(2.0)]), [10, 30, 60]);
        assert_eq!(fill(100, &[vessel(0.0, 5, 50), free(0.1)]), [5, 95]);
    }

    #[test]
    fn floors_hold_when_there_is_too_little_and_ceilings_when_there_is_too_much() {
        let vessels = [vessel(1.0, 30, 40), vessel(3.0, 30, 50)];
        assert_eq!(fill(10, &vessels), [30, 30]);
        assert_eq!(fill(1000, &vessels), [40, 50]);
    }
}
