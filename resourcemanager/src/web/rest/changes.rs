//! What can be changed of an application, each with the route that reads it.

use axum::extract::Path;
use spinnery_records::{ApplicationId, ApplicationState, Priority, Signal};
use spinnery_web::fields;
use spinnery_web::rest::{Document, Input, RestError, RestResult, application_id, text};

use super::{RestRequest, application, attempts};
use crate::core::ApplicationReport;
use crate::service::Operation;
use crate::time;

type Body = Result<Input, RestError>;

const SIGNALS: [(&str, Signal); 3] = [
    ("OUTPUT_THREAD_DUMP", Signal::ThreadDump),
    ("GRACEFUL_SHUTDOWN", Signal::GracefulShutdown),
    ("FORCEFUL_SHUTDOWN", Signal::ForcefulShutdown),
];

async fn find(request: &RestRequest, id: &str) -> Result<ApplicationReport, RestError> {
    Ok(request.services.reports.application(&request.caller, application_id(id)?).await?)
}

/// Returns the id of an application that exists, and what `read` finds in the body. Hadoop reports
/// a missing application before a malformed body.
async fn decode<T>(
    request: &RestRequest,
    operation: Operation,
    id: &str,
    body: Body,
    read: impl FnOnce(Input) -> Result<T, RestError>,
) -> Result<(ApplicationId, T), RestError> {
    let decoded = find(request, id).await.and_then(|report| Ok((report.context.id, read(body?)?)));
    request.audit_if_refused(operation, decoded)
}

pub async fn state(request: RestRequest, Path(id): Path<String>) -> RestResult {
    Ok(Document::bare("appstate", fields! { "state": text(find(&request, &id).await?.state) }))
}

/// Kills an application. The response comes when it has ended, so it is never Hadoop's 202.
pub async fn set_state(request: RestRequest, Path(id): Path<String>, body: Body) -> RestResult {
    let read = |body: Input| {
        let body = body.within("appstate");
        if body.required("state").ok() != Some(ApplicationState::Killed) {
            return Err(RestError::bad_request("Only 'KILLED' is allowed as a target state."));
        }
        Ok(body.text("diagnostics")?.unwrap_or_default())
    };
    let (application, note) = decode(&request, Operation::Kill, &id, body, read).await?;
    request.services.applications.kill(&request.caller, application, &note).await?;
    state(request, Path(id)).await
}

pub async fn queue(request: RestRequest, Path(id): Path<String>) -> RestResult {
    Ok(Document::bare("appqueue", fields! { "queue": &find(&request, &id).await?.queue }))
}

pub async fn set_queue(request: RestRequest, Path(id): Path<String>, body: Body) -> RestResult {
    let read = |body: Input| body.within("appqueue").required::<String>("queue");
    let (application, target) = decode(&request, Operation::Move, &id, body, read).await?;
    request.services.applications.move_to(&request.caller, application, &target).await?;
    queue(request, Path(id)).await
}

pub async fn priority(request: RestRequest, Path(id): Path<String>) -> RestResult {
    let priority = find(&request, &id).await?.priority.0;
    Ok(Document::bare("applicationpriority", fields! { "priority": priority }))
}

pub async fn set_priority(request: RestRequest, Path(id): Path<String>, body: Body) -> RestResult {
    let read = |body: Input| body.within("applicationpriority").required("priority").map(Priority);
    let (application, wanted) = decode(&request, Operation::SetPriority, &id, body, read).await?;
    request.services.applications.set_priority(&request.caller, application, wanted).await?;
    priority(request, Path(id)).await
}

pub async fn timeouts(request: RestRequest, Path(id): Path<String>) -> RestResult {
    Ok(Document::named("timeouts", application::timeouts(&find(&request, &id).await?)))
}

pub async fn timeout(request: RestRequest, Path((id, kind)): Path<(String, String)>) -> RestResult {
    check_timeout_type(&kind)?;
    Ok(Document::named("timeout", application::lifetime(&find(&request, &id).await?)))
}

pub async fn set_timeout(request: RestRequest, Path(id): Path<String>, body: Body) -> RestResult {
    let read = |body: Input| {
        let body = body.within("timeout");
        check_timeout_type(&body.required::<String>("type")?)?;
        time::parse_iso(&body.required::<String>("expiryTime")?).map_err(RestError::bad_request)
    };
    let (application, deadline) = decode(&request, Operation::SetDeadline, &id, body, read).await?;
    request.services.applications.set_deadline(&request.caller, application, deadline).await?;
    timeout(request, Path((id, "LIFETIME".into()))).await
}

fn check_timeout_type(name: &str) -> Result<(), RestError> {
    if name.eq_ignore_ascii_case("LIFETIME") {
        return Ok(());
    }
    Err(RestError::bad_request(format_args!(
        "Invalid timeout type {name} specified. It should be one of [LIFETIME]"
    )))
}

/// The response is empty: Hadoop's is plain text labelled as JSON, on which clients fail.
pub async fn signal(
    request: RestRequest,
    Path((id, command)): Path<(String, String)>,
) -> Result<(), RestError> {
    let decoded = attempts::container_id(&id).and_then(|id| Ok((id, signal_named(&command)?)));
    let (id, signal) = request.audit_if_refused(Operation::Signal, decoded)?;
    Ok(request.services.applications.signal(&request.caller, id, signal).await?)
}

fn signal_named(command: &str) -> Result<Signal, RestError> {
    let found = SIGNALS.iter().find(|(name, _)| name.eq_ignore_ascii_case(command.trim()));
    found.map(|&(_, signal)| signal).ok_or_else(|| {
        let valid = SIGNALS.map(|(name, _)| name).join(", ");
        RestError::bad_request(format_args!("Invalid command: {command}, valid are: [{valid}]"))
    })
}
