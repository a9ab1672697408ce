//! FLEX's epochs, the periods for which one choice holds. The topmost FLEX queue chooses for all
//! queues beneath it that have the same settings.

use std::collections::{BTreeMap, VecDeque};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use spinnery_conf::queues::{Candidate, Candidates, Flex, Goal, Ordering};
use spinnery_records::{Priority, Timestamp};

use super::dry_run::Participant;
use super::model::{FEATURES, Model};
use super::{SavedChooser, Trial, TrialResult};
use crate::collections::Table;
use crate::policies::policy::ChildState;
use crate::policies::shares::{ShareNode, ShareTree};
use crate::policies::tenants::{TenantName, Tenants};
use crate::policies::{FlexDecision, ResourceFractions, StateView, TenantKey, Usage};
use crate::state::{Child, PartitionKey, QueueKey};

/// How many decisions are remembered, of all queues together.
const DECISIONS_KEPT: usize = 1024;

/// FLEX's state for all queues.
#[derive(Default)]
pub(in crate::policies) struct Choosers {
    /// The choosers, by the topmost queue that each chooses for.
    by_name: BTreeMap<TenantName, Chooser>,
    queues: Table<TenantKey, QueueChoice>,
    decisions: VecDeque<FlexDecision>,
    /// The trials that the scheduler's owner has yet to take, or `None` if they are run inline.
    trials: Option<Vec<Trial>>,
    /// The earliest end of an epoch in which anybody waits.
    next_epoch: Option<Timestamp>,
}

/// The candidate that one FLEX queue runs.
#[derive(Clone, Copy, Default)]
struct QueueChoice {
    active: Option<Candidate>,
    /// Whether the queue grants nothing until its trial's result has arrived.
    is_awaited: bool,
}

/// FLEX's state for one subtree of queues: its current choice, and what it has learnt.
#[derive(Default)]
pub(super) struct Chooser {
    /// The models, by the candidate's name. A trial shares them, and none learns while one is
    /// running.
    pub models: Arc<BTreeMap<String, Model>>,
    pub epoch: Option<Epoch>,
    /// Whether a trial is running.
    pub is_trying: bool,
}

/// One period in which a subtree runs one candidate.
pub(super) struct Epoch {
    pub active: Candidate,
    pub since: Timestamp,
    /// The settings that it was chosen under. After a restart it is `None`, and the choice holds
    /// under any settings that list its candidate.
    pub terms: Option<Terms>,
    /// The features that the prediction used, or `None` once the model has learnt from them.
    pub features: Option<[f64; FEATURES]>,
    /// The asset share that there was to fill.
    pub room: f64,
    /// The queue's undecayed use when the epoch began.
    pub spent: f64,
}

/// The settings that a choice depends on. A refresh that changes them makes the choice void.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Terms {
    candidates: Candidates,
    goal: Goal,
}

impl Terms {
    pub fn of(settings: &Flex) -> Self {
        Terms { candidates: settings.candidates, goal: settings.goal }
    }
}

/// The queues that one choice covers, as positions in a [`ShareTree`].
struct FlexSubtree<'a> {
    settings: &'a Flex,
    /// The FLEX queues, the topmost first.
    queues: Vec<usize>,
    /// Their users, and their child queues that have other settings.
    members: Vec<usize>,
}

impl Choosers {
    pub fn active(&self, queue: TenantKey) -> Option<Candidate> {
        self.queues.at(queue).active
    }

    pub fn is_awaited(&self, queue: TenantKey) -> bool {
        self.queues.at(queue).is_awaited
    }

    pub fn next_epoch(&self) -> Option<Timestamp> {
        self.next_epoch
    }

    pub fn decisions(&self) -> impl DoubleEndedIterator<Item = &FlexDecision> {
        self.decisions.iter()
    }

    pub fn hand_out_trials(&mut self) {
        self.trials.get_or_insert_default();
    }

    pub fn take_trials(&mut self) -> Vec<Trial> {
        self.trials.as_mut().map(take).unwrap_or_default()
    }

    pub fn forget(&mut self, name: &TenantName, key: TenantKey) {
        self.by_name.remove(name);
        *self.queues.at_mut(key) = QueueChoice::default();
    }

    pub fn save(&self, tenants: &Tenants, now: Timestamp) -> Vec<SavedChooser> {
        let save = |(name, chooser)| {
            let spent = tenants.find(name).map(|key| tenants[key].ledger().spent_by(now));
            SavedChooser::new(name, chooser, spent)
        };
        self.by_name.iter().map(save).collect()
    }

    pub fn restore(&mut self, saved: Vec<SavedChooser>) {
        self.by_name.extend(saved.into_iter().map(SavedChooser::restore));
    }

    /// Applies the result of a trial. Returns the tenants to reindex, each before its parent, or
    /// `None` if a refresh has made the choice void.
    pub fn adopt(
        &mut self,
        view: &StateView,
        tenants: &Tenants,
        choice: TrialResult,
    ) -> Option<Vec<TenantKey>> {
        let Epoch { active, terms, .. } = choice.epoch;
        let key = tenants.find(&choice.queue);
        self.record(choice);
        let Some(key) = key else { return Some(Vec::new()) };
        let queue = self.queues.at_mut(key);
        if !take(&mut queue.is_awaited) && queue.active == Some(active) {
            return Some(Vec::new());
        }
        let (child @ Child::Queue(top), partition) = tenants[key].holder()? else { return None };
        let settings = settings_of(view, child)?;
        if terms != Some(Terms::of(settings)) {
            return None;
        }
        let mut changed = Vec::new();
        self.switch(view, active, top, partition, &mut changed);
        changed.extend(view.queues.upward(top).map(|(queue, _)| Child::Queue(queue)));
        Some(changed.into_iter().filter_map(|child| view.tenant_key(child, partition)).collect())
    }

    /// Switches a queue to `active`, and also the busy queues beneath it that have the same
    /// settings. Their children are added to `changed`.
    fn switch(
        &mut self,
        view: &StateView,
        active: Candidate,
        top: QueueKey,
        partition: PartitionKey,
        changed: &mut Vec<Child>,
    ) {
        if let Some(key) = view.tenant_key(Child::Queue(top), partition) {
            self.queues.at_mut(key).active = Some(active);
        }
        let queue = &view.queues[top];
        changed.extend(queue.leaf.users.values().map(|&user| Child::User(user)));
        for &child in &queue.children {
            if !view.is_busy(Child::Queue(child), partition) {
                continue;
            }
            if view.queues[child].spec.ordering == queue.spec.ordering {
                self.switch(view, active, child, partition, changed);
            }
            changed.push(Child::Queue(child));
        }
    }

    pub fn begin_review(&mut self) {
        self.next_epoch = None;
    }

    /// Starts the epochs that are due in one partition, and notes what each queue runs. The size of
    /// the tree may have delayed the review by up to `delay`.
    pub fn review(
        &mut self,
        view: &StateView,
        tenants: &Tenants,
        tree: &ShareTree,
        delay: Duration,
    ) {
        let mut is_covered = vec![false; tree.nodes.len()];
        for top in 0..tree.nodes.len() {
            if is_covered[top] {
                continue;
            }
            let Some(subtree) = FlexSubtree::under(view, tree, top) else { continue };
            let active = self.run_chooser(view, tenants, tree, &subtree, delay);
            for index in subtree.queues {
                is_covered[index] = true;
                if let Some(key) = tree.nodes[index].tenant {
                    self.queues.at_mut(key).active = active;
                }
            }
        }
    }

    fn run_chooser(
        &mut self,
        view: &StateView,
        tenants: &Tenants,
        tree: &ShareTree,
        subtree: &FlexSubtree,
        delay: Duration,
    ) -> Option<Candidate> {
        let now = view.now;
        let settings = subtree.settings;
        let top = &tree.nodes[subtree.queues[0]];
        let key = top.tenant?;
        let name = view.name_of(top.child, tree.partition);
        let anybody_waits = !view.account_of(top.child, tree.partition).pending.is_zero();
        let chooser = self.by_name.entry(name.clone()).or_default();

        let mut epoch = chooser.epoch.as_ref().map(|epoch| (epoch.active, epoch.since));
        if !chooser.is_trying && !chooser.began_within(settings.epoch, now, settings) {
            let spent = tenants[key].ledger().spent_by(now);
            let longest = settings.epoch * 2 + delay;
            chooser.learn(spent, now, settings.epoch..longest);
            let participants = if anybody_waits && top.room.asset() > 0.0 {
                subtree.participants(view, tenants, tree)
            } else {
                Vec::new()
            };
            if !participants.is_empty() {
                let trial = Trial {
                    tier: tree.partition.tier(),
                    queue: name,
                    flex: *settings,
                    models: Arc::clone(&chooser.models),
                    room: top.room,
                    participants,
                    at: now,
                    spent,
                };
                if let Some(trials) = &mut self.trials {
                    // The last choice stays in force during the trial. Without a recent one the
                    // queue waits, as it would otherwise be filled in an arbitrary order.
                    let has_recent = chooser.began_within(longest, now, settings);
                    self.queues.at_mut(key).is_awaited = !has_recent && trial.is_contended();
                    chooser.is_trying = true;
                    trials.push(trial);
                } else {
                    let choice = trial.run();
                    epoch = Some((choice.epoch.active, now));
                    self.record(choice);
                }
            }
        }
        let (active, since) = epoch?;
        let end = since + settings.epoch;
        if anybody_waits && end > now {
            self.next_epoch = Some(self.next_epoch.map_or(end, |next| next.min(end)));
        }
        Some(active)
    }

    fn record(&mut self, TrialResult { tier, queue, epoch, predictions }: TrialResult) {
        let Some(chooser) = self.by_name.get_mut(&queue) else { return };
        self.decisions.push_back(FlexDecision {
            number: self.decisions.back().map_or(1, |last| last.number + 1),
            at_ms: epoch.since.0,
            queue: queue.queue.to_string(),
            label: queue.label.to_string(),
            is_lower_tier: tier.is_lower(),
            chosen: epoch.active.to_string(),
            predictions,
        });
        self.decisions.drain(..self.decisions.len().saturating_sub(DECISIONS_KEPT));
        chooser.epoch = Some(epoch);
        chooser.is_trying = false;
    }
}

fn settings_of<'a>(view: &StateView<'a>, child: Child) -> Option<&'a Flex> {
    let Child::Queue(queue) = child else { return None };
    match &view.queues[queue].spec.ordering {
        Ordering::Flex(settings) => Some(settings),
        _ => None,
    }
}

impl<'a> FlexSubtree<'a> {
    /// The subtree beneath `top`, or `None` unless that is a FLEX queue.
    fn under(view: &StateView<'a>, tree: &ShareTree, top: usize) -> Option<Self> {
        let settings = settings_of(view, tree.nodes[top].child)?;
        let mut subtree = FlexSubtree { settings, queues: vec![top], members: Vec::new() };
        let mut next = 0;
        while let Some(&queue) = subtree.queues.get(next) {
            for child in tree.nodes[queue].children.clone() {
                if settings_of(view, tree.nodes[child].child) == Some(settings) {
                    subtree.queues.push(child);
                } else {
                    subtree.members.push(child);
                }
            }
            next += 1;
        }
        Some(subtree)
    }

    fn participants(
        &self,
        view: &StateView,
        tenants: &Tenants,
        tree: &ShareTree,
    ) -> Vec<Participant> {
        let members = self.members.iter().map(|&member| &tree.nodes[member]);
        members.filter_map(|node| self.participant(view, tenants, tree, node)).collect()
    }

    fn participant(
        &self,
        view: &StateView,
        tenants: &Tenants,
        tree: &ShareTree,
        node: &ShareNode,
    ) -> Option<Participant> {
        let key = node.tenant?;
        let tenant = &tenants[key];
        let account = view.account_of(node.child, tree.partition);
        let containers = account.containers as f64 + account.pending_containers as f64;
        let size =
            ResourceFractions::of(account.demand(), &tree.calculator).dominant() / containers;
        let applications = view.applications_beneath(node.child).into_iter();
        let oldest =
            applications.map(|app| &view.applications[app]).min_by_key(|app| app.creation_order)?;
        let (application_priority, queue_priority) = match node.child {
            Child::Queue(queue) => (Priority(0), view.queues[queue].spec.priority),
            Child::User(_) => (oldest.priority, oldest.priority),
        };
        let rates = Usage { used: 0.0, entitled: tenant.entitlement(&account, &tree.calculator) };
        let quantum = self.settings.history.quantum.as_secs_f64();
        (node.demand.dominant() > 0.0).then(|| Participant {
            task: node.demand.direction() * size,
            tasks: (node.demand.dominant() / size + 1e-6).floor(),
            state: ChildState {
                held: 0.0,
                part_of_minimum: None,
                is_overdue: false,
                weight: node.contended_share,
                static_share: node.static_share,
                drf_share: node.drf_share,
                projected_ledger: tenant.shares.usage.ahead(rates, quantum),
                position: tenant.shares.position(key),
            },
            minimum: node.divisible_demand().least,
            application_priority,
            creation_order: oldest.creation_order,
            queue_priority,
        })
    }
}

impl Chooser {
    /// Whether its epoch began less than `age` ago, and was chosen under the present settings.
    fn began_within(&self, age: Duration, now: Timestamp, flex: &Flex) -> bool {
        self.epoch.as_ref().is_some_and(|epoch| {
            let is_listed = || flex.candidates.iter().any(|candidate| candidate == epoch.active);
            epoch.terms.map_or_else(is_listed, |terms| terms == Terms::of(flex))
                && (epoch.since..epoch.since + age).contains(&now)
        })
    }

    /// Trains the active candidate's model on the epoch that has ended. An epoch whose length is
    /// not `usual` is ignored: it was cut short, or it ran on while nobody waited.
    fn learn(&mut self, spent: f64, now: Timestamp, usual: std::ops::Range<Duration>) {
        let Some(epoch) = &mut self.epoch else { return };
        let length = now.since(epoch.since);
        if let Some(features) = epoch.features.take()
            && usual.contains(&length)
        {
            let measured = (spent - epoch.spent) / length.as_secs_f64() / epoch.room;
            Arc::make_mut(&mut self.models)
                .entry(epoch.active.to_string())
                .or_default()
                .learn(&features, measured.min(1.0));
        }
    }
}
