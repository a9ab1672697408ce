//! Applies `hadoop.proxyuser.*` to `doAs`, for the daemons that have no service layer to do it.

use std::net::IpAddr;
use std::sync::Arc;

use spinnery_conf::{Hosts, ProxyUsers};
use tokio::net::lookup_host;
use tokio::task::spawn_blocking;

use crate::groups::CallerGroups;

/// Fails, with Hadoop's message, unless `real_user` may act for `user` from that address.
pub async fn authorize(
    rules: &ProxyUsers,
    groups: &Arc<CallerGroups>,
    real_user: &str,
    user: &str,
    address: IpAddr,
) -> Result<(), String> {
    let denial = || format!("User: {real_user} is not allowed to impersonate {user}");
    let rule = rules.get(real_user).ok_or_else(denial)?;
    if !rule.may_act_for.allows(user, &[] as &[String]) {
        let name = user.to_owned();
        let groups = Arc::clone(groups);
        let groups = spawn_blocking(move || groups.of(&name)).await.unwrap_or_default();
        if !rule.may_act_for.allows(user, &groups) {
            return Err(denial());
        }
    }
    if !is_among(address, &rule.hosts).await {
        return Err(format!(
            "Unauthorized connection for super-user: {real_user} from IP {address}"
        ));
    }
    Ok(())
}

async fn is_among(address: IpAddr, hosts: &[Hosts]) -> bool {
    for entry in hosts {
        let matches = match entry {
            Hosts::Any => true,
            Hosts::Network(network) => network.contains(&address),
            Hosts::Named(name) => {
                let mut resolved = lookup_host((name.as_str(), 0)).await.into_iter().flatten();
                resolved.any(|resolved| resolved.ip() == address)
            }
        };
        if matches {
            return true;
        }
    }
    false
}
