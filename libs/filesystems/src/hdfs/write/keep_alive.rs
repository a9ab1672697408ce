//! Keeps a lease or a connection from expiring while the writer's own thread is busy or blocked.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

/// A thread that runs a closure at intervals, until this value is dropped.
pub struct KeepAlive {
    _stop: Sender<()>,
}

impl KeepAlive {
    pub fn every(interval: Duration, mut act: impl FnMut() + Send + 'static) -> io::Result<Self> {
        let (stop, stopped) = mpsc::channel();
        thread::Builder::new().name("hdfs-keep-alive".into()).spawn(move || {
            while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                act();
            }
        })?;
        Ok(KeepAlive { _stop: stop })
    }
}
