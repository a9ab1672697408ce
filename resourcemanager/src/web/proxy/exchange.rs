//! Forwards one request to a running ApplicationMaster (AM), and relays its response.

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::Response;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use spinnery_web::authentication::WebCaller;
use tokio::time::timeout;
use url::Url;

use super::passes::Pass;
use super::sandbox::{self, MAX_PROLOGUE_BYTES};
use super::target::{ProxyTarget, host_and_target};
use super::upstream::{Destination, Download, Permit, unreachable};
use super::{Proxy, ProxyError, redirect};
use crate::web::VIA;

const MAX_UPLOAD_BYTES: usize = 1 << 20;
const MAX_REDIRECTS: usize = 8;

/// The headers that are forwarded. All others stay behind: cookies, credentials, and whatever a
/// gateway adds.
const REQUEST_HEADERS: [&str; 8] = [
    "accept",
    "accept-charset",
    "accept-language",
    "content-type",
    "purpose",
    "sec-purpose",
    "user-agent",
    "x-requested-with",
];

/// These are forwarded too, except for a page load: they could bring the page in a form into which
/// the sandbox's script cannot be put.
const REPRESENTATION_HEADERS: [&str; 5] =
    ["accept-encoding", "if-modified-since", "if-none-match", "if-range", "range"];

/// The headers that are relayed, which concern only one response. Others, such as `Set-Cookie`,
/// `Service-Worker-Allowed`, `Clear-Site-Data` and `WWW-Authenticate`, would speak for the proxy's
/// whole address.
const RESPONSE_HEADERS: [&str; 20] = [
    "accept-ranges",
    "access-control-allow-credentials",
    "access-control-allow-origin",
    "access-control-expose-headers",
    "cache-control",
    "content-disposition",
    "content-encoding",
    "content-language",
    "content-length",
    "content-range",
    "content-security-policy",
    "content-type",
    "etag",
    "expires",
    "last-modified",
    "pragma",
    "retry-after",
    "vary",
    "x-content-type-options",
    "x-frame-options",
];

/// One request on its way to an AM.
pub struct Exchange<'a> {
    pub proxy: &'a Proxy,
    pub sender: &'a WebCaller,
    pub target: ProxyTarget,
    /// The tracking URL that the AM registered.
    pub base: Url,
    pub viewer: String,
    /// Present if the request comes from one of the application's own pages.
    pub pass: Option<Pass>,
    /// Whether it carries a delegation token, whatever it has logged in with.
    pub has_token: bool,
}

impl Exchange<'_> {
    pub async fn forward(mut self, request: Request) -> Result<Response, ProxyError> {
        let (request, body) = request.into_parts();
        if request.headers.contains_key("service-worker") {
            let reason = "An application may install no service worker.";
            return Err(ProxyError::new(StatusCode::FORBIDDEN, reason.into()));
        }
        // Relative links need the slash.
        if self.is_page_load(&request) && self.target.path.is_empty() {
            return redirect(&self.target.on_the_proxy());
        }
        let upstream = &self.proxy.upstream;
        let permit = upstream.acquire_permit(self.target.application)?;
        let upload = timeout(upstream.timeout, to_bytes(body, MAX_UPLOAD_BYTES)).await;
        let upload = upload.ok().and_then(Result::ok).ok_or_else(|| {
            let reason =
                format!("A request's body must come at once, and within {MAX_UPLOAD_BYTES} bytes.");
            ProxyError::new(StatusCode::PAYLOAD_TOO_LARGE, reason)
        })?;

        let authority = self.proxy.locator.certificate_authority();
        let tls = upstream.tls_for(&self.base, self.target.application, authority).await?;
        let address = match &self.pass {
            Some(Pass::Viewer(pass)) => Some(pass.address),
            Some(Pass::Anonymous) | None => None,
        };
        let destination = Destination { base: &self.base, address };
        for _ in 0..=MAX_REDIRECTS {
            let url = self.target.beneath(&self.base);
            let runs_here = self.proxy.runs_here(self.target.application);
            let onward = self.request(&request, &url, &upload)?;
            let answer = upstream.send(destination, tls.as_ref(), onward, runs_here).await?;
            let location = match answer.headers().get(header::LOCATION) {
                Some(location) if answer.status().is_redirection() => {
                    location.to_str().ok().and_then(|location| url.join(location).ok())
                }
                _ => None,
            };
            let Some(location) = location else {
                return self.relay(&request, answer, permit).await;
            };
            if location.path().starts_with("/proxy/redirect/") {
                return Err(bad_gateway(
                    "The ApplicationMaster does not take this proxy for the cluster's. On its \
                     node, the host in yarn.web-proxy.address (or else \
                     yarn.resourcemanager.webapp.address) must resolve to the address from which \
                     the proxy calls.",
                ));
            }
            match self.target.redirected(&self.base, &location) {
                // Hadoop's proxy follows redirects itself, so scripts expect none.
                Some(next) if request.method.is_safe() && !self.is_page_load(&request) => {
                    self.target = next;
                }
                Some(next) => {
                    let mut response = redirect(&next.on_the_proxy())?;
                    *response.status_mut() = answer.status();
                    return Ok(response);
                }
                None if request.method.is_safe()
                    && matches!(location.scheme(), "http" | "https") =>
                {
                    return self.proxy.redirects.lead_to(&location, self.has_token);
                }
                None => {
                    return Err(bad_gateway(
                        "The ApplicationMaster redirects this away from its pages.",
                    ));
                }
            }
        }
        Err(bad_gateway("The ApplicationMaster redirects in a circle."))
    }

    /// Whether a browser is going to show the response.
    fn is_page_load(&self, request: &Parts) -> bool {
        request.method == Method::GET
            && self.pass.is_none()
            && text(&request.headers, header::ACCEPT).contains("text/html")
    }

    fn needs_script(&self, request: &Parts) -> bool {
        self.proxy.settings.is_sandboxed && self.is_page_load(request)
    }

    fn request(&self, original: &Parts, url: &Url, upload: &Bytes) -> Result<Request, ProxyError> {
        let (host, target) = host_and_target(url);
        let cookie = utf8_percent_encode(&self.viewer, COOKIE_ESCAPES);
        let mut request = (Request::builder().method(&original.method).uri(target))
            .header(header::HOST, host)
            .header(header::VIA, VIA)
            .header(header::COOKIE, format!("proxy-user={cookie}"))
            .body(Body::from(upload.clone()))
            .map_err(|_| ProxyError::new(StatusCode::BAD_REQUEST, "That is no address.".into()))?;
        let headers = request.headers_mut();
        copy(&REQUEST_HEADERS, &original.headers, headers);
        if !self.needs_script(original) {
            copy(&REPRESENTATION_HEADERS, &original.headers, headers);
        }
        // An AM may share its pages with other sites, as Tez's does with its user interface.
        if self.pass.is_none() {
            copy(&["origin"], &original.headers, headers);
        }
        Ok(request)
    }

    async fn relay(
        &self,
        request: &Parts,
        answer: Response<Download>,
        permit: Permit,
    ) -> Result<Response, ProxyError> {
        let (answer, mut download) = answer.into_parts();
        if answer.status.is_informational() {
            return Err(bad_gateway("The ApplicationMaster wants another protocol than HTTP."));
        }
        let mut headers = HeaderMap::new();
        copy(&RESPONSE_HEADERS, &answer.headers, &mut headers);
        if answer.headers.contains_key(header::TRANSFER_ENCODING) {
            headers.remove(header::CONTENT_LENGTH);
        }
        let is_page = text(&headers, header::CONTENT_TYPE).starts_with("text/html")
            && !text(&headers, header::CONTENT_DISPOSITION).starts_with("attachment")
            && !headers.contains_key(header::CONTENT_ENCODING);
        let mut start = Vec::new();
        if is_page && self.needs_script(request) {
            let failed = |error| unreachable(&self.base, &error);
            while sandbox::end_of_prologue(&start).is_none()
                && start.len() < MAX_PROLOGUE_BYTES
                && let Some(chunk) = download.next().await.map_err(failed)?
            {
                start.extend(chunk);
            }
            let proved_viewer = self.sender.is_proved().then_some(self.viewer.as_str());
            let pass = Pass::new(proved_viewer, &self.base, download.address);
            let pass = pass.text_for(self.target.application);
            sandbox::inject_script(&pass, proved_viewer.is_some(), &headers, &mut start);
            headers.remove(header::CONTENT_LENGTH);
            // The pass in it is good only until the proxy restarts.
            headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        }
        let mut response = Response::new(download.stream(start.into(), permit));
        *response.status_mut() = answer.status;
        *response.headers_mut() = headers;
        Ok(response)
    }
}

/// What Java's `URLEncoder` leaves alone stays, since `AmIpFilter` does not decode the name.
const COOKIE_ESCAPES: &percent_encoding::AsciiSet =
    &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'*');

fn copy(names: &[&'static str], from: &HeaderMap, to: &mut HeaderMap) {
    for &name in names {
        for value in from.get_all(name) {
            to.append(name, value.clone());
        }
    }
}

/// A header's value in lower case, or empty if there is none.
pub fn text(headers: &HeaderMap, name: header::HeaderName) -> String {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().to_lowercase()
}

fn bad_gateway(reason: &str) -> ProxyError {
    ProxyError::new(StatusCode::BAD_GATEWAY, reason.into())
}
