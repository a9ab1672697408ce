//! Cgroups for one test, beneath the ones that the test is already in.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process};

use crate::{Testbed, comes_true, set_mode};

impl Testbed {
    /// A group of root's with this controller. Co-mounted controllers, and all on v2, share one.
    pub fn cgroup(&self, controller: &str) -> PathBuf {
        let group = own_cgroup(controller).join(self.path().file_name().unwrap());
        let mut created = self.cgroups.lock().unwrap();
        if !created.contains(&group) {
            fs::create_dir(&group).unwrap();
            set_mode(&group, 0o755);
            created.push(group.clone());
        }
        group
    }

    /// A v2 group that is the NodeManager's in the way of systemd's `Delegate=yes`.
    pub fn delegated_cgroup(&self) -> PathBuf {
        let slice = self.cgroup("cpu");
        fs::write(slice.join("cgroup.subtree_control"), "+cpu +memory").unwrap();
        let group = slice.join("nodemanager.service");
        fs::create_dir(&group).unwrap();
        for name in ["", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"] {
            self.nodemanager.own(group.join(name));
        }
        group
    }
}

impl Drop for Testbed {
    fn drop(&mut self) {
        for group in self.cgroups.get_mut().into_iter().flatten() {
            comes_true(|| remove(group));
        }
    }
}

/// Ends what the test left in its groups, and returns whether they are gone.
fn remove(group: &Path) -> bool {
    for entry in fs::read_dir(group).into_iter().flatten().flatten() {
        if entry.path().is_dir() {
            remove(&entry.path());
        }
    }
    let members = fs::read_to_string(group.join("cgroup.procs")).unwrap_or_default();
    for pid in members.lines().filter_map(|line| Pid::from_raw(line.parse().ok()?)) {
        let _ = kill_process(pid, Signal::KILL);
    }
    fs::remove_dir(group).is_ok() || !group.exists()
}

/// The directory of this process's group: on v1 if the controller is mounted so, otherwise on v2.
pub fn own_cgroup(controller: &str) -> PathBuf {
    let has = |list: &str| list.split(',').any(|name| name == controller);
    let memberships = fs::read_to_string("/proc/self/cgroup").unwrap();
    let memberships =
        || memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let v1 = memberships().find(|(controllers, _)| has(controllers));
    let (_, group) = v1.or_else(|| memberships().find(|(names, _)| names.is_empty())).unwrap();

    let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap();
    let directory = mounts.lines().find_map(|line| {
        let fields: Vec<&str> = line.split(' ').collect();
        let [_, _, _, root, place, .., kind, _, options] = fields[..] else { return None };
        let is_wanted =
            if v1.is_some() { kind == "cgroup" && has(options) } else { kind == "cgroup2" };
        if !is_wanted {
            return None;
        }
        let below = Path::new(group).strip_prefix(root).ok()?;
        Some(Path::new(place).join(below).components().collect())
    });
    directory.unwrap_or_else(|| panic!("the {controller} controller is not mounted"))
}
