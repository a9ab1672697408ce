//! The bytes of a connection up to its calls, and the SASL exchange within them.

use bytes::BytesMut;
use protobuf::Message;
use spinnery_protocol::rpc::{Event, Router, Service, Session, next_call};
use spinnery_protocol::security::digest::{Answer, Challenge};
use spinnery_protocol::security::{AmRmToken, Password};
use spinnery_protocol::wire::rpc_request_header::RpcKind;
use spinnery_protocol::wire::rpc_sasl::SaslState;
use spinnery_protocol::{Exception, enumeration, field, wire};

const PASSWORD: Password = [7; 20];
/// Stands for the server's nonce, which no fuzzer could guess.
const NONCE: &str = "NONCE";

struct Port<const NEEDS_TOKEN: bool>;

impl<const NEEDS_TOKEN: bool> Service for Port<NEEDS_TOKEN> {
    type Caller = ();
    const NEEDS_TOKEN: bool = NEEDS_TOKEN;

    fn routes() -> Router<Self> {
        Router::default()
    }

    fn admit_token(&self, identifier: &[u8]) -> Result<((), Password), Exception> {
        AmRmToken::parse(identifier).map(|_| ((), PASSWORD))
    }
}

pub fn frames(input: &[u8]) -> bool {
    assert!(!reaches_a_call(&Port::<true>, input), "a call got past the token check");
    reaches_a_call(&Port::<false>, input)
}

fn reaches_a_call(port: &impl Service<Caller = ()>, input: &[u8]) -> bool {
    let mut session = Session::new([127, 0, 0, 1].into());
    let mut received = BytesMut::from(input);
    loop {
        match session.advance(port, &mut received) {
            Ok(Some(Event::Send(_) | Event::Nothing)) => {}
            Ok(Some(Event::User(_) | Event::TokenHolder(()))) => break,
            Ok(None) | Err(_) => return false,
        }
    }
    let mut has_call = false;
    while let Ok(Some(mut call)) = next_call(&mut received, 1 << 20) {
        has_call |= !call.request.has_more_parts_than(16)
            && call.request.read::<wire::SubmitApplicationRequest>().is_ok();
    }
    has_call
}

fn delimited(message: &impl Message) -> Vec<u8> {
    message.write_length_delimited_to_bytes().expect("the sample is whole")
}

fn frame(call_id: i32, body: &[u8]) -> Vec<u8> {
    let header = delimited(&wire::RpcRequestHeader {
        rpc_kind: enumeration(RpcKind::PROTOCOL_BUFFER),
        call_id: Some(call_id),
        client_id: Some(vec![1; 16]),
        ..Default::default()
    });
    [&((header.len() + body.len()) as u32).to_be_bytes(), &header[..], body].concat()
}

pub fn frame_samples() -> Vec<Vec<u8>> {
    let user = wire::ipc_connection_context::UserInformation {
        effective_user: Some("alice/host@REALM".into()),
        real_user: Some("oozie".into()),
        ..Default::default()
    };
    let context =
        delimited(&wire::IpcConnectionContext { user_info: field(user), ..Default::default() });
    let method = delimited(&wire::RequestHeader {
        method_name: Some("submitApplication".into()),
        declaring_class_protocol_name: Some("client".into()),
        client_protocol_version: Some(1),
        ..Default::default()
    });
    let call = frame(0, &[method, delimited(&wire::SubmitApplicationRequest::new())].concat());
    let rest = [frame(-3, &context), frame(-4, &[]), call].concat();
    let step = wire::RpcSasl { state: enumeration(SaslState::NEGOTIATE), ..Default::default() };
    vec![
        [b"hrpc\x09\0\0", &rest[..]].concat(),
        [b"hrpc\x09\0\xdf", &frame(-33, &delimited(&step))[..], &rest].concat(),
    ]
}

/// The input as a challenge to our client, and as a response to our server.
pub fn sasl(input: &[u8]) -> bool {
    let is_challenge = Answer::to(input, "/default", b"identifier", &PASSWORD).is_ok();
    let challenge = Challenge::random();
    let offer = String::from_utf8_lossy(&challenge.to_bytes()).into_owned();
    let nonce = offer.split('"').nth(3).expect("the nonce comes second");
    let response = str::from_utf8(input).map(|text| text.replace(NONCE, nonce).into_bytes());
    let verdict = challenge.verify(response.as_deref().unwrap_or(input), |_| Ok(((), PASSWORD)));
    assert!(verdict.is_err(), "a response to another challenge was accepted");
    is_challenge
}

pub fn sasl_samples() -> Vec<Vec<u8>> {
    let challenge = format!(r#"realm="default",nonce="{NONCE}",qop="auth",charset=utf-8"#);
    let answer = Answer::to(challenge.as_bytes(), "/default", b"identifier", &PASSWORD);
    vec![answer.expect("the sample is whole").response, challenge.into()]
}
