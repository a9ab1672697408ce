//! Checks that the host in a principal resolves in both directions, as `_HOST` needs. Everything
//! here blocks.

use std::net::{IpAddr, SocketAddr, UdpSocket};

use spinnery_conf::Address;
use spinnery_security::kerberos::Principal;

use super::Finding;
use crate::login::PRINCIPAL_KEY;
use crate::os;

/// A ResourceManager replaces a node's `_HOST` with the name of the address that it calls from.
pub fn of_node(principal: &Principal, trackers: &[Address]) -> Finding {
    check(principal, PRINCIPAL_KEY, trackers.iter().find_map(source_address))
}

/// A client replaces a server's `_HOST` with the name of the address that it calls.
pub fn of_server(principal: &Principal, key: &'static str) -> Finding {
    check(principal, key, None)
}

fn check(principal: &Principal, key: &'static str, source: Option<IpAddr>) -> Finding {
    let finding = |found: String| Finding::new("names", Some(key), found);
    let host = principal.instance.as_deref().unwrap_or_default();
    let addresses = os::host::resolve(host, 0).unwrap_or_default();
    let Some(first) = addresses.first() else {
        return finding(format!("{host}, the host of {principal}, does not resolve"))
            .error("add it to the DNS, or to /etc/hosts on every host");
    };
    let address = source.unwrap_or(first.ip());
    if !addresses.iter().any(|each| each.ip() == address) {
        let found = format!(
            "this host calls the ResourceManager from {address}, but {host} resolves to {}",
            first.ip()
        );
        return finding(found).error(format!(
            "make {host} resolve to {address}, or give the node a principal for that address's name"
        ));
    }
    let remedy =
        format!("give {address} a PTR record for {host}, or put that name first in /etc/hosts");
    match spinnery_security::name_of_address(address) {
        Some(name) if name.eq_ignore_ascii_case(host) => {
            finding(format!("{host} resolves to {address}, and back"))
        }
        Some(name) => {
            finding(format!("{host} resolves to {address}, but that to {name}")).error(remedy)
        }
        None => finding(format!("{host} resolves to {address}, which has no name")).error(remedy),
    }
}

/// The address from which this host would reach another. Connecting a UDP socket sends nothing.
fn source_address(peer: &Address) -> Option<IpAddr> {
    let peer = *os::host::resolve(&peer.host, peer.port).ok()?.first()?;
    let any: IpAddr = if peer.is_ipv4() { [0; 4].into() } else { [0u16; 8].into() };
    let socket = UdpSocket::bind(SocketAddr::new(any, 0)).ok()?;
    socket.connect(peer).and_then(|()| socket.local_addr()).ok().map(|own| own.ip())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_address_that_a_node_calls_from_must_have_its_principals_name() {
        let principal = "nm/localhost@EXAMPLE.COM".parse().unwrap();
        let from = |last: u8| check(&principal, PRINCIPAL_KEY, Some([127, 0, 0, last].into()));
        assert_eq!(from(1).remedy, None);
        assert!(from(9).found.contains("calls the ResourceManager from 127.0.0.9"));
        let numeric = "nm/127.0.0.1@EXAMPLE.COM".parse().unwrap();
        assert!(of_server(&numeric, PRINCIPAL_KEY).remedy.unwrap().contains("PTR record"));
    }
}
