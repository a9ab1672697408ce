//! Hadoop's configuration files as typed settings.

pub mod queues;
