//! One connection, from its peer's login to its last call.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tracing::{debug, warn};

use super::router::{PendingReply, Port, Service};
use super::session::{Event, Fatal, ReplyTo, Session, next_call};
use super::socket::{STALL_TIMEOUT, Socket};

/// Beyond this, a connection's further calls wait in its socket.
const MAX_CALLS_IN_FLIGHT: usize = 256;
/// The same where it has a share, whose other connections it must not starve if it stalls.
const MAX_SHARED_CALLS_IN_FLIGHT: usize = 8;

/// Until it has logged in, a peer is hung up on when the other end of this is dropped.
pub type Eviction = oneshot::Receiver<()>;

pub struct Connection<S: Service> {
    port: Arc<Port<S>>,
    socket: Socket,
    peer: SocketAddr,
    calls: FuturesUnordered<PendingReply>,
}

/// Why a connection ends.
enum Ending {
    /// It had not logged in, and a full port needed its place.
    Evicted,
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
    pub fn new(port: Arc<Port<S>>, socket: Socket, peer: SocketAddr) -> Self {
        Connection { port, socket, peer, calls: FuturesUnordered::new() }
    }

    /// Returns when the connection is over, and all its calls have taken effect.
    pub async fn serve(mut self, eviction: Eviction) {
        let Err(ending) = self.converse(eviction).await;
        match ending {
            Ending::Lost(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
                debug!(peer = %self.peer, %error, "lost a connection");
            }
            Ending::Lost(_) | Ending::Evicted => {}
            Ending::Refused(fatal) => {
                warn!(peer = %self.peer, reason = ?fatal.reason, "refused a connection");
                self.socket.close_with(&fatal.farewell).await;
            }
        }
        // A call that has come takes effect whole, whether or not its caller stays to hear.
        while self.calls.next().await.is_some() {}
    }

    async fn converse(&mut self, eviction: Eviction) -> Result<std::convert::Infallible, Ending> {
        // Boxed, so that the task is not as large as a login for all its life.
        let login = Box::pin(timeout(STALL_TIMEOUT, self.log_in(eviction)));
        let caller = login.await.map_err(io::Error::from)??;
        let share = S::share_of(&caller).map(|name| self.port.shares.of(name));
        let permit = share.as_ref().map(|share| share.connect()).transpose();
        let _permit = permit.map_err(|why| ReplyTo::whole_connection().too_busy(why))?;
        let limit = if share.is_some() { MAX_SHARED_CALLS_IN_FLIGHT } else { MAX_CALLS_IN_FLIGHT };
        loop {
            while self.calls.len() < limit
                && let Some(call) = next_call(&mut self.socket.received, self.port.max_frame_bytes)?
            {
                self.calls.push(self.port.take(&caller, share.as_ref(), call));
            }
            let has_room = self.calls.len() < limit;
            tokio::select! {
                biased;
                Some(reply) = self.calls.next() => self.socket.send(&reply).await?,
                received = self.socket.receive(), if has_room => received?,
            }
        }
    }

    async fn log_in(&mut self, mut eviction: Eviction) -> Result<S::Caller, Ending> {
        let service = &*self.port.service;
        let mut session = Session::new(self.peer.ip().to_canonical());
        let user = loop {
            match session.advance(service, &mut self.socket.received)? {
                Some(Event::Send(bytes)) => self.socket.send(&bytes).await?,
                Some(Event::TokenHolder(caller)) => return Ok(caller),
                Some(Event::User(user)) => break user,
                Some(Event::Nothing) => {}
                None => tokio::select! {
                    biased;
                    received = self.socket.receive() => received?,
                    _ = &mut eviction => return Err(Ending::Evicted),
                },
            }
        };
        drop(eviction);
        let admitted = service.admit_user(user).await;
        Ok(admitted.map_err(|why| ReplyTo::whole_connection().unauthorized(why))?)
    }
}
