//! The settings of containers' logs: their retention, their size limits and their aggregation.

use std::time::Duration;

use super::OrUnset;
use crate::file_systems::{FileSystemSettings, FileUrl};
use crate::keys::keys;
use crate::resourcemanager::AGGREGATES_LOGS;
use crate::values::{Flag, Int, Interval, List, Long, LongCount, Positive, Seconds, Text};
use crate::{Reader, quoted};

keys! {
    "Logs", read by "the NodeManager";
    LOCAL_RETENTION: Seconds = "yarn.nodemanager.log.retain-seconds" or "10800",
        "How long an application's logs stay on the node after its end, without aggregation.";
    CAP_ENABLED: Flag = "yarn.nodemanager.container-log-monitor.enable" or "false",
        "Whether a container is killed when its logs grow past a limit.";
    CAP_INTERVAL: Interval = "yarn.nodemanager.container-log-monitor.interval-ms" or "60000",
        "How often the size of containers' logs is measured.";
    DIRECTORY_CAP: LongCount = "yarn.nodemanager.container-log-monitor.dir-size-limit-bytes"
        or "1000000000", "The limit for a container's logs on one disk.";
    TOTAL_CAP: LongCount = "yarn.nodemanager.container-log-monitor.total-size-limit-bytes"
        or "10000000000",
        "The limit for a container's logs on all disks together.";
    ROOT: FileUrl = "yarn.nodemanager.remote-app-log-dir" or "/tmp/logs",
        "The directory to which logs are uploaded. Without a scheme, it is on `fs.defaultFS`.";
    ROOT_GROUP: OrUnset<Text> = "yarn.nodemanager.remote-app-log-dir.groupname",
        "The group of that directory, if the NodeManager has to create it. If unset, the \
         NodeManager's group.";
    SUFFIX: Text = "yarn.nodemanager.remote-app-log-dir-suffix" or "logs",
        "The suffix that names each user's directory of logs. A `-` and the format's name in \
         lower case are appended.";
    FORMATS: List = "yarn.log-aggregation.file-formats" or "TFile",
        "The names of the formats that readers try. One must be TFile, the only one written.";
    FORMAT_CLASS: Text = "yarn.log-aggregation.file-controller.<format>.class",
        "The Java class that says which format a name means.";
    FORMAT_ROOT: OrUnset<FileUrl> = "yarn.log-aggregation.<format>.remote-app-log-dir",
        "Replaces `yarn.nodemanager.remote-app-log-dir` for one format.";
    FORMAT_SUFFIX: OrUnset<Text> = "yarn.log-aggregation.<format>.remote-app-log-dir-suffix",
        "Replaces the whole suffix for one format.";
    BUCKETED: Flag = "spinnery.nodemanager.log-aggregation.bucketed" or "true",
        "Whether uploads use the bucketed layout. If false they go to `USER/SUFFIX/APP`, where \
         Hadoop 3.2 and older read them.";
    INCLUDE_OLDER: Flag = "yarn.nodemanager.remote-app-log-dir-include-older" or "true",
        "Whether old logs are also deleted from the layout without buckets.";
    COMPRESSION: Text = "yarn.nodemanager.log-aggregation.compression-type" or "none",
        "`none` or `gz`. `lzo` is treated as `gz`.";
    POLICY: Text = "yarn.nodemanager.log-aggregation.policy.class"
        or "org.apache.hadoop.yarn.server.nodemanager.containermanager.logaggregation.AllContainerLogAggregationPolicy",
        "Which containers' logs are uploaded, unless the application says. One of Hadoop's own classes.";
    POLICY_PARAMETERS: Text = "yarn.nodemanager.log-aggregation.policy.parameters",
        "The parameters of the sampling policy, such as `SR:0.2,MIN:20`.";
    ROLL: Long = "yarn.nodemanager.log-aggregation.roll-monitoring-interval-seconds" or "-1",
        "Seconds between uploads for running applications that ask for them. 0 or less means never.";
    MIN_ROLL: Long = "yarn.nodemanager.log-aggregation.roll-monitoring-interval-seconds.min"
        or "3600",
        "A shorter rolling interval is raised to this many seconds.";
    ALLOWS_ANY_ROLL: Flag = "yarn.nodemanager.log-aggregation.debug-enabled" or "false",
        "Whether a rolling interval below the minimum is allowed.";
    MAX_FILES: Int = "yarn.nodemanager.log-aggregation.num-log-files-per-app" or "30",
        "How many of one node's rolling uploads are kept for each application.";
    PARALLEL_UPLOADS: Positive = "yarn.nodemanager.logaggregation.threadpool-size-max" or "100",
        "How many applications' logs are uploaded at once.";
    RETRY_LIMIT: Seconds = "spinnery.nodemanager.log-aggregation.retry-seconds" or "604800",
        "How long a failed upload is tried again, before its logs are deleted from the node. \
         `yarn.nodemanager.log.retain-seconds` applies instead if no retry can succeed, and the \
         shorter of the two if the upload is refused while a log directory is full.";
    LOCAL_CLEANUP: Flag = "yarn.log-aggregation.enable-local-cleanup" or "true",
        "False keeps uploaded logs on the node for `yarn.nodemanager.log.retain-seconds`.";
    RETENTION: Long = "yarn.log-aggregation.retain-seconds" or "-1",
        "Uploaded logs are deleted after this many seconds. A negative number means never.";
    DELETES_EARLIER: Flag = "spinnery.nodemanager.log-aggregation.delete-earlier-logs" or "false",
        "Whether the retention also applies to logs that were uploaded before the first Spinnery \
         NodeManager with a retention started.";
    SWEEP_INTERVAL: Long = "yarn.log-aggregation.retain-check-interval-seconds" or "-1",
        "Seconds between searches for expired logs. 0 or less means a tenth of the retention.";
    SERVER: OrUnset<Text> = "yarn.log.server.url",
        "The URL to which a browser is redirected for logs that are no longer on the node.";
}

const TFILE_CLASS: &str =
    "org.apache.hadoop.yarn.logaggregation.filecontroller.tfile.LogAggregationTFileController";
const POLICY_PACKAGE: &str =
    "org.apache.hadoop.yarn.server.nodemanager.containermanager.logaggregation.";
/// The limit on files that Hadoop uses when the configured one is not positive.
const DEFAULT_MAX_FILES: usize = 30;

/// What the NodeManager does with containers' logs.
#[derive(Clone, Debug)]
pub struct LogSettings {
    /// How long logs that need no upload stay on the node after their application's end.
    pub local_retention: Duration,
    /// `None` if the size of logs is not limited.
    pub cap: Option<LogCap>,
    /// `None` if logs are not aggregated.
    pub aggregation: Option<AggregationSettings>,
}

/// The limits on the size of one container's logs.
#[derive(Clone, Debug)]
pub struct LogCap {
    /// How often the logs are measured.
    pub interval: Duration,
    /// The limit on one disk.
    pub directory_bytes: u64,
    /// The limit on all disks together.
    pub total_bytes: u64,
}

/// Where, when and in what form applications' logs are uploaded.
#[derive(Clone, Debug)]
pub struct AggregationSettings {
    /// The remote log directory, as a qualified URL.
    pub root: FileUrl,
    /// The group that `root` gets if it has to be created. `None` means the NodeManager's.
    pub root_group: Option<String>,
    /// The suffix that names each user's directory beneath `root`.
    pub suffix: String,
    /// Whether uploads use the bucketed layout of Hadoop 3.3 and later.
    pub is_bucketed: bool,
    pub is_compressed: bool,
    /// The policy for applications that name none.
    pub policy: LogPolicy,
    pub policy_parameters: String,
    /// The time between uploads for running applications. `None` turns rolling off.
    pub roll_interval: Option<Duration>,
    /// How many of one node's rolling uploads are kept for each application.
    pub max_files: usize,
    pub parallel_uploads: usize,
    /// How long a failed upload is tried again.
    pub retry_limit: Duration,
    /// Whether logs are deleted from the node as soon as they are uploaded.
    pub removes_local_logs: bool,
    /// `None` if uploaded logs are kept forever.
    pub retention: Option<LogRetention>,
    /// The URL of the log server, for logs that are no longer on the node.
    pub server: Option<String>,
}

/// When uploaded logs are deleted.
#[derive(Clone, Debug)]
pub struct LogRetention {
    pub age: Duration,
    /// The time between two searches for expired logs.
    pub interval: Duration,
    /// Whether the layout without buckets is searched too.
    pub covers_older_layout: bool,
    /// Whether logs that were uploaded before Spinnery took over are deleted too.
    pub deletes_earlier_logs: bool,
}

impl LogRetention {
    /// The key of `deletes_earlier_logs`, for messages.
    pub const DELETES_EARLIER_KEY: &str = DELETES_EARLIER.name;
}

/// Which containers' logs are uploaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogPolicy {
    All,
    None,
    Am,
    Failed,
    AmOrFailed,
    FailedOrKilled,
    /// A sample of the containers, as the policy's parameters say.
    Sample,
    /// All containers except those that were killed for the size of their logs.
    LimitSize,
}

impl LogPolicy {
    /// The policy of one of Hadoop's own classes.
    pub fn of_class(class: &str) -> Option<Self> {
        Some(match class.strip_prefix(POLICY_PACKAGE)?.strip_suffix("LogAggregationPolicy")? {
            "AllContainer" => LogPolicy::All,
            "NoneContainer" => LogPolicy::None,
            "AMOnly" => LogPolicy::Am,
            "FailedContainer" => LogPolicy::Failed,
            "AMOrFailedContainer" => LogPolicy::AmOrFailed,
            "FailedOrKilledContainer" => LogPolicy::FailedOrKilled,
            "SampleContainer" => LogPolicy::Sample,
            "LimitSizeContainer" => LogPolicy::LimitSize,
            _ => return None,
        })
    }
}

impl LogSettings {
    pub(super) fn read(reader: &mut Reader, file_systems: &FileSystemSettings) -> Self {
        LogSettings {
            local_retention: reader.get(&LOCAL_RETENTION),
            cap: reader.get(&CAP_ENABLED).then(|| LogCap {
                interval: reader.get(&CAP_INTERVAL),
                directory_bytes: reader.get(&DIRECTORY_CAP),
                total_bytes: reader.get(&TOTAL_CAP),
            }),
            aggregation: reader
                .get(&AGGREGATES_LOGS)
                .then(|| AggregationSettings::read(reader, file_systems)),
        }
    }
}

impl AggregationSettings {
    /// The directory to which nodes upload, unless aggregation is off.
    pub fn upload_root(reader: &mut Reader, file_systems: &FileSystemSettings) -> Option<FileUrl> {
        if !reader.get(&AGGREGATES_LOGS) {
            return None;
        }
        let format = tfile_name(reader);
        Some(root(reader, &format, file_systems))
    }

    /// Each root and suffix under which a NodeManager of any implementation or version may have
    /// left logs.
    pub fn log_roots(reader: &mut Reader) -> Vec<(FileUrl, String)> {
        let usual_root = reader.get(&ROOT);
        let plain_suffix = reader.get(&SUFFIX);
        let mut places = Vec::new();
        for format in reader.get(&FORMATS) {
            let root = reader.get_for(&FORMAT_ROOT, &[&format]).unwrap_or(usual_root.clone());
            let own_suffix = reader.get_for(&FORMAT_SUFFIX, &[&format]);
            let suffix = own_suffix.unwrap_or(format!("{plain_suffix}-{}", format.to_lowercase()));
            places.extend([(root.clone(), suffix), (root, plain_suffix.clone())]);
        }
        places
    }

    fn read(reader: &mut Reader, file_systems: &FileSystemSettings) -> Self {
        let format = tfile_name(reader);
        let usual_suffix = format!("{}-{}", reader.get(&SUFFIX), format.to_lowercase());
        let max_files = usize::try_from(reader.get(&MAX_FILES)).ok().filter(|&count| count > 0);
        AggregationSettings {
            root: root(reader, &format, file_systems),
            root_group: reader.get(&ROOT_GROUP),
            suffix: reader.get_for(&FORMAT_SUFFIX, &[&format]).unwrap_or(usual_suffix),
            is_bucketed: reader.get(&BUCKETED),
            is_compressed: is_compressed(reader),
            policy: policy(reader),
            policy_parameters: reader.get(&POLICY_PARAMETERS),
            roll_interval: roll_interval(reader),
            max_files: max_files.unwrap_or(DEFAULT_MAX_FILES),
            parallel_uploads: reader.get(&PARALLEL_UPLOADS) as usize,
            retry_limit: reader.get(&RETRY_LIMIT),
            removes_local_logs: reader.get(&LOCAL_CLEANUP),
            retention: retention(reader),
            server: reader.get(&SERVER),
        }
    }
}

/// The site's name for TFile. Hadoop writes the first of its formats, and reads any of them.
fn tfile_name(reader: &mut Reader) -> String {
    let mut formats = reader.get(&FORMATS);
    let is_tfile = |name: &String| match reader.optional_for(&FORMAT_CLASS, &[name]) {
        Some(class) => class == TFILE_CLASS,
        None => name == "TFile",
    };
    let Some(index) = formats.iter().position(is_tfile) else {
        let remedy = "logs are written only as TFile, where `yarn logs` would not look; add TFile \
                      to this list";
        reader.error(FORMATS.name, remedy);
        return "TFile".to_owned();
    };
    if index > 0 {
        let message = format!(
            "{} is unsupported: logs are written as TFile, which `yarn logs` reads too, and only \
             those are deleted when they are old",
            quoted(&formats[0])
        );
        reader.warn(FORMATS.name, message);
    }
    formats.swap_remove(index)
}

/// Reads the remote log directory. One that cannot be reached is an error, because the logs would
/// stay on the nodes until their disks were full.
fn root(reader: &mut Reader, format: &str, file_systems: &FileSystemSettings) -> FileUrl {
    let (key, root) = match reader.get_for(&FORMAT_ROOT, &[format]) {
        Some(root) => (FORMAT_ROOT.name_for(&[format]), root),
        None => (ROOT.name.to_owned(), reader.get(&ROOT)),
    };
    let root = file_systems.qualify(&root);
    if let Err(why) = file_systems.locate(&root) {
        let root = quoted(&root.to_string());
        let switch = AGGREGATES_LOGS.name;
        let remedy = format!("name another directory, or set {switch} to false");
        reader.error(&key, format!("logs cannot be uploaded to {root}: {why}; {remedy}"));
    }
    root
}

fn is_compressed(reader: &mut Reader) -> bool {
    match reader.get(&COMPRESSION).as_str() {
        "none" => return false,
        "gz" => {}
        "lzo" => reader
            .warn(COMPRESSION.name, "lzo is unsupported: logs get gz, which every reader takes"),
        other => reader.error(
            COMPRESSION.name,
            format!("{} is not a compression of TFile; write none or gz", quoted(other)),
        ),
    }
    true
}

fn policy(reader: &mut Reader) -> LogPolicy {
    let class = reader.get(&POLICY);
    LogPolicy::of_class(&class).unwrap_or_else(|| {
        let message = format!(
            "{} is unsupported: only Hadoop's own policies are built in, so every container's \
             logs are uploaded",
            quoted(&class)
        );
        reader.warn(POLICY.name, message);
        LogPolicy::All
    })
}

fn roll_interval(reader: &mut Reader) -> Option<Duration> {
    let wanted = reader.get(&ROLL);
    let least = reader.get(&MIN_ROLL);
    if wanted > 0 && wanted < least && !reader.get(&ALLOWS_ANY_ROLL) {
        reader.warn(ROLL.name, format!("is raised to {least}; lower {} too", MIN_ROLL.name));
        return positive_seconds(least);
    }
    positive_seconds(wanted)
}

fn retention(reader: &mut Reader) -> Option<LogRetention> {
    let age = Duration::from_secs(reader.get(&RETENTION).try_into().ok()?);
    let usual_interval = (age / 10).max(Duration::from_secs(1));
    Some(LogRetention {
        age,
        interval: positive_seconds(reader.get(&SWEEP_INTERVAL)).unwrap_or(usual_interval),
        covers_older_layout: reader.get(&INCLUDE_OLDER),
        deletes_earlier_logs: reader.get(&DELETES_EARLIER),
    })
}

fn positive_seconds(seconds: i64) -> Option<Duration> {
    (seconds > 0).then(|| Duration::from_secs(seconds.unsigned_abs()))
}
