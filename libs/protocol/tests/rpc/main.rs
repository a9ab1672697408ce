//! Our client against our server. This guards the plumbing; compatibility is shown by Hadoop's
//! own clients in `compat-tests`.

mod connections;
mod sessions;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use spinnery_protocol::rpc::{
    Authentication, CallError, Client, Identity, Login, Peer, Router, Server, Service,
};
use spinnery_protocol::security::{AmRmToken, MasterKey, Password};
use spinnery_protocol::{Exception, ExceptionClass, field, wire};
use spinnery_records::{ApplicationId, AttemptId};
use spinnery_security::sasl::{Protection, Protections};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

const MAX_FRAME_BYTES: usize = 100_000;
const ATTEMPT: AttemptId =
    AttemptId { application: ApplicationId { cluster_timestamp: 1, number: 2 }, number: 3 };

/// Answers with the caller's name.
struct ForUsers;

impl Service for ForUsers {
    type Caller = String;
    type Token = Infallible;

    fn routes() -> Router<Self> {
        Router::default().route(|_, user, _: wire::GetQueueInfoRequest| async {
            let report = wire::QueueInfo { queue_name: Some(user), ..Default::default() };
            Ok(wire::GetQueueInfoResponse { queue_info: field(report), ..Default::default() })
        })
    }

    async fn admit(&self, peer: Peer<Infallible>) -> Result<String, Exception> {
        Ok(user_of(peer))
    }
}

/// Answers with the caller's attempt.
struct ForAms(MasterKey);

impl Service for ForAms {
    type Caller = AttemptId;
    type Token = AttemptId;

    fn routes() -> Router<Self> {
        Router::default().route(
            |_, attempt: AttemptId, _: wire::RegisterApplicationMasterRequest| async move {
                Ok(wire::RegisterApplicationMasterResponse {
                    queue: Some(attempt.to_string()),
                    ..Default::default()
                })
            },
        )
    }

    async fn admit(&self, peer: Peer<AttemptId>) -> Result<AttemptId, Exception> {
        peer.into_token()
    }

    fn check_token(&self, identifier: &[u8]) -> Result<(AttemptId, Password), Exception> {
        Ok((AmRmToken::parse(identifier)?.0.attempt, self.0.password(identifier)))
    }
}

/// Answers the user `flood` only once its gate is open, and counts those calls.
#[derive(Clone, Default)]
struct Gated {
    is_open: watch::Sender<bool>,
    begun: watch::Sender<usize>,
}

impl Gated {
    async fn answer<R: Default>(self: Arc<Self>, user: String) -> Result<R, Exception> {
        if user == "flood" {
            self.begun.send_modify(|count| *count += 1);
            let _ = self.is_open.subscribe().wait_for(|&is_open| is_open).await;
        }
        Ok(R::default())
    }
}

impl Service for Gated {
    type Caller = String;
    type Token = Infallible;

    fn routes() -> Router<Self> {
        let queue = |gated: Arc<Self>, user, _: wire::GetQueueInfoRequest| {
            gated.answer::<wire::GetQueueInfoResponse>(user)
        };
        let list = |gated: Arc<Self>, user, _: wire::GetApplicationsRequest| {
            gated.answer::<wire::GetApplicationsResponse>(user)
        };
        Router::default().route(queue).route_list(list)
    }

    fn quota_name(user: &String) -> Option<String> {
        Some(user.clone())
    }

    async fn admit(&self, peer: Peer<Infallible>) -> Result<String, Exception> {
        Ok(user_of(peer))
    }
}

struct TwoConnections;

impl Service for TwoConnections {
    type Caller = ();
    type Token = Infallible;
    const MAX_CONNECTIONS: usize = 2;

    fn routes() -> Router<Self> {
        Router::default().route(|_, (), _: wire::GetQueueInfoRequest| async {
            Ok(wire::GetQueueInfoResponse::new())
        })
    }

    async fn admit(&self, _: Peer<Infallible>) -> Result<(), Exception> {
        Ok(())
    }
}

fn user_of(peer: Peer<Infallible>) -> String {
    let Identity::Simple { user, .. } = peer.identity else { panic!("not simple") };
    user
}

async fn serve(service: impl Service) -> SocketAddr {
    serve_with(service, Authentication::simple()).await
}

async fn serve_with(service: impl Service, authentication: Authentication) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(Server::new(listener, authentication, MAX_FRAME_BYTES).serve(Arc::new(service)));
    address
}

fn refusal<T: std::fmt::Debug>(outcome: Result<T, CallError>) -> ExceptionClass {
    match outcome {
        Err(CallError::Refused(exception)) => exception.class,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

async fn who_am_i(address: SocketAddr, user: &str) -> Result<String, CallError> {
    let reply = Client::new(address, Login::User(user.into()))
        .call(&wire::GetQueueInfoRequest::new())
        .await?;
    Ok(reply.queue_info.queue_name().to_owned())
}

async fn answer_to(address: SocketAddr, bytes: &[u8]) -> String {
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_all(bytes).await.unwrap();
    socket.shutdown().await.unwrap();
    let mut answer = Vec::new();
    socket.read_to_end(&mut answer).await.unwrap();
    String::from_utf8_lossy(&answer).into_owned()
}

#[tokio::test]
async fn a_user_is_known_by_a_short_and_plain_name() {
    let address = serve(ForUsers).await;
    assert_eq!(who_am_i(address, "alice/host@REALM").await.unwrap(), "alice");
    for name in ["", "..", "-rf", "a\nb"] {
        assert_eq!(refusal(who_am_i(address, name).await), ExceptionClass::ACCESS_CONTROL);
    }
}

#[tokio::test]
async fn only_the_holder_of_a_signed_token_is_admitted() {
    let key = MasterKey::generate();
    let privacy = Protections::only(Protection::Privacy);
    let address = serve_with(ForAms(key.clone()), Authentication::tokens(privacy)).await;
    let register = async |login| {
        Client::new(address, login).call(&wire::RegisterApplicationMasterRequest::new()).await
    };
    let signed_by = |key| Login::Token(AmRmToken { attempt: ATTEMPT }.sign(key), privacy);

    assert_eq!(register(signed_by(&key)).await.unwrap().queue(), ATTEMPT.to_string());
    assert_eq!(refusal(register(signed_by(&MasterKey::generate())).await), ExceptionClass::SASL);
    assert_eq!(
        refusal(register(Login::User("alice".into())).await),
        ExceptionClass::ACCESS_CONTROL
    );
}

#[tokio::test]
async fn unknown_methods_and_protocols_are_named() {
    let mut client = Client::new(serve(ForUsers).await, Login::User("alice".into()));
    assert_eq!(
        refusal(client.call(&wire::GetClusterNodesRequest::new()).await),
        ExceptionClass::NO_SUCH_METHOD
    );
    assert_eq!(
        refusal(client.call(&wire::AllocateRequest::new()).await),
        ExceptionClass::NO_SUCH_PROTOCOL
    );
}

#[tokio::test]
async fn an_oversized_call_gets_its_refusal_and_not_a_reset() {
    let mut client = Client::new(serve(ForUsers).await, Login::User("alice".into()));
    let request =
        wire::GetQueueInfoRequest { queue_name: Some("q".repeat(8 << 20)), ..Default::default() };
    assert_eq!(refusal(client.call(&request).await), ExceptionClass::RPC_SERVER);
    assert_eq!(
        client.call(&wire::GetQueueInfoRequest::new()).await.unwrap().queue_info.queue_name(),
        "alice"
    );
}

#[tokio::test]
async fn bad_input_harms_only_its_sender() {
    let address = serve(ForUsers).await;
    let mut stalled = TcpStream::connect(address).await.unwrap();
    stalled.write_all(b"hrpc\x09\0\0\0\0\0\x09half").await.unwrap();

    assert!(answer_to(address, b"GET / HTTP/1.1\r\n\r\n").await.starts_with("HTTP/1.1 404"));
    assert!(answer_to(address, b"hrpc\x07\0\0").await.contains("client version 7"));
    assert!(
        answer_to(address, b"hrpc\x09\0\0\xff\xff\xff\xff").await.contains("longer than maximum")
    );
    assert!(answer_to(address, b"hrpc\x09\0\0\0\0\0\x02\x7f\xff").await.contains("Error decoding"));
    assert_eq!(answer_to(address, b"hrpc\x09\0\0\0\0\0\x09half").await, "");

    assert_eq!(who_am_i(address, "alice").await.unwrap(), "alice");
}

#[tokio::test]
async fn a_flood_gets_retriable_refusals_while_others_are_served() {
    // Both ends of 513 connections are more than the usual soft limit.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let gated = Gated::default();
    let address = serve(gated.clone()).await;
    let mut clients =
        Vec::from_iter((0..513).map(|_| Client::new(address, Login::User("flood".into()))));
    // They connect one by one, with a call that is refused, and then all call at once.
    for client in &mut clients {
        client.call(&wire::GetClusterNodesRequest::new()).await.unwrap_err();
    }
    let call =
        |mut client: Client| async move { client.call(&wire::GetQueueInfoRequest::new()).await };
    let mut flood = JoinSet::from_iter(clients.into_iter().map(call));
    assert_eq!(refusal(flood.join_next().await.unwrap().unwrap()), ExceptionClass::RETRIABLE);
    who_am_i(address, "alice").await.unwrap();
    assert_eq!(*gated.begun.borrow(), 16);

    gated.is_open.send_replace(true);
    assert!(flood.join_all().await.iter().all(Result::is_ok));
    who_am_i(address, "flood").await.unwrap();
}

#[tokio::test]
async fn a_user_gets_one_list_at_a_time_and_delays_no_other_user() {
    let gated = Gated::default();
    let address = serve(gated.clone()).await;
    let list = |user: &str| {
        let mut client = Client::new(address, Login::User(user.into()));
        async move { client.call(&wire::GetApplicationsRequest::new()).await }
    };
    let flood = JoinSet::from_iter((0..20).map(|_| list("flood")));
    gated.begun.subscribe().wait_for(|&begun| begun > 0).await.unwrap();
    list("alice").await.unwrap();
    assert_eq!(*gated.begun.borrow(), 1);

    gated.is_open.send_replace(true);
    assert!(flood.join_all().await.iter().all(Result::is_ok));
}

#[tokio::test]
async fn a_refusal_leaves_the_connection_open() {
    let address = serve(TwoConnections).await;
    let mut clients = [(); 3].map(|()| Client::new(address, Login::User("alice".into())));
    for client in &mut clients[..2] {
        refusal(client.call(&wire::GetClusterNodesRequest::new()).await);
    }
    assert!(clients[2].call(&wire::GetQueueInfoRequest::new()).await.unwrap_err().is_transient());
}

#[tokio::test]
async fn at_a_full_port_unauthenticateds_make_way_and_callers_do_not() {
    let address = serve(TwoConnections).await;
    let mut clients = [(); 3].map(|()| Client::new(address, Login::User("alice".into())));
    let request = wire::GetQueueInfoRequest::new();
    clients[0].call(&request).await.unwrap();
    let mut unauthenticated = TcpStream::connect(address).await.unwrap();
    clients[1].call(&request).await.unwrap();
    assert_eq!(unauthenticated.read(&mut [0]).await.unwrap(), 0);

    assert!(clients[2].call(&request).await.unwrap_err().is_transient());
    clients[0].call(&request).await.unwrap();
}
