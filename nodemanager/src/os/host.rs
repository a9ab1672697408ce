//! Resolves host names and addresses. Each function here may block on the resolver.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

use spinnery_conf::Address;
use spinnery_conf::node::NodeManagerSettings;

use super::sys::name_of_address;

/// A host's addresses. IPv4 comes first, as it does for the JVMs that will connect.
pub fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let mut addresses: Vec<SocketAddr> = (host, port).to_socket_addrs()?.collect();
    addresses.sort_by_key(SocketAddr::is_ipv6);
    Ok(addresses)
}

/// The name that the node registers under.
pub fn node_name(settings: &NodeManagerSettings) -> String {
    settings.host.clone().unwrap_or_else(|| canonical_name(&settings.address))
}

/// The name of this node as `InetAddress.getCanonicalHostName` gives it, which is how HDFS and the
/// site's host lists know a node.
fn canonical_name(listening_on: &Address) -> String {
    if !listening_on.is_wildcard() {
        return confirmed_name(&listening_on.host).unwrap_or_else(|| listening_on.host.clone());
    }
    let own = rustix::system::uname().nodename().to_string_lossy().into_owned();
    // An /etc/hosts that lists the machine after "localhost" must not hide it from the others.
    confirmed_name(&own).filter(|name| !name.starts_with("localhost")).unwrap_or(own)
}

/// The reverse lookup of a host's address, if that name resolves to the address again.
fn confirmed_name(host: &str) -> Option<String> {
    let address = *resolve(host, 0).ok()?.first()?;
    let name = name_of_address(address.ip())?;
    resolve(&name, 0).ok()?.contains(&address).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loopback_address_goes_by_its_name() {
        let name = canonical_name(&Address { host: "127.0.0.1".to_owned(), port: 0 });
        assert!(name.starts_with("localhost"), "{name}");
    }
}
