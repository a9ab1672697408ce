//! Resolves host names and addresses. Each function here may block on the resolver.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

use spinnery_conf::Address;
use spinnery_conf::node::NodeManagerSettings;
use spinnery_security::{canonical_host_name, machine_name};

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
        return canonical_host_name(&listening_on.host);
    }
    let name = machine_name();
    // An /etc/hosts that lists the machine after "localhost" must not hide it from the others.
    if name.starts_with("localhost") {
        return rustix::system::uname().nodename().to_string_lossy().into_owned();
    }
    name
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
