//! Submission, which the site must allow.

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD_INDIFFERENT;
use percent_encoding::percent_decode_str;
use protobuf::EnumOrUnknown;
use spinnery_protocol::security::{Credentials, read_token};
use spinnery_protocol::wire::container_launch_context::StringLocalResourceMap;
use spinnery_protocol::{Typed, field, wire};
use spinnery_records::{ApplicationId, Priority};
use spinnery_web::fields;
use spinnery_web::rest::{Answer, Document, Input, RestError, text};

use super::changes::named;
use super::{PREFIX, PageRequest, amounts};
use crate::Cluster;
use crate::rpc::ClientPort;

fn check_allowed(cluster: &Cluster) -> Result<(), RestError> {
    match cluster.settings.rest.takes_submissions {
        true => Ok(()),
        false => Err(RestError::forbidden(
            "App submission via REST is disabled. \
             Set yarn.webapp.enable-rest-app-submissions to true to allow it.",
        )),
    }
}

pub async fn new_application(visit: PageRequest) -> Answer {
    let request = check_allowed(&visit.cluster).map(|()| wire::GetNewApplicationRequest::new());
    let reply = visit.change(ClientPort, ClientPort::new_application, request).await?;
    let types = &visit.cluster.types;
    let maximum = reply.maximum_capability.decode(types).map_err(RestError::unavailable)?;
    let content = fields! {
        "application-id": text(reply.application_id.decode()),
        "maximum-resource-capability": amounts(types, maximum),
    };
    Ok(Document::bare("NewApplication", content))
}

pub async fn submit(
    visit: PageRequest,
    headers: HeaderMap,
    body: Result<Input, RestError>,
) -> Result<Response, RestError> {
    let submission = (check_allowed(&visit.cluster).and(body))
        .and_then(|body| read(&body.within("application-submission-context")));
    let id =
        submission.as_ref().map(|it| it.application_id.decode().to_string()).unwrap_or_default();
    let request = submission.map(|it| wire::SubmitApplicationRequest {
        application_submission_context: field(it),
        ..Default::default()
    });
    visit.change(ClientPort, ClientPort::submit, request).await?;
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok());
    let origin = host.map_or(visit.cluster.web_url.clone(), |host| format!("http://{host}"));
    let location = format!("{origin}{PREFIX}/apps/{id}");
    Ok((StatusCode::ACCEPTED, [(header::LOCATION, location)]).into_response())
}

fn read(body: &Input) -> Result<wire::ApplicationSubmissionContext, RestError> {
    let id: String = body.required("application-id")?;
    let id: ApplicationId = (id.parse())
        .map_err(|_| RestError::bad_request(format_args!("Could not parse application id {id}")))?;
    let given = |name| Ok::<_, RestError>(body.parsed::<String>(name)?.filter(|it| !it.is_empty()));
    let size = body.part("resource").as_ref().map(resources).transpose()?;
    let labelled_ask =
        given("am-container-node-label-expression")?.map(|label| wire::ResourceRequest {
            resource_name: Some("*".into()),
            capability: size.clone().into(),
            num_containers: Some(1),
            node_label_expression: Some(label),
            ..Default::default()
        });
    let tags = body.part("application-tags").map(|tags| tags.texts("tag")).transpose()?;
    let mut tags: Vec<String> = tags.iter().flatten().map(|tag| tag.to_lowercase()).collect();
    tags.sort();
    tags.dedup();
    Ok(wire::ApplicationSubmissionContext {
        application_id: field(id),
        application_name: body.text("application-name")?,
        application_type: body.text("application-type")?,
        queue: given("queue")?,
        priority: body.parsed("priority")?.map(|number| Priority(number).into()).into(),
        am_container_spec: body
            .part("am-container-spec")
            .as_ref()
            .map(launch_context)
            .transpose()?
            .into(),
        unmanaged_am: body.parsed("unmanaged-AM")?,
        max_app_attempts: body.parsed("max-app-attempts")?,
        resource: size.into(),
        am_container_resource_request: labelled_ask.into_iter().collect(),
        keep_containers_across_application_attempts: body
            .parsed("keep-containers-across-application-attempts")?,
        attempt_failures_validity_interval: body.parsed("attempt-failures-validity-interval")?,
        log_aggregation_context: body
            .part("log-aggregation-context")
            .as_ref()
            .map(log_rules)
            .transpose()?
            .into(),
        reservation_id: given("reservation-id")?.map(|_| wire::Empty::new()).into(),
        node_label_expression: body.parsed("app-node-label-expression")?,
        application_tags: tags,
        ..Default::default()
    })
}

pub fn resources(input: &Input) -> Result<wire::Resource, RestError> {
    let listed = input.part("resourceInformations").map(|it| it.each("resourceInformation"));
    let amount = |entry: &Input| {
        Ok(wire::resource::ResourceInformation {
            key: Some(entry.required("name")?),
            value: Some(entry.required("value")?),
            units: entry.text("units")?,
            ..Default::default()
        })
    };
    Ok(wire::Resource {
        memory: input.parsed("memory")?,
        virtual_cores: input.parsed("vCores")?,
        resource_value_map: listed
            .iter()
            .flatten()
            .map(amount)
            .collect::<Result<_, RestError>>()?,
        ..Default::default()
    })
}

fn launch_context(input: &Input) -> Result<wire::ContainerLaunchContext, RestError> {
    let mut context = wire::ContainerLaunchContext::new();
    for (name, entry) in input.entries("local-resources")? {
        let resource = entry.part("value").as_ref().map(local_resource).transpose()?;
        let name = Some(name);
        let resource = resource.into();
        context.local_resources.push(StringLocalResourceMap {
            key: name,
            value: resource,
            ..Default::default()
        });
    }
    for (key, entry) in input.entries("environment")? {
        let key = Some(key);
        let value = entry.text("value")?;
        context.environment.push(wire::StringStringMap { key, value, ..Default::default() });
    }
    for (key, entry) in input.entries("service-data")? {
        let key = Some(key);
        let value = Some(bytes_of(&entry)?);
        context.service_data.push(wire::StringBytesMap { key, value, ..Default::default() });
    }
    for (key, entry) in input.entries("application-acls")? {
        let access = Some(EnumOrUnknown::new(named("access type", &key)?));
        let acl = entry.text("value")?;
        context.application_acls.push(wire::ApplicationACLMap {
            access_type: access,
            acl,
            ..Default::default()
        });
    }
    if let Some(commands) = input.part("commands") {
        context.command = commands.texts("command")?;
    }
    context.tokens = input.part("credentials").as_ref().map(credentials).transpose()?;
    context.decode().map_err(RestError::bad_request)?;
    Ok(context)
}

fn local_resource(input: &Input) -> Result<wire::LocalResource, RestError> {
    let word = |name| input.required::<String>(name);
    Ok(wire::LocalResource {
        resource: field(url(&word("resource")?)?),
        type_: Some(EnumOrUnknown::new(named("resource type", &word("type")?)?)),
        visibility: Some(EnumOrUnknown::new(named("visibility", &word("visibility")?)?)),
        size: input.parsed("size")?,
        timestamp: Some(input.required("timestamp")?),
        pattern: input.text("pattern")?,
        ..Default::default()
    })
}

fn url(text: &str) -> Result<wire::URL, RestError> {
    let decoded = |path: &str| Some(percent_decode_str(path).decode_utf8_lossy().into_owned());
    if text.starts_with('/') {
        return Ok(wire::URL { file: decoded(text), port: Some(-1), ..Default::default() });
    }
    let url = url::Url::parse(text)
        .map_err(|error| RestError::bad_request(format_args!("{text} is not a URL: {error}")))?;
    Ok(wire::URL {
        scheme: Some(url.scheme().to_owned()),
        user_info: Some(url.username().to_owned()).filter(|user| !user.is_empty()),
        host: url.host_str().map(str::to_owned),
        port: Some(url.port().map_or(-1, i32::from)),
        file: decoded(url.path()),
        ..Default::default()
    })
}

fn credentials(input: &Input) -> Result<Vec<u8>, RestError> {
    let mut credentials = Credentials::default();
    for (alias, entry) in input.entries("tokens")? {
        let token = read_token(&mut &bytes_of(&entry)?[..]).map_err(|cause| {
            RestError::bad_request(format_args!("Could not parse credentials data: {cause}"))
        })?;
        credentials.tokens.insert(alias, token);
    }
    for (alias, entry) in input.entries("secrets")? {
        credentials.secrets.insert(alias, bytes_of(&entry)?);
    }
    Ok(credentials.to_bytes())
}

/// Hadoop takes Base64 in either alphabet.
fn bytes_of(entry: &Input) -> Result<Vec<u8>, RestError> {
    let text = entry.required::<String>("value")?.replace('+', "-").replace('/', "_");
    (URL_SAFE_NO_PAD_INDIFFERENT.decode(text.replace(char::is_whitespace, "")))
        .map_err(|_| RestError::bad_request("Service data, tokens and secrets must be in Base64"))
}

fn log_rules(input: &Input) -> Result<wire::LogAggregationContext, RestError> {
    Ok(wire::LogAggregationContext {
        include_pattern: input.text("log-include-pattern")?,
        exclude_pattern: input.text("log-exclude-pattern")?,
        rolled_logs_include_pattern: input.text("rolled-log-include-pattern")?,
        rolled_logs_exclude_pattern: input.text("rolled-log-exclude-pattern")?,
        log_aggregation_policy_class_name: input.text("log-aggregation-policy-class-name")?,
        log_aggregation_policy_parameters: input.text("log-aggregation-policy-parameters")?,
        ..Default::default()
    })
}
