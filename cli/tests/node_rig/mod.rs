//! The test rig: one real NodeManager process under a mock ResourceManager, with the test as the
//! ApplicationMaster (AM).

mod host;
mod job;
mod manager;
mod network;
mod restart;
mod site;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use spinnery_protocol::rpc::{CallError, Client, Login};
use spinnery_protocol::security::{ContainerToken, NmToken};
use spinnery_protocol::{Call, Exception, field, wire};
use spinnery_records::{
    ApplicationId, AttemptId, ContainerClass, ContainerGrant, ContainerId, ContainerStatus, NodeId,
    Priority, RequestKey, ResourceTypes, Resources, Timestamp,
};

pub use self::host::{CGROUPS, EXECUTOR, Host};
pub use self::job::{Job, Lifeline};
pub use self::manager::MockResourceManager;
pub use self::network::Route;
pub use self::site::{Daemon, Site};

pub const USER: &str = "alice";
pub const ATTEMPT: AttemptId =
    AttemptId { application: ApplicationId { cluster_timestamp: 1, number: 1 }, number: 1 };
/// Only a failing test waits this long, and an emulated machine may need it.
const TIMEOUT: Duration = Duration::from_secs(180);

/// Polls until `probe` returns a value. `what` completes "gave up waiting until".
pub async fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < TIMEOUT, "gave up waiting until {what}");
        tokio::time::sleep((start.elapsed() / 10).clamp(Duration::from_millis(5), TIMEOUT / 1000))
            .await;
    }
}

/// Polls until a condition holds.
pub async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(())).await;
}

/// The `oom_score_adj` that the NodeManager and its guaranteed containers inherit from the test.
pub fn own_oom_score() -> String {
    fs::read_to_string("/proc/self/oom_score_adj").unwrap().trim().to_owned()
}

/// The names in a directory, in order.
pub fn names_in(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// A running NodeManager that has registered, and the means to call it as an AM.
pub struct Rig {
    pub daemon: Daemon,
    pub manager: Arc<MockResourceManager>,
    /// Who submitted the application.
    pub user: &'static str,
    sequence: AtomicU64,
}

impl Rig {
    /// Waits until the node has registered `count` times in all.
    pub async fn await_registration(&mut self, count: usize) {
        until("the node registers", || {
            assert_eq!(self.daemon.process.try_wait().unwrap(), None);
            self.manager.state().registrations.len() >= count
        })
        .await;
        self.next_heartbeat().await;
    }

    /// Waits until the node has acted on the next reply, or at least has sent its first heartbeat.
    pub async fn next_heartbeat(&self) {
        let (count, is_slow) = {
            let state = self.manager.state();
            (state.heartbeats, state.heartbeat_ms > 1000)
        };
        let wanted = if is_slow { 1 } else { count + 2 };
        until("the node sends a heartbeat", || self.manager.state().heartbeats >= wanted).await;
    }

    /// Waits until the node offers memory that its containers do not use.
    pub async fn await_slack(&self) {
        until("the node has slack", || self.manager.state().status.slack.memory() > 0).await;
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.daemon.site.path(name)
    }

    pub fn local(&self, below: &str) -> PathBuf {
        self.daemon.site.directory("local-dirs").join(below)
    }

    pub fn work_directory(&self, id: ContainerId) -> PathBuf {
        self.local(&format!("usercache/{}/appcache/{}/{id}", self.user, id.application()))
    }

    pub fn log_directory(&self, id: ContainerId) -> PathBuf {
        self.daemon.site.directory("log-dirs").join(format!("{}/{id}", id.application()))
    }

    pub fn output(&self, id: ContainerId) -> String {
        fs::read_to_string(self.log_directory(id).join("stdout")).unwrap_or_default()
    }

    pub fn node(&self) -> NodeId {
        self.manager.state().registrations.last().unwrap().node_id.decode().unwrap()
    }

    pub fn client(&self, attempt: AttemptId) -> Client {
        let token = NmToken { attempt, node: self.node(), user: self.user.into() };
        Client::new(
            self.node(),
            Login::Token(
                token.sign(&self.manager.state().node_key),
                self.daemon.site.authentication.protections,
            ),
        )
    }

    pub async fn call<C: Call>(&self, request: &C) -> Result<C::Response, Exception> {
        self.client(ATTEMPT).call(request).await.map_err(refusal)
    }

    /// A token for a new container, not yet signed.
    pub fn grant(&self, size: Resources) -> ContainerToken {
        let now = Timestamp::from(SystemTime::now());
        let grant = ContainerGrant {
            id: ATTEMPT.container(0, self.sequence.fetch_add(1, Ordering::Relaxed)),
            node: self.node(),
            user: self.user.into(),
            resources: size,
            request: RequestKey { priority: Priority(7), request_id: 0 },
            partition: "".into(),
            is_am: false,
            class: ContainerClass::Guaranteed,
            version: 0,
            granted_at: now,
        };
        ContainerToken {
            grant,
            expires_at: now + TIMEOUT * 10,
            resource_manager_id: self.manager.state().id,
            log_aggregation_context: None,
        }
    }

    pub fn sign(&self, token: &ContainerToken) -> wire::Token {
        token.sign(&self.manager.state().container_key, &ResourceTypes::default())
    }

    pub async fn try_start(&self, token: wire::Token, job: &Job) -> Result<(), Exception> {
        let token = field(token);
        let context = field(job.context.clone());
        let launches = vec![wire::start_containers_request::StartContainerRequest {
            container_token: token,
            container_launch_context: context,
            ..Default::default()
        }];
        let reply = self
            .call(&wire::StartContainersRequest {
                start_container_request: launches,
                ..Default::default()
            })
            .await?;
        first_failure(&reply.failed_requests)
    }

    pub async fn start(&self, job: &Job) -> ContainerId {
        let mut token = self.grant(job.size);
        token.grant.class = job.class;
        self.try_start(self.sign(&token), job).await.unwrap();
        token.grant.id
    }

    /// Starts a job, and waits until it has printed `ready`.
    pub async fn start_ready(&self, job: &Job) -> ContainerId {
        let id = self.start(job).await;
        until("the job is ready", || {
            assert_eq!(self.manager.state().ended.get(&id), None);
            self.output(id).contains("ready")
        })
        .await;
        id
    }

    /// The `oom_score_adj` of a job that has printed `ready` and then its pid.
    pub fn oom_score(&self, id: ContainerId) -> String {
        let output = self.output(id);
        let pid = output.split_whitespace().nth(1).unwrap();
        fs::read_to_string(format!("/proc/{pid}/oom_score_adj")).unwrap().trim().to_owned()
    }

    /// Waits until a heartbeat has reported a container's end.
    pub async fn ended(&self, id: ContainerId) -> ContainerStatus {
        eventually("the container ends", || self.manager.state().ended.get(&id).cloned()).await
    }

    /// Starts a job, and waits for its end.
    pub async fn run(&self, job: &Job) -> ContainerStatus {
        self.ended(self.start(job).await).await
    }

    /// The output of a job that must succeed.
    pub async fn output_of(&self, job: &Job) -> String {
        let status = self.run(job).await;
        assert_eq!((status.exit_status.0, status.diagnostics.as_str()), (0, ""));
        self.output(status.id)
    }

    /// Stops a container as its AM, and waits for its end.
    pub async fn stop(&self, id: ContainerId) -> ContainerStatus {
        self.request_stop(id).await;
        self.ended(id).await
    }

    pub async fn request_stop(&self, id: ContainerId) {
        let request =
            wire::StopContainersRequest { container_id: vec![id.into()], ..Default::default() };
        first_failure(&self.call(&request).await.unwrap().failed_requests).unwrap();
    }

    pub async fn status(&self, id: ContainerId) -> Result<wire::ContainerStatus, Exception> {
        let request = wire::GetContainerStatusesRequest {
            container_id: vec![id.into()],
            ..Default::default()
        };
        let mut reply = self.call(&request).await?;
        first_failure(&reply.failed_requests).map(|()| reply.status.remove(0))
    }

    pub async fn signal(&self, id: ContainerId, signal: wire::SignalContainerCommand) {
        let container = field(id);
        let signal = spinnery_protocol::enumeration(signal);
        self.call(&wire::SignalContainerRequest {
            container_id: container,
            command: signal,
            ..Default::default()
        })
        .await
        .unwrap();
    }

    pub fn resize_token(&self, id: ContainerId, version: u32, size: Resources) -> wire::Token {
        self.update_token(id, version, size, ContainerClass::Guaranteed)
    }

    pub fn update_token(
        &self,
        id: ContainerId,
        version: u32,
        size: Resources,
        class: ContainerClass,
    ) -> wire::Token {
        let mut token = self.grant(size);
        token.grant.class = class;
        token.grant.id = id;
        token.grant.version = version;
        self.sign(&token)
    }

    pub async fn resize(
        &self,
        id: ContainerId,
        version: u32,
        size: Resources,
    ) -> Result<(), Exception> {
        self.update(self.resize_token(id, version, size)).await
    }

    /// Has the ResourceManager send a container's new token, and waits until the node has taken it.
    pub async fn update_by_heartbeat(&self, token: wire::Token) {
        let container = wire::Container { container_token: field(token), ..Default::default() };
        self.manager.state().next_reply.containers_to_update.push(container);
        self.next_heartbeat().await;
    }

    /// Passes a container's new token on as its AM.
    pub async fn update(&self, token: wire::Token) -> Result<(), Exception> {
        let tokens = vec![token];
        first_failure(
            &self
                .call(&wire::ContainerUpdateRequest {
                    update_container_token: tokens,
                    ..Default::default()
                })
                .await?
                .failed_requests,
        )
    }

    pub fn end_application(&self) {
        self.manager.state().next_reply.applications_to_cleanup.push(ATTEMPT.application.into());
    }
}

pub fn refusal(error: CallError) -> Exception {
    match error {
        CallError::Refused(exception) => exception,
        CallError::Unreachable(error) => panic!("no answer: {error}"),
    }
}

pub fn first_failure(failures: &[wire::ContainerExceptionMap]) -> Result<(), Exception> {
    failures.first().map_or(Ok(()), |failure| Err(failure.into()))
}
