//! The shuffle's connections: how many there are, how long each lasts, and what it is sent.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io::{self, Read};
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use spinnery_conf::node::ShuffleSettings;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Jobs;
use super::outputs::Transfer;
use super::request::{Failure, Fetch, PROTOCOL_HEADERS};
use crate::tasks::blocking;

/// The most that a request may take, and that is read from a file at once.
const BUFFER_BYTES: usize = 64 * 1024;
/// Connections that have yet to send a signed request. Past this the oldest makes way, so that
/// strangers cannot shut reducers out.
const MAX_UNPROVEN: usize = 1024;
const REQUEST_PATIENCE: Duration = Duration::from_secs(60);
/// How long a reducer may take no bytes. Its own patience with a silent node is three minutes.
const STALL_PATIENCE: Duration = Duration::from_secs(600);
/// `Fetcher` takes this header for milliseconds, whatever HTTP says.
const RETRY_AFTER: &str = "1000";

struct Connection {
    settings: ShuffleSettings,
    jobs: Arc<Jobs>,
    port: u16,
    places: Arc<Semaphore>,
    /// One of those, from its first signed request on.
    place: OnceLock<OwnedSemaphorePermit>,
    /// How long from now the connection may stay quiet.
    patience: watch::Sender<Duration>,
}

/// Serves until it is dropped, which closes every connection. The web server's loop would not do:
/// it makes room by closing the oldest connection, which here is a transfer under way.
pub async fn serve(listener: TcpListener, settings: ShuffleSettings, jobs: Arc<Jobs>) {
    let places = Arc::new(Semaphore::new(settings.max_connections));
    let (mut connections, mut unproven) = (JoinSet::new(), VecDeque::new());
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
            places: Arc::clone(&places),
            place: OnceLock::new(),
            patience: watch::Sender::new(REQUEST_PATIENCE),
        });
        unproven
            .push_back((Arc::downgrade(&connection), connections.spawn(connection.run(socket))));
        while connections.try_join_next().is_some() {}
        unproven.retain(|(it, _)| it.upgrade().is_some_and(|it| it.place.get().is_none()));
        if unproven.len() > MAX_UNPROVEN {
            unproven.pop_front().inspect(|(_, oldest)| oldest.abort());
        }
    }
}

impl Connection {
    async fn run(self: Arc<Self>, socket: TcpStream) {
        let _ = socket.set_nodelay(true);
        let mut patience = self.patience.subscribe();
        let service = service_fn(|request: Request<_>| {
            let (connection, request) = (Arc::clone(&self), request.into_parts().0);
            async move {
                let answer = connection.answer(request).await.unwrap_or_else(refuse);
                Ok::<_, Infallible>((PROTOCOL_HEADERS, answer).into_response())
            }
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        http.max_buf_size(BUFFER_BYTES);
        let mut exchange = pin!(http.serve_connection(TokioIo::new(socket), service));
        loop {
            let quiet = sleep(*patience.borrow_and_update());
            tokio::select! {
                _ = &mut exchange => return,
                _ = patience.changed() => {}
                () = quiet => break,
            }
        }
        // The end of the last answer may still be on its way.
        exchange.as_mut().graceful_shutdown();
        let _ = timeout(REQUEST_PATIENCE, exchange).await;
    }

    async fn answer(self: Arc<Self>, request: Parts) -> Result<Response, Failure> {
        let Fetch { job, maps, reducer, wants_keep_alive, reply_hash } =
            Fetch::admit(&request, self.port, &self.jobs)?;
        if self.place.get().is_none() {
            let place = Arc::clone(&self.places).try_acquire_owned();
            let place = place.map_err(|_| (StatusCode::TOO_MANY_REQUESTS, String::new()))?;
            self.place.get_or_init(|| place);
        }
        self.patience.send_replace(STALL_PATIENCE);
        let transfer = blocking(move || Transfer::plan(job.outputs, maps, reducer)).await;
        let transfer = transfer.map_err(|error| {
            tracing::warn!(reducer, "{error}");
            (StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
        })?;
        let keeps_alive = self.settings.keeps_alive || wants_keep_alive;
        let idle_limit = format!("timeout={}", self.settings.idle_limit.as_secs());
        let headers = [
            ("ReplyHash", reply_hash),
            ("content-length", transfer.remaining().to_string()),
            ("connection", if keeps_alive { "Keep-Alive" } else { "close" }.to_owned()),
        ];
        let chunks = futures_util::stream::try_unfold(transfer, move |transfer| {
            Arc::clone(&self).next_chunk(transfer)
        });
        let idle_limit = keeps_alive.then_some([("keep-alive", idle_limit)]);
        Ok((headers, idle_limit, Body::from_stream(chunks)).into_response())
    }

    /// It is asked for only when the socket has taken the one before, which keeps memory flat.
    async fn next_chunk(
        self: Arc<Self>,
        mut transfer: Transfer,
    ) -> io::Result<Option<(Vec<u8>, Transfer)>> {
        if transfer.remaining() == 0 {
            return Ok(None);
        }
        let read = blocking(move || {
            let mut chunk = vec![0; transfer.remaining().min(BUFFER_BYTES as u64) as usize];
            transfer.read_exact(&mut chunk).map(|()| (chunk, transfer))
        });
        let (chunk, transfer) =
            read.await.inspect_err(|error| tracing::warn!("a transfer is cut short: {error}"))?;
        let is_last = transfer.remaining() == 0;
        self.patience.send_replace(if is_last { self.settings.idle_limit } else { STALL_PATIENCE });
        Ok(Some((chunk, transfer)))
    }
}

fn refuse((status, words): Failure) -> Response {
    let retry =
        (status == StatusCode::TOO_MANY_REQUESTS).then_some([(header::RETRY_AFTER, RETRY_AFTER)]);
    (status, [(header::CONNECTION, "close")], retry, words).into_response()
}
