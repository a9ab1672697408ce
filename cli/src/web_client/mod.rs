//! The blocking client for the daemons' REST resources, over HTTP or HTTPS.
//!
//! A request first names its user, which is all that a port without SPNEGO wants. A port that
//! answers `401 Negotiate` then gets a ticket or a delegation token, and later requests present the
//! cookie that it returns. So no proof goes to a server that has not asked for one.

mod negotiate;
mod tls;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, anyhow};
use spinnery_conf::ClientSettings;
use ureq::config::ConfigBuilder;
use ureq::http::header::{ACCEPT, COOKIE, LOCATION, SET_COOKIE, WWW_AUTHENTICATE};
use ureq::http::{HeaderName, Response, StatusCode};
use ureq::typestate::AgentScope;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{Connector, TcpConnector};
use ureq::{Agent, Body};
use url::{Position, Url};

use crate::credentials::UserCredentials;
use tls::TlsConnector;

const MAX_REDIRECTS: usize = 10;
const COOKIE_PREFIX: &str = "hadoop.auth=";

/// A client for the web ports of one cluster. Clones share its connections and cookies.
#[derive(Clone)]
pub struct WebClient {
    agent: Agent,
    scheme: &'static str,
    credentials: Arc<UserCredentials>,
    /// The ResourceManagers' `host:port`, which alone may see a delegation token.
    resource_managers: Arc<BTreeSet<String>>,
    /// The cookie of each `host:port` that has accepted a ticket.
    cookies: Arc<Mutex<HashMap<String, String>>>,
}

/// Why a request has no response.
#[derive(Debug, thiserror::Error)]
pub enum WebError {
    /// The server was not reached, or did not answer. Another attempt may succeed.
    #[error(transparent)]
    Unreachable(#[from] ureq::Error),
    /// Another attempt would fail too, as it does without a ticket.
    #[error(transparent)]
    Permanent(#[from] anyhow::Error),
}

impl WebClient {
    /// `timeouts` is ureq's configuration, with the timeouts that suit the command.
    pub fn new(
        settings: &ClientSettings,
        credentials: &Arc<UserCredentials>,
        timeouts: ConfigBuilder<AgentScope>,
    ) -> anyhow::Result<Self> {
        let tls = settings.security.uses_https.then(|| settings.tls.client()).transpose()?;
        let config = timeouts.proxy(None).http_status_as_error(false).max_redirects(0).build();
        let connector = TcpConnector::default().chain(TlsConnector::new(tls));
        let managers = settings.resource_managers.iter();
        let managers = managers.map(|addresses| addresses.web.to_string().to_lowercase());
        Ok(WebClient {
            agent: Agent::with_parts(config, connector, DefaultResolver::default()),
            scheme: settings.security.web_scheme(),
            credentials: Arc::clone(credentials),
            resource_managers: Arc::new(managers.collect()),
            cookies: Arc::default(),
        })
    }

    /// The URL of a path, which begins with a slash, at a daemon's `host:port`.
    pub fn url(&self, address: impl std::fmt::Display, path: &str) -> String {
        format!("{}://{address}{path}", self.scheme)
    }

    /// Fetches a URL, and follows redirects. A status that reports an error is still a response.
    pub fn get(
        &self,
        url: &str,
        query: &[(&str, String)],
        media_type: &str,
    ) -> Result<Response<Body>, WebError> {
        let mut url = Url::parse_with_params(url, query).context("the address is not valid")?;
        for _ in 0..=MAX_REDIRECTS {
            let response = self.get_authenticated(&url, media_type)?;
            let location = headers(&response, LOCATION).next();
            let Some(location) = location.filter(|_| response.status().is_redirection()) else {
                return Ok(response);
            };
            url = url.join(location).context("it redirects to an address that is not valid")?;
            if url.scheme() != self.scheme {
                let scheme = self.scheme;
                return Err(anyhow!("it redirects to {url}, but the site uses {scheme}").into());
            }
        }
        Err(anyhow!("it redirects more than {MAX_REDIRECTS} times").into())
    }

    fn get_authenticated(&self, url: &Url, media_type: &str) -> Result<Response<Body>, WebError> {
        let host = url.host_str().unwrap_or_default();
        let server = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
        let cookie = self.cookies().get(&server).map(|cookie| (COOKIE, cookie.clone()));
        let response = self.send(url, media_type, cookie)?;
        let asks_for_proof = response.status() == StatusCode::UNAUTHORIZED
            && headers(&response, WWW_AUTHENTICATE).any(|scheme| scheme.starts_with("Negotiate"));
        let Some(kerberos) = &self.credentials.kerberos else { return Ok(response) };
        if !asks_for_proof {
            return Ok(response);
        }

        let proof = match &kerberos.resource_manager_token {
            Some(token) if self.resource_managers.contains(&server) => negotiate::with_token(token),
            _ => negotiate::with_ticket(kerberos, host)?,
        };
        let response = self.send(url, media_type, Some(proof))?;
        let mut cookies = headers(&response, SET_COOKIE).filter_map(|line| line.split(';').next());
        if let Some(cookie) = cookies.rfind(|cookie| cookie.starts_with(COOKIE_PREFIX)) {
            self.cookies().insert(server, cookie.to_owned());
        }
        drop(cookies);
        Ok(response)
    }

    /// Sends one request. Without a proof it names the user, and with a ticket or a cookie it names
    /// the user whom a proxy user acts for.
    fn send(
        &self,
        url: &Url,
        media_type: &str,
        proof: Option<(HeaderName, String)>,
    ) -> Result<Response<Body>, ureq::Error> {
        // A redirect repeats the query, with the name that the last request gave.
        let query = url.query_pairs().filter(|(key, _)| key != "user.name" && key != "doAs");
        let request = self.agent.get(&url[..Position::AfterPath]).query_pairs(query);
        let request = request.header(ACCEPT, media_type);
        let kerberos = self.credentials.kerberos.as_ref();
        let proxied_user = kerberos.and_then(|kerberos| kerberos.proxied_user.as_ref());
        match (proof, proxied_user) {
            (None, _) => request.query("user.name", &self.credentials.user).call(),
            (Some((name, value)), Some(user)) if name != negotiate::TOKEN_HEADER => {
                request.header(name, value).query("doAs", user).call()
            }
            (Some((name, value)), _) => request.header(name, value).call(),
        }
    }

    fn cookies(&self) -> MutexGuard<'_, HashMap<String, String>> {
        self.cookies.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn headers(response: &Response<Body>, name: HeaderName) -> impl DoubleEndedIterator<Item = &str> {
    response.headers().get_all(name).into_iter().filter_map(|value| value.to_str().ok())
}
