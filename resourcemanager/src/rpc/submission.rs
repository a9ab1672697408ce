//! Reads a submission, and refuses at once what could only fail later.

use std::sync::Arc;
use std::time::Duration;

use protobuf::Message;
use spinnery_protocol::security::Credentials;
use spinnery_protocol::{ExceptionClass, Typed, wire};
use spinnery_records::{Ask, Location, LogAggregationContext, RequestKey, ResourceTypes};

use super::{Answer, short_text, unsupported};
use crate::Cluster;
use crate::core::{AmSpec, Caller, EncodedLaunchContext, Submission};

const MAX_LAUNCH_CONTEXT_BYTES: u64 = 8 * 1024 * 1024;
/// They are copied into every container's token.
const MAX_LOG_RULES_BYTES: u64 = 16 * 1024;
/// Hadoop cuts an application's type to this many characters.
const MAX_KIND_CHARS: usize = 20;

pub fn decode(
    cluster: &Cluster,
    submitter: Caller,
    mut message: wire::ApplicationSubmissionContext,
) -> Answer<Submission> {
    let id = message.application_id.decode();
    crate::audit::note_subject(id);
    if message.application_id.is_none() {
        return Err(ExceptionClass::YARN.with("The submission has no application id"));
    }
    if message.reservation_id.is_some() {
        return Err(unsupported("the reservation system"));
    }
    if message.am_container_spec.compute_size() > MAX_LAUNCH_CONTEXT_BYTES {
        let excess =
            format_args!("The master's launch context is over {MAX_LAUNCH_CONTEXT_BYTES} bytes");
        return Err(ExceptionClass::YARN.with(excess));
    }
    (cluster.settings.recovery.check_submission_size(id, message.compute_size()))
        .map_err(|excess| ExceptionClass::YARN.with(excess))?;
    let lifetime = match message.application_timeouts.first().map(|timeout| timeout.timeout()) {
        Some(seconds @ ..=0) => {
            let invalid =
                format_args!("Invalid application timeout, value={seconds} for type=LIFETIME");
            return Err(ExceptionClass::YARN.with(invalid));
        }
        seconds => seconds.map(|seconds| Duration::from_secs(seconds.unsigned_abs())),
    };
    let partition =
        message.node_label_expression.take().map(|label| short_text("label", label)).transpose()?;
    let positive = |number: i64| u64::try_from(number).ok().filter(|&number| number > 0);
    Ok(Submission {
        id,
        submitter,
        name: short_text("application's name", message.application_name().to_owned())?,
        kind: message.application_type().chars().take(MAX_KIND_CHARS).collect(),
        tags: tags(cluster, &message.application_tags)?,
        tagged_groups: Vec::new(),
        queue: short_text("queue's name", message.queue().to_owned())?,
        priority: message.priority.as_ref().map(wire::Priority::decode),
        partition: partition.map(|label| label.trim().into()),
        am: (!message.unmanaged_am()).then(|| am(&message, &cluster.types)).transpose()?,
        max_attempts: u32::try_from(message.max_app_attempts()).ok().filter(|&limit| limit > 0),
        failure_window: positive(message.attempt_failures_validity_interval())
            .map(Duration::from_millis),
        keep_containers: message.keep_containers_across_application_attempts(),
        lifetime,
        acls: message.am_container_spec.decode_acls(),
        log_rules: message.log_aggregation_context.as_ref().map(log_rules).transpose()?,
    })
}

fn log_rules(message: &wire::LogAggregationContext) -> Answer<Arc<LogAggregationContext>> {
    if message.compute_size() > MAX_LOG_RULES_BYTES {
        let excess =
            format_args!("The log aggregation context is over {MAX_LOG_RULES_BYTES} bytes");
        return Err(ExceptionClass::YARN.with(excess));
    }
    Ok(message.decode().into())
}

fn tags(cluster: &Cluster, tags: &[String]) -> Answer<Vec<String>> {
    let max_tags = cluster.settings.max_tags;
    let max_length = cluster.settings.max_tag_length;
    let refuse = |why: String| {
        Err(ExceptionClass::YARN.with(format_args!("java.lang.IllegalArgumentException: {why}")))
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
    Ok(tags.to_vec())
}

fn am(message: &wire::ApplicationSubmissionContext, types: &ResourceTypes) -> Answer<AmSpec> {
    let context = (message.am_container_spec.as_ref()).ok_or_else(|| {
        ExceptionClass::YARN.with("The submission has no launch context for its master")
    })?;
    Credentials::parse(context.tokens()).map_err(|error| ExceptionClass::YARN.with(error))?;
    let launch = context.write_to_bytes().map_err(|error| ExceptionClass::YARN.with(error))?;
    Ok(AmSpec { asks: am_asks(message, types)?, launch: EncodedLaunchContext(launch.into()) })
}

/// Whatever the client wrote, the asks describe one container, of the size asked for anywhere.
fn am_asks(
    message: &wire::ApplicationSubmissionContext,
    types: &ResourceTypes,
) -> Answer<Vec<Ask>> {
    let invalid = |why| {
        ExceptionClass::INVALID_RESOURCE_REQUEST
            .with(format_args!("Invalid resource request, {why}"))
    };
    let key = RequestKey { request_id: -1, ..RequestKey::default() };
    if message.am_container_resource_request.is_empty() {
        let size = message.resource.as_ref().ok_or_else(|| invalid("no resources requested"))?;
        return Ok(vec![Ask::anywhere(key, size.decode(types)?, 1)]);
    }
    let asks: Vec<Ask> = message
        .am_container_resource_request
        .iter()
        .map(|ask| ask.decode(types))
        .collect::<Answer<_>>()?;
    let (anywhere, local): (Vec<_>, Vec<_>) =
        asks.into_iter().partition(|ask| ask.location == Location::Anywhere);
    let size = match &anywhere[..] {
        [only] => only.size,
        [] => return Err(invalid("no resource request specified with *")),
        _ => return Err(invalid("only one resource request with * is allowed")),
    };
    Ok(anywhere.into_iter().chain(local).map(|ask| Ask { key, size, count: 1, ..ask }).collect())
}
