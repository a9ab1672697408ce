//! Drives the ResourceManager's core on a virtual clock.
//!
//! A [`Scenario`] is nodes, queues, jobs and the policies to compare. [`simulate`] plays it once
//! for each policy, and each [`Outcome`] says who got what.
//!
//! | Module | Its job |
//! |---|---|
//! | `scenario` | The scenario file |
//! | `workloads` | Traces of real clusters, as jobs |
//! | `run` | The clock, the AMs, and the accounts by which a policy is judged |
//! | `report` | Outcomes as a table and as a page |

mod job;
mod outcome;
mod policy;
pub mod report;
mod run;
mod scenario;
mod source;
mod time;
mod workloads;

pub use outcome::*;
pub use policy::Policy;
pub use run::{Detail, TooLarge, simulate};
pub use scenario::{Overrides, Scenario};
pub use time::Millis;
