//! The proxy as a daemon of its own. It needs only a ResourceManager's client port.

use spinnery_conf::{ProxyServerSettings, Site};
use spinnery_protocol::rpc::{Client, Login};
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tracing::info;

use super::Directory;
use crate::StartError;
use crate::web::{serve, url};

pub struct ProxyServer {
    settings: ProxyServerSettings,
    listener: TcpListener,
}

impl ProxyServer {
    pub async fn start(site: &Site) -> Result<Self, StartError> {
        let settings = ProxyServerSettings::load(site).accept()?;
        let listener = TcpListener::bind(settings.listen.to_string()).await.map_err(|cause| {
            let address = settings.listen.clone();
            StartError::Listen { address, key: "yarn.web-proxy.address".into(), cause }
        })?;
        info!(address = %settings.address, "the proxy server is ready");
        Ok(ProxyServer { settings, listener })
    }

    pub async fn run_until(self, shutdown: impl Future<Output = ()>) {
        let ProxyServerSettings { address, managers, user, proxy, .. } = self.settings;
        let client = Client::among(managers.iter().map(|it| &it.client), Login::User(user));
        let directory = Directory::Remote {
            client: Box::new(Mutex::new(client)),
            hosts: managers.iter().map(|manager| manager.client.host.clone()).collect(),
        };
        // A standby redirects, so any of them will do.
        let manager_url = managers.first().map(|it| url(&it.web)).unwrap_or_default();
        let routes = super::routes(proxy, directory, &address, manager_url);
        tokio::select! {
            () = serve(self.listener, routes) => {}
            () = shutdown => {}
        }
    }
}
