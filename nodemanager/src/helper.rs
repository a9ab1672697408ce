//! Helper processes, which the NodeManager starts by running its own program again, and the channel
//! to each.
//!
//! A helper's standard input is a socket, on which both sides write one JSON value a line. The
//! socket closes when the NodeManager dies, which is how a helper knows not to outlive it. Only a
//! supervisor may outlive it, and the next NodeManager then reaches it through
//! `runtime::process::socket`.

use std::ffi::OsString;
use std::io::{self, BufRead, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

/// The longest line that a helper may send. It may be running as a job's user.
const MAX_REPORT_BYTES: u64 = 64 * 1024;

/// The job of a helper process, which its first argument names. Running processes of an older
/// release pass these flags, so they must not change.
#[derive(Clone, Copy)]
pub enum Role {
    /// The fork server, and each supervisor that it forks.
    Supervise,
    /// Creates a container's work directory as the job's user, and becomes the container.
    Start,
    /// Fetches one resource.
    Localize,
    /// Uploads logs, or deletes old uploads.
    Logs,
    /// Only finds out whether the stores can be hidden.
    ProbeStoreHiding,
}

impl Role {
    pub fn flag(self) -> &'static str {
        match self {
            Role::Supervise => "--helper=supervise",
            Role::Start => "--helper=start",
            Role::Localize => "--helper=localize",
            Role::Logs => "--helper=logs",
            Role::ProbeStoreHiding => "--helper=try-hiding",
        }
    }
}

/// Turns a message into its line.
pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

/// A helper's end of the socket, which leads to the NodeManager.
pub struct Parent(io::BufReader<UnixStream>);

impl Parent {
    /// Takes the socket that is this process's standard input.
    pub fn connect() -> io::Result<Parent> {
        Ok(Parent::new(io::stdin().as_fd().try_clone_to_owned()?.into()))
    }

    pub fn new(socket: UnixStream) -> Parent {
        Parent(io::BufReader::new(socket))
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line)?;
        Ok(serde_json::from_slice(&line)?)
    }

    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        self.0.get_ref().write_all(&encode(message)?)
    }

    /// Has this process exit when the NodeManager closes the socket. It is for a helper that
    /// expects no more messages.
    pub fn exit_on_disconnect(&self) -> io::Result<()> {
        let mut socket = self.socket().try_clone()?;
        let watch = move || {
            let _ = socket.read(&mut [0]);
            std::process::exit(1);
        };
        std::thread::Builder::new().spawn(watch).map(drop)
    }

    /// Whether a message is in the read buffer, where polling the socket does not show it.
    pub fn has_message(&self) -> bool {
        !self.0.buffer().is_empty()
    }

    pub fn socket(&self) -> &UnixStream {
        self.0.get_ref()
    }
}

/// The NodeManager's end of the socket.
pub struct Channel {
    socket: BufReader<tokio::net::UnixStream>,
    line: Vec<u8>,
}

impl Channel {
    pub fn new(socket: tokio::net::UnixStream) -> Self {
        Channel { socket: BufReader::with_capacity(256, socket), line: Vec::new() }
    }

    /// A new channel, and its other end.
    pub fn pair() -> io::Result<(Channel, OwnedFd)> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        Ok((Channel::new(tokio::net::UnixStream::from_std(ours)?), theirs.into()))
    }

    pub fn socket(&self) -> &tokio::net::UnixStream {
        self.socket.get_ref()
    }

    /// Shuts the sending side down, and waits until the other end has closed too.
    pub async fn close(mut self) {
        let _ = self.socket.shutdown().await;
        let _ = tokio::io::copy_buf(&mut self.socket, &mut tokio::io::sink()).await;
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.send_encoded(&encode(message)?).await
    }

    /// Sends a line that [`encode`] has produced.
    pub async fn send_encoded(&mut self, line: &[u8]) -> io::Result<()> {
        self.socket.write_all(line).await
    }

    /// The next message, or none if the helper has gone. Safe to cancel.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        let limit = MAX_REPORT_BYTES.saturating_sub(self.line.len() as u64);
        (&mut self.socket).take(limit).read_until(b'\n', &mut self.line).await.ok()?;
        serde_json::from_slice(&std::mem::take(&mut self.line)).ok()
    }
}

/// A helper process, and the channel to it.
pub struct Helper {
    pub process: Child,
    pub channel: Channel,
}

impl Helper {
    /// Starts a helper with an empty environment.
    pub fn spawn(command: Command) -> io::Result<Helper> {
        Helper::spawn_with(command, Vec::new())
    }

    /// Starts a helper whose environment has only these variables.
    pub fn spawn_with(
        mut command: Command,
        variables: Vec<(&str, OsString)>,
    ) -> io::Result<Helper> {
        let (channel, theirs) = Channel::pair()?;
        // In a group of its own, Ctrl-C reaches it only by way of the NodeManager's shutdown.
        command.env_clear().envs(variables).process_group(0).stdin(theirs).stdout(Stdio::null());
        Ok(Helper { process: command.spawn()?, channel })
    }

    /// Closes the socket, which tells the helper to end, and waits until it has. Returns how it
    /// ended, with what it wrote to its standard error if that is a pipe.
    pub async fn close(self) -> String {
        let Helper { mut process, channel } = self;
        drop(channel);
        let mut output = Vec::new();
        if let Some(errors) = process.stderr.take() {
            let _ = errors.take(MAX_REPORT_BYTES).read_to_end(&mut output).await;
        }
        let status = process
            .wait()
            .await
            .map_or_else(|error| error.to_string(), |status| status.to_string());
        format!("{} ({status})", String::from_utf8_lossy(&output).trim()).trim_start().to_owned()
    }
}
