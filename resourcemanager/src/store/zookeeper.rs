//! A store in ZooKeeper: `ROOT/SECTION/NAME`, written only while the fence is ours.
//!
//! ZooKeeper takes about a megabyte in one request. A larger value lies in its node's children,
//! which count only once the node itself names them.

use std::io;
use std::sync::Arc;

use futures_util::future::try_join_all;
use tokio::runtime::Handle;
use zookeeper_client::{Error, MultiWriter, Stat};

use super::{Backend, Change, FORMAT, OpenError, Section};
use crate::ha::{Session, Tenure};

const MAX_PART_BYTES: usize = 400 * 1024;
/// What one operation takes besides its value: its path, its access list and its framing.
const OVERHEAD_BYTES: usize = 512;
const WHOLE: u8 = 0;
/// Followed by `GENERATION COUNT`. The parts are named `GENERATION-INDEX`.
const IN_PARTS: u8 = 1;

pub struct InZooKeeper {
    tenure: Arc<Tenure>,
    runtime: Handle,
}

enum Operation {
    Create(String, Vec<u8>),
    Set(String, Vec<u8>),
    Delete(String),
}

impl InZooKeeper {
    /// Looks at the store's version, or makes an empty store. This comes before the election, so
    /// that a daemon which could not read the store disturbs nobody.
    pub async fn prepare(session: &Session) -> Result<(), OpenError> {
        let version = match session.client.get_data(&session.root).await {
            Ok((text, _)) => String::from_utf8_lossy(&text).parse::<u64>().ok(),
            Err(Error::NoNode) => None,
            Err(error) => return Err(io::Error::other(error).into()),
        };
        if let Some(newer) = version.filter(|&version| version > FORMAT.version.into()) {
            return Err(FORMAT.newer(newer));
        }
        let create = async {
            for section in Section::ALL {
                session.make_path(&format!("{}/{}", session.root, section.name())).await?;
            }
            session
                .client
                .set_data(&session.root, FORMAT.version.to_string().as_bytes(), None)
                .await
        };
        if version.is_none() {
            create.await.map_err(io::Error::other)?;
        }
        Ok(())
    }

    /// Its calls must come from outside the runtime.
    pub fn new(tenure: Arc<Tenure>) -> Self {
        InZooKeeper { tenure, runtime: Handle::current() }
    }

    fn folder(&self, section: Section) -> String {
        format!("{}/{}", self.tenure.session.root, section.name())
    }

    /// Every use of ZooKeeper here can be repeated, so a lost connection only costs time.
    fn persisting<T>(&self, work: impl AsyncFn() -> Result<T, Error>) -> io::Result<T> {
        self.runtime.block_on(async {
            loop {
                let outcome = tokio::select! {
                    biased;
                    () = self.tenure.lease.lapsed() => {
                        return Err(io::Error::other("this ResourceManager is no longer the active one"));
                    }
                    outcome = work() => outcome,
                };
                if !matches!(outcome, Err(Error::ConnectionLoss)) {
                    return outcome.map_err(|error| io::Error::other(format!("ZooKeeper: {error}")));
                }
                tokio::time::sleep(Session::RETRY_PAUSE).await;
            }
        })
    }

    async fn read(&self, path: String) -> Result<Option<Vec<u8>>, Error> {
        let client = &self.tenure.session.client;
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
            // Damage is for the checksum to find.
            Some((_, value)) => Ok(Some(value.to_vec())),
        }
    }

    async fn plan(&self, change: &Change) -> Result<Vec<Operation>, Error> {
        let client = &self.tenure.session.client;
        let path = format!("{}/{}", self.folder(change.section), change.name);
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
            // An empty node counts as none, while its parts are deleted.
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
                // This counts every change of the children, so no earlier part has it.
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

    async fn apply(&self, changes: &[Change]) -> Result<(), Error> {
        let plans = try_join_all(changes.iter().map(|change| self.plan(change))).await?;
        let mut operations = plans.into_iter().flatten().peekable();
        while operations.peek().is_some() {
            let (mut request, mut bytes) = (self.tenure.fenced_request()?, 0);
            while bytes < MAX_PART_BYTES
                && let Some(operation) = operations.next()
            {
                bytes += OVERHEAD_BYTES + self.add(&mut request, operation)?;
            }
            request.commit().await?;
        }
        Ok(())
    }

    fn add(&self, request: &mut MultiWriter, operation: Operation) -> Result<usize, Error> {
        match operation {
            Operation::Create(path, data) => request
                .add_create(&path, &data, &self.tenure.session.lasting())
                .map(|()| data.len()),
            Operation::Set(path, data) => {
                request.add_set_data(&path, &data, None).map(|()| data.len())
            }
            Operation::Delete(path) => request.add_delete(&path, None).map(|()| 0),
        }
    }
}

impl Backend for InZooKeeper {
    fn get(&mut self, section: Section, names: &[String]) -> io::Result<Vec<Option<Vec<u8>>>> {
        let folder = self.folder(section);
        let read = |name| self.read(format!("{folder}/{name}"));
        self.persisting(async || try_join_all(names.iter().map(read)).await)
    }

    fn names(&mut self, section: Section) -> io::Result<Vec<String>> {
        let folder = self.folder(section);
        self.persisting(async || self.tenure.session.client.list_children(&folder).await)
    }

    fn write(&mut self, changes: &[Change]) -> io::Result<()> {
        self.persisting(async || self.apply(changes).await)
    }
}
