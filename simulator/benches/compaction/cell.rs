//! The real scheduler with one FIFO queue, in which only the room on nodes limits a job.

use std::error::Error;

use spinnery_conf::queues::{NodeChoiceRule, QueuePlan};
use spinnery_records::{
    ApplicationId, Ask, ContainerGrant, DEFAULT_RACK, NodeId, RequestKey, ResourceTypes, Resources,
    Timestamp,
};
use spinnery_schedulers::{Decision, Scheduler, Submission};

use crate::samples::Case;

/// A scheduler with its machines. Jobs are numbered from 0 in the order of their submission.
pub struct Cell {
    pub scheduler: Scheduler,
    submitted: u32,
}

/// The plan for a case. It takes every size as it is, without rounding.
pub fn plan(case: Case, node_choice: NodeChoiceRule) -> QueuePlan {
    let mut plan = QueuePlan { calculator: case.calculator, node_choice, ..QueuePlan::fifo() };
    plan.allocation.minimum = Resources::new(1, 1);
    plan.allocation.step = Resources::new(1, 1);
    plan.allocation.maximum = case.maximum_allocation();
    plan.maximum_applications = u32::MAX;
    plan
}

/// The plan for placing a snapshot. No task ends there, so a reservation would only close its node.
pub fn snapshot_plan(case: Case, node_choice: NodeChoiceRule) -> QueuePlan {
    let mut plan = plan(case, node_choice);
    plan.reservations.node_fraction = 0.0;
    plan
}

impl Cell {
    pub fn new(plan: QueuePlan, machines: &[Resources]) -> Self {
        let mut scheduler = Scheduler::new(plan, ResourceTypes::default());
        for (number, &capacity) in machines.iter().enumerate() {
            scheduler.add_node(NodeId::new(&format!("n{number}"), 1), DEFAULT_RACK, capacity);
        }
        Cell { scheduler, submitted: 0 }
    }

    pub fn submit(&mut self, tasks: usize, size: Resources) -> Result<(), Box<dyn Error>> {
        let id = ApplicationId { cluster_timestamp: 1, number: self.submitted };
        self.submitted += 1;
        self.scheduler.submit(Submission::new(id, "user", "default"))?;
        self.scheduler.start_attempt(id.attempt(1), 0, false);
        let ask = Ask::anywhere(RequestKey::default(), size, tasks.try_into()?);
        Ok(self.scheduler.set_asks(id, vec![ask])?)
    }

    /// Places all that fits at `now`.
    pub fn schedule(&mut self, now: Timestamp) -> Vec<ContainerGrant> {
        let mut decisions = Vec::new();
        loop {
            self.scheduler.schedule(now, &mut decisions);
            if self.scheduler.next_deadline().is_none_or(|at| at > now) {
                break;
            }
        }
        let granted = |decision| match decision {
            Decision::Grant(grant) => Some(grant),
            _ => None,
        };
        decisions.into_iter().filter_map(granted).collect()
    }

    /// Submits a job to a cell in which no time passes, and returns the containers that it gets.
    pub fn place(
        &mut self,
        tasks: usize,
        size: Resources,
    ) -> Result<Vec<ContainerGrant>, Box<dyn Error>> {
        self.submit(tasks, size)?;
        Ok(self.schedule(Timestamp(0)))
    }
}
