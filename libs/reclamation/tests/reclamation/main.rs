//! Tests of the estimator and of a node's rules.

mod estimates;
mod properties;
mod rules;

use proptest::test_runner::{Config, RngSeed};
use spinnery_conf::node::ReclaimSettings;
use spinnery_reclamation::{Container, Eviction, NodeRules, Usage};
use spinnery_records::{ApplicationId, ContainerId, Resources, Timestamp};

const CAPACITY: Resources = Resources::new(10_000, 10);
/// The index of a resource that a site has declared.
const GPUS: usize = 2;

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn on() -> ReclaimSettings {
    ReclaimSettings { reclaims_memory: true, reclaims_vcores: true, ..off() }
}

fn off() -> ReclaimSettings {
    ReclaimSettings::default()
}

fn node(settings: &ReclaimSettings) -> NodeRules<'_> {
    NodeRules { settings, capacity: CAPACITY, counts_vcores: true }
}

fn usage(memory_mb: u64, millivcores: u64) -> Usage {
    Usage { memory_mb, millivcores }
}

fn id(number: u64) -> ContainerId {
    ApplicationId { cluster_timestamp: 1, number: 1 }.attempt(1).container(0, number)
}

/// A guaranteed container that has not been measured. Higher numbers are newer.
fn guaranteed(number: u64, memory_mb: u64, vcores: u64) -> Container {
    let request = Resources::new(memory_mb, vcores);
    Container {
        id: id(number),
        request,
        is_guaranteed: true,
        started_at: Timestamp(number),
        usage: None,
        estimate: Usage::of(request),
    }
}

fn best_effort(number: u64, memory_mb: u64, vcores: u64) -> Container {
    Container { is_guaranteed: false, ..guaranteed(number, memory_mb, vcores) }
}

/// The container once it has warmed up, with a steady use and no margin.
fn using(container: Container, memory_mb: u64, millivcores: u64) -> Container {
    let usage = usage(memory_mb, millivcores);
    Container { usage: Some(usage), estimate: usage, ..container }
}

fn numbers(evictions: &[Eviction]) -> Vec<u64> {
    evictions.iter().map(|eviction| eviction.container.sequence()).collect()
}
