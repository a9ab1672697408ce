//! Says why a queue's policy serves others first, in that policy's own terms.

use super::keys::Setting;
use super::{Wait, WaitKind};
use crate::Scheduler;
use crate::books::{Child, PartitionKey, QueueKey, Request};
use crate::orderings::Rank;
use crate::policies::{Comparison, Reason, Rule};

impl Scheduler {
    /// Replaces a wait for room, whose first sentence is `fact`, if an ordering is what gives the
    /// room to others.
    pub(super) fn in_policy_terms(&self, request: &Request, mut wait: Wait, fact: &str) -> Wait {
        if !self.policies.is_on() {
            return wait;
        }
        let ranker = self.ranker();
        let partition = request.partition;
        let lane = partition.own_lane();
        let user = self.applications[request.application].user;
        let mut beneath = None;
        let mut reasons = ranker.view.lineage(user).filter_map(|(child, queue)| {
            let below = beneath.take();
            let rule = ranker.rule_in(&self.queues[queue], lane)?;
            let account = ranker.view.account_of(child, partition);
            let own = ranker.own_rank(&rule, child, lane, &account, None);
            let rank = *beneath.insert(below.map_or(own, |below| rule.inherit(own, below)));
            self.wait_under(&rule, queue, child, rank, partition)
        });
        let Some(first) = reasons.next() else { return wait };
        // The highest queue that holds it back decides.
        let behind = |reason: &Wait| reason.kind != WaitKind::NoRoom;
        let reason =
            reasons.fold(first, |lower, higher| if behind(&higher) { higher } else { lower });
        if behind(&reason) {
            return Wait { explanation: format!("{} {fact}", reason.explanation), ..reason };
        }
        wait.explanation = format!("{} {}", wait.explanation, reason.explanation);
        wait
    }

    /// Has a queue's policy compare a child of this rank with the first of its siblings.
    fn wait_under(
        &self,
        rule: &Rule,
        queue: QueueKey,
        child: Child,
        rank: Rank,
        partition: PartitionKey,
    ) -> Option<Wait> {
        let members = &self.queues[queue].lanes.get(partition.own_lane())?.members;
        let mut rival = members.first()?;
        if rival.member == child {
            rival = members.first_wanting(&members.wants(), Some(rival.key))?;
        }
        let comparison = Comparison {
            own: self.ranker().side(child, partition, rank)?,
            rival: self.ranker().side(rival.member, partition, rival.key)?,
            now: self.now,
        };
        let Reason { kind, text, parameter } = rule.explain(&comparison)?;
        let ordering = self.queues[queue].spec.ordering.name();
        let under = match rule.policy().active_candidate() {
            Some(candidate) => format!("Under {ordering}, which has chosen {candidate},"),
            None => format!("Under {ordering},"),
        };
        let wait = Wait::new(kind, format!("{under} {} {text}.", comparison.own.name));
        Some(wait.with_key(self.key(queue, Setting::Parameter(parameter))))
    }
}
