//! Audits the changes that pages from elsewhere try, which are refused before any route sees them.

use std::future::ready;

use axum::extract::{FromRequestParts, Request};
use axum::middleware::Next;
use axum::response::Response;
use spinnery_web::callers::{RestCaller, is_foreign};

use crate::audit::Deed;

pub async fn audit(request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    if is_foreign(&head.headers)
        && !head.method.is_safe()
        && let Ok(RestCaller { claimed, address, .. }) =
            RestCaller::from_request_parts(&mut head, &()).await
    {
        let deed =
            Deed::new(claimed.unwrap_or_default().into(), address, "rest", head.method.as_str());
        let refusal = ready(Err::<(), _>("It came from a page of another origin"));
        let _ = deed.about(head.uri.path()).record(None, refusal).await;
    }
    next.run(Request::from_parts(head, body)).await
}
