//! Tests of separate daemons on one configuration directory: their environment and access control.

mod access;
mod daemons;
mod environment;
