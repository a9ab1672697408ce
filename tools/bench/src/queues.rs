//! The benchmark's queue tree, and its configuration for either scheduler.

use std::fmt::Write;

const PARENTS: usize = 10;
const MAX_LEAVES_PER_PARENT: usize = 20;
const NODES_PER_LEAF: usize = 25;
/// A leaf beside the parents that the steady load leaves empty.
pub const INTERACTIVE: &str = "root.interactive";
const FAIR_SHARE_PREEMPTION_TIMEOUT_S: u32 = 15;

/// Configuration keys with their values.
pub type Keys = Vec<(String, String)>;

pub fn keys<const N: usize>(pairs: [(&str, &str); N]) -> Keys {
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).into()
}

/// A two-level tree of weighted queues, in which every parent has the same number of leaves.
#[derive(Clone, Copy)]
pub struct QueueTree {
    leaves_per_parent: usize,
}

/// The per-user limits, which the benchmark changes with a refresh.
#[derive(Clone, Copy)]
pub struct UserLimits {
    /// Capacity's `minimum-user-limit-percent`.
    pub minimum_percent: u32,
    /// Capacity's `user-limit-factor`.
    pub factor: u32,
    /// Fair's `userMaxAppsDefault`, since it has no limit on a user's resources.
    pub running_applications: u32,
}

fn weight(number: usize) -> usize {
    1 + number % 3
}

pub fn parent_of(leaf: usize) -> usize {
    leaf % PARENTS
}

pub fn path(leaf: usize) -> String {
    format!("root.p{}.q{}", parent_of(leaf), leaf / PARENTS)
}

impl QueueTree {
    pub const FULL: QueueTree = QueueTree { leaves_per_parent: MAX_LEAVES_PER_PARENT };

    pub fn for_nodes(nodes: usize) -> Self {
        QueueTree {
            leaves_per_parent: (nodes / NODES_PER_LEAF / PARENTS).clamp(1, MAX_LEAVES_PER_PARENT),
        }
    }

    pub fn leaves(self) -> usize {
        PARENTS * self.leaves_per_parent
    }

    /// A leaf's fraction of the cluster when all leaves are busy.
    pub fn fair_share(self, leaf: usize) -> f64 {
        let part = |number, of| weight(number) as f64 / (0..of).map(weight).sum::<usize>() as f64;
        part(parent_of(leaf), PARENTS) * part(leaf / PARENTS, self.leaves_per_parent)
    }

    /// The keys of capacity-scheduler.xml, without their common prefix.
    pub fn capacity(self, limits: Option<UserLimits>) -> Keys {
        let mut all = Keys::new();
        let mut parent = |path: &str, letter: char, count: usize, others: &str| {
            let names = Vec::from_iter((0..count).map(|number| format!("{letter}{number}")));
            all.push((format!("{path}.queues"), names.join(",") + others));
            for (number, name) in names.iter().enumerate() {
                all.push((format!("{path}.{name}.capacity"), format!("{}w", weight(number))));
            }
        };
        parent("root", 'p', PARENTS, ",interactive");
        for number in 0..PARENTS {
            parent(&format!("root.p{number}"), 'q', self.leaves_per_parent, "");
        }
        all.push((format!("{INTERACTIVE}.capacity"), "1w".into()));
        all.push((format!("{INTERACTIVE}.user-limit-factor"), "-1".into()));
        let percent = limits.map_or(100, |limits| limits.minimum_percent);
        let factor = limits.map_or(-1, |limits| i64::from(limits.factor));
        for path in (0..self.leaves()).map(path) {
            all.push((format!("{path}.ordering-policy"), "fair".into()));
            all.push((format!("{path}.minimum-user-limit-percent"), percent.to_string()));
            all.push((format!("{path}.user-limit-factor"), factor.to_string()));
            all.push((format!("{path}.maximum-applications"), "20000".into()));
        }
        all
    }

    /// The text of fair-scheduler.xml, with `ordering` in every queue.
    pub fn fair(self, ordering: &str, limits: Option<UserLimits>) -> String {
        let mut xml = format!(
            "<allocations><defaultQueueSchedulingPolicy>{ordering}</defaultQueueSchedulingPolicy>\
             <queueMaxAMShareDefault>-1.0</queueMaxAMShareDefault>\
             <defaultFairSharePreemptionTimeout>{FAIR_SHARE_PREEMPTION_TIMEOUT_S}</defaultFairSharePreemptionTimeout>\n\
             <queue name=\"interactive\"/>\n"
        );
        if let Some(UserLimits { running_applications, .. }) = limits {
            let _ =
                writeln!(xml, "<userMaxAppsDefault>{running_applications}</userMaxAppsDefault>");
        }
        let open = |letter, number| {
            format!("<queue name=\"{letter}{number}\"><weight>{}</weight>", weight(number))
        };
        for parent in 0..PARENTS {
            let leaves = (0..self.leaves_per_parent).map(|leaf| open('q', leaf) + "</queue>");
            let _ = writeln!(xml, "{}{}</queue>", open('p', parent), String::from_iter(leaves));
        }
        xml + "</allocations>\n"
    }
}
