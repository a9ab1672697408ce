//! Random events in the lower tier, to be mixed into a [`World`]. They have a generator of their
//! own, so the world does the same with and without them.

use fastrand::Rng;
use spinnery_records::{
    ApplicationId, Ask, ContainerGrant, ExecutionType, Location, LowerTierSupport,
};

use super::world::{LABEL, NODES, USERS, World, random_size};
use crate::cluster::*;

/// The priorities of its asks, which are not those of the world's.
const PRIORITIES: std::ops::Range<i32> = 5..7;

/// A source of events that only the lower tier should notice.
pub struct LowerTierLoad {
    rng: Rng,
    /// Applications that the world does not know, and that are best-effort by their tag.
    tagged: Vec<ApplicationId>,
}

impl LowerTierLoad {
    /// Starts some best-effort applications, which ask for nothing yet.
    pub fn new(seed: u64, world: &mut World) -> Self {
        let mut rng = Rng::with_seed(!seed);
        let mut tagged = Vec::new();
        for _ in 0..3 {
            let leaf = rng.choice(world.leaves()).unwrap().clone();
            let user = rng.choice(USERS).unwrap();
            let tags = vec!["spinnery.tier=best-effort".to_owned()];
            tagged
                .extend(world.cluster.try_start(&leaf, user, |submission| submission.tags = tags));
        }
        LowerTierLoad { rng, tagged }
    }

    pub fn act(&mut self, world: &mut World) {
        let rng = &mut self.rng;
        let cluster = &mut world.cluster;
        let id = node(rng.usize(..NODES));
        // A node that has registered again has lost its support.
        if cluster
            .node_usage(&id)
            .is_some_and(|usage| usage.lower_tier_support == LowerTierSupport::None)
        {
            (0..NODES).for_each(|number| {
                cluster.set_lower_tier_support(&node(number), random_support(rng))
            });
        }
        let mut held = cluster.containers_on(&id);
        held.retain(|grant| !grant.class.is_guaranteed());
        match rng.u8(..100) {
            0..35 => self.ask(world),
            35..60 => cluster.set_node_slack(&id, size(rng.u64(..8), rng.u64(..8))),
            60..75 => {
                for grant in held.iter().rev().take(rng.usize(1..5)) {
                    cluster.count_eviction(grant.id);
                    cluster.release(grant.id);
                }
            }
            75..90 => {
                held.iter().filter(|_| rng.bool()).for_each(|grant| drop(cluster.release(grant.id)))
            }
            90..96 => _ = rng.choice(held).map(|grant| cluster.resize(grant.id, random_size(rng))),
            _ => cluster.set_lower_tier_support(&id, random_support(rng)),
        }
    }

    /// Promotes, demotes or recovers a container, which the guaranteed tier does notice.
    pub fn move_a_container(&mut self, world: &mut World) {
        let cluster = &mut world.cluster;
        let held = cluster.containers_on(&node(self.rng.usize(..NODES)));
        let Some(grant) = self.rng.choice(held) else { return };
        match self.rng.u8(..5) {
            0 | 1 => _ = cluster.promote(grant.id),
            2 | 3 => _ = cluster.demote(grant.id),
            _ if cluster.warned().contains(&grant.id) => {}
            _ => {
                cluster.release(grant.id);
                let size = cluster.recover_container(&grant);
                let expected = size.map(|resources| ContainerGrant { resources, ..grant.clone() });
                assert_eq!(cluster.container(grant.id), expected);
            }
        }
    }

    fn ask(&mut self, world: &mut World) {
        let rng = &mut self.rng;
        let (ids, execution_type) = match rng.bool() {
            true => (&self.tagged[..], ExecutionType::Guaranteed),
            false => (world.applications(), ExecutionType::Opportunistic),
        };
        let Some(&id) = rng.choice(ids) else { return };
        let mut total = Ask::anywhere(key(rng.i32(PRIORITIES)), random_size(rng), rng.u32(..30));
        total.execution_type = execution_type;
        let mut asks = Vec::new();
        if rng.u8(..4) == 0 {
            let location = Location::Host(node(rng.usize(..NODES)).host);
            asks.push(Ask { location, ..total.clone() });
            total.relax_locality = rng.bool();
        }
        total.partition = (rng.u8(..8) == 0).then(|| LABEL.into());
        asks.push(total);
        // A label may be refused, which must leave the state in order too.
        _ = world.cluster.set_asks(id, asks);
    }
}

fn random_support(rng: &mut Rng) -> LowerTierSupport {
    match rng.u8(..8) {
        0 => LowerTierSupport::None,
        1 => LowerTierSupport::OpportunisticOnly,
        _ => LowerTierSupport::Full,
    }
}
