//! The client's side of one connection, from its preamble to its last response. It does no I/O.

use std::io;

use bytes::BytesMut;
use protobuf::Message;
use spinnery_security::sasl::{ClientMechanism, SaslError};

use super::login::{Choice, Login};
use super::{CallError, CallIdentity};
use crate::rpc::connection::{
    Connection, MAX_HANDSHAKE_FRAME_BYTES, Side, StreamError, sasl_message,
};
use crate::rpc::frame::{self, Frame, FrameWriter};
use crate::security::random_client_id;
use crate::wire::rpc_response_header::RpcStatus;
use crate::wire::rpc_sasl::SaslState;
use crate::{Call, ExceptionClass, enumeration, known, wire};

const MAX_RESPONSE_BYTES: usize = 128 * 1024 * 1024;

/// Authenticates one connection, and then encodes its calls and decodes their responses.
pub struct ClientSession {
    connection: Connection,
    stage: Stage,
    login: Login,
    protocol: &'static str,
    server_host: String,
    client_id: [u8; 16],
    next_call_id: i32,
}

enum Stage {
    /// Nothing has been sent.
    New,
    /// The server is to list its mechanisms.
    AwaitingOffers,
    /// The server is to send a challenge, or its success.
    Exchanging(Box<dyn ClientMechanism>),
    Established,
    /// The handshake has failed, or the server has reported a fatal error.
    Closed,
}

/// What the owner of a [`ClientSession`] must do next during the handshake.
pub enum ClientEvent {
    Send(Vec<u8>),
    /// Append more of the server's bytes to the input.
    NeedsInput,
    /// Calls can be made.
    Established,
}

impl ClientSession {
    /// `server_host` is the host's name as the caller has it, for `_HOST` in the server's principal.
    pub fn new(login: Login, protocol: &'static str, server_host: &str) -> Self {
        ClientSession {
            connection: Connection::new(Side::Client),
            stage: Stage::New,
            login,
            protocol,
            server_host: server_host.to_owned(),
            client_id: random_client_id(),
            next_call_id: 0,
        }
    }

    /// The buffer to which bytes from the server are appended.
    pub fn input(&mut self) -> &mut BytesMut {
        self.connection.input()
    }

    /// Whether more calls can be made. A server closes the connection after a fatal error.
    pub fn is_usable(&self) -> bool {
        matches!(self.stage, Stage::Established)
    }

    /// Whether the next [`advance`](Self::advance) may wait for the KDC or for DNS, and so must not
    /// run on a thread that serves sockets.
    pub fn may_block(&self) -> bool {
        matches!((&self.stage, &self.login), (Stage::AwaitingOffers, Login::Kerberos(_)))
            && self.connection.has_unread_input()
    }

    /// Takes the next step of the handshake.
    pub fn advance(&mut self) -> Result<ClientEvent, CallError> {
        match self.stage {
            Stage::New => return self.open().map(ClientEvent::Send),
            Stage::Established => return Ok(ClientEvent::Established),
            Stage::AwaitingOffers | Stage::Exchanging(_) | Stage::Closed => {}
        }
        let message = self.next_response::<wire::RpcSasl>(frame::SASL_ID);
        if let (Err(CallError::Refused(_)), Login::Kerberos(login)) = (&message, &self.login) {
            login.initiator.note_refusal();
        }
        let Some(message) = message? else {
            return Ok(ClientEvent::NeedsInput);
        };
        let stage = std::mem::replace(&mut self.stage, Stage::Closed);
        let bytes = match (stage, known(message.state)?) {
            // A server without authentication offers nothing, and answers with success at once.
            (Stage::AwaitingOffers, SaslState::NEGOTIATE | SaslState::SUCCESS) => {
                self.initiate(message)?
            }
            (Stage::Exchanging(mut mechanism), SaslState::CHALLENGE) => {
                let response = mechanism.respond(message.token())?;
                self.stage = Stage::Exchanging(mechanism);
                self.connection.sasl_frame(&sasl_message(SaslState::RESPONSE, Some(response)))
            }
            (Stage::Exchanging(mechanism), SaslState::SUCCESS) => {
                self.connection.install(mechanism.finish(message.token())?);
                self.establish()?
            }
            _ => return Err(SaslError("The server's SASL message is out of order".into()).into()),
        };
        Ok(ClientEvent::Send(bytes))
    }

    fn open(&mut self) -> Result<Vec<u8>, CallError> {
        if !self.login.uses_sasl() {
            return Ok([&frame::preamble(frame::NO_SASL)[..], &self.establish()?].concat());
        }
        self.stage = Stage::AwaitingOffers;
        let negotiate = self.connection.sasl_frame(&sasl_message(SaslState::NEGOTIATE, None));
        Ok([&frame::preamble(frame::SASL)[..], &negotiate].concat())
    }

    /// Chooses among the server's mechanisms, and starts the exchange.
    fn initiate(&mut self, message: wire::RpcSasl) -> Result<Vec<u8>, CallError> {
        let Choice { mut offer, mut mechanism } =
            self.login.choose(message.auths, &self.server_host)?;
        let response = mechanism.respond(&offer.challenge.take().unwrap_or_default());
        let response = response.map_err(|error| match self.login {
            // No ticket could be had. The KDC may be back when the caller tries again.
            Login::Kerberos(_) => CallError::Unreachable(io::Error::other(error)),
            _ => CallError::from(error),
        })?;
        let mut initiate = sasl_message(SaslState::INITIATE, Some(response));
        initiate.auths.push(offer);
        self.stage = Stage::Exchanging(mechanism);
        Ok(self.connection.sasl_frame(&initiate))
    }

    /// Returns the connection context, which ends the handshake and gets no answer.
    fn establish(&mut self) -> Result<Vec<u8>, SaslError> {
        let context = wire::IpcConnectionContext {
            user_info: self.login.user_information().into(),
            protocol: Some(self.protocol.to_owned()),
            ..Default::default()
        };
        let header = frame::request_header(frame::CONTEXT_ID, &self.client_id, 0);
        self.stage = Stage::Established;
        self.connection.encode(FrameWriter::starting_with(&header).and(&context).finish())
    }

    /// The identity of a call that repeats no earlier one.
    pub fn next_identity(&mut self) -> CallIdentity {
        let call_id = self.next_call_id;
        self.next_call_id = call_id.checked_add(1).unwrap_or(0);
        CallIdentity { client_id: self.client_id, call_id, retry_count: 0 }
    }

    /// Returns the bytes to send for a call.
    pub fn encode_call<C: Call>(
        &mut self,
        request: &C,
        identity: CallIdentity,
    ) -> Result<Vec<u8>, SaslError> {
        let CallIdentity { call_id, client_id, retry_count } = identity;
        let header = frame::request_header(call_id, &client_id, retry_count);
        let method = wire::RequestHeader {
            method_name: Some(C::METHOD.to_owned()),
            declaring_class_protocol_name: Some(C::PROTOCOL.to_owned()),
            client_protocol_version: Some(frame::PROTOCOL_VERSION),
            ..Default::default()
        };
        self.connection
            .encode(FrameWriter::starting_with(&header).and(&method).and(request).finish())
    }

    /// Consumes the response to a call, if all of it has arrived.
    pub fn next_response<R: Message>(&mut self, call_id: i32) -> Result<Option<R>, CallError> {
        let Some(mut frame) = self.next_frame()? else { return Ok(None) };
        let header: wire::RpcResponseHeader = frame.read().map_err(io::Error::from)?;
        if header.status != enumeration(RpcStatus::SUCCESS) {
            if header.status != enumeration(RpcStatus::ERROR) {
                self.stage = Stage::Closed;
            }
            let class = ExceptionClass::named(header.exception_class_name().to_owned());
            return Err(class.with(header.error_msg()).into());
        }
        if header.call_id().cast_signed() != call_id {
            return Err(io::Error::other("the server answered another call").into());
        }
        Ok(Some(frame.read().map_err(io::Error::from)?))
    }

    fn next_frame(&mut self) -> io::Result<Option<Frame>> {
        let max_bytes =
            if self.is_usable() { MAX_RESPONSE_BYTES } else { MAX_HANDSHAKE_FRAME_BYTES };
        self.connection.next_frame(max_bytes).map_err(|error| match error {
            StreamError::Oversized(_) => {
                io::Error::other("the reply is too large, or this is not a Hadoop RPC port")
            }
            error => io::Error::other(error),
        })
    }
}
