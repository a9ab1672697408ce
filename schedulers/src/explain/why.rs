//! Finds what a request waits for, with the same checks that placement makes.

use spinnery_conf::queues::SchedulerKind;
use spinnery_records::{ApplicationId, Resources};

use super::keys::Setting;
use super::{Wait, WaitKind};
use crate::Scheduler;
use crate::books::{Account, AppKey, PartitionKey, Request, Stage};
use crate::limits::{Limit, UserLimitCause};

const NOT_ACTIVATED: &str = "Application is added to the scheduler and is not yet activated.";
const ACTIVATED: &str = "Application is Activated, waiting for resources to be assigned for AM.";

impl Scheduler {
    /// What the application's first waiting request waits for.
    pub fn why(&self, id: ApplicationId) -> Option<Wait> {
        self.waits(id).next()
    }

    /// What each of the application's requests waits for, in the order in which they are served.
    /// One that waits only for the next call of `schedule` is left out.
    pub fn waits(&self, id: ApplicationId) -> impl Iterator<Item = Wait> {
        self.application(id).into_iter().flat_map(move |app| {
            let application = &self.applications[app];
            let is_active = application.stage == Stage::Active;
            let requests = application.requests.values().filter(move |_| is_active);
            let of_requests = requests.filter_map(|&slot| self.request_wait(&self.requests[slot]));
            self.admission_wait(app).into_iter().chain(of_requests).map(move |mut wait| {
                if application.master.is_awaited || !is_active {
                    let state = if is_active && wait.kind != WaitKind::NoHealthyNode {
                        ACTIVATED
                    } else {
                        NOT_ACTIVATED
                    };
                    wait.hadoop = format!("{state} {}", wait.hadoop).trim_end().to_owned();
                }
                wait
            })
        })
    }

    fn admission_wait(&self, app: AppKey) -> Option<Wait> {
        let master = &self.applications[app].master;
        let limit = match self.applications[app].stage {
            Stage::NoAttempt | Stage::Active => return None,
            Stage::Held => self.check_running_limits(app),
            Stage::Runnable => match self.lack_of_nodes(master.partition, None) {
                Some(wait) => return Some(wait),
                None => self.check_master_limits(app),
            },
        };
        Some(self.describe_limit(app, master.partition, master.size, *limit.err()?))
    }

    fn request_wait(&self, request: &Request) -> Option<Wait> {
        let (app, lane) = (request.application, request.partition.own_lane());
        let application = &self.applications[app];
        let size = self.shapes.size(request.shape);
        if let Some(wait) = self
            .lack_of_nodes(request.partition, Some(request))
            .or_else(|| self.claim_wait(request))
        {
            return Some(wait);
        }
        let queue_limits = self.check_queue_maximums(application.queue, lane, size, Account::held);
        // A queue that may have the whole partition is held back by the partition.
        let whole = self
            .cluster
            .measure(request.partition)
            .counted(self.cluster.partitions[request.partition].capacity);
        let is_own = |limit: &Limit| !matches!(limit, Limit::QueueMaximum { limit, .. } if whole.fits_in(limit));
        let is_all_held = queue_limits.is_err();
        let user_limit = self.check_user_limit(application.user, lane).err();
        if let Some(limit) = queue_limits.err().filter(|limit| is_own(limit)).or(user_limit) {
            return Some(self.describe_limit(app, request.partition, request.size, *limit));
        }
        self.room_wait(request, is_all_held)
    }

    fn lack_of_nodes(&self, key: PartitionKey, request: Option<&Request>) -> Option<Wait> {
        let partition = &self.cluster.partitions[key];
        if self.cluster.nodes.len() == 0 {
            let why = "The cluster has no healthy node: none has registered, or all are unhealthy or lost.";
            let wait = Wait::new(WaitKind::NoHealthyNode, why.to_owned());
            return Some(wait.with_hadoop("Skipping AM assignment as cluster resource is empty."));
        }
        if partition.node_sizes.is_empty() {
            let why = match &*partition.label {
                "" => "Every healthy node has a label, and the request names none.".to_owned(),
                label => format!("No healthy node has the label {label}."),
            };
            return Some(Wait::new(WaitKind::NoNodeWithLabel, why));
        }
        let request = request?;
        let size = self.shapes.size(request.shape);
        if partition.has_node_as_large_as(size) {
            return None;
        }
        let largest = *partition.node_sizes.last_key_value()?.0;
        let lacking = self.types.iter().enumerate().find(|&(kind, _)| size[kind] > largest[kind]);
        let key = match lacking? {
            (Resources::MEMORY, _) => "yarn.nodemanager.resource.memory-mb".to_owned(),
            (Resources::VCORES, _) => "yarn.nodemanager.resource.cpu-vcores".to_owned(),
            (_, (name, _)) => format!("yarn.nodemanager.resource-type.{name}"),
        };
        let why = format!(
            "No node{} is large enough for {}; the one with the most memory has {}.",
            self.in_partition(request.partition),
            self.types.show(request.size),
            self.types.show(largest),
        );
        Some(Wait::new(WaitKind::NoNodeLargeEnough, why).with_key(key))
    }

    fn claim_wait(&self, request: &Request) -> Option<Wait> {
        let claims = request.claims.iter().map(|&claim| &self.claims[claim]);
        let claim = claims.min_by_key(|claim| !claim.evicts)?;
        let node = &self.cluster.nodes[claim.node];
        let (id, size, free) =
            (&node.id, self.types.show(request.size), self.types.show(node.free()));
        Some(if claim.evicts {
            Wait::new(
                WaitKind::Preempting,
                format!("Containers on {id} are being preempted to make room for {size}."),
            )
        } else {
            let why = format!(
                "No node has {size} free, so {id} is reserved until it has; it has {free} free now."
            );
            Wait::new(WaitKind::Reserved, why)
        })
    }

    /// Why a request that no limit of its own stops has no node.
    fn room_wait(&self, request: &Request, is_all_held: bool) -> Option<Wait> {
        let (key, size) = (request.partition, *self.shapes.size(request.shape));
        let (partition, shown) = (&self.cluster.partitions[key], self.types.show(request.size));
        let leaf = self.applications[request.application].queue;
        let root = self.queues[self.queues.root].accounts.at(key);
        let has_room = partition.supply.nodes_with_room(size).next().is_some();
        let mut claimed = partition.claims.values().flat_map(|claims| claims.values());
        let is_roomy =
            |&claim: &_| size.fits_in(&self.cluster.nodes[self.claims[claim].node].free());
        let stalled = self
            .queues
            .upward(leaf)
            .find(|(_, queue)| queue.lanes.get(key.own_lane()).is_some_and(|lane| lane.blocked));

        if if has_room { is_all_held || stalled.is_some() } else { claimed.any(is_roomy) } {
            let why = format!(
                "There is room for {shown}, but what {} has left is reserved for larger requests that are ahead in line.",
                stalled
                    .map_or("the cluster".to_owned(), |(_, queue)| format!("queue {}", queue.path)),
            );
            return Some(Wait::new(WaitKind::BehindReservation, why));
        }
        if !has_room {
            let queue = &self.queues[leaf];
            let why = format!(
                "No node{} has {shown} free: {} of {} is in use. Queue {} uses {} and its share is {}.",
                self.in_partition(key),
                self.types.show(root.used),
                self.types.show(partition.capacity),
                queue.path,
                self.types.show(queue.accounts.at(key).used),
                self.types.show(queue.limits.at(key).guarantee),
            );
            let wait = Wait::new(WaitKind::NoRoom, why);
            let has_shares = self.plan.kind != SchedulerKind::Fifo;
            return Some(if has_shares {
                wait.with_key(self.key(leaf, Setting::Capacity(key)))
            } else {
                wait
            });
        }
        if self.node_to_take(request, key).is_some() {
            return None;
        }
        Some(match self.reach(request).1 {
            Some(at) => {
                let why = format!(
                    "The hosts that the request names have no room for {shown}. It takes a node farther away in {} ms.",
                    at.since(self.now).as_millis()
                );
                Wait::new(WaitKind::LocalityDelay, why).with_key(self.locality_key())
            }
            None => {
                let cause = if request.places.anywhere {
                    "is on the application's blacklist"
                } else {
                    "is blacklisted, or outside the hosts and racks that the request insists on"
                };
                Wait::new(
                    WaitKind::NoAcceptableNode,
                    format!("Every node with room for {shown} {cause}."),
                )
            }
        })
    }

    fn describe_limit(
        &self,
        app: AppKey,
        partition: PartitionKey,
        size: Resources,
        limit: Limit,
    ) -> Wait {
        let application = &self.applications[app];
        let (leaf, user) = (application.queue, &self.users[application.user].name);
        let (path, within) = (&self.queues[leaf].path, self.in_partition(partition));
        let is_fair = self.plan.kind == SchedulerKind::Fair;
        let size = self.types.show(size);
        let show = |resources| self.types.show(resources);
        let show_limit = |limit: Resources| {
            let measure = self.cluster.measure(partition);
            show(measure.reported(
                limit.zip_with(measure.total, |own, all| if own == u64::MAX { all } else { own }),
            ))
        };
        match limit {
            Limit::RunningInQueue { queue, limit } => {
                let path = &self.queues[queue].path;
                Wait::new(
                    WaitKind::QueueRunningLimit,
                    format!("Queue {path} may run {limit} applications at once."),
                )
                .with_hadoop(format!(
                    "The queue \"{path}\" has reached the maximum limit of runnable applications."
                ))
                .with_key(self.key(queue, Setting::MaximumRunning))
            }
            Limit::RunningOfUser { limit } => Wait::new(
                WaitKind::UserRunningLimit,
                format!("User {user} may run {limit} applications at once."),
            )
            .with_hadoop(format!(
                "The user \"{user}\" has reached the maximum limit of runnable applications."
            ))
            .with_key(self.running_per_user_key(user)),
            Limit::MastersInQueue { held, limit } => {
                let (held, limit) = (show(held), show_limit(limit));
                let why = format!(
                    "The masters of queue {path}{within} hold {held} and may hold {limit}; this one needs {size}."
                );
                let hadoop = match is_fair {
                    true => {
                        format!("(Resource request: {size} exceeds maximum AM resource allowed).")
                    }
                    false => "Queue's AM resource limit exceeded.".to_owned(),
                };
                Wait::new(WaitKind::QueueMasterLimit, why)
                    .with_hadoop(hadoop)
                    .with_key(self.key(leaf, Setting::MasterFraction(partition)))
            }
            Limit::MastersOfUser { held, limit } => {
                let (held, limit) = (show(held), show_limit(limit));
                let why = format!(
                    "The masters of user {user} in queue {path}{within} hold {held} and may hold {limit}, which grows \
                     with user-limit-factor too; this one needs {size}."
                );
                Wait::new(WaitKind::UserMasterLimit, why)
                    .with_hadoop("User's AM resource limit exceeded.")
                    .with_key(self.key(leaf, Setting::MasterFraction(partition)))
            }
            Limit::QueueMaximum { queue, held, limit } => {
                let (path, held, limit) = (&self.queues[queue].path, show(held), show_limit(limit));
                let why = format!(
                    "Queue {path}{within} holds {held} and may hold {limit}; the next container needs {size}."
                );
                let hadoop = match is_fair {
                    true => format!(
                        "(Resource request: {size} exceeds current queue or its parents maximum resource allowed)."
                    ),
                    false => String::new(),
                };
                Wait::new(WaitKind::QueueMaximum, why)
                    .with_hadoop(hadoop)
                    .with_key(self.key(queue, Setting::Maximum(partition)))
            }
            Limit::User { held, limit, cause } => {
                let (cause, setting) = match cause {
                    UserLimitCause::Factor => {
                        ("the queue's capacity times its factor", Setting::UserLimitFactor)
                    }
                    UserLimitCause::Maximum => ("the queue's maximum", Setting::Maximum(partition)),
                    UserLimitCause::Sharing => {
                        ("a part of a queue that others want too", Setting::MinimumUserLimit)
                    }
                };
                let (held, limit) = (show(held), show_limit(limit));
                let why = format!(
                    "User {user} holds {held} in queue {path}{within}, above the limit of {limit}, which is {cause}."
                );
                Wait::new(WaitKind::UserLimit, why)
                    .with_hadoop("User capacity has reached its maximum limit.")
                    .with_key(self.key(leaf, setting))
            }
        }
    }

    fn in_partition(&self, partition: PartitionKey) -> String {
        match &*self.cluster.partitions[partition].label {
            "" => String::new(),
            label => format!(" in partition {label}"),
        }
    }
}
