//! Audits the changes that pages from elsewhere try, which are refused before any route sees them.

use axum::extract::{FromRequestParts, Request};
use axum::middleware::Next;
use axum::response::Response;
use spinnery_web::callers::{RestCaller, is_cross_origin};

use crate::service::audit_foreign_origin;

/// A middleware that only writes the audit line. `refuse_other_origins` refuses the request.
pub async fn audit(request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    if is_cross_origin(&head.headers)
        && !head.method.is_safe()
        && let Ok(RestCaller { claimed, address, .. }) =
            RestCaller::from_request_parts(&mut head, &()).await
    {
        let user = claimed.unwrap_or_default();
        audit_foreign_origin(&user, address, head.method.as_str(), head.uri.path());
    }
    next.run(Request::from_parts(head, body)).await
}
