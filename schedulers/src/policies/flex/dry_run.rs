//! Fills an empty, pooled cluster by one of FLEX's candidates, with the demand that there is now.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::time::Duration;

use spinnery_conf::queues::{Calculator, Candidate, Ordering};
use spinnery_records::{MAX_RESOURCE_TYPES, Priority, Resources};

use super::model::Forecast;
use crate::measure::Measure;
use crate::orderings::{Contender, Rank, Tier, rank};
use crate::policies::policy::ChildState;
use crate::policies::{Portion, Rule, TOLERANCE, Usage};

/// About how many steps a run may take. On a large cluster a step grants many containers.
const STEPS: usize = 16_384;
/// Hadoop's orderings count in whole numbers, and are shown a cluster with this much of everything.
const WHOLE: f64 = 1e12;

/// A user, or a queue beneath which FLEX does not choose.
pub(super) struct Participant {
    /// Its mean container, and how many of those its demand comes to.
    pub task: Portion,
    pub tasks: f64,
    /// As it would be with nothing held.
    pub state: ChildState,
    pub minimum: f64,
    /// Of its oldest application, for `fifo`.
    pub application_priority: Priority,
    pub seniority: u64,
    pub queue_priority: Priority,
}

type Line = BinaryHeap<Reverse<(Rank, usize)>>;

struct Run<'a> {
    rule: Rule,
    participants: &'a [Participant],
    granted: Vec<f64>,
    room: Portion,
    free: Portion,
}

pub(super) fn dry_run(
    candidate: Candidate,
    quantum: Duration,
    room: Portion,
    participants: &[Participant],
) -> Forecast {
    let rule = Rule::fixed(candidate, quantum);
    let mut run =
        Run { rule, participants, granted: vec![0.0; participants.len()], room, free: room };
    let mut line: Line =
        (0..participants.len()).map(|participant| run.place(participant)).collect();
    while let Some(&Reverse((rank, _))) = line.peek()
        && rank.tier() != Some(Tier::Packed)
    {
        run.serve_first(&mut line);
    }
    run.pack(line);
    let losses =
        (0..participants.len()).map(|participant| 1.0 - run.state(participant).outlook.beta());
    Forecast {
        efficiency: (room - run.free).asset() / room.asset(),
        loss: losses.fold(0.0, f64::max),
    }
}

impl Run<'_> {
    /// Those whose containers have much the same proportions share a line, and are scored as one.
    fn pack(&mut self, line: Line) {
        let resolution = (STEPS / 4 / line.len().max(1)).clamp(8, 1024) as f64;
        let mut alike = BTreeMap::<_, Line>::new();
        for place @ Reverse((_, participant)) in line {
            let direction = self.participants[participant].task.direction();
            alike.entry(direction.0.map(|it| (it * resolution) as u16)).or_default().push(place);
        }
        let mut lines: Vec<Line> = alike.into_values().collect();
        loop {
            let merit = |line: &Line| {
                let &Reverse((rank, participant)) = line.peek()?;
                let score = self.participants[participant].task.cosine(&self.free);
                Some(((score / TOLERANCE).round() as i64, Reverse(rank)))
            };
            lines.retain(|line| !line.is_empty());
            let Some(best) = lines.iter_mut().max_by_key(|line| merit(line)) else { return };
            self.serve_first(best);
        }
    }

    /// Grants to the first in line, who leaves it if nothing more is wanted or fits.
    fn serve_first(&mut self, line: &mut Line) {
        let Some(Reverse((_, index))) = line.pop() else { return };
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
            line.push(self.place(index));
        }
    }

    fn state(&self, index: usize) -> ChildState {
        let participant = &self.participants[index];
        let held = self.participants[index].task * self.granted[index];
        let rates = Usage { used: held.asset(), entitled: 0.0 };
        ChildState {
            held: held.dominant(),
            part_of_minimum: Some(held.dominant() / participant.minimum).filter(|&part| part < 1.0),
            outlook: participant.state.outlook.ahead(rates, self.rule.quantum().as_secs_f64()),
            ..participant.state
        }
    }

    fn place(&self, index: usize) -> Reverse<(Rank, usize)> {
        let participant = &self.participants[index];
        let state = self.state(index);
        let hadoop = |ordering| {
            let measure = Measure {
                calculator: Calculator::Dominant,
                total: whole_numbers(Portion([1.0; MAX_RESOURCE_TYPES])),
            };
            let contender = Contender {
                held: whole_numbers(participant.task * self.granted[index]),
                demand: Resources::ZERO,
                guarantee: whole_numbers(Portion([state.static_share; MAX_RESOURCE_TYPES])),
                minimum: Resources::ZERO,
                weight: state.weight,
                priority: if ordering == Ordering::Fifo {
                    participant.application_priority
                } else {
                    participant.queue_priority
                },
                seniority: participant.seniority,
            };
            rank(&ordering, &contender, &measure)
        };
        Reverse((self.rule.rank(&state, &hadoop), index))
    }
}

fn whole_numbers(portion: Portion) -> Resources {
    let mut resources = Resources::ZERO;
    (0..MAX_RESOURCE_TYPES).for_each(|kind| resources[kind] = (portion.0[kind] * WHOLE) as u64);
    resources
}
