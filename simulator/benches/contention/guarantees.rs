//! Checks the policies' guarantees against a run's containers.
//!
//! It replays the containers and computes every share again, so that it does not depend on the
//! scheduler's own figures. It assumes a queue of equal weight for each user, and equal nodes.

use std::collections::BTreeMap;
use std::fmt;

use spinnery_conf::queues::Ordering;
use spinnery_records::Resources;
use spinnery_simulator::{Container, Millis, Outcome, Policy};

use crate::losses::size_of;

const BISECTIONS: usize = 20;

/// The dominant share that a policy guarantees to each user at all times.
#[derive(Clone, Copy)]
pub enum Guarantee {
    Nothing,
    /// QKnober's `knob`.
    PartOfDrfShare(f64),
    /// MRYARN's `floor`.
    PartOfStaticShare(f64),
}

/// How far one run was from the guarantees.
#[derive(Clone, Copy, Default)]
pub struct Checks {
    /// The longest that a user asked and held nothing, which `max-wait` is to limit.
    longest_with_nothing: Millis,
    /// The longest that a user was below the guarantee by a whole container or more.
    longest_shortfall: Millis,
    /// What users lacked during such shortfalls, as a part of all that was guaranteed.
    part_missing: f64,
    /// The part of the cluster's vcore-seconds that was free on nodes where a waiting container
    /// would have fitted. Only a reservation may cause that.
    part_kept_free: f64,
}

/// A step in the life of a task. At one instant they happen in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Ask,
    Start,
    End,
}

/// The cluster at one instant of a replay.
struct Replay<'a> {
    node: Resources,
    capacity: Resources,
    /// What is allocated on each node that has had a container.
    used: BTreeMap<&'a str, Resources>,
    /// The users that hold or ask for something.
    users: BTreeMap<&'a str, User>,
    static_share: f64,
    /// The sums over seconds of all users' guarantees, and of what they lacked in shortfalls.
    guaranteed_s: f64,
    missing_s: f64,
}

/// What one user holds and asks for.
#[derive(Default)]
struct User {
    held: Resources,
    demand: Resources,
    /// How many containers of each size wait.
    waiting: BTreeMap<Resources, u64>,
    /// For how long, without a break, the user has held nothing or been in a shortfall.
    with_nothing: Millis,
    in_shortfall: Millis,
}

impl Guarantee {
    /// Reads it from the policy's printed form, such as `qknober knob=0.5`.
    pub fn of(policy: &Policy) -> Result<Guarantee, String> {
        let text = policy.to_string();
        let mut words = text.split(' ');
        let Some(mut ordering) = words.next().and_then(Ordering::policy) else {
            return Ok(Guarantee::Nothing);
        };
        for (parameter, value) in words.filter_map(|word| word.split_once('=')) {
            ordering.set(parameter, value)?;
        }
        Ok(match ordering {
            Ordering::Qknober(qknober) => Guarantee::PartOfDrfShare(qknober.knob),
            Ordering::Mryarn(mryarn) => Guarantee::PartOfStaticShare(mryarn.floor),
            _ => Guarantee::Nothing,
        })
    }
}

impl Checks {
    pub const COLUMNS: &[&str] = &[
        "Longest with nothing",
        "Longest below the guarantee",
        "Part of it missing",
        "Vcores kept free",
    ];

    pub fn of(outcome: &Outcome, guarantee: Guarantee, nodes: u64, node: Resources) -> Self {
        let mut replay = Replay {
            node,
            capacity: node.times(nodes),
            used: BTreeMap::new(),
            users: BTreeMap::new(),
            static_share: 1.0 / outcome.users.len() as f64,
            guaranteed_s: 0.0,
            missing_s: 0.0,
        };
        let mut checks = Checks::default();
        let mut kept_free_vcore_s = 0.0;
        let mut now = Millis(0);
        for (at, step, container) in steps(outcome) {
            if at > now {
                let elapsed = at - now;
                kept_free_vcore_s += replay.vcores_kept_free() as f64 * elapsed.seconds();
                replay.pass_time(elapsed, guarantee);
                for user in replay.users.values().filter(|user| !user.waiting.is_empty()) {
                    checks.longest_with_nothing =
                        checks.longest_with_nothing.max(user.with_nothing);
                    checks.longest_shortfall = checks.longest_shortfall.max(user.in_shortfall);
                }
                now = at;
            }
            replay.apply(step, container);
        }
        checks.part_missing = replay.missing_s / replay.guaranteed_s.max(f64::MIN_POSITIVE);
        checks.part_kept_free = kept_free_vcore_s / replay.capacity.vcores() as f64 / now.seconds();
        checks
    }

    /// The worse of each figure.
    pub fn worst(self, other: Checks) -> Checks {
        Checks {
            longest_with_nothing: self.longest_with_nothing.max(other.longest_with_nothing),
            longest_shortfall: self.longest_shortfall.max(other.longest_shortfall),
            part_missing: self.part_missing.max(other.part_missing),
            part_kept_free: self.part_kept_free.max(other.part_kept_free),
        }
    }
}

/// The steps of all tasks, in order. A task that is interrupted is asked for again at once.
fn steps(outcome: &Outcome) -> Vec<(Millis, Step, &Container)> {
    let mut steps = Vec::new();
    for container in &outcome.containers {
        steps.push((container.start, Step::Start, container));
        steps.push((container.end, Step::End, container));
        let asked = match container.interrupted {
            true => container.end,
            false => outcome.jobs[container.job].submit,
        };
        steps.push((asked, Step::Ask, container));
    }
    steps.sort_by_key(|&(at, step, _)| (at, step));
    steps
}

impl<'a> Replay<'a> {
    fn apply(&mut self, step: Step, container: &'a Container) {
        let size = size_of(container);
        let user = self.users.entry(&container.user).or_default();
        match step {
            Step::Ask => {
                user.demand += size;
                *user.waiting.entry(size).or_default() += 1;
            }
            Step::Start => {
                user.held += size;
                user.waiting.entry(size).and_modify(|count| *count -= 1);
                user.waiting.retain(|_, count| *count > 0);
                *self.used.entry(&container.node).or_default() += size;
            }
            Step::End => {
                user.held -= size;
                user.demand -= size;
                *self.used.entry(&container.node).or_default() -= size;
                if user.demand.is_zero() {
                    self.users.remove(&*container.user);
                }
            }
        }
    }

    /// Lengthens or ends each user's times with nothing and in a shortfall.
    fn pass_time(&mut self, elapsed: Millis, guarantee: Guarantee) {
        let capacity = self.capacity;
        let needs_level = matches!(guarantee, Guarantee::PartOfDrfShare(_));
        let drf_level = if needs_level { self.drf_level() } else { 0.0 };
        for user in self.users.values_mut() {
            let demand = dominant_share(user.demand, capacity);
            let owed = match guarantee {
                Guarantee::Nothing => 0.0,
                Guarantee::PartOfDrfShare(knob) => knob * demand.min(drf_level),
                Guarantee::PartOfStaticShare(floor) => demand.min(floor * self.static_share),
            };
            let is_within = |&size: &Resources| dominant_share(user.held + size, capacity) <= owed;
            let is_short = !user.waiting.is_empty() && user.waiting.keys().all(is_within);
            self.guaranteed_s += owed * elapsed.seconds();
            if is_short {
                self.missing_s += (owed - dominant_share(user.held, capacity)) * elapsed.seconds();
            }
            user.in_shortfall = if is_short { user.in_shortfall + elapsed } else { Millis(0) };
            user.with_nothing =
                if user.held.is_zero() { user.with_nothing + elapsed } else { Millis(0) };
        }
    }

    /// The dominant share that DRF gives each user who wants more, if containers had no size. Every
    /// task needs both resources, so all such users stop at the same share.
    fn drf_level(&self) -> f64 {
        let fits = |level: f64| {
            [Resources::MEMORY, Resources::VCORES].into_iter().all(|kind| {
                let allocations = self.users.values().map(|user| {
                    let part = level / dominant_share(user.demand, self.capacity);
                    user.demand[kind] as f64 * part.min(1.0)
                });
                allocations.sum::<f64>() <= self.capacity[kind] as f64
            })
        };
        let mut low = 0.0;
        let mut high = 1.0;
        for _ in 0..BISECTIONS {
            let middle = f64::midpoint(low, high);
            if fits(middle) {
                low = middle;
            } else {
                high = middle;
            }
        }
        low
    }

    fn vcores_kept_free(&self) -> u64 {
        let waiting = || self.users.values().flat_map(|user| user.waiting.keys());
        let rooms = self.used.values().map(|&used| self.node - used);
        rooms
            .filter(|room| waiting().any(|size| size.fits_in(room)))
            .map(|room| room.vcores())
            .sum()
    }
}

fn dominant_share(amount: Resources, capacity: Resources) -> f64 {
    let share = |kind: usize| amount[kind] as f64 / capacity[kind] as f64;
    share(Resources::MEMORY).max(share(Resources::VCORES))
}

impl fmt::Display for Checks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0} s | ", self.longest_with_nothing.seconds())?;
        write!(f, "{:.0} s | ", self.longest_shortfall.seconds())?;
        write!(f, "{:.1}% | ", self.part_missing * 100.0)?;
        write!(f, "{:.2}%", self.part_kept_free * 100.0)
    }
}
