//! A dry run: fills an empty cluster without node boundaries by one of FLEX's candidates, with the
//! present demand.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::time::Duration;

use spinnery_conf::queues::{Calculator, Candidate, Ordering};
use spinnery_records::{MAX_RESOURCE_TYPES, Priority, Resources};

use super::model::Forecast;
use crate::calculator::ResourceCalculator;
use crate::orderings::{Band, Rank, Schedulable, rank};
use crate::policies::policy::ChildState;
use crate::policies::{EffectivePolicy, ResourceFractions, TOLERANCE, Usage};

/// About how many steps a run may take. On a large cluster a step grants many containers.
const STEPS: usize = 16_384;
/// The amount of each resource in a dry run's cluster, as Hadoop's orderings count in whole
/// numbers.
const INTEGER_SCALE: f64 = 1e12;

/// One competitor in a dry run: a user, or a queue beneath which FLEX does not choose.
pub(super) struct Participant {
    /// Its mean container. Its demand comes to `tasks` of those.
    pub task: ResourceFractions,
    pub tasks: f64,
    /// Its state as it would be with nothing held.
    pub state: ChildState,
    pub minimum: f64,
    /// The priority of its oldest application, for `fifo`.
    pub application_priority: Priority,
    pub creation_order: u64,
    pub queue_priority: Priority,
}

/// Participants by rank, as positions in the run's list. The first to be served is on top.
type RankHeap = BinaryHeap<Reverse<(Rank, usize)>>;

/// A dry run in progress.
struct Run<'a> {
    effective: EffectivePolicy,
    participants: &'a [Participant],
    granted: Vec<f64>,
    room: ResourceFractions,
    free: ResourceFractions,
}

pub(super) fn dry_run(
    candidate: Candidate,
    quantum: Duration,
    room: ResourceFractions,
    participants: &[Participant],
) -> Forecast {
    let effective = EffectivePolicy::fixed(candidate, quantum);
    let mut run =
        Run { effective, participants, granted: vec![0.0; participants.len()], room, free: room };
    let mut heap: RankHeap =
        (0..participants.len()).map(|participant| run.heap_entry(participant)).collect();
    while let Some(&Reverse((rank, _))) = heap.peek()
        && rank.band() != Some(Band::Packed)
    {
        run.serve_first(&mut heap);
    }
    run.pack(heap);
    let losses = (0..participants.len())
        .map(|participant| 1.0 - run.state(participant).projected_ledger.beta());
    Forecast {
        efficiency: (room - run.free).asset() / room.asset(),
        loss: losses.fold(0.0, f64::max),
    }
}

impl Run<'_> {
    /// Packs the remaining room. Participants whose containers have similar proportions share a
    /// heap, and are scored as one.
    fn pack(&mut self, heap: RankHeap) {
        let resolution = (STEPS / 4 / heap.len().max(1)).clamp(8, 1024) as f64;
        let mut alike = BTreeMap::<_, RankHeap>::new();
        for heap_entry @ Reverse((_, participant)) in heap {
            let direction = self.participants[participant].task.direction();
            alike
                .entry(direction.0.map(|part| (part * resolution) as u16))
                .or_default()
                .push(heap_entry);
        }
        let mut heaps: Vec<RankHeap> = alike.into_values().collect();
        loop {
            let merit = |heap: &RankHeap| {
                let &Reverse((rank, participant)) = heap.peek()?;
                let score = self.participants[participant].task.cosine(&self.free);
                Some(((score / TOLERANCE).round() as i64, Reverse(rank)))
            };
            heaps.retain(|heap| !heap.is_empty());
            let Some(best) = heaps.iter_mut().max_by_key(|heap| merit(heap)) else { return };
            self.serve_first(best);
        }
    }

    /// Grants to the first participant, which leaves the heap if nothing more is wanted or fits.
    fn serve_first(&mut self, heap: &mut RankHeap) {
        let Some(Reverse((_, index))) = heap.pop() else { return };
        let participant = &self.participants[index];
        let granted = self.granted[index];
        // Steps end on quarters of a DRF share, so that coarse ones do not overshoot a guarantee.
        let count = self.participants.len();
        let share = participant.state.drf_share.max(self.room.dominant() / (4 * count) as f64);
        let step =
            share / (4 * (STEPS / 4 / count).clamp(1, 32)) as f64 / participant.task.dominant();
        let step_end = (((granted / step + TOLERANCE).floor() + 1.0) * step - TOLERANCE).ceil();
        let fitting = (participant.task.times_within(&self.free) + 1e-6).floor();
        let more = (step_end - granted).max(1.0).min(fitting).min(participant.tasks - granted);
        if more >= 1.0 {
            self.granted[index] += more;
            self.free = self.free - participant.task * more;
            heap.push(self.heap_entry(index));
        }
    }

    fn state(&self, index: usize) -> ChildState {
        let participant = &self.participants[index];
        let held = self.participants[index].task * self.granted[index];
        let rates = Usage { used: held.asset(), entitled: 0.0 };
        ChildState {
            held: held.dominant(),
            part_of_minimum: Some(held.dominant() / participant.minimum).filter(|&part| part < 1.0),
            projected_ledger: participant
                .state
                .projected_ledger
                .ahead(rates, self.effective.quantum().as_secs_f64()),
            ..participant.state
        }
    }

    fn heap_entry(&self, index: usize) -> Reverse<(Rank, usize)> {
        let participant = &self.participants[index];
        let state = self.state(index);
        let hadoop = |ordering| {
            let calculator = ResourceCalculator {
                kind: Calculator::Dominant,
                total: whole_numbers(ResourceFractions([1.0; MAX_RESOURCE_TYPES])),
            };
            let schedulable = Schedulable {
                held: whole_numbers(participant.task * self.granted[index]),
                demand: Resources::ZERO,
                guarantee: whole_numbers(ResourceFractions(
                    [state.static_share; MAX_RESOURCE_TYPES],
                )),
                minimum: Resources::ZERO,
                weight: state.weight,
                priority: if ordering == Ordering::Fifo {
                    participant.application_priority
                } else {
                    participant.queue_priority
                },
                creation_order: participant.creation_order,
            };
            rank(&ordering, &schedulable, &calculator)
        };
        Reverse((self.effective.rank(&state, &hadoop), index))
    }
}

fn whole_numbers(fractions: ResourceFractions) -> Resources {
    let mut resources = Resources::ZERO;
    (0..MAX_RESOURCE_TYPES)
        .for_each(|kind| resources[kind] = (fractions.0[kind] * INTEGER_SCALE) as u64);
    resources
}
