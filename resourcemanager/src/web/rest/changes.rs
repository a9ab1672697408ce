//! What can be changed of an application, each with the route that reads it.

use axum::extract::Path;
use spinnery_protocol::{enumeration, field, wire};
use spinnery_records::{ApplicationId, ApplicationState, Priority};
use spinnery_web::fields;
use spinnery_web::rest::{Answer, Document, Input, RestError, application_id, text};

use super::{PageRequest, application, attempts};
use crate::core::ApplicationReport;
use crate::rpc::ClientPort;

type Body = Result<Input, RestError>;

async fn find(visit: &PageRequest, id: &str) -> Result<ApplicationReport, RestError> {
    visit.report(application_id(id)?).await
}

/// The id of an application that exists, and the body without the name of its root.
async fn target(
    visit: &PageRequest,
    id: &str,
    body: Body,
    root: &str,
) -> Result<(ApplicationId, Input), RestError> {
    Ok((find(visit, id).await?.context.id, body?.within(root)))
}

pub async fn state(visit: PageRequest, Path(id): Path<String>) -> Answer {
    Ok(Document::bare("appstate", fields! { "state": text(find(&visit, &id).await?.state) }))
}

/// The reply comes when the application has ended, so it is never Hadoop's 202.
pub async fn set_state(visit: PageRequest, Path(id): Path<String>, body: Body) -> Answer {
    let request = target(&visit, &id, body, "appstate").await.and_then(|(id, body)| {
        if body.required("state").ok() != Some(ApplicationState::Killed) {
            return Err(RestError::bad_request("Only 'KILLED' is allowed as a target state."));
        }
        let diagnostics = body.text("diagnostics")?;
        Ok(wire::KillApplicationRequest {
            application_id: field(id),
            diagnostics,
            ..Default::default()
        })
    });
    visit.change(ClientPort, ClientPort::kill, request).await?;
    state(visit, Path(id)).await
}

pub async fn queue(visit: PageRequest, Path(id): Path<String>) -> Answer {
    Ok(Document::bare("appqueue", fields! { "queue": &find(&visit, &id).await?.queue }))
}

pub async fn set_queue(visit: PageRequest, Path(id): Path<String>, body: Body) -> Answer {
    let request = target(&visit, &id, body, "appqueue").await.and_then(|(id, body)| {
        let queue = Some(body.required("queue")?);
        Ok(wire::MoveApplicationAcrossQueuesRequest {
            application_id: field(id),
            target_queue: queue,
            ..Default::default()
        })
    });
    visit.change(ClientPort, ClientPort::move_application, request).await?;
    queue(visit, Path(id)).await
}

pub async fn priority(visit: PageRequest, Path(id): Path<String>) -> Answer {
    let priority = find(&visit, &id).await?.priority.0;
    Ok(Document::bare("applicationpriority", fields! { "priority": priority }))
}

pub async fn set_priority(visit: PageRequest, Path(id): Path<String>, body: Body) -> Answer {
    let request = target(&visit, &id, body, "applicationpriority").await.and_then(|(id, body)| {
        let priority = field(Priority(body.required("priority")?));
        Ok(wire::UpdateApplicationPriorityRequest {
            application_id: field(id),
            application_priority: priority,
            ..Default::default()
        })
    });
    visit.change(ClientPort, ClientPort::set_priority, request).await?;
    priority(visit, Path(id)).await
}

pub async fn timeouts(visit: PageRequest, Path(id): Path<String>) -> Answer {
    let report = find(&visit, &id).await?;
    Ok(Document::named("timeouts", application::timeouts(&visit.cluster, &report)))
}

pub async fn timeout(visit: PageRequest, Path((id, kind)): Path<(String, String)>) -> Answer {
    timeout_kind(&kind)?;
    let report = find(&visit, &id).await?;
    Ok(Document::named("timeout", application::lifetime(&visit.cluster, &report)))
}

pub async fn set_timeout(visit: PageRequest, Path(id): Path<String>, body: Body) -> Answer {
    let request = target(&visit, &id, body, "timeout").await.and_then(|(id, body)| {
        let deadlines = vec![wire::ApplicationUpdateTimeoutMap {
            application_timeout_type: enumeration(timeout_kind(&body.required::<String>("type")?)?),
            expire_time: Some(body.required("expiryTime")?),
            ..Default::default()
        }];
        Ok(wire::UpdateApplicationTimeoutsRequest {
            application_id: field(id),
            application_timeouts: deadlines,
            ..Default::default()
        })
    });
    visit.change(ClientPort, ClientPort::set_deadline, request).await?;
    timeout(visit, Path((id, "LIFETIME".into()))).await
}

fn timeout_kind(name: &str) -> Result<wire::ApplicationTimeoutType, RestError> {
    match name.eq_ignore_ascii_case("LIFETIME") {
        true => Ok(wire::ApplicationTimeoutType::LIFETIME),
        false => Err(RestError::bad_request(format_args!(
            "Invalid timeout type {name} specified. It should be one of [LIFETIME]"
        ))),
    }
}

/// The reply is empty: Hadoop's has two words that it calls JSON, and clients fail on them.
pub async fn signal(
    visit: PageRequest,
    Path((id, command)): Path<(String, String)>,
) -> Result<(), RestError> {
    let request = attempts::container_id(&id).and_then(|id| {
        let signal = enumeration::<wire::SignalContainerCommand>(named::<
            wire::SignalContainerCommand,
        >("command", &command)?);
        Ok(wire::ClientSignalContainerRequest {
            container_id: field(id),
            command: signal,
            ..Default::default()
        })
    });
    visit.change(ClientPort, ClientPort::signal, request).await.map(drop)
}

/// REST and RPC have the same names for an enumeration's values.
pub fn named<E: protobuf::Enum>(what: &str, name: &str) -> Result<E, RestError> {
    E::from_str(&name.trim().to_uppercase()).ok_or_else(|| {
        RestError::bad_request(format_args!("Invalid {what}: {name}, valid are: {:?}", E::VALUES))
    })
}
