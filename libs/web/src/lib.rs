//! What the daemons' web ports have in common.

pub mod callers;
pub mod jmx;
pub mod metrics;
pub mod pages;
pub mod rest;
pub mod server;
