//! Binds the NodeManager's ports. Where the site leaves a port open, the last NodeManager's is
//! preferred.

use std::io;
use std::net::SocketAddr;

use spinnery_conf::Address;
use tokio::net::{TcpListener, TcpSocket};

use crate::error::StartError;
use crate::os;
use crate::tasks::blocking;

/// A listener and its port.
type Bound = (TcpListener, u16);

/// Listens on `address`. Port 0 means the `stored` port while that is free, and any other if not.
/// An error names `key`, the configuration key of the address.
pub async fn bind(
    address: &Address,
    stored: Option<u16>,
    backlog: u32,
    key: &str,
) -> Result<Bound, StartError> {
    if let (0, Some(stored)) = (address.port, stored) {
        match listen(address.host.clone(), stored, backlog).await {
            Ok(bound) => return Ok(bound),
            Err(error) => tracing::warn!("cannot listen on port {stored} again: {error}"),
        }
    }
    let bound = listen(address.host.clone(), address.port, backlog).await;
    bound.map_err(|error| StartError::new(key, format!("cannot listen on {address}: {error}")))
}

/// Listens on the first of the host's addresses that allows it.
async fn listen(host: String, port: u16, backlog: u32) -> io::Result<Bound> {
    let bind = |address: SocketAddr| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let port = socket.local_addr()?.port();
        Ok((socket.listen(backlog)?, port))
    };
    let candidates = blocking(move || os::host::resolve(&host, port)).await?;
    let none = Err(io::ErrorKind::AddrNotAvailable.into());
    candidates.into_iter().fold(none, |bound, address| bound.or_else(|_| bind(address)))
}
