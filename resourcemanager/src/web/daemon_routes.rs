//! The routes that a standby has too. They report on this daemon, and leave all else to the active
//! ResourceManager.

use std::sync::{Arc, Mutex, PoisonError};

use axum::Router;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use spinnery_conf::Daemon;
use spinnery_records::Timestamp;
use spinnery_web::authentication::Login;

use super::authentication::{log_in_by_token, token_in};
use super::{WebPort, proxy};
use crate::configuration::Configuration;
use crate::service::{HaService, base_url};
use crate::time;

/// The state of the web port that lasts as long as the daemon.
pub struct DaemonRoutes {
    pub(super) ha: Arc<HaService>,
    pub(super) configuration: Arc<Configuration>,
    pub(super) started_at: Timestamp,
    active_routes: Mutex<Option<Router>>,
}

impl DaemonRoutes {
    pub fn new(ha: Arc<HaService>, configuration: Arc<Configuration>) -> Self {
        DaemonRoutes { ha, configuration, started_at: time::now(), active_routes: Mutex::default() }
    }

    /// Serves until it is dropped, which closes every connection.
    pub async fn serve(self: Arc<Self>, port: WebPort) {
        let router = self.router();
        let port = port.with_daemon_login(Box::new(move |request| self.log_in(request)));
        super::serve(port, router).await;
    }

    /// Logs in by the proxy's pass or by a delegation token, if the request has either.
    fn log_in(&self, request: &Parts) -> Option<Result<Login, String>> {
        if let Some(login) = proxy::log_in_by_pass(request) {
            return Some(Ok(login));
        }
        let settings = self.configuration.current();
        let spnego = settings.web_authentication.of(Daemon::ResourceManager).spnego()?;
        if !spnego.accepts_delegation_tokens {
            return None;
        }
        Some(token_in(&request.headers, &request.uri)?.and_then(|token| match self.ha.active() {
            Some(services) => log_in_by_token(&services, token),
            // A standby knows no tokens. It redirects the caller, which needs no name.
            None => Ok(Login::Missing),
        }))
    }

    fn router(self: &Arc<Self>) -> Router {
        Router::new()
            .merge(super::rest::daemon::routes())
            .merge(super::monitoring::routes())
            .fallback(forward)
            .with_state(Arc::clone(self))
    }

    /// Sets the routes of a term that begins, or `None` at its end.
    pub fn set_active_routes(&self, routes: Option<Router>) {
        *self.active_routes.lock().unwrap_or_else(PoisonError::into_inner) = routes;
    }

    fn active_routes(&self) -> Option<Router> {
        self.ha.active()?;
        self.active_routes.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// Passes a request to the present term, or on a standby redirects it to the active daemon.
async fn forward(State(daemon): State<Arc<DaemonRoutes>>, request: Request) -> Response {
    if let Some(routes) = daemon.active_routes() {
        return TowerToHyperService::new(routes).call(request).await.into_response();
    }
    let settings = daemon.configuration.current();
    match daemon.ha.find_active().await {
        Some(member) => {
            let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
            let path = path.strip_prefix('/').unwrap_or_default();
            Redirect::temporary(&format!(
                "{}/{path}",
                base_url(settings.security.web_scheme(), &member.addresses.web)
            ))
            .into_response()
        }
        None => {
            let text = "This is a standby ResourceManager, and none is active at present.\n";
            (StatusCode::SERVICE_UNAVAILABLE, [(header::RETRY_AFTER, "5")], text).into_response()
        }
    }
}
