//! The web proxy: `/proxy/APPLICATION_ID/` stands for the URL that an ApplicationMaster (AM) has
//! registered.

mod exchange;
mod locator;
mod sandbox;
mod target;
mod upstream;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use spinnery_conf::{
    Address, ProxyServerSettings, ResourceManagerSettings, WebProxySettings, is_on_an_interface,
};
use spinnery_protocol::rpc::{Client, Login};
use spinnery_records::ApplicationId;
use spinnery_web::callers::viewer;
use tokio::sync::Mutex;

use crate::service::{Services, base_url};
use exchange::Exchange;
use locator::{AmLocation, AmLocator, addresses_of};
use sandbox::Sandbox;
use target::ProxyTarget;
pub use target::tracking_url;
use upstream::{Upstream, is_local};

/// Hadoop's proxy takes no `POST` or `DELETE`, and AMs count on that.
const METHODS: &str = "GET, HEAD, PUT, OPTIONS";

/// The state of the proxy's handlers.
struct Proxy {
    settings: WebProxySettings,
    locator: AmLocator,
    upstream: Upstream,
    sandbox: Sandbox,
    /// The start of the ResourceManager's URLs.
    manager_url: String,
}

/// Why a request is not passed on, as plain text for its sender.
#[derive(Debug)]
struct ProxyError {
    status: StatusCode,
    reason: String,
}

impl ProxyError {
    fn new(status: StatusCode, reason: String) -> Self {
        ProxyError { status, reason }
    }
}

impl IntoResponse for ProxyError {
    fn into_response(self) -> Response {
        let ProxyError { status, reason } = self;
        let headers = [(header::X_CONTENT_TYPE_OPTIONS, "nosniff"), (header::ALLOW, METHODS)];
        (status, headers, reason + "\n").into_response()
    }
}

/// The proxy as a daemon of its own.
pub struct StandaloneProxy {
    listener: tokio::net::TcpListener,
    routes: Router,
}

impl StandaloneProxy {
    /// Loads the keys with which the proxy is secured.
    pub async fn open(
        listener: tokio::net::TcpListener,
        settings: ProxyServerSettings,
    ) -> Result<Self, super::WebPortError> {
        Ok(StandaloneProxy { listener, routes: standalone_proxy_routes(settings) })
    }

    /// Serves until it is dropped, which closes every connection.
    pub async fn serve(self) {
        super::serve(self.listener, self.routes).await;
    }
}

/// The routes of a proxy that is a daemon of its own.
pub fn standalone_proxy_routes(settings: ProxyServerSettings) -> Router {
    let ProxyServerSettings { address, managers, user, proxy, .. } = settings;
    let client = Client::among(managers.iter().map(|manager| &manager.client), Login::User(user));
    let locator = AmLocator::Remote {
        client: Box::new(Mutex::new(client)),
        hosts: managers.iter().map(|manager| manager.client.host.clone()).collect(),
    };
    // A standby redirects, so any of them will do.
    let manager_url =
        managers.first().map(|manager| base_url("http", &manager.web)).unwrap_or_default();
    routes(proxy, locator, &address, manager_url)
}

/// The routes of the proxy within the ResourceManager. If the site has a proxy daemon, they only
/// redirect to that.
pub fn embedded_routes(services: Arc<Services>, settings: &ResourceManagerSettings) -> Router {
    let Some(elsewhere) = &settings.web_proxy.address else {
        let url = services.reports.info().urls.own().to_owned();
        let locator = AmLocator::Embedded { services, daemon_user: settings.user.clone() };
        return routes(settings.web_proxy.clone(), locator, &settings.addresses.web, url);
    };
    let start = base_url(settings.security.web_scheme(), elsewhere);
    let redirect_to_daemon = async move |request: Request| {
        let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
        if host.is_some() && host == start.split_once("://").map(|(_, authority)| authority) {
            let reason = "yarn.web-proxy.address leads to the ResourceManager. Remove the key, or \
                          make it the same as yarn.resourcemanager.webapp.address.";
            return Err(ProxyError::new(StatusCode::LOOP_DETECTED, reason.into()));
        }
        redirect(&format!("{start}{}", path_and_query(request.uri())))
    };
    Router::new().route("/proxy/{*rest}", any(redirect_to_daemon))
}

/// The proxy's routes. `address` is its own, as AMs know it.
fn routes(
    settings: WebProxySettings,
    locator: AmLocator,
    address: &Address,
    manager_url: String,
) -> Router {
    let proxy = Proxy {
        upstream: Upstream::new(address, settings.timeout),
        sandbox: Sandbox::new(),
        settings,
        locator,
        manager_url,
    };
    Router::new()
        .route(sandbox::SCRIPT_PATH, get(sandbox::script))
        .route("/proxy/redirect/{*rest}", any(return_from_am))
        .route("/proxy/{*rest}", any(answer))
        .with_state(Arc::new(proxy))
}

/// Hadoop's `AmIpFilter` sends those who call an AM directly here. Spark's scripts take the
/// word after `proxy` in their page's address for the application's id, so it cannot stay.
async fn return_from_am(uri: Uri) -> Result<Response, ProxyError> {
    redirect(&path_and_query(&uri).replacen("/proxy/redirect/", "/proxy/", 1))
}

async fn answer(State(proxy): State<Arc<Proxy>>, request: Request) -> Result<Response, ProxyError> {
    let target = ProxyTarget::parse(request.uri())?;
    let has_pass = proxy.sandbox.has_valid_pass(&target);
    match *request.method() {
        Method::GET | Method::HEAD | Method::PUT => {}
        Method::OPTIONS => return Ok(sandbox::preflight(request.headers(), has_pass)),
        _ => {
            let reason = format!("The proxy passes on only {METHODS}.");
            return Err(ProxyError::new(StatusCode::METHOD_NOT_ALLOWED, reason));
        }
    }
    let mut response = proxy.serve(target, request, has_pass).await.into_response();
    if proxy.settings.is_sandboxed {
        sandbox::add_policy_headers(response.headers_mut(), has_pass);
    }
    Ok(response)
}

impl Proxy {
    async fn serve(
        &self,
        target: ProxyTarget,
        request: Request,
        has_pass: bool,
    ) -> Result<Response, ProxyError> {
        let viewer = self.viewer(&target)?;
        let id = target.application;
        match self.locator.find(id).await? {
            AmLocation::Running(base) => {
                Exchange { proxy: self, target, base, viewer, has_pass }.forward(request).await
            }
            // A client would repeat its change there, and the job has chosen where that is.
            _ if !request.method().is_safe() => Err(ProxyError::new(
                StatusCode::CONFLICT,
                format!("{id} has no running ApplicationMaster to change."),
            )),
            AmLocation::History(base) => redirect(target.beneath(&base).as_str()),
            AmLocation::Nowhere => redirect(&format!("{}/cluster/app/{id}", self.manager_url)),
        }
    }

    /// Whether the application's ApplicationMaster runs on the proxy's own machine. What the AM
    /// says of itself is not believed: only the node on which its container was placed counts.
    async fn runs_here(&self, id: ApplicationId) -> bool {
        let shares_loopback = self.locator.is_on_this_machine().await;
        if self.settings.is_one_machine && shares_loopback {
            return true;
        }
        let Some(host) = self.locator.node_of_am(id).await else { return false };
        // A node that goes by a loopback address is on the ResourceManager's machine.
        addresses_of(&host).await.any(|address| match is_local(address) {
            true => shares_loopback,
            false => is_on_an_interface(address),
        })
    }

    fn viewer(&self, target: &ProxyTarget) -> Result<String, ProxyError> {
        let viewer = viewer(&self.settings.viewers, target.user.as_deref());
        viewer.map_err(|(status, reason)| ProxyError::new(status, reason))
    }
}

fn path_and_query(uri: &Uri) -> &str {
    uri.path_and_query().map_or("/", |target| target.as_str())
}

fn redirect(location: &str) -> Result<Response, ProxyError> {
    let location = HeaderValue::from_str(location)
        .map_err(|_| ProxyError::new(StatusCode::BAD_REQUEST, "That is no address.".into()))?;
    Ok((StatusCode::FOUND, [(header::LOCATION, location)]).into_response())
}
