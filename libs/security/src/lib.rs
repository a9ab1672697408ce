//! Authentication, without any knowledge of the protocols that carry it.

mod host_names;
pub mod kerberos;
pub mod sasl;

pub use host_names::{canonical_host_name, machine_name, name_of_address};

/// Bytes from the kernel's random number generator, which are fit for keys and nonces.
pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel supplies random bytes");
    bytes
}
