//! The core on a virtual clock, driven as its edges drive it.

mod attempts;
mod clocks;
mod containers;
mod events;
mod figures;
mod holds;
mod logs;
mod membership;
mod nodes;
mod reconfigured;
mod recovery;
mod releases;
mod rig;
mod stored;
mod storm;
mod summaries;
mod users;
