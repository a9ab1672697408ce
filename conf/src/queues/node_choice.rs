//! The values of `spinnery.scheduler.node-choice`.

use crate::values::{Kind, trim};

/// Which node a container goes to, among those that have room and are equally close to the hosts
/// and racks that it names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NodeChoiceRule {
    /// The node with the most free room. It keeps the load even, but leaves no room for large
    /// containers, and strands one resource on nodes that have run out of another.
    Roomiest,
    /// The node on which the least is stranded. It fills some nodes while others are empty.
    Packed,
    /// `Roomiest` on an idle cluster and `Packed` on a full one. In between, it spreads containers
    /// over the nodes that would still have room for a container of the maximum allocation.
    #[default]
    Adaptive,
}

impl NodeChoiceRule {
    pub const ALL: [NodeChoiceRule; 3] = [Self::Roomiest, Self::Packed, Self::Adaptive];

    /// The rule's name in the configuration.
    pub fn name(self) -> &'static str {
        match self {
            Self::Roomiest => "roomiest",
            Self::Packed => "packed",
            Self::Adaptive => "adaptive",
        }
    }
}

impl Kind for NodeChoiceRule {
    type Value = NodeChoiceRule;
    const NAME: &str = "text";

    fn parse(text: &str) -> Result<NodeChoiceRule, String> {
        let named = Self::ALL.into_iter().find(|rule| rule.name().eq_ignore_ascii_case(trim(text)));
        named.ok_or_else(|| "adaptive, roomiest or packed".into())
    }
}
