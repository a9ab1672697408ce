//! FLEX's epochs. Its topmost queue chooses for all those beneath that have the same settings.

use std::collections::BTreeMap;

use spinnery_conf::queues::{Candidate, Candidates, Flex, Goal, Ordering};
use spinnery_records::{Priority, Timestamp};

use super::dry_run::{Runner, dry_run};
use super::survey::{Seat, Survey};
use super::{FlexDecision, Portion, Prediction, Usage};
use crate::Scheduler;
use crate::books::Child;
use crate::orderings::Reading;
use crate::orderings::flex::{FEATURES, Forecast, Model, choose};

/// How many decisions are remembered, of all queues together.
const DECISIONS_KEPT: usize = 1024;

#[derive(Default)]
pub(super) struct Chooser {
    /// By the candidate's name.
    pub models: BTreeMap<String, Model>,
    pub epoch: Option<Epoch>,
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
    /// Starts the epochs that are due, and tells each queue under FLEX what it runs.
    pub(super) fn run_choosers(&mut self, survey: &Survey) {
        let mut is_covered = vec![false; survey.seats.len()];
        for (top, seat) in survey.seats.iter().enumerate() {
            let Some(&flex) = self.flex_of(seat).filter(|_| !is_covered[top]) else { continue };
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

    fn flex_of(&self, seat: &Seat) -> Option<&Flex> {
        let Child::Queue(queue) = seat.child else { return None };
        if let Ordering::Flex(flex) = &self.queues[queue].spec.ordering { Some(flex) } else { None }
    }

    fn region(&self, survey: &Survey, top: usize, flex: &Flex) -> Region {
        let mut region = Region { queues: vec![top], ends: Vec::new() };
        let mut next = 0;
        while let Some(&queue) = region.queues.get(next) {
            for child in survey.seats[queue].children.clone() {
                let is_within = self.flex_of(&survey.seats[child]) == Some(flex);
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
        let terms = Some((flex.candidates, flex.goal));
        let mut chooser = self.policies.choosers.remove(&name).unwrap_or_default();

        let is_current = |epoch: &Epoch| {
            let is_listed = || flex.candidates.iter().any(|candidate| candidate == epoch.active);
            (epoch.terms == terms || (epoch.terms.is_none() && is_listed()))
                && (epoch.since..epoch.since + flex.epoch).contains(&now)
        };
        if !chooser.epoch.as_ref().is_some_and(is_current) {
            chooser.learn(spent, now, flex);
            let runners = anybody_waits.then(|| self.runners(survey, region, flex));
            if let Some(runners) = runners.filter(|it| !it.is_empty() && top.room.asset() > 0.0) {
                let (active, features, predictions) = chooser.decide(flex, top.room, &runners);
                let room = top.room.asset();
                chooser.epoch = Some(Epoch { active, since: now, terms, features, room, spent });
                let decisions = &mut self.policies.decisions;
                decisions.push_back(FlexDecision {
                    number: decisions.back().map_or(1, |last| last.number + 1),
                    at_ms: now.0,
                    queue: name.queue.to_string(),
                    label: name.label.to_string(),
                    chosen: active.to_string(),
                    predictions,
                });
                decisions.drain(..decisions.len().saturating_sub(DECISIONS_KEPT));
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

impl Chooser {
    /// An epoch that was cut short, or that ran on while nobody waited, teaches nothing.
    fn learn(&mut self, spent: f64, now: Timestamp, flex: &Flex) {
        let Some(epoch) = &mut self.epoch else { return };
        let length = now.since(epoch.since);
        if let Some(features) = epoch.features.take()
            && (flex.epoch..flex.epoch * 2).contains(&length)
        {
            let measured = (spent - epoch.spent) / length.as_secs_f64() / epoch.room;
            self.models
                .entry(epoch.active.to_string())
                .or_default()
                .learn(&features, measured.min(1.0));
        }
    }

    fn decide(
        &self,
        flex: &Flex,
        room: Portion,
        runners: &[Runner],
    ) -> (Candidate, Option<[f64; FEATURES]>, Vec<Prediction>) {
        let demand = runners.iter().fold(Portion::default(), |sum, it| sum + it.task * it.tasks);
        let parts =
            demand.0.iter().zip(room.0).filter(|(_, room)| *room > 0.0).map(|(it, room)| it / room);
        let (least, most) =
            parts.fold((f64::INFINITY, 0.0), |(least, most), it| (it.min(least), it.max(most)));
        let features =
            |dry: f64| [1.0, dry, if most > 0.0 { least / most } else { 0.0 }, most.min(1.0)];
        let predict = |candidate: Candidate| {
            let Forecast { efficiency: dry_run_efficiency, loss } =
                dry_run(candidate, flex.history.quantum.as_secs_f64(), room, runners);
            let candidate = candidate.to_string();
            let model = self.models.get(&candidate).copied().unwrap_or_default();
            let efficiency = model.predict(&features(dry_run_efficiency));
            Prediction { candidate, dry_run_efficiency, efficiency, loss }
        };
        let predictions: Vec<Prediction> = flex.candidates.iter().map(predict).collect();
        let drf = flex.candidates.iter().position(|candidate| candidate == Candidate::Drf);
        let drf =
            drf.map_or_else(|| predict(Candidate::Drf).efficiency, |at| predictions[at].efficiency);
        let forecast = |it: &Prediction| Forecast { efficiency: it.efficiency, loss: it.loss };
        let forecasts: Vec<Forecast> = predictions.iter().map(forecast).collect();
        let chosen = choose(flex.goal, &forecasts, drf);
        let active = chosen.and_then(|at| flex.candidates.iter().nth(at)).unwrap_or(Candidate::Drf);
        (active, chosen.map(|at| features(predictions[at].dry_run_efficiency)), predictions)
    }
}
