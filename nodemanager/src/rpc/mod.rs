//! The NodeManager's two Hadoop protocols. Wire types go no further than this module.

pub mod container_service;
pub mod keys;
pub mod launches;
mod reports;
pub mod tracker;
