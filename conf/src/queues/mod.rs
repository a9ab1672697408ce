//! Queue trees, as the Capacity and Fair schedulers' files describe them.

mod access;
mod plan;
mod rules;

pub use access::{PriorityAcl, QueueAcls};
pub use plan::*;
pub use rules::*;
