//! From a launch context to running processes.

pub mod environment;
pub mod exit_file;
mod lease;
pub mod nursery;
pub mod script;
pub mod socket;
pub mod supervisor;
mod termination;
pub mod work_directory;
