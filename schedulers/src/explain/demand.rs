//! What one application holds in each partition, still asks for, and shuns.

use std::sync::Arc;

use spinnery_records::{ApplicationId, Ask, Location, Resources};

use crate::state::{Blacklist, Request, SchedulerRequestKey, State};

/// An AM may name thousands of hosts, and a list of applications must stay quick to make.
const MAX_LISTED: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Demand {
    /// The first of them, with all totals before any rack or host.
    pub asks: Vec<Ask>,
    /// The AM's partition, and those in which it holds or wants something.
    pub partitions: Vec<PartitionUsage>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionUsage {
    pub label: Arc<str>,
    pub used: Resources,
    pub reserved: Resources,
    pub pending: Resources,
    pub am: Resources,
}

/// The first hosts and racks of each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Blacklists {
    /// The AM's own.
    pub containers: Vec<Arc<str>>,
    pub ams: Vec<Arc<str>>,
}

pub(crate) fn demand(state: &State, id: ApplicationId) -> Option<Demand> {
    let application = &state.applications[state.application(id)?];
    let totals = application.requests.values().map(|&slot| &state.requests[slot]);
    let totals = totals.filter_map(|request| Some((request, total_of(state, request)?)));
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
        let account = application.accounts.at(key);
        let has_am = key == application.am.partition;
        (has_am || !(account.held() + account.pending).is_zero()).then(|| PartitionUsage {
            label: partition.label.clone(),
            used: account.used,
            reserved: account.reserved,
            pending: account.pending,
            am: if has_am { application.am.size } else { Resources::ZERO },
        })
    });
    Some(Demand {
        asks: totals.map(|(_, total)| total).chain(locations).take(MAX_LISTED).collect(),
        partitions: partitions.collect(),
    })
}

/// None for a container's growth.
fn total_of(state: &State, request: &Request) -> Option<Ask> {
    let SchedulerRequestKey::Containers(key) = request.scheduler_key else { return None };
    Some(Ask {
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

/// As many as are listed, in order.
fn first_sorted<T: Ord>(items: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    let mut first: Vec<T> = items.take(MAX_LISTED).collect();
    first.sort_unstable();
    first.into_iter()
}
