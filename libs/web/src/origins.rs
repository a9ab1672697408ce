//! Refuses changes that come from pages of other origins.

use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

/// Middleware that refuses a request with an unsafe method if it comes from a page of another
/// origin. An application's page has the origin `null`, although it is served from this address.
pub async fn refuse_other_origins(request: Request, next: Next) -> Response {
    if is_cross_origin(request.headers()) && !request.method().is_safe() {
        return (StatusCode::FORBIDDEN, "A page from elsewhere may change nothing here.\n")
            .into_response();
    }
    next.run(request).await
}

/// Whether the request has an `Origin` header that differs from its `Host`.
pub fn is_cross_origin(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    text(header::ORIGIN).is_some_and(|origin| {
        origin.split_once("://").is_none_or(|(_, authority)| Some(authority) != text(header::HOST))
    })
}
