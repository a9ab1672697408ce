//! Queue trees, as the Capacity and Fair schedulers' files describe them.

mod plan;

pub use plan::*;
