//! The proxy as a daemon of its own.

use std::sync::Arc;

use axum::Router;
use spinnery_conf::ProxyServerSettings;
use spinnery_protocol::rpc::{Client, KerberosLogin, Login};
use spinnery_security::kerberos::{Acceptor, Initiator, KerberosError};
use spinnery_web::authentication::on_listening_host;
use spinnery_web::port::{PortSettings, WebPort, WebPortError};
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::locator::AmLocator;
use super::{log_in_by_pass, routes};
use crate::service::base_url;

/// A proxy server that is listening and has its keys, and is yet to be served.
pub struct StandaloneProxy {
    port: WebPort,
    routes: Router,
}

impl StandaloneProxy {
    pub async fn open(
        listener: TcpListener,
        settings: ProxyServerSettings,
    ) -> Result<Self, WebPortError> {
        let port_settings = PortSettings {
            address: &settings.listen,
            security: &settings.security,
            authentication: &settings.web_authentication,
            groups: &settings.groups,
            tls: &settings.proxy.tls,
        };
        let port = WebPort::open(listener, port_settings).await?;
        let port = port.with_daemon_login(Box::new(|request| log_in_by_pass(request).map(Ok)));

        let login_settings = settings.clone();
        let login = spawn_blocking(move || log_in(&login_settings)).await?;
        let ProxyServerSettings { address, managers, proxy, .. } = settings;
        let client = Client::among(
            managers.iter().map(|manager| &manager.client),
            login.map_err(WebPortError::ProxyLogin)?,
        );
        let locator = AmLocator::Remote {
            client: Box::new(Mutex::new(client)),
            hosts: managers.iter().map(|manager| manager.client.host.clone()).collect(),
        };
        // A standby redirects, so any of them will do.
        let manager_url = managers.first().map(|manager| base_url(proxy.scheme, &manager.web));
        let routes = routes(proxy, locator, &address, manager_url.unwrap_or_default());
        Ok(StandaloneProxy { port, routes })
    }

    /// Serves until it is dropped, which closes every connection.
    pub async fn serve(self) {
        crate::web::serve(self.port, self.routes).await;
    }
}

/// The login with which the proxy calls the ResourceManagers. It does not wait for the KDC.
/// Blocking.
fn log_in(settings: &ProxyServerSettings) -> Result<Login, KerberosError> {
    let (Some(kerberos), Some(identity)) = (&settings.security.kerberos, &settings.identity) else {
        return Ok(Login::User(settings.user.clone()));
    };
    let unset = |key| KerberosError(format!("{key} is not set"));
    let principal = identity.principal.as_ref().ok_or_else(|| unset("yarn.web-proxy.principal"))?;
    let principal = on_listening_host(principal, &settings.listen.host);
    let server = kerberos.expected_resource_manager.clone();
    let server = server.ok_or_else(|| unset("yarn.resourcemanager.principal"))?;
    Acceptor::new(principal.clone(), &identity.keytab).check()?;
    Ok(Login::Kerberos(Arc::new(KerberosLogin {
        initiator: Initiator::from_keytab(principal, &identity.keytab)?,
        server,
        protections: settings.security.protections,
        proxied_user: None,
    })))
}
