//! Accepts tickets for a service under whichever host names a keytab has for it.

use std::path::{Path, PathBuf};

use super::library::{Credential, Name, RawContext, TokenFormat, Usage, keytab_name};
use super::{AcceptedTicket, Context, KerberosError};

/// An [`Acceptor`](super::Acceptor) for every `service/host` principal in a keytab. A web port
/// behind a load balancer is called by several names. Tickets for the keytab's other services are
/// refused.
#[derive(Debug)]
pub struct AnyHostAcceptor {
    service: String,
    keytab: PathBuf,
}

impl AnyHostAcceptor {
    pub fn new(service: &str, keytab: &Path) -> Self {
        AnyHostAcceptor { service: service.to_owned(), keytab: keytab.to_owned() }
    }

    /// Checks that the keytab can be read, and has a key for the service. Blocking.
    pub fn check(&self) -> Result<(), KerberosError> {
        self.credential(TokenFormat::Kerberos).map(drop)
    }

    /// Accepts the token of an HTTP `Negotiate` header, be it SPNEGO or bare Kerberos. Blocking.
    pub fn accept_negotiate(&self, token: &[u8]) -> Result<AcceptedTicket, KerberosError> {
        let credential = self.credential(TokenFormat::Spnego)?;
        let mut raw = RawContext::new()?;
        let (step, client) = raw.accept(&credential, token).map_err(|error| {
            error.while_doing(format_args!("The ticket is not valid for {}/*", self.service))
        })?;
        Ok(AcceptedTicket {
            client: client.parse().map_err(|error| KerberosError(format!("{error}")))?,
            reply: step.output,
            context: Context { raw, flags: step.flags },
        })
    }

    fn credential(&self, format: TokenFormat) -> Result<Credential, KerberosError> {
        let name = Name::import_service(&self.service)?;
        let keytab = keytab_name(&self.keytab)?;
        let store = [(c"keytab", &keytab)];
        Credential::acquire(Some(&name), Usage::Accept, format, &store).map_err(|error| {
            let keytab = self.keytab.display();
            error.while_doing(format_args!("Cannot use {keytab} as {}/*", self.service))
        })
    }
}
