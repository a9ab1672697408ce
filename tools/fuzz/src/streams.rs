//! Targets for an RPC connection: its handshake and calls, and the DIGEST-MD5 exchange.

use std::sync::Arc;

use protobuf::Message;
use spinnery_protocol::rpc::{Authentication, ServerEvent, ServerSession};
use spinnery_protocol::security::{AmRmToken, Password};
use spinnery_protocol::wire::rpc_request_header::RpcKind;
use spinnery_protocol::wire::rpc_sasl::SaslState;
use spinnery_protocol::{Exception, enumeration, field, wire};
use spinnery_security::sasl::digest::{DigestClient, DigestServer};
use spinnery_security::sasl::{ClientMechanism, Protection, Protections, SaslError};

pub const PASSWORD: Password = [7; 20];
/// Stands for the server's nonce, which no fuzzer could guess.
const NONCE: &str = "NONCE";

/// Feeds the input to a port that requires a token, and to one that does not.
pub fn frames(input: &[u8]) -> bool {
    let tokens = Authentication::tokens(every_protection());
    let is_served = |authentication| {
        let session = ServerSession::new(Arc::new(authentication), [127, 0, 0, 1].into());
        reaches_a_call(session, input, |identifier| AmRmToken::parse(identifier).map(drop))
    };
    assert!(!is_served(tokens), "a call got past the token check");
    is_served(Authentication::simple())
}

/// Whether the input takes the session through the rest of its handshake, and to a valid call.
pub fn reaches_a_call(
    mut session: ServerSession<()>,
    input: &[u8],
    check_identifier: fn(&[u8]) -> Result<(), Exception>,
) -> bool {
    session.input().extend_from_slice(input);
    loop {
        match session.advance(|identifier| check_identifier(identifier).map(|()| ((), PASSWORD))) {
            Ok(ServerEvent::Send(_)) => {}
            Ok(ServerEvent::Authenticated(_)) => break,
            Ok(ServerEvent::NeedsInput) | Err(_) => return false,
        }
    }
    let mut has_call = false;
    while let Ok(Some(mut call)) = session.next_call(1 << 20) {
        has_call |= !call.request.has_more_parts_than(16)
            && call.request.read::<wire::SubmitApplicationRequest>().is_ok();
    }
    has_call
}

pub fn every_protection() -> Protections {
    Protections::new(Protection::ALL).expect("the list is not empty")
}

fn respond_to(challenge: &[u8]) -> Result<Vec<u8>, SaslError> {
    DigestClient::for_token("/default".into(), b"identifier", &PASSWORD, every_protection())
        .respond(challenge)
}

pub fn delimited(message: &impl Message) -> Vec<u8> {
    message.write_length_delimited_to_bytes().expect("the sample is whole")
}

pub fn frame(call_id: i32, body: &[u8]) -> Vec<u8> {
    let header = delimited(&wire::RpcRequestHeader {
        rpc_kind: enumeration(RpcKind::PROTOCOL_BUFFER),
        call_id: Some(call_id),
        client_id: Some(vec![1; 16]),
        ..Default::default()
    });
    [&((header.len() + body.len()) as u32).to_be_bytes(), &header[..], body].concat()
}

/// The frames that follow SASL: the connection context, a ping and a call.
pub fn context_and_call() -> Vec<u8> {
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
    [frame(-3, &context), frame(-4, &[]), call].concat()
}

pub fn frame_samples() -> Vec<Vec<u8>> {
    let rest = context_and_call();
    let step = wire::RpcSasl { state: enumeration(SaslState::NEGOTIATE), ..Default::default() };
    vec![
        [b"hrpc\x09\0\0", &rest[..]].concat(),
        [b"hrpc\x09\0\xdf", &frame(-33, &delimited(&step))[..], &rest].concat(),
    ]
}

/// The input as a challenge to our client, and as a response to our server.
pub fn sasl(input: &[u8]) -> bool {
    let is_challenge = respond_to(input).is_ok();
    let server = DigestServer::new(every_protection());
    let challenge = String::from_utf8_lossy(&server.challenge()).into_owned();
    let nonce = challenge.split('"').nth(3).expect("the nonce comes second");
    let response = str::from_utf8(input).map(|text| text.replace(NONCE, nonce).into_bytes());
    let look_up = |_: &[u8]| Ok::<_, SaslError>(((), PASSWORD));
    let outcome = server.verify(response.as_deref().unwrap_or(input), look_up);
    assert!(outcome.is_err(), "a response to another challenge was accepted");
    is_challenge
}

pub fn sasl_samples() -> Vec<Vec<u8>> {
    let samples = ["auth", "auth-conf"].into_iter().flat_map(|qop| {
        let challenge = format!(r#"realm="default",nonce="{NONCE}",qop="{qop}",cipher="3des""#);
        [respond_to(challenge.as_bytes()).expect("the sample is whole"), challenge.into()]
    });
    samples.collect()
}
