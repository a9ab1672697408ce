//! Limits each caller to its quota at the web port, as at the client port.

use std::sync::Arc;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use spinnery_protocol::rpc::Quotas;
use spinnery_web::authentication::WebCaller;
use tokio::runtime::Handle;

/// The state of the [`limit`] middleware.
#[derive(Clone)]
pub struct WebQuotas {
    quotas: Arc<Quotas>,
    threads_for_lists: Handle,
}

impl WebQuotas {
    pub fn new(threads_for_lists: Handle) -> Self {
        WebQuotas { quotas: Arc::default(), threads_for_lists }
    }
}

/// Makes a request wait for a permit of its caller's quota, or refuses it if too many wait.
pub async fn limit(
    State(WebQuotas { quotas, threads_for_lists }): State<WebQuotas>,
    sender: WebCaller,
    request: Request,
    next: Next,
) -> Response {
    let quota = quotas
        .get(sender.own_name().map_or_else(|| sender.address.to_string(), Quotas::name_of_user));
    let Some(queued) = quota.enqueue(0) else {
        let refusal = quota.reject().await.message + "\n";
        return (StatusCode::SERVICE_UNAVAILABLE, [(header::RETRY_AFTER, "5")], refusal)
            .into_response();
    };
    // A response to a read may be long, and waits for nothing but the processor.
    let permit = if request.method().is_safe() {
        quota.list_permit().await
    } else {
        queued.run_permit().await
    };
    let response = next.run(request).await;
    drop(permit);
    drop(queued);
    if response.size_hint().exact().is_some() {
        return response;
    }
    // A long list is read from the core while it is sent, and each part of it needs a permit.
    let next_part = move |mut rest: BodyDataStream| {
        let quota = Arc::clone(&quota);
        let next_chunk = threads_for_lists.spawn(async move {
            let _permit = quota.list_permit().await;
            rest.next().await.transpose().map(|part| part.map(|part| (part, rest)))
        });
        async { next_chunk.await.map_err(axum::Error::new)? }
    };
    response.map(|body| Body::from_stream(stream::try_unfold(body.into_data_stream(), next_part)))
}
