//! What [`prepare`](super::parent::prepare) would come to, told without changing any group.

use rustix::process::geteuid;
use spinnery_conf::node::CgroupSettings;

use super::group::Group;
use super::mounts::Version;
use super::parent::{KEYS, has, is_ours, locate};
use crate::inspection::word;

pub enum Outlook {
    Good(String),
    Doubtful { found: String, remedy: String },
    Bad { found: String, remedy: String },
}

pub fn foresee(controller: &str, settings: &CgroupSettings) -> Outlook {
    let parent = match locate(controller, settings) {
        Ok(Some(parent)) => parent,
        Ok(None) if settings.may_mount && settings.mount_path.is_some() => {
            return Outlook::Doubtful {
                found: format!(
                    "the {controller} controller is not mounted, so the executor will try to"
                ),
                remedy: "see that container-executor.cfg has feature.mount-cgroup.enabled=true"
                    .into(),
            };
        }
        Ok(None) => {
            return Outlook::Bad {
                found: format!("no mounted cgroup file system has the {controller} controller"),
                remedy: format!("mount one, or set {KEYS}.mount and .mount-path"),
            };
        }
        Err(error) => {
            return Outlook::Bad { found: error.to_string(), remedy: "mount /proc".into() };
        }
    };
    let path = &parent.path;
    let is_v2 = parent.version == Version::V2;
    let above = Group { path: path.parent().unwrap_or(path).to_owned(), ..parent };
    let place = format!("{} (v{})", path.display(), if is_v2 { 2 } else { 1 });
    let is_ready = is_ours(path) && has(controller, &parent);
    if is_ready || is_ours(&above.path) && has(controller, &above) {
        return Outlook::Good(format!("containers' {controller} groups go in {place}"));
    }
    if above.path.exists() && !has(controller, &above) {
        return Outlook::Bad {
            found: format!("{} lacks the {controller} controller", above.path.display()),
            remedy: format!("write +{controller} to cgroup.subtree_control in each group above it"),
        };
    }
    if settings.may_mount && !path.exists() {
        return Outlook::Good(format!("the executor will make {place} for {controller}"));
    }
    let name = word(path);
    let uid = geteuid().as_raw();
    let by_hand = format!("as root: mkdir -p {name} && chown -R {uid} {name}");
    let found = format!("{place} is missing, or is not the NodeManager's to write");
    match (is_v2, path.exists()) {
        // This check does not run inside the NodeManager's unit.
        (true, _) => Outlook::Doubtful {
            found,
            remedy: format!(
                "run the NodeManager in a systemd unit with Delegate=yes, or, {by_hand}"
            ),
        },
        (false, true) => Outlook::Bad { found, remedy: by_hand },
        (false, false) => {
            Outlook::Bad { found, remedy: format!("set {KEYS}.mount to true, or, {by_hand}") }
        }
    }
}
