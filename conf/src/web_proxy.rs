//! The web proxy's settings.

use std::time::Duration;

use crate::client::resource_managers;
use crate::key_support::ports::{is_loopback, resource_manager_listeners};
use crate::keys::keys;
use crate::node::ANONYMOUS_USER;
use crate::values::{Flag, HostPort, Millis, Text};
use crate::{Address, Addresses, Daemon, Loaded, Reader, Site, quoted};

keys! {
    "The web proxy", read by "the ResourceManager and the proxy server";
    ADDRESS: HostPort<9099> = "yarn.web-proxy.address",
        "The address at which `spinnery proxyserver` serves applications' pages. If unset, the \
         ResourceManager serves them.";
    BIND_HOST: Text = "yarn.web-proxy.bind-host",
        "The interface on which the proxy server listens, in place of that host.";
    HAS_TIMEOUT: Flag = "yarn.resourcemanager.proxy.timeout.enabled" or "true",
        "Whether `proxy.connection.timeout` applies. If not, only the limit of one hour for a \
         whole response does.";
    TIMEOUT: Millis = "yarn.resourcemanager.proxy.connection.timeout" or "60000",
        "How long an ApplicationMaster or a browser may keep the proxy waiting; 0 turns the \
         timeout off.";
    SANDBOX: Flag = "spinnery.web-proxy.sandbox" or "true",
        "Whether browsers are told to sandbox applications' pages, so that they do not share the \
         proxy's origin.";
    AUTHENTICATION: Text = "hadoop.http.authentication.type" or "simple",
        "With anything but `simple`, the proxy, the pages, logs and REST refuse everyone.";
    ANONYMOUS_ALLOWED: Flag = "hadoop.http.authentication.simple.anonymous.allowed" or "true",
        "Whether the proxy, the pages, logs and REST serve requests without `user.name`.";
}

/// The settings of the proxy for applications' web pages, wherever it runs.
#[derive(Clone, Debug)]
pub struct WebProxySettings {
    /// The proxy server's address, if the proxy is a daemon of its own.
    pub address: Option<Address>,
    /// How long an ApplicationMaster or a browser may keep the proxy waiting, if that is limited.
    pub timeout: Option<Duration>,
    /// Whether browsers are told to sandbox applications' pages.
    pub is_sandboxed: bool,
    pub viewers: Viewers,
    /// Whether the ResourceManager takes ApplicationMasters' calls on loopback alone, so that every
    /// one of them runs on its machine.
    pub is_one_machine: bool,
}

/// Which callers the proxy and the web ports serve.
#[derive(Clone, Debug)]
pub enum Viewers {
    /// Anyone. Callers who give no name get this one.
    Anyone(String),
    /// Only callers who give a name.
    Named,
    /// Nobody, because the site asks for authentication that Spinnery cannot perform.
    Nobody,
}

impl WebProxySettings {
    pub(crate) fn read(reader: &mut Reader) -> Self {
        let managers = resource_managers(reader);
        let is_set = reader.named::<Text>(ADDRESS.name).is_some_and(|text| !text.is_empty());
        let address = is_set.then(|| reader.optional(&ADDRESS)).flatten();
        let has_timeout = reader.get(&HAS_TIMEOUT);
        let timeout = reader.get(&TIMEOUT);
        let listeners = resource_manager_listeners(reader);
        WebProxySettings {
            is_one_machine: listeners.iter().all(|listener| is_loopback(&listener.scheduler)),
            address: address
                .filter(|address| managers.iter().all(|manager| *address != manager.web)),
            timeout: (has_timeout && !timeout.is_zero()).then_some(timeout),
            is_sandboxed: reader.get(&SANDBOX),
            viewers: Viewers::read(reader),
        }
    }
}

impl Viewers {
    pub(crate) fn read(reader: &mut Reader) -> Self {
        let method = reader.get(&AUTHENTICATION);
        if !method.is_empty() && !method.eq_ignore_ascii_case("simple") {
            let effect = "so the web proxy and REST refuse everyone; set simple to go without";
            reader
                .warn(AUTHENTICATION.name, format!("{} is unsupported, {effect}", quoted(&method)));
            return Viewers::Nobody;
        }
        match reader.get(&ANONYMOUS_ALLOWED) {
            true => Viewers::Anyone(reader.get(&ANONYMOUS_USER)),
            false => Viewers::Named,
        }
    }
}

/// The settings of `spinnery proxyserver`.
#[derive(Clone, Debug)]
pub struct ProxyServerSettings {
    /// The address at which others call the proxy.
    pub address: Address,
    /// The address on which it listens.
    pub listen: Address,
    /// The addresses of each ResourceManager.
    pub managers: Vec<Addresses>,
    /// The user whom the daemon runs as.
    pub user: String,
    pub proxy: WebProxySettings,
}

impl ProxyServerSettings {
    /// Reads the settings. It is an error if the site gives the proxy no address of its own.
    pub fn load(site: &Site) -> Loaded<Self> {
        site.read_for(Daemon::ProxyServer, |reader| {
            let managers = resource_managers(reader);
            let proxy = WebProxySettings::read(reader);
            if proxy.address.is_none() && !reader.has_errors() {
                let message = "names no address of the proxy's own, so the ResourceManager is the \
                               proxy; set it to host:port, on every machine";
                reader.error(ADDRESS.name, message);
            }
            let address = proxy.address.clone().unwrap_or_default();
            ProxyServerSettings {
                listen: address.bound_to(reader.optional(&BIND_HOST).as_deref()),
                user: reader.site().environment().user().to_owned(),
                address,
                managers,
                proxy,
            }
        })
    }
}
