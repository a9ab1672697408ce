//! Divides an amount by weight, between floors and ceilings.

/// One party to a division by weight. It gets its weight times a level that is common to all, but
/// no less than `floor` and no more than `ceiling`.
#[derive(Clone, Copy)]
pub(crate) struct WeightedShare {
    pub weight: f64,
    pub floor: u64,
    pub ceiling: u64,
}

/// Each party's amount at the level where together they have `total`, or all have their ceiling.
pub(crate) fn divide_by_weight(total: u64, weighted_shares: &[WeightedShare]) -> Vec<u64> {
    let level = level(total as f64, weighted_shares);
    // The margin keeps a third of 3 from rounding down to nothing.
    let held = |weighted_share: &WeightedShare| {
        ((weighted_share.weight * level + 1e-6) as u64).min(weighted_share.ceiling)
    };
    weighted_shares
        .iter()
        .map(|weighted_share| held(weighted_share).max(weighted_share.floor))
        .collect()
}

fn level(total: f64, weighted_shares: &[WeightedShare]) -> f64 {
    // The sum is linear in the level, except at the levels where a party leaves its floor or
    // reaches its ceiling.
    let mut breakpoints = Vec::with_capacity(weighted_shares.len() * 2);
    for &WeightedShare { weight, floor, ceiling } in weighted_shares {
        if weight > 0.0 && floor < ceiling {
            breakpoints.push((floor as f64 / weight, weight));
            breakpoints.push(((ceiling as f64).min(total.max(floor as f64)) / weight, -weight));
        }
    }
    breakpoints.sort_by(|a, b| a.0.total_cmp(&b.0));

    let mut sum: f64 =
        weighted_shares.iter().map(|weighted_share| weighted_share.floor as f64).sum();
    let mut level = 0.0;
    let mut slope = 0.0;
    for (breakpoint, change) in breakpoints {
        if sum >= total {
            break;
        }
        let rise = slope * (breakpoint - level);
        if sum + rise >= total {
            return level + (total - sum) / slope;
        }
        sum += rise;
        level = breakpoint;
        slope += change;
    }
    level
}

#[cfg(test)]
mod tests {
    use super::*;

    fn weighted_share(weight: f64, floor: u64, ceiling: u64) -> WeightedShare {
        WeightedShare { weight, floor, ceiling }
    }

    #[test]
    fn weights_divide_what_floors_and_ceilings_leave() {
        let free = |weight| weighted_share(weight, 0, u64::MAX);
        assert_eq!(divide_by_weight(100, &[free(1.0), free(1.0), free(2.0)]), [25, 25, 50]);
        assert_eq!(
            divide_by_weight(100, &[weighted_share(1.0, 40, u64::MAX), free(1.0), free(2.0)]),
            [40, 20, 40]
        );
        assert_eq!(
            divide_by_weight(100, &[weighted_share(1.0, 0, 10), free(1.0), free(2.0)]),
            [10, 30, 60]
        );
        assert_eq!(divide_by_weight(100, &[weighted_share(0.0, 5, 50), free(0.1)]), [5, 95]);
    }

    #[test]
    fn floors_hold_when_there_is_too_little_and_ceilings_when_there_is_too_much() {
        let weighted_shares = [weighted_share(1.0, 30, 40), weighted_share(3.0, 30, 50)];
        assert_eq!(divide_by_weight(10, &weighted_shares), [30, 30]);
        assert_eq!(divide_by_weight(1000, &weighted_shares), [40, 50]);
    }
}
