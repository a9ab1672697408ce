//! A socket that never waits. Where it is pending, its board has an event when there is more to do.

use std::io::{self, Cursor};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::task::{Poll, ready};

use bytes::{Buf, BytesMut};
use mio::event::Event;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};

const READ_BYTES: usize = 32 * 1024;

/// It is idle nearly always, and then holds no buffer.
pub struct Socket {
    stream: TcpStream,
    inflow: Inflow,
    pub received: BytesMut,
    unsent: Cursor<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Inflow {
    Drained,
    Readable,
    /// No further event will tell of the end, so it is read up to there.
    Ending,
}

impl Socket {
    pub fn new(stream: tokio::net::TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let (stream, received) = (TcpStream::from_std(stream.into_std()?), BytesMut::new());
        Ok(Socket { stream, inflow: Inflow::Drained, received, unsent: Cursor::default() })
    }

    pub fn register(&mut self, registry: &Registry, token: Token) -> io::Result<()> {
        registry.register(&mut self.stream, token, Interest::READABLE | Interest::WRITABLE)
    }

    pub fn note(&mut self, event: &Event) {
        if event.is_read_closed() || event.is_error() {
            self.inflow = Inflow::Ending;
        } else if event.is_readable() && self.inflow == Inflow::Drained {
            self.inflow = Inflow::Readable;
        }
    }

    /// For the log. The kernel forgets it when a connection is reset.
    pub fn peer(&self) -> Option<impl tracing::Value> {
        self.stream.peer_addr().ok().map(tracing::field::display)
    }

    /// Whether a frame is under way, in either direction.
    pub fn is_amid_frame(&self) -> bool {
        !self.received.is_empty() || self.unsent.has_remaining()
    }

    /// Adds to `received`. The peer's hanging up is an `UnexpectedEof`.
    pub fn poll_receive(&mut self) -> Poll<io::Result<()>> {
        if self.received.is_empty() {
            self.received = BytesMut::new();
        }
        let inflow = std::mem::replace(&mut self.inflow, Inflow::Drained);
        if inflow == Inflow::Drained {
            return Poll::Pending;
        }
        let mut room = [MaybeUninit::uninit(); READ_BYTES];
        let ((read, unused), _) =
            ready!(polled(recv(&self.stream, &mut room, RecvFlags::empty())))?;
        // After a short read, another would only cost a system call to learn that it has nothing.
        if unused.is_empty() || inflow == Inflow::Ending {
            self.inflow = inflow;
        }
        self.received.extend_from_slice(read);
        Poll::Ready(if read.is_empty() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) })
    }

    /// What was sent before must have been flushed.
    pub fn send(&mut self, bytes: Vec<u8>) {
        self.unsent = Cursor::new(bytes);
    }

    pub fn poll_flush(&mut self) -> Poll<io::Result<()>> {
        while self.unsent.has_remaining() {
            let sent =
                ready!(polled(send(&self.stream, self.unsent.chunk(), SendFlags::NOSIGNAL)))?;
            self.unsent.advance(sent);
        }
        self.unsent = Cursor::default();
        Poll::Ready(Ok(()))
    }

    pub fn stop_sending(&self) -> io::Result<()> {
        self.stream.shutdown(Shutdown::Write)
    }
}

fn polled<T>(outcome: Result<T, Errno>) -> Poll<io::Result<T>> {
    match outcome {
        Err(Errno::WOULDBLOCK) => Poll::Pending,
        outcome => Poll::Ready(outcome.map_err(io::Error::from)),
    }
}
