//! Limits each caller to a share of the web port, as each user has of the client port.

use std::sync::Arc;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use spinnery_protocol::rpc::Shares;
use spinnery_web::callers::RestCaller;
use tokio::runtime::Handle;

/// The state of the [`limit`] middleware.
#[derive(Clone)]
pub struct WebShares {
    shares: Arc<Shares>,
    threads_for_lists: Handle,
}

impl WebShares {
    pub fn new(threads_for_lists: Handle) -> Self {
        WebShares { shares: Arc::default(), threads_for_lists }
    }
}

/// Makes a request wait for a permit of its caller's share, or refuses it if too many wait.
pub async fn limit(
    State(WebShares { shares, threads_for_lists }): State<WebShares>,
    RestCaller { claimed, address, .. }: RestCaller,
    request: Request,
    next: Next,
) -> Response {
    let share = shares.of(claimed.map_or(address.to_string(), |user| Shares::name_of_user(&user)));
    let Some(place) = share.place(0) else {
        let refusal = share.turn_away().await.message + "\n";
        return (StatusCode::SERVICE_UNAVAILABLE, [(header::RETRY_AFTER, "5")], refusal)
            .into_response();
    };
    // A response to a read may be long, and waits for nothing but the processor.
    let permit =
        if request.method().is_safe() { share.list_turn().await } else { place.turn().await };
    let response = next.run(request).await;
    drop(permit);
    drop(place);
    if response.size_hint().exact().is_some() {
        return response;
    }
    // A long list is read from the core while it is sent, and each part of it needs a permit.
    let next_part = move |mut rest: BodyDataStream| {
        let share = Arc::clone(&share);
        let next_chunk = threads_for_lists.spawn(async move {
            let _permit = share.list_turn().await;
            rest.next().await.transpose().map(|part| part.map(|part| (part, rest)))
        });
        async { next_chunk.await.map_err(axum::Error::new)? }
    };
    response.map(|body| Body::from_stream(stream::try_unfold(body.into_data_stream(), next_part)))
}
