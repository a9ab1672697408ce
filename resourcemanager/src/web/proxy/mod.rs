//! The web proxy: `/proxy/APPLICATION_ID/` stands for the URL that an ApplicationMaster (AM) has
//! registered.

mod exchange;
mod locator;
mod passes;
mod redirects;
mod sandbox;
mod standalone;
mod target;
mod upstream;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use spinnery_conf::{Address, AmHttpsPolicy, WebProxySettings, is_on_an_interface};
use spinnery_records::ApplicationId;
use spinnery_web::authentication::WebCaller;
use spinnery_web::pages::PageRequest;

use super::WebState;
use super::authentication::token_in;
use crate::service::base_url;
use exchange::Exchange;
use locator::{AmLocation, AmLocator, addresses_of};
use passes::Pass;
pub use passes::log_in_by_pass;
use redirects::RedirectPolicy;
pub use standalone::StandaloneProxy;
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
    redirects: RedirectPolicy,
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

/// The routes of the proxy within the ResourceManager. If the site has a proxy daemon, they only
/// redirect to that.
pub(super) fn embedded_routes(state: WebState) -> Router {
    let settings = state.configuration.current();
    let Some(elsewhere) = &settings.web_proxy.address else {
        let url = state.services.reports.info().urls.own().to_owned();
        let locator = AmLocator::Embedded { state, daemon_user: settings.user.clone() };
        return routes(settings.web_proxy.clone(), locator, &settings.addresses.web, url);
    };
    let start = base_url(settings.web_proxy.scheme, elsewhere);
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
        upstream: Upstream::new(address, settings.timeout, settings.tls.clone()),
        redirects: RedirectPolicy::new(&settings, &manager_url),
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

async fn answer(
    State(proxy): State<Arc<Proxy>>,
    sender: WebCaller,
    request: Request,
) -> Result<Response, ProxyError> {
    let target = ProxyTarget::parse(request.uri())?;
    if target.has_token && !sender.may_claim_name && PageRequest::is_from_browser(request.headers())
    {
        let reason = "The application's page could read the token in its address. Leave it out.";
        return Err(ProxyError::new(StatusCode::BAD_REQUEST, reason.into()));
    }
    let pass = Pass::of(&target, &sender.login);
    let has_pass = pass.is_some();
    match *request.method() {
        Method::GET | Method::HEAD | Method::PUT => {}
        Method::OPTIONS => return Ok(sandbox::preflight(request.headers(), has_pass)),
        _ => {
            let reason = format!("The proxy passes on only {METHODS}.");
            return Err(ProxyError::new(StatusCode::METHOD_NOT_ALLOWED, reason));
        }
    }
    let mut response = proxy.serve(&sender, target, request, pass).await.into_response();
    if proxy.settings.is_sandboxed {
        sandbox::add_policy_headers(response.headers_mut(), has_pass);
    }
    Ok(response)
}

impl Proxy {
    async fn serve(
        &self,
        sender: &WebCaller,
        target: ProxyTarget,
        request: Request,
        pass: Option<Pass>,
    ) -> Result<Response, ProxyError> {
        let viewer = self.viewer(sender).await?;
        let id = target.application;
        let has_token =
            !sender.may_claim_name && token_in(request.headers(), request.uri()).is_some();
        match self.locator.find(id, self.settings.scheme).await? {
            AmLocation::Running(base) | AmLocation::History(base)
                if self.settings.am_https_policy == AmHttpsPolicy::Strict
                    && base.scheme() != "https" =>
            {
                let reason = format!(
                    "HTTPS must be used: yarn.resourcemanager.application-https.policy is STRICT, \
                     but the tracking URL of {id} is {base}"
                );
                Err(ProxyError::new(StatusCode::BAD_GATEWAY, reason))
            }
            AmLocation::Running(base) => {
                if let Some(Pass::Viewer(pass)) = &pass
                    && !pass.is_for_url(&base)
                {
                    let reason = "The application's address has changed. Reload the page.";
                    return Err(ProxyError::new(StatusCode::FORBIDDEN, reason.into()));
                }
                Exchange { proxy: self, sender, target, base, viewer, pass, has_token }
                    .forward(request)
                    .await
            }
            // A client would repeat its change there, and the job has chosen where that is.
            _ if !request.method().is_safe() => Err(ProxyError::new(
                StatusCode::CONFLICT,
                format!("{id} has no running ApplicationMaster to change."),
            )),
            AmLocation::History(base) => self.redirects.lead_to(&target.beneath(&base), has_token),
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

    /// The user whom the AM is told of. Only the ResourceManager leaves `doAs` to be checked here.
    async fn viewer(&self, sender: &WebCaller) -> Result<String, ProxyError> {
        let viewer = match &self.locator {
            AmLocator::Embedded { state, .. } if sender.acts_for.is_some() => {
                state.reader(sender).await.map(|caller| caller.user().to_string())
            }
            _ => sender.user().map(str::to_owned),
        };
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
