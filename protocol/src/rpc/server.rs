//! Accepts connections, and deals them out to the boards.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep};
use tracing::{error, warn};

use super::board::{Board, Message};
use super::connection::Connection;
use super::router::{Port, Service};
use super::shares::Shares;
use super::socket::Socket;
use super::turns::{Turns, rotate, take_turns};

const MOST_BOARDS: usize = 16;
/// A connection outlasts its time limit by at most this.
const SWEEP_SECONDS: u16 = 5;

pub struct Server {
    listener: TcpListener,
    max_frame_bytes: usize,
    threads_for_lists: Option<Handle>,
}

struct OpenPort {
    dealing: BoxFuture<'static, Infallible>,
    boards: Vec<Box<dyn Turns>>,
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

    /// Serves until it is dropped, which closes every connection. It returns only if it fails.
    pub async fn serve<S: Service>(self, service: Arc<S>) {
        let Err(error) = run([self.open(service)]).await;
        error!(%error, "a port cannot watch its connections");
    }

    /// Like [`Server::serve`], for two ports. When both have calls, `urgent` has the first turn.
    pub async fn serve_both(
        urgent: (Server, Arc<impl Service>),
        patient: (Server, Arc<impl Service>),
    ) {
        let Err(error) = run([urgent.0.open(urgent.1), patient.0.open(patient.1)]).await;
        error!(%error, "two ports cannot watch their connections");
    }

    fn open<S: Service>(self, service: Arc<S>) -> io::Result<OpenPort> {
        let port = Arc::new(Port {
            service,
            router: S::routes(),
            shares: Shares::default(),
            threads_for_lists: self.threads_for_lists.clone().unwrap_or_else(Handle::current),
            max_frame_bytes: self.max_frame_bytes,
            connections: AtomicUsize::new(0),
        });
        let (mut boards, mut mailboxes) = (Vec::<Box<dyn Turns>>::new(), VecDeque::new());
        for _ in 0..board_count() {
            let board = Board::new(Arc::clone(&port))?;
            mailboxes.push_back(board.mailbox.clone());
            boards.push(Box::new(board));
        }
        Ok(OpenPort { dealing: self.deal_out(port, mailboxes).boxed(), boards })
    }

    async fn deal_out<S: Service>(
        self,
        port: Arc<Port<S>>,
        mut mailboxes: VecDeque<UnboundedSender<Message<S>>>,
    ) -> Infallible {
        // Those who have not logged in, oldest first. To drop a sender is to hang up.
        let mut strangers = VecDeque::<oneshot::Sender<()>>::new();
        let mut sweeps = interval(Duration::from_secs(SWEEP_SECONDS.into()));
        sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let (socket, peer) = tokio::select! {
                biased;
                _ = sweeps.tick() => {
                    for mailbox in &mailboxes {
                        let _ = mailbox.send(Message::SecondsPassed(SWEEP_SECONDS));
                    }
                    continue;
                }
                accepted = self.accept() => accepted,
            };
            while strangers.pop_front_if(|stranger| stranger.is_closed()).is_some() {}
            let is_full = port.connections.load(Ordering::Relaxed) >= S::MAX_CONNECTIONS;
            if is_full && strangers.pop_front().is_none() {
                warn!(%peer, "refused a connection: the port has {}", S::MAX_CONNECTIONS);
                continue;
            }
            port.connections.fetch_add(1, Ordering::Relaxed);
            let (stranger, dismissal) = oneshot::channel();
            strangers.push_back(stranger);
            let connection = Connection::new(socket, peer, dismissal);
            let _ = mailboxes[0].send(Message::Arrival(Box::new(connection)));
            mailboxes.rotate_left(1);
        }
    }

    async fn accept(&self) -> (Socket, SocketAddr) {
        loop {
            let accepted = self.listener.accept().await;
            match accepted.and_then(|(stream, peer)| Ok((Socket::new(stream)?, peer))) {
                Ok(accepted) => return accepted,
                // Mostly a lack of descriptors, which passes as connections close.
                Err(error) => warn!(%error, "cannot accept a connection"),
            }
            sleep(Duration::from_millis(250)).await;
        }
    }
}

/// A port has one for each of the runtime's threads.
fn board_count() -> usize {
    Handle::current().metrics().num_workers().min(MOST_BOARDS)
}

/// Each task gets one board of every port.
async fn run(ports: impl IntoIterator<Item = io::Result<OpenPort>>) -> io::Result<Infallible> {
    let mut ports = ports.into_iter().collect::<io::Result<Vec<_>>>()?;
    let mut tasks = JoinSet::new();
    for _ in 0..board_count() {
        tasks.spawn(take_turns(ports.iter_mut().filter_map(|port| port.boards.pop()).collect()));
    }
    tokio::select! {
        Some(failure) = tasks.join_next() => failure?,
        never = rotate(ports.into_iter().map(|port| port.dealing).collect()) => Ok(never),
    }
}
