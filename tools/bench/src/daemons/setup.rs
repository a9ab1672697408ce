//! The description of a cluster to benchmark, and the configuration keys that follow from it.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::rc::Rc;

use compat_tests::hadoop_home;
use spinnery_conf::Addresses;

use super::realm::Realm;
use crate::load::clients::USER;
use crate::load::tiers;
use crate::load::workload::{ClusterShape, LARGEST_CONTAINER};
use crate::queues::{Keys, QueueTree, UserLimits, keys};

pub(super) const SERVER: &str = "org.apache.hadoop.yarn.server";
/// The environment variable that gives each ResourceManager of an HA pair its id.
pub(super) const ID_VARIABLE: &str = "BENCH_RM_ID";
pub(super) const IDS: [&str; 2] = ["rm1", "rm2"];

/// The implementation of YARN to measure.
#[derive(Clone)]
pub enum Implementation {
    /// A `spinnery` program, with keys that only its yarn-site.xml gets.
    Spinnery {
        program: PathBuf,
        keys: Keys,
    },
    Apache,
}

/// The scheduler to configure.
#[derive(Clone, Copy, PartialEq)]
pub enum Scheduler {
    Capacity,
    /// The Fair Scheduler, with this ordering in every queue.
    Fair(&'static str),
}

/// The implementation, scheduler and options of one cluster.
#[derive(Clone)]
pub struct Setup {
    pub implementation: Implementation,
    pub scheduler: Scheduler,
    /// Whether Apache's scheduler has the settings that are said to make it faster.
    pub is_tuned: bool,
    /// The heap size of Apache's ResourceManager.
    pub heap_mb: u32,
    /// Whether there are two ResourceManagers and a ZooKeeper server.
    pub has_standby: bool,
    /// Whether the NodeManager has Hadoop's jars for its containers, and MapReduce's shuffle.
    pub runs_jobs: bool,
    /// The size of the scheduling load, if any. A load also configures racks, user limits and
    /// preemption.
    pub load: Option<ClusterShape>,
    /// The realm of a cluster with Kerberos and privacy.
    pub realm: Option<Rc<Realm>>,
    /// Extra keys for yarn-site.xml.
    pub keys: Keys,
    /// Extra keys for core-site.xml.
    pub core_keys: Keys,
}

/// The addresses of one ResourceManager, in the order of [`Addresses::KEYS`].
pub(super) type Ports = [SocketAddr; 5];

impl Setup {
    pub fn new(implementation: &Implementation, scheduler: Scheduler) -> Self {
        Setup {
            implementation: implementation.clone(),
            scheduler,
            is_tuned: false,
            heap_mb: 8192,
            has_standby: false,
            runs_jobs: false,
            load: None,
            realm: None,
            keys: Keys::new(),
            core_keys: Keys::new(),
        }
    }

    /// The setups to measure: the defaults, and for Apache YARN also a tuned one.
    pub fn variants(implementation: &Implementation, scheduler: Scheduler) -> Vec<Self> {
        let plain = Setup::new(implementation, scheduler);
        let tuned = plain.is_apache().then(|| Setup { is_tuned: true, ..plain.clone() });
        [plain].into_iter().chain(tuned).collect()
    }

    pub fn is_apache(&self) -> bool {
        matches!(self.implementation, Implementation::Apache)
    }

    /// Whether a heartbeat gets its node one container at most, as under Apache's Fair Scheduler
    /// without `assignmultiple`.
    pub fn grants_one_per_heartbeat(&self) -> bool {
        self.is_apache() && !self.is_tuned && matches!(self.scheduler, Scheduler::Fair(_))
    }

    pub fn with<const N: usize>(mut self, pairs: [(&str, &str); N]) -> Self {
        self.keys.extend(keys(pairs));
        self
    }

    pub fn under_load(mut self, shape: ClusterShape) -> Self {
        if shape.has_tiers {
            self.keys.extend(tiers::keys());
        }
        let preemption = match self.scheduler {
            Scheduler::Capacity => "yarn.resourcemanager.scheduler.monitor.enable",
            Scheduler::Fair(_) => "yarn.scheduler.fair.preemption",
        };
        let interval = shape.heartbeat_interval.as_millis().to_string();
        Setup { load: Some(shape), ..self }.with([
            (preemption, "true"),
            ("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", &interval),
        ])
    }

    pub fn for_jobs(self) -> Self {
        let inherited =
            format!("JAVA_HOME,HADOOP_CONF_DIR,PATH,{}", hadoop_home::VARIABLES.join(","));
        Setup { runs_jobs: true, ..self }.with([
            ("yarn.nodemanager.aux-services", "mapreduce_shuffle"),
            ("yarn.nodemanager.bind-host", "127.0.0.1"),
            ("yarn.nodemanager.env-whitelist", &inherited),
        ])
    }

    pub(super) fn tree(&self) -> QueueTree {
        self.load.map_or(QueueTree::FULL, |shape| QueueTree::for_nodes(shape.nodes))
    }

    pub(super) fn core_site(&self, root: &str) -> Keys {
        let mut all = self.core_keys.clone();
        all.extend(self.realm.iter().flat_map(|realm| realm.core_site()));
        if let Some(shape) = self.load {
            // The users have no accounts, and Hadoop would start a process to find that out.
            let groups =
                String::from_iter(shape.users().chain([USER.into()]).map(|user| user + "=users;"));
            all.extend(keys([
                ("hadoop.user.group.static.mapping.overrides", &groups),
                ("net.topology.node.switch.mapping.impl", "org.apache.hadoop.net.TableMapping"),
                ("net.topology.table.file.name", &format!("{root}/conf/topology.table")),
            ]));
        }
        all
    }

    pub(super) fn yarn_site(
        &self,
        root: &str,
        resource_managers: &[Ports],
        node: SocketAddr,
        zookeeper: SocketAddr,
    ) -> Keys {
        let scheduler = match self.scheduler {
            Scheduler::Capacity => "capacity.CapacityScheduler",
            Scheduler::Fair(_) => "fair.FairScheduler",
        };
        let manager = keys([
            ("scheduler.class", &format!("{SERVER}.resourcemanager.scheduler.{scheduler}")),
            ("hostname", "127.0.0.1"),
            ("recovery.enabled", "true"),
            ("max-completed-applications", "10000"),
            ("connect.retry-interval.ms", "100"),
        ]);
        let node = keys([
            ("hostname", "127.0.0.1"),
            ("address", &node.to_string()),
            ("localizer.address", "127.0.0.1:0"),
            ("webapp.address", "127.0.0.1:0"),
            ("local-dirs", &format!("{root}/local")),
            ("log-dirs", &format!("{root}/logs")),
            ("recovery.enabled", "true"),
            ("resource.memory-mb", "65536"),
            ("resource.cpu-vcores", "64"),
            ("vmem-check-enabled", "false"),
            ("disk-health-checker.max-disk-utilization-per-disk-percentage", "100"),
        ]);
        let mut all = keys([
            ("hadoop.tmp.dir", &format!("{root}/tmp/${{env.{ID_VARIABLE}:-rm1}}")),
            ("spinnery.state.dir", &format!("{root}/tmp/state")),
            ("yarn.scheduler.maximum-allocation-mb", &LARGEST_CONTAINER.memory_mb().to_string()),
            ("yarn.scheduler.maximum-allocation-vcores", &LARGEST_CONTAINER.vcores().to_string()),
            ("yarn.scheduler.fair.assignmultiple", &self.is_tuned.to_string()),
        ]);
        all.extend(with_prefix("yarn.resourcemanager.", manager));
        all.extend(with_prefix("yarn.nodemanager.", node));
        all.extend(match resource_managers {
            [only] => single_manager(root, only),
            pair => pair_of_managers(root, pair, zookeeper),
        });
        all.extend(self.realm.iter().flat_map(|realm| realm.yarn_site()));
        all.extend(self.keys.clone());
        if let Implementation::Spinnery { keys, .. } = &self.implementation {
            all.extend(keys.clone());
        }
        all
    }

    pub(super) fn capacity_scheduler(&self, limits: Option<UserLimits>) -> Keys {
        let mut all = self.tree().capacity(limits);
        all.extend(keys([
            (
                "resource-calculator",
                "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
            ),
            ("maximum-am-resource-percent", "1"),
            ("maximum-applications", "100000"),
        ]));
        // By default 3.5.0 schedules asynchronously. Tuned, it assigns many containers at each
        // heartbeat.
        if self.is_tuned {
            all.extend(keys([
                ("schedule-asynchronously.enable", "false"),
                ("per-node-heartbeat.maximum-offswitch-assignments", "100"),
            ]));
        }
        with_prefix("yarn.scheduler.capacity.", all).collect()
    }
}

fn single_manager(root: &str, ports: &Ports) -> Keys {
    let store = keys([
        ("store.class", &format!("{SERVER}.resourcemanager.recovery.LeveldbRMStateStore")),
        ("leveldb-state-store.path", &format!("{root}/store")),
        ("work-preserving-recovery.scheduling-wait-ms", "0"),
    ]);
    with_prefix("yarn.resourcemanager.", store).chain(address_keys(ports, "")).collect()
}

/// The keys of an HA pair, which leave every timeout at its default.
fn pair_of_managers(root: &str, pair: &[Ports], zookeeper: SocketAddr) -> Keys {
    let failover = keys([
        ("store.class", &format!("{SERVER}.resourcemanager.recovery.ZKRMStateStore")),
        ("zk-address", &zookeeper.to_string()),
        ("cluster-id", "bench"),
        ("ha.enabled", "true"),
        ("ha.rm-ids", &IDS.join(",")),
        ("ha.id", &format!("${{env.{ID_VARIABLE}}}")),
    ]);
    let mut all = Keys::from_iter(with_prefix("yarn.resourcemanager.", failover));
    all.push(("yarn.node-attribute.fs-store.root-dir".into(), format!("file://{root}/attributes")));
    for (id, ports) in IDS.iter().zip(pair) {
        all.extend(address_keys(ports, &format!(".{id}")));
    }
    all
}

fn address_keys(ports: &Ports, suffix: &str) -> Keys {
    let pairs = Addresses::KEYS.iter().zip(ports);
    pairs.map(|(key, address)| (format!("{key}{suffix}"), address.to_string())).collect()
}

fn with_prefix(prefix: &str, keys: Keys) -> impl Iterator<Item = (String, String)> {
    keys.into_iter().map(move |(key, value)| (format!("{prefix}{key}"), value))
}

impl fmt::Display for Setup {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.is_apache() { "Apache YARN" } else { "Spinnery" };
        write!(out, "{name}, {}{}", self.scheduler, if self.is_tuned { ", tuned" } else { "" })
    }
}

impl fmt::Display for Scheduler {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Scheduler::Capacity => "capacity",
            Scheduler::Fair("drf") => "fair",
            Scheduler::Fair(ordering) => ordering,
        })
    }
}
