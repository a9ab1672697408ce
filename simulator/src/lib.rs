//! Drives the ResourceManager's core on a virtual clock.
