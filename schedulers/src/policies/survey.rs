//! Everybody who is busy in one partition, with their demand, their partition and their DRF share.

use std::ops::Range;

use spinnery_conf::queues::SchedulerKind;

use super::{Portion, TOLERANCE, Thirst, share_out};
use crate::Scheduler;
use crate::books::{Child, Limits, PartitionKey, Queue, QueueKey, User};
use crate::measure::Measure;

pub(super) struct Survey {
    pub partition: PartitionKey,
    pub measure: Measure,
    /// The root first, and each before its children, who are in the order of their names.
    pub seats: Vec<Seat>,
    /// How many queues and users were looked at, idle ones included.
    pub effort: usize,
}

pub(super) struct Seat {
    pub child: Child,
    pub children: Range<usize>,
    pub weight: f64,
    /// The dominant share that is its own if idle siblings keep theirs, and if they do not.
    pub partition: f64,
    pub contended: f64,
    /// In use, or asked for within the limits.
    pub demand: Portion,
    pub is_limited: bool,
    /// Dominant shares: its configured minimum, and what it has under DRF.
    minimum: f64,
    pub fluid_share: f64,
    /// What its children divide.
    pub room: Portion,
}

impl Seat {
    fn new(child: Child, weight: f64) -> Self {
        Seat {
            child,
            children: 0..0,
            weight,
            partition: 1.0,
            contended: 1.0,
            demand: Portion::default(),
            is_limited: false,
            minimum: 0.0,
            fluid_share: 1.0,
            room: Portion::default(),
        }
    }

    pub fn thirst(&self) -> Thirst {
        let (direction, most) = (self.demand.direction(), self.demand.dominant());
        Thirst { direction, weight: self.weight, least: self.minimum.min(most), most }
    }
}

impl Scheduler {
    pub(super) fn survey(&self, partition: PartitionKey) -> Survey {
        let measure = self.cluster.measure(partition);
        let mut survey = Survey { partition, measure, seats: Vec::new(), effort: 0 };
        let root = Child::Queue(self.queues.root);
        if self.account_of(root, partition).demand().is_zero() {
            return survey;
        }
        survey.seats.push(Seat { room: Portion::whole(&measure), ..Seat::new(root, 1.0) });
        let mut next = 0;
        while next < survey.seats.len() {
            self.seat_children(&mut survey, next);
            next += 1;
        }
        (0..next).rev().for_each(|seat| self.sum_demand(&mut survey, seat));
        (0..next).for_each(|seat| self.divide_room(&mut survey, seat));
        survey
    }

    fn seat_children(&self, survey: &mut Survey, parent: usize) {
        let Seat { child: Child::Queue(key), partition, contended, .. } = survey.seats[parent]
        else {
            return;
        };
        let (queue, first) = (&self.queues[key], survey.seats.len());
        let all_weights = match queue.is_parent {
            true => self.seat_queues(survey, queue),
            false => self.seat_users(survey, queue),
        };
        let children = &mut survey.seats[first..];
        let busy_weights: f64 = children.iter().map(|seat| seat.weight).sum();
        for seat in children {
            let part = |weights: f64| if weights > 0.0 { seat.weight / weights } else { 0.0 };
            (seat.partition, seat.contended) =
                (partition * part(all_weights), contended * part(busy_weights));
        }
        survey.seats[parent].children = first..survey.seats.len();
    }

    /// Returns the sum of all their weights.
    fn seat_queues(&self, survey: &mut Survey, parent: &Queue) -> f64 {
        let limits = |&child: &QueueKey| self.queues[child].limits.get(survey.partition);
        let all = || parent.children.iter().filter_map(limits);
        let has_weights = self.plan.kind == SchedulerKind::Fair
            || all().all(|limits| limits.weight > 0.0 || limits.guarantee_fraction == 0.0);
        let fractions: f64 = all().map(|limits| f64::from(limits.guarantee_fraction)).sum();
        // Percentages and amounts become weights that average 1, less the noise of an `f32`.
        let weight = |limits: &Limits| match f64::from(limits.guarantee_fraction) / fractions {
            _ if has_weights => limits.weight.into(),
            part => (part * parent.children.len() as f64 * 1e6).round() / 1e6,
        };
        let is_busy = |&&child: &&QueueKey| {
            !self.account_of(Child::Queue(child), survey.partition).demand().is_zero()
        };
        let mut busy: Vec<_> = parent.children.iter().filter(is_busy).collect();
        busy.sort_by_key(|&&child| &self.queues[child].spec.name);
        let seat =
            |child: &QueueKey| Seat::new(Child::Queue(*child), limits(child).map_or(0.0, weight));
        survey.seats.extend(busy.into_iter().map(seat));
        survey.effort += parent.children.len();
        all().map(weight).sum()
    }

    /// Returns the sum of the weights of all whom the leaf remembers or its settings name.
    fn seat_users(&self, survey: &mut Survey, leaf: &Queue) -> f64 {
        for &key in leaf.leaf.users.values() {
            let user = &self.users[key];
            if !user.accounts.at(survey.partition).demand().is_zero() {
                survey.seats.push(Seat::new(Child::User(key), user.weight.into()));
            }
        }
        survey.effort += leaf.leaf.users.len();
        if !leaf.spec.ordering.is_policy() {
            return 0.0;
        }
        let named = leaf.spec.user_limits.as_ref().map(|limits| &limits.weights);
        let label = &self.cluster.partitions[survey.partition].label;
        let is_unnamed = |user: &str| named.is_none_or(|named| !named.contains_key(user));
        let others =
            self.policies.users_of(&leaf.path, label).filter(|(user, _)| is_unnamed(user)).count();
        survey.effort += others.saturating_sub(leaf.leaf.users.len());
        others as f64
            + named.into_iter().flatten().map(|(_, &weight)| f64::from(weight)).sum::<f64>()
    }

    fn sum_demand(&self, survey: &mut Survey, index: usize) {
        let (seat, measure) = (&survey.seats[index], &survey.measure);
        let account = self.account_of(seat.child, survey.partition);
        let used = Portion::of(account.used, measure);
        let (pending, most, minimum) = match seat.child {
            Child::User(key) => {
                let user = &self.users[key];
                let pending = Portion::of(account.pending, measure) * f64::from(user.asking > 0);
                (
                    pending,
                    Portion::whole(measure) * self.most_of_user(user, survey),
                    Portion::default(),
                )
            }
            Child::Queue(key) => {
                let limits = self.queues[key].limits.at(survey.partition);
                let children = survey.seats[seat.children.clone()].iter();
                let wanted = children.fold(Portion::default(), |sum, child| sum + child.demand);
                let most = Portion::of(limits.maximum.each_min(measure.total), measure);
                (wanted - used, most, Portion::of(limits.configured_minimum(), measure))
            }
        };
        // Rounding may leave a trace of a resource that nobody asks for.
        let pending = Portion(pending.0.map(|it| if it > TOLERANCE * 1e-3 { it } else { 0.0 }));
        let demand = used + pending * pending.times_within(&(most - used)).min(1.0);
        let seat = &mut survey.seats[index];
        seat.is_limited =
            demand.asset() < Portion::of(account.demand(), measure).asset() - TOLERANCE;
        (seat.demand, seat.room) = (demand, most);
        if minimum.dominant() > 0.0 {
            let unbounded = Portion(minimum.0.map(|it| if it > 0.0 { it } else { f64::INFINITY }));
            seat.minimum = demand.direction().times_within(&unbounded);
        }
    }

    /// The dominant share that `user-limit-factor` allows. The other limit on a user comes from
    /// sharing the queue, so it does not bound what the user could run alone.
    fn most_of_user(&self, user: &User, survey: &Survey) -> f64 {
        let leaf = &self.queues[user.queue];
        let factor = leaf.spec.user_limits.as_ref().and_then(|limits| limits.factor);
        match (factor, survey.measure.share(leaf.limits.at(survey.partition).guarantee)) {
            (Some(factor), guarantee) if guarantee > 0.0 => {
                (guarantee * f64::from(factor * user.weight)).min(1.0)
            }
            _ => 1.0,
        }
    }

    /// A child's room is its DRF allocation, and its part of what DRF leaves over. So a queue that
    /// is alone hands all it has on to its own children.
    fn divide_room(&self, survey: &mut Survey, parent: usize) {
        let Seat { room, ref children, .. } = survey.seats[parent];
        let children = children.clone();
        let children = &mut survey.seats[children];
        let thirsts: Vec<Thirst> = children.iter().map(Seat::thirst).collect();
        let shares = share_out(room, &thirsts);
        let allocations = || thirsts.iter().zip(&shares).map(|(it, &share)| it.direction * share);
        let spare = allocations().fold(room, |spare, allocation| spare - allocation);
        let weights: f64 = thirsts.iter().map(|thirst| thirst.weight).sum();
        for ((seat, allocation), &share) in children.iter_mut().zip(allocations()).zip(&shares) {
            let part =
                if weights > 0.0 { seat.weight / weights } else { 1.0 / shares.len() as f64 };
            // Until now its room was its maximum.
            seat.room = (allocation + spare * part).zip_with(seat.room, f64::min);
            seat.fluid_share = share;
        }
    }
}
