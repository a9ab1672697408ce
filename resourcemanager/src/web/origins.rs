//! Audits the changes that pages from elsewhere try, which are refused before any route sees them.

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use spinnery_web::authentication::WebCaller;
use spinnery_web::origins::is_cross_origin;

use crate::service::audit_foreign_origin;

/// A middleware that only writes the audit line. `refuse_other_origins` refuses the request.
pub async fn audit(sender: WebCaller, request: Request, next: Next) -> Response {
    if is_cross_origin(request.headers()) && !request.method().is_safe() {
        let user = sender.own_name().unwrap_or_default();
        audit_foreign_origin(user, sender.address, request.method().as_str(), request.uri().path());
    }
    next.run(request).await
}
