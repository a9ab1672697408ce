//! Calls the active NameNode of one file system, through restarts and failovers.
//!
//! Hadoop's client tries one NameNode after another, and so waits for a whole RPC timeout when the
//! former active one has stopped answering. This client instead probes all of them concurrently and
//! repeatedly, to find which is active. It does so before the first call, after a NameNode has
//! failed, and while a call is slow. A call is sent to one NameNode at a time. A retry keeps the
//! call's identity, so that the NameNodes' retry cache stops it from taking effect twice.

use std::cell::RefCell;
use std::future::pending;
use std::io::{self, ErrorKind};
use std::net::ToSocketAddrs;
use std::time::Duration;

use futures_util::future::select_all;
use spinnery_conf::file_systems::{HdfsSettings, NameNodes, NameService};
use spinnery_protocol::Call;
use spinnery_protocol::rpc::{CallError, CallIdentity, Client, Login};
use spinnery_protocol::security::random_client_id;
use tokio::time::{Instant, sleep, timeout};

use super::{failure, wire};

/// How long a call may go unanswered before the client checks that its NameNode is still active.
const SLOW_CALL_THRESHOLD: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// The NameNodes of one file system, and how long to wait for them.
#[derive(Clone)]
pub struct NameNodeSet {
    /// The NameNodes' RPC addresses, of which there is at least one.
    addresses: Vec<String>,
    /// The login for each of those addresses.
    logins: Vec<Login>,
    /// The timeout of one call with all its retries.
    call_timeout: Duration,
    /// How long a call is retried while every NameNode is down or in standby.
    retry_period: Duration,
    retry_pause: Duration,
}

impl NameNodeSet {
    /// `login_at` takes a NameNode's address as it is configured.
    pub fn new(
        settings: &HdfsSettings,
        name_nodes: &NameNodes,
        login_at: impl Fn(&str) -> Login,
    ) -> Self {
        let call_timeout = settings.call_timeout;
        match name_nodes {
            NameNodes::Single(address) => NameNodeSet {
                addresses: vec![address.clone()],
                logins: vec![login_at(address)],
                call_timeout,
                retry_period: settings.connect_pause.saturating_mul(settings.connect_retries),
                retry_pause: settings.connect_pause.max(SHORTEST_PAUSE),
            },
            NameNodes::Service(service) => {
                let (addresses, logins) = addresses_of(service)
                    .into_iter()
                    .map(|(configured, address)| (address, login_at(configured)))
                    .unzip();
                NameNodeSet {
                    addresses,
                    logins,
                    call_timeout,
                    retry_period: failover_period(settings),
                    retry_pause: settings.first_failover_pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
                }
            }
        }
    }

    fn client(&self, index: usize) -> NameNodeConnection {
        NameNodeConnection {
            index,
            client: Client::new(&self.addresses[index], self.logins[index].clone()),
        }
    }

    /// The active NameNode, or none once all have been down or in standby for the retry period.
    async fn find_active(&self, failures: &CallFailures) -> Option<NameNodeConnection> {
        if self.addresses.len() == 1 {
            return Some(self.client(0));
        }
        let all_inactive = async {
            while !failures.all_inactive_for(self.retry_period) {
                sleep(self.retry_pause).await;
            }
        };
        tokio::select! {
            active = self.first_active(None, failures) => Some(active),
            () = all_inactive => None,
        }
    }

    /// Returns when the NameNode at `index` has stopped answering and another is active.
    ///
    /// Routers are all active at once, so a slow call must not move while its own router still
    /// answers.
    async fn successor_of(&self, index: usize, failures: &CallFailures) -> NameNodeConnection {
        if self.addresses.len() == 1 {
            return pending().await;
        }
        let mut current = self.client(index);
        loop {
            sleep(SLOW_CALL_THRESHOLD).await;
            let another = async {
                sleep(SLOW_CALL_THRESHOLD).await;
                self.first_active(Some(index), failures).await
            };
            tokio::select! {
                biased;
                still_active = self.wait_until_active(current, failures) => current = still_active,
                successor = another => return successor,
            }
        }
    }

    async fn first_active(
        &self,
        except: Option<usize>,
        failures: &CallFailures,
    ) -> NameNodeConnection {
        let candidates = (0..self.addresses.len()).filter(|index| Some(*index) != except);
        let waits =
            candidates.map(|index| Box::pin(self.wait_until_active(self.client(index), failures)));
        select_all(waits).await.0
    }

    /// Probes one NameNode until it answers as the active one.
    async fn wait_until_active(
        &self,
        mut candidate: NameNodeConnection,
        failures: &CallFailures,
    ) -> NameNodeConnection {
        // Observers refuse this call as standbys do, because we send no state id.
        let probe = wire::GetFileInfoRequest { src: Some("/".into()), ..Default::default() };
        loop {
            match candidate.client.call(&probe).await {
                Err(error) if retry_action(&error) != RetryAction::None => {
                    failures.record(candidate.index, &error)
                }
                _ => return candidate,
            }
            sleep(self.retry_pause).await;
        }
    }

    fn unreachable(&self, failures: &CallFailures) -> io::Error {
        let peers = self.addresses.join(", ");
        let causes = failures.describe(&self.addresses);
        io::Error::other(format!("HDFS at {peers} cannot be reached{causes}"))
    }

    fn timed_out(&self, failures: &CallFailures) -> io::Error {
        let message = format!(
            "HDFS at {} has not answered in {:?} ({}){}",
            self.addresses.join(", "),
            self.call_timeout,
            HdfsSettings::CALL_TIMEOUT_KEY,
            failures.describe(&self.addresses)
        );
        io::Error::new(ErrorKind::TimedOut, message)
    }
}

/// A connection to the NameNode at one index of a [`NameNodeSet`].
struct NameNodeConnection {
    index: usize,
    client: Client,
}

/// An RPC client that follows the active NameNode of one file system.
pub struct NameNodeClient {
    name_nodes: NameNodeSet,
    active: Option<NameNodeConnection>,
    client_id: [u8; 16],
    next_call_id: i32,
}

impl NameNodeClient {
    pub fn new(name_nodes: NameNodeSet) -> Self {
        NameNodeClient { name_nodes, active: None, client_id: random_client_id(), next_call_id: 0 }
    }

    pub fn name_nodes(&self) -> &NameNodeSet {
        &self.name_nodes
    }

    pub async fn call<C: Call>(&mut self, request: &C) -> io::Result<C::Response> {
        let failures = CallFailures::new(self.name_nodes.addresses.len());
        let outcome =
            timeout(self.name_nodes.call_timeout, self.call_with_retries(request, &failures)).await;
        outcome.unwrap_or_else(|_| Err(self.name_nodes.timed_out(&failures)))
    }

    async fn call_with_retries<C: Call>(
        &mut self,
        request: &C,
        failures: &CallFailures,
    ) -> io::Result<C::Response> {
        let name_nodes = &self.name_nodes;
        let mut identity =
            CallIdentity { client_id: self.client_id, call_id: self.next_call_id, retry_count: -1 };
        self.next_call_id = self.next_call_id.checked_add(1).unwrap_or(0);
        let mut pause = SHORTEST_PAUSE;
        loop {
            identity.retry_count += 1;
            let active = match self.active.take() {
                Some(active) => Some(active),
                None => name_nodes.find_active(failures).await,
            };
            let mut active = active.ok_or_else(|| name_nodes.unreachable(failures))?;
            let outcome = tokio::select! {
                biased;
                outcome = active.client.call_as(request, identity) => outcome,
                successor = name_nodes.successor_of(active.index, failures) => {
                    self.active = Some(successor);
                    continue;
                }
            };
            let error = match outcome {
                Ok(reply) => {
                    self.active = Some(active);
                    return Ok(reply);
                }
                Err(error) => error,
            };
            failures.record(active.index, &error);
            match retry_action(&error) {
                RetryAction::None => {
                    self.active = Some(active);
                    return Err(into_io_error(error));
                }
                RetryAction::Wait => self.active = Some(active),
                RetryAction::FindActive if failures.all_inactive_for(name_nodes.retry_period) => {
                    return Err(name_nodes.unreachable(failures));
                }
                RetryAction::FindActive if name_nodes.addresses.len() == 1 => {
                    pause = name_nodes.retry_pause
                }
                RetryAction::FindActive => {}
            }
            sleep(pause).await;
            pause = pause.saturating_mul(2).min(LONGEST_PAUSE);
        }
    }
}

/// What to do before retrying a failed call.
#[derive(PartialEq, Eq)]
enum RetryAction {
    /// The error is final.
    None,
    /// The NameNode is starting, taking over or busy, has no report of the previous block yet, or
    /// has seen an encryption zone change during the call.
    Wait,
    FindActive,
}

fn retry_action(error: &CallError) -> RetryAction {
    let CallError::Refused(exception) = error else { return RetryAction::FindActive };
    match failure::class_of(exception) {
        "StandbyException" | "ObserverRetryOnActiveException" => RetryAction::FindActive,
        "RetriableException" | "RetryStartFileException" | "NotReplicatedYetException" => {
            RetryAction::Wait
        }
        _ => RetryAction::None,
    }
}

fn into_io_error(error: CallError) -> io::Error {
    match error {
        CallError::Refused(exception) => failure::to_io_error(&exception),
        CallError::Unreachable(error) => error,
    }
}

/// Each NameNode's latest failure during one call.
struct CallFailures {
    by_name_node: RefCell<Vec<Option<Failure>>>,
}

#[derive(Clone)]
struct Failure {
    cause: String,
    /// When it was first found down or in standby. `None` if it only asked the client to wait.
    inactive_since: Option<Instant>,
}

impl CallFailures {
    fn new(name_nodes: usize) -> Self {
        CallFailures { by_name_node: RefCell::new(vec![None; name_nodes]) }
    }

    fn record(&self, index: usize, error: &CallError) {
        let cause = match error {
            CallError::Refused(exception) => failure::to_io_error(exception).to_string(),
            CallError::Unreachable(error) if error.kind() == ErrorKind::TimedOut => {
                "no answer".to_owned()
            }
            CallError::Unreachable(error) => error.to_string(),
        };
        let latest = &mut self.by_name_node.borrow_mut()[index];
        let earlier = latest.as_ref().and_then(|failure| failure.inactive_since);
        let inactive_since = match retry_action(error) {
            RetryAction::FindActive => Some(earlier.unwrap_or_else(Instant::now)),
            RetryAction::None | RetryAction::Wait => None,
        };
        *latest = Some(Failure { cause, inactive_since });
    }

    /// Whether every NameNode has been down or in standby for this long.
    fn all_inactive_for(&self, period: Duration) -> bool {
        self.by_name_node.borrow().iter().all(|failure| {
            let since = failure.as_ref().and_then(|failure| failure.inactive_since);
            since.is_some_and(|since| since.elapsed() >= period)
        })
    }

    /// The failures as the end of an error message, which is empty if no NameNode has failed.
    fn describe(&self, addresses: &[String]) -> String {
        let failures = self.by_name_node.borrow();
        if let [Some(only)] = &failures[..] {
            return format!(": {}", only.cause);
        }
        let causes = addresses.iter().zip(failures.iter()).filter_map(|(address, failure)| {
            Some(format!("; NameNode {address}: {}", failure.as_ref()?.cause))
        });
        causes.collect()
    }
}

/// The addresses to call, each after the configured address that it comes from.
fn addresses_of(service: &NameService) -> Vec<(&str, String)> {
    let mut addresses = Vec::new();
    for address in service.addresses.iter().map(String::as_str) {
        let count = addresses.len();
        if service.expands_hosts {
            let resolved = address.to_socket_addrs().into_iter().flatten();
            addresses.extend(resolved.map(|resolved| (address, resolved.to_string())));
        }
        // An address that does not resolve is kept, so that a call to it reports why.
        if addresses.len() == count {
            addresses.push((address, address.to_owned()));
        }
    }
    addresses
}

/// The total time that Hadoop's client would sleep before giving up on a name service.
fn failover_period(settings: &HdfsSettings) -> Duration {
    let doubling_pauses = settings.failovers.min(u32::BITS);
    let longest = settings.longest_failover_pause;
    let rest = longest.saturating_mul(settings.failovers - doubling_pauses);
    (0..doubling_pauses)
        .map(|attempt| settings.first_failover_pause.saturating_mul(1 << attempt).min(longest))
        .fold(rest, Duration::saturating_add)
}
