//! The server's end of a TCP connection, with its timeouts.

use std::io;
use std::time::Duration;

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::ServerSession;

/// How long a client may take to authenticate, to continue a frame, or to read more of a response.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// Hadoop's clients close a connection after ten idle seconds. This is for clients that vanish.
const IDLE_TIMEOUT: Duration = Duration::from_mins(20);
const CLOSING_TIMEOUT: Duration = Duration::from_secs(5);
const READ_BYTES: usize = 16 * 1024;

/// An accepted TCP connection.
pub struct Socket {
    stream: TcpStream,
}

impl Socket {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Socket { stream })
    }

    /// Adds to the session's input. A closed connection is an `UnexpectedEof`. It is safe to
    /// cancel.
    pub async fn receive<Token>(&mut self, session: &mut ServerSession<Token>) -> io::Result<()> {
        let limit = if session.has_unread_input() { STALL_TIMEOUT } else { IDLE_TIMEOUT };
        let input = session.input();
        if input.is_empty() {
            // Thousands of connections are idle at any time, so none keeps a buffer while it waits.
            *input = BytesMut::new();
        }
        let reading = async {
            std::future::poll_fn(|context| self.stream.poll_read_ready(context)).await?;
            input.reserve(READ_BYTES);
            self.stream.read_buf(input).await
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

    /// Sends `last_bytes`, and waits for the peer to close the connection.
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
