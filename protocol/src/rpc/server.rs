//! Accepts connections, and moves each one's bytes between its socket and its session.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tracing::{debug, warn};

use super::router::{PendingReply, Router, Service};
use super::session::{Event, Fatal, ReplyTo, Session};

/// How long a peer may take to log in, to go on with a frame, or to take our replies.
const STALL_LIMIT: Duration = Duration::from_secs(60);
/// Hadoop's clients hang up after ten idle seconds; this is for those that vanish.
const IDLE_LIMIT: Duration = Duration::from_secs(20 * 60);
const FAREWELL_LIMIT: Duration = Duration::from_secs(5);
/// Beyond this, a connection's further calls wait in its socket.
const MAX_CALLS_IN_FLIGHT: usize = 256;
const READ_BYTES: usize = 2048;
/// Replies that are ready go out together, up to about this size.
const WRITE_BYTES: usize = 64 * 1024;

pub struct Server {
    listener: TcpListener,
    max_frame_bytes: usize,
}

impl Server {
    pub fn new(listener: TcpListener, max_frame_bytes: usize) -> Self {
        Server { listener, max_frame_bytes }
    }

    /// Serves until it is dropped, which closes every connection.
    pub async fn serve<S: Service>(self, service: Arc<S>) {
        let router = Arc::new(S::routes());
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => match accepted {
                    Ok((socket, peer)) => {
                        let connection = Connection {
                            socket,
                            service: Arc::clone(&service),
                            router: Arc::clone(&router),
                            session: Session::new(peer.ip().to_canonical(), self.max_frame_bytes),
                            caller: None,
                            received: BytesMut::new(),
                            calls: FuturesUnordered::new(),
                        };
                        connections.spawn(connection.run(peer));
                    }
                    // Mostly a lack of descriptors, which passes as connections close.
                    Err(error) => {
                        warn!(%error, "cannot accept a connection");
                        sleep(Duration::from_millis(250)).await;
                    }
                },
                Some(_) = connections.join_next() => {}
            }
        }
    }
}

struct Connection<S: Service> {
    socket: TcpStream,
    service: Arc<S>,
    router: Arc<Router<S>>,
    session: Session<S::Caller>,
    caller: Option<S::Caller>,
    received: BytesMut,
    calls: FuturesUnordered<PendingReply>,
}

enum Ending {
    Refused(Fatal),
    Lost(io::Error),
}

impl From<io::Error> for Ending {
    fn from(error: io::Error) -> Self {
        Ending::Lost(error)
    }
}

impl<S: Service> Connection<S> {
    async fn run(mut self, peer: SocketAddr) {
        match self.converse().await {
            Ok(()) => {}
            Err(Ending::Lost(error)) => debug!(%peer, %error, "lost a connection"),
            Err(Ending::Refused(Fatal { reason, farewell })) => {
                warn!(%peer, ?reason, "refused a connection");
                let _ = timeout(FAREWELL_LIMIT, self.bid_farewell(&farewell)).await;
            }
        }
        // A call that has begun takes effect whole, whether or not its caller stays to hear.
        while self.calls.next().await.is_some() {}
    }

    async fn converse(&mut self) -> Result<(), Ending> {
        self.socket.set_nodelay(true)?;

        let mut last_active = Instant::now();
        // Re-armed only when it fires, which is far cheaper than a timer for each call.
        let mut watchdog = std::pin::pin!(sleep(STALL_LIMIT));
        loop {
            self.take_frames().await?;
            self.received.reserve(READ_BYTES);
            let has_room = self.calls.len() < MAX_CALLS_IN_FLIGHT;
            tokio::select! {
                biased;
                Some(reply) = self.calls.next() => self.send_replies(reply).await?,
                read = self.socket.read_buf(&mut self.received), if has_room => {
                    if read? == 0 {
                        return Ok(());
                    }
                }
                () = &mut watchdog => {
                    let limit = if self.received.is_empty() { IDLE_LIMIT } else { STALL_LIMIT };
                    if self.caller.is_none() || last_active.elapsed() >= limit {
                        return Err(io::Error::from(io::ErrorKind::TimedOut).into());
                    }
                    watchdog.as_mut().reset(Instant::now() + STALL_LIMIT);
                    continue;
                }
            }
            last_active = Instant::now();
        }
    }

    async fn take_frames(&mut self) -> Result<(), Ending> {
        while self.calls.len() < MAX_CALLS_IN_FLIGHT {
            let event = self.session.advance(&*self.service, &mut self.received);
            match event.map_err(Ending::Refused)? {
                None => break,
                Some(Event::Nothing) => {}
                Some(Event::Send(bytes)) => self.send(&bytes).await?,
                Some(Event::TokenHolder(caller)) => self.caller = Some(caller),
                Some(Event::User(user)) => {
                    let refuse =
                        |why| Ending::Refused(ReplyTo::whole_connection().unauthorized(why));
                    self.caller = Some(self.service.admit_user(user).await.map_err(refuse)?);
                }
                Some(Event::Call(call)) => {
                    let caller = self.caller.as_ref().expect("a session admits before it calls");
                    self.calls.push(self.router.dispatch(&self.service, caller, call));
                }
            }
        }
        Ok(())
    }

    async fn send_replies(&mut self, mut bytes: Vec<u8>) -> io::Result<()> {
        while bytes.len() < WRITE_BYTES
            && let Some(Some(reply)) = self.calls.next().now_or_never()
        {
            bytes.extend_from_slice(&reply);
        }
        self.send(&bytes).await
    }

    async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        timeout(STALL_LIMIT, self.socket.write_all(bytes)).await?
    }

    /// Closing with unread input would reset the connection. The peer would lose the reason, take
    /// it for a network fault, and try again.
    async fn bid_farewell(&mut self, farewell: &[u8]) -> io::Result<()> {
        self.socket.write_all(farewell).await?;
        self.socket.shutdown().await?;
        tokio::io::copy(&mut self.socket, &mut tokio::io::sink()).await.map(drop)
    }
}
