//! Where the ResourceManager is.

use std::time::Duration;

use crate::keys::keys;
use crate::values::{Address, HostPort, Interval, Long, Positive, Text};
use crate::{Loaded, Reader, Site};

keys! {
    "Addresses and connections", read by "both daemons and the command line";
    HOSTNAME: Text = "yarn.resourcemanager.hostname" or "0.0.0.0",
        "The host in each ResourceManager address that is not set.";
    CLIENT_ADDRESS: HostPort<8032> = "yarn.resourcemanager.address"
        or "${yarn.resourcemanager.hostname}:8032",
        "Where clients submit and ask.";
    SCHEDULER_ADDRESS: HostPort<8030> = "yarn.resourcemanager.scheduler.address"
        or "${yarn.resourcemanager.hostname}:8030",
        "Where application masters ask for containers.";
    TRACKER_ADDRESS: HostPort<8031> = "yarn.resourcemanager.resource-tracker.address"
        or "${yarn.resourcemanager.hostname}:8031",
        "Where NodeManagers report.";
    ADMIN_ADDRESS: HostPort<8033> = "yarn.resourcemanager.admin.address"
        or "${yarn.resourcemanager.hostname}:8033",
        "Where `rmadmin` calls.";
    WEB_ADDRESS: HostPort<8088> = "yarn.resourcemanager.webapp.address"
        or "${yarn.resourcemanager.hostname}:8088",
        "The ResourceManager's address in tracking URLs.";
    CONNECT_PATIENCE: Long = "yarn.resourcemanager.connect.max-wait.ms" or "900000",
        "How many milliseconds to keep trying to reach the ResourceManager; -1 is for ever.";
    CONNECT_PAUSE: Interval = "yarn.resourcemanager.connect.retry-interval.ms" or "30000",
        "The longest pause between those tries.";
    MAX_FRAME_BYTES: Positive = "ipc.maximum.data.length" or "134217728",
        "The largest call, in bytes, that a daemon accepts.";
    TMP_DIR: Text = "hadoop.tmp.dir" or "/tmp/hadoop-${user.name}",
        "The folder beneath which other folders lie by default.";
}

/// The ResourceManager's addresses, as others call them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Addresses {
    pub client: Address,
    pub scheduler: Address,
    pub tracker: Address,
    pub admin: Address,
    pub web: Address,
}

impl Addresses {
    pub(crate) fn read(reader: &mut Reader) -> Self {
        Addresses {
            client: reader.get(&CLIENT_ADDRESS),
            scheduler: reader.get(&SCHEDULER_ADDRESS),
            tracker: reader.get(&TRACKER_ADDRESS),
            admin: reader.get(&ADMIN_ADDRESS),
            web: reader.get(&WEB_ADDRESS),
        }
    }

    pub(crate) fn bound_to(&self, bind_host: Option<&str>) -> Self {
        Addresses {
            client: self.client.bound_to(bind_host),
            scheduler: self.scheduler.bound_to(bind_host),
            tracker: self.tracker.bound_to(bind_host),
            admin: self.admin.bound_to(bind_host),
            web: self.web.bound_to(bind_host),
        }
    }
}

#[derive(Clone, Debug)]
pub struct ClientSettings {
    pub addresses: Addresses,
    /// `None` is for ever.
    pub connect_patience: Option<Duration>,
    pub connect_pause: Duration,
    pub resource_types: spinnery_records::ResourceTypes,
}

impl ClientSettings {
    pub fn load(site: &Site) -> Loaded<Self> {
        site.read(ClientSettings::read)
    }

    pub(crate) fn read(reader: &mut Reader) -> Self {
        let patience = reader.get(&CONNECT_PATIENCE);
        if patience < -1 {
            reader.error(CONNECT_PATIENCE.name, "is negative; write -1 to keep trying for ever");
        }
        ClientSettings {
            addresses: Addresses::read(reader),
            connect_patience: patience.try_into().ok().map(Duration::from_millis),
            connect_pause: reader.get(&CONNECT_PAUSE),
            resource_types: crate::resource_types::read(reader),
        }
    }
}
