//! Gives zookeeper-client our own GSSAPI client, through the replacement of `libgssapi`.

use std::sync::{Arc, Mutex, PoisonError};

use libgssapi::Exchange;
use spinnery_conf::recovery::{KerberosSource, ZooKeeperKerberos};
use spinnery_security::kerberos::{Initiator, KerberosError, Principal};
use spinnery_security::sasl::gssapi::GssapiClient;
use spinnery_security::sasl::{ClientMechanism, Protections};
use spinnery_security::{canonical_host_name, machine_name};
use tokio::runtime::{Handle, RuntimeFlavor};

/// It outlives sessions, so that a new one needs no KDC while the tickets are valid.
static LOGIN: Mutex<Option<Arc<Login>>> = Mutex::new(None);

/// Why the latest step of an exchange failed, if it did.
static FAILURE: Mutex<Option<String>> = Mutex::new(None);

struct Login {
    settings: ZooKeeperKerberos,
    initiator: Arc<Initiator>,
}

/// Makes this the login of all later connections, and checks that it works. Blocking.
pub fn log_in(settings: &ZooKeeperKerberos) -> Result<(), KerberosError> {
    let mut current = LOGIN.lock().unwrap_or_else(PoisonError::into_inner);
    let login = match &*current {
        Some(login) if login.settings == *settings => Arc::clone(login),
        _ => Arc::clone(current.insert(Arc::new(Login::new(settings)?))),
    };
    login.initiator.ensure_logged_in()?;
    libgssapi::install(Arc::new(move |host| login.exchange_with(host)));
    Ok(())
}

pub fn take_failure() -> Option<String> {
    FAILURE.lock().unwrap_or_else(PoisonError::into_inner).take()
}

impl Login {
    fn new(settings: &ZooKeeperKerberos) -> Result<Self, KerberosError> {
        let initiator = match &settings.client {
            KerberosSource::TicketCache => Initiator::from_ticket_cache()?,
            KerberosSource::Keytab { principal, keytab } => {
                Initiator::from_keytab(principal.on_host(&machine_name()), keytab)?
            }
        };
        Ok(Login { settings: settings.clone(), initiator })
    }

    fn exchange_with(&self, host: &str) -> Exchange {
        let server = blocking(|| self.server_on(host));
        let client = GssapiClient::new(Arc::clone(&self.initiator), server, Protections::default());
        // rsasl wants a mechanism that threads can share.
        let mut client = Mutex::new(client);
        Box::new(move |challenge| {
            let client = client.get_mut().unwrap_or_else(PoisonError::into_inner);
            let response =
                blocking(|| client.respond(challenge)).map_err(|error| error.to_string());
            *FAILURE.lock().unwrap_or_else(PoisonError::into_inner) =
                response.as_ref().err().cloned();
            response
        })
    }

    fn server_on(&self, host: &str) -> Principal {
        let mut server = match self.settings.canonicalizes_host {
            true => self.settings.server.on_host(&canonical_host_name(host)),
            false => self.settings.server.on_host(host),
        };
        server.realm = server.realm.or_else(|| self.initiator.principal().realm.clone());
        server
    }
}

/// zookeeper-client calls us from its session's task. This moves the thread's other tasks away
/// while DNS or the KDC is asked.
fn blocking<T>(call: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(call),
        _ => call(),
    }
}
