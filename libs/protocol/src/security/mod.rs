//! YARN's tokens, the master keys that sign them, and the credentials files that carry them.
//!
//! YARN uses tokens even with Kerberos off: they keep one application from touching another's
//! containers.

mod credentials;
mod keys;
pub mod token_text;
mod tokens;

pub use credentials::{Credentials, CredentialsError, read_token, write_bytes, write_length};
pub use keys::{KeyRing, MasterKey, Password};
use spinnery_security::random_bytes;
pub use tokens::{AmRmToken, ClientToAmToken, ContainerToken, NmToken, RmDelegationToken};

/// A fresh id by which servers tell this client from others.
pub fn random_client_id() -> [u8; 16] {
    random_bytes()
}
