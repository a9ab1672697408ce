//! End-to-end tests of the `spinnery` command, as users type it.

mod cluster;
mod host;
mod local;
mod monitoring;
mod resourcemanager;
mod scripts;
mod secure;
mod simulate;
mod support;
mod tiers;
mod web;
mod yarn;
