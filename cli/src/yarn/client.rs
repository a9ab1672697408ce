//! The blocking RPC client of the `yarn` subcommands, and the generic options that configure it.

use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::ensure;
use spinnery_conf::{Addresses, ClientSettings, Site};
use spinnery_protocol::rpc::Client;
use spinnery_protocol::{Call, Exception, ExceptionClass, field, wire};
use spinnery_records::ApplicationId;
use tokio::runtime::{Builder, Runtime};

use crate::credentials::UserCredentials;
use crate::kerberos_environment;
use crate::session::{describe_call_error, lacks_ticket};
use crate::terminal::print_note;

const TIMEOUT_KEY: &str = "yarn.resourcemanager.connect.max-wait.ms";
/// How long to retry unless [`TIMEOUT_KEY`] is set: enough for a restart, or with high availability
/// for an election.
const SINGLE_RM_TIMEOUT: Duration = Duration::from_secs(3);
const HA_TIMEOUT: Duration = Duration::from_secs(90);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// Hadoop's generic options.
#[derive(clap::Args)]
#[command(next_help_heading = "Output and settings")]
pub struct SiteOptions {
    /// Set a key for this command
    #[arg(short = 'D', value_name = "KEY=VALUE", value_parser = parse_definition)]
    definitions: Vec<(String, String)>,

    /// Read this file after yarn-site.xml
    #[arg(long, value_name = "FILE")]
    conf: Vec<PathBuf>,

    /// Set fs.defaultFS
    #[arg(long, value_name = "URL")]
    fs: Option<String>,

    /// Set yarn.resourcemanager.address
    #[arg(long, value_name = "HOST:PORT")]
    jt: Option<String>,

    /// Options that affect only job submission or the timeline service, and are accepted and
    /// ignored.
    #[arg(long = "libjars", hide = true)]
    #[arg(aliases = ["files", "archives", "tokenCacheFile", "clusterId"])]
    _without_effect: Vec<String>,
}

/// Parses the argument of `-D`.
pub fn parse_definition(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

impl SiteOptions {
    /// Loads the configuration directory, and applies these options over it. It must be called
    /// before any thread starts.
    pub fn load(self, directory: &Path) -> anyhow::Result<Site> {
        let with_files = Site::load(directory).read(|reader| {
            for file in &self.conf {
                let exists = reader.add_file(&path::absolute(file)?.to_string_lossy());
                ensure!(exists, "-conf: there is no file {}", file.display());
            }
            Ok(reader.site().clone())
        });
        let shorthands = [("fs.defaultFS", self.fs), ("yarn.resourcemanager.address", self.jt)];
        let shorthands = shorthands.into_iter().filter_map(|(key, value)| Some((key, value?)));
        let site = with_files.settings?.with(shorthands).with(self.definitions);
        kerberos_environment::apply(&site)?;
        Ok(site)
    }
}

/// A blocking client for the client and admin ports of the active ResourceManager.
pub struct YarnClient {
    pub site: Site,
    pub settings: ClientSettings,
    pub credentials: Arc<UserCredentials>,
    /// How long to retry while no ResourceManager is active. `None` means without limit.
    pub timeout: Option<Duration>,
    /// Each is created at its first call, since a token file may suffice for one and not the other.
    client: Option<Client>,
    admin: Option<Client>,
    runtime: Runtime,
}

impl YarnClient {
    pub fn new(site: Site) -> anyhow::Result<Self> {
        let settings = ClientSettings::load(&site).accept()?;
        let credentials = UserCredentials::find(&site, &settings)?;
        let timeout = match settings.resource_managers.len() {
            _ if site.pairs().any(|(key, _)| key == TIMEOUT_KEY) => settings.connect_timeout,
            1 => Some(SINGLE_RM_TIMEOUT),
            _ => Some(HA_TIMEOUT),
        };
        Ok(YarnClient {
            client: None,
            admin: None,
            runtime: Builder::new_current_thread().enable_all().build()?,
            site,
            settings,
            credentials,
            timeout,
        })
    }

    pub fn call<C: Call>(&mut self, request: &C) -> anyhow::Result<C::Response> {
        let addresses = self.settings.resource_managers.iter().map(|addresses| &addresses.client);
        let client = match &mut self.client {
            Some(client) => client,
            none => none.insert(Client::among(addresses, self.credentials.client_login()?)),
        };
        call_with_retries(&self.runtime, client, request, self.timeout)
    }

    pub fn call_admin<C: Call>(&mut self, request: &C) -> anyhow::Result<C::Response> {
        let addresses = self.settings.resource_managers.iter().map(|addresses| &addresses.admin);
        let client = match &mut self.admin {
            Some(client) => client,
            none => none.insert(Client::among(addresses, self.credentials.admin_login()?)),
        };
        call_with_retries(&self.runtime, client, request, self.timeout)
    }

    /// Calls the admin port of one ResourceManager, active or not, without retries.
    pub fn call_admin_of<C: Call>(
        &self,
        addresses: &Addresses,
        request: &C,
    ) -> anyhow::Result<C::Response> {
        let mut client = Client::new(&addresses.admin, self.credentials.admin_login()?);
        call_with_retries(&self.runtime, &mut client, request, Some(Duration::ZERO))
    }

    pub fn application(&mut self, id: ApplicationId) -> anyhow::Result<wire::ApplicationReport> {
        let request =
            wire::GetApplicationReportRequest { application_id: field(id), ..Default::default() };
        Ok(self.call(&request)?.application_report.unwrap_or_default())
    }

    pub fn attempts(
        &mut self,
        id: ApplicationId,
    ) -> anyhow::Result<Vec<wire::ApplicationAttemptReport>> {
        let request =
            wire::GetApplicationAttemptsRequest { application_id: field(id), ..Default::default() };
        Ok(self.call(&request)?.application_attempts)
    }

    pub fn nodes(&mut self, states: &[wire::NodeState]) -> anyhow::Result<Vec<wire::NodeReport>> {
        let states = states.iter().map(|&state| state.into()).collect();
        Ok(self
            .call(&wire::GetClusterNodesRequest { node_states: states, ..Default::default() })?
            .node_reports)
    }

    pub fn queue(
        &mut self,
        name: &str,
        recursive: bool,
    ) -> anyhow::Result<Option<wire::QueueInfo>> {
        let request = wire::GetQueueInfoRequest {
            queue_name: Some(name.to_owned()),
            include_applications: Some(false),
            include_child_queues: Some(recursive),
            recursive: Some(recursive),
            ..Default::default()
        };
        Ok(self.call(&request)?.queue_info.into_option())
    }
}

fn call_with_retries<C: Call>(
    runtime: &Runtime,
    client: &mut Client,
    request: &C,
    timeout: Option<Duration>,
) -> anyhow::Result<C::Response> {
    let start = Instant::now();
    let mut has_warned = false;
    loop {
        let error = match runtime.block_on(client.call(request)) {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        let is_last = !error.is_transient()
            || lacks_ticket(&error)
            || timeout.is_some_and(|timeout| start.elapsed() >= timeout);
        let error = describe_call_error(error, client);
        if is_last {
            return Err(error);
        }
        if !has_warned && start.elapsed() > SINGLE_RM_TIMEOUT {
            print_note(format_args!("{error}; still trying, for as long as {TIMEOUT_KEY} allows"));
            has_warned = true;
        }
        sleep(RETRY_INTERVAL);
    }
}

/// Whether the ResourceManager answered with this exception.
pub fn is_exception(error: &anyhow::Error, class: ExceptionClass) -> bool {
    error.downcast_ref::<Exception>().is_some_and(|exception| exception.class == class)
}
