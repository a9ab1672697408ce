//! A daemon's web port, with the authentication and the TLS that its site asks for.

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use spinnery_conf::security::SecuritySettings;
use spinnery_conf::security::tls::TlsSettings;
use spinnery_conf::security::web::WebAuthentication;
use spinnery_conf::{Address, GroupSettings};
use spinnery_security::kerberos::KerberosError;
use spinnery_tls::{TlsError, TlsServer};
use tokio::net::TcpListener;
use tokio::task::{JoinError, spawn_blocking};

use crate::authentication::{Authenticator, DaemonLogin, Filter, authenticate};
use crate::groups::CallerGroups;
use crate::server;

/// A web port that is listening and has its keys, and is yet to be served. Routes are served only
/// through it, so that none can be reached without authentication.
pub struct WebPort {
    listener: TcpListener,
    tls: Option<TlsServer>,
    filter: Filter,
}

/// The parts of a daemon's settings that secure its web port.
pub struct PortSettings<'a> {
    /// The address listened on, whose host replaces `_HOST`.
    pub address: &'a Address,
    pub security: &'a SecuritySettings,
    pub authentication: &'a WebAuthentication,
    pub groups: &'a GroupSettings,
    pub tls: &'a TlsSettings,
}

/// Why a web port cannot be secured as the site asks.
#[derive(Debug, thiserror::Error)]
pub enum WebPortError {
    #[error("the web port cannot use SPNEGO (hadoop.http.authentication.kerberos.*): {0}")]
    Spnego(KerberosError),
    #[error("the proxy server cannot use its login (yarn.web-proxy.principal and keytab): {0}")]
    ProxyLogin(KerberosError),
    #[error("the web port cannot use HTTPS: {0}")]
    Tls(#[from] TlsError),
    #[error("the web port's keys were not loaded: {0}")]
    Interrupted(#[from] JoinError),
}

impl WebPort {
    /// Reads the keytab, the cookies' secret and the keystore, as far as the site uses them.
    pub async fn open(
        listener: TcpListener,
        settings: PortSettings<'_>,
    ) -> Result<Self, WebPortError> {
        let authentication = settings.authentication.clone();
        let groups = CallerGroups::new(settings.groups);
        let host = settings.address.host.clone();
        let tls = settings.security.uses_https.then(|| settings.tls.clone());
        let load = move || {
            let tls = tls.map(|tls| tls.server()).transpose()?;
            let authenticator = Authenticator::new(authentication, groups, &host, tls.is_some())
                .map_err(WebPortError::Spnego)?;
            let filter = Filter { authenticator, daemon_login: Box::new(|_| None) };
            Ok(WebPort { listener, tls, filter })
        };
        spawn_blocking(load).await?
    }

    pub fn with_daemon_login(mut self, daemon_login: DaemonLogin) -> Self {
        self.filter.daemon_login = daemon_login;
        self
    }

    /// Serves until it is dropped, which closes every connection.
    pub async fn serve(self, router: Router) {
        // The outer router has no routes, so that methods and paths without one are refused too.
        let filter = from_fn_with_state(Arc::new(self.filter), authenticate);
        let router = Router::new().fallback_service(router).layer(filter);
        server::serve(self.listener, self.tls, router).await;
    }
}
