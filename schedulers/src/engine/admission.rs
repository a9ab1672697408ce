//! Attempts, from their start through the limits on running applications and on masters.

use std::cmp::Reverse;
use std::mem::take;

use spinnery_conf::queues::SchedulerKind;
use spinnery_records::{ApplicationId, AttemptId, Priority, Resources};

use crate::Scheduler;
use crate::books::{AppKey, Attempt, Blacklist, Master, Phase, QueueKey, Stage};
use crate::limits::Limit;

impl Scheduler {
    /// Puts an attempt in line, and asks for its master's container unless that is unmanaged.
    /// Containers of earlier attempts stay the application's until they are released.
    pub fn start_attempt(&mut self, attempt: AttemptId, epoch: u32, keep_blacklist: bool) {
        let Some(app) = self.application(attempt.application) else { return };
        self.end_attempt(attempt.application);
        let application = &mut self.applications[app];
        application.attempt = Attempt::new(attempt, epoch);
        application.master.is_awaited = !application.master.asks.is_empty();
        if !keep_blacklist {
            application.blacklist = Blacklist::default();
        }
        let asks = application.master.asks.clone();
        self.set_phase(app, Phase::Pending(self.time()));
        self.apply_asks(app, asks);
        self.enter_line(app);
    }

    /// Drops what the attempt still asks for, and makes way for applications behind it.
    pub fn end_attempt(&mut self, id: ApplicationId) {
        let Some(app) = self.application(id) else { return };
        self.requests_of(app).into_iter().for_each(|slot| self.close_request(slot));
        self.applications[app].early_asks.clear();
        let was_running = self.applications[app].stage >= Stage::Runnable;
        self.set_stage(app, Stage::NoAttempt);
        self.set_phase(app, Phase::Over);
        if was_running {
            self.run_held();
        }
    }

    pub(super) fn enter_line(&mut self, app: AppKey) {
        let may_run = self.check_running_limits(app).is_ok();
        self.set_stage(app, if may_run { Stage::Runnable } else { Stage::Held });
    }

    /// Lets as many held applications run as the limits allow, the oldest first.
    pub(super) fn run_held(&mut self) {
        let mut pass = self.held.pass();
        while let Some((leaf, first @ (_, app))) = pass.next() {
            match self.check_running_limits(app).map_err(|limit| *limit) {
                Ok(()) => self.set_stage(app, Stage::Runnable),
                Err(Limit::RunningOfUser { .. }) => self.held.park(leaf, &first),
                Err(_) => continue,
            }
            pass.reopen(leaf, &self.held);
        }
    }

    /// Has every master that waits for a limit looked at again, at the next placement.
    pub(super) fn review_master_limits(&mut self) {
        for &leaf in &self.leaves_with_runnable {
            self.queues[leaf].leaf.runnable.unpark_all();
            self.agenda.to_admit.insert(leaf);
        }
    }

    pub(super) fn admit_masters(&mut self) {
        for leaf in take(&mut self.agenda.to_admit) {
            let mut pass = self.queues[leaf].leaf.runnable.pass();
            while let Some((class, first @ (.., app))) = pass.next() {
                match self.check_master_limits(app).map_err(|limit| *limit) {
                    Ok(()) => self.set_stage(app, Stage::Active),
                    Err(Limit::MastersOfUser { .. }) => {
                        self.queues[leaf].leaf.runnable.park(class, &first);
                    }
                    Err(_) => continue,
                }
                pass.reopen(class, &self.queues[leaf].leaf.runnable);
            }
        }
        self.agenda.to_admit.clear();
    }

    /// Moves an application between the lines and counts that go with each stage.
    pub(super) fn set_stage(&mut self, app: AppKey, stage: Stage) {
        let before = self.applications[app].stage;
        if before == stage {
            return;
        }
        self.policies.note_change();
        self.count_in_stage(app, before, Direction::Out);
        self.count_in_stage(app, stage, Direction::In);
        match (before >= Stage::Runnable, stage >= Stage::Runnable) {
            (false, true) => self.count_running(app, Direction::In),
            (true, false) => self.count_running(app, Direction::Out),
            _ => {}
        }
        self.tracking_asking(app, |application| application.stage = stage);
        if stage != Stage::Active {
            self.cancel_claims_of(app);
        }
        self.refile(app);

        let leaf = self.applications[app].queue;
        if self.queues[leaf].leaf.runnable.is_empty() {
            self.leaves_with_runnable.remove(&leaf);
        } else {
            self.leaves_with_runnable.insert(leaf);
            self.agenda.to_admit.insert(leaf);
        }
    }

    pub(super) fn change_priority(&mut self, app: AppKey, priority: Priority) {
        let stage = self.applications[app].stage;
        self.count_in_stage(app, stage, Direction::Out);
        self.applications[app].priority = priority;
        self.count_in_stage(app, stage, Direction::In);
        self.refile(app);
    }

    fn count_in_stage(&mut self, app: AppKey, stage: Stage, direction: Direction) {
        let application = &self.applications[app];
        let Master { size, partition, .. } = application.master;
        let user = &mut self.users[application.user];
        let leaf = &mut self.queues[application.queue].leaf;
        let (seniority, priority) = (application.seniority, Reverse(application.priority));
        let class = (partition, size);
        let competed = user.competes_for_masters();
        match (stage, direction) {
            (Stage::NoAttempt, _) => {}
            (Stage::Held, Direction::In) => {
                self.held.insert(application.queue, user.name.clone(), (seniority, app));
            }
            (Stage::Held, Direction::Out) => {
                self.held.remove(application.queue, &user.name, &(seniority, app));
            }
            (Stage::Runnable, Direction::In) => {
                user.runnable += 1;
                leaf.runnable.insert(class, application.user, (priority, seniority, app));
            }
            (Stage::Runnable, Direction::Out) => {
                user.runnable -= 1;
                leaf.runnable.remove(class, &application.user, &(priority, seniority, app));
            }
            (Stage::Active, _) => {
                direction.count(&mut user.active);
                direction.add(user.masters.at_mut(partition), size);
                direction.add(leaf.masters.at_mut(partition), size);
                match direction {
                    Direction::In => {}
                    // A queue's first master starts whatever its user's limit is.
                    Direction::Out if leaf.masters.at(partition).is_zero() => {
                        leaf.runnable.unpark_all()
                    }
                    Direction::Out => leaf.runnable.unpark(&application.user),
                }
            }
        }
        leaf.recount_competitor(competed, user);
    }

    fn count_running(&mut self, app: AppKey, direction: Direction) {
        let application = &self.applications[app];
        let user = &self.users[application.user].name;
        let of_user = self.running_by_user.entry(user.clone()).or_default();
        direction.count(of_user);
        if *of_user == 0 {
            self.running_by_user.remove(user);
        }
        if let Direction::Out = direction {
            self.held.unpark(user);
        }

        let mut highest_affected: Option<QueueKey> = None;
        self.queues.for_each_upward(application.queue, |queue| {
            let was_busy = queue.running > 0;
            direction.count(&mut queue.running);
            if was_busy != (queue.running > 0) {
                highest_affected = queue.parent.or(highest_affected);
            }
        });
        if self.plan.kind == SchedulerKind::Fair {
            self.agenda.to_reshare.extend(highest_affected);
        }
    }
}

#[derive(Clone, Copy)]
enum Direction {
    In,
    Out,
}

impl Direction {
    fn count(self, count: &mut u32) {
        match self {
            Direction::In => *count += 1,
            Direction::Out => *count -= 1,
        }
    }

    fn add(self, total: &mut Resources, amount: Resources) {
        match self {
            Direction::In => *total += amount,
            Direction::Out => *total -= amount,
        }
    }
}
