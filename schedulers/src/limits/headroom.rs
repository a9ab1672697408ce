//! What a master is told that it could still get, by which MapReduce decides to stop reducers.

use spinnery_conf::queues::SchedulerKind;
use spinnery_records::{ApplicationId, Resources};

use crate::books::{Account, Application, PartitionKey, State, User};
use crate::measure::round_down;

impl State {
    /// How much more the application could be given now, as its master is told.
    pub(crate) fn headroom(&self, id: ApplicationId) -> Resources {
        let Some(app) = self.application(id) else { return Resources::ZERO };
        let application = &self.applications[app];
        match self.plan.kind {
            SchedulerKind::Fifo => self.free_in(PartitionKey::DEFAULT),
            SchedulerKind::Fair => self.fair_headroom(application),
            SchedulerKind::Capacity => {
                // As in Hadoop, these are the partitions that it has asked for, and not those that lend.
                let own = application.master.partition;
                let asked = application.asked_partitions.iter().copied();
                let others =
                    asked.filter(|&key| key != own && self.cluster.partitions.contains(key));
                let is_in_use =
                    |&key: &PartitionKey| application.accounts.at(key) != Account::default();
                let partitions = others.filter(is_in_use).chain([own]);
                partitions.map(|key| self.capacity_headroom(application, key)).sum()
            }
        }
    }

    fn capacity_headroom(&self, application: &Application, partition: PartitionKey) -> Resources {
        let (queue, user) = (&self.queues[application.queue], &self.users[application.user]);
        let of_queue =
            self.reachable(application.queue, partition) - queue.accounts.at(partition).held();
        let of_user = self
            .limit_of(user, partition)
            .map_or(of_queue, |limit| limit - user.accounts.at(partition).held());
        let measure = self.cluster.measure(partition);
        let headroom = round_down(of_queue.each_min(of_user), self.plan.allocation.minimum);
        measure.smaller(self.free_in(partition), measure.reported(headroom))
    }

    fn fair_headroom(&self, application: &Application) -> Resources {
        let (queue, partition) = (&self.queues[application.queue], PartitionKey::DEFAULT);
        let (limits, used) = (queue.limits.at(partition), queue.accounts.at(partition).used);
        let hosts = application.blacklist.iter().filter(|place| !place.starts_with('/'));
        let shunned = hosts
            .flat_map(|host| self.cluster.nodes_at(host))
            .map(|node| self.cluster.nodes[node].free());
        let available = (self.free_in(partition) - shunned.sum()).each_min(limits.maximum - used);
        // A resource that the queue's ordering does not share out is bound by no share.
        let shared = self.fair_measure(queue).counted(Resources::UNLIMITED);
        available.each_min((limits.guarantee - used).each_max(Resources::UNLIMITED - shared))
    }

    pub(crate) fn limit_of(&self, user: &User, partition: PartitionKey) -> Option<Resources> {
        let limit = self.user_limit(&self.queues[user.queue], partition.own_lane())?;
        Some(self.weighted(&limit, user))
    }
}
