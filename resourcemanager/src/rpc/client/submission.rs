//! Decodes an `ApplicationSubmissionContext`. The service layer checks what it says.

use protobuf::Message;
use spinnery_protocol::security::Credentials;
use spinnery_protocol::{ExceptionClass, Typed, wire};
use spinnery_records::ResourceTypes;

use crate::core::EncodedLaunchContext;
use crate::rpc::RpcResult;
use crate::service::SubmissionRequest;

pub fn decode(
    message: wire::ApplicationSubmissionContext,
    types: &ResourceTypes,
) -> RpcResult<SubmissionRequest> {
    if message.application_id.is_none() {
        return Err(ExceptionClass::YARN.with("The submission has no application id"));
    }
    let mut request = SubmissionRequest {
        id: message.application_id.decode(),
        name: message.application_name().to_owned(),
        kind: message.application_type().to_owned(),
        queue: message.queue().to_owned(),
        priority: message.priority.as_ref().map(wire::Priority::decode),
        is_unmanaged: message.unmanaged_am(),
        am_launch_context: message.am_container_spec.as_ref().map(encoded).transpose()?,
        am_size: None,
        am_asks: Vec::new(),
        max_attempts: message.max_app_attempts(),
        failure_window_ms: message.attempt_failures_validity_interval(),
        keep_containers: message.keep_containers_across_application_attempts(),
        cancel_tokens_when_complete: message.cancel_tokens_when_complete(),
        lifetime_seconds: message.application_timeouts.first().map(|timeout| timeout.timeout()),
        acls: message.am_container_spec.decode_acls(),
        log_aggregation_context: message
            .log_aggregation_context
            .as_ref()
            .map(|context| context.decode()),
        has_reservation: message.reservation_id.is_some(),
        tags: message.application_tags,
        partition: message.node_label_expression,
    };
    // What will not be used may be malformed, as it may in Hadoop.
    if !request.is_unmanaged {
        let credentials = Credentials::parse(message.am_container_spec.tokens());
        credentials.map_err(|error| ExceptionClass::YARN.with(error))?;
        let asks = message.am_container_resource_request.iter().map(|ask| ask.decode(types));
        request.am_asks = asks.collect::<RpcResult<_>>()?;
        if request.am_asks.is_empty() {
            request.am_size =
                message.resource.as_ref().map(|size| size.decode(types)).transpose()?;
        }
    }
    Ok(request)
}

fn encoded(context: &wire::ContainerLaunchContext) -> RpcResult<EncodedLaunchContext> {
    let bytes = context.write_to_bytes().map_err(|error| ExceptionClass::YARN.with(error))?;
    Ok(EncodedLaunchContext(bytes.into()))
}
