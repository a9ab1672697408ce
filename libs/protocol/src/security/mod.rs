//! Tokens, the keys that sign them, and the DIGEST-MD5 exchange that proves their possession.
//!
//! YARN uses all of this even with Kerberos off: it is what keeps one application from touching
//! another's containers.

mod credentials;
pub mod digest;
mod keys;
pub mod privacy;
mod tokens;

pub use credentials::{Credentials, CredentialsError, read_token, write_bytes, write_length};
pub use keys::{KeyRing, MasterKey, Password};
pub use tokens::{AmRmToken, ContainerToken, NmToken};

fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel supplies random bytes");
    bytes
}

/// Identifies one client to the servers that it calls.
pub fn random_client_id() -> [u8; 16] {
    random_bytes()
}
