//! An HTTP/1.1 server, with or without TLS, that limits the connections and the memory that
//! callers can hold.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use spinnery_tls::{TlsServer, explain};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;
use tracing::{debug, info, warn};

/// The most open connections. Beyond it the oldest is closed, so that idle callers cannot shut
/// others out.
const MAX_CONNECTIONS: usize = 4096;
/// The size limit of a request's line and headers.
pub const MAX_HEAD_BYTES: usize = 64 * 1024;
const HEAD_TIMEOUT: Duration = Duration::from_secs(60);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);

/// Serves `router` until the future is dropped, which closes every connection.
pub(crate) async fn serve(listener: TcpListener, tls: Option<TlsServer>, router: Router) {
    let mut connections = JoinSet::new();
    let mut oldest_first = VecDeque::<AbortHandle>::new();
    loop {
        let (socket, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                warn!(%error, "cannot accept a web connection");
                tokio::time::sleep(Duration::from_millis(250)).await;
                continue;
            }
        };
        while connections.try_join_next().is_some() {}
        if oldest_first.len() >= MAX_CONNECTIONS {
            oldest_first.retain(|connection| !connection.is_finished());
            let excess = (oldest_first.len() + 1).saturating_sub(MAX_CONNECTIONS);
            oldest_first.drain(..excess).for_each(|connection| connection.abort());
        }
        let _ = socket.set_nodelay(true);
        let router = router.clone();
        oldest_first.push_back(match &tls {
            Some(tls) => connections.spawn(serve_tls(tls.clone(), socket, peer, router)),
            None => connections.spawn(serve_connection(socket, peer, router)),
        });
    }
}

/// The handshake is part of the connection's own task, so a slow one delays no other, and counts
/// against [`MAX_CONNECTIONS`].
async fn serve_tls(tls: TlsServer, socket: TcpStream, peer: SocketAddr, router: Router) {
    match timeout(HANDSHAKE_TIMEOUT, tls.acceptor().accept(socket)).await {
        Ok(Ok(stream)) => serve_connection(stream, peer, router).await,
        // A load balancer's check only connects and hangs up.
        Ok(Err(error)) if error.kind() != std::io::ErrorKind::InvalidData => {
            debug!(%peer, %error, "a web connection ended during its TLS handshake");
        }
        Ok(Err(error)) => info!(%peer, cause = explain(&error), "a TLS handshake has failed"),
        Err(_) => debug!(%peer, "a TLS handshake has timed out"),
    }
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: SocketAddr,
    router: Router,
) {
    let service = TowerToHyperService::new(router);
    let with_peer = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        service.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), with_peer);
    let _ = connection.await;
}
