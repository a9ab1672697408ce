//! A server's side of Kerberos: checking clients' tickets against a keytab.

use std::path::{Path, PathBuf};

use super::library::{Credential, Name, RawContext, TokenFormat, Usage, keytab_name};
use super::{Context, KerberosError, Principal};

/// Accepts tickets for a service. It never contacts the KDC.
///
/// The keytab is read for each ticket, so keys can be rotated while the server runs. The library's
/// replay cache refuses a token that it has seen before.
#[derive(Debug)]
pub struct Acceptor {
    principal: Principal,
    keytab: PathBuf,
}

/// A client whose ticket is valid.
pub struct AcceptedTicket {
    pub client: Principal,
    /// The token that proves the server's identity. It is empty if the client did not ask for one.
    pub reply: Vec<u8>,
    pub context: Context,
}

impl Acceptor {
    /// `principal` must have its `_HOST` replaced already.
    pub fn new(principal: Principal, keytab: &Path) -> Self {
        Acceptor { principal, keytab: keytab.to_owned() }
    }

    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    /// Checks that the keytab can be read, and has a key for the principal. Blocking.
    pub fn check(&self) -> Result<(), KerberosError> {
        self.credential(TokenFormat::Kerberos).map(drop)
    }

    /// Accepts a bare Kerberos token, as SASL carries it. Blocking.
    pub fn accept(&self, token: &[u8]) -> Result<AcceptedTicket, KerberosError> {
        self.accept_as(TokenFormat::Kerberos, token)
    }

    /// Accepts the token of an HTTP `Negotiate` header. Browsers and curl send SPNEGO, and Hadoop's
    /// clients a bare Kerberos token. Blocking.
    pub fn accept_negotiate(&self, token: &[u8]) -> Result<AcceptedTicket, KerberosError> {
        self.accept_as(TokenFormat::Spnego, token)
    }

    fn accept_as(
        &self,
        format: TokenFormat,
        token: &[u8],
    ) -> Result<AcceptedTicket, KerberosError> {
        let credential = self.credential(format)?;
        let mut raw = RawContext::new()?;
        let (step, client) = raw.accept(&credential, token).map_err(|error| {
            error.while_doing(format_args!("The ticket is not valid for {}", self.principal))
        })?;
        Ok(AcceptedTicket {
            client: client.parse().map_err(|error| KerberosError(format!("{error}")))?,
            reply: step.output,
            context: Context { raw, flags: step.flags },
        })
    }

    fn credential(&self, format: TokenFormat) -> Result<Credential, KerberosError> {
        let name = Name::import(&self.principal.to_string())?;
        let keytab = keytab_name(&self.keytab)?;
        let acquire = |format| {
            Credential::acquire(Some(&name), Usage::Accept, format, &[(c"keytab", &keytab)])
        };
        acquire(format).map_err(|error| {
            let keytab = self.keytab.display();
            error.while_doing(format_args!("Cannot use {keytab} as {}", self.principal))
        })
    }
}
