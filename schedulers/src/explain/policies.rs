//! Says why MRYARN, QKnober or FLEX serves others first, in that ordering's own terms.

use spinnery_conf::queues::{Candidate, Goal, Ordering};

use super::keys::Setting;
use super::{Wait, WaitKind};
use crate::Scheduler;
use crate::books::{Child, PartitionKey, QueueKey, Request};
use crate::orderings::{Rank, Rule, Tier};
use crate::policies::{Portion, TOLERANCE, Tenant};

/// A child that waits in a queue with one of the three orderings, and the first of the others.
struct Contest<'a> {
    queue: QueueKey,
    partition: PartitionKey,
    rule: Rule,
    own: Party<'a>,
    rival: Party<'a>,
}

struct Party<'a> {
    child: Child,
    rank: Rank,
    tenant: &'a Tenant,
    share: f64,
}

impl Scheduler {
    /// Replaces a wait for room, whose first sentence is `fact`, if an ordering is what gives the
    /// room to others.
    pub(super) fn in_policy_terms(&self, request: &Request, mut wait: Wait, fact: &str) -> Wait {
        if !self.policies.is_on {
            return wait;
        }
        let (partition, user) = (request.partition, self.applications[request.application].user);
        let mut beneath = None;
        let mut reasons = self.lineage(user).filter_map(|(child, queue)| {
            self.reason(&self.contest(child, queue, partition, &mut beneath)?)
        });
        let Some(first) = reasons.next() else { return wait };
        // The highest queue that holds it back decides.
        let behind = |reason: &Wait| reason.kind != WaitKind::NoRoom;
        let reason = reasons.fold(first, |lower, it| if behind(&it) { it } else { lower });
        if behind(&reason) {
            return Wait { explanation: format!("{} {fact}", reason.explanation), ..reason };
        }
        wait.explanation = format!("{} {}", wait.explanation, reason.explanation);
        wait
    }

    /// `beneath` carries the rank of the level below upward.
    fn contest(
        &self,
        child: Child,
        queue: QueueKey,
        partition: PartitionKey,
        beneath: &mut Option<Rank>,
    ) -> Option<Contest<'_>> {
        let (lane, below) = (partition.own_lane(), beneath.take());
        let rule = self.rule_in(&self.queues[queue], lane)?;
        let own = self.own_rank(&rule, child, lane, &self.account_of(child, partition), None);
        let rank = *beneath.insert(below.map_or(own, |below| rule.inherit(own, below)));
        let party = |child, rank| {
            let share =
                self.cluster.measure(partition).share(self.account_of(child, partition).held());
            Some(Party { child, rank, tenant: self.tenant(child, partition)?, share })
        };
        let members = &self.queues[queue].lanes.get(lane)?.members;
        let first = members.first()?;
        let rival = match first.member == child {
            true => members.first_wanting(&members.wants(), Some(first.key))?,
            false => first,
        };
        let (own, rival) = (party(child, rank)?, party(rival.member, rival.key)?);
        Some(Contest { queue, partition, rule, own, rival })
    }

    /// One of the kind [`WaitKind::NoRoom`] only adds that the ordering is on the child's side.
    fn reason(&self, contest: &Contest) -> Option<Wait> {
        let Contest { queue, rule, own, rival, .. } = contest;
        let (who, ordering) = (self.party_name(own.child), &self.queues[*queue].spec.ordering);
        let (other, is_behind) = (self.party_name(rival.child), rival.rank < own.rank);
        let (share, beta) = (percent(own.share), |it: &Party| it.tenant.ledger.at(self.now).beta());
        let under = match ordering {
            Ordering::Flex(_) => format!("Under flex, which has chosen {},", rule.candidate),
            _ => format!("Under {},", ordering.name()),
        };
        let (kind, text, parameter) = match (own.rank.tier(), rule.candidate) {
            (Some(Tier::Starved), _) => (
                WaitKind::NoRoom,
                "has held nothing for max-wait, and goes first".to_owned(),
                "max-wait",
            ),
            (Some(Tier::Floor | Tier::Lender | Tier::BeyondLoss), _) => {
                let text =
                    "has less than it could run alone, and is served early as containers end";
                (WaitKind::NoRoom, text.to_owned(), "half-life")
            }
            _ if is_behind && rival.rank.tier() == Some(Tier::BeyondLoss) => {
                let text = format!(
                    "yields to {other}, which has lost more by sharing than the {} that is allowed",
                    percent(rule.max_loss?)
                );
                (WaitKind::FlexChoice, text, "max-loss")
            }
            (Some(Tier::LeastServed), Candidate::Mryarn { floor })
                if is_behind && beta(own) > 1.0 + TOLERANCE =>
            {
                let kept = floor * own.tenant.partition;
                let text = format!(
                    "is repaying borrowed capacity{}. It has used {:.2} times what it could have run \
                     alone, so {other} goes first. It holds {share} of the cluster, and keeps {}",
                    self.seconds_to_repay(contest, kept).map_or(String::new(), about),
                    beta(own),
                    percent(kept),
                );
                (WaitKind::Repaying, text, "half-life")
            }
            (Some(Tier::Guaranteed), Candidate::Qknober { .. }) => {
                let text = "has less than its guarantee, and is served early as containers end";
                (WaitKind::NoRoom, text.to_owned(), "knob")
            }
            (Some(Tier::Packed), Candidate::Qknober { knob }) => {
                let text = format!(
                    "holds {share} of the cluster and is guaranteed {}, which is {knob} of its DRF \
                     share. The rest goes to whoever's containers fit a node best",
                    percent(knob * own.tenant.fluid_share)
                );
                (WaitKind::AboveGuarantee, text, "knob")
            }
            (None, _) if is_behind && matches!(ordering, Ordering::Flex(_)) => {
                (WaitKind::FlexChoice, format!("comes after {other}"), "candidates")
            }
            _ => return None,
        };
        let parameter = match (ordering, parameter) {
            (Ordering::Flex(flex), "knob") if matches!(flex.goal, Goal::MinGain(_)) => "min-gain",
            (Ordering::Flex(_), "knob") => "max-loss",
            _ => parameter,
        };
        let wait = Wait::new(kind, format!("{under} {who} {text}."));
        Some(wait.with_key(self.key(*queue, Setting::Parameter(parameter))))
    }

    /// Until the debt is gone or the rival has caught up, if the borrower falls to the share `kept`
    /// and the rival takes what that frees.
    fn seconds_to_repay(&self, contest: &Contest, kept: f64) -> Option<f64> {
        let Contest { own, rival, partition, .. } = contest;
        let (ledger, theirs) = (&own.tenant.ledger, &rival.tenant.ledger);
        let (total, rates) = (ledger.at(self.now), ledger.rates);
        let held = if own.share > kept { rates.used * kept / own.share } else { rates.used };
        let until_even =
            ledger.seconds_to_close(total.used - total.entitled, rates.entitled - held);

        let measure = self.cluster.measure(*partition);
        let wanted = Portion::of(self.account_of(rival.child, *partition).pending, &measure);
        let their_rate = theirs.rates.used + (rates.used - held).min(wanted.asset());
        let (weight, their_weight) = (own.tenant.weight, rival.tenant.weight);
        let lead = total.used / weight - theirs.at(self.now).used / their_weight;
        let until_caught = ledger.seconds_to_close(lead, their_rate / their_weight - held / weight);
        until_even.into_iter().chain(until_caught.filter(|_| lead > 0.0)).reduce(f64::min)
    }

    fn party_name(&self, child: Child) -> String {
        match child {
            Child::Queue(queue) => format!("queue {}", self.queues[queue].path),
            Child::User(user) => format!("user {}", self.users[user].name),
        }
    }
}

fn percent(share: f64) -> String {
    format!("{}%", (share * 1000.0).round() / 10.0)
}

/// In the largest unit of which there are at least two.
fn about(seconds: f64) -> String {
    let units = [("days", 86_400.0), ("hours", 3600.0), ("minutes", 60.0)];
    let (name, unit) =
        units.into_iter().find(|(_, unit)| seconds >= 2.0 * unit).unwrap_or(("seconds", 1.0));
    format!(", for about {} more {name}", (seconds / unit).round().max(2.0))
}
