//! The simulator, which runs the ResourceManager's real core on a virtual clock.
//!
//! A [`Scenario`] describes nodes, queues, jobs and the policies to compare. [`simulate`] runs it
//! once for each policy, and each [`Outcome`] records who got which resources, and when.
//!
//! | Module | Contents |
//! |---|---|
//! | `scenario` | The scenario file |
//! | `workloads` | Traces of real clusters, as jobs |
//! | `run` | The clock, the simulated ApplicationMasters and NodeManagers, and the accounts |
//! | `report` | Outcomes as a table and as a page |

mod job;
mod outcome;
mod policy;
pub mod report;
mod run;
mod scenario;
mod source;
mod time;
mod use_profile;
mod workloads;

pub use outcome::*;
pub use policy::Policy;
pub use run::{Detail, TooLarge, simulate};
pub use scenario::{Overrides, Scenario};
pub use time::Millis;
