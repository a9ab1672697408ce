//! Changes to the queue tree: it follows the queue plan, and grows on demand for submissions that
//! are routed to a queue which does not exist yet.

mod check;
mod creation;
mod refresh;
mod routing;

pub(crate) use check::check_plan;
pub(crate) use creation::start_expiries;
pub(crate) use refresh::QueueRefresh;
pub(crate) use routing::{leaf_after_restart, leaf_for};
