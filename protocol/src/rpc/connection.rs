//! Moves one connection's bytes between its socket and its session.
//!
//! Every node and master keeps a connection, which is idle nearly always. So it holds no buffer
//! while it waits, and whatever happens seldom is boxed to keep its task small.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::BytesMut;
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::{debug, warn};

use super::router::{PendingReply, Port, Service};
use super::session::{Event, Fatal, ReplyTo, Session};
use super::shares::Share;

/// How long a peer may take to log in, to go on with a frame, or to take our replies.
const STALL_LIMIT: Duration = Duration::from_secs(60);
/// Hadoop's clients hang up after ten idle seconds; this is for those that vanish.
const IDLE_LIMIT: Duration = Duration::from_secs(20 * 60);
const FAREWELL_LIMIT: Duration = Duration::from_secs(5);
/// Beyond this, a connection's further calls wait in its socket.
const MAX_CALLS_IN_FLIGHT: usize = 256;
/// The same where it has a share, whose other connections it must not starve if it stalls.
const MAX_SHARED_CALLS_IN_FLIGHT: usize = 8;
const READ_BYTES: usize = 32 * 1024;
/// Replies that are ready go out together, up to about this size.
const WRITE_BYTES: usize = 64 * 1024;

/// Until it has logged in, a peer is hung up on when the other end of this is dropped.
pub type Dismissal = oneshot::Receiver<()>;

pub struct Connection<S: Service> {
    socket: TcpStream,
    peer: SocketAddr,
    port: Arc<Port<S>>,
    session: Session<S::Caller>,
    share: Option<(Arc<Share>, OwnedSemaphorePermit)>,
    received: BytesMut,
    calls: Vec<PendingReply>,
}

enum Ending {
    Closed,
    Refused(Box<Fatal>),
    Lost(io::Error),
}

impl From<io::Error> for Ending {
    fn from(error: io::Error) -> Self {
        Ending::Lost(error)
    }
}

impl From<Fatal> for Ending {
    fn from(fatal: Fatal) -> Self {
        Ending::Refused(Box::new(fatal))
    }
}

impl<S: Service> Connection<S> {
    pub fn new(socket: TcpStream, peer: SocketAddr, port: Arc<Port<S>>) -> Self {
        let session = Session::new(peer.ip().to_canonical(), port.max_frame_bytes);
        let (received, calls) = Default::default();
        Connection { socket, peer, port, session, share: None, received, calls }
    }

    pub async fn run(&mut self, dismissal: Dismissal) {
        let Err(ending) = self.converse(dismissal).await;
        Box::pin(self.end(ending)).await;
    }

    async fn converse(&mut self, dismissal: Dismissal) -> Result<Infallible, Ending> {
        self.socket.set_nodelay(true)?;
        let caller = Box::pin(self.log_in(dismissal)).await?;
        if let Some(share) = S::share_of(&caller).map(|name| self.port.shares.of(name)) {
            let seat = share.connect().map_err(|why| ReplyTo::whole_connection().too_busy(why))?;
            self.share = Some((share, seat));
        }

        let mut last_active = Instant::now();
        // Re-armed only when it fires, which is far cheaper than a timer for each call.
        let mut watchdog = std::pin::pin!(sleep(STALL_LIMIT));
        loop {
            let replies = poll_fn(|cx| {
                while watchdog.as_mut().poll(cx).is_ready() {
                    let limit = if self.received.is_empty() { IDLE_LIMIT } else { STALL_LIMIT };
                    if last_active.elapsed() >= limit {
                        return Poll::Ready(Err(io::Error::from(io::ErrorKind::TimedOut).into()));
                    }
                    watchdog.as_mut().reset(Instant::now() + STALL_LIMIT);
                }
                self.poll_calls(&caller, cx)
            })
            .await?;
            self.send(&replies).await?;
            last_active = Instant::now();
        }
    }

    async fn log_in(&mut self, mut dismissal: Dismissal) -> Result<S::Caller, Ending> {
        let deadline = Instant::now() + STALL_LIMIT;
        loop {
            match self.session.advance(&*self.port.service, &mut self.received)? {
                Some(Event::Send(bytes)) => self.send(&bytes).await?,
                Some(Event::TokenHolder(caller)) => return Ok(caller),
                Some(Event::User(user)) => {
                    let verdict = self.port.service.admit_user(user).await;
                    return Ok(
                        verdict.map_err(|why| ReplyTo::whole_connection().unauthorized(why))?
                    );
                }
                Some(Event::Nothing | Event::Call(_)) => {}
                None => tokio::select! {
                    biased;
                    read = timeout_at(deadline, poll_fn(|cx| self.poll_receive(cx))) => {
                        read.map_err(io::Error::from)??;
                    }
                    _ = &mut dismissal => return Err(Ending::Closed),
                },
            }
        }
    }

    /// Is ready with replies to send, or with none when more has been received.
    fn poll_calls(
        &mut self,
        caller: &S::Caller,
        cx: &mut Context,
    ) -> Poll<Result<Vec<u8>, Ending>> {
        while self.has_room()
            && let Some(event) = self.session.advance(&*self.port.service, &mut self.received)?
        {
            if let Event::Call(call) = event {
                let share = self.share.as_ref().map(|(share, _)| share);
                self.calls.push(self.port.take(caller, share, call));
            }
        }
        if self.received.is_empty() {
            self.received = BytesMut::new();
        }

        let mut replies = Vec::new();
        self.calls.retain_mut(|call| {
            match if replies.len() < WRITE_BYTES { call.poll_unpin(cx) } else { Poll::Pending } {
                Poll::Pending => return true,
                Poll::Ready(reply) if replies.is_empty() => replies = reply,
                Poll::Ready(reply) => replies.extend_from_slice(&reply),
            }
            false
        });
        if replies.is_empty() {
            ready!(if self.has_room() { self.poll_receive(cx)? } else { Poll::Pending });
        }
        Poll::Ready(Ok(replies))
    }

    fn has_room(&self) -> bool {
        let is_shared = self.share.is_some();
        self.calls.len() < if is_shared { MAX_SHARED_CALLS_IN_FLIGHT } else { MAX_CALLS_IN_FLIGHT }
    }

    fn poll_receive(&mut self, cx: &mut Context) -> Poll<Result<(), Ending>> {
        let mut room = [MaybeUninit::uninit(); READ_BYTES];
        let mut read = ReadBuf::uninit(&mut room);
        ready!(Pin::new(&mut self.socket).poll_read(cx, &mut read))?;
        self.received.extend_from_slice(read.filled());
        Poll::Ready(if read.filled().is_empty() { Err(Ending::Closed) } else { Ok(()) })
    }

    async fn send(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        if !bytes.is_empty() {
            // An error comes again below.
            bytes = &bytes[self.socket.try_write(bytes).unwrap_or(0)..];
        }
        if !bytes.is_empty() {
            Box::pin(timeout(STALL_LIMIT, self.socket.write_all(bytes))).await??;
        }
        Ok(())
    }

    async fn end(&mut self, ending: Ending) {
        match ending {
            Ending::Closed => {}
            Ending::Lost(error) => debug!(peer = %self.peer, %error, "lost a connection"),
            Ending::Refused(fatal) => {
                warn!(peer = %self.peer, reason = ?fatal.reason, "refused a connection");
                let _ = timeout(FAREWELL_LIMIT, self.bid_farewell(&fatal.farewell)).await;
            }
        }
        // A call that has come takes effect whole, whether or not its caller stays to hear.
        join_all(self.calls.drain(..)).await;
    }

    /// Closing with unread input would reset the connection. The peer would lose the reason, take
    /// it for a network fault, and try again.
    async fn bid_farewell(&mut self, farewell: &[u8]) -> io::Result<()> {
        self.socket.write_all(farewell).await?;
        self.socket.shutdown().await?;
        tokio::io::copy(&mut self.socket, &mut tokio::io::sink()).await.map(drop)
    }
}
