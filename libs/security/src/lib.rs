//! Authentication, without any knowledge of the protocols that carry it.

pub mod kerberos;
pub mod sasl;

/// Bytes from the kernel's random number generator, which are fit for keys and nonces.
pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel supplies random bytes");
    bytes
}

/// The name that the reverse lookup of a host's address gives, as Java's `getCanonicalHostName`.
/// It replaces `_HOST` in principals. Blocking.
///
/// Whoever owns an address can make it resolve to any name, so the name counts only if it resolves
/// back to that address. Otherwise `host` is returned.
pub fn canonical_host_name(host: &str) -> String {
    let confirmed_name = || {
        let address = dns_lookup::lookup_host(host).ok()?.next()?;
        let name = dns_lookup::lookup_addr(&address).ok()?;
        dns_lookup::lookup_host(&name).ok()?.any(|each| each == address).then_some(name)
    };
    confirmed_name().unwrap_or_else(|| host.to_owned())
}
