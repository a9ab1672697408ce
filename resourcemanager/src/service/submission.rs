//! Checks a submission, and refuses at once what could only fail later.

use std::sync::Arc;
use std::time::Duration;

use spinnery_conf::ResourceManagerSettings;
use spinnery_records::{
    ApplicationAcls, ApplicationId, Ask, ExecutionType, Location, LogAggregationContext, Priority,
    RequestKey, Resources,
};

use super::job_tokens::{check_tokens_conf, only_tokens_of};
use super::{Result, ServiceError, check_length};
use crate::core::{AmSpec, EncodedLaunchContext, Identity, Submission};

const MAX_LAUNCH_CONTEXT_BYTES: usize = 8 * 1024 * 1024;
/// The log aggregation context is copied into every container's token.
const MAX_LOG_AGGREGATION_CONTEXT_BYTES: usize = 16 * 1024;
/// About what the numbers of one ask take in the store.
const FIXED_ASK_BYTES: usize = 100;
/// Hadoop cuts an application's type to this many characters.
const MAX_KIND_CHARS: usize = 20;

/// Hadoop's `ApplicationSubmissionContext` as a client gave it, before any check.
pub struct SubmissionRequest {
    pub id: ApplicationId,
    pub name: String,
    /// The application's type, such as `SPARK`.
    pub kind: String,
    pub tags: Vec<String>,
    pub queue: String,
    pub priority: Option<Priority>,
    /// The node label of the asks that name none.
    pub partition: Option<String>,
    /// Whether the user starts the ApplicationMaster (AM), outside the cluster.
    pub is_unmanaged: bool,
    pub am_launch_context: Option<EncodedLaunchContext>,
    /// The size of the AM's container. It counts only if `am_asks` is empty.
    pub am_size: Option<Resources>,
    pub am_asks: Vec<Ask>,
    /// Zero or less stands for the cluster's default.
    pub max_attempts: i32,
    /// How long a failed attempt counts. Zero or less is for ever.
    pub failure_window_ms: i64,
    pub keep_containers: bool,
    pub cancel_tokens_when_complete: bool,
    pub lifetime_seconds: Option<i64>,
    pub acls: ApplicationAcls,
    pub log_aggregation_context: Option<LogAggregationContext>,
    pub has_reservation: bool,
}

impl SubmissionRequest {
    /// The size that is held against ZooKeeper's limit on a node: that of every field whose length
    /// the client chooses.
    fn size_bytes(&self) -> u64 {
        let required = [&self.name, &self.kind, &self.queue].into_iter().chain(&self.tags);
        let optional = [&self.partition, &self.acls.view, &self.acls.modify].into_iter().flatten();
        let texts: usize = required.chain(optional).map(String::len).sum();
        let ask_bytes = |ask: &Ask| {
            FIXED_ASK_BYTES
                + ask.location.name().len()
                + ask.partition.as_deref().map_or(0, str::len)
        };
        let asks: usize = self.am_asks.iter().map(ask_bytes).sum();
        let launch = self.am_launch_context.as_ref().map_or(0, |launch| launch.0.len());
        let logs = self.log_aggregation_context.as_ref().map_or(0, text_bytes_of);
        (texts + asks + launch + logs) as u64
    }

    pub(super) fn validate(
        self,
        submitter: Identity,
        settings: &ResourceManagerSettings,
    ) -> Result<Submission> {
        if self.has_reservation {
            return Err(ServiceError::Unsupported("the reservation system"));
        }
        let size_bytes = self.size_bytes();
        let launch = self.am_launch_context;
        if launch.as_ref().is_some_and(|launch| launch.0.len() > MAX_LAUNCH_CONTEXT_BYTES) {
            return Err(ServiceError::Invalid(format!(
                "The ApplicationMaster's launch context is over {MAX_LAUNCH_CONTEXT_BYTES} bytes"
            )));
        }
        if let Some((launch, renewal)) = launch.as_ref().zip(settings.renewal.as_ref()) {
            check_tokens_conf(launch, renewal)?;
        }
        let size_check = settings.recovery.check_submission_size(self.id, size_bytes);
        size_check.map_err(ServiceError::Invalid)?;
        let lifetime = self.lifetime_seconds.map(lifetime).transpose()?;
        check_length("label", self.partition.as_deref().unwrap_or_default())?;
        check_length("application's name", &self.name)?;
        check_tags(&self.tags, settings)?;
        check_length("queue's name", &self.queue)?;
        let am = match launch {
            _ if self.is_unmanaged && settings.renewal.is_none() => None,
            launch if self.is_unmanaged => {
                let tokens = launch.as_ref().and_then(only_tokens_of);
                tokens.map(|launch| AmSpec { asks: Vec::new(), launch })
            }
            Some(launch) => Some(AmSpec { asks: am_asks(self.am_size, self.am_asks)?, launch }),
            None => {
                let missing = "The submission has no launch context for its ApplicationMaster";
                return Err(ServiceError::Invalid(missing.into()));
            }
        };
        let failure_window_ms = u64::try_from(self.failure_window_ms).ok().filter(|&ms| ms > 0);
        Ok(Submission {
            id: self.id,
            submitter,
            name: self.name,
            kind: self.kind.chars().take(MAX_KIND_CHARS).collect(),
            tags: self.tags,
            tagged_groups: Vec::new(),
            queue: self.queue,
            priority: self.priority,
            partition: self.partition.map(|label| label.trim().into()),
            am,
            max_attempts: u32::try_from(self.max_attempts).ok().filter(|&limit| limit > 0),
            failure_window: failure_window_ms.map(Duration::from_millis),
            keep_containers: self.keep_containers,
            keep_tokens: !self.cancel_tokens_when_complete,
            lifetime,
            acls: self.acls,
            log_aggregation_context: self
                .log_aggregation_context
                .map(checked_log_aggregation_context)
                .transpose()?,
        })
    }
}

fn lifetime(seconds: i64) -> Result<Duration> {
    if seconds <= 0 {
        return Err(ServiceError::Invalid(format!(
            "Invalid application timeout, value={seconds} for type=LIFETIME"
        )));
    }
    Ok(Duration::from_secs(seconds.unsigned_abs()))
}

fn text_bytes_of(context: &LogAggregationContext) -> usize {
    let texts = [
        &context.include,
        &context.exclude,
        &context.rolled_include,
        &context.rolled_exclude,
        &context.policy,
        &context.policy_parameters,
    ];
    texts.into_iter().flatten().map(String::len).sum()
}

fn checked_log_aggregation_context(
    context: LogAggregationContext,
) -> Result<Arc<LogAggregationContext>> {
    if text_bytes_of(&context) > MAX_LOG_AGGREGATION_CONTEXT_BYTES {
        return Err(ServiceError::Invalid(format!(
            "The log aggregation context is over {MAX_LOG_AGGREGATION_CONTEXT_BYTES} bytes"
        )));
    }
    Ok(Arc::new(context))
}

fn check_tags(tags: &[String], settings: &ResourceManagerSettings) -> Result<()> {
    let max_tags = settings.max_tags;
    let max_length = settings.max_tag_length;
    // Hadoop wraps this exception, which leaves its name at the head of the message.
    let refuse = |why: String| {
        Err(ServiceError::Invalid(format!("java.lang.IllegalArgumentException: {why}")))
    };
    if tags.len() > max_tags {
        return refuse(format!(
            "Too many applicationTags, a maximum of only {max_tags} are allowed!"
        ));
    }
    for tag in tags {
        if tag.chars().count() > max_length {
            return refuse(format!(
                "Tag {tag:.200} is too long, maximum allowed length of a tag is {max_length}"
            ));
        }
        if !tag.chars().all(|character| matches!(character, ' '..='~')) {
            return refuse(format!(
                "A tag can only have ASCII characters! Invalid tag - {}",
                tag.escape_debug()
            ));
        }
    }
    Ok(())
}

/// Whatever the client wrote, the result describes one guaranteed container, of the size asked for
/// anywhere.
fn am_asks(size: Option<Resources>, asks: Vec<Ask>) -> Result<Vec<Ask>> {
    let invalid = ServiceError::InvalidAmRequest;
    let key = RequestKey { request_id: -1, ..RequestKey::default() };
    if asks.is_empty() {
        return Ok(vec![Ask::anywhere(key, size.ok_or(invalid("no resources requested"))?, 1)]);
    }
    let (anywhere, local): (Vec<_>, Vec<_>) =
        asks.into_iter().partition(|ask| ask.location == Location::Anywhere);
    let size = match &anywhere[..] {
        [only] => only.size,
        [] => return Err(invalid("no resource request specified with *")),
        _ => return Err(invalid("only one resource request with * is allowed")),
    };
    let execution_type = ExecutionType::Guaranteed;
    let asks = anywhere.into_iter().chain(local);
    Ok(asks.map(|ask| Ask { key, size, count: 1, execution_type, ..ask }).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_size_counts_every_field_of_any_length() {
        let text = |length| "x".repeat(length);
        let request = SubmissionRequest {
            id: ApplicationId { cluster_timestamp: 1, number: 1 },
            name: text(1),
            kind: text(2),
            tags: vec![text(4), text(8)],
            queue: text(16),
            priority: None,
            partition: Some(text(32)),
            is_unmanaged: false,
            am_launch_context: Some(EncodedLaunchContext([0; 64].into())),
            am_size: None,
            am_asks: Vec::new(),
            max_attempts: 0,
            failure_window_ms: 0,
            keep_containers: false,
            cancel_tokens_when_complete: true,
            lifetime_seconds: None,
            acls: ApplicationAcls { view: Some(text(128)), modify: Some(text(256)) },
            log_aggregation_context: Some(LogAggregationContext {
                include: Some(text(512)),
                ..Default::default()
            }),
            has_reservation: false,
        };
        assert_eq!(request.size_bytes(), 1023);
    }
}
