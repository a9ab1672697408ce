//! The fuzz targets `wrapped` and `replies`: what a server reads under a security layer, and what a
//! client reads from a server.

use std::sync::Arc;

use protobuf::CodedInputStream;
use spinnery_protocol::rpc::{
    Authentication, ClientEvent, ClientSession, Login, ServerEvent, ServerSession,
};
use spinnery_protocol::wire::rpc_response_header::RpcStatus;
use spinnery_protocol::wire::rpc_sasl::SaslState;
use spinnery_protocol::{enumeration, wire};
use spinnery_security::sasl::digest::DigestClient;
use spinnery_security::sasl::{ClientMechanism, Protection, Protections, SecurityLayer};

use crate::streams::{
    PASSWORD, context_and_call, delimited, every_protection, frame, reaches_a_call,
};

const SASL_CALL_ID: i32 = -33;
const IDENTIFIER: &[u8] = b"identifier";

/// The first byte picks the protection and the size of the wrapped pieces. The rest is a stream
/// of frames, which must get through only if the client's layer has wrapped it.
pub fn wrapped(input: &[u8]) -> bool {
    let Some((&choice, stream)) = input.split_first() else { return false };
    let protection = if choice & 1 == 0 { Protection::Privacy } else { Protection::Integrity };
    let piece_bytes = 1 + usize::from(choice >> 1) * 8;

    for forged in [stream.to_vec(), sasl_frame(SaslState::WRAP, stream.to_vec(), Vec::new())] {
        let (session, _) = authenticate(protection);
        assert!(!reaches_a_call(session, &forged, accept), "a call got past the security layer");
    }
    let (session, mut layer) = authenticate(protection);
    let wrap = |piece| {
        let token = layer.wrap(piece).expect("any bytes can be wrapped");
        sasl_frame(SaslState::WRAP, token, Vec::new())
    };
    reaches_a_call(session, &Vec::from_iter(stream.chunks(piece_bytes).flat_map(wrap)), accept)
}

pub fn wrapped_samples() -> Vec<Vec<u8>> {
    [0, 1, 254, 255].map(|choice| [vec![choice], context_and_call()].concat()).into()
}

fn accept(_: &[u8]) -> Result<(), spinnery_protocol::Exception> {
    Ok(())
}

fn new_server(protections: Protections) -> ServerSession<()> {
    let authentication = Arc::new(Authentication::tokens(protections));
    let mut session = ServerSession::new(authentication, [127, 0, 0, 1].into());
    session.input().extend_from_slice(b"hrpc\x09\0\xdf");
    session
}

/// A server that has accepted a token, and the client's side of their security layer.
fn authenticate(protection: Protection) -> (ServerSession<()>, Box<dyn SecurityLayer>) {
    let protections = Protections::only(protection);
    let mut session = new_server(protections);
    let negotiate = sasl_frame(SaslState::NEGOTIATE, Vec::new(), Vec::new());
    let offers = sasl_message(&exchange(&mut session, &negotiate)).auths;
    let client = DigestClient::for_token("/default".into(), IDENTIFIER, &PASSWORD, protections);
    let mut client = Box::new(client);
    let response = client.respond(offers[0].challenge()).expect("the challenge is valid");
    let success = exchange(&mut session, &sasl_frame(SaslState::INITIATE, response, offers));
    let layer = client.finish(sasl_message(&success).token()).expect("the server is genuine");
    (session, layer.expect("the protection has a layer"))
}

fn exchange(session: &mut ServerSession<()>, request: &[u8]) -> Vec<u8> {
    session.input().extend_from_slice(request);
    match session.advance(|_| Ok(((), PASSWORD))) {
        Ok(ServerEvent::Send(reply)) => reply,
        _ => panic!("the server did not answer"),
    }
}

fn sasl_frame(state: SaslState, token: Vec<u8>, auths: Vec<wire::rpc_sasl::SaslAuth>) -> Vec<u8> {
    let state = enumeration(state);
    let message = wire::RpcSasl { state, token: Some(token), auths, ..Default::default() };
    frame(SASL_CALL_ID, &delimited(&message))
}

fn sasl_message(reply: &[u8]) -> wire::RpcSasl {
    let mut parts = CodedInputStream::from_bytes(&reply[size_of::<u32>()..]);
    parts.read_message::<wire::RpcResponseHeader>().expect("the reply has a header");
    parts.read_message().expect("the reply has a message")
}

/// The input as a server's bytes, to a client with a token and to one that has made a call. It is
/// accepted if the first answers a challenge, or the second reads a response.
pub fn replies(input: &[u8]) -> bool {
    let token = wire::Token { password: Some(PASSWORD.into()), ..Default::default() };
    let mut with_token = ClientSession::new(Login::Token(token, every_protection()), "p", "host");
    with_token.input().extend_from_slice(input);
    let mut messages_sent = 0;
    while let Ok(ClientEvent::Send(_)) = with_token.advance() {
        messages_sent += 1;
    }
    assert!(!with_token.is_usable(), "a server was believed without the token's password");

    let mut simple = ClientSession::new(Login::User("alice".into()), "p", "host");
    simple.advance().expect("simple authentication cannot fail");
    simple.input().extend_from_slice(input);
    let response = simple.next_response::<wire::GetApplicationsResponse>(0);
    messages_sent > 1 || matches!(response, Ok(Some(_)))
}

pub fn reply_samples() -> Vec<Vec<u8>> {
    let negotiate = sasl_frame(SaslState::NEGOTIATE, Vec::new(), Vec::new());
    let offers = exchange(&mut new_server(every_protection()), &negotiate);
    let header = wire::RpcResponseHeader {
        call_id: Some(0),
        status: enumeration(RpcStatus::SUCCESS),
        ..Default::default()
    };
    let response = [delimited(&header), delimited(&wire::GetApplicationsResponse::new())].concat();
    vec![offers, [&(response.len() as u32).to_be_bytes(), &response[..]].concat()]
}
