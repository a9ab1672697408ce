//! The canonical names of hosts, which replace `_HOST` in principals. Every function here blocks on
//! the resolver.

use std::net::IpAddr;

/// The name that the reverse lookup of an address gives.
pub fn name_of_address(address: IpAddr) -> Option<String> {
    dns_lookup::lookup_addr(&address).ok()
}

/// The reverse lookup of a host's address. IPv4 comes first, as it does in Java.
///
/// Whoever owns an address can make it resolve to any name, so the name counts only if it resolves
/// back to that address.
fn confirmed_name(host: &str) -> Option<String> {
    let address = dns_lookup::lookup_host(host).ok()?.min_by_key(IpAddr::is_ipv6)?;
    let name = name_of_address(address)?;
    dns_lookup::lookup_host(&name).ok()?.any(|each| each == address).then_some(name)
}

/// A host's name as Java's `getCanonicalHostName` gives it, or else `host` itself.
pub fn canonical_host_name(host: &str) -> String {
    confirmed_name(host).unwrap_or_else(|| host.to_owned())
}

/// The canonical name of this machine.
pub fn machine_name() -> String {
    canonical_host_name(&rustix::system::uname().nodename().to_string_lossy())
}
