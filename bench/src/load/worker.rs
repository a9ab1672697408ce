//! A master that runs commands on a real NodeManager.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use spinnery_protocol::rpc::{Client, Login};
use spinnery_protocol::{Exception, field, wire};
use tokio::time::sleep;

use super::am::ApplicationMaster;
use super::{SMALL, clients};
use crate::daemons::Site;
use crate::queues;

const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub struct Worker {
    pub master: ApplicationMaster,
    node: Option<Client>,
    command: &'static str,
    pub started: u32,
    pub ended: u32,
}

impl Worker {
    /// Its containers all run `command`, which must succeed.
    pub async fn start(site: &Site, client: &mut Client, command: &'static str) -> Result<Self> {
        let master = ApplicationMaster::start(site, client, &queues::path(0)).await?;
        Ok(Worker { master, node: None, command, started: 0, ended: 0 })
    }

    /// Asks for `count` containers, and starts each as it comes, until `is_done`.
    pub async fn run(&mut self, count: u32, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        self.master.want(SMALL, count);
        self.go_on(is_done).await
    }

    pub async fn go_on(&mut self, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        loop {
            let reply = self.master.allocate().await?;
            for entry in reply.node_tokens {
                let login = Login::Token(entry.token.unwrap_or_default());
                self.node = Some(Client::new(entry.node.decode()?, login));
            }
            for status in reply.completed {
                ensure!(status.exit_status() == 0, "a container failed: {}", status.diagnostics());
                self.ended += 1;
            }
            self.launch(reply.granted).await?;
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
        let launches = granted.into_iter().map(|container| wire::start_request::Launch {
            context: field(clients::launch_context(self.command)),
            token: container.token,
            ..Default::default()
        });
        let request = wire::StartRequest { launches: launches.collect(), ..Default::default() };
        let node = self.node.as_mut().context("no token came for the node")?;
        match node.call(&request).await?.failed.first() {
            Some(failure) => bail!(Exception::from(failure)),
            None => Ok(()),
        }
    }
}
