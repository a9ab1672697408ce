//! Accepts connections.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::warn;

use super::connection::Connection;
use super::router::{Port, Service};
use super::shares::Shares;

pub struct Server {
    listener: TcpListener,
    max_frame_bytes: usize,
    threads_for_lists: Option<Handle>,
}

impl Server {
    pub fn new(listener: TcpListener, max_frame_bytes: usize) -> Self {
        // After a restart every node calls at once. The kernel cuts this to `net.core.somaxconn`.
        let _ = rustix::net::listen(&listener, i32::MAX);
        Server { listener, max_frame_bytes, threads_for_lists: None }
    }

    /// Has the methods of [`Router::route_list`] run there, out of the way of brief ones.
    pub fn with_threads_for_lists(self, threads: Handle) -> Self {
        Server { threads_for_lists: Some(threads), ..self }
    }

    /// Serves until it is dropped, which closes every connection.
    pub async fn serve<S: Service>(self, service: Arc<S>) {
        let port = Arc::new(Port {
            service,
            router: S::routes(),
            shares: Shares::default(),
            threads_for_lists: self.threads_for_lists.unwrap_or_else(Handle::current),
            max_frame_bytes: self.max_frame_bytes,
        });
        let mut connections = JoinSet::new();
        // Those who have not logged in, oldest first. To drop a sender is to hang up.
        let mut strangers = VecDeque::<oneshot::Sender<()>>::new();
        loop {
            let accepted = tokio::select! {
                biased;
                Some(_) = connections.join_next() => continue,
                accepted = self.listener.accept() => accepted,
            };
            let (socket, peer) = match accepted {
                Ok(accepted) => accepted,
                // Mostly a lack of descriptors, which passes as connections close.
                Err(error) => {
                    warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(250)).await;
                    continue;
                }
            };
            while strangers.pop_front_if(|stranger| stranger.is_closed()).is_some() {}
            if connections.len() >= S::MAX_CONNECTIONS && strangers.pop_front().is_none() {
                warn!(%peer, "refused a connection: the port has {}", S::MAX_CONNECTIONS);
                continue;
            }
            let (stranger, dismissal) = oneshot::channel();
            strangers.push_back(stranger);
            let mut connection = Connection::new(socket, peer, Arc::clone(&port));
            connections.spawn(async move { connection.run(dismissal).await });
        }
    }
}
