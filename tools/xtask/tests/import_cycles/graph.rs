//! The graph of imports between a crate's top-level modules, and its cycles.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// Which top-level modules import which. Each import has one example, for the error message.
#[derive(Default)]
pub struct Graph {
    examples: BTreeMap<String, BTreeMap<String, String>>,
}

impl Graph {
    pub fn add(&mut self, importer: &str, imported: &str, example: String) {
        if importer != imported {
            let imports = self.examples.entry(importer.to_owned()).or_default();
            imports.entry(imported.to_owned()).or_insert(example);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.examples.is_empty()
    }

    /// The shortest cycle through each module that is in one. Each starts at its smallest name.
    pub fn cycles(&self) -> BTreeSet<Vec<&str>> {
        let mut cycles = BTreeSet::new();
        for mut cycle in self.examples.keys().filter_map(|module| self.shortest_cycle(module)) {
            let smallest = (0..cycle.len()).min_by_key(|&index| cycle[index]).unwrap_or(0);
            cycle.rotate_left(smallest);
            cycles.insert(cycle);
        }
        cycles
    }

    fn shortest_cycle<'a>(&'a self, start: &'a str) -> Option<Vec<&'a str>> {
        let mut reached = BTreeSet::new();
        let mut routes = VecDeque::from([vec![start]]);
        while let Some(route) = routes.pop_front() {
            for next in self.examples.get(*route.last()?).into_iter().flat_map(BTreeMap::keys) {
                if next == start {
                    return Some(route);
                }
                if reached.insert(next) {
                    routes.push_back([&route[..], &[next]].concat());
                }
            }
        }
        None
    }

    /// A line that names the cycle, and a line with an example of each of its imports.
    pub fn explain(&self, cycle: &[&str]) -> String {
        let closed = [cycle, &cycle[..1]].concat();
        let examples =
            closed.windows(2).map(|pair| format!("  {}\n", self.examples[pair[0]][pair[1]]));
        format!("{}\n{}", closed.join(" -> "), examples.collect::<String>())
    }
}
