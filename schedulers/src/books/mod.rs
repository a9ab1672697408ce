//! The records: who holds what and who wants what. They are changed only by the engine.

mod account;
mod application;
mod cluster;
mod container;
mod counts;
mod queue;
mod request;
mod shapes;
mod supply;

pub(crate) use account::{Account, Standing};
pub(crate) use application::{AppKey, Application, Attempt, Master, Stage, User, UserKey};
pub(crate) use cluster::{Cluster, Lane, Node, NodeKey, Partition, PartitionKey};
pub use container::Presence;
pub(crate) use container::{Container, ContainerKey, ContainerNumber, Terms, halves};
pub(crate) use counts::{Arrivals, Phase};
pub use counts::{Localities, QueueCounts, Tally};
pub(crate) use queue::{Child, Limits, Queue, QueueKey, QueueTree};
pub(crate) use request::{Claim, ClaimKey, Closeness, Places, Purpose, Request, RequestSlot};
pub(crate) use shapes::{Shape, Shapes, Want, Wants};
