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
        "A file of the hosts that may join the cluster. If the key is unset or the file is empty, \
         any host may.";
    EXCLUDE: Text = "yarn.resourcemanager.nodes.exclude-path",
        "A file of the hosts that are decommissioned.";
    DRAIN_TIMEOUT: Int = "yarn.resourcemanager.nodemanager-graceful-decommission-timeout-secs"
        or "3600",
        "The timeout in seconds of a graceful decommissioning, if neither the command nor the \
         exclude file gives one; -1 means no limit, which is also what a bare `rmadmin -g` gives.";
    UNTRACKED_TIMEOUT: Millis = "yarn.resourcemanager.node-removal-untracked.timeout-ms" or "60000",
        "How long an inactive node that is in neither file stays in reports, if the include file \
         lists any host.";
    UNTRACKED_WITHOUT_INCLUDE: Flag = "yarn.resourcemanager.enable-node-untracked-without-include-path"
        or "false",
        "Whether such untracked nodes are also removed when no include file is configured.";
    UNTRACKED_STATES: List =
        "yarn.resourcemanager.node-removal-untracked.node-selective-states-to-remove",
        "The states in which untracked nodes are removed. If unset, all inactive states.";
    SIZED_NODES: List = "yarn.resource.dynamic.nodes",
        "In dynamic-resources.xml: the nodes, as `host:port`, whose reported \
         resources are overridden." => NodeSizes;
    NODE_MEMORY: Positive = "yarn.resource.dynamic.<node>.memory" or "8192",
        "That node's memory, in MB." => NodeSizes;
    NODE_VCORES: Positive = "yarn.resource.dynamic.<node>.vcores" or "8",
        "That node's vcores." => NodeSizes;
    OVERCOMMIT_TIMEOUT: Int = "yarn.resource.dynamic.<node>.overcommittimeout" or "-1",
        "After how many milliseconds the containers that no longer fit that node are \
         killed; -1 means never." => NodeSizes;
}

const INACTIVE_STATES: [NodeState; 4] =
    [NodeState::Decommissioned, NodeState::Lost, NodeState::Rebooted, NodeState::Shutdown];

/// The include and exclude files. The default lets every node in.
#[derive(Clone, Debug, Default)]
pub struct NodeLists {
    pub included: HostList,
    pub excluded: HostList,
    /// The timeout of a graceful decommissioning that gives none. `None` means no limit.
    pub drain_timeout: Option<Duration>,
    /// `None` if inactive nodes stay in reports even when neither list has them.
    pub untracked: Option<Untracked>,
}

/// The rule for removing from reports an inactive node that neither list has.
#[derive(Clone, Debug)]
pub struct Untracked {
    pub timeout: Duration,
    pub states: Vec<NodeState>,
}

impl NodeLists {
    /// Reads the lists at start-up. Hadoop's installers name files that they create later, so a
    /// missing file counts as empty, as in `NodesListManager.disableHostsFileReader`.
    pub(crate) fn read(reader: &mut Reader) -> Self {
        Self::read_files(reader, Severity::Warning)
    }

    /// Reads the lists for a refresh. A missing file is an error, because it would let
    /// decommissioned nodes back in.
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

    /// Whether the node may join. `addresses` are those to which its host name resolves.
    pub fn admits(&self, node: &NodeId, addresses: &[IpAddr]) -> bool {
        (self.included.is_empty() || self.included.find(node, addresses).is_some())
            && self.excluded.find(node, addresses).is_none()
    }

    /// The rule for forgetting the node, if there is one and neither list has the node.
    pub fn untracked(&self, node: &NodeId, addresses: &[IpAddr]) -> Option<&Untracked> {
        let lists = [&self.included, &self.excluded];
        let is_listed = lists.iter().any(|list| list.find(node, addresses).is_some());
        if is_listed { None } else { self.untracked.as_ref() }
    }
}

/// Converts Hadoop's timeout in seconds, where a negative number means no limit.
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
