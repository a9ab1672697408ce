//! Warns about unauthenticated ports that other machines can reach.
//!
//! These ports accept whatever user name a caller gives. The ApplicationMaster port and the shuffle
//! port are left out, because they require a token.

use std::net::IpAddr;

use crate::client::{self, ha_resource_managers};
use crate::recovery::failover::BIND_HOST_OF;
use crate::{Address, Addresses, Daemon, Problem, Reader, Site, node, resourcemanager, web_proxy};

/// A warning for each daemon that other machines can call without proving who they are.
pub fn review_ports(site: &Site) -> Vec<Problem> {
    let reviews = Daemon::ALL.into_iter().flat_map(|daemon| {
        // Whatever else is wrong with these keys is reported with the daemon's settings.
        site.clone().for_daemon(daemon).read(|reader| review(reader, daemon)).settings
    });
    reviews.collect()
}

fn review(reader: &mut Reader, daemon: Daemon) -> Option<Problem> {
    // No port believes a name then, and the web settings warn of a port without SPNEGO.
    if crate::security::uses_kerberos(reader) {
        return None;
    }
    let (ports, keys, danger) = match daemon {
        Daemon::ResourceManager => {
            let listeners = resource_manager_listeners(reader).into_iter();
            let ports = listeners.flat_map(|addresses| {
                [addresses.client, addresses.tracker, addresses.admin, addresses.web]
            });
            (
                ports.collect(),
                [resourcemanager::BIND_HOST.name, client::HOSTNAME.name],
                "can run commands on every node, under any user's name",
            )
        }
        Daemon::NodeManager => {
            let bind_host = reader.optional(&node::BIND_HOST);
            (
                vec![reader.get(&node::WEB_ADDRESS).bound_to(bind_host.as_deref())],
                [node::BIND_HOST.name, node::HOSTNAME.name],
                "can read every container's logs",
            )
        }
        Daemon::ProxyServer => {
            let bind_host = reader.optional(&web_proxy::BIND_HOST);
            let address = web_proxy::WebProxySettings::read(reader).address?;
            (
                vec![address.bound_to(bind_host.as_deref())],
                [web_proxy::BIND_HOST.name, web_proxy::ADDRESS.name],
                "can use every application's pages",
            )
        }
    };
    let open = ports.iter().filter(|address| !is_loopback(address));
    let open: Vec<String> = open.map(Address::to_string).collect();
    if open.is_empty() {
        return None;
    }
    let message = format!(
        "callers are not authenticated at {}, beyond loopback: whoever can connect {danger}. \
         Admit only trusted machines with a firewall, or on a single machine set {} to 127.0.0.1",
        open.join(", "),
        keys[0]
    );
    let key = keys.into_iter().find(|key| reader.is_set(key)).unwrap_or(keys[0]);
    let origin = reader.origin(key).cloned().unwrap_or(crate::Origin::file(crate::site::YARN_SITE));
    Some(Problem::warning(&origin, message).about(key))
}

/// Where each ResourceManager listens.
pub(crate) fn resource_manager_listeners(reader: &mut Reader) -> Vec<Addresses> {
    let shared_host = reader.optional(&resourcemanager::BIND_HOST);
    let Some(members) = ha_resource_managers(reader) else {
        return vec![Addresses::read(reader).bound_to(shared_host.as_deref())];
    };
    let bind = |(id, addresses): (String, Addresses)| {
        let host = reader.optional_for(&BIND_HOST_OF, &[&id]).or(shared_host.clone());
        addresses.bound_to(host.as_deref())
    };
    members.into_iter().map(bind).collect()
}

/// Whether only this machine can reach the address. No name is resolved, so every name except
/// `localhost` counts as reachable from other machines.
pub(crate) fn is_loopback(address: &Address) -> bool {
    match address.host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback(),
        Err(_) => address.host.eq_ignore_ascii_case("localhost"),
    }
}
