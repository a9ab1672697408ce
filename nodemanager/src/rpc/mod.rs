//! The NodeManager's two Hadoop protocols: `ContainerManagementProtocol`, which it serves, and
//! `ResourceTracker`, which it calls. Apart from the stored start request, wire types go no further
//! than this module.

pub mod container_service;
pub mod keys;
pub mod policy;
pub mod reports;
pub mod status_updater;
pub mod tracker_client;
