//! An HTTP/1.1 server that limits the connections and the memory that callers can hold.

use std::collections::VecDeque;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::{AbortHandle, JoinSet};
use tracing::warn;

/// The most open connections. Beyond it the oldest is closed, so that idle callers cannot shut
/// others out.
const MAX_CONNECTIONS: usize = 4096;
/// The size limit of a request's line and headers.
pub const MAX_HEAD_BYTES: usize = 64 * 1024;
const HEAD_TIMEOUT: Duration = Duration::from_secs(60);

/// Serves `router` until the future is dropped, which closes every connection.
pub async fn serve(listener: TcpListener, router: Router) {
    let service = TowerToHyperService::new(router);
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
        let service = service.clone();
        let with_peer = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            service.call(request)
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(socket), with_peer);
        oldest_first.push_back(connections.spawn(connection));
    }
}
