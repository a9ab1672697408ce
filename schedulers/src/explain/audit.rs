//! Recomputes from scratch what the scheduler keeps up to date step by step.

use std::fmt::{Debug, Display};

use spinnery_records::Resources;

use crate::admission::Admission;
use crate::collections::Table;
use crate::index::{OrderedIndex, Snapshot};
use crate::state::{
    Account, AppKey, ApplicationCounts, AskingUse, Child, Lane, PartitionKey, Phase, Queue,
    QueueKey, Stage, State, User, UserKey, Wants,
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
            let mut indexed: Vec<_> = partition.supply.nodes_with_room(Resources::ZERO).collect();
            indexed.sort_unstable();
            agree(
                &name,
                "supply",
                indexed,
                own()
                    .filter(|(_, node)| self.state.cluster.is_in_supply(node))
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
            application.named_places,
            requests().map(|(_, request)| request.places.len()).sum(),
        )?;
        for lane in self.lanes().filter(|_| self.state.stale().is_empty()) {
            let in_lane = requests().filter(|(_, request)| {
                self.state.cluster.partitions.lanes_of(request.partition).any(|l| l == lane)
            });
            let places = in_lane.map(|(slot, request)| {
                (slot, Some((request.purpose, self.snapshot.request_wants(request, lane))))
            });
            agree_index(id, self.snapshot.index.requests_of(app, lane), places)?;
        }
        Ok(())
    }

    fn audit_user(&self, key: UserKey) -> Audit {
        let user = &self.state.users[key];
        let name = format!("user {} in {}", user.name, self.state.queues[user.queue].path);
        let applications = || user.applications.iter().map(|&app| &self.state.applications[app]);
        let at = |stage| applications().filter(move |application| application.stage == stage);
        self.agree_by_partition(&name, "account", &user.accounts, |key| {
            applications().filter_map(|application| application.accounts.get(key)).sum()
        })?;
        self.agree_by_partition(&name, "ApplicationMasters", &user.ams, |key| {
            at(Stage::Active).filter(|app| app.am.partition == key).map(|app| app.am.size).sum()
        })?;
        let counts = [
            at(Stage::Runnable).count(),
            at(Stage::Active).count(),
            applications().filter(|app| app.is_asking()).count(),
        ];
        agree(
            &name,
            "counts",
            [user.runnable, user.active, user.asking].map(|count| count as usize),
            counts,
        )?;
        for lane in self.lanes().filter(|_| self.ranks_are_current()) {
            let place = |&app: &AppKey| (app, self.snapshot.application_place(app, lane));
            agree_index(
                &name,
                self.snapshot.index.applications_of(key, lane),
                user.applications.iter().map(place),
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
        self.agree_by_partition(path, "asking users' use", &leaf.asking_use, |key| {
            let accounts = asking().map(|user| user.accounts.at(key));
            AskingUse::of(accounts, leaf.asking_use.at(key).basis())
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
            tally.shift(Phase::Over, self.state.applications[app].phase);
        }
        let counted = queue.counts.applications;
        agree(path, "phases", (counted.pending, counted.running), (tally.pending, tally.running))?;
        agree(
            path,
            "running applications",
            queue.running,
            total(|child| child.running, |user| user.runnable + user.active),
        )?;

        for lane in self.lanes().filter(|_| self.ranks_are_current()) {
            let children = queue
                .children
                .iter()
                .map(|&child| (Child::Queue(child), self.snapshot.queue_place(child, queue, lane)));
            let users = leaf
                .users
                .values()
                .map(|&user| (Child::User(user), self.snapshot.user_place(user, lane)));
            agree_index(path, self.snapshot.index.children_of(key, lane), children.chain(users))?;
        }
        Ok(())
    }

    /// Ranks follow a change only at the next call of `schedule`.
    fn ranks_are_current(&self) -> bool {
        self.state.stale().is_empty()
            && self.state.agenda.are_limits_current()
            && !self.snapshot.policies.is_reviewing()
    }

    fn lanes(&self) -> impl Iterator<Item = Lane> {
        self.state.cluster.partitions.iter().map(|(key, _)| key.own_lane()).chain([Lane::BORROWING])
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
    places: impl Iterator<Item = (M, Option<(K, Wants)>)>,
) -> Audit {
    let entries = ordered_index.into_iter().flat_map(OrderedIndex::entries);
    let kept: Vec<_> =
        entries.map(|entry| (entry.key, entry.member, entry.wants.clone())).collect();
    let placed =
        places.filter_map(|(member, place)| place.map(|(key, wants)| (key, member, wants)));
    let mut recomputed: Vec<_> = placed.filter(|(.., wants)| !wants.is_empty()).collect();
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
