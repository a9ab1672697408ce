//! Submission over REST, which the site must allow.

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use spinnery_records::{
    ApplicationId, Ask, LogAggregationContext, Priority, RequestKey, ResourceTypes, Resources,
};
use spinnery_web::fields;
use spinnery_web::rest::{Document, Input, RestError, RestResult, text};

use super::{PREFIX, RestRequest, amounts, launch_context};
use crate::service::{Operation, SubmissionRequest};

pub async fn new_application(RestRequest { services, caller, .. }: RestRequest) -> RestResult {
    let (id, maximum) = services.applications.new_application(&caller).await?;
    let content = fields! {
        "application-id": text(id),
        "maximum-resource-capability": amounts(services.reports.resource_types(), maximum),
    };
    Ok(Document::bare("NewApplication", content))
}

pub async fn submit(
    request: RestRequest,
    headers: HeaderMap,
    body: Result<Input, RestError>,
) -> Result<Response, RestError> {
    let info = request.services.reports.info();
    let submission = body.and_then(|body| {
        read(&body.within("application-submission-context"), &info.resource_types)
    });
    let submission = request.audit_if_refused(Operation::Submit, submission)?;
    let id = submission.id;
    request.services.applications.submit(&request.caller, submission).await?;
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok());
    let origin =
        host.map_or(info.urls.own().to_owned(), |host| format!("{}://{host}", info.urls.scheme()));
    let location = format!("{origin}{PREFIX}/apps/{id}");
    Ok((StatusCode::ACCEPTED, [(header::LOCATION, location)]).into_response())
}

/// Reads Hadoop's `ApplicationSubmissionContextInfo`. What is absent gets the default that it has
/// over RPC.
fn read(body: &Input, types: &ResourceTypes) -> Result<SubmissionRequest, RestError> {
    let id: String = body.required("application-id")?;
    let id: ApplicationId = (id.parse())
        .map_err(|_| RestError::bad_request(format_args!("Could not parse application id {id}")))?;
    let non_empty =
        |name| Ok::<_, RestError>(body.parsed::<String>(name)?.filter(|text| !text.is_empty()));
    let is_unmanaged = body.parsed("unmanaged-AM")?.unwrap_or(false);
    let am_size = match body.part("resource") {
        Some(size) if !is_unmanaged => Some(resources(&size, types)?),
        _ => None,
    };
    let labelled_ask = non_empty("am-container-node-label-expression")?.map(|label| Ask {
        partition: Some(label.trim().into()),
        ..Ask::anywhere(RequestKey::default(), am_size.unwrap_or_default(), 1)
    });
    let tags = body.part("application-tags").map(|tags| tags.texts("tag")).transpose()?;
    let mut tags: Vec<String> = tags.iter().flatten().map(|tag| tag.to_lowercase()).collect();
    tags.sort();
    tags.dedup();
    let name = body.text("application-name")?.unwrap_or("N/A".into());
    let launch = body.part("am-container-spec").as_ref().map(launch_context::read).transpose()?;
    let (am_launch_context, acls) = launch.unzip();
    Ok(SubmissionRequest {
        id,
        name,
        kind: body.text("application-type")?.unwrap_or("YARN".into()),
        tags,
        queue: non_empty("queue")?.unwrap_or("default".into()),
        priority: body.parsed("priority")?.map(Priority),
        partition: body.parsed("app-node-label-expression")?,
        is_unmanaged,
        am_launch_context,
        am_size,
        am_asks: labelled_ask.into_iter().collect(),
        max_attempts: body.parsed("max-app-attempts")?.unwrap_or(0),
        failure_window_ms: body.parsed("attempt-failures-validity-interval")?.unwrap_or(-1),
        keep_containers: body
            .parsed("keep-containers-across-application-attempts")?
            .unwrap_or(false),
        cancel_tokens_when_complete: body.parsed("cancel-tokens-when-complete")?.unwrap_or(true),
        lifetime_seconds: None,
        acls: acls.unwrap_or_default(),
        log_aggregation_context: body
            .part("log-aggregation-context")
            .as_ref()
            .map(log_aggregation_context)
            .transpose()?,
        has_reservation: non_empty("reservation-id")?.is_some(),
    })
}

/// Reads Hadoop's `ResourceInfo`. As over RPC, a type that the cluster lacks is passed over, and so
/// are memory and vcores in the list of types.
pub fn resources(input: &Input, types: &ResourceTypes) -> Result<Resources, RestError> {
    let mut resources = Resources::new(
        not_negative("memory-mb", input.parsed("memory")?.unwrap_or(0))?,
        not_negative("vcores", input.parsed::<i32>("vCores")?.unwrap_or(0).into())?,
    );
    let listed = input.part("resourceInformations").map(|list| list.each("resourceInformation"));
    for entry in listed.iter().flatten() {
        let name: String = entry.required("name")?;
        let value = entry.required("value")?;
        let units = entry.text("units")?.unwrap_or_default();
        if let Some(index) = types.index_of(&name).filter(|&index| index > Resources::VCORES) {
            let amount = types.convert(index, not_negative(&name, value)?, &units);
            resources[index] = amount.map_err(|error| {
                RestError::bad_request(format_args!("Invalid amount of {name}: {error}"))
            })?;
        }
    }
    Ok(resources)
}

fn not_negative(name: &str, amount: i64) -> Result<u64, RestError> {
    u64::try_from(amount).map_err(|_| {
        RestError::bad_request(format_args!(
            "Invalid resource request! Cannot allocate containers as requested resource is less \
             than 0! Requested resource type=[{name}], Requested amount={amount}"
        ))
    })
}

fn log_aggregation_context(input: &Input) -> Result<LogAggregationContext, RestError> {
    Ok(LogAggregationContext {
        include: input.text("log-include-pattern")?,
        exclude: input.text("log-exclude-pattern")?,
        rolled_include: input.text("rolled-log-include-pattern")?,
        rolled_exclude: input.text("rolled-log-exclude-pattern")?,
        policy: input.text("log-aggregation-policy-class-name")?,
        policy_parameters: input.text("log-aggregation-policy-parameters")?,
    })
}
