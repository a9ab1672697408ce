//! Replaces the `libgssapi` crate, so that zookeeper-client can use our Kerberos login.
//!
//! zookeeper-client does GSSAPI through rsasl, which calls `libgssapi`. The real crate needs clang
//! and Kerberos headers to build, links the host's library into every program, and cannot be given
//! a keytab. The workspace therefore patches it with this one, which has the items that rsasl names
//! and no Kerberos at all.
//!
//! A client's context passes every challenge to the [`Exchange`] that the program has
//! [`install`]ed. It never reports that it is complete, so rsasl leaves the choice of a security
//! layer to that exchange too. ZooKeeper ends the login itself, and uses no layer. There are no
//! servers.

use std::sync::{Arc, PoisonError, RwLock};

use error::Error;

/// One SASL exchange, from each challenge to its response. The first challenge is empty.
pub type Exchange = Box<dyn FnMut(&[u8]) -> Result<Vec<u8>, String> + Send + Sync>;

/// Makes the exchange with the server on a host.
pub type Mechanism = Arc<dyn Fn(&str) -> Exchange + Send + Sync>;

static MECHANISM: RwLock<Option<Mechanism>> = RwLock::new(None);

/// Sets the process's login, as the default credentials would be in the real library.
pub fn install(mechanism: Mechanism) {
    *MECHANISM.write().unwrap_or_else(PoisonError::into_inner) = Some(mechanism);
}

fn installed() -> Result<Mechanism, Error> {
    let mechanism = MECHANISM.read().unwrap_or_else(PoisonError::into_inner).clone();
    mechanism.ok_or_else(|| Error("there is no Kerberos login".into()))
}

fn unsupported<T>() -> Result<T, Error> {
    Err(Error("only a client's login is supported".into()))
}

/// The error of every operation.
pub mod error {
    use std::fmt;

    /// The cause, as text.
    #[derive(Debug)]
    pub struct Error(pub(crate) String);

    impl fmt::Display for Error {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(&self.0)
        }
    }

    impl std::error::Error for Error {}
}

/// Object identifiers, which are all ignored.
pub mod oid {
    use crate::error::Error;

    /// An identifier.
    pub struct Oid;
    pub static GSS_MECH_KRB5: Oid = Oid;
    pub static GSS_NT_HOSTBASED_SERVICE: Oid = Oid;

    /// A set of identifiers.
    pub struct OidSet;

    impl OidSet {
        pub fn new() -> Result<Self, Error> {
            Ok(OidSet)
        }

        pub fn add(&mut self, _: &Oid) -> Result<(), Error> {
            Ok(())
        }
    }
}

/// The names of servers.
pub mod name {
    use crate::error::Error;
    use crate::oid::Oid;

    /// A server, of whose `service@host` only the host is kept.
    pub struct Name {
        pub(crate) host: String,
    }

    impl Name {
        pub fn new(name: &[u8], _: Option<&Oid>) -> Result<Self, Error> {
            let name = String::from_utf8_lossy(name);
            Ok(Name { host: name.split_once('@').map_or(&*name, |(_, host)| host).to_owned() })
        }
    }
}

/// Credentials, which the installed mechanism holds instead.
pub mod credential {
    use std::time::Duration;

    use crate::error::Error;
    use crate::name::Name;
    use crate::oid::OidSet;

    /// The side that credentials are for.
    pub enum CredUsage {
        Initiate,
        Accept,
    }

    /// Stands for the installed login.
    pub struct Cred;

    impl Cred {
        pub fn acquire(
            _: Option<&Name>,
            _: Option<Duration>,
            _: CredUsage,
            _: Option<&OidSet>,
        ) -> Result<Self, Error> {
            Ok(Cred)
        }
    }
}

/// The two sides of an exchange.
pub mod context {
    use std::ops::BitOr;

    use crate::credential::Cred;
    use crate::error::Error;
    use crate::name::Name;
    use crate::oid::Oid;
    use crate::{Exchange, installed, unsupported};

    /// What a complete context offers. No context here becomes complete.
    #[derive(Clone, Copy)]
    pub struct CtxFlags;

    impl CtxFlags {
        pub const GSS_C_CONF_FLAG: Self = CtxFlags;
        pub const GSS_C_INTEG_FLAG: Self = CtxFlags;
        pub const GSS_C_MUTUAL_FLAG: Self = CtxFlags;

        pub fn all() -> Self {
            CtxFlags
        }

        pub fn contains(self, _: Self) -> bool {
            false
        }
    }

    impl BitOr for CtxFlags {
        type Output = Self;

        fn bitor(self, _: Self) -> Self {
            CtxFlags
        }
    }

    /// What rsasl would do with a complete context.
    pub trait SecurityContext {
        fn is_complete(&self) -> bool {
            false
        }

        fn flags(&mut self) -> Result<CtxFlags, Error> {
            unsupported()
        }

        fn wrap(&mut self, _encrypts: bool, _message: &[u8]) -> Result<Vec<u8>, Error> {
            unsupported()
        }

        fn unwrap(&mut self, _token: &[u8]) -> Result<Vec<u8>, Error> {
            unsupported()
        }
    }

    /// A client's side of one exchange.
    pub struct ClientCtx {
        server: Name,
        exchange: Option<Exchange>,
    }

    impl ClientCtx {
        pub fn new(_: Option<Cred>, server: Name, _: CtxFlags, _: Option<&Oid>) -> Self {
            ClientCtx { server, exchange: None }
        }

        pub fn step(
            &mut self,
            challenge: Option<&[u8]>,
            _channel_bindings: Option<&[u8]>,
        ) -> Result<Option<Vec<u8>>, Error> {
            let exchange = match &mut self.exchange {
                Some(exchange) => exchange,
                empty => empty.insert(installed()?(&self.server.host)),
            };
            exchange(challenge.unwrap_or_default()).map(Some).map_err(Error)
        }
    }

    impl SecurityContext for ClientCtx {}

    /// A server's side, which refuses every client.
    pub struct ServerCtx;

    impl ServerCtx {
        pub fn new(_: Cred) -> Self {
            ServerCtx
        }

        pub fn step(&mut self, _token: &[u8]) -> Result<Option<Vec<u8>>, Error> {
            unsupported()
        }
    }

    impl SecurityContext for ServerCtx {}
}
