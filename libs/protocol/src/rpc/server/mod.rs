//! The RPC server, which accepts connections and gives each a task.

mod port;
mod quotas;
mod response;
mod router;
mod service;
mod session;
mod socket;
mod task;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use port::Port;
pub use quotas::{Quota, Quotas};
pub use router::{Request, Router};
pub use service::{Authentication, Identity, Mechanism, Peer, RefusedConnection, Service};
pub use session::{ServerEvent, ServerSession};
use socket::Socket;
use task::ConnectionTask;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::warn;

const MAX_BLOCKING_HANDSHAKES: usize = 4;
const ACCEPT_RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// A port that is bound, and not yet served.
pub struct Server {
    listener: TcpListener,
    authentication: Arc<Authentication>,
    max_frame_bytes: usize,
    threads_for_lists: Option<Handle>,
}

impl Server {
    pub fn new(
        listener: TcpListener,
        authentication: Authentication,
        max_frame_bytes: usize,
    ) -> Self {
        // After a restart every node calls at once. The kernel cuts this to `net.core.somaxconn`.
        let _ = rustix::net::listen(&listener, i32::MAX);
        Server {
            listener,
            authentication: Arc::new(authentication),
            max_frame_bytes,
            threads_for_lists: None,
        }
    }

    /// Runs the methods of [`Router::route_list`] on another runtime, so that they do not delay
    /// short calls.
    pub fn with_threads_for_lists(self, threads: Handle) -> Self {
        Server { threads_for_lists: Some(threads), ..self }
    }

    /// Serves until it is dropped, which closes every connection.
    pub async fn serve<S: Service>(self, service: Arc<S>) {
        let port = Arc::new(Port {
            service,
            router: S::routes(),
            authentication: Arc::clone(&self.authentication),
            blocking_handshakes: Semaphore::new(MAX_BLOCKING_HANDSHAKES),
            quotas: Quotas::default(),
            threads_for_lists: self.threads_for_lists.clone().unwrap_or_else(Handle::current),
            max_frame_bytes: self.max_frame_bytes,
        });
        let mut connections = JoinSet::new();
        // The connections that have not authenticated, oldest first. Dropping a sender closes one.
        let mut unauthenticated = VecDeque::<oneshot::Sender<()>>::new();
        loop {
            let (socket, peer) = tokio::select! {
                biased;
                // A panic in a handler closes only its own connection.
                Some(_) = connections.join_next() => continue,
                accepted = self.accept() => accepted,
            };
            while unauthenticated.pop_front_if(|sender| sender.is_closed()).is_some() {}
            if connections.len() >= S::MAX_CONNECTIONS && unauthenticated.pop_front().is_none() {
                warn!(%peer, "refused a connection: the port has {}", S::MAX_CONNECTIONS);
                continue;
            }
            let (sender, eviction) = oneshot::channel();
            unauthenticated.push_back(sender);
            connections.spawn(ConnectionTask::new(Arc::clone(&port), socket, peer).run(eviction));
        }
    }

    async fn accept(&self) -> (Socket, SocketAddr) {
        loop {
            let accepted = self.listener.accept().await;
            match accepted.and_then(|(stream, peer)| Ok((Socket::new(stream)?, peer))) {
                Ok(accepted) => return accepted,
                // The usual cause is a lack of file descriptors, which ends as connections close.
                Err(error) => warn!(%error, "cannot accept a connection"),
            }
            sleep(ACCEPT_RETRY_INTERVAL).await;
        }
    }
}
