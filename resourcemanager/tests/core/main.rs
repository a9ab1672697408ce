//! Tests of the core on a virtual clock, driven as the daemon drives it.

mod attempts;
mod clocks;
mod containers;
mod distributed;
mod events;
mod holds;
mod job_tokens;
mod logs;
mod membership;
mod metrics;
mod nodes;
mod opportunistic;
mod random_steps;
mod reconfigured;
mod recovery;
mod releases;
mod rig;
mod stored;
mod summaries;
mod tiers;
mod users;
