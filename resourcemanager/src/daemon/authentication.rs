//! How the clients of each RPC port must authenticate. The offers are those of Hadoop's ports.

use std::sync::Arc;

use spinnery_protocol::rpc::{Authentication, Mechanism};
use spinnery_security::sasl::Protections;

use crate::login::DaemonLogin;

/// The mechanisms and protections of the four RPC ports.
pub struct PortAuthentication {
    /// Kerberos or, under simple authentication, a mere name.
    login: Mechanism,
    protections: Protections,
}

impl PortAuthentication {
    pub fn new(login: Option<&DaemonLogin>, protections: Protections) -> Self {
        let kerberos = |login: &DaemonLogin| Mechanism::Kerberos(Arc::clone(&login.acceptor));
        PortAuthentication { login: login.map_or(Mechanism::Simple, kerberos), protections }
    }

    /// A client that holds a delegation token takes that before Kerberos.
    pub fn client(&self) -> Authentication {
        let mut authentication = self.without_tokens();
        if let Mechanism::Kerberos(_) = self.login {
            authentication.mechanisms.insert(0, Mechanism::Token);
        }
        authentication
    }

    pub fn scheduler(&self) -> Authentication {
        Authentication::tokens(self.protections)
    }

    /// For the resource tracker and the admin port.
    pub fn without_tokens(&self) -> Authentication {
        Authentication { mechanisms: vec![self.login.clone()], protections: self.protections }
    }
}
