//! The socket on which a supervisor waits for the next NodeManager.
//!
//! It answers from before the supervisor starts until that exits. So, unlike a pid, it cannot come
//! to mean another process, and after a reboot it is refused.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use tokio::net::UnixStream;

use super::supervisor::{Report, Request};
use crate::helper::Channel;
use crate::os::IoContext;

/// Binds the socket, in place of any earlier one.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    let _ = fs::remove_file(path);
    shortened(path)
        .and_then(|(_directory, short)| UnixListener::bind(short))
        .context("listen on", path)
}

pub async fn connect(path: &Path) -> io::Result<Channel> {
    let (_directory, short) = shortened(path)?;
    UnixStream::connect(short).await.map(Channel::new)
}

/// Has a supervisor end its container, and waits until it has exited.
pub async fn stop_and_wait(mut supervisor: Channel) {
    let _ = supervisor.send(&Request::Stop).await;
    while supervisor.receive::<Report>().await.is_some() {}
}

/// Returns a short path to the same file, and the open directory that it depends on. A socket's
/// path may have only 107 bytes, and local directories are often deep.
fn shortened(path: &Path) -> io::Result<(File, PathBuf)> {
    let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let directory = File::open(directory)?;
    let short = Path::new(&format!("/proc/self/fd/{}", directory.as_raw_fd())).join(name);
    Ok((directory, short))
}
