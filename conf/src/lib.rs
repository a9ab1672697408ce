//! Hadoop's configuration files as typed settings.

pub mod accounts;
pub mod node;
pub mod queues;
