//! A REST request with its authenticated caller, and the status codes of the service layer's
//! errors.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use spinnery_web::authentication::WebCaller;
use spinnery_web::rest::{Format, Parameters, RestError};

use crate::core::Refusal;
use crate::service::{Caller, Operation, ServiceError, Services};
use crate::web::WebState;

/// What every REST handler extracts from its request.
pub struct RestRequest {
    pub services: Arc<Services>,
    pub caller: Caller,
    pub format: Format,
    pub parameters: Parameters,
    path: String,
}

impl FromRequestParts<WebState> for RestRequest {
    type Rejection = RestError;

    async fn from_request_parts(parts: &mut Parts, state: &WebState) -> Result<Self, RestError> {
        let sender = WebCaller::from_request_parts(parts, state).await?;
        Ok(RestRequest {
            caller: state.rest_caller(&sender).await?,
            services: Arc::clone(&state.services),
            format: Format::accepted_in(&parts.headers),
            parameters: Parameters::of(&parts.uri),
            path: parts.uri.path().to_owned(),
        })
    }
}

impl RestRequest {
    /// Passes on the arguments of a change. If they could not be decoded, or name no known
    /// application, the attempt is audited with the request's path as its subject.
    pub fn audit_if_refused<T>(
        &self,
        operation: Operation,
        arguments: Result<T, RestError>,
    ) -> Result<T, RestError> {
        self.services.access.audit_if_refused(&self.caller, operation, &self.path, arguments)
    }
}

impl From<ServiceError> for RestError {
    fn from(error: ServiceError) -> Self {
        use ServiceError::*;
        match error {
            Refused(refusal) => refusal.into(),
            ImpersonationDenied(_)
            | Unauthenticated(_)
            | ProtocolDenied(_)
            | TokenDenied(_)
            | NotAdministrator { .. }
            | Anonymous
            | RestSubmissionDisabled
            | TransitionDenied(_) => RestError::forbidden(error),
            Invalid(_) | InvalidToken(_) | InvalidAmRequest(_) | Unsupported(_)
            | RefreshFailed(_) => RestError::bad_request(error),
            TransitionFailed(_) | GroupsUnknown { .. } => RestError::unavailable(error),
        }
    }
}

impl From<Refusal> for RestError {
    fn from(refusal: Refusal) -> Self {
        use Refusal::*;
        match refusal {
            UnknownApplication(id) => {
                RestError::not_found(format_args!("app with id: {id} not found"))
            }
            NothingToKill(_) | UnknownAttempt(_) | AttemptOver(_) | UnknownContainer(_) => {
                RestError::not_found(refusal)
            }
            MayNotView(..) | MayNotModify(..) | Denied(_) => RestError::forbidden(refusal),
            Stopping | Unsaved(_) | Overloaded(_) => RestError::unavailable(refusal),
            _ => RestError::bad_request(refusal),
        }
    }
}
