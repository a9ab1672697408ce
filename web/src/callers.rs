//! Who is calling, and from where.

use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use spinnery_conf::Viewers;

/// As with Hadoop's simple authentication, callers are who they say they are.
pub fn viewer(viewers: &Viewers, claimed: Option<&str>) -> Result<String, (StatusCode, String)> {
    match (viewers, claimed) {
        (Viewers::Nobody, _) => Err((
            StatusCode::FORBIDDEN,
            "Spinnery cannot check what hadoop.http.authentication.type asks for.".into(),
        )),
        (_, Some(name)) => Ok(name.to_owned()),
        (Viewers::Anyone(name), None) => Ok(name.clone()),
        (Viewers::Named, None) => {
            Err((StatusCode::UNAUTHORIZED, "Say who you are with ?user.name=NAME.".into()))
        }
    }
}

/// A browser names the origin of the page that makes a change. That of an application's page is
/// `null`, though it is served from this address.
pub async fn refuse_other_origins(request: Request, next: Next) -> Response {
    if is_foreign(request.headers()) && !request.method().is_safe() {
        return (StatusCode::FORBIDDEN, "A page from elsewhere may change nothing here.\n")
            .into_response();
    }
    next.run(request).await
}

fn is_foreign(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    text(header::ORIGIN).is_some_and(|origin| {
        origin.split_once("://").is_none_or(|(_, authority)| Some(authority) != text(header::HOST))
    })
}
