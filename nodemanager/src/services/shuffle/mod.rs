//! MapReduce's shuffle: reducers fetch their partition of each map's output over HTTP or HTTPS.

mod http;
mod link;
mod outputs;
mod request;
mod server;
mod transfer;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use hmac::{Hmac, KeyInit};
use sha1::Sha1;
use spinnery_conf::Address;
use spinnery_conf::node::{NodeManagerSettings, ShuffleSettings};
use spinnery_protocol::security::read_token;
use spinnery_records::ApplicationId;
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use self::outputs::MapOutputs;
use crate::error::StartError;
use crate::lock;
use crate::os::ports;
use crate::tasks::blocking;

type Jobs = Mutex<HashMap<ApplicationId, Job>>;

/// What the shuffle knows of one job.
#[derive(Clone)]
struct Job {
    /// An HMAC that is keyed with the password of the job's token.
    mac: Hmac<Sha1>,
    outputs: Arc<MapOutputs>,
}

/// The `mapreduce_shuffle` service. Dropping it closes its port.
pub struct Shuffle {
    port: u16,
    opening: Arc<Notify>,
    jobs: Arc<Jobs>,
    local_directories: Vec<PathBuf>,
    /// Whether a job's files must belong to the account of its submitter, as under Kerberos.
    checks_submitter: bool,
    server: JoinHandle<()>,
}

impl Shuffle {
    pub async fn start(
        settings: &ShuffleSettings,
        node: &NodeManagerSettings,
        stored_port: Option<u16>,
        local_directories: &[PathBuf],
    ) -> Result<Shuffle, StartError> {
        let address = Address { host: node.address.host.clone(), port: settings.port };
        let (listener, port) =
            ports::bind(&address, stored_port, settings.backlog, ShuffleSettings::PORT_KEY).await?;
        let mut tls = None;
        if settings.uses_tls {
            let stores = node.tls.clone();
            let server = blocking(move || stores.shuffle_server()).await;
            tls = Some(server.map_err(|error| StartError::new(ShuffleSettings::TLS_KEY, error))?);
        }
        tracing::info!(port, "serving map outputs");
        let jobs = Arc::default();
        let opening = Arc::new(Notify::new());
        let serving = server::serve(listener, settings.clone(), tls, Arc::clone(&jobs));
        let opened = Arc::clone(&opening);
        let server = tokio::spawn(async move {
            opened.notified().await;
            serving.await;
        });
        let checks_submitter = node.security.kerberos.is_some() && node.executor.linux.is_some();
        let local_directories = local_directories.to_vec();
        Ok(Shuffle { port, opening, jobs, local_directories, checks_submitter, server })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Begins to accept connections.
    pub fn open(&self) {
        self.opening.notify_one();
    }

    /// The port, in the form that MapReduce reads.
    pub fn metadata(&self) -> Vec<u8> {
        i32::from(self.port).to_be_bytes().to_vec()
    }

    /// Begins to serve a job's map outputs. As in `ShuffleHandler.initializeApplication`, a bad
    /// token does not keep its container from running, and a later token replaces an earlier one.
    pub fn add_job(&self, application: ApplicationId, user: &str, mut token: &[u8]) {
        // Anyone could sign with an empty key.
        let Some(token) = read_token(&mut token).ok().filter(|token| !token.password().is_empty())
        else {
            return tracing::warn!(%application, "its data for the shuffle is not a job token");
        };
        let mac = Hmac::new_from_slice(token.password()).expect("HMAC takes a key of any length");
        let mut jobs = lock(&self.jobs);
        let outputs = match jobs.remove(&application) {
            Some(job) => job.outputs,
            None => Arc::new(MapOutputs::new(
                &self.local_directories,
                user,
                application,
                self.checks_submitter,
            )),
        };
        jobs.insert(application, Job { mac, outputs });
    }

    pub fn remove_job(&self, application: ApplicationId) {
        lock(&self.jobs).remove(&application);
    }
}

impl Drop for Shuffle {
    fn drop(&mut self) {
        self.server.abort();
    }
}
