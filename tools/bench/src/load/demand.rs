//! An ApplicationMaster's pending tasks, and the resource requests that report changes in them.

use anyhow::{Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use spinnery_protocol::{field, wire};
use spinnery_records::Resources;

use super::topology::{self, rack_of};
use super::workload::RequestStyle;

/// A row of Hadoop's table of resource requests.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Row {
    Anywhere,
    Rack(usize),
    Host(usize),
    /// Anywhere, under an allocation request id.
    Numbered(i64),
}

#[derive(Clone, Copy)]
enum Task {
    Anywhere,
    Near([usize; 3]),
    Numbered(i64),
}

/// The pending tasks of one application. Like Hadoop's `AMRMClient`, it keeps a count for each row
/// and sends the rows that changed.
pub struct Demand {
    style: RequestStyle,
    size: wire::Resource,
    nodes: usize,
    tasks: Vec<Task>,
    counts: FxHashMap<Row, i32>,
    changed: FxHashSet<Row>,
    last_request_id: i64,
    rng: fastrand::Rng,
}

impl Demand {
    pub fn new(style: RequestStyle, size: Resources, nodes: usize, seed: u64) -> Self {
        Demand {
            style,
            size: super::amounts(size),
            nodes,
            tasks: Vec::new(),
            counts: FxHashMap::default(),
            changed: FxHashSet::default(),
            last_request_id: 0,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn pending(&self) -> usize {
        self.tasks.len()
    }

    pub fn add_tasks(&mut self, count: usize) {
        for _ in 0..count {
            let task = match self.style {
                RequestStyle::Anywhere => Task::Anywhere,
                RequestStyle::NearData => Task::Near(topology::replicas(self.nodes, &mut self.rng)),
                RequestStyle::Numbered => {
                    self.last_request_id += 1;
                    Task::Numbered(self.last_request_id)
                }
            };
            self.tasks.push(task);
            self.count(task, 1);
        }
    }

    pub fn withdraw_all(&mut self) {
        while let Some(task) = self.tasks.pop() {
            self.count(task, -1);
        }
    }

    /// Assigns an allocated container to the task that it suits best. There may be none, since an
    /// allocation can cross a withdrawal.
    pub fn assign(&mut self, node: usize, request_id: i64) -> Result<()> {
        let position = match self.style {
            RequestStyle::Anywhere => self.tasks.len().checked_sub(1),
            RequestStyle::NearData => (self.task_with_data(|host| host == node))
                .or_else(|| self.task_with_data(|host| rack_of(host) == rack_of(node)))
                .or_else(|| self.task_with_data(|_| true)),
            RequestStyle::Numbered => {
                let was_asked = (1..=self.last_request_id).contains(&request_id);
                ensure!(was_asked, "a grant has request id {request_id}, which no ask had");
                self.tasks
                    .iter()
                    .position(|task| matches!(*task, Task::Numbered(id) if id == request_id))
            }
        };
        if let Some(position) = position {
            let task = self.tasks.remove(position);
            self.count(task, -1);
        }
        Ok(())
    }

    /// The asks for the next call.
    pub fn take_changes(&mut self) -> Vec<wire::ResourceRequest> {
        let ask = |row| {
            let (location, request_id) = match row {
                Row::Anywhere => ("*".to_owned(), 0),
                Row::Rack(rack) => (topology::rack_name(rack), 0),
                Row::Host(node) => (topology::host(node), 0),
                Row::Numbered(id) => ("*".to_owned(), id),
            };
            wire::ResourceRequest {
                priority: field(wire::Priority { priority: Some(0), ..Default::default() }),
                resource_name: Some(location),
                capability: field(self.size.clone()),
                num_containers: Some(self.counts.get(&row).copied().unwrap_or(0)),
                relax_locality: Some(true),
                allocation_request_id: Some(request_id),
                ..Default::default()
            }
        };
        self.changed.drain().map(ask).collect()
    }

    /// Marks every row as changed, since a ResourceManager that has taken over knows no requests.
    pub fn repeat_all(&mut self) {
        self.changed.extend(self.counts.keys());
    }

    fn task_with_data(&self, is_near: impl Fn(usize) -> bool) -> Option<usize> {
        let has_data =
            |task: &Task| matches!(*task, Task::Near(hosts) if hosts.into_iter().any(&is_near));
        self.tasks.iter().position(has_data)
    }

    fn count(&mut self, task: Task, change: i32) {
        let rows: &[Row] = match task {
            Task::Anywhere => &[Row::Anywhere],
            Task::Numbered(id) => &[Row::Numbered(id)],
            // The second and third replica share a rack.
            Task::Near([first, second, third]) => &[
                Row::Host(first),
                Row::Host(second),
                Row::Host(third),
                Row::Rack(rack_of(first)),
                Row::Rack(rack_of(second)),
                Row::Anywhere,
            ],
        };
        for &row in rows {
            let count = self.counts.entry(row).or_default();
            *count += change;
            if *count == 0 {
                self.counts.remove(&row);
            }
            self.changed.insert(row);
        }
    }
}
