//! Looks up users' groups.
