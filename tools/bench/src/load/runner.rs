//! An ApplicationMaster that runs commands on a real NodeManager.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use spinnery_protocol::rpc::{Client, Login};
use spinnery_protocol::{Exception, field, wire};
use spinnery_security::sasl::Protections;
use tokio::time::sleep;

use super::SMALL;
use super::am::ApplicationMaster;
use crate::daemons::Site;
use crate::queues;

const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// An ApplicationMaster that runs the same command in each of its containers, and counts them.
pub struct CommandRunner {
    pub am: ApplicationMaster,
    node: Option<Client>,
    context: wire::ContainerLaunchContext,
    /// When it last called the node to start containers.
    pub launched_at: Instant,
    pub started: u32,
    pub ended: u32,
}

impl CommandRunner {
    /// Starts an application whose containers are all launched with `context`, and must succeed.
    pub async fn start(
        site: &Site,
        client: &mut Client,
        context: wire::ContainerLaunchContext,
    ) -> Result<Self> {
        let am = ApplicationMaster::start(site, client, &queues::path(0)).await?;
        Ok(CommandRunner {
            am,
            node: None,
            context,
            launched_at: Instant::now(),
            started: 0,
            ended: 0,
        })
    }

    /// Asks for `count` containers, and starts each as it comes, until `is_done`.
    pub async fn run(&mut self, count: u32, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        self.am.set_request(SMALL, count);
        self.run_until(is_done).await
    }

    async fn run_until(&mut self, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        loop {
            let reply = self.am.allocate().await?;
            for entry in reply.nm_tokens {
                let login = Login::Token(entry.token.unwrap_or_default(), Protections::default());
                self.node = Some(Client::new(entry.node_id.decode()?, login));
            }
            for status in reply.completed_container_statuses {
                ensure!(status.exit_status() == 0, "a container failed: {}", status.diagnostics());
                self.ended += 1;
            }
            self.launch(reply.allocated_containers).await?;
            if is_done(self) {
                return Ok(());
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn launch(&mut self, granted: Vec<wire::Container>) -> Result<()> {
        if granted.is_empty() {
            return Ok(());
        }
        self.started += granted.len() as u32;
        let launches = granted.into_iter().map(|container| {
            wire::start_containers_request::StartContainerRequest {
                container_launch_context: field(self.context.clone()),
                container_token: container.container_token,
                ..Default::default()
            }
        });
        let request = wire::StartContainersRequest {
            start_container_request: launches.collect(),
            ..Default::default()
        };
        self.launched_at = Instant::now();
        let node = self.node.as_mut().context("no token came for the node")?;
        match node.call(&request).await?.failed_requests.first() {
            Some(failure) => bail!(Exception::from(failure)),
            None => Ok(()),
        }
    }
}
