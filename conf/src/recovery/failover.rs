//! The settings of ResourceManager high availability.

use crate::keys::keys;
use crate::values::{Flag, Text};
use crate::{Addresses, Reader, client, quoted};

keys! {
    "Failover", read by "the ResourceManager";
    OWN_ID: Text = "yarn.resourcemanager.ha.id",
        "This daemon's id. If unset, it is the id whose address is on this machine.";
    CLUSTER_ID: Text = "yarn.resourcemanager.cluster-id",
        "The name of the election's znode in ZooKeeper.";
    IS_AUTOMATIC: Flag = "yarn.resourcemanager.ha.automatic-failover.enabled" or "true",
        "Whether the active ResourceManager is elected. If false, name it with `rmadmin \
         -transitionToActive`.";
    ELECTION_PATH: Text = "yarn.resourcemanager.ha.automatic-failover.zk-base-path"
        or "/yarn-leader-election",
        "The parent of the election's znode.";
    USES_CURATOR: Flag = "yarn.resourcemanager.ha.curator-leader-elector.enabled" or "false",
        "Must be false: an Apache ResourceManager would otherwise hold a separate election from \
         Spinnery's.";
    BIND_HOST_OF: Text = "yarn.resourcemanager.bind-host.<id>",
        "The interface on which that ResourceManager listens.";
}

pub(super) const KEY: &str = client::HIGH_AVAILABILITY.name;

/// A high-availability group of ResourceManagers, of which one is active.
#[derive(Clone, Debug)]
pub struct Failover {
    pub members: Vec<Member>,
    /// This daemon's id. `None` leaves it to the daemon to find its own address among the members'.
    pub own_id: Option<String>,
    /// `None` if an administrator chooses the active ResourceManager.
    pub election: Option<Election>,
}

/// One ResourceManager of a high-availability group.
#[derive(Clone, Debug)]
pub struct Member {
    pub id: String,
    /// The addresses at which others call it.
    pub addresses: Addresses,
    /// The addresses on which it listens.
    pub listen: Addresses,
}

/// Where in ZooKeeper the active ResourceManager is elected.
#[derive(Clone, Debug)]
pub struct Election {
    pub cluster_id: String,
    /// The parent znode of the election's lock.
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
