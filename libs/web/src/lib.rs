//! What the daemons' web ports share: the HTTP server, the authentication of callers, Hadoop's REST
//! conventions, metrics, and the common parts of the pages.

pub mod authentication;
pub mod groups;
pub mod jmx;
pub mod metrics;
pub mod origins;
pub mod pages;
pub mod port;
pub mod rest;
pub mod server;
