//! The store, which holds what must outlive the NodeManager. It is one private directory, with a
//! file `KIND.NAME` for each record.
//!
//! Nothing here waits for the disk. What the kernel has taken outlasts the daemon, and whatever
//! loses it, such as a power cut, also ends the containers that it describes.
//!
//! The file `VERSION` holds the format, which is 1. A record has at most 128 MiB: a version byte,
//! MessagePack with named fields, and a CRC-32. `launch` and `size` hold Hadoop's own messages in
//! place of MessagePack. Every later version must open the store in `cli/tests/fixtures`.
//!
//! | File | Holds | Removed |
//! |---|---|---|
//! | `node` | Ports, former directories, and what identifies the store | Never |
//! | `keys` | The last two token keys of each kind | At a stop that leaves no container |
//! | `application.APP` | The user, ACLs, log rules and service data | With the application |
//! | `attempt.ATTEMPT` | The key of the ApplicationMaster's (AM's) token | With the application |
//! | `launch.CONTAINER` | The start request | When the AM has confirmed the end |
//! | `size.CONTAINER` | The latest token's identifier, with its size and class | The same |
//! | `run.CONTAINER` | Its directory and earlier failures | The same |
//! | `leader.CONTAINER` | Its command's process | The same |
//! | `stop.CONTAINER` | Why it is stopped | The same |
//! | `end.CONTAINER` | The exit status and diagnostics | After its token has expired |
//! | `resource.N` | An entry of the cache | With the entry |
//! | `silence` | Since when the ResourceManager has not answered | When it answers |
//!
//! A container's credentials, environment, commands and token password leave the store when its
//! command has started, or when it ends if it may be retried in place.
//!
//! Some state lies outside the store, in `LOCAL_DIR/nmPrivate`. `store` ties that directory to this
//! store. `CONTAINER.socket` leads to the container's supervisor, `CONTAINER.exit` says how it
//! ended, and on cgroup v1 `CONTAINER.oom` says whether it ran out of its own memory.

mod loading;
mod location;
pub mod records;
mod writer;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use serde::Serialize;
use spinnery_conf::node::{NodeManagerSettings, NodeRecoverySettings};
use spinnery_records::ContainerId;
use spinnery_storage::Format;
use tokio::time::timeout;

pub use self::loading::{Contents, SavedContainer};
pub use self::location::identity;
use self::writer::Writer;
use crate::disks::read_marker;
use crate::error::StartError;
use crate::start_request;

/// The store's format. Its version also covers the messages to a supervisor, which outlives an
/// upgrade too.
const FORMAT: Format = Format { version: 1 };
/// Hadoop's default limit for a whole call.
pub const MAX_RECORD_BYTES: usize = 128 << 20;
const TIMEOUT: Duration = Duration::from_secs(60);

/// The kind of a record, which is the first part of its file's name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Node,
    Keys,
    /// The key of an attempt's NM token.
    Attempt,
    Application,
    /// Hadoop's `StartContainerRequestProto`, as it came until it is redacted.
    Launch,
    /// The identifier of a container's latest token, if it was resized, promoted or demoted.
    Size,
    Run,
    Leader,
    Stop,
    /// How a container ended. It outlasts the container's other records, until its token has
    /// expired.
    End,
    /// An entry of the cache.
    Resource,
    /// Since when the ResourceManager has not answered.
    Silence,
}

impl Kind {
    const NAMES: [(Kind, &str); 12] = [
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
        (Kind::Silence, "silence"),
    ];

    fn may_hold_secrets(self) -> bool {
        matches!(self, Kind::Keys | Kind::Attempt | Kind::Application | Kind::Launch)
    }

    /// The kind of a record's file, and the name of the record.
    fn of(file: &str) -> Option<(Kind, &str)> {
        let (kind, name) = file.split_once('.').unwrap_or((file, ""));
        Kind::NAMES.iter().find(|(_, prefix)| *prefix == kind).map(|&(kind, _)| (kind, name))
    }

    /// The name of a record's file. `name` is empty where there is only one record of the kind.
    fn file(self, name: impl Display) -> String {
        let kind =
            Kind::NAMES.iter().find(|(kind, _)| *kind == self).map_or("", |(_, prefix)| prefix);
        format!("{kind}.{name}").trim_end_matches('.').to_owned()
    }
}

/// A future that completes when the changes up to some point are in the store, or says why they are
/// not.
pub type WriteConfirmation = Shared<BoxFuture<'static, Result<(), String>>>;

/// A handle to the store. Changes are written in the order of the calls, which never block. The
/// default value keeps nothing, as where recovery is off.
#[derive(Clone, Default)]
pub struct Store(Option<Arc<OpenStore>>);

struct OpenStore {
    directory: PathBuf,
    writer: Writer,
    damage: Option<String>,
}

impl Store {
    /// Opens the store, and returns all that it holds.
    pub fn open(settings: &NodeManagerSettings) -> Result<(Store, Contents), StartError> {
        let Some(restart) = &settings.restart else { return Ok(Default::default()) };
        let (directory, lock) = location::claim(settings, restart)?;
        match NodeRecoverySettings::warning_about(&directory) {
            Some(warning) => tracing::warn!("{warning}"),
            None => tracing::info!("the store is in {}", directory.display()),
        }
        let refusal = |cause| location::refusal(&directory, &cause);
        let mut contents = loading::load(&directory, &settings.resource_types).map_err(refusal)?;
        let marked = settings.disks.local.iter().find(|local| read_marker(local).is_some());
        if let (Some(local), false) = (marked, contents.is_used) {
            contents.note_damage(format!("the store that described {} is gone", local.display()));
        }
        let writer = Writer::start(&directory, lock).map_err(|cause| refusal(cause.into()))?;
        let damage = contents.damage_report();
        Ok((Store(Some(Arc::new(OpenStore { directory, writer, damage }))), contents))
    }

    fn writer(&self) -> Option<&Writer> {
        self.0.as_ref().map(|open| &open.writer)
    }

    pub fn directory(&self) -> Option<&Path> {
        self.0.as_ref().map(|open| open.directory.as_path())
    }

    /// What was found damaged or missing at the start, for the node's health report.
    pub fn damage(&self) -> Option<&String> {
        self.0.as_ref()?.damage.as_ref()
    }

    /// Whether recovery is on.
    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    pub fn put(&self, kind: Kind, name: impl Display, record: &impl Serialize) {
        self.writer()
            .iter()
            .for_each(|writer| writer.change(kind.file(&name), Some(FORMAT.seal(record))));
    }

    pub fn put_bytes(&self, kind: Kind, name: impl Display, bytes: &[u8]) {
        self.writer()
            .iter()
            .for_each(|writer| writer.change(kind.file(&name), Some(FORMAT.seal_bytes(bytes))));
    }

    pub fn remove(&self, kind: Kind, name: impl Display) {
        self.writer().iter().for_each(|writer| writer.change(kind.file(&name), None));
    }

    /// Takes the secrets out of the launch of a container that will not be started again.
    pub fn redact_launch(&self, id: ContainerId) {
        if let Some(writer) = self.writer() {
            writer.rewrite(Kind::Launch.file(id), |record| {
                Some(FORMAT.seal_bytes(&start_request::redact(FORMAT.open_bytes(record).ok()?)?))
            });
        }
    }

    /// Removes all of a container but its end. The launch goes first, or it might run again.
    pub fn forget(&self, id: ContainerId) {
        for kind in [Kind::Launch, Kind::Size, Kind::Run, Kind::Leader, Kind::Stop] {
            self.remove(kind, id);
        }
    }

    /// Removes the token keys, when no container is left for the next NodeManager.
    pub async fn forget_keys(&self) {
        let (Some(open), Ok(())) = (&self.0, self.confirm_writes().await) else { return };
        for entry in open.directory.read_dir().into_iter().flatten().flatten() {
            let file = entry.file_name().to_string_lossy().into_owned();
            if let Some((Kind::Keys | Kind::Attempt, _)) = Kind::of(&file) {
                open.writer.change(file, None);
            }
        }
    }

    /// Confirms the changes so far. A change that has failed is still tried again.
    pub fn confirm_writes(&self) -> WriteConfirmation {
        let answer = self.writer().map(Writer::confirm);
        let written = async {
            let Some(answer) = answer else { return Ok(()) };
            let answer = timeout(TIMEOUT, answer).await.ok().and_then(Result::ok);
            answer.unwrap_or_else(|| Err("the disk of the NodeManager's store hangs".to_owned()))
        };
        written.boxed().shared()
    }

    /// Why the store cannot be written at present, if it cannot.
    pub fn failure(&self) -> Option<String> {
        self.writer()?.failure()
    }
}
