//! Ends containers once the ResourceManager has given their node up.
//!
//! The ResourceManager declares a silent node lost, and its containers are then started elsewhere.
//! Nobody can tell the node so. Each supervisor therefore holds a lease that is as long as the
//! node's expiry, and ends its container when that runs out. This module renews the leases. A
//! NodeManager that is stopped, dead or frozen renews nothing.
//!
//! A NodeManager whose calls go unanswered must tell being cut off from an outage of the
//! ResourceManager, in which no node is given up and containers must run on. It goes by how the
//! ResourceManagers' machines answer a connection; see [`Diagnosis`].

use std::io::ErrorKind;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::join_all;
use spinnery_conf::Address;
use spinnery_conf::node::TrackerSettings;
use spinnery_records::ExitStatus;
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval, timeout};

use crate::ledger::Stop;
use crate::lock;
use crate::node::Node;

const MIN_PERIOD: Duration = Duration::from_millis(100);
const MAX_PERIOD: Duration = Duration::from_secs(5);

pub struct Liveness {
    expiry: Duration,
    /// The time between two renewals.
    period: Duration,
    contact: Mutex<Contact>,
    /// How many renewals there have been.
    renewals: watch::Sender<u64>,
}

#[derive(Clone, Copy)]
struct Contact {
    /// For how long the present call has had no answer. It is counted in periods, so that time in
    /// which this process did not run is left out.
    unanswered: Option<Duration>,
    /// This NodeManager has had a heartbeat answered, and has obeyed the answer.
    has_joined: bool,
}

/// What came of a connection to a ResourceManager's port. The most telling is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Probe {
    Accepted,
    Refused,
    Silent,
    NoRoute,
    /// Its name could not be resolved.
    NoAddress,
}

/// Why calls go unanswered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Diagnosis {
    /// Every ResourceManager's machine answers, and none listens.
    Outage,
    /// This node has no route to any, or several machines have all fallen silent.
    CutOff,
    /// One machine is silent, or takes connections and no calls. The fault may be at either end.
    Unknown,
}

impl Liveness {
    pub fn new(settings: &TrackerSettings) -> Self {
        Liveness {
            expiry: settings.node_expiry,
            period: (settings.node_expiry / 10).clamp(MIN_PERIOD, MAX_PERIOD),
            contact: Mutex::new(Contact { unanswered: Some(Duration::ZERO), has_joined: false }),
            renewals: watch::Sender::new(0),
        }
    }

    /// The duration of a lease. The last renewal can be a period older than the last heartbeat,
    /// and a container must not end before its node is given up.
    pub fn lease(&self) -> Duration {
        self.expiry.saturating_add(self.period * 2)
    }

    /// Changes whenever the leases are to be renewed.
    pub fn renewals(&self) -> watch::Receiver<u64> {
        self.renewals.subscribe()
    }

    /// Waits until the node is known to belong to the cluster. A NodeManager that starts late may
    /// find launches in its store that have been carried out elsewhere since.
    pub async fn await_first_renewal(&self) {
        let _ = self.renewals().wait_for(|&count| count > 0).await;
    }

    pub fn call_began(&self) {
        lock(&self.contact).unanswered.get_or_insert_default();
    }

    pub fn call_was_answered(&self) {
        lock(&self.contact).unanswered = None;
    }

    pub fn heartbeat_was_obeyed(&self) {
        if !std::mem::replace(&mut lock(&self.contact).has_joined, true) {
            self.renew();
        }
    }

    fn renew(&self) {
        self.renewals.send_modify(|count| *count += 1);
    }

    /// Counts one more period without an answer, if a call is under way.
    fn count_period(&self) -> Contact {
        let mut contact = lock(&self.contact);
        contact.unanswered = contact.unanswered.map(|time| time + self.period);
        *contact
    }
}

/// Why a container ends with its node. The application is not to blame, and AMs read -100 so.
pub fn node_lost(cause: &str) -> Stop {
    let reason = format!(
        "Container killed as its node counts as lost: {cause} for longer than \
         yarn.nm.liveness-monitor.expiry-interval-ms"
    );
    Stop::new(ExitStatus::ABORTED, reason)
}

/// Renews the leases for as long as the NodeManager runs and the node has not been given up.
pub async fn run(node: &Node) {
    let (liveness, settings) = (&node.liveness, &node.settings.tracker);
    let mut periods = interval(liveness.period);
    periods.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        periods.tick().await;
        let Contact { unanswered, has_joined } = liveness.count_period();
        // A call may have begun just now.
        if unanswered.is_none_or(|time| time <= liveness.period) {
            if has_joined {
                liveness.renew();
            }
            continue;
        }
        let probes = settings.addresses.iter().map(|address| probe(address, liveness.period));
        let diagnosis = diagnose(&join_all(probes).await);
        let mut contact = lock(&liveness.contact);
        let Some(unanswered) = &mut contact.unanswered else { continue };
        if diagnosis == Diagnosis::Outage {
            *unanswered = liveness.period;
        }
        let unanswered = *unanswered;
        drop(contact);

        let limit = silence_limit(diagnosis, has_joined, settings);
        if limit.is_none_or(|limit| unanswered.saturating_add(liveness.expiry) <= limit) {
            liveness.renew();
        } else if limit.is_some_and(|limit| unanswered > limit) {
            end_containers(node);
        }
    }
}

/// For how long containers may run while calls go unanswered. None means for ever.
fn silence_limit(
    diagnosis: Diagnosis,
    has_joined: bool,
    settings: &TrackerSettings,
) -> Option<Duration> {
    match diagnosis {
        Diagnosis::Outage => None,
        // A ResourceManager whose machine is down must not cost the whole cluster its containers
        // sooner than the site has said to wait for it. A restart does not begin that wait anew.
        Diagnosis::Unknown if has_joined => {
            settings.patience.map(|wait| wait.max(settings.node_expiry))
        }
        Diagnosis::Unknown | Diagnosis::CutOff => Some(settings.node_expiry),
    }
}

/// Leases do not cover containers that have yet to start, nor supervisors of version 1.
fn end_containers(node: &Node) {
    let stop = node_lost("it has not reached the ResourceManager");
    for container in node.ledger().containers.values_mut() {
        if !container.has_ended() && !container.is_stopping() {
            tracing::warn!(container = %container.grant.id, "{}", stop.reason);
            container.stop(&stop);
        }
    }
}

fn diagnose(probes: &[Probe]) -> Diagnosis {
    let all_are = |kinds: &[Probe]| probes.iter().all(|probe| kinds.contains(probe));
    if all_are(&[Probe::Refused]) {
        Diagnosis::Outage
    } else if all_are(&[Probe::NoRoute])
        || (probes.len() > 1 && all_are(&[Probe::Silent, Probe::NoRoute]))
    {
        Diagnosis::CutOff
    } else {
        Diagnosis::Unknown
    }
}

async fn probe(address: &Address, limit: Duration) -> Probe {
    let Ok(Ok(addresses)) = timeout(limit / 2, lookup_host(address.to_string())).await else {
        return Probe::NoAddress;
    };
    let connect = async |address| match timeout(limit / 2, TcpStream::connect(address)).await {
        Ok(Ok(_)) => Probe::Accepted,
        Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => Probe::Refused,
        Ok(Err(error)) if error.kind() == ErrorKind::NetworkUnreachable => Probe::NoRoute,
        Ok(Err(_)) | Err(_) => Probe::Silent,
    };
    // A host can have an IPv6 address to which this node never had a route.
    join_all(addresses.map(connect)).await.into_iter().min().unwrap_or(Probe::NoAddress)
}

#[cfg(test)]
mod tests {
    use super::Probe::*;
    use super::*;

    #[test]
    fn only_plain_evidence_decides_between_an_outage_and_a_cut() {
        for (probes, expected) in [
            (&[Refused][..], Diagnosis::Outage),
            (&[Refused, Refused], Diagnosis::Outage),
            (&[NoRoute], Diagnosis::CutOff),
            (&[Silent, Silent], Diagnosis::CutOff),
            (&[Silent], Diagnosis::Unknown),
            (&[Accepted], Diagnosis::Unknown),
            (&[Silent, Refused], Diagnosis::Unknown),
            (&[NoAddress, NoAddress], Diagnosis::Unknown),
        ] {
            assert_eq!(diagnose(probes), expected, "{probes:?}");
        }
    }
}
