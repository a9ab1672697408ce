//! The task that serves one connection: it moves bytes for the session, and runs the calls.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tracing::{debug, warn};

use super::port::Port;
use super::response::{FatalError, ReplyTo};
use super::router::PendingResponse;
use super::session::ClaimedUser;
use super::socket::{STALL_TIMEOUT, Socket};
use super::{RefusedConnection, ServerEvent, ServerSession, Service};

/// Beyond this, a connection's further calls wait in its socket.
const MAX_CALLS_IN_FLIGHT: usize = 256;
/// The same for a caller with a quota. A connection that stalls must leave most of the quota to the
/// caller's other connections.
const MAX_CALLS_IN_FLIGHT_UNDER_QUOTA: usize = 8;

/// Closes a connection that has not authenticated yet, when the sender is dropped.
pub(super) type Eviction = oneshot::Receiver<()>;

/// One accepted connection, with the calls that are running for it.
pub(super) struct ConnectionTask<S: Service> {
    port: Arc<Port<S>>,
    socket: Socket,
    session: ServerSession<S::Token>,
    address: SocketAddr,
    calls: FuturesUnordered<PendingResponse>,
}

/// Why a connection is closed.
enum CloseReason {
    /// It had not authenticated, and the port was full.
    Evicted,
    Fatal(Box<FatalError>),
    /// The service did not admit a proxy user who asked to act for this user.
    ProxyRefused(Box<FatalError>, String),
    Io(io::Error),
}

impl From<io::Error> for CloseReason {
    fn from(error: io::Error) -> Self {
        CloseReason::Io(error)
    }
}

impl From<FatalError> for CloseReason {
    fn from(fatal: FatalError) -> Self {
        CloseReason::Fatal(Box::new(fatal))
    }
}

impl<S: Service> ConnectionTask<S> {
    pub fn new(port: Arc<Port<S>>, socket: Socket, address: SocketAddr) -> Self {
        let authentication = Arc::clone(&port.authentication);
        let session = ServerSession::new(authentication, address.ip().to_canonical());
        ConnectionTask { port, socket, session, address, calls: FuturesUnordered::new() }
    }

    /// Returns when the connection is closed, and all its calls have taken effect.
    pub async fn run(mut self, eviction: Eviction) {
        let Err(reason) = self.serve(eviction).await;
        if let CloseReason::Io(_) = reason
            && let Some(cause) = self.session.cause_of_abandonment()
        {
            self.audit_refusal(&cause, None);
        }
        match reason {
            CloseReason::Io(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
                debug!(peer = %self.address, %error, "lost a connection");
            }
            CloseReason::Io(_) | CloseReason::Evicted => {}
            CloseReason::Fatal(fatal) => self.refuse(*fatal, None).await,
            CloseReason::ProxyRefused(fatal, user) => self.refuse(*fatal, Some(user)).await,
        }
        // A call that has started runs to its end, even if nobody will get its response.
        while self.calls.next().await.is_some() {}
    }

    async fn refuse(&mut self, fatal: FatalError, proxied_user: Option<String>) {
        warn!(peer = %self.address, reason = ?fatal.reason, "refused a connection");
        if fatal.is_unauthorized {
            self.audit_refusal(&fatal.reason, proxied_user);
        }
        let last_bytes = self.session.encode(fatal.frame).unwrap_or_default();
        self.socket.close_with(&last_bytes).await;
    }

    fn audit_refusal(&self, cause: &str, proxied_user: Option<String>) {
        let user = match self.session.claim() {
            ClaimedUser::None => String::new(),
            ClaimedUser::Name(name) => name.to_string(),
            ClaimedUser::TokenIdentifier(identifier) => {
                S::user_in_token(identifier).unwrap_or_default()
            }
        };
        let address = self.address;
        self.port.service.audit_refusal(RefusedConnection { address, user, proxied_user, cause });
    }

    async fn serve(&mut self, eviction: Eviction) -> Result<Infallible, CloseReason> {
        // Boxed, so that the task does not keep the handshake's memory for all its life.
        let handshake = Box::pin(timeout(STALL_TIMEOUT, self.handshake(eviction)));
        let caller = handshake.await.map_err(io::Error::from)??;
        let quota = S::quota_name(&caller).map(|name| self.port.quotas.get(name));
        let permit = quota.as_ref().map(|quota| quota.connect()).transpose();
        let _permit = permit.map_err(|refusal| ReplyTo::whole_connection().too_busy(refusal))?;
        let max_calls =
            if quota.is_some() { MAX_CALLS_IN_FLIGHT_UNDER_QUOTA } else { MAX_CALLS_IN_FLIGHT };
        loop {
            while self.calls.len() < max_calls
                && let Some(call) = self.session.next_call(self.port.max_frame_bytes)?
            {
                self.calls.push(self.port.start_call(&caller, quota.as_ref(), call)?);
            }
            let has_room = self.calls.len() < max_calls;
            tokio::select! {
                biased;
                Some(response) = self.calls.next() => {
                    self.socket.send(&self.session.encode(response)?).await?;
                }
                received = self.socket.receive(&mut self.session), if has_room => received?,
            }
        }
    }

    async fn handshake(&mut self, mut eviction: Eviction) -> Result<S::Caller, CloseReason> {
        let peer = loop {
            match self.advance_handshake().await? {
                ServerEvent::Send(bytes) => self.socket.send(&bytes).await?,
                ServerEvent::Authenticated(peer) => break peer,
                ServerEvent::NeedsInput => tokio::select! {
                    biased;
                    received = self.socket.receive(&mut self.session) => received?,
                    _ = &mut eviction => return Err(CloseReason::Evicted),
                },
            }
        };
        drop(eviction);
        let proxied_user = peer.identity.proxied_user();
        self.port.service.admit(peer).await.map_err(|refusal| {
            let fatal = Box::new(ReplyTo::whole_connection().unauthorized(refusal));
            match proxied_user {
                Some(user) => CloseReason::ProxyRefused(fatal, user),
                None => CloseReason::Fatal(fatal),
            }
        })
    }

    async fn advance_handshake(&mut self) -> Result<ServerEvent<S::Token>, CloseReason> {
        let service = Arc::clone(&self.port.service);
        let check_token = move |identifier: &[u8]| service.check_token(identifier);
        if !self.session.may_block() {
            return Ok(self.session.advance(check_token)?);
        }
        let _permit = self.port.blocking_handshakes.acquire().await;
        // The session moves to the blocking thread and back. If this future is dropped meanwhile,
        // the connection is closing anyway.
        let unused = ServerSession::new(Arc::clone(&self.port.authentication), self.address.ip());
        let mut session = std::mem::replace(&mut self.session, unused);
        let step = tokio::task::spawn_blocking(move || (session.advance(check_token), session));
        let (event, session) = step.await.map_err(io::Error::other)?;
        self.session = session;
        Ok(event?)
    }
}
