//! The calls of NodeManagers.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use spinnery_conf::Topology;
use spinnery_conf::queues::Calculator;
use spinnery_records::{ApplicationId, ContainerId, ContainerState, ContainerUsage, NodeId};
use tokio::net::lookup_host;
use tokio::time::timeout;

use super::Result;
use super::racks::RackResolver;
use crate::core::{Heartbeat, HeartbeatResponse, Input, NodeRegistration};
use crate::driver::CoreHandle;
use crate::renewal::{SystemCredentials, TokenRenewer};
use crate::time;
use crate::usage::{ReclamationFigures, UsageTable};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(15);

/// Hadoop's `ResourceTrackerService`.
pub struct NodeService {
    core: Arc<CoreHandle>,
    racks: RackResolver,
    usage: Arc<UsageTable>,
    /// Absent under simple authentication.
    renewer: Option<Arc<TokenRenewer>>,
}

impl NodeService {
    pub fn new(
        core: Arc<CoreHandle>,
        topology: Topology,
        usage: Arc<UsageTable>,
        renewer: Option<Arc<TokenRenewer>>,
    ) -> Self {
        NodeService { core, racks: RackResolver::new(topology), usage, renewer }
    }

    /// Fills in the node's addresses and rack, which the core cannot look up, and registers it.
    pub async fn register(&self, mut registration: NodeRegistration) -> Result<()> {
        registration.addresses = addresses_of(&registration.id.host).await;
        registration.rack = self.racks.resolve(&registration.id.host).await;
        Ok(self.core.call(|reply| Input::RegisterNode(Box::new(registration), reply)).await?)
    }

    /// Whether the scheduler keeps a node's grants within its vcores.
    pub async fn schedules_vcores(&self) -> Result<bool> {
        let calculator = self.core.read(|core| Ok(core.scheduler().plan().calculator)).await?;
        Ok(calculator == Calculator::Dominant)
    }

    /// `running_usage` measures the containers that still run. Neither it nor `figures` goes to the
    /// core.
    pub async fn heartbeat(
        &self,
        mut heartbeat: Heartbeat,
        running_usage: Vec<(ContainerId, ContainerUsage)>,
        figures: ReclamationFigures,
    ) -> Result<Arc<HeartbeatResponse>> {
        let node = heartbeat.node.clone();
        // Where an end comes without a measurement, the last one of the running container stands
        // in.
        for status in &heartbeat.containers {
            if status.state == ContainerState::Complete
                && !heartbeat.final_usage.contains_key(&status.id)
                && let Some(usage) = self.usage.get(&node, status.id)
            {
                heartbeat.final_usage.insert(status.id, usage);
            }
        }
        let response = self.core.run_inline(|reply| Input::Heartbeat(heartbeat, reply)).await?;
        self.usage.replace(&node, running_usage, figures, time::now());
        Ok(response)
    }

    /// Keeps the tokens of completed applications valid while a node uploads their logs.
    pub fn keep_alive(&self, applications: Vec<ApplicationId>) {
        if let Some(renewer) = &self.renewer
            && !applications.is_empty()
        {
            renewer.keep_alive(applications);
        }
    }

    /// The system credentials, unless a node with this sequence number has them already.
    pub fn system_credentials_after(&self, sequence: i64) -> Option<Arc<SystemCredentials>> {
        let renewer = self.renewer.as_ref()?;
        (renewer.system_credentials_sequence() != sequence).then(|| renewer.system_credentials())
    }

    pub async fn unregister(&self, node: NodeId) -> Result<()> {
        self.usage.remove(&node);
        Ok(self.core.call(|reply| Input::UnregisterNode(node, reply)).await?)
    }
}

/// A host that does not resolve is matched against the node lists by its name alone.
async fn addresses_of(host: &str) -> Vec<IpAddr> {
    let found = timeout(LOOKUP_TIMEOUT, lookup_host((host, 0))).await;
    found.into_iter().flatten().flatten().map(|address| address.ip()).collect()
}
