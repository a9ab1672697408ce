//! What `container-executor` shares with the NodeManager. None of it knows about privilege: the
//! program itself is in `bin/container-executor`, and is best read from its `main.rs`.
#![forbid(unsafe_code)]

pub mod config;
pub mod processes;
pub mod remove;
