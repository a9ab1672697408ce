//! One connection, from its peer's login to its last call.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tracing::{debug, warn};

use super::router::{PendingReply, Port, Service};
use super::session::{Event, Fatal, ReplyTo, Session, next_call};
use super::shares::Share;
use super::socket::Socket;
use crate::Exception;

/// How many seconds a peer may take to log in, to go on with a frame, or to take our replies.
const STALL_LIMIT: u16 = 60;
/// Hadoop's clients hang up after ten idle seconds; this is for those that vanish.
const IDLE_LIMIT: u16 = 20 * 60;
const FAREWELL_LIMIT: u16 = 5;
/// Beyond this, a connection's further calls wait in its socket.
const MAX_CALLS_IN_FLIGHT: usize = 256;
/// The same where it has a share, whose other connections it must not starve if it stalls.
const MAX_SHARED_CALLS_IN_FLIGHT: usize = 8;
/// Replies that are ready go out together, up to about this size.
const WRITE_BYTES: usize = 64 * 1024;
/// After this many, a peer who never pauses lets the others have their turn.
const STEPS_IN_A_ROW: usize = 8;

/// Until it has logged in, a peer is hung up on when the other end of this is dropped.
pub type Dismissal = oneshot::Receiver<()>;

pub struct Connection<S: Service> {
    pub socket: Socket,
    stage: Stage<S::Caller>,
    calls: Vec<PendingReply>,
    quiet_seconds: u16,
}

enum Stage<Caller> {
    Stranger(Box<Session<Caller>>, Dismissal),
    Admitting(BoxFuture<'static, Result<Caller, Exception>>),
    Calling(Caller, Option<(Arc<Share>, OwnedSemaphorePermit)>),
    Farewell,
    /// Closing with unread input would reset the connection. The peer would lose the farewell, take
    /// it for a network fault, and try again.
    AwaitingHangUp,
    Over,
}

enum Ending {
    Dismissed,
    Refused(Box<Fatal>),
    Lost(io::Error),
}

/// Is ready when the connection has moved on, and so may be able to move on further.
type Step = Poll<Result<(), Ending>>;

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
    pub fn new(socket: Socket, peer: SocketAddr, dismissal: Dismissal) -> Self {
        let session = Session::new(peer.ip().to_canonical());
        let stage = Stage::Stranger(Box::new(session), dismissal);
        Connection { socket, stage, calls: Vec::new(), quiet_seconds: 0 }
    }

    /// Does all that it can without waiting. It is ready when the connection is over.
    pub fn poll(&mut self, port: &Arc<Port<S>>, cx: &mut Context) -> Poll<()> {
        for _ in 0..STEPS_IN_A_ROW {
            if let Stage::Over = self.stage {
                // A call that has come takes effect whole, whether or not its caller stays to hear.
                self.calls.retain_mut(|call| call.poll_unpin(cx).is_pending());
                return if self.calls.is_empty() { Poll::Ready(()) } else { Poll::Pending };
            }
            if let Err(ending) = ready!(self.step(port, cx)) {
                self.end(ending);
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Counts time that has passed, and says whether the connection is given up for it.
    pub fn age(&mut self, seconds: u16) -> bool {
        let limit = match self.stage {
            Stage::Calling(..) if !self.socket.is_amid_frame() => IDLE_LIMIT,
            Stage::Stranger(..) | Stage::Admitting(_) | Stage::Calling(..) => STALL_LIMIT,
            Stage::Farewell | Stage::AwaitingHangUp => FAREWELL_LIMIT,
            Stage::Over => return false,
        };
        self.quiet_seconds += seconds;
        let is_given_up = self.quiet_seconds > limit;
        if is_given_up {
            self.end(Ending::Lost(io::ErrorKind::TimedOut.into()));
        }
        is_given_up
    }

    fn step(&mut self, port: &Arc<Port<S>>, cx: &mut Context) -> Step {
        ready!(self.socket.poll_flush())?;
        match &mut self.stage {
            Stage::Stranger(..) => ready!(self.log_in(port, cx))?,
            Stage::Admitting(verdict) => {
                let refusal = |why| ReplyTo::whole_connection().unauthorized(why);
                let caller = ready!(verdict.poll_unpin(cx)).map_err(refusal)?;
                self.admit(caller, port)?;
            }
            Stage::Calling(..) => {
                ready!(self.answer_calls(port, cx))?;
                self.quiet_seconds = 0;
            }
            Stage::Farewell => {
                self.socket.stop_sending()?;
                self.stage = Stage::AwaitingHangUp;
            }
            Stage::AwaitingHangUp | Stage::Over => {
                self.socket.received.clear();
                ready!(self.socket.poll_receive())?;
            }
        }
        Poll::Ready(Ok(()))
    }

    fn log_in(&mut self, port: &Port<S>, cx: &mut Context) -> Step {
        let Stage::Stranger(session, dismissal) = &mut self.stage else {
            return Poll::Ready(Ok(()));
        };
        match session.advance(&*port.service, &mut self.socket.received)? {
            Some(Event::Send(bytes)) => self.socket.send(bytes),
            Some(Event::TokenHolder(caller)) => self.admit(caller, port)?,
            Some(Event::User(user)) => {
                let service = Arc::clone(&port.service);
                self.stage =
                    Stage::Admitting(async move { service.admit_user(user).await }.boxed());
            }
            Some(Event::Nothing) => {}
            None if self.socket.poll_receive()?.is_ready() => {}
            None => {
                let _ = ready!(dismissal.poll_unpin(cx));
                return Poll::Ready(Err(Ending::Dismissed));
            }
        }
        Poll::Ready(Ok(()))
    }

    fn admit(&mut self, caller: S::Caller, port: &Port<S>) -> Result<(), Fatal> {
        let share = S::share_of(&caller).map(|name| port.shares.of(name));
        let seat = share.map(|share| share.connect().map(|seat| (share, seat))).transpose();
        let seat = seat.map_err(|why| ReplyTo::whole_connection().too_busy(why))?;
        (self.stage, self.quiet_seconds) = (Stage::Calling(caller, seat), 0);
        Ok(())
    }

    /// Sends the replies that are ready or, if there are none, receives.
    fn answer_calls(&mut self, port: &Arc<Port<S>>, cx: &mut Context) -> Step {
        let Stage::Calling(caller, seat) = &self.stage else { return Poll::Ready(Ok(())) };
        let share = seat.as_ref().map(|(share, _)| share);
        let room = if share.is_some() { MAX_SHARED_CALLS_IN_FLIGHT } else { MAX_CALLS_IN_FLIGHT };
        let mut replies = Vec::new();
        let mut is_unanswered = |call: &mut PendingReply| {
            match if replies.len() < WRITE_BYTES { call.poll_unpin(cx) } else { Poll::Pending } {
                Poll::Pending => return true,
                Poll::Ready(reply) if replies.is_empty() => replies = reply,
                Poll::Ready(reply) => replies.extend_from_slice(&reply),
            }
            false
        };

        self.calls.retain_mut(&mut is_unanswered);
        if self.calls.is_empty() {
            self.calls = Vec::new();
        }
        while self.calls.len() < room
            && let Some(call) = next_call(&mut self.socket.received, port.max_frame_bytes)?
        {
            let mut call = port.take(caller, share, call);
            self.calls.extend(is_unanswered(&mut call).then_some(call));
        }

        if replies.is_empty() {
            ready!(if self.calls.len() < room {
                self.socket.poll_receive()?
            } else {
                Poll::Pending
            });
        } else {
            self.socket.send(replies);
        }
        Poll::Ready(Ok(()))
    }

    fn end(&mut self, ending: Ending) {
        (self.stage, self.quiet_seconds) = (Stage::Over, 0);
        match ending {
            Ending::Lost(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
                debug!(peer = self.socket.peer(), %error, "lost a connection");
            }
            Ending::Lost(_) | Ending::Dismissed => {}
            Ending::Refused(fatal) => {
                warn!(peer = self.socket.peer(), reason = ?fatal.reason, "refused a connection");
                self.socket.send(fatal.farewell);
                self.stage = Stage::Farewell;
            }
        }
    }
}
