//! How containers get their files, start and end.

use std::collections::BTreeMap;
use std::time::Duration;

use regex_lite::{Captures, Regex};

use super::OrUnset;
use crate::keys::keys;
use crate::values::{
    Count, Flag, Int, Interval, List, LongCount, Millis, Positive, Text, Verbatim, trim,
};
use crate::{Reader, quoted};

keys! {
    "Launching containers", read by "the NodeManager";
    WHITELIST: List = "yarn.nodemanager.env-whitelist"
        or "JAVA_HOME,HADOOP_COMMON_HOME,HADOOP_HDFS_HOME,HADOOP_CONF_DIR,CLASSPATH_PREPEND_DISTCACHE,HADOOP_YARN_HOME,HADOOP_HOME,PATH,LANG,TZ",
        "The NodeManager's variables that containers inherit.";
    ADMIN_ENV: Text = "yarn.nodemanager.admin-env" or "MALLOC_ARENA_MAX=$MALLOC_ARENA_MAX",
        "`NAME=value` pairs, with commas between them, that every container gets.";
    ADMIN_VARIABLE: Verbatim = "yarn.nodemanager.admin-env.<name>",
        "One more such variable. Its value may contain commas.";
    FORCE_PATH: OrUnset<Text> = "yarn.nodemanager.force.path",
        "Directories that are put first in every container's `PATH`.";
    HOME: Text = "yarn.nodemanager.user-home-dir" or "/home/", "Every container's `HOME`.";
    NICENESS: OrUnset<Int> = "yarn.nodemanager.container-executor.os.sched.priority.adjustment",
        "The number that is added to containers' nice value.";
    GRACE: Millis = "yarn.nodemanager.sleep-delay-before-sigkill.ms" or "250",
        "The time between SIGTERM and SIGKILL.";
    KILL_TIMEOUT: Millis = "yarn.nodemanager.process-kill-wait.ms" or "5000",
        "How long a shutdown waits for killed processes. A launch that needs their resources waits \
         12 times as long, and is then aborted.";
    MIN_RETRY_PAUSE: Millis = "yarn.nodemanager.container-retry-minimum-interval-ms" or "1000",
        "The shortest pause before a container that asks for retries runs again.";
    LOG_DIRECTORY_MODE: Text = "yarn.nodemanager.default-container-executor.log-dirs.permissions"
        or "710",
        "The octal mode of containers' log directories under the default executor.";
    DEBUG_INFO: Flag = "yarn.nodemanager.log-container-debug-info.enabled" or "true",
        "Whether the launch script and a list of the container's links go among its logs.";
    MAX_DIAGNOSTICS: Positive = "yarn.nodemanager.container-diagnostics-maximum-size" or "10000",
        "The most bytes of one container's diagnostics.";
    ERROR_FILES: Text = "yarn.nodemanager.container.stderr.pattern" or "{*stderr*,*STDERR*}",
        "The pattern of a container's error logs. The end of the newest one goes into the \
         diagnostics of a failure.";
    TAIL_BYTES: Count = "yarn.nodemanager.container.stderr.tail.bytes" or "4096",
        "How many bytes of that log go into the diagnostics.";
    PARALLEL_FETCHES: Positive = "yarn.nodemanager.localizer.fetch.thread-count" or "4",
        "How many public resources are fetched at once, and how many others for each application.";
    CACHE_TARGET: LongCount = "yarn.nodemanager.localizer.cache.target-size-mb" or "10240",
        "Unused public and private resources are removed until the cache has this size in MB.";
    CLEANUP_INTERVAL: Interval = "yarn.nodemanager.localizer.cache.cleanup.interval-ms" or "600000",
        "How often the cache is cleaned up.";
    MAX_RESOURCE_SIZE: Positive = "spinnery.nodemanager.localizer.max-resource-size-mb" or "65536",
        "A resource that is larger, once unpacked, fails its container.";
    MAX_RESOURCE_ENTRIES: Positive = "spinnery.nodemanager.localizer.max-resource-entries"
        or "1000000",
        "A resource with more files, directories and links than this fails its container.";
}

/// The environment that containers start in, and how they are stopped.
#[derive(Clone, Debug)]
pub struct LaunchSettings {
    /// The whitelisted variables that are set, with their values.
    pub inherited: BTreeMap<String, String>,
    /// What the administrator adds to every container's variables, as shell text.
    pub forced: BTreeMap<String, String>,
    /// What goes first in every container's PATH.
    pub forced_path: Option<String>,
    /// Every container's `HOME`.
    pub home: String,
    /// The time between SIGTERM and SIGKILL.
    pub grace: Duration,
    /// How long a shutdown or a launch waits for killed processes to exit.
    pub kill_timeout: Duration,
    /// The shortest pause before a container that asks for retries runs again.
    pub min_retry_pause: Duration,
    /// The number that is added to containers' nice value.
    pub niceness: i32,
    /// The mode of containers' log directories under the default executor.
    pub log_directory_mode: u32,
    /// Whether the launch script and a list of the container's links are written to its logs.
    pub logs_debug_info: bool,
}

/// The limits on downloading and caching containers' resources.
#[derive(Clone, Debug)]
pub struct LocalizerSettings {
    /// How many public resources are fetched at once, and how many others for each application.
    pub parallel_fetches: usize,
    /// How often unused resources are removed.
    pub cleanup_interval: Duration,
    /// The size to which a cleanup shrinks the cache.
    pub cache_target_bytes: u64,
    /// The largest size of one resource, once unpacked.
    pub max_resource_bytes: u64,
    /// The most files, directories and links in one resource.
    pub max_resource_entries: u64,
    /// The zone that a JVM would take from `-Duser.timezone` or `TZ`. `None` means the machine's.
    pub time_zone: Option<String>,
}

/// What goes into the diagnostics of a failed container.
#[derive(Clone, Debug)]
pub struct DiagnosticsSettings {
    pub max_bytes: usize,
    /// How much of the end of its error log is included.
    pub tail_bytes: u64,
    /// Matches the names of the log files that hold a job's errors.
    pub error_files: Regex,
}

impl LaunchSettings {
    pub(super) fn read(reader: &mut Reader, uses_kerberos: bool) -> Self {
        let mut variables = reader.site().environment().variables.clone();
        // They name the daemon's keytab and ticket cache.
        let is_withheld = |name: &str| uses_kerberos && name.starts_with("KRB5");
        variables.retain(|name, _| !is_withheld(name));
        // Hadoop's scripts set these two, and jobs count on both.
        variables.entry("MALLOC_ARENA_MAX".into()).or_insert("4".into());
        if let Some(directory) = reader.site().directory() {
            variables.insert("HADOOP_CONF_DIR".into(), directory.display().to_string());
        }
        let whitelist = reader.get(&WHITELIST);
        for name in whitelist.iter().filter(|name| is_withheld(name)) {
            let message = format!(
                "containers never inherit {} under Kerberos; give them a value of their own in {}",
                quoted(name),
                ADMIN_ENV.name
            );
            reader.warn(WHITELIST.name, message);
        }
        let inherited = whitelist.iter().filter_map(|name| variables.get_key_value(name));
        let mode = reader.get(&LOG_DIRECTORY_MODE);
        let log_directory_mode =
            u32::from_str_radix(&mode, 8).ok().filter(|mode| mode & !0o7077 == 0o700);
        if log_directory_mode.is_none() {
            let message = format!("{} is not a mode such as 750 or 755", quoted(&mode));
            reader.error(LOG_DIRECTORY_MODE.name, message);
        }
        LaunchSettings {
            inherited: inherited.map(|(name, value)| (name.clone(), value.clone())).collect(),
            forced: forced_variables(reader, &variables),
            forced_path: reader.get(&FORCE_PATH),
            home: reader.get(&HOME),
            grace: reader.get(&GRACE),
            kill_timeout: reader.get(&KILL_TIMEOUT),
            min_retry_pause: reader.get(&MIN_RETRY_PAUSE),
            niceness: reader.get(&NICENESS).unwrap_or(0),
            log_directory_mode: log_directory_mode.unwrap_or_default(),
            logs_debug_info: reader.get(&DEBUG_INFO),
        }
    }
}

/// Reads the variables of `admin-env`. A `$NAME` that the NodeManager's environment has is replaced
/// here, and any other is left to the container's shell.
fn forced_variables(
    reader: &mut Reader,
    own: &BTreeMap<String, String>,
) -> BTreeMap<String, String> {
    let mut forced = BTreeMap::new();
    let pairs = reader.get(&ADMIN_ENV);
    let mut is_quoted = false;
    let ends_pair = |character| {
        is_quoted ^= character == '"' || character == '\'';
        character == ',' && !is_quoted
    };
    for pair in pairs.split(ends_pair).map(trim).filter(|pair| !pair.is_empty()) {
        match pair.split_once('=').filter(|(name, _)| is_variable_name(trim(name))) {
            Some((name, value)) => drop(forced.insert(trim(name).to_owned(), value.to_owned())),
            None => reader.warn(
                ADMIN_ENV.name,
                format!("{} is not NAME=value, and is left out", quoted(pair)),
            ),
        }
    }
    let prefix = ADMIN_VARIABLE.name_for(&[""]);
    for key in reader.names_under(&prefix) {
        let name = &key[prefix.len()..];
        let value = reader.named::<Verbatim>(&key);
        if is_variable_name(name) {
            forced.extend(value.map(|value| (name.to_owned(), value)));
        } else {
            reader.error(&key, "does not end in the name of a variable");
        }
    }
    let reference = Regex::new(r"\$([A-Za-z_]\w*)").expect("the pattern is valid");
    let resolve =
        |found: &Captures<'_>| own.get(&found[1]).map_or(&found[0], |value| value).to_owned();
    forced
        .values_mut()
        .for_each(|value| *value = reference.replace_all(value, resolve).into_owned());
    forced
}

/// Whether a shell can export a variable of this name.
pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
}

impl LocalizerSettings {
    /// The key of `max_resource_bytes`, for messages.
    pub const MAX_SIZE_KEY: &str = MAX_RESOURCE_SIZE.name;
    /// The key of `max_resource_entries`, for messages.
    pub const MAX_ENTRIES_KEY: &str = MAX_RESOURCE_ENTRIES.name;

    pub(super) fn read(reader: &mut Reader) -> Self {
        let environment = reader.site().environment();
        let from_java = environment.system_properties.get("user.timezone");
        let time_zone = from_java.or(environment.variables.get("TZ")).cloned();
        LocalizerSettings {
            time_zone,
            parallel_fetches: reader.get(&PARALLEL_FETCHES) as usize,
            cleanup_interval: reader.get(&CLEANUP_INTERVAL),
            cache_target_bytes: reader.get(&CACHE_TARGET).saturating_mul(1 << 20),
            max_resource_bytes: u64::from(reader.get(&MAX_RESOURCE_SIZE)) << 20,
            max_resource_entries: reader.get(&MAX_RESOURCE_ENTRIES).into(),
        }
    }
}

impl DiagnosticsSettings {
    pub(super) fn read(reader: &mut Reader) -> Self {
        let glob = reader.get(&ERROR_FILES);
        DiagnosticsSettings {
            max_bytes: reader.get(&MAX_DIAGNOSTICS) as usize,
            tail_bytes: reader.get(&TAIL_BYTES).into(),
            error_files: super::whole_match(reader, ERROR_FILES.name, &glob_to_regex(&glob)),
        }
    }
}

fn glob_to_regex(glob: &str) -> String {
    let piece = |character| match character {
        '*' => ".*".to_owned(),
        '?' => ".".to_owned(),
        '{' => "(?:".to_owned(),
        ',' => "|".to_owned(),
        '}' => ")".to_owned(),
        '.' | '+' | '(' | ')' | '|' | '$' => format!("\\{character}"),
        _ => character.to_string(),
    };
    glob.replace("[!", "[^").chars().map(piece).collect()
}
