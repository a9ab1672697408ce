//! Checks whether an IP address belongs to this machine.

use std::net::IpAddr;

use nix::ifaddrs::getifaddrs;

/// Whether one of this machine's interfaces has the address. Binding it would not prove that,
/// because hosts that share a virtual address allow any address to be bound.
pub fn is_on_an_interface(address: IpAddr) -> bool {
    let mut own = getifaddrs().into_iter().flatten().filter_map(|interface| interface.address);
    own.any(|own| match address.to_canonical() {
        IpAddr::V4(address) => own.as_sockaddr_in().is_some_and(|own| own.ip() == address),
        IpAddr::V6(address) => own.as_sockaddr_in6().is_some_and(|own| own.ip() == address),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_interfaces_own_address_counts() {
        assert!(is_on_an_interface([127, 0, 0, 1].into()));
        // This address can be bound, but no interface has it.
        assert!(!is_on_an_interface([127, 9, 9, 9].into()));
    }
}
