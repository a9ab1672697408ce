//! Accepts the shuffle's connections, limits their number and their time, and sends the responses.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::http::StatusCode;
use axum::http::request::Parts;
use bytes::BytesMut;
use spinnery_conf::node::ShuffleSettings;
use spinnery_tls::TlsServer;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::link::Link;
use super::outputs::OpenOutputs;
use super::request::{Failure, Fetch};
use super::transfer::Transfer;
use super::{Jobs, http};

/// The most connections that have yet to send a signed request. Past this the oldest is closed, so
/// that unauthenticated peers cannot shut reducers out.
const MAX_UNAUTHENTICATED: usize = 1024;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const CLOSING_TIMEOUT: Duration = Duration::from_secs(5);
/// MapReduce's `Fetcher` reads this header as milliseconds, whatever HTTP says.
const RETRY_AFTER: &str = "1000";

struct Connection {
    settings: ShuffleSettings,
    jobs: Arc<Jobs>,
    port: u16,
    /// One permit for each of `mapreduce.shuffle.max.connections`.
    permits: Arc<Semaphore>,
    /// This connection's permit, from its first signed request on.
    permit: OnceLock<OwnedSemaphorePermit>,
}

/// A request that has been authenticated, and whose files have yet to be opened.
struct Accepted {
    fetch: Fetch,
    /// How long the connection may stay idle after the response, unless it is to be closed.
    keep_alive: Option<Duration>,
}

/// Serves until it is dropped, which closes every connection. The web server's loop would not do:
/// it makes room by closing the oldest connection, which here is a transfer under way.
pub async fn serve(
    listener: TcpListener,
    settings: ShuffleSettings,
    tls: Option<TlsServer>,
    jobs: Arc<Jobs>,
) {
    let permits = Arc::new(Semaphore::new(settings.max_connections));
    let mut connections = JoinSet::new();
    let mut unauthenticated = VecDeque::new();
    loop {
        let socket = match listener.accept().await {
            Ok((socket, _)) => socket,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a reducer's connection");
                sleep(Duration::from_millis(250)).await;
                continue;
            }
        };
        let Ok(address) = socket.local_addr() else { continue };
        let connection = Arc::new(Connection {
            settings: settings.clone(),
            jobs: Arc::clone(&jobs),
            port: address.port(),
            permits: Arc::clone(&permits),
            permit: OnceLock::new(),
        });
        unauthenticated.push_back((
            Arc::downgrade(&connection),
            connections.spawn(connection.run(socket, tls.clone())),
        ));
        while connections.try_join_next().is_some() {}
        unauthenticated.retain(|(connection, _)| {
            connection.upgrade().is_some_and(|connection| connection.permit.get().is_none())
        });
        if unauthenticated.len() > MAX_UNAUTHENTICATED {
            unauthenticated.pop_front().inspect(|(_, oldest)| oldest.abort());
        }
    }
}

impl Connection {
    /// Serves requests until the connection closes. An error only ends the connection.
    async fn run(self: Arc<Self>, socket: TcpStream, tls: Option<TlsServer>) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let Some(tls) = tls else { return self.serve_requests(socket).await };
        let peer = socket.peer_addr()?;
        let secured = timeout(REQUEST_TIMEOUT, tls.acceptor().accept(socket)).await?;
        let secured = secured.inspect_err(|error| {
            if error.kind() == io::ErrorKind::InvalidData {
                let reason = spinnery_tls::explain(error);
                tracing::warn!(%peer, reason, "refused a connection to the shuffle");
            }
        });
        self.serve_requests(secured?).await
    }

    async fn serve_requests(&self, mut socket: impl Link) -> io::Result<()> {
        let mut received = BytesMut::new();
        let mut idle_limit = REQUEST_TIMEOUT;
        loop {
            let request =
                timeout(idle_limit, http::read_request(&mut socket, &mut received)).await??;
            let accepted = match request.and_then(|request| self.accept(&request)) {
                Ok(accepted) => accepted,
                Err(failure) => return timeout(CLOSING_TIMEOUT, refuse(socket, failure)).await?,
            };
            let keeps_alive = accepted.keep_alive.is_some();
            let planned;
            (socket, planned) = socket.respond(move || accepted.plan()).await?;
            if let Err(failure) = planned {
                return timeout(CLOSING_TIMEOUT, refuse(socket, failure)).await?;
            }
            if !keeps_alive {
                return timeout(CLOSING_TIMEOUT, socket.shutdown()).await?;
            }
            idle_limit = self.settings.idle_limit;
        }
    }

    fn accept(&self, request: &Parts) -> Result<Accepted, Failure> {
        let fetch = Fetch::admit(request, self.port, &self.jobs)?;
        if self.permit.get().is_none() {
            let permit = Arc::clone(&self.permits).try_acquire_owned();
            let permit = permit.map_err(|_| (StatusCode::TOO_MANY_REQUESTS, String::new()))?;
            self.permit.get_or_init(|| permit);
        }
        let keeps_alive =
            (self.settings.keeps_alive || fetch.wants_keep_alive) && !http::asks_to_close(request);
        Ok(Accepted { fetch, keep_alive: keeps_alive.then_some(self.settings.idle_limit) })
    }
}

impl Accepted {
    /// Opens the map outputs, and lays the whole response out. This blocks.
    fn plan(self) -> Result<Transfer, Failure> {
        let Fetch { job, maps, reducer, reply_hash, .. } = self.fetch;
        let mut transfer =
            Transfer::plan(OpenOutputs::new(job.outputs), &maps, reducer).map_err(|error| {
                tracing::warn!(reducer, "{error}");
                (StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
            })?;
        let keep_alive =
            self.keep_alive.map(|idle_limit| format!("timeout={}", idle_limit.as_secs()));
        let mut headers = vec![("ReplyHash", reply_hash.as_str())];
        match &keep_alive {
            Some(idle_limit) => {
                headers.extend([("connection", "Keep-Alive"), ("keep-alive", idle_limit)])
            }
            None => headers.push(("connection", "close")),
        }
        transfer.put_first(http::head(StatusCode::OK, &headers, transfer.length()));
        Ok(transfer)
    }
}

async fn refuse(mut socket: impl Link, (status, message): Failure) -> io::Result<()> {
    let mut headers = vec![("connection", "close"), ("content-type", "text/plain; charset=utf-8")];
    if status == StatusCode::TOO_MANY_REQUESTS {
        headers.push(("retry-after", RETRY_AFTER));
    }
    let head = http::head(status, &headers, message.len() as u64);
    socket.write_all(&[head, message.into_bytes()].concat()).await?;
    // Closing with unread input would reset the connection, and the peer would lose the answer.
    socket.shutdown().await?;
    tokio::io::copy(&mut socket, &mut tokio::io::sink()).await.map(drop)
}
