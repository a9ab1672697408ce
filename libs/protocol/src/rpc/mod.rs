//! Hadoop RPC, version 9, for clients and servers.
//!
//! The protocol itself does no I/O, so that tests and fuzzers can drive it with bytes alone:
//!
//! - `frame` reads and writes frames.
//! - `connection` is one connection's byte stream at either end, with its SASL security layer.
//! - [`ClientSession`] and [`ServerSession`] each own a connection for its whole life. They run
//!   the handshake, and then carry calls and responses.
//!
//! [`Client`] and [`Server`] add the sockets and the timeouts.

mod client;
mod connection;
mod frame;
mod server;

pub use client::{
    CallError, CallIdentity, Client, ClientEvent, ClientSession, KerberosLogin, Login,
};
pub use server::{
    Authentication, Identity, Mechanism, Peer, Quota, Quotas, RefusedConnection, Request, Router,
    Server, ServerEvent, ServerSession, Service,
};
