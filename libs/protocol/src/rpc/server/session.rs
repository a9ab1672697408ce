//! The server's side of one connection, from its preamble to its last call. It does no I/O.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use bytes::{Buf, BytesMut};
use spinnery_records::{MAX_USER_NAME_BYTES, is_plain_user_name};
use spinnery_security::kerberos::Principal;
use spinnery_security::sasl::Accepted;
use spinnery_security::sasl::digest::{self, DigestServer};
use spinnery_security::sasl::gssapi::{self, GssapiServer, ServerStep};

use super::response::{FatalError, ReplyTo};
use super::{Authentication, Identity, Mechanism, Peer};
use crate::rpc::connection::{
    Connection, MAX_HANDSHAKE_FRAME_BYTES, Side, StreamError, sasl_message,
};
use crate::rpc::frame::{self, Frame};
use crate::security::Password;
use crate::wire::rpc_request_header::RpcKind;
use crate::wire::rpc_response_header::RpcErrorCode;
use crate::wire::rpc_sasl::{SaslAuth, SaslState};
use crate::{Exception, ExceptionClass, enumeration, wire};

const OUT_OF_ORDER: &str = "A frame is out of order, or not protobuf";

const HTTP_METHODS: [&[u8]; 6] = [b"GET ", b"HEAD", b"POST", b"PUT ", b"DELE", b"OPTI"];
const HTTP_REFUSAL: &str = "HTTP/1.1 404 Not Found\r\n\
    Content-Type: text/plain\r\nConnection: close\r\n\r\n\
    This is a Hadoop IPC port, which does not speak HTTP. Use the daemon's web address.\r\n";

/// Authenticates one connection, and then decodes its calls and encodes their responses.
pub struct ServerSession<Token> {
    connection: Connection,
    stage: Stage<Token>,
    authentication: Arc<Authentication>,
    address: IpAddr,
    claim: ClaimedUser,
}

/// What a client has said of who it is, proved or not. It is kept for the audit of a refusal.
#[derive(Default)]
pub(super) enum ClaimedUser {
    #[default]
    None,
    Name(Box<str>),
    TokenIdentifier(Box<[u8]>),
}

impl ClaimedUser {
    /// The user who is really at the other end, according to a connection context.
    fn in_context(context: &wire::IpcConnectionContext) -> Self {
        let users = &context.user_info;
        let name = users.real_user.as_deref().unwrap_or(users.effective_user());
        ClaimedUser::Name(format!("{name:.MAX_USER_NAME_BYTES$}").into())
    }
}

/// What the client must send next.
enum Stage<Token> {
    Preamble,
    /// A request for the list of mechanisms.
    Negotiate,
    /// Its choice of mechanism. If tokens were offered, their challenge went with the offer.
    Initiate(Option<DigestServer>),
    /// Its response to the last challenge of GSSAPI.
    GssapiResponse(Box<GssapiServer>),
    /// The connection context. It names the user, unless SASL has proved an identity already.
    Context(Option<Box<Identity<Token>>>),
    Calls,
    /// Nothing: the handshake has failed.
    Failed,
}

/// What the owner of a [`ServerSession`] must do next during the handshake.
pub enum ServerEvent<Token> {
    Send(Vec<u8>),
    /// Append more of the client's bytes to the input.
    NeedsInput,
    /// The handshake is complete, and [`ServerSession::next_call`] reads what follows.
    Authenticated(Peer<Token>),
}

/// A call whose request has not been decoded yet.
pub struct IncomingCall {
    pub method: wire::RequestHeader,
    pub request: Frame,
    pub reply_to: ReplyTo,
}

impl<Token> ServerSession<Token> {
    pub fn new(authentication: Arc<Authentication>, address: IpAddr) -> Self {
        let connection = Connection::new(Side::Server);
        ServerSession {
            connection,
            stage: Stage::Preamble,
            authentication,
            address,
            claim: ClaimedUser::None,
        }
    }

    pub(super) fn claim(&self) -> &ClaimedUser {
        &self.claim
    }

    /// The buffer to which bytes from the client are appended.
    pub fn input(&mut self) -> &mut BytesMut {
        self.connection.input()
    }

    /// Whether bytes have arrived that no frame has consumed yet.
    pub fn has_unread_input(&self) -> bool {
        self.connection.has_unread_input()
    }

    /// Whether the next [`advance`](Self::advance) may read the keytab and the replay cache, and so
    /// must not run on a thread that serves sockets.
    pub fn may_block(&self) -> bool {
        let is_kerberos = |mechanism| matches!(mechanism, &Mechanism::Kerberos(_));
        matches!(self.stage, Stage::Initiate(_))
            && self.has_unread_input()
            && self.authentication.mechanisms.iter().any(is_kerberos)
    }

    /// The likely cause if the client has left in the middle of SASL. A client that cannot meet the
    /// server's terms sends no error, so this is all that the server learns.
    pub fn cause_of_abandonment(&self) -> Option<String> {
        let cause = match self.stage {
            Stage::Initiate(_) => {
                "when it had seen the mechanisms. It has no valid ticket or token, expects another \
                 server principal, or accepts none of the protections of hadoop.rpc.protection"
            }
            Stage::GssapiResponse(_) => {
                "after its ticket was accepted. It may accept none of the protections of \
                 hadoop.rpc.protection"
            }
            _ => return None,
        };
        Some(format!("The client left {cause}"))
    }

    /// Takes the next step of the handshake. `check_token` is
    /// [`Service::check_token`](super::Service::check_token).
    pub fn advance(
        &mut self,
        check_token: impl Fn(&[u8]) -> Result<(Token, Password), Exception>,
    ) -> Result<ServerEvent<Token>, FatalError> {
        if matches!(self.stage, Stage::Preamble) && !self.read_preamble()? {
            return Ok(ServerEvent::NeedsInput);
        }
        while let Some((header, mut frame)) = self.next_frame(MAX_HANDSHAKE_FRAME_BYTES)? {
            let reply_to = ReplyTo::from(header);
            let stage = std::mem::replace(&mut self.stage, Stage::Failed);
            let answer =
                match (stage, reply_to.call_id) {
                    (Stage::Negotiate, frame::SASL_ID) => Some(self.offer_mechanisms()),
                    (Stage::Initiate(digest), frame::SASL_ID) => self
                        .initiate(&reply_to.read(&mut frame)?, digest, &check_token)
                        .map_err(|refusal| reply_to.unauthorized(refusal))?,
                    (Stage::GssapiResponse(server), frame::SASL_ID) => {
                        let message: wire::RpcSasl = reply_to.read(&mut frame)?;
                        let step = server.step(message.token());
                        Some(self.answer_gssapi(
                            step.map_err(|error| reply_to.unauthorized(error.into()))?,
                        ))
                    }
                    (Stage::Context(proven), frame::CONTEXT_ID) => {
                        let context = reply_to.read(&mut frame)?;
                        if proven.is_none() {
                            self.claim = ClaimedUser::in_context(&context);
                        }
                        let identity = identify(proven, &context)
                            .map_err(|refusal| ReplyTo::whole_connection().unauthorized(refusal))?;
                        self.stage = Stage::Calls;
                        return Ok(ServerEvent::Authenticated(Peer {
                            identity,
                            address: self.address,
                        }));
                    }
                    _ => return Err(reply_to.malformed(OUT_OF_ORDER)),
                };
            if let Some(message) = answer {
                return Ok(ServerEvent::Send(self.connection.sasl_frame(&message)));
            }
        }
        Ok(ServerEvent::NeedsInput)
    }

    /// Consumes the next call, if all of it has arrived.
    pub fn next_call(&mut self, max_bytes: usize) -> Result<Option<IncomingCall>, FatalError> {
        let Some((header, mut request)) = self.next_frame(max_bytes)? else { return Ok(None) };
        let is_protobuf = header.rpc_kind == enumeration(RpcKind::PROTOCOL_BUFFER);
        let reply_to = ReplyTo::from(header);
        if !matches!(self.stage, Stage::Calls) || reply_to.call_id < 0 || !is_protobuf {
            return Err(reply_to.malformed(OUT_OF_ORDER));
        }
        Ok(Some(IncomingCall { method: reply_to.read(&mut request)?, request, reply_to }))
    }

    /// Returns the bytes to send for a response. They must be sent in the order of these calls.
    pub fn encode(&mut self, frame: Vec<u8>) -> io::Result<Vec<u8>> {
        Ok(self.connection.encode(frame)?)
    }

    /// Returns whether the whole preamble has arrived.
    fn read_preamble(&mut self) -> Result<bool, FatalError> {
        let Some(&[ref magic @ .., version, _service_class, sasl]) =
            self.connection.input().first_chunk::<{ frame::PREAMBLE_BYTES }>()
        else {
            return Ok(false);
        };
        if HTTP_METHODS.contains(&&magic[..]) {
            let reason = "HTTP on an RPC port".into();
            return Err(FatalError { reason, is_unauthorized: false, frame: HTTP_REFUSAL.into() });
        }
        let reply_to = ReplyTo::whole_connection();
        if magic != frame::MAGIC || version != frame::VERSION {
            let mismatch = ExceptionClass::VERSION_MISMATCH.with(format_args!(
                "Server IPC version {} cannot communicate with client version {version}",
                frame::VERSION
            ));
            return Err(reply_to.fatal(RpcErrorCode::FATAL_VERSION_MISMATCH, mismatch));
        }
        self.connection.input().advance(frame::PREAMBLE_BYTES);
        self.stage = match sasl {
            frame::SASL => Stage::Negotiate,
            frame::NO_SASL => {
                if let Err(refusal) = self.mechanism("SIMPLE") {
                    self.claim = self.claim_in_input().unwrap_or_default();
                    return Err(reply_to.unauthorized(refusal));
                }
                Stage::Context(None)
            }
            _ => {
                return Err(
                    reply_to.unauthorized(ExceptionClass::IPC.with("Unknown auth protocol"))
                );
            }
        };
        Ok(true)
    }

    /// The claim of a client without SASL, if its context has come together with its preamble, as
    /// that of Java's client does. The refusal does not wait for it.
    fn claim_in_input(&mut self) -> Option<ClaimedUser> {
        let (header, mut frame) = self.next_frame(MAX_HANDSHAKE_FRAME_BYTES).ok()??;
        if header.call_id() != frame::CONTEXT_ID {
            return None;
        }
        Some(ClaimedUser::in_context(&frame.read().ok()?))
    }

    /// The mechanism that a client has named, if this port offers it.
    fn mechanism(&self, method: &str) -> Result<Mechanism, Exception> {
        let offered = &self.authentication.mechanisms;
        offered.iter().find(|mechanism| mechanism.method() == method).cloned().ok_or_else(|| {
            let available = Vec::from_iter(offered.iter().map(Mechanism::method)).join(", ");
            ExceptionClass::ACCESS_CONTROL.with(format_args!(
                "{method:.20} authentication is not enabled.  Available:[{available}]"
            ))
        })
    }

    fn offer_mechanisms(&mut self) -> wire::RpcSasl {
        if let [Mechanism::Simple] = self.authentication.mechanisms[..] {
            // A Java process that holds any token at all opens every connection with SASL. An
            // immediate success makes it fall back to naming its user.
            self.stage = Stage::Context(None);
            return sasl_message(SaslState::SUCCESS, None);
        }
        let mut message = sasl_message(SaslState::NEGOTIATE, None);
        let mut digest = None;
        for mechanism in &self.authentication.mechanisms {
            let mut offer = SaslAuth::new();
            offer.set_method(mechanism.method().into());
            match mechanism {
                Mechanism::Simple => offer.set_mechanism(String::new()),
                Mechanism::Token => {
                    let server = digest.insert(DigestServer::new(self.authentication.protections));
                    offer.set_mechanism(digest::MECHANISM.into());
                    offer.set_protocol(String::new());
                    offer.set_server_id(digest::REALM.into());
                    offer.set_challenge(server.challenge());
                }
                Mechanism::Kerberos(acceptor) => {
                    offer.set_mechanism(gssapi::MECHANISM.into());
                    offer.set_protocol(acceptor.principal().primary.clone());
                    offer.set_server_id(acceptor.principal().instance.clone().unwrap_or_default());
                }
            }
            message.auths.push(offer);
        }
        self.stage = Stage::Initiate(digest);
        message
    }

    /// Starts the mechanism that the client has chosen, and returns the answer if there is one.
    fn initiate(
        &mut self,
        message: &wire::RpcSasl,
        digest: Option<DigestServer>,
        check_token: impl Fn(&[u8]) -> Result<(Token, Password), Exception>,
    ) -> Result<Option<wire::RpcSasl>, Exception> {
        let [choice] = &message.auths[..] else {
            return Err(ExceptionClass::SASL.with("Client mechanism is malformed"));
        };
        match (self.mechanism(choice.method())?, digest) {
            // Java's client would take an answer for the response to its first call.
            (Mechanism::Simple, _) => {
                self.stage = Stage::Context(None);
                Ok(None)
            }
            (Mechanism::Token, Some(digest)) => {
                let accepted = digest.verify(message.token(), |identifier: &[u8]| {
                    self.claim = ClaimedUser::TokenIdentifier(identifier.into());
                    check_token(identifier)
                });
                Ok(Some(self.succeed(accepted?, Identity::Token)))
            }
            (Mechanism::Token, None) => Err(ExceptionClass::SASL.with(OUT_OF_ORDER)),
            (Mechanism::Kerberos(acceptor), _) => {
                let protections = self.authentication.protections;
                let step = GssapiServer::start(&acceptor, protections, message.token())?;
                Ok(Some(self.answer_gssapi(step)))
            }
        }
    }

    fn answer_gssapi(&mut self, step: ServerStep) -> wire::RpcSasl {
        match step {
            ServerStep::Challenge(server, challenge) => {
                self.claim = ClaimedUser::Name(server.client().to_string().into());
                self.stage = Stage::GssapiResponse(Box::new(server));
                sasl_message(SaslState::CHALLENGE, Some(challenge))
            }
            ServerStep::Accepted(accepted) => self.succeed(accepted, |principal| {
                Identity::Kerberos { principal, proxied_user: None }
            }),
        }
    }

    /// Ends the SASL exchange. The returned success is the last frame that is not wrapped.
    fn succeed<Proven>(
        &mut self,
        accepted: Accepted<Proven>,
        identity: impl FnOnce(Proven) -> Identity<Token>,
    ) -> wire::RpcSasl {
        self.connection.install(accepted.layer);
        self.stage = Stage::Context(Some(Box::new(identity(accepted.identity))));
        sasl_message(SaslState::SUCCESS, accepted.outcome)
    }

    /// Consumes the next frame that is not a ping.
    fn next_frame(
        &mut self,
        max_bytes: usize,
    ) -> Result<Option<(wire::RpcRequestHeader, Frame)>, FatalError> {
        let reply_to = ReplyTo::whole_connection();
        let fatal = |error| match error {
            StreamError::Oversized(_) => reply_to.malformed(error),
            StreamError::NotWrapped | StreamError::Sasl(_) => {
                reply_to.unauthorized(ExceptionClass::SASL.with(error))
            }
        };
        while let Some(mut frame) = self.connection.next_frame(max_bytes).map_err(fatal)? {
            let header: wire::RpcRequestHeader = reply_to.read(&mut frame)?;
            if header.call_id() != frame::PING_ID {
                return Ok(Some((header, frame)));
            }
        }
        Ok(None)
    }
}

/// Combines what SASL has proved with the users that the connection context names.
fn identify<Token>(
    proven: Option<Box<Identity<Token>>>,
    context: &wire::IpcConnectionContext,
) -> Result<Identity<Token>, Exception> {
    match proven.map(|identity| *identity) {
        Some(Identity::Kerberos { principal, .. }) => {
            let named = context.user_info.effective_user.as_deref().map(str::parse::<Principal>);
            let named =
                named.transpose().map_err(|error| ExceptionClass::ACCESS_CONTROL.with(error))?;
            let proxied_user = named.filter(|named| *named != principal);
            Ok(Identity::Kerberos { principal, proxied_user })
        }
        // A token names its own user, whatever the context says.
        Some(identity) => Ok(identity),
        None => Ok(Identity::Simple {
            user: short_name(context.user_info.effective_user())?,
            real_user: context.user_info.real_user.as_deref().map(short_name).transpose()?,
        }),
    }
}

/// Returns `alice` for `alice/host@REALM`, as Hadoop does without Kerberos.
fn short_name(principal: &str) -> Result<String, Exception> {
    let name = principal.split(['/', '@']).next().unwrap_or_default();
    is_plain_user_name(name).then(|| name.to_owned()).ok_or_else(|| {
        ExceptionClass::ACCESS_CONTROL.with(format_args!(
            "A user name has 1 to {MAX_USER_NAME_BYTES} bytes, no control characters, and does \
             not begin with - or ."
        ))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::rpc::frame::FrameWriter;

    fn frame_of(call_id: i32, body: &[u8]) -> Vec<u8> {
        let mut message = sasl_message(SaslState::INITIATE, Some(body.to_vec()));
        message.auths.push(SaslAuth {
            method: Some(["TOKEN", "SIMPLE"][body.len() % 2].into()),
            mechanism: Some(String::new()),
            ..Default::default()
        });
        FrameWriter::starting_with(&frame::request_header(call_id, &[], 0)).and(&message).finish()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_order_of_frames_whole_or_damaged_gets_past_the_token_check(
            frames in prop::collection::vec((prop::sample::select(&[-33, -4, -3, -1, 0]), any::<Vec<u8>>()), 0..6),
            damage in prop::option::of(any::<(prop::sample::Index, u8)>()),
            chunk in 1..64usize,
        ) {
            let mut bytes = b"hrpc\x09\0\xdf".to_vec();
            bytes.extend(frames.iter().flat_map(|(call_id, body)| frame_of(*call_id, body)));
            if let Some((place, byte)) = damage {
                *place.get_mut(&mut bytes) = byte;
            }
            let authentication = Arc::new(Authentication::tokens(Default::default()));
            let mut session = ServerSession::new(authentication, [127, 0, 0, 1].into());
            'connection: for chunk in bytes.chunks(chunk) {
                session.input().extend_from_slice(chunk);
                loop {
                    match session.advance(|_| Ok(((), [7; 20]))) {
                        Ok(ServerEvent::Send(_)) => {}
                        Ok(ServerEvent::NeedsInput) => break,
                        Ok(ServerEvent::Authenticated(_)) => prop_assert!(false, "authenticated"),
                        Err(_) => break 'connection,
                    }
                }
            }
        }
    }
}
