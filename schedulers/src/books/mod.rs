//! The records: who holds what and who wants what. They are changed only by the engine.

mod account;
mod application;
mod asking_use;
mod blacklist;
mod capped_users;
mod cluster;
mod container;
mod counts;
mod partitions;
mod places;
mod queue;
mod request;
mod shapes;
mod sleepers;
mod supply;

pub(crate) use account::{Account, Standing};
pub(crate) use application::{AppKey, Application, Attempt, Master, Stage, User, UserKey};
pub(crate) use asking_use::{AskingUse, UsersTotal};
pub(crate) use blacklist::Blacklist;
pub(crate) use capped_users::CappedUsers;
pub(crate) use cluster::{Cluster, Gain, Node, NodeKey};
pub use container::Presence;
pub(crate) use container::{Container, ContainerKey, NodeContainer};
pub(crate) use counts::{Arrivals, Phase};
pub use counts::{Localities, QueueCounts, Tally};
pub(crate) use partitions::{Lane, Lanes, Partition, PartitionKey, Partitions};
pub(crate) use places::{Closeness, Places};
pub(crate) use queue::{Child, Limits, Queue, QueueKey, QueueTree};
pub(crate) use request::{Claim, ClaimKey, Purpose, Request, RequestSlot};
pub(crate) use shapes::{NodeFilter, Shape, Shapes, Want, Wants};
pub(crate) use sleepers::{Sleepers, Ticket};
