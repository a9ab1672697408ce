//! The container executor's settings: which user runs containers, and which cgroups limit them.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use regex_lite::Regex;

use super::hardware::{CPU_PERCENTAGE, DETECT};
use super::{OrUnset, up_to, whole_match};
use crate::keys::{Key, keys};
use crate::values::{Count, Flag, Float, Int, Millis, Positive, Text};
use crate::{Reader, accounts, quoted};

keys! {
    "Executors and cgroups", read by "the NodeManager";
    CLASS: Text = "yarn.nodemanager.container-executor.class"
        or "org.apache.hadoop.yarn.server.nodemanager.DefaultContainerExecutor",
        "The default runs jobs as the NodeManager's user. `LinuxContainerExecutor`, of the same \
         package, runs them as other users.";
    ALLOW_DEFAULT: Flag = "spinnery.nodemanager.allow-default-executor-with-kerberos" or "false",
        "Whether a NodeManager starts under Kerberos with the default executor, although every \
         job can then read its keytab and the tokens of other jobs.";
    REMOVAL_DELAY: Int = "yarn.nodemanager.delete.debug-delay-sec" or "0",
        "How many seconds a finished job's directories are kept, for debugging; -1 means forever.";
    PARALLEL_REMOVALS: Positive = "yarn.nodemanager.delete.thread-count" or "4",
        "How many directories are removed at once.";
    PATH: OrUnset<Text> = "yarn.nodemanager.linux-container-executor.path",
        "The path of Spinnery's `container-executor`. If unset, it is beside `spinnery`, or else \
         in `$HADOOP_YARN_HOME/bin`.";
    GROUP: OrUnset<Text> = "yarn.nodemanager.linux-container-executor.group",
        "The group that may run `container-executor`, as in container-executor.cfg.";
    LIMIT_USERS: Flag = "yarn.nodemanager.linux-container-executor.nonsecure-mode.limit-users"
        or "true",
        "Whether all jobs run as one user, instead of each as the user who claims to submit it. \
         Under Kerberos each job runs as its submitter.";
    LOCAL_USER: Text = "yarn.nodemanager.linux-container-executor.nonsecure-mode.local-user"
        or "nobody",
        "The user that all jobs run as under `limit-users`.";
    USER_PATTERN: Text = "yarn.nodemanager.linux-container-executor.nonsecure-mode.user-pattern"
        or "^[_.A-Za-z0-9][-@_.A-Za-z0-9]{0,255}?[$]?$",
        "The pattern that a submitter's name must match, except under Kerberos.";
    HANDLER: Text = "yarn.nodemanager.linux-container-executor.resources-handler.class"
        or "org.apache.hadoop.yarn.server.nodemanager.util.DefaultLCEResourcesHandler",
        "`CgroupsLCEResourcesHandler`, of the same package, has the effect of \
         `yarn.nodemanager.resource.cpu.enabled`.";
    LIMIT_CPU: Flag = "yarn.nodemanager.resource.cpu.enabled" or "false",
        "Whether each container gets a CPU cgroup.";
    STRICT: Flag = "yarn.nodemanager.linux-container-executor.cgroups.strict-resource-usage"
        or "false",
        "Whether a container is limited to its vcores even while the node has idle CPU.";
    LIMIT_MEMORY: Flag = "yarn.nodemanager.resource.memory.enabled" or "false",
        "Whether each container gets a memory cgroup.";
    ENFORCE_MEMORY: Flag = "yarn.nodemanager.resource.memory.enforced" or "true",
        "Whether that cgroup has the container's memory as its limit.";
    SOFT_LIMIT: Float = "yarn.nodemanager.resource.memory.cgroups.soft-limit-percentage" or "90.0",
        "The percentage of the memory limit that the kernel reclaims last.";
    SWAPPINESS: Count = "yarn.nodemanager.resource.memory.cgroups.swappiness" or "0",
        "The cgroup's swappiness. With cgroup v2, 0 forbids swap and any other value allows it.";
    HIERARCHY: Text = "yarn.nodemanager.linux-container-executor.cgroups.hierarchy" or "/hadoop-yarn",
        "The parent of containers' cgroups.";
    MOUNT: Flag = "yarn.nodemanager.linux-container-executor.cgroups.mount" or "false",
        "Whether the executor creates the parent cgroup if it is missing, and mounts any \
         controller that is not mounted.";
    MOUNT_PATH: OrUnset<Text> = "yarn.nodemanager.linux-container-executor.cgroups.mount-path",
        "Where controllers are looked for before the mount table is read, and where they are \
         mounted.";
    V2_MOUNT_PATH: OrUnset<Text> = "yarn.nodemanager.linux-container-executor.cgroups.v2.mount-path",
        "Where cgroup v2 is looked for before `mount-path`.";
    V2_ENABLED: Flag = "yarn.nodemanager.linux-container-executor.cgroups.v2.enabled" or "false",
        "Has no effect: each controller is used in the version that it is mounted with.";
    CGROUP_TIMEOUT: Millis = "yarn.nodemanager.linux-container-executor.cgroups.delete-timeout-ms"
        or "1000", "How long to keep trying to remove an empty cgroup.";
    CGROUP_PAUSE: Millis = "yarn.nodemanager.linux-container-executor.cgroups.delete-delay-ms"
        or "20",
        "The pause between two attempts to remove a cgroup.";
}

const PACKAGE: &str = "org.apache.hadoop.yarn.server.nodemanager.";

/// How the NodeManager runs containers and deletes their files.
#[derive(Clone, Debug)]
pub struct ExecutorSettings {
    /// `None` for the default executor, under which jobs run as the NodeManager's user.
    pub linux: Option<LinuxExecutorSettings>,
    /// How many directories are deleted at once.
    pub parallel_removals: usize,
    /// How long finished jobs' files are kept for debugging. `None` means forever.
    pub removal_delay: Option<Duration>,
}

/// The settings of the `LinuxContainerExecutor`, which runs containers as other users.
#[derive(Clone, Debug)]
pub struct LinuxExecutorSettings {
    /// The absolute path of the setuid `container-executor`.
    pub path: PathBuf,
    /// The executor's group according to yarn-site.xml. The executor itself reads
    /// container-executor.cfg.
    pub group: Option<String>,
    /// The user that all jobs run as. `None` runs each job as its submitter.
    pub local_user: Option<String>,
    /// The pattern that a submitter's whole name must match. `None` under Kerberos.
    pub user_pattern: Option<Regex>,
    /// `None` if neither CPU nor memory is limited with cgroups.
    pub cgroups: Option<CgroupSettings>,
}

/// Where containers' cgroups are, and what they limit.
#[derive(Clone, Debug)]
pub struct CgroupSettings {
    /// The parent of containers' cgroups, relative to a controller's root.
    pub hierarchy: PathBuf,
    /// Where to look for controllers before the mount table. A missing controller is mounted here.
    pub mount_path: Option<PathBuf>,
    /// Where to look for cgroup v2 before `mount_path`.
    pub v2_mount_path: Option<PathBuf>,
    /// Whether the executor may mount controllers and create the parent cgroup.
    pub may_mount: bool,
    pub limits_cpu: bool,
    /// Whether a container is limited to its vcores even while the node has idle CPU.
    pub is_strict: bool,
    /// `None` if containers get no memory cgroup.
    pub memory: Option<MemoryCgroupSettings>,
    /// How long to keep trying to remove an empty cgroup.
    pub removal_timeout: Duration,
    pub removal_pause: Duration,
}

/// The settings of containers' memory cgroups.
#[derive(Clone, Debug)]
pub struct MemoryCgroupSettings {
    /// Whether the container's memory is the cgroup's limit.
    pub is_enforced: bool,
    /// The soft limit, as a percentage of the container's memory.
    pub soft_percentage: f32,
    pub swappiness: u64,
}

impl ExecutorSettings {
    pub(super) fn read(reader: &mut Reader, uses_kerberos: bool) -> Self {
        let is_linux = names_class(reader, &CLASS, "LinuxContainerExecutor");
        let allows_default = reader.get(&ALLOW_DEFAULT);
        if uses_kerberos && !is_linux && !allows_default {
            let message = format!(
                "the default executor runs jobs as the NodeManager's user, so under Kerberos any \
                 job could read its keytab; write {PACKAGE}LinuxContainerExecutor, or set {} to \
                 true if every user is trusted",
                ALLOW_DEFAULT.name
            );
            reader.error(CLASS.name, message);
        }
        let linux = LinuxExecutorSettings::read(reader, is_linux, uses_kerberos);
        ExecutorSettings {
            linux: is_linux.then_some(linux),
            parallel_removals: reader.get(&PARALLEL_REMOVALS) as usize,
            removal_delay: reader.get(&REMOVAL_DELAY).try_into().ok().map(Duration::from_secs),
        }
    }
}

/// Whether a key names the class `other` instead of its default. Any third class is an error, since
/// running without it could be less safe than the site asked.
fn names_class(reader: &mut Reader, key: &Key<Text>, other: &str) -> bool {
    let class = reader.get(key);
    let other = format!("{PACKAGE}{other}");
    let default = key.default.unwrap_or_default();
    if class != other && class != default {
        reader.error(
            key.name,
            format!("{} is not supported; write {other} or {default}", quoted(&class)),
        );
    }
    class == other
}

impl LinuxExecutorSettings {
    /// A warning if the user who runs all jobs is a member of the executor's group.
    pub fn membership_warning(user: &str, group: &str) -> Option<String> {
        // If the user is unknown, as on an administrator's workstation, only the names are
        // compared.
        let groups = accounts::groups_of(user);
        let is_member = groups.iter().any(|own| own == group) || groups.is_empty() && user == group;
        is_member.then(|| {
            format!(
                "the job user {} belongs to the executor's group {}, so any job can run \
                 container-executor and read what the NodeManager can; run jobs as a user \
                 outside that group",
                quoted(user),
                quoted(group)
            )
        })
    }

    fn read(reader: &mut Reader, is_in_use: bool, uses_kerberos: bool) -> Self {
        let path = reader.get(&PATH).map_or_else(|| default_path(reader), PathBuf::from);
        let user = reader.get(&LOCAL_USER);
        let pattern = reader.get(&USER_PATTERN);
        let limits_users = reader.get(&LIMIT_USERS);
        let local_user = (limits_users && !uses_kerberos).then_some(user);
        let installed_for =
            path.metadata().ok().and_then(|metadata| accounts::group_name_of(metadata.gid()));
        let group = reader.get(&GROUP);
        if is_in_use && let Some(user) = local_user.as_deref() {
            check_job_user(reader, user, group.as_deref().or(installed_for.as_deref()));
        }
        LinuxExecutorSettings {
            path: std::path::absolute(&path).unwrap_or(path),
            group,
            local_user,
            user_pattern: (!uses_kerberos)
                .then(|| whole_match(reader, USER_PATTERN.name, &pattern)),
            cgroups: CgroupSettings::read(reader, is_in_use),
        }
    }
}

fn default_path(reader: &Reader) -> PathBuf {
    const NAME: &str = "container-executor";
    let beside = std::env::current_exe().unwrap_or_default().with_file_name(NAME);
    let variables = &reader.site().environment().variables;
    match variables.get("HADOOP_YARN_HOME").or(variables.get("HADOOP_HOME")) {
        Some(home) if !beside.exists() => Path::new(home).join("bin").join(NAME),
        _ => beside,
    }
}

fn check_job_user(reader: &mut Reader, user: &str, group: Option<&str>) {
    let membership = group.and_then(|group| LinuxExecutorSettings::membership_warning(user, group));
    if user == "root" {
        reader.error(LOCAL_USER.name, "jobs cannot run as root; name a user that is only for jobs");
    } else if let Some(warning) = membership {
        reader.warn(LOCAL_USER.name, warning);
    } else if accounts::uid_of(user).is_none() {
        let message = format!("this machine has no user {}; add it on every node", quoted(user));
        reader.warn(LOCAL_USER.name, message);
    }
}

impl CgroupSettings {
    fn read(reader: &mut Reader, has_executor: bool) -> Option<Self> {
        let has_handler = names_class(reader, &HANDLER, "util.CgroupsLCEResourcesHandler");
        let limits_cpu = reader.get(&LIMIT_CPU);
        let limits_memory = reader.get(&LIMIT_MEMORY);
        let switches = [
            (HANDLER.name, has_handler),
            (LIMIT_CPU.name, limits_cpu),
            (LIMIT_MEMORY.name, limits_memory),
        ];
        for (key, _) in switches.into_iter().filter(|&(_, is_on)| is_on && !has_executor) {
            let message = format!(
                "creates no cgroups until {} is {PACKAGE}LinuxContainerExecutor",
                CLASS.name
            );
            reader.warn(key, message);
        }
        let limits_cpu = limits_cpu || has_handler;
        let is_strict = reader.get(&STRICT);
        let is_capped = reader.get(&CPU_PERCENTAGE) < 100 && !reader.get(&DETECT);
        let caps = [(STRICT.name, is_strict), (CPU_PERCENTAGE.name, is_capped)];
        for (key, _) in caps.into_iter().filter(|&(_, is_on)| is_on && !limits_cpu) {
            reader.warn(key, format!("limits nothing until {} is true", LIMIT_CPU.name));
        }

        let hierarchy = PathBuf::from(reader.get(&HIERARCHY).trim_matches('/'));
        let is_plain = hierarchy.components().all(|part| matches!(part, Component::Normal(_)));
        if !is_plain || hierarchy.as_os_str().is_empty() {
            reader.error(HIERARCHY.name, "must name a group below the top, such as /hadoop-yarn");
        }
        let memory = MemoryCgroupSettings {
            is_enforced: reader.get(&ENFORCE_MEMORY),
            soft_percentage: up_to(reader, &SOFT_LIMIT, 100.0),
            swappiness: reader.get(&SWAPPINESS).into(),
        };
        if memory.swappiness > 100 {
            reader.error(SWAPPINESS.name, "is out of range; write a number from 0 to 100");
        }
        reader.get(&V2_ENABLED);
        let settings = CgroupSettings {
            hierarchy,
            mount_path: reader.get(&MOUNT_PATH).map(PathBuf::from),
            v2_mount_path: reader.get(&V2_MOUNT_PATH).map(PathBuf::from),
            may_mount: reader.get(&MOUNT),
            limits_cpu,
            is_strict,
            memory: limits_memory.then_some(memory),
            removal_timeout: reader.get(&CGROUP_TIMEOUT),
            removal_pause: reader.get(&CGROUP_PAUSE),
        };
        (limits_cpu || limits_memory).then_some(settings)
    }
}
