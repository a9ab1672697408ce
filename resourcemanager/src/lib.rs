//! The ResourceManager: a deterministic core and its edges.
