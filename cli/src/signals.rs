//! The signals that ask a command to stop.

use std::io;
use std::process::ExitCode;

use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

/// A listener for SIGINT and SIGTERM.
pub struct Interrupts {
    interrupt: unix::Signal,
    terminate: unix::Signal,
}

/// A signal that has been received.
#[derive(Clone, Copy)]
pub struct Interrupt {
    pub signal: Signal,
}

impl Interrupts {
    pub fn listen() -> io::Result<Self> {
        Ok(Interrupts {
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminate: unix::signal(SignalKind::terminate())?,
        })
    }

    pub async fn next(&mut self) -> Interrupt {
        tokio::select! {
            _ = self.interrupt.recv() => Interrupt { signal: Signal::INT },
            _ = self.terminate.recv() => Interrupt { signal: Signal::TERM },
        }
    }
}

impl Interrupt {
    pub fn exit_code(self) -> ExitCode {
        killed_by(self.signal.as_raw())
    }
}

/// The status by which a shell reports death by a signal.
pub fn killed_by(signal: i32) -> ExitCode {
    u8::try_from(128 + signal).map_or(ExitCode::FAILURE, ExitCode::from)
}
