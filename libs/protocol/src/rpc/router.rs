//! What a daemon plugs into a server: who may call, and a function for each method.

use std::collections::{HashMap, HashSet};
use std::future::ready;
use std::net::IpAddr;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::runtime::Handle;

use super::frame::{Frame, PROTOCOL_VERSION};
use super::session::{IncomingCall, ReplyTo};
use super::shares::{Share, Shares};
use crate::security::Password;
use crate::wire::rpc_response_header::RpcErrorCode;
use crate::{Call, Exception, ExceptionClass, Malformed};

/// About 200,000 asks. An AM that names every host of a very large cluster has a quarter of that.
const MAX_REQUEST_PARTS: usize = 1_000_000;

/// Whom a connection without a token says that it speaks for. Nothing proves it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClaimedUser {
    pub name: String,
    /// The user who acts in that name, if another.
    pub proxy: Option<String>,
    pub address: IpAddr,
}

/// The state behind one port. It admits either users or token holders, by overriding one of the
/// two `admit` methods.
pub trait Service: Send + Sync + Sized + 'static {
    /// Who is on the other end of a connection. Each call gets a clone.
    type Caller: Clone + Send + Sync + 'static;

    /// Whether callers must prove that they hold a token.
    const NEEDS_TOKEN: bool;

    /// Past this, one who has not logged in makes way, or else the newcomer is hung up on.
    const MAX_CONNECTIONS: usize = 16_384;

    fn routes() -> Router<Self>;

    /// The name of the share of the port that a caller's connections and calls count against.
    fn share_of(_: &Self::Caller) -> Option<String> {
        None
    }

    fn admit_user(
        &self,
        _: ClaimedUser,
    ) -> impl Future<Output = Result<Self::Caller, Exception>> + Send {
        ready(Err(ExceptionClass::ACCESS_CONTROL.with("This service admits only token holders")))
    }

    /// Brings what is known of a caller with a share up to date, before each of its calls.
    fn renew(&self, caller: Self::Caller) -> impl Future<Output = Self::Caller> + Send {
        ready(caller)
    }

    /// Says whom a token's identifier names, and which password its holder must know.
    fn admit_token(&self, _identifier: &[u8]) -> Result<(Self::Caller, Password), Exception> {
        Err(ExceptionClass::INVALID_TOKEN.with("This service takes no tokens"))
    }
}

/// What a handler takes: a call's message, or another reading of its bytes.
pub trait Request: Sized + 'static {
    type Call: Call;

    fn read(bytes: &[u8]) -> Result<Self, Malformed>;
}

impl<C: Call> Request for C {
    type Call = C;

    fn read(bytes: &[u8]) -> Result<Self, Malformed> {
        Ok(C::parse_from_bytes(bytes)?)
    }
}

/// A call under way. It ends in the reply's frame.
pub(super) type PendingReply = BoxFuture<'static, Vec<u8>>;

type Handler<S> =
    Box<dyn Fn(Arc<S>, <S as Service>::Caller, Frame, ReplyTo) -> PendingReply + Send + Sync>;

pub struct Router<S: Service> {
    methods: HashMap<&'static str, (&'static str, Handler<S>)>,
    lists: HashSet<&'static str>,
}

impl<S: Service> Default for Router<S> {
    fn default() -> Self {
        Router { methods: HashMap::new(), lists: HashSet::new() }
    }
}

impl<S: Service> Router<S> {
    /// Adds the method that takes the handler's request type.
    pub fn route<R, F>(mut self, handler: fn(Arc<S>, S::Caller, R) -> F) -> Self
    where
        R: Request,
        F: Future<Output = Result<<R::Call as Call>::Reply, Exception>> + Send + 'static,
    {
        let handler: Handler<S> = Box::new(move |service, caller, frame, reply_to| {
            let Ok(request) = frame.next_message().and_then(R::read) else {
                let unreadable = format_args!("The request for {} cannot be read", R::Call::METHOD);
                let refusal = ExceptionClass::UNREADABLE_MESSAGE.with(unreadable);
                return ready(reply_to.error(RpcErrorCode::ERROR_APPLICATION, refusal)).boxed();
            };
            let reply = handler(service, caller, request).map(move |outcome| match outcome {
                Ok(reply) => reply_to.success(&reply),
                Err(exception) => reply_to.error(RpcErrorCode::ERROR_APPLICATION, exception),
            });
            reply.boxed()
        });
        self.methods.insert(R::Call::METHOD, (R::Call::PROTOCOL, handler));
        self
    }

    /// Adds a method whose reply may be long. A caller gets one such reply at a time.
    pub fn route_list<R, F>(mut self, handler: fn(Arc<S>, S::Caller, R) -> F) -> Self
    where
        R: Request,
        F: Future<Output = Result<<R::Call as Call>::Reply, Exception>> + Send + 'static,
    {
        self.lists.insert(R::Call::METHOD);
        self.route(handler)
    }

    /// Adds the methods of a service that is not always there. `find` gives it, or the refusal.
    pub fn nest<Inner: Service<Caller = S::Caller>>(
        mut self,
        routes: Router<Inner>,
        find: fn(&S) -> Result<Arc<Inner>, Exception>,
    ) -> Self {
        for (method, (protocol, inner)) in routes.methods {
            let handler: Handler<S> =
                Box::new(move |service, caller, frame, reply_to| match find(&service) {
                    Ok(service) => inner(service, caller, frame, reply_to),
                    Err(refusal) => {
                        ready(reply_to.error(RpcErrorCode::ERROR_APPLICATION, refusal)).boxed()
                    }
                });
            self.methods.insert(method, (protocol, handler));
        }
        self
    }

    fn dispatch(&self, service: &Arc<S>, caller: &S::Caller, call: IncomingCall) -> PendingReply {
        let IncomingCall { method: header, request, reply_to } = call;
        let protocol = header.declaring_class_protocol_name();
        let method = header.method_name();
        let (cause, refusal) = match self.methods.get(method) {
            _ if request.has_more_parts_than(MAX_REQUEST_PARTS) => (
                RpcErrorCode::ERROR_RPC_SERVER,
                ExceptionClass::RPC_SERVER.with(format_args!("The request has more than {MAX_REQUEST_PARTS} parts")),
            ),
            _ if header.client_protocol_version() != PROTOCOL_VERSION => (
                RpcErrorCode::ERROR_RPC_VERSION_MISMATCH,
                ExceptionClass::VERSION_MISMATCH.with(format_args!(
                    "Protocol {protocol:.200} version mismatch. (client = {}, server = {PROTOCOL_VERSION})",
                    header.client_protocol_version()
                )),
            ),
            Some((known, handler)) if *known == protocol => {
                return handler(Arc::clone(service), caller.clone(), request, reply_to);
            }
            _ if self.methods.values().any(|(known, _)| *known == protocol) => (
                RpcErrorCode::ERROR_NO_SUCH_METHOD,
                ExceptionClass::NO_SUCH_METHOD.with(format_args!(
                    "Unknown method {method:.200} called on {protocol} protocol. \
                     Spinnery does not support it."
                )),
            ),
            _ => (
                RpcErrorCode::ERROR_NO_SUCH_PROTOCOL,
                ExceptionClass::NO_SUCH_PROTOCOL.with(format_args!(
                    "Unknown protocol: {protocol:.200}. This port serves another; check the address."
                )),
            ),
        };
        ready(reply_to.error(cause, refusal)).boxed()
    }
}

/// What the connections of one port share.
pub(super) struct Port<S: Service> {
    pub service: Arc<S>,
    pub router: Router<S>,
    pub shares: Shares,
    pub threads_for_lists: Handle,
    pub max_frame_bytes: usize,
}

impl<S: Service> Port<S> {
    /// The call of one who has a share is not even decoded until that has a turn for it.
    pub fn take(
        self: &Arc<Self>,
        caller: &S::Caller,
        share: Option<&Arc<Share>>,
        call: IncomingCall,
    ) -> PendingReply {
        let Some(share) = share.cloned() else {
            return self.router.dispatch(&self.service, caller, call);
        };
        let port = Arc::clone(self);
        let caller = caller.clone();
        Box::pin(async move {
            let Some(place) = share.place(call.request.bytes_left()) else {
                drop(call.request);
                return call
                    .reply_to
                    .error(RpcErrorCode::ERROR_RPC_SERVER, share.turn_away().await);
            };
            let caller = port.service.renew(caller).await;
            if port.router.lists.contains(call.method.method_name()) {
                return port.list(caller, Arc::clone(&share), call).await;
            }
            let _turn = place.turn().await;
            port.router.dispatch(&port.service, &caller, call).await
        })
    }

    fn list(
        self: Arc<Self>,
        caller: S::Caller,
        share: Arc<Share>,
        call: IncomingCall,
    ) -> PendingReply {
        let threads = self.threads_for_lists.clone();
        let reply_to = call.reply_to.clone();
        let listing = threads.spawn(async move {
            let _turn = share.list_turn().await;
            self.router.dispatch(&self.service, &caller, call).await
        });
        let failed = move |why| {
            reply_to.error(RpcErrorCode::ERROR_RPC_SERVER, ExceptionClass::RPC_SERVER.with(why))
        };
        listing.map(|reply| reply.unwrap_or_else(failed)).boxed()
    }
}
