//! Calls one server, or the active one of several, one call at a time.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use bytes::BytesMut;
use protobuf::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::frame::{self, Frame, FrameWriter};
use super::session::sasl_step;
use crate::security::digest::{self, Answer};
use crate::security::random_client_id;
use crate::wire::rpc_request_header::{Operation, RpcKind};
use crate::wire::rpc_response_header::RpcStatus;
use crate::wire::rpc_sasl::SaslState;
use crate::{Call, Exception, ExceptionClass, enumeration, field, wire};

const CONNECT_LIMIT: Duration = Duration::from_secs(20);
const CALL_LIMIT: Duration = Duration::from_secs(120);
/// A frozen server takes connections and never answers, so with others to try, less will do.
const LIMIT_AMONG_SEVERAL: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: usize = 128 * 1024 * 1024;

#[derive(Clone)]
pub enum Login {
    User(String),
    Token(wire::Token),
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The server answered, with an exception.
    #[error(transparent)]
    Refused(#[from] Exception),
    /// No answer came. The call may have taken effect all the same.
    #[error(transparent)]
    Unreachable(#[from] io::Error),
}

impl CallError {
    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            CallError::Unreachable(_) => true,
            CallError::Refused(exception) => exception.class.is_transient(),
        }
    }
}

/// What tells a server that a call is the repetition of an earlier one, whichever connection or
/// server that went to. A NameNode then gives the first answer again instead of acting twice.
#[derive(Clone, Copy)]
pub struct CallIdentity {
    pub client_id: [u8; 16],
    pub call_id: i32,
    pub retry_count: i32,
}

/// Connects on the first call, and again on the call after one that was lost or abandoned.
pub struct Client {
    /// The first is the one to call.
    addresses: VecDeque<String>,
    login: Login,
    connection: Option<Connection>,
}

impl Client {
    /// `address` is `host:port`.
    pub fn new(address: impl ToString, login: Login) -> Self {
        Client::among([address], login)
    }

    /// Goes on to the next address when one does not answer, or stands by. So a call may arrive
    /// twice, as with Hadoop's clients.
    pub fn among(addresses: impl IntoIterator<Item = impl ToString>, login: Login) -> Self {
        let addresses = addresses.into_iter().map(|address| address.to_string()).collect();
        Client { addresses, login, connection: None }
    }

    /// For messages.
    pub fn addresses(&self) -> String {
        Vec::from(self.addresses.clone()).join(" or ")
    }

    /// Changes the login of later connections, as when a token has been renewed.
    pub fn set_login(&mut self, login: Login) {
        self.login = login;
    }

    pub async fn call<C: Call>(&mut self, request: &C) -> Result<C::Reply, CallError> {
        for _ in 1..self.addresses.len() {
            match self.call_first(request, None).await {
                Err(CallError::Unreachable(_)) => {}
                Err(CallError::Refused(it)) if it.class == ExceptionClass::STANDBY => {}
                answer => return answer,
            }
            self.addresses.rotate_left(1);
        }
        self.call_first(request, None).await
    }

    /// One attempt at the current address, for a caller that repeats its calls itself.
    pub async fn call_as<C: Call>(
        &mut self,
        request: &C,
        identity: CallIdentity,
    ) -> Result<C::Reply, CallError> {
        self.call_first(request, Some(identity)).await
    }

    async fn call_first<C: Call>(
        &mut self,
        request: &C,
        identity: Option<CallIdentity>,
    ) -> Result<C::Reply, CallError> {
        let limit = |alone| if self.addresses.len() > 1 { LIMIT_AMONG_SEVERAL } else { alone };
        let address = self.addresses.front().map_or("", String::as_str);
        let mut connection = match self.connection.take().filter(Connection::is_open) {
            Some(connection) => connection,
            None => {
                let opening = Connection::open(address, &self.login, C::PROTOCOL);
                timeout(limit(CONNECT_LIMIT), opening).await.map_err(io::Error::from)??
            }
        };
        let identity = identity.unwrap_or_else(|| connection.next_identity());
        let calling = connection.call(request, identity);
        let reply = timeout(limit(CALL_LIMIT), calling).await.map_err(io::Error::from)?;
        // A standby is left for the next address, and after a fatal error the server hangs up.
        let is_usable = match &reply {
            Ok(_) => true,
            Err(CallError::Refused(it)) => {
                !connection.is_ended && it.class != ExceptionClass::STANDBY
            }
            Err(CallError::Unreachable(_)) => false,
        };
        self.connection = is_usable.then_some(connection);
        reply
    }
}

struct Connection {
    socket: TcpStream,
    received: BytesMut,
    client_id: [u8; 16],
    next_call_id: i32,
    is_ended: bool,
}

impl Connection {
    async fn open(address: &str, login: &Login, protocol: &str) -> Result<Self, CallError> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let mut connection = Connection {
            socket,
            received: BytesMut::new(),
            client_id: random_client_id(),
            next_call_id: 0,
            is_ended: false,
        };
        let mut context = wire::IpcConnectionContext::new();
        context.set_protocol(protocol.to_owned());
        match login {
            Login::User(name) => {
                connection.send_preamble(frame::NO_SASL).await?;
                let effective = Some(name.clone());
                context.user_info = field(wire::ipc_connection_context::UserInformation {
                    effective_user: effective,
                    ..Default::default()
                });
            }
            Login::Token(token) => {
                connection.send_preamble(frame::SASL).await?;
                connection.prove_possession(token).await?;
            }
        }
        let context = connection.frame(frame::CONTEXT_ID).and(&context).finish();
        connection.socket.write_all(&context).await?;
        Ok(connection)
    }

    /// Servers hang up on idle connections.
    fn is_open(&self) -> bool {
        self.socket.try_read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    async fn send_preamble(&mut self, sasl: u8) -> io::Result<()> {
        self.socket.write_all(&[frame::MAGIC, &[frame::VERSION, 0, sasl][..]].concat()).await
    }

    async fn prove_possession(&mut self, token: &wire::Token) -> Result<(), CallError> {
        let refuse = |why| ExceptionClass::SASL.with(why);
        let offered = self.exchange_sasl(&sasl_step(SaslState::NEGOTIATE, None)).await?;
        let mut offer = (offered.auths.into_iter())
            .find(|offer| offer.mechanism() == digest::MECHANISM)
            .ok_or_else(|| refuse("The server takes no tokens"))?;
        let uri = format!("{}/{}", offer.protocol(), offer.server_id());
        let answer =
            Answer::to(&offer.take_challenge(), &uri, token.identifier(), token.password())?;

        let mut step = sasl_step(SaslState::INITIATE, Some(answer.response));
        step.auths.push(offer);
        if self.exchange_sasl(&step).await?.token() != answer.expected_proof {
            return Err(refuse("The server does not know the token's password").into());
        }
        Ok(())
    }

    async fn exchange_sasl(&mut self, step: &wire::RpcSasl) -> Result<wire::RpcSasl, CallError> {
        self.exchange(frame::SASL_ID, self.frame(frame::SASL_ID).and(step)).await
    }

    fn next_identity(&mut self) -> CallIdentity {
        let call_id = self.next_call_id;
        self.next_call_id = call_id.checked_add(1).unwrap_or(0);
        CallIdentity { client_id: self.client_id, call_id, retry_count: 0 }
    }

    async fn call<C: Call>(
        &mut self,
        request: &C,
        identity: CallIdentity,
    ) -> Result<C::Reply, CallError> {
        let method = wire::RequestHeader {
            method_name: Some(C::METHOD.to_owned()),
            declaring_class_protocol_name: Some(C::PROTOCOL.to_owned()),
            client_protocol_version: Some(frame::PROTOCOL_VERSION),
            ..Default::default()
        };
        self.exchange(identity.call_id, start_frame(identity).and(&method).and(request)).await
    }

    fn frame(&self, call_id: i32) -> FrameWriter {
        start_frame(CallIdentity { client_id: self.client_id, call_id, retry_count: 0 })
    }

    async fn exchange<R: Message>(
        &mut self,
        call_id: i32,
        call: FrameWriter,
    ) -> Result<R, CallError> {
        self.socket.write_all(&call.finish()).await?;
        let mut frame = self.receive().await?;
        let header: wire::RpcResponseHeader = frame.read().map_err(io::Error::from)?;
        if header.status != enumeration(RpcStatus::SUCCESS) {
            self.is_ended = header.status != enumeration(RpcStatus::ERROR);
            let class = ExceptionClass::named(header.exception_class_name().to_owned());
            return Err(class.with(header.error_msg()).into());
        }
        if header.call_id().cast_signed() != call_id {
            return Err(io::Error::other("the server answered another call").into());
        }
        Ok(frame.read().map_err(io::Error::from)?)
    }

    async fn receive(&mut self) -> io::Result<Frame> {
        let not_rpc =
            |_| io::Error::other("the reply is too large, or this is not a Hadoop RPC port");
        loop {
            if let Some(frame) =
                Frame::take(&mut self.received, MAX_REPLY_BYTES).map_err(not_rpc)?
            {
                return Ok(frame);
            }
            self.received.reserve(2048);
            if self.socket.read_buf(&mut self.received).await? == 0 {
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the server hung up"));
            }
        }
    }
}

fn start_frame(identity: CallIdentity) -> FrameWriter {
    FrameWriter::starting_with(&wire::RpcRequestHeader {
        rpc_kind: enumeration(RpcKind::PROTOCOL_BUFFER),
        rpc_op: enumeration(Operation::FINAL_PACKET),
        call_id: Some(identity.call_id),
        client_id: Some(identity.client_id.into()),
        retry_count: Some(identity.retry_count),
        ..Default::default()
    })
}
