//! Hadoop RPC, version 9.
//!
//! `frame` and `session` are bytes in, bytes out. `connection` and `client` add the sockets.

mod client;
mod connection;
mod frame;
mod pieces;
mod router;
mod server;
mod session;
mod shares;

pub use client::{CallError, Client, Login};
pub use pieces::Pieces;
pub use router::{ClaimedUser, Router, Service};
pub use server::Server;
pub use session::{Event, Session};
pub use shares::Shares;
