//! Tests of a real NodeManager process, as ApplicationMasters and the ResourceManager see it.

mod admission;
mod aggregation;
mod daemon;
mod health;
mod kerberos;
mod launch;
mod localization;
mod logs;
mod lower_tier;
mod other_users;
mod reclamation;
mod restart;
#[path = "../node_rig/mod.rs"]
pub mod rig;
mod services;
mod stopping;
mod tokens;
