//! A forwarding port between a node and its ResourceManager, which a test can break.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

/// A port on loopback. It refuses connections until it is told otherwise.
pub struct Route {
    pub address: SocketAddr,
    /// Keeps the port from other tests while nothing listens on it.
    _reserved: TcpSocket,
    task: Option<JoinHandle<()>>,
}

fn bind(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseport(true).unwrap();
    socket.bind(address).unwrap();
    socket
}

impl Route {
    pub fn reserve() -> Route {
        let reserved = bind("127.0.0.1:0".parse().unwrap());
        Route { address: reserved.local_addr().unwrap(), _reserved: reserved, task: None }
    }

    /// Behaves like a machine whose ResourceManager has stopped.
    pub async fn refuse(&mut self) {
        if let Some(task) = self.task.take() {
            task.abort();
            let _ = task.await;
        }
    }

    pub async fn forward_to(&mut self, target: &str) {
        self.refuse().await;
        let listener = bind(self.address).listen(128).unwrap();
        self.task = Some(tokio::spawn(forward(listener, target.to_owned())));
    }

    /// Behaves like a network that drops every packet, which the kernel does while a port's queue
    /// is full.
    pub async fn fall_silent(&mut self) {
        self.refuse().await;
        let listener = bind(self.address).listen(0).unwrap();
        let filler = tokio::time::timeout(Duration::from_secs(1), TcpStream::connect(self.address));
        let filler = filler.await;
        self.task = Some(tokio::spawn(async move {
            let _held = (listener, filler);
            std::future::pending().await
        }));
    }
}

async fn forward(listener: TcpListener, target: String) {
    let mut connections = JoinSet::new();
    while let Ok((mut near, _)) = listener.accept().await {
        let mut far = TcpStream::connect(&target).await.unwrap();
        connections.spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
    }
}
