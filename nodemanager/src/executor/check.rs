//! Checks container-executor.cfg, and how it fits yarn-site.xml, for `spinnery check`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use spinnery_conf::node::{LinuxExecutorSettings, NodeManagerSettings};
use spinnery_conf::{Origin, Problem, Severity, Site, accounts, quoted};
use spinnery_container_executor::config::{self, Config, FILE_NAME, MAX_FILE_BYTES, Parsed};

/// Checks container-executor.cfg in the site's directory, if the site uses the
/// LinuxContainerExecutor. Owners and modes are left to `container-executor --checksetup`, which
/// runs where it is installed.
pub fn check_executor_config(site: &Site) -> Vec<Problem> {
    let settings = NodeManagerSettings::load(site).settings;
    let content = site.directory().and_then(|directory| read(&directory.join(FILE_NAME)));
    let (Some(linux), Some(content)) = (&settings.executor.linux, content) else {
        return Vec::new();
    };
    let Parsed { config, errors, ignored, mut ignored_switches } = Config::parse(&content);
    let mut problems = Vec::new();
    for (severity, remarks) in [(Severity::Error, errors), (Severity::Warning, ignored)] {
        problems.extend(remarks.into_iter().map(|remark| {
            let origin = Origin { line: remark.line.try_into().ok(), ..Origin::file(FILE_NAME) };
            // By this key, `check` names the feature that the site would be missing.
            let key = ignored_switches.remove(&remark.line);
            Problem { key, ..Problem::new(severity, &origin, remark.message) }
        }));
    }
    let mut note = |severity, key: &str, message: String| {
        problems.push(Problem::new(severity, &Origin::file(FILE_NAME), message).about(key));
    };
    match (&config.group, &linux.group) {
        (None, _) => {
            note(Severity::Error, config::GROUP, "is missing; name the NodeManager's group".into())
        }
        (Some(own), Some(sites)) if own != sites => {
            let message = format!(
                "is {} here and {} in yarn-site.xml; only this one counts",
                quoted(own),
                quoted(sites)
            );
            note(Severity::Warning, config::GROUP, message);
        }
        _ => {}
    }
    if let Some((key, message)) = objection_to_job_user(&config, linux) {
        note(Severity::Warning, key, message);
    }
    let directories = [
        (config::LOCAL_DIRS, &config.local_dirs, &settings.disks.local),
        (config::LOG_DIRS, &config.log_dirs, &settings.disks.logs),
    ];
    for (key, allowed, used) in directories {
        let is_left_out =
            |directory: &&PathBuf| !allowed.is_empty() && !allowed.contains(directory);
        for directory in used.iter().filter(is_left_out) {
            let directory = quoted(&directory.to_string_lossy());
            note(
                Severity::Warning,
                key,
                format!("lacks {directory} of yarn-site.xml, so jobs fail there; add it"),
            );
        }
    }
    problems
}

fn read(path: &Path) -> Option<Vec<u8>> {
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    let mut content = Vec::new();
    file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut content).ok().map(|_| content)
}

/// The key of container-executor.cfg that would refuse the user that all jobs run as, and why.
fn objection_to_job_user(
    config: &Config,
    linux: &LinuxExecutorSettings,
) -> Option<(&'static str, String)> {
    let user = linux.local_user.as_ref()?;
    let name = quoted(user);
    if config.banned_users.contains(user) {
        let message = format!(
            "bans {name}, whom all jobs run as, so each will fail; choose another job user"
        );
        return Some((config::BANNED_USERS, message));
    }
    let is_too_low = accounts::uid_of(user).is_some_and(|uid| uid < config.min_user_id);
    if is_too_low && !config.allowed_system_users.contains(user) {
        let message = format!(
            "shuts out {name}, whom all jobs run as, so each will fail; add that user to {}",
            config::ALLOWED_SYSTEM_USERS
        );
        return Some((config::MIN_USER_ID, message));
    }
    // Where yarn-site.xml names the same group, reading it has given this warning already.
    let group = config.group.as_ref().filter(|&group| Some(group) != linux.group.as_ref())?;
    Some((config::GROUP, LinuxExecutorSettings::membership_warning(user, group)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(cfg: &str) -> Vec<(Option<u32>, Option<String>, bool)> {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join(FILE_NAME), cfg).unwrap();
        let class = "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor";
        let site = Site::load(directory.path());
        assert_eq!(check_executor_config(&site), []);
        let site = site.with([
            ("yarn.nodemanager.container-executor.class", class),
            ("yarn.nodemanager.linux-container-executor.path", "/not/installed"),
            ("yarn.nodemanager.linux-container-executor.nonsecure-mode.local-user", "daemon"),
            ("yarn.nodemanager.local-dirs", "/a,/b"),
        ]);
        check_executor_config(&site)
            .into_iter()
            .map(|problem| (problem.line, problem.key.clone(), problem.is_error()))
            .collect()
    }

    #[test]
    fn what_would_fail_every_job_shows_before_any_is_run() {
        let about = |key: &str| vec![(None, Some(key.to_owned()), false)];
        let with = |rest: &str| check(&format!("{rest}\n{}=yarn\nmin.user.id=1", config::GROUP));
        assert_eq!(with(""), []);
        assert_eq!(with("banned.users=daemon"), about(config::BANNED_USERS));
        assert_eq!(with("yarn.nodemanager.local-dirs=/a/"), about(config::LOCAL_DIRS));
        assert_eq!(
            with("docker.binary=/bin/docker\nnonsense"),
            [(Some(2), None, true), (Some(1), None, false)]
        );
        assert_eq!(check(&format!("{}=yarn", config::GROUP)), about(config::MIN_USER_ID));
        let daemons = accounts::groups_of("daemon").remove(0);
        assert_eq!(
            check(&format!("{}={daemons}\nmin.user.id=1", config::GROUP)),
            about(config::GROUP)
        );
        assert_eq!(check("min.user.id=1"), [(None, Some(config::GROUP.to_owned()), true)]);
    }
}
