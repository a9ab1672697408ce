//! Properties of a node's rules, over random settings and containers.

use proptest::prelude::*;

use super::*;

fn settings() -> impl Strategy<Value = ReclaimSettings> {
    let percents = (50..=100u32, 100..=300u32, 50..=100u32, 0..=20u32);
    (any::<(bool, bool)>(), percents).prop_map(|(reclaims, (admit, max_ratio, evict, gap))| {
        ReclaimSettings {
            reclaims_memory: reclaims.0,
            reclaims_vcores: reclaims.1,
            admit: f64::from(admit) / 100.0,
            max_ratio: f64::from(max_ratio) / 100.0,
            evict: f64::from(evict) / 100.0,
            evict_to: f64::from(evict - gap) / 100.0,
            ..off()
        }
    })
}

/// Containers whose guaranteed requests fit the node, as the scheduler sees to.
fn containers() -> impl Strategy<Value = Vec<Container>> {
    let request = (1..4000u64, 0..4u64);
    let used_percent = prop::option::weighted(0.8, 0..=100u64);
    let each = (any::<bool>(), request, used_percent, 0..5u64);
    prop::collection::vec(each, 0..14).prop_map(|all| {
        let mut room = CAPACITY;
        let mut containers = Vec::new();
        for (number, (is_guaranteed, (memory_mb, vcores), used_percent, start)) in (1..).zip(all) {
            let mut container = best_effort(number, memory_mb, vcores);
            container.started_at = Timestamp(start);
            if is_guaranteed && container.request.fits_in(&room) {
                room -= container.request;
                container.is_guaranteed = true;
            }
            if let Some(percent) = used_percent {
                container = using(container, memory_mb * percent / 100, vcores * percent * 10);
            }
            containers.push(container);
        }
        containers
    })
}

fn requested(containers: &[Container]) -> Resources {
    containers.iter().map(|container| container.request).sum()
}

fn without(containers: &[Container], evictions: &[Eviction]) -> Vec<Container> {
    let stays =
        |container: &&Container| evictions.iter().all(|gone| gone.container != container.id);
    containers.iter().filter(stays).copied().collect()
}

/// Whether the requests fit where nothing is reclaimed, and reclaimed memory stays within `evict`.
fn is_safe(settings: &ReclaimSettings, containers: &[Container], counts_unmeasured: bool) -> bool {
    let memory_of = |container: &Container| match container.usage {
        Some(usage) => usage.memory_mb,
        None => container.request.memory_mb() * u64::from(counts_unmeasured),
    };
    let used_mb: u64 = containers.iter().map(memory_of).sum();
    let requested = requested(containers);
    let is_use_low = used_mb as f64 <= (settings.evict * CAPACITY.memory_mb() as f64).round();
    let memory_is_safe =
        requested.memory_mb() <= CAPACITY.memory_mb() || (settings.reclaims_memory && is_use_low);
    memory_is_safe && (settings.reclaims_vcores || requested.vcores() <= CAPACITY.vcores())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_slack_gives_the_scheduler_the_room_that_the_estimates_leave(
        settings in settings(),
        containers in containers(),
        in_flight_mb in 0..5000u64,
    ) {
        let granted = (requested(&containers).memory_mb() + in_flight_mb) as f64;
        let running: Usage = containers.iter().map(|container| container.estimate).sum();
        let estimated = (running.memory_mb + in_flight_mb) as f64;
        let capacity = CAPACITY.memory_mb() as f64;
        let reclaimed =
            f64::min(settings.admit * capacity - estimated, settings.max_ratio * capacity - granted);
        let slack = node(&settings).potential_slack(&containers).memory_mb() as f64;
        prop_assert_eq!(capacity + slack - granted, f64::max(capacity - granted, reclaimed.round()));
    }

    #[test]
    fn a_start_leaves_the_slack_as_it_is(settings in settings(), mut containers in containers()) {
        let before = node(&settings).slack(&containers);
        containers.push(best_effort(99, 1234, 3));
        prop_assert_eq!(node(&settings).slack(&containers), before);
    }

    #[test]
    fn a_node_starts_whatever_its_slack_had_room_for(
        settings in settings(),
        containers in containers(),
    ) {
        let rules = node(&settings);
        let room = CAPACITY + rules.slack(&containers) - requested(&containers);
        prop_assert_eq!(rules.may_start(&containers, room), Ok(()));
    }

    #[test]
    fn evictions_take_only_the_lower_tier_newest_first_and_leave_the_node_safe(
        settings in settings(),
        containers in containers(),
        is_start in any::<bool>(),
    ) {
        let rules = node(&settings);
        let evictions = match is_start {
            true => rules.evict_for_start(&containers, id(1)),
            false => rules.evict_for_use(&containers),
        };
        let evicted: Vec<Container> =
            numbers(&evictions).into_iter().map(|number| containers[number as usize - 1]).collect();
        let age = |container: &Container| (container.started_at, container.id);
        prop_assert!(evicted.iter().all(|container| !container.is_guaranteed));
        prop_assert!(evicted.is_sorted_by(|newer, older| age(newer) > age(older)));
        prop_assert_eq!(evictions.is_empty(), is_safe(&settings, &containers, is_start));
        let staying = without(&containers, &evictions);
        prop_assert!(is_safe(&settings, &staying, is_start));
        prop_assert_eq!(rules.evict_for_use(&staying), []);
    }

    #[test]
    fn a_guaranteed_start_evicts_no_further_than_it_must(
        settings in settings(),
        containers in containers(),
    ) {
        let evictions = node(&settings).evict_for_start(&containers, id(1));
        if let Some((_, all_but_last)) = evictions.split_last() {
            prop_assert!(!is_safe(&settings, &without(&containers, all_but_last), true));
        }
    }
}
