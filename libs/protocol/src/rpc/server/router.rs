//! Finds the handler of each call, decodes its request and encodes its response.

use std::collections::{HashMap, HashSet};
use std::future::ready;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::Service;
use super::response::ReplyTo;
use super::session::IncomingCall;
use crate::rpc::frame::{Frame, PROTOCOL_VERSION};
use crate::wire::rpc_response_header::RpcErrorCode;
use crate::{Call, Exception, ExceptionClass, Malformed};

/// The most nested messages in a request, which is about 200,000 asks. An ApplicationMaster that
/// names every host of a very large cluster sends a quarter of that.
const MAX_REQUEST_PARTS: usize = 1_000_000;

/// The argument of a handler. It is usually the call's message, but may be a type that decodes the
/// same bytes more cheaply.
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

/// A running call, which yields the frame of its response.
pub(super) type PendingResponse = BoxFuture<'static, Vec<u8>>;

type Handler<S> =
    Box<dyn Fn(Arc<S>, <S as Service>::Caller, Frame, ReplyTo) -> PendingResponse + Send + Sync>;

/// The methods of a [`Service`], each with its handler.
pub struct Router<S: Service> {
    /// By protocol and method, since two protocols on one port may have a method of the same name.
    methods: HashMap<(&'static str, &'static str), Handler<S>>,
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
        F: Future<Output = Result<<R::Call as Call>::Response, Exception>> + Send + 'static,
    {
        let handler: Handler<S> = Box::new(move |service, caller, frame, reply_to| {
            let Ok(request) = frame.next_message().and_then(R::read) else {
                let unreadable = format_args!("The request for {} cannot be read", R::Call::METHOD);
                let refusal = ExceptionClass::UNREADABLE_MESSAGE.with(unreadable);
                return ready(reply_to.error(RpcErrorCode::ERROR_APPLICATION, refusal)).boxed();
            };
            let response = handler(service, caller, request).map(move |outcome| match outcome {
                Ok(response) => reply_to.success(&response),
                Err(exception) => reply_to.error(RpcErrorCode::ERROR_APPLICATION, exception),
            });
            response.boxed()
        });
        self.methods.insert((R::Call::PROTOCOL, R::Call::METHOD), handler);
        self
    }

    /// Adds a method whose response may be long. A caller runs one such call at a time.
    pub fn route_list<R, F>(mut self, handler: fn(Arc<S>, S::Caller, R) -> F) -> Self
    where
        R: Request,
        F: Future<Output = Result<<R::Call as Call>::Response, Exception>> + Send + 'static,
    {
        self.lists.insert(R::Call::METHOD);
        self.route(handler)
    }

    /// Adds the methods of a service that exists only at times, as on an active ResourceManager.
    /// `find` returns that service, or the exception to answer with.
    pub fn nest<Inner: Service<Caller = S::Caller>>(
        mut self,
        routes: Router<Inner>,
        find: fn(&S) -> Result<Arc<Inner>, Exception>,
    ) -> Self {
        for (name, inner) in routes.methods {
            let handler: Handler<S> =
                Box::new(move |service, caller, frame, reply_to| match find(&service) {
                    Ok(service) => inner(service, caller, frame, reply_to),
                    Err(refusal) => {
                        ready(reply_to.error(RpcErrorCode::ERROR_APPLICATION, refusal)).boxed()
                    }
                });
            self.methods.insert(name, handler);
        }
        self
    }

    pub(super) fn is_list(&self, method: &str) -> bool {
        self.lists.contains(method)
    }

    pub(super) fn dispatch(
        &self,
        service: &Arc<S>,
        caller: &S::Caller,
        call: IncomingCall,
    ) -> PendingResponse {
        let IncomingCall { method: header, request, reply_to } = call;
        let protocol = header.declaring_class_protocol_name();
        let method = header.method_name();
        let (cause, refusal) = match self.methods.get(&(protocol, method)) {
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
            Some(handler) => {
                return handler(Arc::clone(service), caller.clone(), request, reply_to);
            }
            _ if self.methods.keys().any(|(known, _)| *known == protocol) => (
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
