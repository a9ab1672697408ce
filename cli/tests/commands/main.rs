//! The `spinnery` command, as users type it.

mod local;
mod resourcemanager;
mod simulate;
mod support;
