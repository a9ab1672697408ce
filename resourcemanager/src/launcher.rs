//! Starts ApplicationMasters (AMs) on their nodes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use protobuf::Message;
use spinnery_protocol::rpc::{CallError, Client, Login};
use spinnery_protocol::security::Credentials;
use spinnery_protocol::{Exception, field, wire};
use spinnery_records::ContainerId;
use spinnery_security::sasl::Protections;
use spinnery_tls::CertificateAuthority;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::core::{AmLaunch, Input, LaunchFailure};
use crate::driver::CoreHandle;
use crate::time;
use crate::tokens::TokenSigner;

/// A node that has just registered may not have read the reply, and its keys, yet. So the first
/// retry comes soon, and the pause then doubles.
const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(2);
/// How long an unreachable node is tried, if another can take the AM at no cost.
const TIMEOUT_BEFORE_MOVING: Duration = Duration::from_secs(15);
/// How long it is tried if to give up would cost an attempt. Hadoop waits this long, which outlasts
/// a node's restart.
const TIMEOUT_BEFORE_FAILING: Duration = Duration::from_secs(180);

/// Hadoop's `ApplicationMasterLauncher`.
pub struct AmLauncher {
    pub core: Arc<CoreHandle>,
    pub tokens: Arc<TokenSigner>,
    /// If there is one, each AM gets a keystore and a truststore for HTTPS with the web proxy.
    pub certificate_authority: Option<Arc<CertificateAuthority>>,
    pub protections: Protections,
}

impl AmLauncher {
    /// Launches each AM in a task of its own, and gives the core the outcome. It returns when the
    /// core has stopped.
    pub async fn run(self, mut launches: UnboundedReceiver<Box<AmLaunch>>) {
        let launcher = Arc::new(self);
        let mut under_way = JoinSet::new();
        while let Some(launch) = launches.recv().await {
            while under_way.try_join_next().is_some() {}
            let launcher = Arc::clone(&launcher);
            under_way.spawn(async move {
                let outcome = start(&launcher, &launch).await;
                launcher.core.send(Input::AmLaunch(launch.grant.id.attempt, outcome));
            });
        }
    }
}

type Error = Box<dyn std::error::Error + Send + Sync>;

async fn start(launcher: &AmLauncher, launch: &AmLaunch) -> Result<(), LaunchFailure> {
    let AmLauncher { core, tokens, protections, .. } = launcher;
    let grant = &launch.grant;
    let request = start_request(launcher, launch)
        .map_err(|error| LaunchFailure::Refused(error.to_string()))?;
    let token = tokens.node_token(grant.id.attempt, &grant.user, &grant.node);
    let mut node = Client::new(&grant.node, Login::Token(token, *protections));

    let timeout =
        if launch.may_retry_elsewhere { TIMEOUT_BEFORE_MOVING } else { TIMEOUT_BEFORE_FAILING };
    let began = Instant::now();
    let mut pause = FIRST_RETRY_PAUSE;
    let mut is_retry = false;
    loop {
        if !core.is_active() || !core.is_live(grant.id.attempt) {
            return Err(LaunchFailure::Unreachable("the launch was called off".into()));
        }
        let error = match try_start(&mut node, &request, grant.id, is_retry).await {
            Ok(None) => return Ok(()),
            Ok(Some(refusal)) => {
                return Err(LaunchFailure::Refused(format!("{}: {refusal}", refusal.class.name())));
            }
            Err(error) => error,
        };
        let cause = format!("cannot call the NodeManager at {}: {error}", grant.node);
        if !error.is_transient() {
            return Err(LaunchFailure::Refused(cause));
        }
        if began.elapsed() >= timeout {
            return Err(LaunchFailure::Unreachable(cause));
        }
        sleep(pause).await;
        pause = LONGEST_RETRY_PAUSE.min(pause * 2);
        is_retry = true;
    }
}

/// Returns the node's refusal, if the container is not started.
///
/// An earlier try may have started it and lost its reply. The node then refuses the used token, so
/// the refusal of a retry counts only if the node does not have the container.
async fn try_start(
    node: &mut Client,
    request: &wire::StartContainersRequest,
    container: ContainerId,
    is_retry: bool,
) -> Result<Option<Exception>, CallError> {
    let outcome =
        node.call(request).await.map(|reply| reply.failed_requests.first().map(Exception::from));
    if is_retry && matches!(outcome, Ok(Some(_)) | Err(CallError::Refused(_))) {
        let containers = vec![container.into()];
        let known = node
            .call(&wire::GetContainerStatusesRequest {
                container_id: containers,
                ..Default::default()
            })
            .await?;
        if !known.status.is_empty() {
            return Ok(None);
        }
    }
    outcome
}

fn start_request(
    launcher: &AmLauncher,
    launch: &AmLaunch,
) -> Result<wire::StartContainersRequest, Error> {
    let now = time::now();
    let token = launcher.tokens.container_token(
        &launch.grant,
        launch.log_aggregation_context.as_ref(),
        now,
    );
    let start = wire::start_containers_request::StartContainerRequest {
        container_launch_context: field(context(launcher, launch)?),
        container_token: field(token),
        ..Default::default()
    };
    Ok(wire::StartContainersRequest { start_container_request: vec![start], ..Default::default() })
}

/// The client's launch context, with what only the ResourceManager can add.
fn context(
    launcher: &AmLauncher,
    launch: &AmLaunch,
) -> Result<wire::ContainerLaunchContext, Error> {
    let attempt = launch.grant.id.attempt;
    let mut context = wire::ContainerLaunchContext::parse_from_bytes(&launch.launch.0)?;
    context.set_variable("APPLICATION_WEB_PROXY_BASE", format!("/proxy/{}", attempt.application));
    context.set_variable("APP_SUBMIT_TIME_ENV", launch.submitted_at.0.to_string());

    // A job that is submitted from inside another brings that one's token along.
    let mut credentials = Credentials::parse(context.tokens())?;
    let token = launcher.tokens.am_token(attempt);
    credentials.tokens.retain(|_, other| other.kind != token.kind);
    credentials.tokens.insert(token.service().to_owned(), token);
    if let Some(authority) = &launcher.certificate_authority {
        let stores = authority.issue(&attempt.application.to_string())?;
        credentials.secrets.extend(stores.into_secrets().map(|(name, bytes)| (name.into(), bytes)));
    }
    context.set_tokens(credentials.to_bytes());
    Ok(context)
}
