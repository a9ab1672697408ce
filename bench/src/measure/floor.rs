//! What a daemon's calls cost if it does nothing but read each and write a reply.

use std::convert::Infallible;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use mio::{Events, Interest, Poll, Token};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::Interval;

use super::RUNS;
use crate::load::nodes::turns;
use crate::report::Runs;
use crate::usage::own_thread_cpu;

/// Those of the smallest heartbeat and its reply.
const CALL_BYTES: usize = 150;
const REPLY_BYTES: usize = 40;
const INTERVAL: Duration = Duration::from_secs(1);

/// The cores that it takes to answer `peers`, who each call once a second on a connection of their own.
pub async fn cores(peers: usize, window: Duration) -> Result<Runs> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    let (mut callers, mut sockets) = (JoinSet::new(), Vec::new());
    let start = Instant::now();
    for place in 0..peers {
        let caller = connect(listener.local_addr()?)?;
        let (socket, _) = listener.accept()?;
        socket.set_nonblocking(true).and(socket.set_nodelay(true))?;
        sockets.push(mio::net::TcpStream::from_std(socket));
        let first = start + INTERVAL * place as u32 / peers as u32;
        callers.spawn(keep_calling(caller, turns(first.into(), INTERVAL)));
    }
    spawn_blocking(move || answer(sockets, window)).await?
}

fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let socket = std::net::TcpStream::connect(address)?;
    socket.set_nonblocking(true).and(socket.set_nodelay(true))?;
    TcpStream::from_std(socket)
}

async fn keep_calling(mut socket: TcpStream, mut turns: Interval) -> io::Result<Infallible> {
    loop {
        turns.tick().await;
        socket.write_all(&[0; CALL_BYTES]).await?;
        socket.read_exact(&mut [0; REPLY_BYTES]).await?;
    }
}

/// The first window only warms up.
fn answer(mut sockets: Vec<mio::net::TcpStream>, window: Duration) -> Result<Runs> {
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(1024));
    for (place, socket) in sockets.iter_mut().enumerate() {
        poll.registry().register(socket, Token(place), Interest::READABLE)?;
    }
    let mut cores = Runs::default();
    for run in 0..=RUNS {
        let (began, cpu_before, mut calls) = (Instant::now(), own_thread_cpu(), 0);
        while began.elapsed() < window {
            poll.poll(&mut events, Some(window))?;
            for event in &events {
                let socket = &mut sockets[event.token().0];
                socket.read_exact(&mut [0; CALL_BYTES])?;
                socket.write_all(&[0; REPLY_BYTES])?;
                calls += 1;
            }
        }
        let due = sockets.len() as f64 * window.div_duration_f64(INTERVAL);
        ensure!(f64::from(calls) > due * 0.9, "only {calls} of {due} calls came");
        if run > 0 {
            cores.push((own_thread_cpu() - cpu_before).div_duration_f64(began.elapsed()));
        }
    }
    Ok(cores)
}
