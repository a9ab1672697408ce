//! The ResourceManager's addresses, and how its clients connect to them.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::keys::{Key, keys};
use crate::security::tls::TlsSettings;
use crate::security::{SecuritySettings, uses_https};
use crate::values::{Address, Flag, HostPort, Interval, List, Long, Positive, Text};
use crate::{Loaded, Reader, Site, quoted};

keys! {
    "Addresses and connections", read by "both daemons and the command line";
    HOSTNAME: Text = "yarn.resourcemanager.hostname" or "0.0.0.0",
        "The host of every ResourceManager address that is not set.";
    CLIENT_ADDRESS: HostPort<8032> = "yarn.resourcemanager.address"
        or "${yarn.resourcemanager.hostname}:8032",
        "The address at which clients submit and query applications.";
    SCHEDULER_ADDRESS: HostPort<8030> = "yarn.resourcemanager.scheduler.address"
        or "${yarn.resourcemanager.hostname}:8030",
        "The address at which ApplicationMasters (AMs) request containers.";
    TRACKER_ADDRESS: HostPort<8031> = "yarn.resourcemanager.resource-tracker.address"
        or "${yarn.resourcemanager.hostname}:8031",
        "The address at which NodeManagers register and send heartbeats.";
    ADMIN_ADDRESS: HostPort<8033> = "yarn.resourcemanager.admin.address"
        or "${yarn.resourcemanager.hostname}:8033",
        "The address that `rmadmin` calls.";
    WEB_ADDRESS: HostPort<8088> = "yarn.resourcemanager.webapp.address"
        or "${yarn.resourcemanager.hostname}:8088",
        "The ResourceManager's web address, which tracking URLs also use.";
    HTTPS_ADDRESS: HostPort<8090> = "yarn.resourcemanager.webapp.https.address"
        or "${yarn.resourcemanager.hostname}:8090",
        "Replaces it under `HTTPS_ONLY`.";
    HIGH_AVAILABILITY: Flag = "yarn.resourcemanager.ha.enabled" or "false",
        "Whether there are several ResourceManagers. Their addresses are then in the keys that \
         end in `<id>`.";
    IDS: List = "yarn.resourcemanager.ha.rm-ids",
        "An id for each ResourceManager.";
    HOSTNAME_OF: Text = "yarn.resourcemanager.hostname.<id>",
        "The host of every address of that ResourceManager that is not set.";
    CLIENT_ADDRESS_OF: HostPort<8032> = "yarn.resourcemanager.address.<id>",
        "That ResourceManager's address for clients.";
    SCHEDULER_ADDRESS_OF: HostPort<8030> = "yarn.resourcemanager.scheduler.address.<id>",
        "That ResourceManager's address for AMs.";
    TRACKER_ADDRESS_OF: HostPort<8031> = "yarn.resourcemanager.resource-tracker.address.<id>",
        "That ResourceManager's address for NodeManagers.";
    ADMIN_ADDRESS_OF: HostPort<8033> = "yarn.resourcemanager.admin.address.<id>",
        "That ResourceManager's address for `rmadmin`.";
    WEB_ADDRESS_OF: HostPort<8088> = "yarn.resourcemanager.webapp.address.<id>",
        "That ResourceManager's web address.";
    HTTPS_ADDRESS_OF: HostPort<8090> = "yarn.resourcemanager.webapp.https.address.<id>",
        "Replaces it under `HTTPS_ONLY`.";
    CONNECT_TIMEOUT: Long = "yarn.resourcemanager.connect.max-wait.ms" or "900000",
        "How many milliseconds to keep trying to reach the ResourceManager; -1 means forever.";
    CONNECT_PAUSE: Interval = "yarn.resourcemanager.connect.retry-interval.ms" or "30000",
        "The longest pause between two attempts to reach the ResourceManager.";
    MAX_FRAME_BYTES: Positive = "ipc.maximum.data.length" or "134217728",
        "The size in bytes of the largest RPC call that a daemon accepts.";
    TMP_DIR: Text = "hadoop.tmp.dir" or "/tmp/hadoop-${user.name}",
        "The default parent of several other directories.";
}

const MAX_RESOURCE_MANAGERS: usize = 16;

/// The five addresses of one ResourceManager.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Addresses {
    pub client: Address,
    /// The address for ApplicationMasters.
    pub scheduler: Address,
    /// The resource tracker's address, for NodeManagers.
    pub tracker: Address,
    pub admin: Address,
    pub web: Address,
}

impl Addresses {
    /// The keys of the addresses, in the order of the fields.
    pub const KEYS: [&str; 5] = [
        CLIENT_ADDRESS.name,
        SCHEDULER_ADDRESS.name,
        TRACKER_ADDRESS.name,
        ADMIN_ADDRESS.name,
        WEB_ADDRESS.name,
    ];

    /// Key-value pairs that make a ResourceManager listen on free loopback ports.
    pub fn any_on_loopback() -> [(&'static str, &'static str); 5] {
        Self::KEYS.map(|key| (key, "127.0.0.1:0"))
    }

    pub(crate) fn read(reader: &mut Reader) -> Self {
        Addresses {
            client: reader.get(&CLIENT_ADDRESS),
            scheduler: reader.get(&SCHEDULER_ADDRESS),
            tracker: reader.get(&TRACKER_ADDRESS),
            admin: reader.get(&ADMIN_ADDRESS),
            web: if uses_https(reader) {
                reader.get(&HTTPS_ADDRESS)
            } else {
                reader.get(&WEB_ADDRESS)
            },
        }
    }

    /// Reads the addresses of the ResourceManager with this high-availability id.
    fn read_of(reader: &mut Reader, id: &str) -> Self {
        Addresses {
            client: address_of(reader, &CLIENT_ADDRESS_OF, id),
            scheduler: address_of(reader, &SCHEDULER_ADDRESS_OF, id),
            tracker: address_of(reader, &TRACKER_ADDRESS_OF, id),
            admin: address_of(reader, &ADMIN_ADDRESS_OF, id),
            web: if uses_https(reader) {
                address_of(reader, &HTTPS_ADDRESS_OF, id)
            } else {
                address_of(reader, &WEB_ADDRESS_OF, id)
            },
        }
    }

    /// The addresses to listen on: these, with `bind_host` as their host if it is set.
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

fn address_of<const PORT: u16>(
    reader: &mut Reader,
    key: &Key<HostPort<PORT>>,
    id: &str,
) -> Address {
    let hostname = HOSTNAME_OF.name_for(&[id]);
    let on_host =
        reader.named::<HostPort<PORT>>(&hostname).map(|host| Address { port: PORT, ..host });
    let address = reader.optional_for(key, &[id]).or(on_host);
    if !reader.is_set(&hostname) && !reader.is_set(&key.name_for(&[id])) {
        let message = format!("lists {}, which lacks an address; set {hostname}", quoted(id));
        reader.error(IDS.name, message);
    }
    address.unwrap_or_default()
}

/// Each ResourceManager's id and addresses, or `None` without high availability.
pub(crate) fn ha_resource_managers(reader: &mut Reader) -> Option<Vec<(String, Addresses)>> {
    let ids = reader.get(&HIGH_AVAILABILITY).then(|| reader.get(&IDS))?;
    let distinct: BTreeSet<&String> = ids.iter().collect();
    if !(2..=MAX_RESOURCE_MANAGERS).contains(&ids.len()) || distinct.len() < ids.len() {
        let key = if reader.is_set(IDS.name) { IDS.name } else { HIGH_AVAILABILITY.name };
        let message = format!(
            "high availability needs 2 to {MAX_RESOURCE_MANAGERS} different names in {}, such as rm1,rm2",
            IDS.name
        );
        reader.error(key, message);
    }
    let ids = ids.into_iter().take(MAX_RESOURCE_MANAGERS);
    Some(ids.map(|id| (id.clone(), Addresses::read_of(reader, &id))).collect())
}

pub(crate) fn resource_managers(reader: &mut Reader) -> Vec<Addresses> {
    match ha_resource_managers(reader) {
        Some(several) => several.into_iter().map(|(_, addresses)| addresses).collect(),
        None => vec![Addresses::read(reader)],
    }
}

/// What a client needs to call the ResourceManager.
#[derive(Clone, Debug)]
pub struct ClientSettings {
    /// The only ResourceManager, or every member of a high-availability group.
    pub resource_managers: Vec<Addresses>,
    /// How long to keep trying to connect. `None` means forever.
    pub connect_timeout: Option<Duration>,
    /// The longest pause between two attempts.
    pub connect_pause: Duration,
    pub resource_types: spinnery_records::ResourceTypes,
    pub security: SecuritySettings,
    pub tls: TlsSettings,
}

impl ClientSettings {
    /// Reads the settings without reporting the keys that only daemons use.
    pub fn load(site: &Site) -> Loaded<Self> {
        site.read(ClientSettings::read)
    }

    pub(crate) fn read(reader: &mut Reader) -> Self {
        let timeout = reader.get(&CONNECT_TIMEOUT);
        if timeout < -1 {
            reader.error(CONNECT_TIMEOUT.name, "is negative; write -1 to keep trying forever");
        }
        ClientSettings {
            resource_managers: resource_managers(reader),
            connect_timeout: timeout.try_into().ok().map(Duration::from_millis),
            connect_pause: reader.get(&CONNECT_PAUSE),
            resource_types: crate::resource_types::read(reader),
            security: SecuritySettings::read(reader),
            tls: TlsSettings::read(reader),
        }
    }
}
