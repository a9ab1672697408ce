//! The NodeManager's two Hadoop protocols. Wire types go no further than this module.

pub mod container_service;
pub mod keys;

pub mod reports;
pub mod tracker;
pub mod tracker_client;
