//! The comparisons that every part's `check_invariants` is built from.
//!
//! An operator runs these checks on a live ResourceManager whose state may be broken. So a check
//! follows a key only after an earlier check has shown that the record exists, and it adds up only
//! what has been recounted already. Each record is read a fixed number of times.

use std::fmt::{Debug, Display};

/// The outcome of a check. The error describes the first mismatch that was found.
pub(crate) type Check = Result<(), String>;

/// Compares a running total with its recount.
pub(crate) fn check_equal<T: Debug + PartialEq>(
    owner: impl Display,
    what: &str,
    kept: T,
    recounted: T,
) -> Check {
    if kept == recounted {
        return Ok(());
    }
    Err(format!(
        "the scheduler has {kept:?} for the {what} of {owner}, but a recount gives {recounted:?}"
    ))
}

/// Compares two lists in order. The error names only the first difference, as they may be long.
pub(crate) fn check_same_order<T: Debug + PartialEq>(
    owner: impl Display,
    what: &str,
    kept: &[T],
    recounted: &[T],
) -> Check {
    let common = kept.iter().zip(recounted).take_while(|(a, b)| a == b).count();
    check_equal(owner, what, kept.get(common), recounted.get(common))
}

/// Compares two lists whose order does not matter. An item that is listed twice counts twice.
pub(crate) fn check_same_items<T: Debug + Ord>(
    owner: impl Display,
    what: &str,
    kept: impl IntoIterator<Item = T>,
    recounted: impl IntoIterator<Item = T>,
) -> Check {
    let mut kept = Vec::from_iter(kept);
    let mut recounted = Vec::from_iter(recounted);
    kept.sort_unstable();
    recounted.sort_unstable();
    check_same_order(owner, what, &kept, &recounted)
}
