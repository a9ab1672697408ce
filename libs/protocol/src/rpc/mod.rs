//! Hadoop RPC, version 9.
//!
//! `frame` and `session` are bytes in, bytes out. `connection` and `client` add the sockets.

mod client;
mod connection;
mod frame;
mod router;
mod server;
mod session;
mod shares;
mod socket;

pub use client::{CallError, CallIdentity, Client, Login};
pub use router::{ClaimedUser, Request, Router, Service};
pub use server::Server;
pub use session::{Event, Session, next_call};
pub use shares::Shares;
