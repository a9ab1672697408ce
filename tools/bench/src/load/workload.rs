//! The applications of the scheduling load: their users, queues, container sizes and request
//! styles.

use std::f64::consts::TAU;
use std::time::Duration;

use spinnery_records::Resources;

use crate::queues::QueueTree;

/// The most common machine in the Google cluster trace that the container sizes come from.
const NODE_SIZE: Resources = Resources::new(320 * 1024, 80);
pub const LARGEST_CONTAINER: Resources = Resources::new(128 * 1024, 32);
const NODES_PER_APPLICATION: usize = 5;
const APPLICATIONS_PER_USER: usize = 2;
/// The default heartbeat interval. At Hadoop's default of one second, Apache YARN on two cores
/// cannot keep up with the heartbeats of 5,000 busy nodes, and its event queue grows until its heap
/// is full.
pub const HEARTBEAT_INTERVAL_MS: u64 = 3000;
const BLACKLISTED_NODES: usize = 10;

/// A log-normal distribution, by the mean and standard deviation of the logarithm.
struct LogNormal {
    mean: f64,
    deviation: f64,
}

// Fitted to the requests of 11,286 jobs in Google's 2011 cluster trace (John Wilkes, Charles Reiss
// and others; github.com/google/cluster-data; CC-BY 4.0). The trace gives fractions of its largest
// machine, which is taken to have 160 vcores and 640 GB.
const VCORES: LogNormal = LogNormal { mean: 1.11, deviation: 1.02 };
const MEMORY_MB: LogNormal = LogNormal { mean: 8.88, deviation: 1.19 };
/// The correlation between the two logarithms.
const CORRELATION: f64 = 0.45;

/// The size of a simulated cluster. Applications, users and queues are in proportion to the nodes.
#[derive(Clone, Copy)]
pub struct ClusterShape {
    pub nodes: usize,
    pub node_size: Resources,
    pub heartbeat_interval: Duration,
    /// Whether some queues are in [lower tiers](super::tiers), and nodes reclaim for them.
    pub has_tiers: bool,
}

/// The approximate amount of work that runs when the load begins.
#[derive(Clone, Copy)]
pub enum Population {
    Containers(usize),
    Utilization(f64),
}

/// How an ApplicationMaster asks for containers.
#[derive(Clone, Copy)]
pub enum RequestStyle {
    /// One count, for any node.
    Anywhere,
    /// Three hosts and their racks for each task, as MapReduce asks for maps.
    NearData,
    /// An allocation request id for each container.
    Numbered,
}

/// The description of one application of the load.
pub struct Application {
    pub user: String,
    pub leaf: usize,
    pub size: Resources,
    pub style: RequestStyle,
    pub blacklist: Vec<usize>,
}

impl ClusterShape {
    pub fn new(nodes: usize, heartbeat_interval: Duration) -> Self {
        ClusterShape { nodes, node_size: NODE_SIZE, heartbeat_interval, has_tiers: false }
    }

    /// The load's applications. They are the same on every call, so that both implementations get
    /// the same load.
    pub fn applications(self) -> Vec<Application> {
        let mut rng = fastrand::Rng::with_seed(1);
        let leaves = QueueTree::for_nodes(self.nodes).leaves();
        // Styles are assigned by a shuffled rank, so that they are independent of users and queues.
        let mut ranks = Vec::from_iter(0..self.nodes / NODES_PER_APPLICATION);
        rng.shuffle(&mut ranks);
        let describe = |(number, rank): (usize, usize)| {
            let user = number / APPLICATIONS_PER_USER;
            let style = match rank % 30 {
                0..10 => RequestStyle::NearData,
                10..13 => RequestStyle::Numbered,
                _ => RequestStyle::Anywhere,
            };
            let blacklisted = if rank % 20 == 0 { BLACKLISTED_NODES } else { 0 };
            Application {
                user: user_name(user),
                leaf: user % leaves,
                size: container_size(&mut rng),
                style,
                blacklist: rng.choose_multiple(0..self.nodes, blacklisted),
            }
        };
        ranks.into_iter().enumerate().map(describe).collect()
    }

    /// The larger of the fractions of the cluster's memory and of its vcores.
    pub fn dominant_share(self, held: Resources) -> f64 {
        let part = |kind: usize| held[kind] as f64 / self.node_size[kind] as f64;
        part(Resources::MEMORY).max(part(Resources::VCORES)) / self.nodes as f64
    }

    /// How many containers each application has, if each leaf holds its fair share and divides it
    /// equally.
    pub fn fair_counts(self, population: Population) -> Vec<usize> {
        let tree = QueueTree::for_nodes(self.nodes);
        let applications = self.applications();
        let mut in_leaf = vec![0.0; tree.leaves()];
        applications.iter().for_each(|application| in_leaf[application.leaf] += 1.0);
        let weight = |Application { leaf, size, .. }: &Application| {
            tree.fair_share(*leaf) / in_leaf[*leaf] / self.dominant_share(*size)
        };
        let counts = |scale: f64| {
            applications
                .iter()
                .map(move |application| (weight(application) * scale).round() as usize)
        };
        let scale = match population {
            Population::Containers(count) => {
                count as f64 / applications.iter().map(weight).sum::<f64>()
            }
            Population::Utilization(utilization) => {
                let sizes = applications.iter().map(|application| application.size);
                let held = sizes.zip(counts(1.0)).map(|(size, count)| size.times(count as u64));
                utilization / self.dominant_share(held.sum())
            }
        };
        counts(scale).collect()
    }

    pub fn users(self) -> impl Iterator<Item = String> {
        (0..(self.nodes / NODES_PER_APPLICATION).div_ceil(APPLICATIONS_PER_USER)).map(user_name)
    }
}

fn user_name(number: usize) -> String {
    format!("user{number}")
}

/// A random container size, in whole gigabytes since both schedulers round to those by default.
fn container_size(rng: &mut fastrand::Rng) -> Resources {
    // The Box-Muller transform gives two independent normal values.
    let radius = (-2.0 * (1.0 - rng.f64()).ln()).sqrt();
    let (sine, cosine) = (TAU * rng.f64()).sin_cos();
    let for_vcores = radius * cosine;
    let for_memory = CORRELATION * for_vcores + (1.0 - CORRELATION.powi(2)).sqrt() * radius * sine;
    let vcores = VCORES.at(for_vcores).round().max(1.0);
    let gigabytes = (MEMORY_MB.at(for_memory) / 1024.0).ceil();
    Resources::new(gigabytes as u64 * 1024, vcores as u64).each_min(LARGEST_CONTAINER)
}

impl LogNormal {
    fn at(&self, standard_score: f64) -> f64 {
        (self.mean + self.deviation * standard_score).exp()
    }
}
