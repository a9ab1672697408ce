//! Starts application masters on their nodes.

use std::sync::Arc;
use std::time::Duration;

use protobuf::Message;
use spinnery_protocol::rpc::{Client, Login};
use spinnery_protocol::security::Credentials;
use spinnery_protocol::{Exception, field, tree, wire};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::Cluster;
use crate::core::{Input, MasterLaunch};

/// A node that has just registered may not have read the reply, and its keys, yet. One that
/// stays out of reach costs the application an attempt.
const RETRY_PAUSES_MS: [u64; 6] = [20, 100, 500, 2_000, 4_000, 8_000];

pub async fn launch_masters(
    cluster: Arc<Cluster>,
    mut launches: UnboundedReceiver<Box<MasterLaunch>>,
) {
    let mut under_way = JoinSet::new();
    while let Some(launch) = launches.recv().await {
        while under_way.try_join_next().is_some() {}
        let cluster = Arc::clone(&cluster);
        under_way.spawn(async move {
            let outcome = start(&cluster, &launch).await.map_err(|error| error.to_string());
            cluster.core.tell(Input::MasterLaunch(launch.grant.id.attempt, outcome));
        });
    }
}

type Error = Box<dyn std::error::Error + Send + Sync>;

async fn start(cluster: &Cluster, launch: &MasterLaunch) -> Result<(), Error> {
    if !cluster.core.is_in_office() {
        return Err("this ResourceManager is no longer the active one".into());
    }
    let grant = &launch.grant;
    let start = wire::start_request::Launch {
        context: field(context(cluster, launch)?),
        token: field(tree::<wire::Token>(cluster.container_token(
            grant,
            launch.log_rules.as_ref(),
            cluster.clock.now(),
        ))),
        ..Default::default()
    };
    let request = wire::StartRequest { launches: vec![start], ..Default::default() };
    let token = tree(cluster.node_token(grant.id.attempt, &grant.user, &grant.node));
    let mut node = Client::new(&grant.node, Login::Token(token));

    let mut pauses = RETRY_PAUSES_MS.into_iter();
    let reply = loop {
        match (node.call(&request).await, pauses.next()) {
            (Ok(reply), _) => break reply,
            (Err(error), Some(pause)) if error.is_transient() => {
                sleep(Duration::from_millis(pause)).await;
                if !cluster.core.is_live(grant.id.attempt) {
                    return Err("its attempt has ended".into());
                }
            }
            (Err(error), _) => {
                return Err(
                    format!("cannot call the NodeManager at {}: {error}", grant.node).into()
                );
            }
        }
    };
    match reply.failed.first().map(Exception::from) {
        Some(failure) => Err(format!("{}: {failure}", failure.class.name()).into()),
        None => Ok(()),
    }
}

/// The client's launch context, with what only the ResourceManager can add.
fn context(cluster: &Cluster, launch: &MasterLaunch) -> Result<wire::LaunchContext, Error> {
    let attempt = launch.grant.id.attempt;
    let mut context = wire::LaunchContext::parse_from_bytes(&launch.launch.0)?;
    context.set_variable("APPLICATION_WEB_PROXY_BASE", format!("/proxy/{}", attempt.application));
    context.set_variable("APP_SUBMIT_TIME_ENV", launch.submitted_at.0.to_string());

    // A job that is submitted from inside another brings that one's token along.
    let mut credentials = Credentials::parse(context.credentials())?;
    let token = cluster.master_token(attempt);
    credentials.tokens.retain(|_, other| other.kind != token.kind);
    credentials.tokens.insert(token.service().to_owned(), token);
    context.set_credentials(credentials.to_bytes());
    Ok(context)
}
