//! The engine through its public interface. Each test reads as a scenario: queues, nodes,
//! requests, and who holds what when things have settled.

mod administration;
mod admission;
mod capacity;
mod cluster;
mod containers;
mod fair;
mod growth;
mod labels;
mod locality;
mod node_choice;
mod overcommit;
mod placement;
mod policies;
mod preemption;
mod properties;
mod requests;
mod reservations;
mod seeds;
mod tiers;
mod waiting;
