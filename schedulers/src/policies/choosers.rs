//! FLEX's epochs. Its topmost queue chooses for all those beneath that have the same settings.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use spinnery_conf::queues::{Candidate, Candidates, Flex, Goal, Ordering};
use spinnery_records::{Priority, Timestamp};

use super::dry_run::Runner;
use super::survey::{Seat, Survey};
use super::{Choice, FlexDecision, Policies, Portion, Trial, Usage};
use crate::Scheduler;
use crate::books::{Child, PartitionKey, QueueKey, UserKey};
use crate::orderings::Reading;
use crate::orderings::flex::{FEATURES, Model};

/// How many decisions are remembered, of all queues together.
const DECISIONS_KEPT: usize = 1024;

#[derive(Default)]
pub(super) struct Chooser {
    /// By the candidate's name. A trial shares them, and none learns while one is out.
    pub models: Arc<BTreeMap<String, Model>>,
    pub epoch: Option<Epoch>,
    /// Whether a trial is out.
    pub is_trying: bool,
}

pub(super) struct Epoch {
    pub active: Candidate,
    pub since: Timestamp,
    /// What it was chosen from and for; none after a restart, when any will do that lists it.
    pub terms: Option<(Candidates, Goal)>,
    /// What the prediction went by; none once it has been learnt from.
    pub features: Option<[f64; FEATURES]>,
    /// The asset share that there was to fill, and where the queue's undecayed use stood.
    pub room: f64,
    pub spent: f64,
}

/// What one choice covers, as positions in a survey.
struct Region {
    queues: Vec<usize>,
    ends: Vec<usize>,
}

impl Scheduler {
    /// From now on `schedule` leaves FLEX's dry runs to its owner, who gets them from
    /// [`Scheduler::take_trials`]. On a virtual clock they take no time, and so need no thread.
    pub fn hand_out_trials(&mut self) {
        self.policies.trials.get_or_insert_default();
    }

    /// The outcome of each must come back to [`Scheduler::adopt_choice`].
    pub fn take_trials(&mut self) -> Vec<Trial> {
        self.policies.trials.as_mut().map(take).unwrap_or_default()
    }

    pub fn adopt_choice(&mut self, choice: Choice) {
        let (policies, name) = (&mut self.policies, choice.queue.clone());
        let Some(mut chooser) = policies.choosers.remove(&name) else { return };
        let Epoch { active, terms, .. } = choice.epoch;
        let tenant = policies.by_name.get(&name).copied();
        policies.record(choice, &mut chooser);
        policies.choosers.insert(name, chooser);
        policies.reviews.has_news = true;

        let Some(tenant) = tenant.map(|key| &mut policies.tenants[key]) else { return };
        if !take(&mut tenant.awaits_choice) && tenant.active == Some(active) {
            return;
        }
        let holder = tenant.holder;
        match holder {
            Some((top @ Child::Queue(queue), partition))
                if let Some(&flex) = self.flex_of(top)
                    && terms == Some((flex.candidates, flex.goal)) =>
            {
                self.switch_to(active, queue, partition, &flex);
                let above: Vec<QueueKey> = self.queues.upward(queue).map(|(key, _)| key).collect();
                above.into_iter().for_each(|key| self.refile_queue(key, partition.own_lane()));
                self.agenda.changed = true;
            }
            // A refresh has overtaken the choice.
            _ => self.policies.reviews.force(),
        }
    }

    /// Has a queue run `active`, and the busy ones beneath that have the same settings. Their
    /// children are refiled, and the queue itself is not.
    fn switch_to(
        &mut self,
        active: Candidate,
        top: QueueKey,
        partition: PartitionKey,
        flex: &Flex,
    ) {
        if let Some(key) = self.tenant_key(Child::Queue(top), partition) {
            self.policies.tenants[key].active = Some(active);
        }
        let users: Vec<UserKey> = self.queues[top].leaf.users.values().copied().collect();
        users.into_iter().for_each(|user| self.refile_user(user));
        for child in self.queues[top].children.clone() {
            if self.account_of(Child::Queue(child), partition).demand().is_zero() {
                continue;
            }
            if self.flex_of(Child::Queue(child)) == Some(flex) {
                self.switch_to(active, child, partition, flex);
            }
            self.refile_queue(child, partition.own_lane());
        }
    }

    /// Starts the epochs that are due, and tells each queue under FLEX what it runs.
    pub(super) fn run_choosers(&mut self, survey: &Survey) {
        let mut is_covered = vec![false; survey.seats.len()];
        for (top, seat) in survey.seats.iter().enumerate() {
            let Some(&flex) = self.flex_of(seat.child).filter(|_| !is_covered[top]) else {
                continue;
            };
            let region = self.region(survey, top, &flex);
            let active = self.run_chooser(survey, &region, &flex);
            for index in region.queues {
                is_covered[index] = true;
                if let Some(key) = self.tenant_key(survey.seats[index].child, survey.partition) {
                    self.policies.tenants[key].active = active;
                }
            }
        }
    }

    pub(super) fn forget_unused_choosers(&mut self) {
        self.policies.choosers.retain(|name, _| self.policies.by_name.contains_key(name));
    }

    fn flex_of(&self, child: Child) -> Option<&Flex> {
        let Child::Queue(queue) = child else { return None };
        if let Ordering::Flex(flex) = &self.queues[queue].spec.ordering { Some(flex) } else { None }
    }

    fn region(&self, survey: &Survey, top: usize, flex: &Flex) -> Region {
        let mut region = Region { queues: vec![top], ends: Vec::new() };
        let mut next = 0;
        while let Some(&queue) = region.queues.get(next) {
            for child in survey.seats[queue].children.clone() {
                let is_within = self.flex_of(survey.seats[child].child) == Some(flex);
                if is_within { &mut region.queues } else { &mut region.ends }.push(child);
            }
            next += 1;
        }
        region
    }

    fn run_chooser(&mut self, survey: &Survey, region: &Region, flex: &Flex) -> Option<Candidate> {
        let (top, now) = (&survey.seats[region.queues[0]], self.now);
        let name = self.name_of(top.child, survey.partition);
        let spent = self.tenant(top.child, survey.partition)?.ledger.spent_by(now);
        let anybody_waits = !self.account_of(top.child, survey.partition).pending.is_zero();
        let mut chooser = self.policies.choosers.remove(&name).unwrap_or_default();

        if !chooser.is_trying && !chooser.began_within(flex.epoch, now, flex) {
            chooser.learn(spent, now, flex);
            let runners = anybody_waits.then(|| self.runners(survey, region, flex));
            if let Some(runners) = runners.filter(|it| !it.is_empty() && top.room.asset() > 0.0) {
                let (queue, models, room) = (name.clone(), Arc::clone(&chooser.models), top.room);
                let trial = Trial { queue, flex: *flex, models, room, runners, at: now, spent };
                self.policies.start(trial, &mut chooser);
            }
        }
        let end = chooser.epoch.as_ref().map(|epoch| epoch.since + flex.epoch);
        let next = &mut self.policies.reviews.next_epoch;
        *next = end.filter(|&end| anybody_waits && end > now).into_iter().chain(*next).min();
        let active = chooser.epoch.as_ref().map(|epoch| epoch.active);
        self.policies.choosers.insert(name, chooser);
        active
    }

    fn runners(&self, survey: &Survey, region: &Region, flex: &Flex) -> Vec<Runner> {
        let ends = region.ends.iter().map(|&end| &survey.seats[end]);
        ends.filter_map(|seat| self.runner(survey, seat, flex)).collect()
    }

    fn runner(&self, survey: &Survey, seat: &Seat, flex: &Flex) -> Option<Runner> {
        let key = self.tenant_key(seat.child, survey.partition)?;
        let (tenant, account) =
            (&self.policies.tenants[key], self.account_of(seat.child, survey.partition));
        let applications = self.applications_beneath(seat.child);
        let applications = || applications.iter().map(|&app| &self.applications[app]);
        let requests =
            applications().flat_map(|it| it.requests.values()).map(|&it| &self.requests[it]);
        let asked =
            requests.filter(|it| it.partition == survey.partition).map(|it| f64::from(it.count));
        let size = Portion::of(account.demand(), &survey.measure).dominant()
            / (account.containers as f64 + asked.sum::<f64>());
        let oldest = applications().min_by_key(|it| it.seniority)?;
        let (priority, queue_priority) = match seat.child {
            Child::Queue(queue) => (Priority(0), self.queues[queue].spec.priority),
            Child::User(_) => (oldest.priority, oldest.priority),
        };
        let rates = Usage { used: 0.0, entitled: tenant.entitlement(&account, &survey.measure) };
        (seat.demand.dominant() > 0.0).then(|| Runner {
            task: seat.demand.direction() * size,
            tasks: (seat.demand.dominant() / size + 1e-6).floor(),
            reading: Reading {
                held: 0.0,
                part_of_minimum: None,
                is_starved: false,
                weight: seat.contended,
                partition: seat.partition,
                fluid_share: seat.fluid_share,
                outlook: tenant.seen.ahead(rates, flex.history.quantum.as_secs_f64()),
                position: key.position(tenant.order),
            },
            minimum: seat.thirst().least,
            first: (priority, oldest.seniority),
            queue_priority,
        })
    }
}

impl Policies {
    fn start(&mut self, trial: Trial, chooser: &mut Chooser) {
        let Some(trials) = &mut self.trials else { return self.record(trial.run(), chooser) };
        chooser.is_trying = true;
        // The last choice goes on meanwhile. With no recent one, the queue would fill by a guess.
        let has_recent = chooser.began_within(trial.flex.epoch * 2, trial.at, &trial.flex);
        if let Some(&key) = self.by_name.get(&trial.queue) {
            self.tenants[key].awaits_choice = !has_recent && trial.is_contest();
        }
        trials.push(trial);
    }

    fn record(&mut self, Choice { queue, epoch, predictions }: Choice, chooser: &mut Chooser) {
        self.decisions.push_back(FlexDecision {
            number: self.decisions.back().map_or(1, |last| last.number + 1),
            at_ms: epoch.since.0,
            queue: queue.queue.to_string(),
            label: queue.label.to_string(),
            chosen: epoch.active.to_string(),
            predictions,
        });
        self.decisions.drain(..self.decisions.len().saturating_sub(DECISIONS_KEPT));
        (chooser.epoch, chooser.is_trying) = (Some(epoch), false);
    }
}

impl Chooser {
    /// Whether its epoch is that young, and was chosen on these terms.
    fn began_within(&self, age: Duration, now: Timestamp, flex: &Flex) -> bool {
        self.epoch.as_ref().is_some_and(|epoch| {
            let is_listed = || flex.candidates.iter().any(|candidate| candidate == epoch.active);
            epoch.terms.map_or_else(is_listed, |terms| terms == (flex.candidates, flex.goal))
                && (epoch.since..epoch.since + age).contains(&now)
        })
    }

    /// An epoch that was cut short, or that ran on while nobody waited, teaches nothing.
    fn learn(&mut self, spent: f64, now: Timestamp, flex: &Flex) {
        let Some(epoch) = &mut self.epoch else { return };
        let length = now.since(epoch.since);
        if let Some(features) = epoch.features.take()
            && (flex.epoch..flex.epoch * 2).contains(&length)
        {
            let measured = (spent - epoch.spent) / length.as_secs_f64() / epoch.room;
            Arc::make_mut(&mut self.models)
                .entry(epoch.active.to_string())
                .or_default()
                .learn(&features, measured.min(1.0));
        }
    }
}
