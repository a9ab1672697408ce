//! Separate daemons on a site's own files: the environment that they get, and whom they let in.

mod access;
mod daemons;
mod environment;
