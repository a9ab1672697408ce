//! The ResourceManager's own Kerberos identity, with which it accepts tickets and calls others.

use std::net::IpAddr;
use std::sync::Arc;

use spinnery_conf::security::{KerberosSettings, NameMapper, NoShortName};
use spinnery_conf::{Address, ResourceManagerSettings};
use spinnery_protocol::rpc::{KerberosLogin, Login};
use spinnery_security::kerberos::{
    Acceptor, Initiator, KerberosError, Principal, ServerPrincipal, default_realm,
};
use spinnery_security::sasl::Protections;
use spinnery_security::{canonical_host_name, machine_name};

/// Why the ResourceManager cannot start under Kerberos, and how to mend that.
#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    #[error(
        "under Kerberos, set yarn.resourcemanager.principal to a name such as rm/_HOST@EXAMPLE.COM, \
         and yarn.resourcemanager.keytab to its keytab"
    )]
    NoPrincipal,
    #[error("yarn.resourcemanager.principal is {0}, but clients need the form service/host@REALM")]
    NoHost(Principal),
    #[error(
        "under Kerberos, set yarn.nodemanager.principal to a name such as nm/_HOST@EXAMPLE.COM. \
         The ResourceManager lets only that principal register a node"
    )]
    NoNodePrincipal,
    #[error("Kerberos cannot be used; check the host's Kerberos library and krb5.conf: {0}")]
    Library(#[from] KerberosError),
    #[error(
        "{0}. yarn.resourcemanager.keytab must be readable by this user, and hold a key for \
         yarn.resourcemanager.principal, in which _HOST is the host of \
         yarn.resourcemanager.address. `klist -k` lists a keytab's principals"
    )]
    Keytab(KerberosError),
    #[error("the ResourceManager's own principal maps to no user: {0}")]
    NoUser(#[from] NoShortName),
}

/// The daemon's principal and keytab, and the site's rules for other principals. Changes to their
/// keys need a restart, while the keytab's content may change at any time.
pub struct DaemonLogin {
    pub acceptor: Arc<Acceptor>,
    pub initiator: Arc<Initiator>,
    /// The short name of the daemon's principal.
    pub user: String,
    pub names: NameMapper,
    /// `yarn.nodemanager.principal`, with a realm. It may contain `_HOST`.
    pub node_principal: Principal,
    peers: ServerPrincipal,
    protections: Protections,
}

impl DaemonLogin {
    /// Checks the keytab, and starts to log in. It does not wait for the KDC. Returns `None` under
    /// simple authentication. Blocking.
    pub fn start(settings: &ResourceManagerSettings) -> Result<Option<Self>, LoginError> {
        let Some(kerberos) = &settings.security.kerberos else { return Ok(None) };
        let KerberosSettings { resource_manager: own, node_manager, .. } = kerberos;
        let configured = own.principal.clone().ok_or(LoginError::NoPrincipal)?;
        if configured.instance.is_none() {
            return Err(LoginError::NoHost(configured));
        }
        let node_principal = node_manager.principal.clone().ok_or(LoginError::NoNodePrincipal)?;

        let mut principal = with_realm(configured.clone())?;
        if principal.has_host_placeholder() {
            principal = principal.on_host(&own_host_name(&settings.addresses.client));
        }
        let acceptor = Acceptor::new(principal.clone(), &own.keytab);
        acceptor.check().map_err(LoginError::Keytab)?;
        let names = kerberos.name_mapper()?;
        let peers = kerberos.expected_resource_manager.clone();
        Ok(Some(DaemonLogin {
            acceptor: Arc::new(acceptor),
            user: names.short_name(&principal)?,
            initiator: Initiator::from_keytab(principal, &own.keytab)?,
            names,
            node_principal: with_realm(node_principal)?,
            peers: peers.unwrap_or(ServerPrincipal::Configured(configured)),
            protections: settings.security.protections,
        }))
    }

    /// The login with which to call the cluster's other ResourceManagers.
    pub fn for_peers(&self) -> Login {
        Login::Kerberos(Arc::new(KerberosLogin {
            initiator: Arc::clone(&self.initiator),
            server: self.peers.clone(),
            protections: self.protections,
            proxied_user: None,
        }))
    }
}

fn with_realm(mut principal: Principal) -> Result<Principal, KerberosError> {
    if principal.realm.is_none() {
        principal.realm = Some(default_realm()?);
    }
    Ok(principal)
}

/// What `_HOST` stands for, as in `ResourceManager.doSecureLogin`: the address's host as it is
/// written, unless that is no name. Blocking.
fn own_host_name(address: &Address) -> String {
    if address.is_wildcard() {
        return machine_name();
    }
    match address.host.parse::<IpAddr>() {
        Ok(_) => canonical_host_name(&address.host),
        Err(_) => address.host.clone(),
    }
}
