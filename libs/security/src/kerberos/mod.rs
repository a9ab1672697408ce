//! Kerberos, through the host's MIT GSSAPI library.
//!
//! The library is loaded on first use, so a host without Kerberos does not need it. Keytabs and
//! credential caches are passed to it as arguments, never through the environment, so that child
//! processes inherit nothing.
//!
//! Calls that are documented as blocking read files or wait for the KDC. They must not run on a
//! thread that serves sockets.

mod acceptor;
mod any_host;
mod context;
mod initiator;
mod library;
mod login_counts;
mod principal;

pub use acceptor::{AcceptedTicket, Acceptor};
pub use any_host::AnyHostAcceptor;
pub use context::Context;
pub use initiator::{ClientContext, Initiator};
pub use library::default_realm;
pub use login_counts::LoginCounts;
pub use principal::{InvalidPrincipal, Principal, ServerPrincipal};

/// A failed Kerberos operation. The text says what was tried, and the library's reason.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct KerberosError(pub String);

impl KerberosError {
    pub(crate) fn while_doing(self, what: impl std::fmt::Display) -> Self {
        KerberosError(format!("{what}: {self}"))
    }
}
