//! The fork server: one small helper process, which forks a copy of itself for each supervisor.
//!
//! A copy shares every page that the dynamic linker has written, so it takes less memory than a
//! program that is run anew, and starts sooner. The daemon cannot fork them itself, because it has
//! threads, and holds keys that a supervisor must not have.
//!
//! A request is one byte with the new supervisor's sockets attached.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::process::Stdio;

use rustix::cmsg_space;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::process::{getpid, setpgid};
use serde::{Deserialize, Serialize};
use spinnery_container_executor::processes;
use spinnery_records::ContainerId;
use tokio::io::Interest;
use tokio::sync::Mutex;

use super::supervisor;
use crate::executor::Executor;
use crate::helper::{Channel, Helper, Parent, Role};
use crate::os::sys::{self, Side};

/// The fork server's last argument is this many blanks. A supervisor overwrites them with its
/// container's id, for `ps` to show.
const TITLE_BYTES: usize = 80;

/// The first message to a supervisor, which says whose it is.
#[derive(Serialize, Deserialize)]
struct SupervisorIdentity {
    container: String,
    exit_file: PathBuf,
}

/// The answer to that: the supervisor's pid, or why the fork failed.
type ForkResult = Result<i32, String>;

/// The NodeManager's handle to the fork server, which starts with the first container, and again if
/// it is killed.
#[derive(Default)]
pub struct ForkServer(Mutex<Option<Helper>>);

impl ForkServer {
    /// Forks a supervisor, and returns the channel to it and its pid. It then waits for its spec.
    pub async fn start_supervisor(
        &self,
        executor: &Executor,
        id: ContainerId,
        exit_file: PathBuf,
        listener: Option<UnixListener>,
    ) -> io::Result<(Channel, i32)> {
        let identity = SupervisorIdentity { container: id.to_string(), exit_file };
        // A fork server that is killed loses the requests in its queue, so there is a second try.
        for _ in 0..2 {
            let (mut channel, theirs) = Channel::pair()?;
            channel.send(&identity).await?;
            let sockets = [Some(theirs.as_fd()), listener.as_ref().map(AsFd::as_fd)];
            self.request(executor, &sockets.into_iter().flatten().collect::<Vec<_>>()).await?;
            drop(theirs);
            if let Some(forked) = channel.receive::<ForkResult>().await {
                return Ok((channel, forked.map_err(io::Error::other)?));
            }
        }
        Err(io::Error::other("the fork server keeps exiting"))
    }

    async fn request(&self, executor: &Executor, sockets: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut server = self.0.lock().await;
        if let Some(helper) = &*server
            && send(helper, sockets).await.is_ok()
        {
            return Ok(());
        }
        let mut command = executor.own_helper(Role::Supervise);
        // Supervisors may outlive this daemon. If they held its standard error, the reader of its
        // log would never see the end.
        command.arg(" ".repeat(TITLE_BYTES)).stderr(Stdio::null());
        send(server.insert(Helper::spawn(command)?), sockets).await
    }

    /// Ends the fork server. The supervisors run on.
    pub async fn close(&self) {
        if let Some(mut helper) = self.0.lock().await.take() {
            let _ = helper.process.kill().await;
        }
    }
}

async fn send(server: &Helper, sockets: &[BorrowedFd<'_>]) -> io::Result<()> {
    let socket = server.channel.socket();
    let attempt = || {
        let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(2))];
        let mut attached = SendAncillaryBuffer::new(&mut space);
        attached.push(SendAncillaryMessage::ScmRights(sockets));
        Ok(sendmsg(socket, &[IoSlice::new(&[0])], &mut attached, SendFlags::NOSIGNAL)?)
    };
    socket.async_io(Interest::WRITABLE, attempt).await.map(drop)
}

/// The fork server's main function, which returns when the NodeManager disconnects. Each supervisor
/// returns from here too.
pub fn run() -> io::Result<()> {
    let arguments_end = processes::own_arguments_end();
    sys::reap_children_automatically();
    while let Some((parent, listener)) = next_request()? {
        match sys::fork_without_input() {
            Ok(Side::Parent) => {}
            Ok(Side::Child) => return become_supervisor(parent, listener, arguments_end),
            Err(error) => _ = parent.send(&ForkResult::Err(error.to_string())),
        }
    }
    Ok(())
}

fn next_request() -> io::Result<Option<(Parent, Option<UnixListener>)>> {
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(2))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    recvmsg(io::stdin(), &mut [IoSliceMut::new(&mut [0])], &mut attached, RecvFlags::CMSG_CLOEXEC)?;
    let Some(RecvAncillaryMessage::ScmRights(mut sockets)) = attached.drain().next() else {
        return Ok(None);
    };
    let parent = sockets.next().map(|socket: OwnedFd| Parent::new(socket.into()));
    Ok(parent.map(|parent| (parent, sockets.next().map(UnixListener::from))))
}

fn become_supervisor(
    mut parent: Parent,
    listener: Option<UnixListener>,
    arguments_end: Option<u64>,
) -> io::Result<()> {
    setpgid(None, None)?;
    let SupervisorIdentity { container, exit_file } = parent.receive()?;
    if let Some(end) = arguments_end {
        let _ = show_in_ps(&container, end);
    }
    parent.send(&ForkResult::Ok(getpid().as_raw_pid()))?;
    supervisor::run(parent, listener, &exit_file)
}

fn show_in_ps(container: &str, arguments_end: u64) -> io::Result<()> {
    // It replaces every argument after the role, each of which ends with a zero byte.
    let length: usize = std::env::args_os().skip(2).map(|argument| argument.len() + 1).sum();
    let title = format!("{container:\0<length$.TITLE_BYTES$}");
    let memory = File::options().write(true).open("/proc/self/mem")?;
    memory.write_all_at(title.as_bytes(), arguments_end.saturating_sub(length as u64))
}
