//! Several ResourceManagers, of which one is active.

use crate::keys::keys;
use crate::values::{Flag, Text};
use crate::{Addresses, Reader, client, quoted};

keys! {
    "Failover", read by "the ResourceManager";
    OWN_ID: Text = "yarn.resourcemanager.ha.id",
        "Which of the ids this daemon is. Unset, it is the one whose address is on this machine.";
    CLUSTER_ID: Text = "yarn.resourcemanager.cluster-id", "Names the election's node in ZooKeeper.";
    IS_AUTOMATIC: Flag = "yarn.resourcemanager.ha.automatic-failover.enabled" or "true",
        "Whether the active one is elected, or named with `rmadmin -transitionToActive`.";
    ELECTION_PATH: Text = "yarn.resourcemanager.ha.automatic-failover.zk-base-path"
        or "/yarn-leader-election",
        "Where the election's node lies.";
    USES_CURATOR: Flag = "yarn.resourcemanager.ha.curator-leader-elector.enabled" or "false",
        "Must be false: an Apache ResourceManager would hold another election than ours.";
    BIND_HOST_OF: Text = "yarn.resourcemanager.bind-host.<id>",
        "The interface on which that ResourceManager listens.";
}

pub(super) const KEY: &str = client::HIGH_AVAILABILITY.name;

#[derive(Clone, Debug)]
pub struct Failover {
    pub members: Vec<Member>,
    /// `None` leaves it to the daemon to find its own address among the members'.
    pub own_id: Option<String>,
    /// `None` where an administrator names the active one.
    pub election: Option<Election>,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub id: String,
    pub addresses: Addresses,
    pub listen: Addresses,
}

#[derive(Clone, Debug)]
pub struct Election {
    pub cluster_id: String,
    /// The node beneath which the lock lies.
    pub path: String,
}

impl Failover {
    pub(super) fn read(reader: &mut Reader) -> Option<Self> {
        let listed = client::ha_resource_managers(reader)?;
        let own_id = reader.optional(&OWN_ID).filter(|id| !id.is_empty());
        if let Some(own) = own_id.as_ref().filter(|&own| listed.iter().all(|(id, _)| id != own)) {
            let message = format!("{} is not in yarn.resourcemanager.ha.rm-ids", quoted(own));
            reader.error(OWN_ID.name, message);
        }
        let shared_host = reader.optional(&crate::resourcemanager::BIND_HOST);
        let members = listed.into_iter().map(|(id, addresses)| {
            let host = reader.optional_for(&BIND_HOST_OF, &[&id]).or(shared_host.clone());
            Member { id, listen: addresses.bound_to(host.as_deref()), addresses }
        });
        let members = members.collect();
        let election = reader.get(&IS_AUTOMATIC).then(|| Election::read(reader));
        Some(Failover { members, own_id, election })
    }
}

impl Election {
    fn read(reader: &mut Reader) -> Self {
        if reader.get(&USES_CURATOR) {
            let message = "Curator's election is unsupported, and does not exclude ours, so two \
                           ResourceManagers could be active; set it to false on all of them";
            reader.error(USES_CURATOR.name, message);
        }
        let cluster_id = reader.get(&CLUSTER_ID);
        if cluster_id.is_empty() {
            reader.error(CLUSTER_ID.name, "is needed for automatic failover; name the cluster");
        }
        let base = super::zookeeper::node_path(reader, &ELECTION_PATH);
        Election { path: format!("{base}/{cluster_id}"), cluster_id }
    }
}
