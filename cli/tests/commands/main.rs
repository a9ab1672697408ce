//! The `spinnery` command, as users type it.

mod host;
mod local;
mod monitoring;
mod resourcemanager;
mod simulate;
mod support;
