//! The server's half of one connection, from the preamble to the calls. No sockets here.

use std::net::IpAddr;

use bytes::{Buf, BytesMut};
use protobuf::Message;

use super::frame::{self, Frame, FrameWriter};
use super::router::{ClaimedUser, Service};
use crate::security::digest::{self, Challenge};
use crate::wire::rpc_request_header::RpcKind;
use crate::wire::rpc_response_header::{RpcErrorCode, RpcStatus};
use crate::wire::rpc_sasl::{SaslAuth, SaslState};
use crate::{Exception, ExceptionClass, enumeration, wire};

/// Until a peer has said who it is, it cannot make the server hold more than this.
const MAX_HANDSHAKE_FRAME_BYTES: usize = 64 * 1024;
const MAX_USER_NAME_BYTES: usize = 256;

const OUT_OF_ORDER: &str = "A frame is out of order, or not protobuf";

const HTTP_METHODS: [&[u8]; 6] = [b"GET ", b"HEAD", b"POST", b"PUT ", b"DELE", b"OPTI"];
const HTTP_REFUSAL: &str = "HTTP/1.1 404 Not Found\r\n\
    Content-Type: text/plain\r\nConnection: close\r\n\r\n\
    This is a Hadoop IPC port, which does not speak HTTP. Use the daemon's web address.\r\n";

/// A login. What follows it is read by [`next_call`].
pub struct Session<Caller> {
    stage: Stage<Caller>,
    peer: IpAddr,
}

enum Stage<Caller> {
    Preamble,
    Negotiation,
    Response(Challenge),
    /// Holds the caller if a token has proved who it is.
    Context(Option<Caller>),
    Over,
}

pub enum Event<Caller> {
    Send(Vec<u8>),
    TokenHolder(Caller),
    User(ClaimedUser),
    /// The preamble, which needs no answer.
    Nothing,
}

pub struct IncomingCall {
    pub method: wire::RequestHeader,
    pub request: Frame,
    pub reply_to: ReplyTo,
}

/// Why a connection ends, and the last bytes that its peer gets.
pub struct Fatal {
    pub reason: String,
    pub farewell: Vec<u8>,
}

impl<Caller> Session<Caller> {
    pub fn new(peer: IpAddr) -> Self {
        Session { stage: Stage::Preamble, peer }
    }

    /// Consumes the next whole unit of `received`, if there is one.
    pub fn advance<S: Service<Caller = Caller>>(
        &mut self,
        service: &S,
        received: &mut BytesMut,
    ) -> Result<Option<Event<Caller>>, Fatal> {
        if let Stage::Preamble = self.stage {
            return self.read_preamble(received, S::NEEDS_TOKEN);
        }
        let Some((header, mut frame)) = next_frame(received, MAX_HANDSHAKE_FRAME_BYTES)? else {
            return Ok(None);
        };
        let reply_to = ReplyTo::from(header);
        let whole = ReplyTo::whole_connection;
        let event = match (std::mem::replace(&mut self.stage, Stage::Over), reply_to.call_id) {
            (Stage::Negotiation, frame::SASL_ID) => self.negotiate(&reply_to, S::NEEDS_TOKEN),
            (Stage::Response(challenge), frame::SASL_ID) => {
                let step: wire::RpcSasl = reply_to.read(&mut frame)?;
                let (caller, proof) = challenge
                    .verify(step.token(), |identifier| service.admit_token(identifier))
                    .map_err(|refusal| reply_to.unauthorized(refusal))?;
                self.stage = Stage::Context(Some(caller));
                Event::Send(reply_to.success(&sasl_step(SaslState::SUCCESS, Some(proof))))
            }
            (Stage::Context(Some(caller)), frame::CONTEXT_ID) => Event::TokenHolder(caller),
            (Stage::Context(None), frame::CONTEXT_ID) => {
                let user = self.claimed_user(&reply_to.read(&mut frame)?);
                Event::User(user.map_err(|refusal| whole().unauthorized(refusal))?)
            }
            _ => return Err(reply_to.malformed(OUT_OF_ORDER)),
        };
        Ok(Some(event))
    }

    fn read_preamble(
        &mut self,
        received: &mut BytesMut,
        needs_token: bool,
    ) -> Result<Option<Event<Caller>>, Fatal> {
        let Some(&[ref magic @ .., version, _service_class, sasl]) =
            received.first_chunk::<{ frame::PREAMBLE_BYTES }>()
        else {
            return Ok(None);
        };
        if HTTP_METHODS.contains(&&magic[..]) {
            return Err(Fatal {
                reason: "HTTP on an RPC port".into(),
                farewell: HTTP_REFUSAL.into(),
            });
        }
        let whole = ReplyTo::whole_connection();
        if magic != frame::MAGIC || version != frame::VERSION {
            let mismatch = ExceptionClass::VERSION_MISMATCH.with(format_args!(
                "Server IPC version {} cannot communicate with client version {version}",
                frame::VERSION
            ));
            return Err(whole.fatal(RpcErrorCode::FATAL_VERSION_MISMATCH, mismatch));
        }
        self.stage = match sasl {
            frame::SASL => Stage::Negotiation,
            frame::NO_SASL if needs_token => {
                let refusal = "SIMPLE authentication is not enabled.  Available:[TOKEN]";
                return Err(whole.unauthorized(ExceptionClass::ACCESS_CONTROL.with(refusal)));
            }
            frame::NO_SASL => Stage::Context(None),
            _ => return Err(whole.unauthorized(ExceptionClass::IPC.with("Unknown auth protocol"))),
        };
        received.advance(frame::PREAMBLE_BYTES);
        Ok(Some(Event::Nothing))
    }

    fn negotiate(&mut self, reply_to: &ReplyTo, needs_token: bool) -> Event<Caller> {
        if !needs_token {
            // A process that holds any token at all opens with SASL. Success at once sends it
            // back to naming its user.
            self.stage = Stage::Context(None);
            return Event::Send(reply_to.success(&sasl_step(SaslState::SUCCESS, None)));
        }
        let challenge = Challenge::random();
        let mut step = sasl_step(SaslState::NEGOTIATE, None);
        step.auths.push(SaslAuth {
            method: Some("TOKEN".into()),
            mechanism: Some(digest::MECHANISM.into()),
            protocol: Some(String::new()),
            server_id: Some(digest::REALM.into()),
            challenge: Some(challenge.to_bytes()),
            ..Default::default()
        });
        self.stage = Stage::Response(challenge);
        Event::Send(reply_to.success(&step))
    }

    fn claimed_user(&self, context: &wire::IpcConnectionContext) -> Result<ClaimedUser, Exception> {
        let proxy = context.user_info.real_user.as_deref();
        Ok(ClaimedUser {
            name: short_name(context.user_info.effective_user())?,
            proxy: proxy.map(short_name).transpose()?,
            address: self.peer,
        })
    }
}

/// Consumes the next call of one who has logged in, if all of it is there.
pub fn next_call(received: &mut BytesMut, limit: usize) -> Result<Option<IncomingCall>, Fatal> {
    let Some((header, mut request)) = next_frame(received, limit)? else { return Ok(None) };
    let is_protobuf = header.rpc_kind == enumeration(RpcKind::PROTOCOL_BUFFER);
    let reply_to = ReplyTo::from(header);
    if reply_to.call_id < 0 || !is_protobuf {
        return Err(reply_to.malformed(OUT_OF_ORDER));
    }
    Ok(Some(IncomingCall { method: reply_to.read(&mut request)?, request, reply_to }))
}

/// Passes over pings.
fn next_frame(
    received: &mut BytesMut,
    limit: usize,
) -> Result<Option<(wire::RpcRequestHeader, Frame)>, Fatal> {
    let whole = ReplyTo::whole_connection;
    while let Some(mut frame) = Frame::take(received, limit).map_err(|it| whole().malformed(it))? {
        let header: wire::RpcRequestHeader = whole().read(&mut frame)?;
        if header.call_id() != frame::PING_ID {
            return Ok(Some((header, frame)));
        }
    }
    Ok(None)
}

/// `alice` of `alice/host@REALM`, as Hadoop has it without Kerberos. The name goes on into paths,
/// logs and commands, so it has to be a plain one.
fn short_name(principal: &str) -> Result<String, Exception> {
    let name = principal.split(['/', '@']).next().unwrap_or_default();
    let is_plain = (1..=MAX_USER_NAME_BYTES).contains(&name.len())
        && !name.contains(char::is_control)
        && !name.starts_with(['-', '.']);
    is_plain.then(|| name.to_owned()).ok_or_else(|| {
        ExceptionClass::ACCESS_CONTROL.with(format_args!(
            "A user name has 1 to {MAX_USER_NAME_BYTES} bytes, no control characters, and does \
             not begin with - or ."
        ))
    })
}

pub fn sasl_step(state: SaslState, token: Option<Vec<u8>>) -> wire::RpcSasl {
    wire::RpcSasl { state: enumeration(state), token, ..Default::default() }
}

/// What a reply must echo of its call.
#[derive(Clone)]
pub struct ReplyTo {
    call_id: i32,
    client_id: Vec<u8>,
    retry_count: i32,
}

impl From<wire::RpcRequestHeader> for ReplyTo {
    fn from(mut header: wire::RpcRequestHeader) -> Self {
        let client_id = header.take_client_id();
        ReplyTo { call_id: header.call_id(), client_id, retry_count: header.retry_count() }
    }
}

impl ReplyTo {
    pub fn whole_connection() -> Self {
        ReplyTo { call_id: frame::WHOLE_CONNECTION_ID, client_id: Vec::new(), retry_count: -1 }
    }

    pub fn success(&self, reply: &impl Message) -> Vec<u8> {
        FrameWriter::starting_with(&self.header(RpcStatus::SUCCESS)).and(reply).finish()
    }

    pub fn error(&self, cause: RpcErrorCode, exception: Exception) -> Vec<u8> {
        self.failure(RpcStatus::ERROR, cause, exception)
    }

    pub fn unauthorized(&self, exception: Exception) -> Fatal {
        self.fatal(RpcErrorCode::FATAL_UNAUTHORIZED, exception)
    }

    pub fn too_busy(&self, exception: Exception) -> Fatal {
        self.fatal(RpcErrorCode::ERROR_RPC_SERVER, exception)
    }

    fn malformed(&self, what: impl std::fmt::Display) -> Fatal {
        self.fatal(RpcErrorCode::FATAL_INVALID_RPC_HEADER, ExceptionClass::RPC_SERVER.with(what))
    }

    fn read<M: Message>(&self, frame: &mut Frame) -> Result<M, Fatal> {
        frame.read().map_err(|_| {
            let unreadable =
                ExceptionClass::RPC_SERVER.with(format_args!("Error decoding the {}", M::NAME));
            self.fatal(RpcErrorCode::FATAL_DESERIALIZING_REQUEST, unreadable)
        })
    }

    fn fatal(&self, cause: RpcErrorCode, exception: Exception) -> Fatal {
        let reason = exception.message.clone();
        Fatal { reason, farewell: self.failure(RpcStatus::FATAL, cause, exception) }
    }

    fn failure(&self, status: RpcStatus, cause: RpcErrorCode, exception: Exception) -> Vec<u8> {
        let header = wire::RpcResponseHeader {
            exception_class_name: Some(exception.class.name().to_owned()),
            error_msg: Some(exception.message),
            error_detail: enumeration(cause),
            ..self.header(status)
        };
        FrameWriter::starting_with(&header).finish()
    }

    fn header(&self, status: RpcStatus) -> wire::RpcResponseHeader {
        wire::RpcResponseHeader {
            call_id: Some(self.call_id.cast_unsigned()),
            status: enumeration(status),
            server_ipc_version_num: Some(frame::VERSION.into()),
            client_id: Some(self.client_id.clone()),
            retry_count: Some(self.retry_count),
            ..Default::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::rpc::Router;
    use crate::security::Password;

    struct Guarded;

    impl Service for Guarded {
        type Caller = ();
        const NEEDS_TOKEN: bool = true;

        fn routes() -> Router<Self> {
            Router::default()
        }

        fn admit_token(&self, _: &[u8]) -> Result<((), Password), Exception> {
            Ok(((), [7; 20]))
        }
    }

    fn frame_of(call_id: i32, body: &[u8]) -> Vec<u8> {
        let header = wire::RpcRequestHeader {
            rpc_kind: enumeration(RpcKind::PROTOCOL_BUFFER),
            call_id: Some(call_id),
            client_id: Some(Vec::new()),
            ..Default::default()
        };
        FrameWriter::starting_with(&header)
            .and(&sasl_step(SaslState::INITIATE, Some(body.to_vec())))
            .finish()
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
            let mut session = Session::new([127, 0, 0, 1].into());
            let mut received = BytesMut::new();
            'connection: for chunk in bytes.chunks(chunk) {
                received.extend_from_slice(chunk);
                while let Some(event) = session.advance(&Guarded, &mut received).transpose() {
                    let Ok(event) = event else { break 'connection };
                    prop_assert!(matches!(event, Event::Send(_) | Event::Nothing));
                }
            }
        }
    }
}
