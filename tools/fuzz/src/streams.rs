//! Targets for an RPC connection: its handshake and calls, and the DIGEST-MD5 exchange.

use std::sync::Arc;

use protobuf::Message;
use spinnery_protocol::rpc::{Authentication, ServerEvent, ServerSession};
use spinnery_protocol::security::{AmRmToken, Password};
use spinnery_protocol::wire::rpc_request_header::RpcKind;
use spinnery_protocol::wire::rpc_sasl::SaslState;
use spinnery_protocol::{enumeration, field, wire};
use spinnery_security::sasl::digest::{DigestClient, DigestServer};
use spinnery_security::sasl::{ClientMechanism, Protection, Protections, SaslError};

const PASSWORD: Password = [7; 20];
/// Stands for the server's nonce, which no fuzzer could guess.
const NONCE: &str = "NONCE";

/// Feeds the input to a port that requires a token, and to one that does not.
pub fn frames(input: &[u8]) -> bool {
    let tokens = Authentication::tokens(every_protection());
    assert!(!reaches_a_call(tokens, input), "a call got past the token check");
    reaches_a_call(Authentication::simple(), input)
}

fn reaches_a_call(authentication: Authentication, input: &[u8]) -> bool {
    let mut session = ServerSession::new(Arc::new(authentication), [127, 0, 0, 1].into());
    session.input().extend_from_slice(input);
    loop {
        match session.advance(|identifier| AmRmToken::parse(identifier).map(|_| ((), PASSWORD))) {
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

fn every_protection() -> Protections {
    Protections::new(Protection::ALL).expect("the list is not empty")
}

fn respond_to(challenge: &[u8]) -> Result<Vec<u8>, SaslError> {
    DigestClient::for_token("/default".into(), b"identifier", &PASSWORD, every_protection())
        .respond(challenge)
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
