//! Reports of what one application holds in each partition, still asks for, and has blacklisted.

use std::sync::Arc;

use spinnery_records::{ApplicationId, Ask, Location, Resources};

use crate::collections::Table;
use crate::state::{
    Account, Blacklist, ContainerTier, PartitionKey, Request, SchedulerRequestKey, State,
};

/// The longest list in a report. An ApplicationMaster (AM) may name thousands of hosts, and a list
/// of applications must stay quick to build.
const MAX_LISTED: usize = 256;

/// What an application still asks for, and what it has in each partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Demand {
    /// Its first outstanding asks, with all totals before any rack or host.
    pub asks: Vec<Ask>,
    /// The AM's partition, and those in which it holds or wants something.
    pub partitions: Vec<PartitionUsage>,
}

/// An application's resources in one partition, over both tiers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionUsage {
    pub label: Arc<str>,
    pub used: Resources,
    pub reserved: Resources,
    pub pending: Resources,
    pub am: Resources,
}

/// An application's two blacklists, each cut short to its first hosts and racks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Blacklists {
    /// The list that the AM keeps for its containers.
    pub containers: Vec<Arc<str>>,
    pub ams: Vec<Arc<str>>,
}

pub(crate) fn demand(state: &State, id: ApplicationId) -> Option<Demand> {
    let application = &state.applications[state.application(id)?];
    let requests = state.distinct_awaited_requests(application);
    let mut pending = Table::<PartitionKey, Resources>::default();
    for request in requests.clone() {
        *pending.at_mut(request.partition.guaranteed()) += request.pending();
    }
    let totals = requests.filter_map(|request| Some((request, total_of(state, request)?)));
    let locations = totals.clone().flat_map(|(request, total)| {
        let locations = &request.locations;
        let racks = first_sorted(locations.racks.iter())
            .map(|(rack, ask)| (Location::Rack(rack.clone()), ask.count, ask.any_host));
        let hosts = first_sorted(locations.hosts.iter())
            .map(|(host, &count)| (Location::Host(host.clone()), count, true));
        racks.chain(hosts).map(move |(location, count, relax_locality)| Ask {
            location,
            count,
            relax_locality,
            ..total.clone()
        })
    });
    let partitions = state.cluster.partitions.iter().filter_map(|(key, partition)| {
        let lower = application.accounts.at(key.in_tier(ContainerTier::Lower));
        let account: Account = [application.accounts.at(key), lower].iter().sum();
        let has_am = key == application.am.partition;
        (has_am || !(account.held() + pending.at(key)).is_zero()).then(|| PartitionUsage {
            label: partition.label.clone(),
            used: account.used,
            reserved: account.reserved,
            pending: pending.at(key),
            am: if has_am { application.am.size } else { Resources::ZERO },
        })
    });
    Some(Demand {
        asks: totals.map(|(_, total)| total).chain(locations).take(MAX_LISTED).collect(),
        partitions: partitions.collect(),
    })
}

/// A request as an ask for any node, or `None` if it is for a running container.
fn total_of(state: &State, request: &Request) -> Option<Ask> {
    let SchedulerRequestKey::Containers(key, execution_type) = request.scheduler_key else {
        return None;
    };
    Some(Ask {
        execution_type,
        relax_locality: request.locations.anywhere,
        partition: Some(state.cluster.partitions[request.partition].label.clone()),
        ..Ask::anywhere(key, request.size, request.count)
    })
}

pub(crate) fn blacklists(state: &State, id: ApplicationId) -> Option<Blacklists> {
    let application = &state.applications[state.application(id)?];
    let first = |names: &Blacklist| first_sorted(names.iter().cloned()).collect();
    Some(Blacklists {
        containers: first(&application.blacklist),
        ams: first(&application.am_blacklist),
    })
}

/// The first [`MAX_LISTED`] items, sorted.
fn first_sorted<T: Ord>(items: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    let mut first: Vec<T> = items.take(MAX_LISTED).collect();
    first.sort_unstable();
    first.into_iter()
}
