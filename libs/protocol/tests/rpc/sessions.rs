//! A client session against a server session, with no sockets between them.

use std::sync::Arc;

use spinnery_protocol::rpc::{
    Authentication, ClientEvent, ClientSession, Identity, Login, Mechanism, ServerEvent,
    ServerSession,
};
use spinnery_protocol::security::{AmRmToken, MasterKey};
use spinnery_protocol::{Call, wire};
use spinnery_security::sasl::{Protection, Protections};

use super::{ATTEMPT, MAX_FRAME_BYTES};

const QUEUE: &str = "a-recognizable-queue";

struct Pair {
    client: ClientSession,
    server: ServerSession<()>,
    identity: Identity<()>,
}

fn key() -> MasterKey {
    MasterKey::new(1, b"secret")
}

fn token_login(protection: Protection) -> Login {
    Login::Token(AmRmToken { attempt: ATTEMPT }.sign(&key()), Protections::only(protection))
}

/// Runs the handshake with a port that takes tokens and simple authentication.
fn connect(login: Login, protections: Protections) -> Result<Pair, String> {
    let mechanisms = vec![Mechanism::Token, Mechanism::Simple];
    let authentication = Arc::new(Authentication { mechanisms, protections });
    let mut server = ServerSession::new(authentication, [127, 0, 0, 1].into());
    let mut client = ClientSession::new(login, wire::GetQueueInfoRequest::PROTOCOL, "localhost");
    loop {
        if let ClientEvent::Send(bytes) = client.advance().map_err(|error| error.to_string())? {
            server.input().extend_from_slice(&bytes);
        }
        let event = server.advance(|identifier| Ok(((), key().password(identifier))));
        match event.map_err(|fatal| fatal.reason)? {
            ServerEvent::Send(bytes) => client.input().extend_from_slice(&bytes),
            ServerEvent::NeedsInput => panic!("both sides wait"),
            ServerEvent::Authenticated(peer) => {
                return Ok(Pair { client, server, identity: peer.identity });
            }
        }
    }
}

fn protected(protection: Protection) -> Pair {
    connect(token_login(protection), Protections::only(protection)).unwrap()
}

fn call(client: &mut ClientSession) -> Vec<u8> {
    let request =
        wire::GetQueueInfoRequest { queue_name: Some(QUEUE.into()), ..Default::default() };
    let identity = client.next_identity();
    client.encode_call(&request, identity).unwrap()
}

#[test]
fn one_port_takes_each_of_its_mechanisms() {
    let user = connect(Login::User("alice".into()), Protections::default()).unwrap();
    assert_eq!(user.identity, Identity::Simple { user: "alice".into(), real_user: None });
    assert_eq!(protected(Protection::Authentication).identity, Identity::Token(()));
}

#[test]
fn calls_and_responses_pass_under_each_protection_and_only_privacy_hides_them() {
    for protection in Protection::ALL {
        let Pair { mut client, mut server, .. } = protected(protection);
        for call_id in 0..3 {
            let bytes = call(&mut client);
            let is_readable = bytes.windows(QUEUE.len()).any(|part| part == QUEUE.as_bytes());
            assert_eq!(is_readable, protection != Protection::Privacy);
            for byte in bytes {
                assert!(matches!(server.next_call(MAX_FRAME_BYTES), Ok(None)));
                server.input().extend_from_slice(&[byte]);
            }
            let mut call = server.next_call(MAX_FRAME_BYTES).ok().flatten().unwrap();
            let request: wire::GetQueueInfoRequest = call.request.read().unwrap();
            let response = server.encode(call.reply_to.success(&request)).unwrap();
            client.input().extend_from_slice(&response);
            assert_eq!(client.next_response(call_id).unwrap(), Some(request));
        }
    }
}

#[test]
fn a_replayed_changed_or_unwrapped_frame_is_unauthorized() {
    for protection in [Protection::Integrity, Protection::Privacy] {
        let is_refused = |tamper: fn(Vec<u8>) -> Vec<u8>| {
            let Pair { mut client, mut server, .. } = protected(protection);
            server.input().extend_from_slice(&tamper(call(&mut client)));
            let outcome = server.next_call(MAX_FRAME_BYTES).and(server.next_call(MAX_FRAME_BYTES));
            outcome.is_err_and(|fatal| fatal.is_unauthorized)
        };
        assert!(!is_refused(|bytes| bytes));
        assert!(is_refused(|bytes| bytes.repeat(2)));
        assert!(is_refused(|_| call(&mut protected(Protection::Authentication).client)));
        assert!(is_refused(|mut bytes| {
            bytes[60] ^= 1;
            bytes
        }));
    }
}

#[test]
fn a_client_that_wants_a_weaker_protection_cannot_connect() {
    let refusal =
        connect(token_login(Protection::Integrity), Protections::only(Protection::Privacy));
    assert!(refusal.err().unwrap().contains("the server offers privacy"));
}
