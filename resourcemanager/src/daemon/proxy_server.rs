//! The proxy as a daemon of its own. It needs only a ResourceManager's client port.

use spinnery_conf::{ProxyServerSettings, Site};
use tokio::net::TcpListener;
use tracing::info;

use super::StartError;
use crate::web;

/// Hadoop's `WebAppProxyServer`: a web proxy that is listening, and is yet to be run.
pub struct ProxyServer {
    proxy: web::StandaloneProxy,
}

impl ProxyServer {
    pub async fn start(site: &Site) -> Result<Self, StartError> {
        let settings = ProxyServerSettings::load(site).accept()?;
        let listener = TcpListener::bind(settings.listen.to_string()).await.map_err(|cause| {
            let address = settings.listen.clone();
            StartError::Listen { address, key: "yarn.web-proxy.address".into(), cause }
        })?;
        let address = settings.address.clone();
        let proxy = web::StandaloneProxy::open(listener, settings).await?;
        info!(%address, "the proxy server is ready");
        Ok(ProxyServer { proxy })
    }

    pub async fn run_until(self, shutdown: impl Future<Output = ()>) {
        tokio::select! {
            () = self.proxy.serve() => {}
            () = shutdown => {}
        }
    }
}
