//! The proxy's connections to ApplicationMasters (AMs), and the limits on them.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream, Bytes};
use axum::http::{Request, Response, StatusCode};
use dashmap::DashMap;
use futures_util::{StreamExt, stream};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use spinnery_conf::Address;
use spinnery_conf::security::tls::TlsSettings;
use spinnery_records::ApplicationId;
use spinnery_tls::rustls::pki_types::ServerName;
use spinnery_tls::{CertificateAuthority, TlsClient, explain};
use spinnery_web::server::MAX_HEAD_BYTES;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpSocket, TcpStream, lookup_host};
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::timeout;
use tracing::warn;
use url::Url;

use super::ProxyError;

const MAX_EXCHANGES: usize = 1024;
/// This is lower, so that one AM that hangs leaves room for the others.
const MAX_EXCHANGES_PER_APPLICATION: usize = 64;
const MAX_RESPONSE_BYTES: u64 = 16 << 30;
const MAX_RESPONSE_TIME: Duration = Duration::from_hours(1);

/// The HTTP client with which the proxy calls AMs.
pub struct Upstream {
    /// The proxy's own host, as AMs know it. `None` is every interface.
    own_host: Option<String>,
    pub timeout: Duration,
    tls_settings: TlsSettings,
    /// It is loaded for the first AM with HTTPS, since most sites have none.
    tls: OnceCell<TlsClient>,
    all_permits: Arc<Semaphore>,
    under_way: Arc<DashMap<ApplicationId, usize>>,
}

/// The right to one exchange with an AM.
pub struct Permit {
    application: ApplicationId,
    under_way: Arc<DashMap<ApplicationId, usize>>,
    _overall: OwnedSemaphorePermit,
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.under_way.remove_if_mut(&self.application, |_, count| {
            *count -= 1;
            *count == 0
        });
    }
}

/// Where a request is sent, whatever the request itself names.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    /// The tracking URL, of which the host and the port count.
    pub base: &'a Url,
    /// If present, it is called in place of whatever the host resolves to now.
    pub address: Option<IpAddr>,
}

/// The body of an AM's response. Dropping it closes the connection.
pub struct Download {
    /// The address from which it comes.
    pub address: IpAddr,
    chunks: BodyDataStream,
    timeout: Duration,
    _connection: JoinSet<hyper::Result<()>>,
}

impl Upstream {
    pub fn new(own: &Address, timeout: Option<Duration>, tls_settings: TlsSettings) -> Self {
        Upstream {
            own_host: (!own.is_wildcard()).then(|| own.host.clone()),
            timeout: timeout.unwrap_or(MAX_RESPONSE_TIME),
            tls_settings,
            tls: OnceCell::new(),
            all_permits: Arc::new(Semaphore::new(MAX_EXCHANGES)),
            under_way: Arc::default(),
        }
    }

    pub fn acquire_permit(&self, application: ApplicationId) -> Result<Permit, ProxyError> {
        let busy = |limit, whose| {
            let reason = format!("{limit} requests to {whose} are under way. Try again.");
            ProxyError::new(StatusCode::SERVICE_UNAVAILABLE, reason)
        };
        let all_permits = Arc::clone(&self.all_permits).try_acquire_owned();
        let _overall = all_permits.map_err(|_| busy(MAX_EXCHANGES, "ApplicationMasters"))?;
        let mut count = self.under_way.entry(application).or_default();
        if *count == MAX_EXCHANGES_PER_APPLICATION {
            return Err(busy(MAX_EXCHANGES_PER_APPLICATION, "this ApplicationMaster"));
        }
        *count += 1;
        Ok(Permit { application, under_way: Arc::clone(&self.under_way), _overall })
    }

    /// The TLS client for an AM whose URL has HTTPS. It trusts ssl-client.xml's truststore, and
    /// what the `authority` has issued to that very application.
    pub async fn tls_for(
        &self,
        base: &Url,
        application: ApplicationId,
        authority: Option<&CertificateAuthority>,
    ) -> Result<Option<TlsClient>, ProxyError> {
        if base.scheme() != "https" {
            return Ok(None);
        }
        let load = async {
            let client = self.tls.get_or_try_init(|| async {
                let settings = self.tls_settings.clone();
                spawn_blocking(move || settings.client()).await?.map_err(io::Error::other)
            });
            let client = client.await?;
            let Some(authority) = authority else { return Ok(client.clone()) };
            authority.proxy_client(&application.to_string(), client).map_err(io::Error::other)
        };
        load.await.map(Some).map_err(|error| {
            warn!(%error, "the proxy cannot call ApplicationMasters over HTTPS");
            let reason = "The proxy cannot use HTTPS. Its log says why.";
            ProxyError::new(StatusCode::BAD_GATEWAY, reason.into())
        })
    }

    /// Sends a request, and returns once the head of its response has come.
    ///
    /// `runs_here` says whether the application runs on this machine. It is awaited only if the
    /// host has a loopback address.
    pub async fn send(
        &self,
        destination: Destination<'_>,
        tls: Option<&TlsClient>,
        request: Request<Body>,
        runs_here: impl Future<Output = bool>,
    ) -> Result<Response<Download>, ProxyError> {
        let base = destination.base;
        let exchange = async {
            let socket = self.connect(destination, runs_here).await?;
            let address = socket.peer_addr()?.ip();
            let Some(tls) = tls else { return self.exchange(socket, address, request).await };
            let name = ServerName::try_from(host_of(base).to_owned()).map_err(io::Error::other)?;
            let stream = tls.connector().connect(name, socket).await;
            let stream = stream.map_err(|error| io::Error::other(explain(&error)))?;
            self.exchange(stream, address, request).await
        };
        let answer = timeout(self.timeout, exchange).await;
        answer.map_err(io::Error::from).flatten().map_err(|error| unreachable(base, &error))
    }

    async fn exchange(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        address: IpAddr,
        request: Request<Body>,
    ) -> io::Result<Response<Download>> {
        let handshake =
            http1::Builder::new().max_buf_size(MAX_HEAD_BYTES).handshake(TokioIo::new(stream));
        let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
        let mut driver = JoinSet::new();
        driver.spawn(connection);
        let response = sender.send_request(request).await.map_err(io::Error::other)?;
        Ok(response.map(|body| Download {
            address,
            chunks: Body::new(body).into_data_stream(),
            timeout: self.timeout,
            _connection: driver,
        }))
    }

    async fn connect(
        &self,
        Destination { base, address }: Destination<'_>,
        runs_here: impl Future<Output = bool>,
    ) -> io::Result<TcpStream> {
        let own: Vec<SocketAddr> = match &self.own_host {
            Some(host) => lookup_host((&**host, 0)).await.into_iter().flatten().collect(),
            None => Vec::new(),
        };
        let port = base.port_or_known_default().unwrap_or_default();
        let addresses = match address {
            Some(address) => vec![SocketAddr::new(address, port)],
            None => lookup_host((host_of(base), port)).await?.collect(),
        };
        let runs_here = addresses.iter().any(|address| is_local(address.ip())) && runs_here.await;
        let mut outcome = Err(io::Error::other("its name has no address"));
        for address in addresses {
            outcome = match may_be_an_am(address.ip(), runs_here) {
                true => connect_from(&own, address).await,
                false => Err(io::Error::other("only the proxy's own machine has that address")),
            };
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}

/// The host, without the brackets of an IPv6 address.
pub fn host_of(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

pub fn unreachable(base: &Url, error: &io::Error) -> ProxyError {
    let status = match error.kind() {
        io::ErrorKind::TimedOut => StatusCode::GATEWAY_TIMEOUT,
        _ => StatusCode::BAD_GATEWAY,
    };
    let am = base.origin().ascii_serialization();
    ProxyError::new(status, format!("The ApplicationMaster at {am} does not answer: {error}"))
}

pub fn is_local(address: IpAddr) -> bool {
    address.to_canonical().is_loopback() || address.to_canonical().is_unspecified()
}

/// A job must not reach, through the proxy, what only the proxy's machine can: its loopback, or
/// the link-local addresses at which clouds hand a machine its credentials. One that runs on
/// this machine has its loopback anyway.
fn may_be_an_am(address: IpAddr, runs_here: bool) -> bool {
    let is_link_local = match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    !is_link_local && (runs_here || !is_local(address))
}

/// `AmIpFilter` admits only the addresses of the proxy's configured host, so the call comes from
/// one of those where it can.
async fn connect_from(own: &[SocketAddr], am: SocketAddr) -> io::Result<TcpStream> {
    let socket = if am.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    let mut usable = own.iter().filter(|own| is_local(own.ip()) == is_local(am.ip()));
    let _ = usable.any(|&own| socket.bind(own).is_ok());
    socket.set_nodelay(true)?;
    socket.connect(am).await
}

impl Download {
    pub async fn next(&mut self) -> io::Result<Option<Bytes>> {
        timeout(self.timeout, self.chunks.next()).await?.transpose().map_err(io::Error::other)
    }

    /// A body with `start`, and then the rest as it comes. A task moves it, since a body is not
    /// polled while its reader stalls and so could not time out. A response that is cut short ends
    /// in an error, which the viewer sees as a broken connection.
    pub fn stream(mut self, start: Bytes, permit: Permit) -> Body {
        let (sender, receiver) = mpsc::channel(1);
        tokio::spawn(timeout(MAX_RESPONSE_TIME, async move {
            let _permit = permit;
            let mut chunk = Some(start);
            let mut bytes = 0;
            loop {
                bytes += chunk.as_ref().map_or(0, Bytes::len) as u64;
                let is_last = chunk.is_none();
                if bytes > MAX_RESPONSE_BYTES
                    || sender.send_timeout(chunk, self.timeout).await.is_err()
                    || is_last
                {
                    return;
                }
                let next = tokio::select! {
                    next = self.next() => next,
                    () = sender.closed() => return,
                };
                let Ok(next) = next else { return };
                chunk = next;
            }
        }));
        Body::from_stream(stream::try_unfold(receiver, async |mut receiver| {
            let chunk =
                receiver.recv().await.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?;
            io::Result::Ok(chunk.map(|chunk| (chunk, receiver)))
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_that_only_the_proxys_machine_has_are_no_ams() {
        let allowed = |text: &str| {
            [false, true].map(|runs_here| may_be_an_am(text.parse().unwrap(), runs_here))
        };
        assert_eq!(allowed("192.0.2.1"), [true, true]);
        for local in ["127.0.0.2", "0.0.0.0", "::1", "::ffff:127.0.0.1"] {
            assert_eq!(allowed(local), [false, true], "{local}");
        }
        for link_local in ["169.254.1.1", "::ffff:169.254.1.1", "fe80::1"] {
            assert_eq!(allowed(link_local), [false, false], "{link_local}");
        }
    }

    #[test]
    fn an_am_that_hangs_uses_up_only_its_own_permits() {
        let upstream = Upstream::new(&Address::default(), None, TlsSettings::default());
        let [hanging, other] =
            ["application_1_0001", "application_1_0002"].map(|id| id.parse().unwrap());
        let permits: Vec<Permit> =
            std::iter::from_fn(|| upstream.acquire_permit(hanging).ok()).collect();
        assert_eq!(permits.len(), MAX_EXCHANGES_PER_APPLICATION);
        assert!(upstream.acquire_permit(other).is_ok());
        drop(permits);
        assert!(upstream.under_way.is_empty());
    }

    #[tokio::test]
    async fn an_am_that_never_answers_is_a_gateway_timeout() {
        let am = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let base = Url::parse(&format!("http://{}", am.local_addr().unwrap())).unwrap();
        let own = Address { host: "127.0.0.1".into(), port: 0 };
        let upstream = Upstream::new(&own, Some(Duration::from_millis(50)), TlsSettings::default());
        let destination = Destination { base: &base, address: None };
        let Err(ProxyError { status, .. }) =
            upstream.send(destination, None, Request::default(), async { true }).await
        else {
            panic!("nothing was sent");
        };
        assert_eq!(status, StatusCode::GATEWAY_TIMEOUT);
    }

    #[tokio::test]
    async fn a_given_address_is_called_whatever_the_name_resolves_to() {
        let serve = async |address: SocketAddr, status: StatusCode| {
            let listener = tokio::net::TcpListener::bind(address).await.unwrap();
            let bound = listener.local_addr().unwrap();
            tokio::spawn(async move {
                let (socket, _) = listener.accept().await.unwrap();
                let answer = hyper::service::service_fn(|_| async {
                    Response::builder().status(status).body(Body::empty())
                });
                let server = hyper::server::conn::http1::Builder::new();
                server.serve_connection(TokioIo::new(socket), answer).await
            });
            bound
        };
        let named = serve(([127, 0, 0, 1], 0).into(), StatusCode::OK).await;
        let earlier = serve(([127, 0, 0, 2], named.port()).into(), StatusCode::ACCEPTED).await;
        let base = Url::parse(&format!("http://{named}")).unwrap();
        let own = Address { host: "127.0.0.1".into(), port: 0 };
        let upstream = Upstream::new(&own, None, TlsSettings::default());
        let call = async |address| {
            let destination = Destination { base: &base, address };
            let sent = upstream.send(destination, None, Request::default(), async { true });
            let response = sent.await.unwrap();
            (response.status(), response.body().address)
        };
        assert_eq!(call(Some(earlier.ip())).await, (StatusCode::ACCEPTED, earlier.ip()));
        assert_eq!(call(None).await, (StatusCode::OK, named.ip()));
    }

    #[tokio::test]
    async fn a_response_that_stalls_is_broken_off_and_gives_up_its_permit() {
        let upstream = Upstream::new(&Address::default(), None, TlsSettings::default());
        let permit = upstream.acquire_permit("application_1_0001".parse().unwrap()).unwrap();
        let download = Download {
            address: [127, 0, 0, 1].into(),
            chunks: Body::from_stream(stream::pending::<io::Result<Bytes>>()).into_data_stream(),
            timeout: Duration::from_millis(50),
            _connection: JoinSet::new(),
        };
        assert!(axum::body::to_bytes(download.stream("a".into(), permit), 10).await.is_err());
        assert!(upstream.under_way.is_empty());
    }
}
