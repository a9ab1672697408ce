//! How the ResourceManager renews and cancels its applications' delegation tokens.

use std::time::Duration;

use super::{FileSystemSettings, FileUrl};
use crate::Reader;
use crate::keys::keys;
use crate::node::logs::AggregationSettings;
use crate::resourcemanager::{AGGREGATES_LOGS, NODE_EXPIRY};
use crate::values::{Count, Flag, Millis, Positive, TimeSpan};

keys! {
    "Renewal of applications' tokens", read by "the ResourceManager, under Kerberos";
    IS_PROXY_USER: Flag = "yarn.resourcemanager.proxy-user-privileges.enabled" or "false",
        "Whether the ResourceManager fetches HDFS and KMS tokens in a user's name, for \
         localization and log aggregation. It must be a proxy user of both.";
    REPLACEMENT_MARGIN: Millis = "yarn.resourcemanager.system-credentials.valid-time-remaining"
        or "10800000",
        "How long before a token's maximum date such new ones are fetched. At most half of its \
         lifetime counts.";
    ALWAYS_CANCELS: Flag = "yarn.resourcemanager.delegation-token.always-cancel" or "false",
        "Whether tokens are cancelled at the end even if their application has asked to keep them.";
    MAX_TOKENS_CONF: Count = "yarn.resourcemanager.delegation-token.max-conf-size-bytes" or "12800",
        "The largest `tokens_conf` that an application may bring.";
    MAX_CALLS: Positive = "yarn.resourcemanager.delegation-token-renewer.thread-count" or "50",
        "How many tokens are renewed at once. One server gets at most a fifth of these calls, and \
         one user half.";
    SUBMISSION_TIMEOUT: TimeSpan<1> = "yarn.resourcemanager.delegation-token-renewer.thread-timeout"
        or "60s",
        "A new application fails if its tokens cannot be renewed within this time.";
}

/// The settings of the ResourceManager's token renewer.
#[derive(Clone, Debug, Default)]
pub struct RenewalSettings {
    pub file_systems: FileSystemSettings,
    /// Absent unless the ResourceManager is a proxy user.
    pub system_credentials: Option<SystemCredentialSettings>,
    pub always_cancels: bool,
    /// How long an application keeps its tokens after its end, so that nodes can upload its logs.
    pub release_delay: Duration,
    pub max_tokens_conf_bytes: usize,
    /// The most calls to servers at one time.
    pub max_calls: usize,
    pub submission_timeout: Duration,
}

/// The tokens that the ResourceManager fetches in users' names, and sends to the nodes.
#[derive(Clone, Debug, Default)]
pub struct SystemCredentialSettings {
    /// A URL on each file system that they are for.
    pub urls: Vec<FileUrl>,
    /// How long before a token's maximum date they are fetched.
    pub margin: Duration,
}

impl RenewalSettings {
    /// The key of `max_tokens_conf_bytes`, for messages.
    pub const MAX_TOKENS_CONF_KEY: &str = MAX_TOKENS_CONF.name;
    /// The key of `submission_timeout`, for messages.
    pub const SUBMISSION_TIMEOUT_KEY: &str = SUBMISSION_TIMEOUT.name;

    /// Reads the settings, after adding hdfs-site.xml to the files of `reader`.
    pub fn read(reader: &mut Reader) -> Self {
        let file_systems = FileSystemSettings::read(reader);
        let mut urls = vec![FileUrl::parse("/")];
        let mut release_delay = Duration::ZERO;
        if reader.get(&AGGREGATES_LOGS) {
            urls.extend(AggregationSettings::log_roots(reader).into_iter().map(|(root, _)| root));
            release_delay = reader.get(&NODE_EXPIRY);
        }
        let margin = reader.get(&REPLACEMENT_MARGIN);
        let timeout = reader.get(&SUBMISSION_TIMEOUT).filter(|timeout| !timeout.is_zero());
        RenewalSettings {
            file_systems,
            system_credentials: reader
                .get(&IS_PROXY_USER)
                .then_some(SystemCredentialSettings { urls, margin }),
            always_cancels: reader.get(&ALWAYS_CANCELS),
            release_delay,
            max_tokens_conf_bytes: reader.get(&MAX_TOKENS_CONF) as usize,
            max_calls: reader.get(&MAX_CALLS) as usize,
            submission_timeout: timeout.unwrap_or(Duration::from_mins(1)),
        }
    }
}
