//! The core on a virtual clock, driven as its edges drive it.

mod attempts;
mod containers;
mod figures;
mod glances;
mod logs;
mod membership;
mod nodes;
mod recovery;
mod rig;
mod storm;
mod users;
