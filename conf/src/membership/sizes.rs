//! Reads dynamic-resources.xml, which overrides the resources that NodeManagers report.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use spinnery_records::{NodeId, Resources};

use super::hosts::parse_node;
use super::{NODE_MEMORY, NODE_VCORES, OVERCOMMIT_TIMEOUT, SIZED_NODES};
use crate::keys::Key;
use crate::values::Positive;
use crate::{Reader, quoted};

const FILE: &str = "dynamic-resources.xml";
const PREFIX: &str = "yarn.resource.dynamic.";

/// The size that the administrator has set for each node in dynamic-resources.xml.
#[derive(Clone, Debug, Default)]
pub struct NodeSizes(pub BTreeMap<NodeId, NodeSize>);

/// The resources that an administrator has set for one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeSize {
    pub capacity: Resources,
    /// The time after which containers that no longer fit are killed. `None` lets them finish.
    pub overcommit_timeout: Option<Duration>,
}

impl NodeSize {
    /// Takes Hadoop's timeout in milliseconds, where a negative number means never.
    pub fn new(capacity: Resources, timeout_ms: i32) -> Self {
        let overcommit_timeout = u64::try_from(timeout_ms).ok().map(Duration::from_millis);
        NodeSize { capacity, overcommit_timeout }
    }
}

impl NodeSizes {
    /// Reads the sizes, which have only memory and vcores.
    pub fn read(reader: &mut Reader) -> Self {
        reader.add_file(FILE);
        let names = reader.get(&SIZED_NODES);
        let mut sizes = BTreeMap::new();
        for name in &names {
            let Some(node) = parse_node(name).filter(|node| node.port != 0) else {
                let remedy = "write host:port, as `yarn node -list` shows it";
                reader.error(SIZED_NODES.name, format!("{} is no node; {remedy}", quoted(name)));
                continue;
            };
            let mut amount = |key: &Key<Positive>| {
                let full_name = key.name_for(&[name]);
                let amount = reader.get_for(key, &[name]);
                if !reader.is_set(&full_name) {
                    let message = format!("{name} gets the default of {amount}; set {full_name}");
                    reader.warn(SIZED_NODES.name, message);
                }
                u64::from(amount)
            };
            let capacity = Resources::new(amount(&NODE_MEMORY), amount(&NODE_VCORES));
            let timeout_ms = reader.get_for(&OVERCOMMIT_TIMEOUT, &[name]);
            sizes.insert(node, NodeSize::new(capacity, timeout_ms));
        }
        let names: HashSet<&str> = names.iter().map(String::as_str).collect();
        for key in reader.names_under(PREFIX) {
            let node = key[PREFIX.len()..].rsplit_once('.').map(|(node, _)| node);
            if node.is_some_and(|node| !names.contains(node)) {
                reader.warn(&key, format!("is ignored; add its node to {}", SIZED_NODES.name));
            }
        }
        NodeSizes(sizes)
    }
}
