//! The calls that users send to the client port: submitting, polling and killing applications.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use spinnery_protocol::rpc::Client;
use spinnery_protocol::{field, known, wire};
use spinnery_records::{ApplicationId, ApplicationState};
use tokio::time::sleep;

use super::http::HttpClient;
use super::{SMALL, amounts};
use crate::daemons::{Daemon, Site};
use crate::queues;

pub const USER: &str = "alice";
const SUBMITTERS: usize = 16;
const POLL_INTERVAL: Duration = Duration::from_millis(5);
const RECOVERY_TIMEOUT: Duration = Duration::from_mins(4);
const LONGEST_PAUSE: Duration = Duration::from_millis(80);

pub fn launch_context(command: &str) -> wire::ContainerLaunchContext {
    wire::ContainerLaunchContext { command: vec![command.into()], ..Default::default() }
}

/// Builds a submission with a new id. Without a launch context, its ApplicationMaster is unmanaged.
pub async fn prepare(
    client: &mut Client,
    queue: &str,
    am: Option<wire::ContainerLaunchContext>,
) -> Result<wire::SubmitApplicationRequest> {
    let submission = wire::ApplicationSubmissionContext {
        application_id: client.call(&wire::GetNewApplicationRequest::new()).await?.application_id,
        application_name: Some("nightly report".into()),
        queue: Some(queue.to_owned()),
        unmanaged_am: Some(am.is_none()),
        am_container_spec: field(am.unwrap_or_default()),
        resource: field(amounts(SMALL)),
        max_app_attempts: Some(1),
        ..Default::default()
    };
    Ok(wire::SubmitApplicationRequest {
        application_submission_context: field(submission),
        ..Default::default()
    })
}

pub async fn submit(
    client: &mut Client,
    queue: &str,
    am: Option<wire::ContainerLaunchContext>,
) -> Result<ApplicationId> {
    let request = prepare(client, queue, am).await?;
    client.call(&request).await?;
    Ok(request.application_submission_context.application_id.decode())
}

pub async fn kill(client: &mut Client, id: ApplicationId) -> Result<()> {
    let request = wire::KillApplicationRequest { application_id: field(id), ..Default::default() };
    while !client.call(&request).await?.is_kill_completed() {
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

/// Polls until the application's report satisfies `is_wanted`. Fails if it ends first.
pub async fn await_report(
    client: &mut Client,
    id: ApplicationId,
    is_wanted: impl Fn(ApplicationState, &wire::ApplicationReport) -> bool,
) -> Result<wire::ApplicationReport> {
    let request =
        wire::GetApplicationReportRequest { application_id: field(id), ..Default::default() };
    let mut pause = POLL_INTERVAL;
    loop {
        let report = client.call(&request).await?.application_report.unwrap_or_default();
        let state = ApplicationState::from(known(report.yarn_application_state)?);
        if is_wanted(state, &report) {
            return Ok(report);
        }
        ensure!(!state.has_ended(), "{id} is {state}: {}", report.diagnostics());
        sleep(pause).await;
        // Polling backs off, so that it does not slow a slow daemon further.
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

pub async fn await_node(client: &mut Client, node: &mut Daemon) -> Result<()> {
    while client.call(&wire::GetClusterNodesRequest::new()).await?.node_reports.is_empty() {
        node.ensure_running()?;
        sleep(POLL_INTERVAL * 10).await;
    }
    Ok(())
}

/// Waits until the ResourceManager at this web address reports exactly `running` containers.
pub async fn await_containers(web_address: SocketAddr, running: usize) -> Result<()> {
    let start = Instant::now();
    loop {
        let mut http = HttpClient::connect(web_address).await?;
        let body = http.read(&format!("/ws/v1/cluster/metrics?user.name={USER}")).await?;
        let metrics: serde_json::Value = serde_json::from_slice(&body)?;
        let known = metrics["clusterMetrics"]["containersAllocated"].as_u64();
        let known = known.context("the cluster's metrics have no count of containers")?;
        if known == running as u64 {
            return Ok(());
        }
        ensure!(start.elapsed() < RECOVERY_TIMEOUT, "of {running} containers, {known} are known");
        sleep(Duration::from_millis(500)).await;
    }
}

/// Runs `each` for every number below `count`, over several connections, in no order.
pub async fn in_parallel<T>(
    site: &Site,
    count: usize,
    each: impl AsyncFn(&mut Client, usize) -> Result<T>,
) -> Result<Vec<T>> {
    let submitter = async |first| {
        let mut client = site.client(USER);
        let mut results = Vec::new();
        for number in (first..count).step_by(SUBMITTERS) {
            results.push(each(&mut client, number).await?);
        }
        anyhow::Ok(results)
    };
    Ok(try_join_all((0..SUBMITTERS).map(submitter)).await?.into_iter().flatten().collect())
}

/// Submits and kills `count` applications, so that lists have something to show.
pub async fn add_ended_applications(site: &Site, count: usize) -> Result<()> {
    let leaves = site.tree().leaves();
    let add = async |client: &mut Client, number: usize| {
        let id = submit(client, &queues::path(number % leaves), None).await?;
        kill(client, id).await
    };
    in_parallel(site, count, add).await.map(drop)
}
