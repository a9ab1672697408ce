//! A node's part in reclamation, based on Borg's: what its containers will use, how much of the
//! rest it can lend to the lower tier, and which containers it evicts when it needs that back.
//!
//! Nothing here has a clock or does I/O, so the NodeManager and the simulator run the same rules.
//!
//! A node keeps an [`Estimator`] for each container, and feeds it every sample. To decide anything,
//! it lists its containers as [`Container`]s and asks its [`NodeRules`]. Each [`Eviction`] has a
//! [`Reason`], which prints as the container's diagnostics.

mod container;
mod estimator;
mod pressure;
mod reason;
mod rules;
mod usage;

pub use container::Container;
pub use estimator::Estimator;
pub use pressure::{Pressure, PressureWatch};
pub use reason::{Reason, Shortage};
pub use rules::{Eviction, NodeRules};
pub use usage::Usage;
