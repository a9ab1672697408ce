//! The server's end of a TCP connection, with its timeouts.

use std::io;
use std::time::Duration;

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

/// How long a peer may take to log in, to go on with a frame, or to take more of a reply.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// Hadoop's clients hang up after ten idle seconds; this is for those that vanish.
const IDLE_TIMEOUT: Duration = Duration::from_mins(20);
const CLOSING_TIMEOUT: Duration = Duration::from_secs(5);
const READ_BYTES: usize = 16 * 1024;

/// A connection is idle nearly always, and holds no buffer then.
pub struct Socket {
    stream: TcpStream,
    pub received: BytesMut,
}

impl Socket {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Socket { stream, received: BytesMut::new() })
    }

    /// Adds to `received`. The peer's hanging up is an `UnexpectedEof`. It is safe to cancel.
    pub async fn receive(&mut self) -> io::Result<()> {
        let mut limit = STALL_TIMEOUT;
        if self.received.is_empty() {
            self.received = BytesMut::new();
            limit = IDLE_TIMEOUT;
        }
        let reading = async {
            std::future::poll_fn(|context| self.stream.poll_read_ready(context)).await?;
            self.received.reserve(READ_BYTES);
            self.stream.read_buf(&mut self.received).await
        };
        match timeout(limit, reading).await?? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }

    pub async fn send(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            if timeout(STALL_TIMEOUT, self.stream.write_buf(&mut bytes)).await?? == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
        }
        Ok(())
    }

    /// Sends `last_bytes`, and waits for the peer to hang up.
    ///
    /// Closing with unread input would reset the connection. The peer would lose those bytes, take
    /// that for a network fault, and try again.
    pub async fn close_with(&mut self, last_bytes: &[u8]) {
        let closing = async {
            self.stream.write_all(last_bytes).await?;
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        };
        let _ = timeout(CLOSING_TIMEOUT, closing).await;
    }
}
