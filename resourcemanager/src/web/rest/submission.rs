//! Submission, which the site must allow.

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD_INDIFFERENT;
use percent_encoding::percent_decode_str;
use protobuf::EnumOrUnknown;
use spinnery_protocol::security::{Credentials, read_token};
use spinnery_protocol::wire::launch_context::NamedResource;
use spinnery_protocol::{Typed, field, wire};
use spinnery_records::{ApplicationId, Priority};
use spinnery_web::fields;
use spinnery_web::rest::{Answer, Document, Fault, Input, text};

use super::changes::named;
use super::{PREFIX, Visit, amounts};
use crate::Cluster;
use crate::rpc::ClientPort;

fn check_allowed(cluster: &Cluster) -> Result<(), Fault> {
    match cluster.settings.rest.takes_submissions {
        true => Ok(()),
        false => Err(Fault::forbidden(
            "App submission via REST is disabled. \
             Set yarn.webapp.enable-rest-app-submissions to true to allow it.",
        )),
    }
}

pub async fn new_application(visit: Visit) -> Answer {
    let request = check_allowed(&visit.cluster).map(|()| wire::NewApplicationRequest::new());
    let reply = visit.change(ClientPort, ClientPort::new_application, request).await?;
    let types = &visit.cluster.types;
    let maximum = reply.maximum_allocation.decode(types).map_err(Fault::unavailable)?;
    let content = fields! {
        "application-id": text(reply.application.decode()),
        "maximum-resource-capability": amounts(types, maximum),
    };
    Ok(Document::bare("NewApplication", content))
}

pub async fn submit(
    visit: Visit,
    headers: HeaderMap,
    body: Result<Input, Fault>,
) -> Result<Response, Fault> {
    let submission = (check_allowed(&visit.cluster).and(body))
        .and_then(|body| read(&body.within("application-submission-context")));
    let id = submission.as_ref().map(|it| it.application.decode().to_string()).unwrap_or_default();
    let request =
        submission.map(|it| wire::SubmitRequest { submission: field(it), ..Default::default() });
    visit.change(ClientPort, ClientPort::submit, request).await?;
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok());
    let origin = host.map_or(visit.cluster.web_url.clone(), |host| format!("http://{host}"));
    let location = format!("{origin}{PREFIX}/apps/{id}");
    Ok((StatusCode::ACCEPTED, [(header::LOCATION, location)]).into_response())
}

fn read(body: &Input) -> Result<wire::Submission, Fault> {
    let id: String = body.required("application-id")?;
    let id: ApplicationId = (id.parse())
        .map_err(|_| Fault::bad_request(format_args!("Could not parse application id {id}")))?;
    let given = |name| Ok::<_, Fault>(body.parsed::<String>(name)?.filter(|it| !it.is_empty()));
    let size = body.part("resource").as_ref().map(resources).transpose()?;
    let labelled_ask = given("am-container-node-label-expression")?.map(|label| wire::Ask {
        location: Some("*".into()),
        size: size.clone().into(),
        count: Some(1),
        partition: Some(label),
        ..Default::default()
    });
    let tags = body.part("application-tags").map(|tags| tags.texts("tag")).transpose()?;
    let mut tags: Vec<String> = tags.iter().flatten().map(|tag| tag.to_lowercase()).collect();
    tags.sort();
    tags.dedup();
    Ok(wire::Submission {
        application: field(id),
        name: body.text("application-name")?,
        kind: body.text("application-type")?,
        queue: given("queue")?,
        priority: body.parsed("priority")?.map(|number| Priority(number).into()).into(),
        master: body.part("am-container-spec").as_ref().map(launch_context).transpose()?.into(),
        is_unmanaged: body.parsed("unmanaged-AM")?,
        max_attempts: body.parsed("max-app-attempts")?,
        master_size: size.into(),
        master_asks: labelled_ask.into_iter().collect(),
        keep_containers: body.parsed("keep-containers-across-application-attempts")?,
        failure_window_ms: body.parsed("attempt-failures-validity-interval")?,
        log_rules: body.part("log-aggregation-context").as_ref().map(log_rules).transpose()?.into(),
        reservation: given("reservation-id")?.map(|_| wire::Empty::new()).into(),
        partition: body.parsed("app-node-label-expression")?,
        tags,
        ..Default::default()
    })
}

pub fn resources(input: &Input) -> Result<wire::Resources, Fault> {
    let listed = input.part("resourceInformations").map(|it| it.each("resourceInformation"));
    let amount = |entry: &Input| {
        Ok(wire::resources::Amount {
            name: Some(entry.required("name")?),
            value: Some(entry.required("value")?),
            units: entry.text("units")?,
            ..Default::default()
        })
    };
    Ok(wire::Resources {
        memory_mb: input.parsed("memory")?,
        vcores: input.parsed("vCores")?,
        amounts: listed.iter().flatten().map(amount).collect::<Result<_, Fault>>()?,
        ..Default::default()
    })
}

fn launch_context(input: &Input) -> Result<wire::LaunchContext, Fault> {
    let mut context = wire::LaunchContext::new();
    for (name, entry) in input.entries("local-resources")? {
        let resource = entry.part("value").as_ref().map(local_resource).transpose()?;
        let (name, resource) = (Some(name), resource.into());
        context.resources.push(NamedResource { name, resource, ..Default::default() });
    }
    for (key, entry) in input.entries("environment")? {
        let (key, value) = (Some(key), entry.text("value")?);
        context.environment.push(wire::TextEntry { key, value, ..Default::default() });
    }
    for (key, entry) in input.entries("service-data")? {
        let (key, value) = (Some(key), Some(bytes_of(&entry)?));
        context.service_data.push(wire::BytesEntry { key, value, ..Default::default() });
    }
    for (key, entry) in input.entries("application-acls")? {
        let access = Some(EnumOrUnknown::new(named("access type", &key)?));
        let acl = entry.text("value")?;
        context.acls.push(wire::ApplicationAcl { access, acl, ..Default::default() });
    }
    if let Some(commands) = input.part("commands") {
        context.commands = commands.texts("command")?;
    }
    context.credentials = input.part("credentials").as_ref().map(credentials).transpose()?;
    context.decode().map_err(Fault::bad_request)?;
    Ok(context)
}

fn local_resource(input: &Input) -> Result<wire::LocalResource, Fault> {
    let word = |name| input.required::<String>(name);
    Ok(wire::LocalResource {
        url: field(url(&word("resource")?)?),
        kind: Some(EnumOrUnknown::new(named("resource type", &word("type")?)?)),
        visibility: Some(EnumOrUnknown::new(named("visibility", &word("visibility")?)?)),
        size: input.parsed("size")?,
        timestamp: Some(input.required("timestamp")?),
        pattern: input.text("pattern")?,
        ..Default::default()
    })
}

fn url(text: &str) -> Result<wire::Url, Fault> {
    let decoded = |path: &str| Some(percent_decode_str(path).decode_utf8_lossy().into_owned());
    if text.starts_with('/') {
        return Ok(wire::Url { path: decoded(text), port: Some(-1), ..Default::default() });
    }
    let url = url::Url::parse(text)
        .map_err(|error| Fault::bad_request(format_args!("{text} is not a URL: {error}")))?;
    Ok(wire::Url {
        scheme: Some(url.scheme().to_owned()),
        user: Some(url.username().to_owned()).filter(|user| !user.is_empty()),
        host: url.host_str().map(str::to_owned),
        port: Some(url.port().map_or(-1, i32::from)),
        path: decoded(url.path()),
        ..Default::default()
    })
}

fn credentials(input: &Input) -> Result<Vec<u8>, Fault> {
    let mut credentials = Credentials::default();
    for (alias, entry) in input.entries("tokens")? {
        let token = read_token(&mut &bytes_of(&entry)?[..]).map_err(|cause| {
            Fault::bad_request(format_args!("Could not parse credentials data: {cause}"))
        })?;
        credentials.tokens.insert(alias, token);
    }
    for (alias, entry) in input.entries("secrets")? {
        credentials.secrets.insert(alias, bytes_of(&entry)?);
    }
    Ok(credentials.to_bytes())
}

/// Hadoop takes Base64 in either alphabet.
fn bytes_of(entry: &Input) -> Result<Vec<u8>, Fault> {
    let text = entry.required::<String>("value")?.replace('+', "-").replace('/', "_");
    (URL_SAFE_NO_PAD_INDIFFERENT.decode(text.replace(char::is_whitespace, "")))
        .map_err(|_| Fault::bad_request("Service data, tokens and secrets must be in Base64"))
}

fn log_rules(input: &Input) -> Result<wire::LogRules, Fault> {
    Ok(wire::LogRules {
        include: input.text("log-include-pattern")?,
        exclude: input.text("log-exclude-pattern")?,
        rolled_include: input.text("rolled-log-include-pattern")?,
        rolled_exclude: input.text("rolled-log-exclude-pattern")?,
        policy: input.text("log-aggregation-policy-class-name")?,
        policy_parameters: input.text("log-aggregation-policy-parameters")?,
        ..Default::default()
    })
}
