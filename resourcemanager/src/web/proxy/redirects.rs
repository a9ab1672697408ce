//! Decides whether a caller is sent on to an address that a job has chosen.
//!
//! A job's server may be on a node's host. Under SPNEGO a browser would give it that node's
//! cookie, since cookies do not tell ports apart, or a ticket if it asks for one. And clients
//! repeat a delegation token's header wherever a redirect leads.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, html};
use spinnery_conf::WebProxySettings;
use url::{Origin, Url};

use super::target::tracking_url;
use super::{ProxyError, redirect};

/// The servers to which the proxy redirects without asking.
pub struct RedirectPolicy {
    /// `None` if the site has no SPNEGO, so that a redirect discloses nothing.
    trusted: Option<Vec<Origin>>,
    manager: Option<Origin>,
}

impl RedirectPolicy {
    pub fn new(settings: &WebProxySettings, manager_url: &str) -> Self {
        let origin = |text: &str| tracking_url(text, settings.scheme).map(|url| url.origin());
        let origins =
            |servers: &Vec<String>| servers.iter().filter_map(|text| origin(text)).collect();
        RedirectPolicy {
            trusted: settings.trusted_servers.as_ref().map(origins),
            manager: origin(manager_url),
        }
    }

    /// A redirect to `location`, or else a page that warns of it.
    pub fn lead_to(&self, location: &Url, has_token: bool) -> Result<Response, ProxyError> {
        let origin = location.origin();
        if self.manager.as_ref() == Some(&origin) {
            return redirect(location.as_str());
        }
        if has_token {
            let reason = format!(
                "The application leads to {location}, which must not get your delegation token."
            );
            return Err(ProxyError::new(StatusCode::FORBIDDEN, reason));
        }
        if self.trusted.as_ref().is_none_or(|trusted| trusted.contains(&origin)) {
            return redirect(location.as_str());
        }
        let page = html! {
            (DOCTYPE)
            title { "Leaving the cluster's pages" }
            p {
                "The application leads to a server that its owner has chosen. That server may get "
                "your credentials, and act as you. Go on only if you trust it:"
            }
            p { a href=(location) rel="noreferrer" { (location) } }
            p {
                "Administrators can list history servers in "
                code { "spinnery.web-proxy.trusted-servers" } "."
            }
        };
        Ok(Html(page.0).into_response())
    }
}
