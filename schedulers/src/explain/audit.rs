//! Recomputes from scratch what the scheduler keeps up to date step by step.

use std::fmt::{Debug, Display};

use spinnery_records::Resources;

use crate::admission::Admission;
use crate::collections::Table;
use crate::index::{OrderedIndex, Snapshot};
use crate::state::{
    Account, ActionSet, AdmissionState, AppKey, ApplicationCounts, AskingUsersUsage, Child,
    MetricsState, NodeScope, PartitionKey, Queue, QueueKey, State, User, UserKey,
};

type Audit = Result<(), String>;

struct Auditor<'a> {
    state: &'a State,
    snapshot: Snapshot<'a>,
}

pub(crate) fn audit(snapshot: Snapshot, admission: &Admission) -> Audit {
    let state = snapshot.state;
    let auditor = Auditor { state, snapshot };
    auditor.audit_nodes()?;
    state.applications.keys().into_iter().try_for_each(|app| auditor.audit_application(app))?;
    state.users.keys().into_iter().try_for_each(|user| auditor.audit_user(user))?;
    state.queues.all().into_iter().try_for_each(|queue| auditor.audit_queue(queue))?;
    let running = state.queues[state.queues.root].running;
    agree("all users", "running applications", admission.running(), running)
}

impl Auditor<'_> {
    fn audit_nodes(&self) -> Audit {
        let nodes = || self.state.cluster.nodes.iter();
        for (key, node) in nodes() {
            let own = node
                .container_keys()
                .map(|key| &self.state.containers[key])
                .filter(|c| c.node == key);
            let mut total = Account::default();
            own.for_each(|container| total += &Account::container(container));
            agree(&node.id, "use", (node.used, node.am_used), (total.used, total.am_used))?;
            let own = node
                .reservations
                .iter()
                .filter(|&&reservation| self.state.reservations[reservation].node == key);
            agree(&node.id, "reservations", node.reservations.len(), own.count())?;
        }
        agree(
            "all nodes",
            "containers",
            nodes().map(|(_, node)| node.containers.len()).sum(),
            self.state.containers.len(),
        )?;
        agree(
            "all nodes",
            "reservations",
            nodes().map(|(_, node)| node.reservations.len()).sum(),
            self.state.reservations.len(),
        )?;
        for (key, partition) in self.state.cluster.partitions.iter() {
            let name = format!("partition {:?}", partition.label);
            let own = || nodes().filter(|(_, node)| node.partition == key);
            agree(
                &name,
                "capacity",
                partition.capacity,
                own().map(|(_, node)| node.capacity).sum(),
            )?;
            agree(&name, "node count", partition.node_count, own().count())?;
            let reserved = own().filter(|(_, node)| !node.is_open());
            agree(&name, "reserved nodes", partition.reserved_nodes, reserved.count())?;
            let mut indexed: Vec<_> =
                partition.available_nodes.nodes_with_room(Resources::ZERO).collect();
            indexed.sort_unstable();
            agree(
                &name,
                "supply",
                indexed,
                own()
                    .filter(|(_, node)| self.state.cluster.is_available(node))
                    .map(|(key, _)| key)
                    .collect(),
            )?;
        }
        Ok(())
    }

    fn audit_application(&self, app: AppKey) -> Audit {
        let application = &self.state.applications[app];
        let id = application.id;
        let mut accounts = Table::<PartitionKey, Account>::default();
        for container in application.containers.values().map(|&key| &self.state.containers[key]) {
            *accounts.at_mut(self.state.cluster.nodes[container.node].partition) +=
                &Account::container(container);
        }
        let requests =
            || application.requests.values().map(|&slot| (slot, &self.state.requests[slot]));
        for (_, request) in requests() {
            let reserved = request.reservations.len() as u64;
            agree(
                id,
                "reservations within the count",
                reserved.min(request.count.into()),
                reserved,
            )?;
            *accounts.at_mut(request.partition) += &Account::pending(request.size, request.count);
            for _ in 0..reserved {
                *accounts.at_mut(request.partition) += &Account::reserved(request.size);
            }
        }
        self.agree_by_partition(id, "account", &application.accounts, |key| accounts.at(key))?;
        agree(id, "total", application.total, accounts.values().sum())?;
        agree(
            id,
            "reservations",
            application.reservations,
            requests().map(|(_, request)| request.reservations.len()).sum(),
        )?;
        agree(
            id,
            "named places",
            application.named_locations,
            requests().map(|(_, request)| request.locations.len()).sum(),
        )?;
        for scope in self.scopes().filter(|_| self.state.stale().is_empty()) {
            let in_scope = requests().filter(|(_, request)| {
                self.state.cluster.partitions.scopes_of(request.partition).any(|l| l == scope)
            });
            let locations = in_scope.map(|(slot, request)| {
                (
                    slot,
                    Some((request.scheduler_key, self.snapshot.wanted_by_request(request, scope))),
                )
            });
            agree_index(id, self.snapshot.index.requests_of(app, scope), locations)?;
        }
        Ok(())
    }

    fn audit_user(&self, key: UserKey) -> Audit {
        let user = &self.state.users[key];
        let name = format!("user {} in {}", user.name, self.state.queues[user.queue].path);
        let applications = || user.applications.iter().map(|&app| &self.state.applications[app]);
        let at = |admission_state| {
            applications().filter(move |application| application.admission_state == admission_state)
        };
        self.agree_by_partition(&name, "account", &user.accounts, |key| {
            applications().filter_map(|application| application.accounts.get(key)).sum()
        })?;
        self.agree_by_partition(&name, "ApplicationMasters", &user.ams, |key| {
            at(AdmissionState::Active)
                .filter(|app| app.am.partition == key)
                .map(|app| app.am.size)
                .sum()
        })?;
        let counts = [
            at(AdmissionState::Runnable).count(),
            at(AdmissionState::Active).count(),
            applications().filter(|app| app.is_asking()).count(),
        ];
        agree(
            &name,
            "counts",
            [user.runnable, user.active, user.asking].map(|count| count as usize),
            counts,
        )?;
        for scope in self.scopes().filter(|_| self.ranks_are_current()) {
            let position = |&app: &AppKey| (app, self.snapshot.application_position(app, scope));
            agree_index(
                &name,
                self.snapshot.index.applications_of(key, scope),
                user.applications.iter().map(position),
            )?;
        }
        Ok(())
    }

    fn audit_queue(&self, key: QueueKey) -> Audit {
        let queue = &self.state.queues[key];
        let path = &queue.path;
        let leaf = &queue.leaf;
        let children = || queue.children.iter().map(|&child| &self.state.queues[child]);
        let users = || leaf.users.values().map(|&user| &self.state.users[user]);
        let asking = || users().filter(|user| user.asking > 0);
        self.agree_by_partition(path, "account", &queue.accounts, |key| {
            let accounts =
                children().map(|child| &child.accounts).chain(users().map(|user| &user.accounts));
            accounts.filter_map(|accounts| accounts.get(key)).sum()
        })?;
        self.agree_by_partition(path, "ApplicationMasters", &leaf.ams, |key| {
            users().map(|user| user.ams.at(key)).sum()
        })?;
        self.agree_by_partition(path, "asking users' use", &leaf.asking_users_usage, |key| {
            let accounts = asking().map(|user| user.accounts.at(key));
            AskingUsersUsage::of(accounts, leaf.asking_users_usage.at(key).basis())
        })?;
        agree(
            path,
            "asking users' weight",
            leaf.asking_weight,
            asking().map(User::fixed_weight).sum(),
        )?;
        let competitors = users().filter(|user| user.competes_for_ams());
        agree(path, "competitors", leaf.competitors as usize, competitors.count())?;
        let lends = |&(key, _): &(PartitionKey, _)| {
            self.state.cluster.partitions.contains(key)
                && self.state.cluster.partitions[key].is_shared
        };
        let lent = queue.accounts.iter().filter(lends).map(|(_, account)| account);
        agree(path, "pooled account", queue.accounts.at(PartitionKey::POOL), lent.sum())?;
        let total = |of_child: fn(&Queue) -> u32, of_user: fn(&User) -> u32| {
            children().map(of_child).chain(users().map(of_user)).sum()
        };
        agree(
            path,
            "applications",
            queue.applications,
            total(|child| child.applications, |user| user.applications.len() as u32),
        )?;
        let mut tally = ApplicationCounts::default();
        for app in self
            .state
            .queues
            .downward(key)
            .into_iter()
            .flat_map(|it| self.state.applications_of(it))
        {
            tally.shift(MetricsState::Uncounted, self.state.applications[app].metrics_state);
        }
        let counted = queue.counts.applications;
        agree(path, "phases", (counted.pending, counted.running), (tally.pending, tally.running))?;
        agree(
            path,
            "running applications",
            queue.running,
            total(|child| child.running, |user| user.runnable + user.active),
        )?;

        for scope in self.scopes().filter(|_| self.ranks_are_current()) {
            let children = queue.children.iter().map(|&child| {
                (Child::Queue(child), self.snapshot.queue_position(child, queue, scope))
            });
            let users = leaf
                .users
                .values()
                .map(|&user| (Child::User(user), self.snapshot.user_position(user, scope)));
            agree_index(path, self.snapshot.index.children_of(key, scope), children.chain(users))?;
        }
        Ok(())
    }

    /// Ranks follow a change only at the next call of `schedule`.
    fn ranks_are_current(&self) -> bool {
        self.state.stale().is_empty()
            && self.state.pending_work.are_limits_current()
            && !self.snapshot.policies.is_reviewing()
    }

    fn scopes(&self) -> impl Iterator<Item = NodeScope> {
        self.state
            .cluster
            .partitions
            .iter()
            .map(|(key, _)| key.own_scope())
            .chain([NodeScope::BORROWING])
    }

    fn agree_by_partition<T: Copy + Debug + Default + PartialEq>(
        &self,
        owner: impl Display,
        what: &str,
        kept: &Table<PartitionKey, T>,
        recompute: impl Fn(PartitionKey) -> T,
    ) -> Audit {
        self.state
            .cluster
            .partitions
            .iter()
            .try_for_each(|(key, _)| agree(&owner, what, kept.at(key), recompute(key)))
    }
}

fn agree_index<K: Copy + Debug + Ord, M: Copy + Debug + PartialEq + std::hash::Hash>(
    owner: impl Display,
    ordered_index: Option<&OrderedIndex<K, M>>,
    locations: impl Iterator<Item = (M, Option<(K, ActionSet)>)>,
) -> Audit {
    let entries = ordered_index.into_iter().flat_map(OrderedIndex::entries);
    let kept: Vec<_> =
        entries.map(|entry| (entry.key, entry.member, entry.wanted.clone())).collect();
    let placed = locations
        .filter_map(|(member, position)| position.map(|(key, wanted)| (key, member, wanted)));
    let mut recomputed: Vec<_> = placed.filter(|(.., wanted)| !wanted.is_empty()).collect();
    recomputed.sort_by_key(|&(key, ..)| key);
    agree(owner, "ordered index", kept, recomputed)
}

fn agree<T: Debug + PartialEq>(owner: impl Display, what: &str, kept: T, recomputed: T) -> Audit {
    if kept == recomputed {
        return Ok(());
    }
    Err(format!(
        "the records give {kept:?} for the {what} of {owner}, but a recount gives {recomputed:?}"
    ))
}
