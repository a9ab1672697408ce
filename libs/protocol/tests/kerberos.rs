//! Our client and server under a real KDC. Java's clients and servers meet them in `compat-tests`.
//!
//! The Kerberos library finds its realm through the environment, which a process has only once. So
//! this program has one test, which sets that before it starts any thread.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use compat_tests::kdc::Kdc;
use spinnery_protocol::rpc::{
    Authentication, Client, Identity, KerberosLogin, Login, Mechanism, Peer, Router, Server,
    Service,
};
use spinnery_protocol::{Exception, field, wire};
use spinnery_security::kerberos::{Acceptor, Initiator, ServerPrincipal};
use spinnery_security::sasl::{Protection, Protections};
use tokio::net::TcpListener;

const SERVER: &str = "rm/localhost@EXAMPLE.COM";

/// Answers with the caller's principal, and the user that it acts for.
struct WhoAmI;

impl Service for WhoAmI {
    type Caller = String;
    type Token = Infallible;

    fn routes() -> Router<Self> {
        Router::default().route(|_, caller, _: wire::GetQueueInfoRequest| async {
            let info = wire::QueueInfo { queue_name: Some(caller), ..Default::default() };
            Ok(wire::GetQueueInfoResponse { queue_info: field(info), ..Default::default() })
        })
    }

    async fn admit(&self, peer: Peer<Infallible>) -> Result<String, Exception> {
        let Identity::Kerberos { principal, proxied_user } = peer.identity else { panic!() };
        Ok(proxied_user.map_or(principal.to_string(), |user| format!("{user} via {principal}")))
    }
}

async fn serve(keytab: &Path, protections: Protections) -> SocketAddr {
    let acceptor = Arc::new(Acceptor::new(SERVER.parse().unwrap(), keytab));
    let mechanisms = vec![Mechanism::Token, Mechanism::Kerberos(acceptor)];
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let server = Server::new(listener, Authentication { mechanisms, protections }, 1 << 20);
    tokio::spawn(server.serve(Arc::new(WhoAmI)));
    address
}

fn login(initiator: &Arc<Initiator>, protection: Protection) -> KerberosLogin {
    KerberosLogin {
        initiator: Arc::clone(initiator),
        server: ServerPrincipal::Configured("rm/_HOST@EXAMPLE.COM".parse().unwrap()),
        protections: Protections::only(protection),
        proxied_user: None,
    }
}

/// The server's answer, or the text of the error.
async fn call(address: SocketAddr, login: KerberosLogin) -> String {
    let mut client = Client::new(address, Login::Kerberos(Arc::new(login)));
    let request =
        wire::GetQueueInfoRequest { queue_name: Some("q".repeat(200_000)), ..Default::default() };
    match client.call(&request).await {
        Ok(response) => response.queue_info.queue_name().to_owned(),
        Err(error) => error.to_string(),
    }
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}

#[test]
#[allow(unsafe_code)]
fn kerberos() {
    let mut kdc = Kdc::start().unwrap();
    for (name, value) in kdc.environment() {
        // SAFETY: this is the program's only test, and it has started no thread yet.
        unsafe { std::env::set_var(name, value) };
    }
    let keytab = kdc.add_principal(SERVER).unwrap();
    let alice = kdc.add_principal("alice").unwrap();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let address = serve(&keytab, Protections::new(Protection::ALL).unwrap()).await;
        let initiator = Initiator::from_keytab("alice".parse().unwrap(), &alice).unwrap();
        each_protection_works_and_none_weaker_than_required(address, &keytab, &initiator).await;
        the_servers_principal_is_checked(address, &initiator).await;
        a_ticket_cache_is_used(&kdc, address, &alice).await;
        a_negotiate_token_is_accepted_once(&keytab, &initiator);
        keys_rotate_and_a_stopped_kdc_is_not_needed(&mut kdc, address).await;
    });
}

async fn each_protection_works_and_none_weaker_than_required(
    address: SocketAddr,
    keytab: &Path,
    alice: &Arc<Initiator>,
) {
    for protection in Protection::ALL {
        assert_eq!(call(address, login(alice, protection)).await, "alice@EXAMPLE.COM");
    }
    let for_bob =
        KerberosLogin { proxied_user: Some("bob".into()), ..login(alice, Protection::Privacy) };
    assert_eq!(call(address, for_bob).await, "bob via alice@EXAMPLE.COM");

    let strict = serve(keytab, Protections::only(Protection::Privacy)).await;
    assert_contains(
        &call(strict, login(alice, Protection::Integrity)).await,
        "No common protection",
    );
    let mut simple = Client::new(strict, Login::User("alice".into()));
    let refusal = simple.call(&wire::GetQueueInfoRequest::new()).await.unwrap_err().to_string();
    assert_eq!(refusal, "SIMPLE authentication is not enabled.  Available:[TOKEN, KERBEROS]");
}

async fn the_servers_principal_is_checked(address: SocketAddr, alice: &Arc<Initiator>) {
    let expecting = async |server| {
        call(address, KerberosLogin { server, ..login(alice, Protection::Privacy) }).await
    };
    let other = ServerPrincipal::Configured("nn/_HOST@EXAMPLE.COM".parse().unwrap());
    assert_contains(&expecting(other).await, "Server has invalid Kerberos principal");
    for pattern in ["*", "rm/*@EXAMPLE.COM", "{nn,rm}/local*"] {
        assert_eq!(expecting(ServerPrincipal::Pattern(pattern.into())).await, "alice@EXAMPLE.COM");
    }
    assert_contains(&expecting(ServerPrincipal::Pattern("nn/*".into())).await, "invalid Kerberos");
}

async fn a_ticket_cache_is_used(kdc: &Kdc, address: SocketAddr, keytab: &Path) {
    assert_contains(&Initiator::from_ticket_cache().err().unwrap().0, "run kinit");
    kdc.kinit("alice", keytab, Path::new(&std::env::var("KRB5CCNAME").unwrap())).unwrap();
    let alice = Initiator::from_ticket_cache().unwrap();
    assert_eq!(call(address, login(&alice, Protection::Privacy)).await, "alice@EXAMPLE.COM");
}

fn a_negotiate_token_is_accepted_once(keytab: &Path, alice: &Initiator) {
    let server = SERVER.parse().unwrap();
    let tokens = [alice.initiate(&server).unwrap(), alice.initiate_negotiate(&server).unwrap()];
    let acceptor = Acceptor::new(server, keytab);
    for (context, token) in tokens {
        let ticket = acceptor.accept_negotiate(&token).unwrap();
        assert_eq!(&ticket.client, alice.principal());
        assert!(context.verify_server(&ticket.reply).is_ok());
        assert!(acceptor.accept_negotiate(&token).is_err());
    }
    assert!(acceptor.accept_negotiate(b"").is_err());
}

async fn keys_rotate_and_a_stopped_kdc_is_not_needed(kdc: &mut Kdc, address: SocketAddr) {
    let keytab = kdc.add_principal("nm/localhost").unwrap();
    kdc.administer(&["modprinc", "-maxlife", "6s", "nm/localhost"]).unwrap();
    let node = Initiator::from_keytab("nm/localhost".parse().unwrap(), &keytab).unwrap();
    let connect = async || call(address, login(&node, Protection::Privacy)).await;
    assert_eq!(connect().await, "nm/localhost@EXAMPLE.COM");

    kdc.rotate_keys("nm/localhost").unwrap();
    kdc.rotate_keys(SERVER).unwrap();
    kdc.administer(&["modprinc", "-maxlife", "1h", "nm/localhost"]).unwrap();
    // The first ticket has expired by then, so the second login was with the new keys.
    tokio::time::sleep(Duration::from_secs(9)).await;
    kdc.stop();
    assert_eq!(connect().await, "nm/localhost@EXAMPLE.COM");

    let late = Initiator::from_keytab("nm/localhost".parse().unwrap(), &keytab).unwrap();
    assert_contains(
        &call(address, login(&late, Protection::Privacy)).await,
        "Cannot contact any KDC",
    );
    kdc.resume().unwrap();
    assert_eq!(call(address, login(&late, Protection::Privacy)).await, "nm/localhost@EXAMPLE.COM");
}
