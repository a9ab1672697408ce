//! Issues, renews and cancels the ResourceManager's delegation tokens.

use axum::http::{HeaderMap, StatusCode};
use spinnery_protocol::security::token_text;
use spinnery_protocol::wire;
use spinnery_web::fields;
use spinnery_web::rest::{Document, Input, RestError, RestResult};

use super::RestRequest;
use crate::service::Operation;

/// The header with the token to renew or to cancel. It logs nobody in.
const SUBJECT_HEADER: &str = "Hadoop-YARN-RM-Delegation-Token";
const ROOT: &str = "delegation-token";

pub async fn issue(request: RestRequest, body: Result<Input, RestError>) -> RestResult {
    let renewer = body.and_then(|body| body.within(ROOT).text("renewer"));
    let renewer = request.audit_if_refused(Operation::GetToken, renewer)?;
    let tokens = &request.services.tokens;
    let issued = tokens.get(&request.caller, renewer.as_deref().unwrap_or_default()).await?;
    let content = fields! {
        "token": token_text::encode(&issued.token),
        "renewer": renewer,
        "owner": &issued.identifier.owner,
        "kind": issued.token.kind(),
        "expiration-time": issued.expires_at,
        "max-validity": issued.identifier.max_date,
    };
    Ok(Document::bare(ROOT, content))
}

pub async fn renew(request: RestRequest, headers: HeaderMap) -> RestResult {
    let token = request.audit_if_refused(Operation::RenewToken, subject(&headers))?;
    let expires_at = request.services.tokens.renew(&request.caller, &token).await?;
    Ok(Document::bare(ROOT, fields! { "expiration-time": expires_at }))
}

pub async fn cancel(request: RestRequest, headers: HeaderMap) -> Result<StatusCode, RestError> {
    let token = request.audit_if_refused(Operation::CancelToken, subject(&headers))?;
    request.services.tokens.cancel(&request.caller, &token).await?;
    Ok(StatusCode::OK)
}

fn subject(headers: &HeaderMap) -> Result<wire::Token, RestError> {
    let text = headers.get(SUBJECT_HEADER).ok_or_else(|| {
        RestError::bad_request(format_args!(
            "Header '{SUBJECT_HEADER}' containing encoded token not found"
        ))
    })?;
    token_text::decode(text.as_bytes()).map_err(RestError::bad_request)
}
