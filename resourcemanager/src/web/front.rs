//! The web port, which a standby has too. It says how this daemon is, and leaves all else to the
//! active one.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;

use crate::daemon::Daemon;
use crate::ha::find_active;
use crate::term::Active;

pub fn router(daemon: Arc<Daemon>) -> Router {
    Router::new()
        .merge(super::rest::daemon::routes())
        .merge(super::monitoring::routes())
        .fallback(pass_on)
        .with_state(daemon)
}

impl Daemon {
    pub fn active(&self) -> Option<Active> {
        self.active.borrow().clone().filter(|active| active.cluster.core.is_active())
    }

    /// A standby is healthy. The active one is unless it refuses new work.
    pub async fn health(&self) -> Result<(), String> {
        let Some(active) = self.active() else { return Ok(()) };
        active.cluster.core.read(|core| core.takes_new_work()).await.map_err(|it| it.to_string())
    }
}

async fn pass_on(State(daemon): State<Arc<Daemon>>, request: Request) -> Response {
    if let Some(active) = daemon.active() {
        return TowerToHyperService::new(active.web).call(request).await.into_response();
    }
    let members = daemon.settings.recovery.failover.as_ref().map_or(&[][..], |it| &it.members);
    match find_active(members, &daemon.settings.user).await {
        Some(member) => {
            let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
            let path = path.strip_prefix('/').unwrap_or_default();
            Redirect::temporary(&format!("{}/{path}", super::url(&member.addresses.web)))
                .into_response()
        }
        None => {
            let text = "This is a standby ResourceManager, and none is active at present.\n";
            (StatusCode::SERVICE_UNAVAILABLE, [(header::RETRY_AFTER, "5")], text).into_response()
        }
    }
}
