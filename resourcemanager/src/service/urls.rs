//! The URLs that reports hold, which are the same over RPC and REST.

use spinnery_conf::Address;
use spinnery_records::{ApplicationId, AttemptState, ContainerId};

use crate::core::{Attempt, NodeWebAddress};

/// What Hadoop's reports have in place of a host or URL that is not known.
pub const NOT_AVAILABLE: &str = "N/A";

/// The scheme, host and port at which others reach a web address.
pub fn base_url(scheme: &str, address: &Address) -> String {
    if address.is_wildcard() {
        let system = rustix::system::uname();
        return format!("{scheme}://{}:{}", system.nodename().to_string_lossy(), address.port);
    }
    format!("{scheme}://{address}")
}

/// The base URLs of the ResourceManager's pages and of the web proxy, and the nodes' scheme.
#[derive(Clone)]
pub struct WebUrls {
    scheme: &'static str,
    own: String,
    proxy: String,
}

impl WebUrls {
    /// `proxy` is `None` where the web proxy runs within the ResourceManager.
    pub fn new(scheme: &'static str, own: &Address, proxy: Option<&Address>) -> Self {
        WebUrls {
            scheme,
            own: base_url(scheme, own),
            proxy: base_url(scheme, proxy.unwrap_or(own)),
        }
    }

    /// `http` or `https`.
    pub fn scheme(&self) -> &'static str {
        self.scheme
    }

    pub fn node_url(&self, node: &NodeWebAddress) -> String {
        format!("{}://{}:{}", self.scheme, node.id.host, node.web_port)
    }

    /// The node's page with the logs of one container.
    pub fn log_url(&self, node: &NodeWebAddress, container: ContainerId, user: &str) -> String {
        format!("{}/node/containerlogs/{container}/{user}", self.node_url(node))
    }

    pub fn own(&self) -> &str {
        &self.own
    }

    pub fn application_page(&self, id: ApplicationId) -> String {
        format!("{}/cluster/app/{id}", self.own)
    }

    /// Where a user finds an attempt's pages: as a rule, through the proxy.
    pub fn tracking_url(&self, attempt: &Attempt) -> String {
        // As in `RMAppAttemptImpl.getTrackingUrl`, an unmanaged ApplicationMaster is called
        // directly.
        let is_unmanaged = attempt.address.is_some() && attempt.am_container.is_none();
        if is_unmanaged || has_failed_or_was_killed(attempt) {
            return self.original_tracking_url(attempt);
        }
        format!("{}/proxy/{}/", self.proxy, attempt.id.application)
    }

    /// The URL that the ApplicationMaster has registered, or after a failure our own page.
    pub fn original_tracking_url(&self, attempt: &Attempt) -> String {
        if has_failed_or_was_killed(attempt) {
            return self.application_page(attempt.id.application);
        }
        let url = attempt.address.as_ref().and_then(|address| address.tracking_url.as_deref());
        url.filter(|url| !url.trim().is_empty()).unwrap_or(NOT_AVAILABLE).to_owned()
    }
}

fn has_failed_or_was_killed(attempt: &Attempt) -> bool {
    matches!(attempt.state(), AttemptState::Failed | AttemptState::Killed)
}
