//! The Kerberos realm of a secure cluster: a real KDC, and the logins of the generator.

use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fs, io};

use anyhow::Result;
use compat_tests::kdc::{Kdc, REALM};
use spinnery_protocol::rpc::{KerberosLogin, Login};
use spinnery_security::kerberos::{Initiator, Principal, ServerPrincipal};
use spinnery_security::sasl::{Protection, Protections};
use tempfile::TempDir;

use crate::queues::{Keys, keys};

/// Both sides accept nothing weaker.
pub const PRIVACY: Protections = Protections::only(Protection::Privacy);

const RESOURCE_MANAGER: &str = "rm/localhost";
/// All simulated nodes call from one address, and so have one principal.
const NODE_MANAGER: &str = "nm/localhost";
/// A proxy user who submits for all the load's users, as Oozie and Livy do.
const GATEWAY: &str = "gateway";

/// The place at which this process's Kerberos library looks for krb5.conf. The library takes it
/// from the environment, which can be changed only long before there is a KDC.
pub struct Krb5ConfLocation {
    directory: TempDir,
}

impl Krb5ConfLocation {
    /// # Safety
    ///
    /// The process must have only one thread.
    #[allow(unsafe_code)]
    pub unsafe fn reserve() -> io::Result<Self> {
        let location = Krb5ConfLocation { directory: tempfile::tempdir()? };
        // SAFETY: the caller promises that no other thread can read the environment.
        unsafe { env::set_var("KRB5_CONFIG", location.path()) };
        Ok(location)
    }

    fn path(&self) -> PathBuf {
        self.directory.path().join("krb5.conf")
    }
}

/// A running KDC, with the principals of one cluster.
pub struct Realm {
    kdc: Kdc,
    resource_manager_keytab: PathBuf,
    node_manager: Arc<Initiator>,
    gateway: Arc<Initiator>,
}

impl Realm {
    pub fn start(location: &Krb5ConfLocation) -> Result<Self> {
        let kdc = Kdc::start()?;
        fs::copy(kdc.krb5_conf(), location.path())?;
        let resource_manager_keytab = kdc.add_principal(RESOURCE_MANAGER)?;
        let log_in = |name| {
            let initiator = Initiator::from_keytab(principal(name), &kdc.add_principal(name)?)?;
            // The ticket is fetched now, so that the KDC is in no measurement.
            initiator.ensure_logged_in()?;
            initiator.initiate(&principal(RESOURCE_MANAGER))?;
            anyhow::Ok(initiator)
        };
        let node_manager = log_in(NODE_MANAGER)?;
        let gateway = log_in(GATEWAY)?;
        Ok(Realm { kdc, resource_manager_keytab, node_manager, gateway })
    }

    pub(super) fn node_login(&self) -> Login {
        login(&self.node_manager, None)
    }

    pub(super) fn user_login(&self, user: &str) -> Login {
        login(&self.gateway, Some(user.to_owned()))
    }

    pub(super) fn core_site(&self) -> Keys {
        keys([
            ("hadoop.security.authentication", "kerberos"),
            ("hadoop.rpc.protection", "privacy"),
            (&format!("hadoop.proxyuser.{GATEWAY}.hosts"), "*"),
            (&format!("hadoop.proxyuser.{GATEWAY}.users"), "*"),
        ])
    }

    pub(super) fn yarn_site(&self) -> Keys {
        keys([
            ("yarn.resourcemanager.principal", &principal(RESOURCE_MANAGER).to_string()),
            ("yarn.resourcemanager.keytab", &self.resource_manager_keytab.to_string_lossy()),
            ("yarn.nodemanager.principal", &principal(NODE_MANAGER).to_string()),
        ])
    }

    /// The variables with which a daemon of either implementation uses this realm.
    pub(super) fn environment(&self) -> impl Iterator<Item = (&'static str, PathBuf)> {
        let option = format!("-Djava.security.krb5.conf={}", self.kdc.krb5_conf().display());
        self.kdc.environment().into_iter().chain([("JDK_JAVA_OPTIONS", option.into())])
    }
}

fn principal(name: &str) -> Principal {
    format!("{name}@{REALM}").parse().expect("the names here are valid")
}

fn login(initiator: &Arc<Initiator>, proxied_user: Option<String>) -> Login {
    Login::Kerberos(Arc::new(KerberosLogin {
        initiator: Arc::clone(initiator),
        server: ServerPrincipal::Configured(principal(RESOURCE_MANAGER)),
        protections: PRIVACY,
        proxied_user,
    }))
}
