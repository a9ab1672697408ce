//! Sends a response over a reducer's connection, with or without TLS.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use spinnery_tls::tokio_rustls::server::TlsStream;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, Interest};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::request::Failure;
use super::transfer::Transfer;
use crate::tasks::blocking;

/// How long a reducer may take no bytes. Its own timeout for a silent node is three minutes.
const STALL_TIMEOUT: Duration = Duration::from_secs(600);

/// A connection over which a [`Transfer`] can be sent.
pub trait Link: AsyncRead + AsyncWrite + Unpin + Send + Sized {
    /// Runs `plan` on a blocking thread, and sends its transfer. If planning fails, nothing has
    /// been sent.
    fn respond(
        self,
        plan: impl FnOnce() -> Result<Transfer, Failure> + Send + 'static,
    ) -> impl Future<Output = io::Result<(Self, Result<(), Failure>)>> + Send;
}

impl Link for TcpStream {
    async fn respond(
        self,
        plan: impl FnOnce() -> Result<Transfer, Failure> + Send + 'static,
    ) -> io::Result<(Self, Result<(), Failure>)> {
        timeout(STALL_TIMEOUT, self.writable()).await??;
        // Planning and the first write share one hop to the blocking pool. A small response needs
        // no other.
        let (socket, begun) = blocking(move || {
            let begun = plan().map(|mut transfer| {
                let outcome = send_until_full(&self, &mut transfer);
                (transfer, outcome)
            });
            (self, begun)
        })
        .await;
        match begun {
            Ok((transfer, outcome)) => Ok((send_rest(socket, transfer, outcome).await?, Ok(()))),
            Err(failure) => Ok((socket, Err(failure))),
        }
    }
}

impl Link for TlsStream<TcpStream> {
    async fn respond(
        mut self,
        plan: impl FnOnce() -> Result<Transfer, Failure> + Send + 'static,
    ) -> io::Result<(Self, Result<(), Failure>)> {
        let mut transfer = match blocking(plan).await {
            Ok(transfer) => transfer,
            Err(failure) => return Ok((self, Err(failure))),
        };
        loop {
            let chunk;
            (chunk, transfer) = blocking(move || (transfer.next_chunk(), transfer)).await;
            let chunk =
                chunk.inspect_err(|error| tracing::warn!("a transfer is cut short: {error}"));
            let Some(chunk) = chunk? else { break };
            timeout(STALL_TIMEOUT, self.write_all(&chunk)).await??;
        }
        timeout(STALL_TIMEOUT, self.flush()).await??;
        Ok((self, Ok(())))
    }
}

/// Sends all that is left, or fails with `WouldBlock` once the socket is full. This may wait for
/// the disk.
fn send_until_full(socket: &TcpStream, transfer: &mut Transfer) -> io::Result<()> {
    socket.try_io(Interest::WRITABLE, || transfer.send_to(socket.as_fd()))
}

/// Goes on with a transfer whose last write had this outcome. It holds no thread while the socket
/// is full.
async fn send_rest(
    mut socket: TcpStream,
    mut transfer: Transfer,
    mut outcome: io::Result<()>,
) -> io::Result<TcpStream> {
    while let Err(error) = outcome {
        match error.kind() {
            io::ErrorKind::WouldBlock => {}
            io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => return Err(error),
            _ => {
                tracing::warn!("a transfer is cut short: {error}");
                return Err(error);
            }
        }
        timeout(STALL_TIMEOUT, socket.writable()).await??;
        (socket, transfer, outcome) = blocking(move || {
            let outcome = send_until_full(&socket, &mut transfer);
            (socket, transfer, outcome)
        })
        .await;
    }
    Ok(socket)
}
