//! Lets `spinnery store` read the store while the daemon writes it.
//!
//! redb can share a file between processes, but then syncs twice for each commit. Instead the
//! daemon listens on a Unix socket in the store's directory, so only those who could read the files
//! anyway can reach it. The daemon keeps a read transaction open for each client, so that the pages
//! of that commit stay unchanged, and the client reads them directly from the file.
//!
//! 1. The daemon sends the protocol's version, redb's header, and the key file with its length.
//! 2. The client reads the file, and sends one byte.
//! 3. The daemon sends that byte back if the commit has been preserved throughout.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use tracing::warn;

use super::DATABASE_FILE;
use super::database::Database;
use super::draft::ignore_not_found;
use super::image::StoreImage;
use super::pages::{HEADER_BYTES, Header};

const SOCKET_FILE: &str = "snapshots.socket";
const PROTOCOL_VERSION: u8 = 1;
/// How long a client may take. It is limited because the file grows with every write while a
/// snapshot is open.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(600);

/// The socket's path by way of the open directory, because a socket's path may have at most 107
/// bytes.
fn socket_path(directory: &File) -> PathBuf {
    format!("/proc/self/fd/{}/{SOCKET_FILE}", directory.as_raw_fd()).into()
}

/// The thread that serves snapshots, to one client at a time, until this value is dropped.
pub struct SnapshotServer {
    listener: Arc<UnixListener>,
    path: PathBuf,
}

impl SnapshotServer {
    pub fn start(directory: &Path, database: Weak<Mutex<Database>>) -> io::Result<Self> {
        let path = directory.join(SOCKET_FILE);
        ignore_not_found(fs::remove_file(&path))?;
        let directory = File::open(directory)?;
        let listener = Arc::new(UnixListener::bind(socket_path(&directory))?);
        let server = SnapshotServer { listener: Arc::clone(&listener), path };
        std::thread::Builder::new().name("snapshots".into()).spawn(move || {
            while database.strong_count() > 0 {
                let served = listener.accept().and_then(|(client, _)| serve(client, &database));
                if let Err(error) = served
                    && database.strong_count() > 0
                {
                    warn!(%error, "a snapshot of the store was not read to its end");
                    std::thread::sleep(Duration::from_millis(100));
                }
            }
        })?;
        Ok(server)
    }
}

impl Drop for SnapshotServer {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
        // This wakes the thread from `accept`.
        let _ = rustix::net::shutdown(&*self.listener, rustix::net::Shutdown::Both);
    }
}

fn with_database<T>(
    database: &Weak<Mutex<Database>>,
    work: impl FnOnce(&mut Database) -> io::Result<T>,
) -> io::Result<T> {
    let database = database.upgrade().ok_or_else(|| io::Error::other("the store is closed"))?;
    work(&mut database.lock().unwrap_or_else(PoisonError::into_inner))
}

fn serve(mut client: UnixStream, database: &Weak<Mutex<Database>>) -> io::Result<()> {
    client.set_read_timeout(Some(CLIENT_TIMEOUT))?;
    client.set_write_timeout(Some(CLIENT_TIMEOUT))?;
    let snapshot = with_database(database, Database::snapshot)?;
    let length = (snapshot.keys.len() as u64).to_be_bytes();
    client.write_all(&[&[PROTOCOL_VERSION], &snapshot.header.0[..], &length].concat())?;
    client.write_all(&snapshot.keys)?;
    let mut done = [0];
    client.read_exact(&mut done)?;
    if with_database(database, |database| Ok(database.has_preserved(&snapshot)))? {
        client.write_all(&done)?;
    }
    client.shutdown(Shutdown::Both)
}

/// Runs `read` on a snapshot of the store that a daemon has open in `directory`.
pub fn read_live<T>(
    directory: &Path,
    read: impl FnOnce(&StoreImage) -> io::Result<T>,
) -> io::Result<T> {
    let unavailable = |error: io::Error| {
        io::Error::other(format!(
            "a process has it open, and does not provide a snapshot ({error}). It may be starting \
             or stopping, or its store may be failing; see its log, and try again"
        ))
    };
    let opened = File::open(directory)?;
    let mut daemon = UnixStream::connect(socket_path(&opened)).map_err(unavailable)?;
    daemon.set_read_timeout(Some(CLIENT_TIMEOUT))?;
    let (header, keys) = receive(&mut daemon).map_err(unavailable)?;
    let result = read(&StoreImage::live(File::open(directory.join(DATABASE_FILE))?, header, keys))?;
    daemon.write_all(&[0]).and_then(|()| daemon.read_exact(&mut [0])).map_err(unavailable)?;
    Ok(result)
}

fn receive(daemon: &mut UnixStream) -> io::Result<(Header, Vec<u8>)> {
    let mut version = [0];
    daemon.read_exact(&mut version)?;
    if version != [PROTOCOL_VERSION] {
        return Err(io::Error::other("it is another release of Spinnery"));
    }
    let mut header = Header([0; HEADER_BYTES]);
    daemon.read_exact(&mut header.0)?;
    let mut length = [0; 8];
    daemon.read_exact(&mut length)?;
    let mut keys = Vec::new();
    daemon.take(u64::from_be_bytes(length)).read_to_end(&mut keys)?;
    Ok((header, keys))
}
