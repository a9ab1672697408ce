//! Hadoop's configuration files as typed settings.
//!
//! A [`Site`] holds the untyped keys and values of one configuration directory. Each daemon reads
//! its settings from it through a [`Reader`], which collects every [`Problem`] instead of stopping
//! at the first.
//!
//! Each key is declared once, with the `keys!` macro of [`keys`], beside the code that reads it.
//! The declarations generate docs/keys.md, and `key_support` accounts for every key that is not
//! declared. [`queues`] turns the Capacity and Fair schedulers' files into one
//! [`queues::QueuePlan`], and [`node`] has the NodeManager's settings.

pub mod accounts;
mod check;
mod client;
mod environment;
pub mod file_systems;
mod files;
mod interfaces;
mod key_support;
pub mod keys;
pub mod membership;
pub mod node;
mod problem;
pub mod queues;
mod reader;
pub mod recovery;
mod resource_types;
mod resourcemanager;
mod rest;
mod secrets;
pub mod security;
mod site;
mod topology;
pub mod users;
pub mod values;
mod web_proxy;

pub use check::Report;
pub use client::{Addresses, ClientSettings};
pub use environment::Environment;
pub use environment::program::Program;
pub use files::text::{Lines, lines, read_text};
pub use files::{to_xml, xml};
pub use interfaces::is_on_an_interface;
pub use key_support::Daemon;
pub use key_support::ports::review_ports;
pub use key_support::unsupported::MissingFeature;
pub use problem::{InvalidConfiguration, Loaded, Origin, Problem, Severity, printable, quoted};
pub use reader::Reader;
pub use resource_types::parse_amount;
pub use resourcemanager::{DelegationTokenSettings, ResourceManagerSettings};
pub use rest::{RestSettings, ShownProperty, ShownValue};
pub use secrets::HIDDEN;
pub use site::Site;
pub use topology::{RackTable, Topology};
pub use users::{GroupSettings, Hosts, ProxyRule, ProxyUsers};
pub use values::Address;
pub use web_proxy::{AmHttpsPolicy, ProxyServerSettings, WebProxySettings};
