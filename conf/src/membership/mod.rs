//! Which nodes may belong to the cluster, and at what size.

mod hosts;
mod sizes;

use std::net::IpAddr;
use std::time::Duration;

use spinnery_records::{NodeId, NodeState};

use crate::keys::keys;
use crate::values::{Flag, Int, List, Millis, Positive, Text};
use crate::{Reader, Severity, quoted};
pub use hosts::{HostEntry, HostList};
pub use sizes::{NodeSize, NodeSizes};

keys! {
    "Node lists and node sizes", read by "the ResourceManager" => Nodes;
    INCLUDE: Text = "yarn.resourcemanager.nodes.include-path",
        "A file of the hosts that may join. Unset or empty, any may.";
    EXCLUDE: Text = "yarn.resourcemanager.nodes.exclude-path",
        "A file of the hosts that are decommissioned.";
    DRAIN_TIMEOUT: Int = "yarn.resourcemanager.nodemanager-graceful-decommission-timeout-secs"
        or "3600",
        "The longest graceful decommissioning, in seconds, where neither the command nor the file names one; -1 is no limit.";
    UNTRACKED_TIMEOUT: Millis = "yarn.resourcemanager.node-removal-untracked.timeout-ms" or "60000",
        "How long a departed node that is in neither file stays in reports, if the include file lists any host.";
    UNTRACKED_WITHOUT_INCLUDE: Flag = "yarn.resourcemanager.enable-node-untracked-without-include-path"
        or "false",
        "Whether such nodes are forgotten where no include file is named, too.";
    UNTRACKED_STATES: List =
        "yarn.resourcemanager.node-removal-untracked.node-selective-states-to-remove",
        "The states in which they are forgotten. Unset, all.";
    SIZED_NODES: List = "yarn.resource.dynamic.nodes",
        "In dynamic-resources.xml: the nodes, as `host:port`, whose own idea of their size is overruled." => NodeSizes;
    NODE_MEMORY: Positive = "yarn.resource.dynamic.<node>.memory" or "8192",
        "Such a node's memory, in MB." => NodeSizes;
    NODE_VCORES: Positive = "yarn.resource.dynamic.<node>.vcores" or "8", "Its vcores." => NodeSizes;
    OVERCOMMIT_TIMEOUT: Int = "yarn.resource.dynamic.<node>.overcommittimeout" or "-1",
        "After how many milliseconds the containers that no longer fit it are killed; -1 is never." => NodeSizes;
}

const INACTIVE_STATES: [NodeState; 4] =
    [NodeState::Decommissioned, NodeState::Lost, NodeState::Rebooted, NodeState::Shutdown];

/// The include and exclude files. The default lets every node in.
#[derive(Clone, Debug, Default)]
pub struct NodeLists {
    pub included: HostList,
    pub excluded: HostList,
    /// For a graceful decommissioning that names none. `None` is no limit.
    pub drain_timeout: Option<Duration>,
    /// `None` where departed nodes stay in reports, though neither list has them.
    pub untracked: Option<Untracked>,
}

/// When a departed node that neither list has is dropped from reports.
#[derive(Clone, Debug)]
pub struct Untracked {
    pub timeout: Duration,
    pub states: Vec<NodeState>,
}

impl NodeLists {
    /// For a daemon's start. Hadoop's installers name files that they make later, so a missing
    /// one counts as empty, after `NodesListManager.disableHostsFileReader`.
    pub(crate) fn read(reader: &mut Reader) -> Self {
        Self::read_files(reader, Severity::Warning)
    }

    /// For a refresh, where a missing file must not let decommissioned nodes back in.
    pub fn read_again(reader: &mut Reader) -> Self {
        Self::read_files(reader, Severity::Error)
    }

    fn read_files(reader: &mut Reader, if_missing: Severity) -> Self {
        let included = HostList::read(reader, &INCLUDE, if_missing);
        let removes_without_include =
            reader.get(&UNTRACKED_WITHOUT_INCLUDE) && reader.get(&INCLUDE).is_empty();
        let untracked =
            Untracked { timeout: reader.get(&UNTRACKED_TIMEOUT), states: untracked_states(reader) };
        NodeLists {
            excluded: HostList::read(reader, &EXCLUDE, if_missing),
            drain_timeout: drain_timeout(reader.get(&DRAIN_TIMEOUT)),
            untracked: (removes_without_include || !included.is_empty()).then_some(untracked),
            included,
        }
    }

    /// `addresses` are those to which the node's own host name resolves.
    pub fn admits(&self, node: &NodeId, addresses: &[IpAddr]) -> bool {
        (self.included.is_empty() || self.included.find(node, addresses).is_some())
            && self.excluded.find(node, addresses).is_none()
    }

    /// The rule for forgetting the node, if there is one and neither list has the node.
    pub fn untracked(&self, node: &NodeId, addresses: &[IpAddr]) -> Option<&Untracked> {
        let lists = [&self.included, &self.excluded];
        let is_listed = lists.iter().any(|list| list.find(node, addresses).is_some());
        self.untracked.as_ref().filter(|_| !is_listed)
    }
}

/// Hadoop's seconds, of which a negative number is no limit.
pub fn drain_timeout(seconds: i32) -> Option<Duration> {
    u64::try_from(seconds).ok().map(Duration::from_secs)
}

fn untracked_states(reader: &mut Reader) -> Vec<NodeState> {
    let names = reader.get(&UNTRACKED_STATES);
    let is_named = |state: &NodeState, name: &String| name.eq_ignore_ascii_case(&state.to_string());
    for name in
        names.iter().filter(|name| !INACTIVE_STATES.iter().any(|state| is_named(state, name)))
    {
        let message = "is ignored; write DECOMMISSIONED, LOST, REBOOTED or SHUTDOWN";
        reader.warn(UNTRACKED_STATES.name, format!("{} {message}", quoted(name)));
    }
    (INACTIVE_STATES.into_iter())
        .filter(|state| names.is_empty() || names.iter().any(|name| is_named(state, name)))
        .collect()
}
