//! How much of its request a task really uses, over time.

use spinnery_reclamation::Usage;
use spinnery_records::Resources;

use crate::Millis;

/// How often a [`Curve::Linear`] moves on. All move at the same instants, which keeps a simulation
/// of many tasks fast.
const LINEAR_STEP: Millis = Millis(30_000);

/// A task's use of each resource, which is a scenario's `use`.
#[derive(Debug)]
pub struct UseProfile {
    pub vcores: Curve,
    pub memory: Curve,
}

/// The fraction of its request for one resource that a task uses.
#[derive(Debug)]
pub enum Curve {
    Constant(f64),
    /// Each fraction holds for one step, and then the list repeats. Neither is empty.
    Steps {
        fractions: Vec<f64>,
        step: Millis,
        clock: Clock,
    },
    /// It moves evenly over the task's duration, as a heap that fills does.
    Linear {
        from: f64,
        to: f64,
    },
}

/// From when the steps of a [`Curve`] are counted.
#[derive(Clone, Copy, Debug)]
pub enum Clock {
    Simulation,
    Task,
}

/// One run of a task.
#[derive(Clone, Copy, Debug)]
pub struct TaskRun {
    pub start: Millis,
    pub duration: Millis,
}

impl UseProfile {
    /// What a task of this size uses at `now`.
    pub fn usage(&self, size: Resources, run: TaskRun, now: Millis) -> Usage {
        let request = Usage::of(size);
        Usage {
            memory_mb: request.scaled(self.memory.fraction(run, now)).memory_mb,
            millivcores: request.scaled(self.vcores.fraction(run, now)).millivcores,
        }
    }

    /// The first time after `now` at which the use may change.
    pub fn next_change(&self, run: TaskRun, now: Millis) -> Option<Millis> {
        let changes = [self.vcores.next_change(run, now), self.memory.next_change(run, now)];
        changes.into_iter().flatten().min()
    }
}

impl Curve {
    fn fraction(&self, run: TaskRun, now: Millis) -> f64 {
        match self {
            Curve::Constant(fraction) => *fraction,
            Curve::Steps { fractions, step, clock } => {
                let steps = (now - clock.origin(run)).0 / step.0;
                fractions[(steps % fractions.len() as u64) as usize]
            }
            Curve::Linear { from, to } => {
                let last_move = Millis(now.0 - now.0 % LINEAR_STEP.0);
                let progress = (last_move - run.start).0 as f64 / run.duration.0.max(1) as f64;
                from + (to - from) * progress.min(1.0)
            }
        }
    }

    fn next_change(&self, run: TaskRun, now: Millis) -> Option<Millis> {
        let (origin, step) = match self {
            Curve::Constant(_) => return None,
            Curve::Steps { step, clock, .. } => (clock.origin(run), *step),
            Curve::Linear { .. } => (Millis(0), LINEAR_STEP),
        };
        Some(now + Millis(step.0 - (now - origin).0 % step.0))
    }
}

impl Clock {
    fn origin(self, run: TaskRun) -> Millis {
        match self {
            Clock::Simulation => Millis(0),
            Clock::Task => run.start,
        }
    }
}
