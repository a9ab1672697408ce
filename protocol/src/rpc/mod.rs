//! Hadoop RPC, version 9.
//!
//! `frame` and `session` are bytes in, bytes out. `connection` and `client` add the sockets, and a
//! `board` serves many connections.

mod board;
mod client;
mod connection;
mod frame;
mod reply;
mod router;
mod server;
mod session;
mod shares;
mod socket;
mod turns;
mod watch;

pub use client::{CallError, CallIdentity, Client, Login};
pub use reply::Pieces;
pub use router::{ClaimedUser, Router, Service};
pub use server::Server;
pub use session::{Event, Session, next_call};
pub use shares::Shares;
