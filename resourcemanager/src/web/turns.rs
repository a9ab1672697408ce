//! Each visitor has a share of the web port, as each user has of the client port.

use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use spinnery_protocol::rpc::Shares;
use spinnery_web::callers::Visitor;

pub async fn take(
    State(shares): State<Arc<Shares>>,
    Visitor { claimed, address, .. }: Visitor,
    request: Request,
    next: Next,
) -> Response {
    let share = shares.of(claimed.map_or(address.to_string(), |name| format!("user {name}")));
    let Some(place) = share.place(0) else {
        let refusal = share.turn_away().await.message + "\n";
        return (StatusCode::SERVICE_UNAVAILABLE, [(header::RETRY_AFTER, "5")], refusal)
            .into_response();
    };
    let response = place.run(next.run(request)).await;
    if response.size_hint().exact().is_some() {
        return response;
    }
    // A long list is read from the core while it is sent, and each part of it takes a turn.
    response.map(|body| {
        Body::from_stream(stream::unfold(
            (body.into_data_stream(), share),
            async |(mut rest, share)| {
                let part = share.in_turn(0, rest.next()).await?;
                Some((part, (rest, share)))
            },
        ))
    })
}
