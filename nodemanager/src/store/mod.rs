//! What outlives the NodeManager: one private folder, with a file `KIND.NAME` for each record.
//!
//! Nothing here waits for the disk. What the kernel has taken outlasts the daemon, and whatever
//! loses it, such as a power cut, also ends the containers that it describes.

mod loading;
pub mod records;
mod writer;

use std::fmt::Display;
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use serde::Serialize;
use sha1::{Digest, Sha1};
use spinnery_conf::node::{NodeManagerSettings, RestartSettings};
use spinnery_records::ContainerId;
use spinnery_storage::{Format, OpenError};
use tokio::time::timeout;

pub use self::loading::{Contents, SavedContainer};
use self::writer::Writer;
use crate::StartError;
use crate::disks::make_folder;

/// The version also covers what is said to a supervisor, which outlives an upgrade too.
const FORMAT: Format = Format { version: 1 };
/// Hadoop's default limit for a whole call.
pub const MAX_RECORD_BYTES: usize = 128 << 20;
const PATIENCE: Duration = Duration::from_secs(60);
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Node,
    Keys,
    /// The key of an attempt's NM token.
    Attempt,
    Application,
    /// Hadoop's `StartContainerRequestProto`, as it came.
    Launch,
    /// The identifier of a container's latest token, if it was resized.
    Size,
    Run,
    Leader,
    Stop,
    /// It outlasts the container's other records, until its token has expired.
    End,
    /// An entry of the cache.
    Resource,
}

impl Kind {
    const NAMES: [(Kind, &str); 11] = [
        (Kind::Node, "node"),
        (Kind::Keys, "keys"),
        (Kind::Attempt, "attempt"),
        (Kind::Application, "application"),
        (Kind::Launch, "launch"),
        (Kind::Size, "size"),
        (Kind::Run, "run"),
        (Kind::Leader, "leader"),
        (Kind::Stop, "stop"),
        (Kind::End, "end"),
        (Kind::Resource, "resource"),
    ];

    /// The kind of a record's file, and the name of the record.
    fn of(file: &str) -> Option<(Kind, &str)> {
        let (kind, name) = file.split_once('.').unwrap_or((file, ""));
        Kind::NAMES.iter().find(|it| it.1 == kind).map(|it| (it.0, name))
    }

    /// The name is empty where there is only one of the kind.
    fn file(self, name: impl Display) -> String {
        let kind = Kind::NAMES.iter().find(|it| it.0 == self).map_or("", |it| it.1);
        format!("{kind}.{name}").trim_end_matches('.').to_owned()
    }
}

/// Tells when the changes up to some point are in the store, or why they are not.
pub type Receipt = Shared<BoxFuture<'static, Result<(), String>>>;

/// Changes are written in the order of the calls, which never block. The default keeps nothing.
#[derive(Clone, Default)]
pub struct Store(Option<Arc<Writer>>);

impl Store {
    pub fn open(settings: &NodeManagerSettings) -> Result<(Store, Contents), StartError> {
        let Some(restart) = &settings.restart else { return Ok(Default::default()) };
        let local = &settings.disks.local;
        let open = |folder: &Path| {
            folder.parent().map_or(Ok(()), |above| make_folder(above, 0o755))?;
            let lock = claim(folder)?;
            let contents = loading::load(folder, &settings.resource_types)?;
            Ok((Store(Some(Arc::new(Writer::start(folder, lock)?))), contents))
        };
        let mut folder = restart.folder.join(folder_name(restart, local));
        let mut opened: Result<_, OpenError> = open(&folder);
        // A site that names its local folders has had no reason to make `hadoop.tmp.dir` usable.
        if let (Err(OpenError::Io(cause)), Some(first)) = (&opened, local.first())
            && restart.is_default_folder
            && matches!(cause.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)
        {
            tracing::warn!("{} cannot hold the store: {cause}", folder.display());
            folder = first.join("nm-recovery");
            opened = open(&folder);
        }
        let opened = opened.map_err(|cause| refusal(&folder, &cause))?;
        match RestartSettings::warning_about(&folder) {
            Some(warning) => tracing::warn!("{warning}"),
            None => tracing::info!("the store is in {}", folder.display()),
        }
        Ok(opened)
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    pub fn put(&self, kind: Kind, name: impl Display, record: &impl Serialize) {
        self.0.iter().for_each(|it| it.change(kind.file(&name), Some(FORMAT.seal(record))));
    }

    pub fn put_bytes(&self, kind: Kind, name: impl Display, bytes: &[u8]) {
        self.0.iter().for_each(|it| it.change(kind.file(&name), Some(FORMAT.seal_bytes(bytes))));
    }

    pub fn remove(&self, kind: Kind, name: impl Display) {
        self.0.iter().for_each(|it| it.change(kind.file(&name), None));
    }

    /// Removes all of a container but its end. The launch goes first, or it might run again.
    pub fn forget(&self, id: ContainerId) {
        for kind in [Kind::Launch, Kind::Size, Kind::Run, Kind::Leader, Kind::Stop] {
            self.remove(kind, id);
        }
    }

    /// For the changes so far. One that has failed is still tried again.
    pub fn receipt(&self) -> Receipt {
        let answer = self.0.as_ref().map(|writer| writer.confirm());
        let written = async {
            let Some(answer) = answer else { return Ok(()) };
            let answer = timeout(PATIENCE, answer).await.ok().and_then(Result::ok);
            answer.unwrap_or_else(|| Err("the disk of the NodeManager's store hangs".to_owned()))
        };
        written.boxed().shared()
    }

    /// Why changes are waiting to be written, if any are.
    pub fn trouble(&self) -> Option<String> {
        self.0.as_ref()?.trouble()
    }
}

/// A NodeManager that has just been killed, or a child that it was starting, may hold the lock for
/// another moment.
fn claim(folder: &Path) -> Result<File, OpenError> {
    let start = Instant::now();
    loop {
        match FORMAT.claim(folder, "NodeManager") {
            Err(cause) if is_taken(&cause) && start.elapsed() < LOCK_PATIENCE => {
                std::thread::sleep(LOCK_PATIENCE / 100);
            }
            claimed => return claimed,
        }
    }
}

fn is_taken(cause: &OpenError) -> bool {
    matches!(cause, OpenError::Io(error) if error.kind() == ErrorKind::WouldBlock)
}

/// NodeManagers that share the default folder are told apart by their local folders.
fn folder_name(restart: &RestartSettings, local: &[PathBuf]) -> String {
    if !restart.is_default_folder {
        return "spinnery".to_owned();
    }
    let mut paths: Vec<_> = local.iter().map(|path| path.to_string_lossy()).collect();
    paths.sort();
    let digest = Sha1::digest(paths.join(","));
    format!("spinnery-{:08x}", u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]))
}

fn refusal(folder: &Path, cause: &OpenError) -> StartError {
    let remedy = match is_taken(cause) {
        true => "; each on a host needs its own yarn.nodemanager.local-dirs, ports and store",
        false => "",
    };
    let problem = format!("cannot open the store in {}: {cause}{remedy}", folder.display());
    StartError::new(RestartSettings::FOLDER_KEY, problem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_of_a_default_store_stays_as_it_is() {
        let restart =
            RestartSettings { folder: "/".into(), is_default_folder: true, is_supervised: false };
        for local in [["/a", "/b"], ["/b", "/a"]] {
            assert_eq!(folder_name(&restart, &local.map(PathBuf::from)), "spinnery-0f69b630");
        }
    }
}
