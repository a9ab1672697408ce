//! The code that `container-executor` shares with the NodeManager. None of it deals with privilege,
//! and it depends on no other crate of Spinnery's. The setuid program itself is in
//! `bin/container-executor`, and is best read from its `main.rs`.
#![forbid(unsafe_code)]

pub mod config;
pub mod processes;
pub mod remove;
