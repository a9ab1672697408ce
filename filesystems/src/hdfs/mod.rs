//! `hdfs://`, through the `hdfs-native` library, which by itself would wait for ever.

mod failure;
mod streams;

use std::io::{self, Read};
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::select_ok;
use hdfs_native::client::FileStatus;
use hdfs_native::{Client, ClientBuilder, WriteOptions};
use spinnery_conf::file_systems::{HdfsSettings, NameNodes, NameService};
use tokio::runtime::{Builder, Runtime};

use self::streams::{Download, Upload};
use crate::{NewFile, Status, Store};

/// Between calls that a NameNode has asked us to repeat.
const REPEAT_PAUSE: Duration = Duration::from_millis(500);

pub struct Hdfs {
    client: Client,
    line: Line,
}

/// What carries calls to one file system, and gives up on them.
struct Line {
    settings: HdfsSettings,
    /// The NameNodes, for messages.
    peers: String,
    runtime: Runtime,
}

impl Hdfs {
    pub fn connect(
        settings: &HdfsSettings,
        name_nodes: &NameNodes,
        user: &str,
    ) -> io::Result<Self> {
        // A thread of its own keeps leases and pipelines alive while the caller does other work.
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let (clients, peers) = match name_nodes {
            NameNodes::Single(address) => (vec![single(settings, address)], address.clone()),
            NameNodes::Service(service) => {
                let starts = 0..service.addresses.len();
                let clients = starts.map(|first| failing_over(settings, service, first));
                (clients.collect(), service.addresses.join(", "))
            }
        };
        let line = Line { settings: settings.clone(), peers, runtime };
        let build = |client: ClientBuilder| {
            // The library must not look for files of its own: it does not resolve them as Hadoop does.
            let client = client.with_config_dir("/dev/null").with_user(user);
            let client = client.with_io_runtime(line.runtime.handle().clone());
            client.build().map_err(|error| failure::explain(error, &line.peers))
        };
        let clients = clients.into_iter().map(build).collect::<io::Result<Vec<_>>>()?;
        let client = match &clients[..] {
            [only] => only,
            // Each starts at another NameNode, so one that has hung does not hide the active one.
            _ => line.call(async || {
                let answers = clients.iter().map(|client| {
                    Box::pin(async move { client.get_file_info("/").await.map(|_| client) })
                });
                Ok(select_ok(answers).await?.0)
            })?,
        };
        Ok(Hdfs { client: client.clone(), line })
    }
}

fn single(settings: &HdfsSettings, address: &str) -> ClientBuilder {
    let pause = settings.connect_pause;
    let keys = client_keys(settings, settings.connect_retries, pause, pause);
    ClientBuilder::new().with_url(format!("hdfs://{address}")).with_config(keys)
}

fn failing_over(settings: &HdfsSettings, service: &NameService, first: usize) -> ClientBuilder {
    let NameService { name, addresses, expands_hosts } = service;
    let (pause, longest) = (settings.first_failover_pause, settings.longest_failover_pause);
    let mut keys = client_keys(settings, settings.failovers, pause, longest);
    let mut ids: Vec<_> = (0..addresses.len()).map(|id| id.to_string()).collect();
    for (id, address) in ids.iter().zip(addresses) {
        keys.push((format!("dfs.namenode.rpc-address.{name}.{id}"), address.clone()));
    }
    ids.rotate_left(first);
    keys.push((format!("dfs.ha.namenodes.{name}"), ids.join(",")));
    keys.push((format!("dfs.client.failover.resolve-needed.{name}"), expands_hosts.to_string()));
    // Only Kerberos needs the names, which not every address has.
    keys.push((format!("dfs.client.failover.resolver.useFQDN.{name}"), "false".to_owned()));
    ClientBuilder::new().with_url(format!("hdfs://{name}")).with_config(keys)
}

/// The library repeats calls by the keys for failing over, even to a lone NameNode.
fn client_keys(
    settings: &HdfsSettings,
    retries: u32,
    first_pause: Duration,
    longest_pause: Duration,
) -> Vec<(String, String)> {
    let numbers = [
        ("max.attempts", retries.into()),
        ("sleep.base.millis", first_pause.as_millis()),
        ("sleep.max.millis", longest_pause.as_millis()),
    ];
    let retrying = numbers.map(|(key, it)| (format!("dfs.client.failover.{key}"), it.to_string()));
    settings.data_node_keys.clone().into_iter().chain(retrying).collect()
}

impl Line {
    /// One step that cannot be repeated.
    fn step<T>(&self, work: impl Future<Output = hdfs_native::Result<T>>) -> io::Result<T> {
        let patience = self.settings.patience;
        match self.runtime.block_on(async { tokio::time::timeout(patience, work).await }) {
            Ok(outcome) => outcome.map_err(|error| failure::explain(error, &self.peers)),
            Err(_) => Err(failure::silence(&self.peers, patience)),
        }
    }

    /// A call to the NameNode. One that is starting, or taking over, asks to be called again.
    fn call<T>(&self, call: impl AsyncFn() -> hdfs_native::Result<T>) -> io::Result<T> {
        let last_call = self.settings.patience.saturating_sub(4 * REPEAT_PAUSE);
        self.step(async {
            let started = tokio::time::Instant::now();
            loop {
                match call().await {
                    Err(error) if failure::will_pass(&error) && started.elapsed() < last_call => {
                        tokio::time::sleep(REPEAT_PAUSE).await
                    }
                    outcome => return outcome,
                }
            }
        })
    }
}

impl Store for Hdfs {
    fn status(&self, path: &str) -> io::Result<Status> {
        self.line.call(async || self.client.get_file_info(path).await).map(status_of)
    }

    fn list(&self, path: &str, visit: &mut dyn FnMut(Status) -> io::Result<()>) -> io::Result<()> {
        let entries = self.client.list_status_iter(path, false);
        while let Some(entry) = self.line.step(async { entries.next().await.transpose() })? {
            // HDFS lists a file as itself.
            if entry.path == path {
                return Err(io::ErrorKind::NotADirectory.into());
            }
            visit(status_of(entry))?;
        }
        Ok(())
    }

    fn open(self: Rc<Self>, path: &str, part: Range<u64>) -> io::Result<Box<dyn Read>> {
        Ok(Box::new(Download::start(self, path, part)?))
    }

    fn create(self: Rc<Self>, path: &str, mode: u32) -> io::Result<Box<dyn NewFile>> {
        let options = WriteOptions {
            block_size: self.line.settings.block_bytes,
            replication: self.line.settings.replication,
            permission: mode,
            overwrite: true,
            create_parent: false,
        };
        let writer = self.line.call(async || self.client.create(path, &options).await)?;
        Ok(Box::new(Upload { writer, hdfs: self }))
    }

    fn make_folders(&self, path: &str, mode: u32) -> io::Result<()> {
        self.line.call(async || self.client.mkdirs(path, mode, true).await)
    }

    fn set_mode(&self, path: &str, mode: u32) -> io::Result<()> {
        self.line.call(async || self.client.set_permission(path, mode).await)
    }

    fn set_owner(&self, path: &str, user: Option<&str>, group: Option<&str>) -> io::Result<()> {
        self.line.call(async || self.client.set_owner(path, user, group).await)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.line.call(async || self.client.rename(from, to, true).await)
    }

    fn delete(&self, path: &str) -> io::Result<bool> {
        self.line.call(async || self.client.delete(path, true).await)
    }
}

fn status_of(status: FileStatus) -> Status {
    Status {
        name: status.path.rsplit('/').next().unwrap_or_default().to_owned(),
        is_folder: status.isdir,
        bytes: status.length as u64,
        modified_ms: status.modification_time.cast_signed(),
        // The higher bits say whether it has an ACL, or is encrypted or erasure-coded.
        mode: u32::from(status.permission) & 0o1777,
        owner: status.owner,
        group: status.group,
    }
}
