//! A client's TCP connection, which moves bytes for its session.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{CallError, CallIdentity, ClientEvent, ClientSession, Login};
use crate::Call;

const READ_BYTES: usize = 2048;

/// An authenticated connection to one server.
pub(super) struct ClientSocket {
    stream: TcpStream,
    session: ClientSession,
}

impl ClientSocket {
    /// Connects, and completes the handshake.
    pub async fn open(
        address: &str,
        login: Login,
        protocol: &'static str,
    ) -> Result<Self, CallError> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let session = ClientSession::new(login, protocol, host.trim_matches(['[', ']']));
        let mut socket = ClientSocket { stream, session };
        loop {
            let event;
            if socket.session.may_block() {
                let step = tokio::task::spawn_blocking(move || (socket.session.advance(), socket));
                (event, socket) = step.await.map_err(io::Error::other)?;
            } else {
                event = socket.session.advance();
            }
            match event? {
                ClientEvent::Send(bytes) => socket.stream.write_all(&bytes).await?,
                ClientEvent::NeedsInput => socket.receive().await?,
                ClientEvent::Established => return Ok(socket),
            }
        }
    }

    /// Whether another call can be made. Servers close connections that have been idle.
    pub fn is_open(&self) -> bool {
        let would_block = |error: io::Error| error.kind() == io::ErrorKind::WouldBlock;
        self.session.is_usable() && self.stream.try_read(&mut [0]).is_err_and(would_block)
    }

    pub async fn call<C: Call>(
        &mut self,
        request: &C,
        identity: Option<CallIdentity>,
    ) -> Result<C::Response, CallError> {
        let identity = identity.unwrap_or_else(|| self.session.next_identity());
        self.stream.write_all(&self.session.encode_call(request, identity)?).await?;
        loop {
            if let Some(response) = self.session.next_response(identity.call_id)? {
                return Ok(response);
            }
            self.receive().await?;
        }
    }

    async fn receive(&mut self) -> io::Result<()> {
        let input = self.session.input();
        input.reserve(READ_BYTES);
        match self.stream.read_buf(input).await? {
            0 => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the server hung up")),
            _ => Ok(()),
        }
    }
}
