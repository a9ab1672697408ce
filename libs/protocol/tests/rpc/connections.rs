//! What a peer can do to a connection that our own client never does.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use protobuf::{CodedInputStream, Message};
use spinnery_protocol::rpc::{Peer, Router, Service};
use spinnery_protocol::wire::rpc_request_header::RpcKind;
use spinnery_protocol::{Call, Exception, enumeration, field, wire};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::{serve, user_of, who_am_i};

/// Waits or answers at length if the queue's name says so, and counts the calls that ran to their
/// end.
#[derive(Clone, Default)]
struct Scripted(watch::Sender<usize>);

impl Scripted {
    async fn answer(
        self: Arc<Self>,
        user: String,
        request: wire::GetQueueInfoRequest,
    ) -> Result<wire::GetQueueInfoResponse, Exception> {
        assert_ne!(user, "faulty");
        let mut name = request.queue_name().to_owned();
        match request.queue_name() {
            "wait" => sleep(Duration::from_millis(20)).await,
            "large" => name = "x".repeat(16 << 20),
            _ => {}
        }
        self.0.send_modify(|count| *count += 1);
        let report = wire::QueueInfo { queue_name: Some(name), ..Default::default() };
        Ok(wire::GetQueueInfoResponse { queue_info: field(report), ..Default::default() })
    }
}

impl Service for Scripted {
    type Caller = String;
    type Token = Infallible;

    fn routes() -> Router<Self> {
        Router::default().route(Self::answer)
    }

    async fn admit(&self, peer: Peer<Infallible>) -> Result<String, Exception> {
        Ok(user_of(peer))
    }
}

fn delimited(message: &impl Message) -> Vec<u8> {
    message.write_length_delimited_to_bytes().unwrap()
}

fn frame(call_id: i32, body: &[u8]) -> Vec<u8> {
    let header = delimited(&wire::RpcRequestHeader {
        rpc_kind: enumeration(RpcKind::PROTOCOL_BUFFER),
        call_id: Some(call_id),
        client_id: Some(vec![0; 16]),
        ..Default::default()
    });
    [&((header.len() + body.len()) as u32).to_be_bytes()[..], &header, body].concat()
}

fn call(call_id: i32, instruction: &str) -> Vec<u8> {
    let method = wire::RequestHeader {
        method_name: Some(wire::GetQueueInfoRequest::METHOD.into()),
        declaring_class_protocol_name: Some(wire::GetQueueInfoRequest::PROTOCOL.into()),
        client_protocol_version: Some(1),
        ..Default::default()
    };
    let request =
        wire::GetQueueInfoRequest { queue_name: Some(instruction.into()), ..Default::default() };
    frame(call_id, &[delimited(&method), delimited(&request)].concat())
}

async fn authenticated(address: SocketAddr) -> TcpStream {
    let user = wire::ipc_connection_context::UserInformation {
        effective_user: Some("u".into()),
        ..Default::default()
    };
    let context =
        delimited(&wire::IpcConnectionContext { user_info: field(user), ..Default::default() });
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_all(&[b"hrpc\x09\0\0", &frame(-3, &context)[..]].concat()).await.unwrap();
    socket
}

/// The call's id, and the queue's name.
async fn reply(socket: &mut (impl AsyncReadExt + Unpin)) -> (u32, String) {
    let mut bytes = vec![0; socket.read_u32().await.unwrap() as usize];
    socket.read_exact(&mut bytes).await.unwrap();
    let mut stream = CodedInputStream::from_bytes(&bytes);
    let header: wire::RpcResponseHeader = stream.read_message().unwrap();
    let reply: wire::GetQueueInfoResponse = stream.read_message().unwrap();
    (header.call_id(), reply.queue_info.queue_name().to_owned())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn calls_that_do_not_wait_for_replies_are_all_answered_however_they_are_cut() {
    let address = serve(Scripted::default()).await;
    let instruction =
        |id: usize| if id.is_multiple_of(3) { "wait".into() } else { "q".repeat(id % 200) };
    let exchange = async |cut: usize| {
        let (mut replies, mut calls) = authenticated(address).await.into_split();
        let sending = async {
            let bytes = Vec::from_iter((0..2000).flat_map(|id| call(id as i32, &instruction(id))));
            for piece in bytes.chunks(cut) {
                calls.write_all(piece).await.unwrap();
            }
        };
        let mut received = Vec::new();
        let receiving = async {
            while received.len() < 2000 {
                received.push(reply(&mut replies).await);
            }
        };
        tokio::join!(sending, receiving);
        received.sort();
        assert!(received.into_iter().eq((0..2000).map(|id| (id as u32, instruction(id)))));
    };
    futures_util::future::join_all([61, 1000, 32 * 1024, usize::MAX].map(&exchange)).await;
}

#[tokio::test]
async fn a_slow_reader_delays_nobody_and_gets_its_whole_response() {
    let service = Scripted::default();
    let address = serve(service.clone()).await;
    let mut slow = authenticated(address).await;
    slow.write_all(&[call(0, "large"), call(1, "next")].concat()).await.unwrap();
    service.0.subscribe().wait_for(|&count| count > 0).await.unwrap();
    who_am_i(address, "alice").await.unwrap();
    assert_eq!(reply(&mut slow).await.1.len(), 16 << 20);
    assert_eq!(reply(&mut slow).await, (1, "next".into()));
}

#[tokio::test]
async fn a_call_takes_effect_although_its_caller_has_gone() {
    let service = Scripted::default();
    let mut socket = authenticated(serve(service.clone()).await).await;
    socket.write_all(&call(0, "wait")).await.unwrap();
    socket.shutdown().await.unwrap();
    assert_eq!(socket.read(&mut [0]).await.unwrap(), 0);
    assert_eq!(*service.0.borrow(), 1);
}

#[tokio::test]
async fn a_panic_in_a_handler_closes_only_its_own_connection() {
    let address = serve(Scripted::default()).await;
    let mut other = authenticated(address).await;
    assert!(who_am_i(address, "faulty").await.unwrap_err().is_transient());
    other.write_all(&call(0, "still")).await.unwrap();
    assert_eq!(reply(&mut other).await, (0, "still".into()));
}

#[tokio::test]
async fn silent_connections_are_closed_at_their_timeouts() {
    let began = Instant::now();
    let address = serve(Scripted::default()).await;
    let unauthenticated = TcpStream::connect(address).await.unwrap();
    let mut stalled = authenticated(address).await;
    let mut idle = authenticated(address).await;
    for (socket, rest) in [(&mut stalled, &b"\0\0"[..]), (&mut idle, b"")] {
        socket.write_all(&[&call(0, "")[..], rest].concat()).await.unwrap();
        reply(socket).await;
    }

    tokio::time::pause();
    for (mut socket, limit) in [(unauthenticated, 60), (stalled, 60), (idle, 20 * 60)] {
        assert_eq!(socket.read(&mut [0]).await.unwrap(), 0);
        let seconds = began.elapsed().as_secs();
        // The paused clock jumps whenever the runtime is idle, even while the close is in transit.
        assert!((limit..2 * limit).contains(&seconds), "{seconds} s for a limit of {limit}");
    }
}
