//! The rules of `spinnery.scheduler.node-choice`, which choose among equally close nodes.
//!
//! Packing keeps whole nodes free for large containers, but it also puts one job's containers
//! together, where they compete for disks and the network while other nodes idle. So the adaptive
//! rule packs as late as it can. It leaves an idle partition to the roomiest node. In a busier one
//! it spreads for as long as a node stays able to take the largest container allowed, and only then
//! packs.
//!
//! Where only memory is counted, a packed node can be given far more vcores than it has. Many such
//! sites allow a whole node and run only small containers. So there it keeps room only for the
//! largest container that has lately been asked for.
//!
//! The guaranteed tier does not see the lower one, so it is the lower tier that keeps out of the way.
//! It takes equal nodes from the other end, and while a partition is mostly empty it never packs
//! onto the nodes that guaranteed containers are filling.

use spinnery_conf::queues::{Calculator, NodeChoiceRule};
use spinnery_records::Resources;

use super::NodeChoice;
use super::cheapest::CheapestNode;
use super::cost::{Cost, Goal};
use super::demand::Demand;
use super::locality::node_choice;
use crate::calculator::only_counted_types;
use crate::state::{
    Application, NodeKey, PartitionKey, Request, RequestedLocations, RoomKind, Shape, State,
};

/// A partition is idle, to an application, while the others use less than this share of it. What is
/// spread until then must still leave room for containers of most of a node.
const IDLE_SHARE: f64 = 0.2;
/// A partition is mostly empty while both tiers together use less than this share of it.
const MOSTLY_EMPTY_SHARE: f64 = 0.5;

/// The node that the configured rule prefers for a request's next container. `found` is the result
/// of a [search](super::search), and the answer is as close as that.
pub(crate) fn preferred_node(
    state: &State,
    request: &Request,
    partition: PartitionKey,
    found: NodeKey,
) -> NodeKey {
    if !request.scheduler_key.is_for_new_containers() {
        return found;
    }
    let application = &state.applications[request.application];
    let goals: &[Goal] = match state.plan.node_choice {
        NodeChoiceRule::Roomiest => return found,
        NodeChoiceRule::Packed => packing_goals(state, partition),
        NodeChoiceRule::Adaptive if is_idle_to(state, application, partition) => return found,
        NodeChoiceRule::Adaptive if can_keep_apart(state, partition) => return found,
        NodeChoiceRule::Adaptive => &[Goal::Spread, Goal::Pack],
    };
    cheapest(state, &node_choice(state, request, partition, RoomKind::Free), goals, found)
}

/// The node that a policy which packs is offered for a shape. Such a policy goes on to choose the
/// request that suits the node, and has the most to choose from on the roomiest. So only a site
/// that asks for `packed` gets another.
pub(crate) fn node_to_offer(
    state: &State,
    shape: Shape,
    partition: PartitionKey,
) -> Option<NodeKey> {
    let filter = state.shapes.filter(shape);
    let available_nodes = &state.cluster.partitions[partition].available_nodes;
    let roomiest = available_nodes.nodes_with_room(filter.size).next()?;
    if state.plan.node_choice != NodeChoiceRule::Packed {
        return Some(roomiest);
    }
    let locations = &RequestedLocations::unnamed(true);
    let room = RoomKind::Free;
    let choice = NodeChoice { cluster: &state.cluster, partition, filter, locations, room };
    Some(cheapest(state, &choice, packing_goals(state, partition), roomiest))
}

/// The goals of the rule `packed`.
fn packing_goals(state: &State, partition: PartitionKey) -> &'static [Goal] {
    if !partition.tier().is_lower() {
        &[Goal::Pack]
    } else if can_keep_apart(state, partition) {
        &[Goal::PackApart]
    } else {
        &[Goal::PackApart, Goal::Pack]
    }
}

/// Whether this is the lower tier of a mostly empty partition. There a tight fit gains little, and
/// risks an eviction that a roomy node would avoid.
fn can_keep_apart(state: &State, partition: PartitionKey) -> bool {
    if !partition.tier().is_lower() {
        return false;
    }
    let accounts = &state.queues[state.queues.root].accounts;
    let used = accounts.at(partition).used + accounts.at(partition.guaranteed()).used;
    state.cluster.calculator(partition.guaranteed()).share(used) < MOSTLY_EMPTY_SHARE
}

/// The cheapest node that is as close as `found`, for the first of `goals` that any node serves.
fn cheapest(state: &State, choice: &NodeChoice, goals: &[Goal], found: NodeKey) -> NodeKey {
    let Some(locality) = choice.locations.locality(&state.cluster.nodes[found]) else {
        return found;
    };
    let size = choice.filter.size;
    let account = state.queues[state.queues.root].accounts.at(choice.partition);
    let demand = Demand::new(&account, &state.cluster.calculator(choice.partition));
    let minimum = only_counted_types(state.plan.calculator, state.plan.allocation.minimum);
    let cheapest_for = |&goal: &Goal| {
        let cost = Cost::new(goal, size, &demand);
        let needed = size + kept_free(state, choice.partition, goal);
        CheapestNode::new(choice, cost, needed, locality, minimum).find(found)
    };
    goals.iter().find_map(cheapest_for).unwrap_or(found)
}

/// The room that a node must have left after it has taken a container. It has no custom types, as
/// not every node has those.
fn kept_free(state: &State, partition: PartitionKey, goal: Goal) -> Resources {
    if goal != Goal::Spread {
        return Resources::ZERO;
    }
    let maximum = only_counted_types(state.plan.calculator, state.maximum_allocation());
    let asked = state.cluster.partitions[partition].largest_ask.at(state.now);
    let largest = match state.plan.calculator {
        Calculator::Dominant => maximum,
        Calculator::MemoryOnly => maximum.each_min(asked),
    };
    Resources::new(largest.memory_mb(), largest.vcores())
}

/// Whether the other applications use little of a partition. An application's own containers do not
/// count, so that a job which runs alone is spread evenly however large it is. Those in
/// borrowed room do, as an application has no account for the pool.
fn is_idle_to(state: &State, application: &Application, partition: PartitionKey) -> bool {
    let own = application.accounts.at(partition).used;
    let all = state.queues[state.queues.root].accounts.at(partition).used;
    state.cluster.calculator(partition).share(all - own) < IDLE_SHARE
}
