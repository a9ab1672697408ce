//! What the daemons' web ports have in common.

pub mod callers;

pub mod pages;

pub mod server;
