//! What a daemon's calls cost if it does nothing but read each and write a reply.

use std::convert::Infallible;
use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use mio::{Events, Interest, Poll, Token};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::sleep;

use super::{RUNS, repeat};
use crate::load::nodes::turns;
use crate::load::pause;
use crate::report::Runs;
use crate::usage::own_thread_cpu;

/// Those of the smallest heartbeat and its reply.
const CALL_BYTES: usize = 150;
const REPLY_BYTES: usize = 40;
const INTERVAL: Duration = Duration::from_secs(1);

/// The cores that it takes to answer `peers`, who each call once a second on a connection of their own.
pub async fn cores(peers: usize, window: Duration) -> Result<Runs> {
    let (_callers, sockets) = crowd(peers)?;
    spawn_blocking(move || answer(sockets, window)).await?
}

/// The 99th percentile, in milliseconds, of the calls of one more peer, who hardly pauses.
pub async fn latency(peers: usize, window: Duration) -> Result<Runs> {
    let ((_callers, mut sockets), (mut caller, socket)) = (crowd(peers)?, connect(&listen()?)?);
    sockets.push(socket);
    let answering = spawn_blocking(move || answer(sockets, window));
    sleep(window / 2).await;
    let latencies = repeat(async || {
        let (mut latencies, began) = (Runs::default(), Instant::now());
        while began.elapsed() < window {
            let called_at = Instant::now();
            call(&mut caller).await?;
            latencies.push(called_at.elapsed().as_secs_f64() * 1e3);
            pause().await?;
        }
        Ok(latencies.quantile(0.99))
    })
    .await;
    answering.await?.and(latencies)
}

/// Peers who call until they are dropped, and the other ends of their connections.
fn crowd(peers: usize) -> io::Result<(JoinSet<io::Result<Infallible>>, Vec<mio::net::TcpStream>)> {
    let (listener, start) = (listen()?, Instant::now());
    let (mut callers, mut sockets) = (JoinSet::new(), Vec::new());
    for place in 0..peers {
        let (mut caller, socket) = connect(&listener)?;
        let mut turns = turns((start + INTERVAL * place as u32 / peers as u32).into(), INTERVAL);
        callers.spawn(async move {
            loop {
                turns.tick().await;
                call(&mut caller).await?;
            }
        });
        sockets.push(socket);
    }
    Ok((callers, sockets))
}

fn listen() -> io::Result<TcpListener> {
    TcpListener::bind("127.0.0.1:0")
}

fn connect(listener: &TcpListener) -> io::Result<(TcpStream, mio::net::TcpStream)> {
    let (caller, (socket, _)) =
        (std::net::TcpStream::connect(listener.local_addr()?)?, listener.accept()?);
    for end in [&caller, &socket] {
        end.set_nonblocking(true).and(end.set_nodelay(true))?;
    }
    Ok((TcpStream::from_std(caller)?, mio::net::TcpStream::from_std(socket)))
}

async fn call(socket: &mut TcpStream) -> io::Result<()> {
    socket.write_all(&[0; CALL_BYTES]).await?;
    socket.read_exact(&mut [0; REPLY_BYTES]).await.map(drop)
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
