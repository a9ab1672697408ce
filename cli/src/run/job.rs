//! The ApplicationMaster (AM) of `spinnery run`, which requests containers, starts them, and waits
//! for them to complete.

use std::collections::{BTreeSet, HashMap};
use std::mem;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use spinnery_protocol::rpc::Client;
use spinnery_protocol::wire::application_attempt_report::YarnApplicationAttemptState;
use spinnery_protocol::{Exception, Typed, enumeration, field, known, wire};
use spinnery_records::{
    ApplicationId, ApplicationState, Ask, ContainerId, ContainerStatus, ExitStatus, FinalStatus,
    NodeId, RequestKey, ResourceTypes, Resources,
};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::Run;
use super::outage::call_with_failover;
use super::output::Follower;
use super::quoting::container_command;
use super::tokens::JobTokens;
use crate::session::{RpcClient, Session};
use crate::terminal::print_note;
use crate::web_client::WebClient;

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(5);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How long to wait for a requested container before printing the application's diagnostics.
const EXPLAIN_AFTER: Duration = Duration::from_secs(2);

/// Submits an application with an unmanaged AM.
pub async fn submit(
    session: &mut Session,
    run: &Run,
    tokens: &JobTokens,
) -> anyhow::Result<ApplicationId> {
    let id =
        session.client.call(&wire::GetNewApplicationRequest::new()).await?.application_id.decode();
    let submission = wire::ApplicationSubmissionContext {
        application_id: field(id),
        application_name: run.command.first().cloned(),
        application_type: Some("SPINNERY-RUN".into()),
        queue: Some(run.queue.clone()),
        // Hadoop's clients send tags in lower case, and so search for them.
        application_tags: run.tags.iter().map(|tag| tag.to_lowercase()).collect(),
        unmanaged_am: Some(true),
        am_container_spec: field(launch_context(tokens)),
        cancel_tokens_when_complete: tokens.are_shared.then_some(false),
        ..Default::default()
    };
    let request = wire::SubmitApplicationRequest {
        application_submission_context: field(submission),
        ..Default::default()
    };
    session.client.call(&request).await?;
    Ok(id)
}

fn launch_context(tokens: &JobTokens) -> wire::ContainerLaunchContext {
    wire::ContainerLaunchContext { tokens: tokens.file.clone(), ..Default::default() }
}

async fn has_launched_attempt(session: &mut Session, id: ApplicationId) -> anyhow::Result<bool> {
    let request =
        wire::GetApplicationAttemptsRequest { application_id: field(id), ..Default::default() };
    let attempts = session.client.call(&request).await?.application_attempts;
    let mut states = attempts.iter().map(|attempt| attempt.yarn_application_attempt_state());
    Ok(states.any(|state| state == YarnApplicationAttemptState::LAUNCHED))
}

pub async fn kill(session: &mut Session, application: ApplicationId) -> anyhow::Result<()> {
    let request =
        wire::KillApplicationRequest { application_id: field(application), ..Default::default() };
    session.client.call(&request).await.map(drop)
}

/// A registered AM, with the state of its containers.
pub struct Job<'a> {
    run: &'a Run,
    application: ApplicationId,
    session: &'a mut Session,
    tokens: JobTokens,
    web: WebClient,
    scheduler: RpcClient,
    node_tokens: HashMap<NodeId, wire::Token>,
    /// The ranks that need a container: those that have had none, and those that were evicted.
    waiting: BTreeSet<u32>,
    running: HashMap<ContainerId, RunningContainer>,
    /// Containers that no rank needs. A request replaces the one before, and so can ask again for
    /// a container that was on its way.
    surplus: Vec<ContainerId>,
    followers: JoinSet<anyhow::Result<()>>,
    failures: Vec<ContainerStatus>,
    last_explanation: String,
}

/// A container that has been started, and has not completed.
struct RunningContainer {
    rank: u32,
    /// Dropping it signals the container's [`Follower`] that it has completed.
    _ended: oneshot::Sender<()>,
}

impl<'a> Job<'a> {
    /// Waits for the application's AMRM token, and registers as its AM.
    pub async fn register(
        session: &'a mut Session,
        application: ApplicationId,
        run: &'a Run,
        tokens: JobTokens,
        web: WebClient,
    ) -> anyhow::Result<Self> {
        let mut is_launched = false;
        let token = loop {
            let mut report = session.application_report(application).await?;
            if ApplicationState::from(known(report.yarn_application_state)?).has_ended() {
                bail!("{}", report.diagnostics());
            }
            match report.am_rm_token.take() {
                Some(token) => break token,
                None if is_launched => bail!(
                    "the ResourceManager withholds the ApplicationMaster's token, as Apache's does \
                     from a user with a Kerberos ticket"
                ),
                None => sleep(MAX_POLL_INTERVAL).await,
            }
            is_launched = session.credentials.kerberos.is_some()
                && has_launched_attempt(session, application).await?;
        };
        let mut scheduler = session.scheduler(token);
        scheduler.call(&wire::RegisterApplicationMasterRequest::new()).await?;
        Ok(Job {
            run,
            application,
            session,
            tokens,
            web,
            scheduler,
            node_tokens: HashMap::new(),
            waiting: (0..run.count).collect(),
            surplus: Vec::new(),
            running: HashMap::new(),
            followers: JoinSet::new(),
            failures: Vec::new(),
            last_explanation: String::new(),
        })
    }

    /// Runs the allocate loop until every container has completed, and returns the exit status.
    pub async fn run_to_end(mut self) -> anyhow::Result<ExitCode> {
        let mut request = self.request_remaining();
        let mut interval = MIN_POLL_INTERVAL;
        let mut last_progress = Instant::now();
        while !self.waiting.is_empty() || !self.running.is_empty() {
            sleep(if request.ask.is_empty() { interval } else { Duration::ZERO }).await;
            let Some(reply) = self.allocate(&request).await? else {
                request =
                    wire::AllocateRequest { release: request.release, ..self.request_remaining() };
                continue;
            };
            if reply.allocated_containers.is_empty()
                && reply.completed_container_statuses.is_empty()
            {
                interval = MAX_POLL_INTERVAL.min(interval * 2);
            } else {
                interval = MIN_POLL_INTERVAL;
                last_progress = Instant::now();
            }
            let response_id = reply.response_id;
            let evictions = self.handle_response(reply).await?;
            let ended = self.run.count as usize - self.waiting.len() - self.running.len();
            request = if evictions > 0 { self.request_remaining() } else { Default::default() };
            request.response_id = response_id;
            request.progress = Some(ended as f32 / self.run.count as f32);
            request.release = mem::take(&mut self.surplus).into_iter().map(Into::into).collect();

            if !self.waiting.is_empty() && last_progress.elapsed() > EXPLAIN_AFTER {
                last_progress = Instant::now();
                self.explain_wait().await;
            }
            while let Some(followed) = self.followers.try_join_next() {
                followed??;
            }
        }
        self.finish().await
    }

    /// A request for a container for each waiting rank.
    fn request_remaining(&self) -> wire::AllocateRequest {
        let size = Resources::new(self.run.memory.into(), self.run.vcores.into());
        let ask = Ask::anywhere(RequestKey::default(), size, self.waiting.len() as u32);
        let asks = vec![wire::ResourceRequest::encode(&ask, &ResourceTypes::default())];
        wire::AllocateRequest { ask: asks, ..Default::default() }
    }

    /// Calls `allocate`. Returns `None` after a failover, when the requests must be sent again.
    async fn allocate(
        &mut self,
        request: &wire::AllocateRequest,
    ) -> anyhow::Result<Option<wire::AllocateResponse>> {
        let error = match call_with_failover(&mut self.scheduler, request).await {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        // The AM learns only that its attempt is gone. The report says who killed it.
        match self.session.application_report(self.application).await {
            Ok(report) if report.finish_time() > 0 => bail!("{}", report.diagnostics()),
            _ => Err(error),
        }
    }

    /// Starts the new containers and notes the completed ones. Returns how many must run again.
    async fn handle_response(&mut self, mut reply: wire::AllocateResponse) -> anyhow::Result<u32> {
        if let Some(token) = reply.am_rm_token.take() {
            self.scheduler.set_login(self.session.token_login(token));
        }
        for entry in reply.nm_tokens {
            self.node_tokens.insert(entry.node_id.decode()?, entry.token.unwrap_or_default());
        }
        for container in reply.allocated_containers {
            match self.waiting.pop_first() {
                Some(rank) => self.start(container, rank).await?,
                None => self.surplus.push(container.id.decode()),
            }
        }
        let mut evictions = 0;
        for status in reply.completed_container_statuses {
            let status = status.decode()?;
            let Some(RunningContainer { rank, .. }) = self.running.remove(&status.id) else {
                continue;
            };
            match status.exit_status {
                ExitStatus::SUCCESS => {}
                ExitStatus::PREEMPTED => {
                    let reason = status.diagnostics.trim();
                    print_note(format_args!(
                        "rank {rank} runs again, as it lost {}: {reason}",
                        status.id
                    ));
                    self.waiting.insert(rank);
                    evictions += 1;
                }
                _ => self.failures.push(status),
            }
        }
        Ok(evictions)
    }

    async fn start(&mut self, container: wire::Container, rank: u32) -> anyhow::Result<()> {
        let id = container.id.decode();
        let node = container.node_id.decode()?;
        let mut context = launch_context(&self.tokens);
        context.command.push(container_command(&self.run.command));
        context.set_variable("SPINNERY_RANK", rank.to_string());
        context.set_variable("SPINNERY_COUNT", self.run.count.to_string());
        let launch = wire::start_containers_request::StartContainerRequest {
            container_launch_context: field(context),
            container_token: container.container_token.clone(),
            ..Default::default()
        };
        let token = self.node_tokens.get(&node).with_context(|| format!("no token for {node}"))?;
        let request = wire::StartContainersRequest {
            start_container_request: vec![launch],
            ..Default::default()
        };
        let cannot_start = || format!("cannot start {id} on {node}");
        let mut client = Client::new(&node, self.session.token_login(token.clone()));
        if let Some(failure) =
            client.call(&request).await.with_context(cannot_start)?.failed_requests.first()
        {
            return Err(Exception::from(failure)).with_context(cannot_start);
        }

        let label = if self.run.label { format!("{rank}: ") } else { String::new() };
        let follower = Follower::new(&self.web, container.node_http_address(), id, label);
        let (sender, ended) = oneshot::channel();
        self.followers.spawn(follower.follow(ended));
        self.running.insert(id, RunningContainer { rank, _ended: sender });
        Ok(())
    }

    /// Prints why the application waits, unless that is unchanged since the last time.
    async fn explain_wait(&mut self) {
        let Ok(mut report) = self.session.application_report(self.application).await else {
            return;
        };
        if !report.diagnostics().is_empty() && report.diagnostics() != self.last_explanation {
            self.last_explanation = report.take_diagnostics();
            print_note(format_args!("{} waits: {}", self.application, self.last_explanation));
        }
    }

    /// Unregisters. The exit status is that of the first container that failed, or 1 if the cluster
    /// ended that container.
    async fn finish(mut self) -> anyhow::Result<ExitCode> {
        while let Some(followed) = self.followers.join_next().await {
            followed??;
        }
        for ContainerStatus { id, exit_status, diagnostics, .. } in &self.failures {
            match exit_status.0 {
                // The diagnostics would only repeat the end of the container's stderr.
                1.. => print_note(format_args!("{id} exited with status {exit_status}")),
                _ => print_note(format_args!(
                    "{id} was ended with status {exit_status}: {diagnostics}"
                )),
            }
        }
        let (status, diagnostics) = match self.failures.len() {
            0 => (FinalStatus::Succeeded, None),
            failed => (
                FinalStatus::Failed,
                Some(format!("{failed} of {} containers failed", self.run.count)),
            ),
        };
        let final_status = enumeration(status);
        let request = wire::FinishApplicationMasterRequest {
            final_application_status: final_status,
            diagnostics,
            ..Default::default()
        };
        while call_with_failover(&mut self.scheduler, &request).await?.is_none() {}
        Ok(self.failures.first().map_or(ExitCode::SUCCESS, |first| {
            u8::try_from(first.exit_status.0).map_or(ExitCode::FAILURE, ExitCode::from)
        }))
    }
}
