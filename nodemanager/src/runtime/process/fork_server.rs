//! Where supervisors come from: one small helper, which forks a copy of itself for each.
//!
//! A copy shares every page that the dynamic linker has written, so it takes a quarter of the
//! memory of a program that is run anew, and starts sooner. The daemon cannot fork them itself,
//! as it has threads, and keys that they should not keep.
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

/// The nursery's last argument is so many blanks, which make room for a container's id.
const TITLE_BYTES: usize = 80;

/// The first message to a supervisor.
#[derive(Serialize, Deserialize)]
struct SupervisorIdentity {
    container: String,
    exit_file: PathBuf,
}

/// The answer: the supervisor's pid, or why there is none.
type ForkResult = Result<i32, String>;

/// The NodeManager's end. The helper starts with the first container, and again if it is killed.
#[derive(Default)]
pub struct ForkServer(Mutex<Option<Helper>>);

impl ForkServer {
    /// Returns the way to a new supervisor, which waits for its assignment, and its pid.
    pub async fn start_supervisor(
        &self,
        executor: &Executor,
        id: ContainerId,
        exit_file: PathBuf,
        listener: Option<UnixListener>,
    ) -> io::Result<(Channel, i32)> {
        let identity = SupervisorIdentity { container: id.to_string(), exit_file };
        // A nursery that is killed takes the requests that wait for it along.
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
        Err(io::Error::other("the helper that starts them keeps ending"))
    }

    async fn request(&self, executor: &Executor, sockets: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut nursery = self.0.lock().await;
        if let Some(helper) = &*nursery
            && send(helper, sockets).await.is_ok()
        {
            return Ok(());
        }
        let mut command = executor.own_helper(Role::Supervise);
        // Supervisors may outlive this daemon, and whatever reads its log must see its end.
        command.arg(" ".repeat(TITLE_BYTES)).stderr(Stdio::null());
        send(nursery.insert(Helper::spawn(command)?), sockets).await
    }

    /// Ends the helper. The supervisors run on.
    pub async fn close(&self) {
        if let Some(mut helper) = self.0.lock().await.take() {
            let _ = helper.process.kill().await;
        }
    }
}

async fn send(nursery: &Helper, sockets: &[BorrowedFd<'_>]) -> io::Result<()> {
    let socket = nursery.channel.socket();
    let attempt = || {
        let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(2))];
        let mut attached = SendAncillaryBuffer::new(&mut space);
        attached.push(SendAncillaryMessage::ScmRights(sockets));
        Ok(sendmsg(socket, &[IoSlice::new(&[0])], &mut attached, SendFlags::NOSIGNAL)?)
    };
    socket.async_io(Interest::WRITABLE, attempt).await.map(drop)
}

/// The helper, until the NodeManager hangs up. Each supervisor returns from here too.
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
    let parent = sockets.next().map(|socket: OwnedFd| Parent::at(socket.into()));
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
    let room: usize = std::env::args_os().skip(2).map(|argument| argument.len() + 1).sum();
    let title = format!("{container:\0<room$.TITLE_BYTES$}");
    let memory = File::options().write(true).open("/proc/self/mem")?;
    memory.write_all_at(title.as_bytes(), arguments_end.saturating_sub(room as u64))
}
