//! Accepts connections, and moves each one's bytes between its socket and its session.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::BytesMut;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tracing::{debug, warn};

use super::router::{PendingReply, Router, Service};
use super::session::{Event, Fatal, ReplyTo, Session};
use super::shares::{Share, Shares};
use crate::Exception;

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

pub struct Server {
    listener: TcpListener,
    max_frame_bytes: usize,
}

impl Server {
    pub fn new(listener: TcpListener, max_frame_bytes: usize) -> Self {
        // After a restart every node calls at once. The kernel cuts this to `net.core.somaxconn`.
        let _ = rustix::net::listen(&listener, i32::MAX);
        Server { listener, max_frame_bytes }
    }

    /// Serves until it is dropped, which closes every connection.
    pub async fn serve<S: Service>(self, service: Arc<S>) {
        let (router, shares) = (Arc::new(S::routes()), Arc::new(Shares::default()));
        let mut connections = JoinSet::new();
        // Those who have not logged in, oldest first. To drop a sender is to hang up.
        let mut strangers = VecDeque::<oneshot::Sender<()>>::new();
        loop {
            let accepted = tokio::select! {
                biased;
                Some(_) = connections.join_next() => continue,
                accepted = self.listener.accept() => accepted,
            };
            let (socket, peer) = match accepted {
                Ok(accepted) => accepted,
                // Mostly a lack of descriptors, which passes as connections close.
                Err(error) => {
                    warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(250)).await;
                    continue;
                }
            };
            while strangers.pop_front_if(|stranger| stranger.is_closed()).is_some() {}
            if connections.len() >= S::MAX_CONNECTIONS && strangers.pop_front().is_none() {
                warn!(%peer, "refused a connection: the port has {}", S::MAX_CONNECTIONS);
                continue;
            }
            let (stranger, dismissal) = oneshot::channel();
            strangers.push_back(stranger);
            let connection = Connection {
                socket,
                service: Arc::clone(&service),
                router: Arc::clone(&router),
                shares: Arc::clone(&shares),
                session: Session::new(peer.ip().to_canonical(), self.max_frame_bytes),
                dismissal,
                caller: None,
                share: None,
                received: BytesMut::new(),
                calls: FuturesUnordered::new(),
            };
            connections.spawn(connection.run(peer));
        }
    }
}

struct Connection<S: Service> {
    socket: TcpStream,
    service: Arc<S>,
    router: Arc<Router<S>>,
    shares: Arc<Shares>,
    session: Session<S::Caller>,
    dismissal: oneshot::Receiver<()>,
    caller: Option<S::Caller>,
    share: Option<(Arc<Share>, OwnedSemaphorePermit)>,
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
            if self.received.is_empty() {
                self.received = BytesMut::new();
            }
            let has_room = self.has_room();
            tokio::select! {
                biased;
                Some(reply) = self.calls.next() => self.send_replies(reply).await?,
                read = poll_fn(|cx| receive(&mut self.socket, &mut self.received, cx)), if has_room => {
                    if read? == 0 {
                        return Ok(());
                    }
                }
                _ = &mut self.dismissal, if self.caller.is_none() => return Ok(()),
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

    fn has_room(&self) -> bool {
        let is_shared = self.share.is_some();
        self.calls.len() < if is_shared { MAX_SHARED_CALLS_IN_FLIGHT } else { MAX_CALLS_IN_FLIGHT }
    }

    fn admit(&mut self, caller: Result<S::Caller, Exception>) -> Result<(), Ending> {
        let whole = ReplyTo::whole_connection();
        let caller = caller.map_err(|why| Ending::Refused(whole.unauthorized(why)))?;
        if let Some(share) = S::share_of(&caller).map(|name| self.shares.of(name)) {
            let seat = share.connect().map_err(|why| Ending::Refused(whole.too_busy(why)))?;
            self.share = Some((share, seat));
        }
        self.dismissal.close();
        self.caller = Some(caller);
        Ok(())
    }

    async fn take_frames(&mut self) -> Result<(), Ending> {
        while self.has_room() {
            let event = self.session.advance(&*self.service, &mut self.received);
            match event.map_err(Ending::Refused)? {
                None => break,
                Some(Event::Nothing) => {}
                Some(Event::Send(bytes)) => self.send(&bytes).await?,
                Some(Event::TokenHolder(caller)) => self.admit(Ok(caller))?,
                Some(Event::User(user)) => {
                    let verdict = self.service.admit_user(user).await;
                    self.admit(verdict)?;
                }
                Some(Event::Call(call)) => {
                    let caller = self.caller.as_ref().expect("a session admits before it calls");
                    self.calls.push(match &self.share {
                        None => self.router.dispatch(&self.service, caller, call),
                        Some((share, _)) => Arc::clone(&self.router).dispatch_in_turn(
                            Arc::clone(&self.service),
                            caller.clone(),
                            Arc::clone(share),
                            call,
                        ),
                    });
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

/// Reads by way of the stack, so that the many connections that are idle hold no buffer.
fn receive(
    socket: &mut TcpStream,
    into: &mut BytesMut,
    cx: &mut Context,
) -> Poll<io::Result<usize>> {
    let mut room = [MaybeUninit::uninit(); READ_BYTES];
    let mut read = ReadBuf::uninit(&mut room);
    Pin::new(socket).poll_read(cx, &mut read).map_ok(|()| {
        into.extend_from_slice(read.filled());
        read.filled().len()
    })
}
