//! The store in ZooKeeper. Each record is the znode `ROOT/SECTION/NAME`, and every write is fenced,
//! so that it fails once another ResourceManager has become active.
//!
//! ZooKeeper accepts about a megabyte in one request. A larger value is split into parts, which are
//! its znode's children and count only once the znode's own data names them.

mod acl;

use std::io;
use std::sync::Arc;

pub use acl::{AclError, apply_acl, effective_acl};
use futures_util::future::{join_all, try_join_all};
use tokio::runtime::Handle;
use zookeeper_client::{Error, MultiWriter, Stat};

use super::{Backend, Change, FORMAT, OpenError, Section};
use crate::ha::{Leadership, Session, retrying};

const MAX_PART_BYTES: usize = 400 * 1024;
/// The bytes that one operation takes besides its value: its path, its access list and its framing.
const OVERHEAD_BYTES: usize = 512;
/// The first byte of a znode that holds its whole value.
const WHOLE: u8 = 0;
/// The first byte of a znode whose value is in parts. It is followed by `GENERATION COUNT`, and the
/// parts are named `GENERATION-INDEX`.
const IN_PARTS: u8 = 1;

/// The [`Backend`] in ZooKeeper.
pub struct ZooKeeperBackend {
    session: Arc<Session>,
    /// The leadership that fences writes, or `None` for a read-only view.
    leadership: Option<Arc<Leadership>>,
    runtime: Handle,
}

enum Operation {
    Create(String, Vec<u8>),
    Set(String, Vec<u8>),
    Delete(String),
}

impl ZooKeeperBackend {
    /// The store's version, or `None` if there is no store. A newer one is an error.
    pub async fn version(session: &Session) -> Result<Option<u64>, OpenError> {
        let version = match retrying(|| session.client.get_data(&session.root)).await {
            Ok((text, _)) => String::from_utf8_lossy(&text).parse::<u64>().ok(),
            Err(Error::NoNode) => None,
            Err(error) => return Err(io::Error::other(error).into()),
        };
        match version {
            Some(newer) if newer > FORMAT.version.into() => Err(FORMAT.newer(newer)),
            version => Ok(version),
        }
    }

    /// Checks the store's version, or creates an empty store. This comes before the election, so
    /// that a daemon which cannot read the store never becomes active.
    pub async fn prepare(session: &Session) -> Result<(), OpenError> {
        let create = async {
            for section in Section::ALL {
                session.create_path(&format!("{}/{}", session.root, section.name())).await?;
            }
            let version = FORMAT.version.to_string();
            retrying(|| session.client.set_data(&session.root, version.as_bytes(), None)).await
        };
        if ZooKeeperBackend::version(session).await?.is_none() {
            create.await.map_err(io::Error::other)?;
        }
        Ok(())
    }

    /// A backend that writes as this leader. Create it inside the tokio runtime, and call its
    /// methods from outside it.
    pub fn new(leadership: Arc<Leadership>) -> Self {
        let session = Arc::clone(&leadership.session);
        ZooKeeperBackend { session, leadership: Some(leadership), runtime: Handle::current() }
    }

    /// A view of a store that a daemon may be writing.
    pub fn read_only(session: Arc<Session>) -> Self {
        ZooKeeperBackend { session, leadership: None, runtime: Handle::current() }
    }

    fn section_path(&self, section: Section) -> String {
        format!("{}/{}", self.session.root, section.name())
    }

    /// Runs `work`, and retries it after a lost connection until the lease runs out. Every
    /// operation here is safe to repeat.
    fn block_on_retrying<T, F>(&self, work: impl Fn() -> F) -> io::Result<T>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let lapsed = async {
            match &self.leadership {
                Some(leadership) => leadership.lease.lapsed().await,
                None => std::future::pending().await,
            }
        };
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                () = lapsed => Err(io::Error::other("the lease on the store has run out")),
                outcome = retrying(work) => {
                    outcome.map_err(|error| io::Error::other(format!("ZooKeeper: {error}")))
                }
            }
        })
    }

    async fn read(&self, path: String) -> Result<Option<Vec<u8>>, Error> {
        let client = &self.session.client;
        let data = async |path: &str| match client.get_data(path).await {
            Err(Error::NoNode) => Ok(Vec::new()),
            found => found.map(|(data, _)| data),
        };
        let head = data(&path).await?;
        let parts = |index: &[u8]| {
            let (generation, count) = str::from_utf8(index).ok()?.split_once(' ')?;
            Some((generation.to_owned(), count.parse::<u16>().ok()?))
        };
        match head.split_first() {
            None => Ok(None),
            Some((&IN_PARTS, index)) if let Some((generation, count)) = parts(index) => {
                let mut value = Vec::new();
                for index in 0..count {
                    value.extend(data(&format!("{path}/{generation}-{index}")).await?);
                }
                Ok(Some(value))
            }
            // A damaged value is returned as it is, and fails its checksum later.
            Some((_, value)) => Ok(Some(value.to_vec())),
        }
    }

    /// The operations that carry out one change, in an order that is safe to interrupt.
    async fn plan(&self, change: &Change) -> Result<Vec<Operation>, Error> {
        let client = &self.session.client;
        let path = format!("{}/{}", self.section_path(change.section), change.name);
        let stat = client.check_stat(&path).await?;
        let old_parts = match stat {
            Some(Stat { num_children: 1.., .. }) => client.list_children(&path).await?,
            _ => Vec::new(),
        };
        let old_parts =
            old_parts.into_iter().map(|part| Operation::Delete(format!("{path}/{part}")));

        let mut operations = Vec::new();
        let head = match (&change.value, stat) {
            (None, None) => return Ok(operations),
            // An empty znode counts as absent while its parts are deleted.
            (None, Some(_)) => Vec::new(),
            (Some(value), None) if value.len() <= MAX_PART_BYTES => {
                return Ok(vec![Operation::Create(path.clone(), [&[WHOLE], &value[..]].concat())]);
            }
            (Some(value), Some(_)) if value.len() <= MAX_PART_BYTES => {
                [&[WHOLE], &value[..]].concat()
            }
            (Some(value), _) => {
                operations
                    .extend(stat.is_none().then(|| Operation::Create(path.clone(), Vec::new())));
                // `cversion` counts every change of the children, so no earlier part has this
                // number.
                let generation = stat.map_or(0, |stat| stat.cversion);
                let parts = value.chunks(MAX_PART_BYTES);
                let head = format!("{}{generation} {}", char::from(IN_PARTS), parts.len());
                operations.extend(parts.enumerate().map(|(index, part)| {
                    Operation::Create(format!("{path}/{generation}-{index}"), part.to_vec())
                }));
                head.into_bytes()
            }
        };
        operations.push(Operation::Set(path.clone(), head));
        operations.extend(old_parts);
        operations.extend(change.value.is_none().then(|| Operation::Delete(path.clone())));
        Ok(operations)
    }

    async fn apply(&self, leadership: &Leadership, changes: &[Change]) -> Result<(), Error> {
        let plans = try_join_all(changes.iter().map(|change| self.plan(change))).await?;
        let mut operations: Vec<Operation> = plans.into_iter().flatten().collect();
        if !self.session.can_create_in_transactions {
            operations = self.create_empty_nodes(operations).await?;
        }
        let mut operations = operations.into_iter().peekable();
        while operations.peek().is_some() {
            let mut request = leadership.fenced_request()?;
            let mut bytes = 0;
            while bytes < MAX_PART_BYTES
                && let Some(operation) = operations.next()
            {
                bytes += OVERHEAD_BYTES + self.add(&mut request, operation)?;
            }
            request.commit().await?;
        }
        Ok(())
    }

    /// Creates each new znode empty, and leaves setting its value to the transaction. This needs no
    /// fence, since an empty znode counts as absent.
    async fn create_empty_nodes(
        &self,
        operations: Vec<Operation>,
    ) -> Result<Vec<Operation>, Error> {
        let options = self.session.persistent();
        let mut rewritten = Vec::new();
        let mut created = Vec::new();
        for operation in operations {
            rewritten.push(match operation {
                Operation::Create(path, data) => {
                    created.push(path.clone());
                    Operation::Set(path, data)
                }
                other => other,
            });
        }
        // The client sends requests in the order of their creation, so a parent precedes its parts.
        let requests = created.iter().map(|path| self.session.client.create(path, &[], &options));
        for outcome in join_all(requests).await {
            if let Err(error) = outcome
                && error != Error::NodeExists
            {
                return Err(error);
            }
        }
        Ok(rewritten)
    }

    /// Adds an operation to a transaction, and returns the size of its value.
    fn add(&self, request: &mut MultiWriter, operation: Operation) -> Result<usize, Error> {
        match operation {
            Operation::Create(path, data) => {
                request.add_create(&path, &data, &self.session.persistent()).map(|()| data.len())
            }
            Operation::Set(path, data) => {
                request.add_set_data(&path, &data, None).map(|()| data.len())
            }
            Operation::Delete(path) => request.add_delete(&path, None).map(|()| 0),
        }
    }
}

impl Backend for ZooKeeperBackend {
    fn get(&mut self, section: Section, names: &[String]) -> io::Result<Vec<Option<Vec<u8>>>> {
        let parent = self.section_path(section);
        let read = |name| self.read(format!("{parent}/{name}"));
        self.block_on_retrying(|| try_join_all(names.iter().map(read)))
    }

    fn names(&mut self, section: Section) -> io::Result<Vec<String>> {
        let parent = self.section_path(section);
        self.block_on_retrying(|| self.session.client.list_children(&parent))
    }

    fn write(&mut self, changes: &[Change]) -> io::Result<()> {
        let leadership =
            self.leadership.as_ref().ok_or_else(|| io::Error::other("it is read-only"))?;
        self.block_on_retrying(|| self.apply(leadership, changes))
    }
}
