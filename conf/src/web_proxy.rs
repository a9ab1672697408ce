//! The web proxy's settings.

use std::time::Duration;

use crate::client::resource_managers;
use crate::key_support::ports::{is_loopback, resource_manager_listeners};
use crate::keys::keys;
use crate::security::tls::TlsSettings;
use crate::security::web::{WebAuthentication, WebAuthenticationSettings, has_kerberos_type};
use crate::security::{SecuritySettings, ServiceIdentity, uses_https, uses_kerberos};
use crate::values::{Flag, HostPort, List, Millis, Text};
use crate::{Address, Addresses, Daemon, GroupSettings, Loaded, Reader, Site, quoted};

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
    TRUSTED_SERVERS: List = "spinnery.web-proxy.trusted-servers",
        "URLs of servers, such as Spark's history server, to which the proxy redirects under \
         SPNEGO without a warning. MapReduce's history server and the log server are trusted too.";
    AM_HTTPS_POLICY: Text = "yarn.resourcemanager.application-https.policy" or "NONE",
        "With `LENIENT` or `STRICT`, the ResourceManager issues certificates to \
         ApplicationMasters. With `STRICT`, the proxy refuses tracking URLs without HTTPS.";
    PRINCIPAL: Text = "yarn.web-proxy.principal",
        "The principal with which the proxy server calls the ResourceManager.";
    KEYTAB: Text = "yarn.web-proxy.keytab" or "/etc/krb5.keytab", "The proxy server's keytab.";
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
    /// The scheme of the cluster's web ports, and of a tracking URL that has none.
    pub scheme: &'static str,
    /// The URLs of the servers to which an application may send its viewers without a warning.
    /// `None` if no web port uses SPNEGO, so that it may send them anywhere.
    pub trusted_servers: Option<Vec<String>>,
    pub am_https_policy: AmHttpsPolicy,
    /// It has the truststore for ApplicationMasters' certificates.
    pub tls: TlsSettings,
    /// Whether the ResourceManager takes ApplicationMasters' calls on loopback alone, so that every
    /// one of them runs on its machine.
    pub is_one_machine: bool,
}

/// Whether the ResourceManager issues certificates to ApplicationMasters, and they must use HTTPS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AmHttpsPolicy {
    None,
    Lenient,
    Strict,
}

impl WebProxySettings {
    pub(crate) fn read(reader: &mut Reader) -> Self {
        let managers = resource_managers(reader);
        let is_set = reader.named::<Text>(ADDRESS.name).is_some_and(|text| !text.is_empty());
        let address = is_set.then(|| reader.optional(&ADDRESS)).flatten();
        let has_timeout = reader.get(&HAS_TIMEOUT);
        let timeout = reader.get(&TIMEOUT);
        let listeners = resource_manager_listeners(reader);
        let is_sandboxed = reader.get(&SANDBOX);
        if !is_sandboxed && uses_kerberos(reader) {
            let effect = "an application's page can act as any user who opens it; set true";
            reader.warn(SANDBOX.name, format!("is false, so {effect}"));
        }
        WebProxySettings {
            is_one_machine: listeners.iter().all(|listener| is_loopback(&listener.scheduler)),
            address: address
                .filter(|address| managers.iter().all(|manager| *address != manager.web)),
            timeout: (has_timeout && !timeout.is_zero()).then_some(timeout),
            is_sandboxed,
            scheme: if uses_https(reader) { "https" } else { "http" },
            trusted_servers: has_kerberos_type(reader).then(|| trusted_servers(reader, &managers)),
            am_https_policy: AmHttpsPolicy::read(reader),
            tls: TlsSettings::read(reader),
        }
    }
}

/// One without a scheme has that of the cluster's web ports.
fn trusted_servers(reader: &mut Reader, managers: &[Addresses]) -> Vec<String> {
    let mut servers = reader.get(&TRUSTED_SERVERS);
    servers.extend(managers.iter().map(|manager| manager.web.to_string()));
    let mut site = reader.site().clone();
    site.add_file("mapred-site.xml");
    let value_of = |key| site.look_up(key).and_then(|written| site.expand(&written).ok());
    // The history server leaves its other port free, so a job on its host could listen there.
    let policy = value_of("mapreduce.jobhistory.http.policy").unwrap_or_default();
    let history_server = match policy.trim().eq_ignore_ascii_case("HTTPS_ONLY") {
        true => ("mapreduce.jobhistory.webapp.https.address", "https://"),
        false => ("mapreduce.jobhistory.webapp.address", "http://"),
    };
    for (key, prefix) in [(ADDRESS.name, ""), ("yarn.log.server.url", ""), history_server] {
        servers.extend(value_of(key).map(|value| format!("{prefix}{}", value.trim())));
    }
    servers
}

impl AmHttpsPolicy {
    pub fn issues_certificates(self) -> bool {
        self != AmHttpsPolicy::None
    }

    fn read(reader: &mut Reader) -> Self {
        let policy = reader.get(&AM_HTTPS_POLICY);
        match policy.to_uppercase().as_str() {
            "NONE" | "" => AmHttpsPolicy::None,
            "LENIENT" => AmHttpsPolicy::Lenient,
            "STRICT" => AmHttpsPolicy::Strict,
            _ => {
                let remedy = "write NONE, LENIENT or STRICT";
                let message = format!("{} is not valid; {remedy}", quoted(&policy));
                reader.error(AM_HTTPS_POLICY.name, message);
                AmHttpsPolicy::None
            }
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
    pub security: SecuritySettings,
    /// The daemon's own principal and keytab. Absent under simple authentication.
    pub identity: Option<ServiceIdentity>,
    pub web_authentication: WebAuthentication,
    /// For the proxy-user rules.
    pub groups: GroupSettings,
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
            let security = SecuritySettings::read(reader);
            let is_kerberized = security.kerberos.is_some();
            let web_authentication = WebAuthenticationSettings::read(reader);
            ProxyServerSettings {
                identity: is_kerberized.then(|| ServiceIdentity::read(reader, &PRINCIPAL, &KEYTAB)),
                web_authentication: web_authentication.of(Daemon::ProxyServer).clone(),
                groups: GroupSettings::read(reader),
                security,
                listen: address.bound_to(reader.optional(&BIND_HOST).as_deref()),
                user: reader.site().environment().user().to_owned(),
                address,
                managers,
                proxy,
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_port_on_which_the_history_server_listens_is_trusted() {
        for (policy, expected) in [("HTTP_ONLY", "http://host:1"), ("HTTPS_ONLY", "https://host:2")]
        {
            let site = Site::from_pairs([
                ("mapreduce.jobhistory.http.policy", policy),
                ("mapreduce.jobhistory.webapp.address", "host:1"),
                ("mapreduce.jobhistory.webapp.https.address", "host:2"),
            ]);
            assert_eq!(site.read(|reader| trusted_servers(reader, &[])).settings, [expected]);
        }
    }
}
