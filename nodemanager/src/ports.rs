//! Listening where the site says, or else where the last NodeManager did.

use std::io;

use spinnery_conf::Address;
use tokio::net::TcpListener;

use crate::tasks::blocking;
use crate::{StartError, os};

pub type Bound = (TcpListener, u16);

/// Port 0 means the stored one while that is free, and any other if not.
pub async fn keeping<F: Future<Output = io::Result<Bound>>>(
    (configured, stored): (u16, Option<u16>),
    listen: impl Fn(u16) -> F,
) -> io::Result<Bound> {
    if let (0, Some(stored)) = (configured, stored) {
        match listen(stored).await {
            Ok(bound) => return Ok(bound),
            Err(error) => tracing::warn!("cannot listen on port {stored} again: {error}"),
        }
    }
    listen(configured).await
}

pub async fn bind(address: &Address, stored: Option<u16>, key: &str) -> Result<Bound, StartError> {
    let listen = |port| {
        let host = address.host.clone();
        async move {
            let candidates = blocking(move || os::host::resolve(&host, port)).await?;
            let listener = TcpListener::bind(&candidates[..]).await?;
            listener.local_addr().map(|local| (listener, local.port()))
        }
    };
    let bound = keeping((address.port, stored), listen).await;
    bound.map_err(|error| StartError::new(key, format!("cannot listen on {address}: {error}")))
}
