//! Which of the listed ResourceManagers this one is, and which is active.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select_ok;
use spinnery_conf::Address;
use spinnery_conf::recovery::{Failover, Member};
use spinnery_protocol::rpc::{Client, Login};
use spinnery_protocol::wire;
use tokio::net::{UdpSocket, lookup_host};
use tokio::time::timeout;

const STATUS_TIMEOUT: Duration = Duration::from_secs(3);

/// The members that this daemon may be. In a good configuration there is exactly one.
pub async fn own_members(failover: &Failover) -> Vec<&Member> {
    let mut candidates = Vec::new();
    for member in &failover.members {
        let is_own = match &failover.own_id {
            Some(id) => member.id == *id,
            None => is_on_this_machine(&member.addresses.client).await,
        };
        candidates.extend(is_own.then_some(member));
    }
    candidates
}

/// Only an address of this machine can be bound.
async fn is_on_this_machine(address: &Address) -> bool {
    for resolved in lookup_host((address.host.as_str(), 0)).await.into_iter().flatten() {
        if UdpSocket::bind(resolved).await.is_ok() {
            return true;
        }
    }
    false
}

/// Finds the active ResourceManager by calling each, which works for Apache's too.
pub async fn find_active<'a>(members: &'a [Member], login: &Login) -> Option<&'a Member> {
    members.first()?;
    let calls = members.iter().map(|member| {
        let mut client = Client::new(&member.addresses.admin, login.clone());
        async move {
            let status = client.call(&wire::GetServiceStatusRequest::new()).await.map_err(drop)?;
            (status.state() == wire::get_service_status_response::HAServiceState::ACTIVE)
                .then_some(member)
                .ok_or(())
        }
        .boxed()
    });
    Some(timeout(STATUS_TIMEOUT, select_ok(calls)).await.ok()?.ok()?.0)
}
