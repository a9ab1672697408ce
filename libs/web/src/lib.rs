//! What the daemons' web ports share: the HTTP server, the identification of callers, Hadoop's REST
//! conventions, metrics, and the common parts of the pages.

pub mod callers;
pub mod jmx;
pub mod metrics;
pub mod pages;
pub mod port;
pub mod rest;
pub mod server;
