//! Ends containers once the ResourceManager has declared their node lost.
//!
//! The ResourceManager declares a silent node lost, and its containers are then started elsewhere.
//! Nobody can tell the node so. Each supervisor therefore holds a lease that is as long as the
//! node's expiry, and ends its container when that runs out. This module renews the leases. A
//! NodeManager that is stopped, dead or frozen renews nothing.
//!
//! A NodeManager whose calls go unanswered must distinguish being cut off from an outage of the
//! ResourceManager, in which no node is given up and containers must run on. It goes by how the
//! ResourceManagers' machines answer a connection; see [`Diagnosis`].
//!
//! The store says since when calls have gone unanswered. Otherwise a node that is cut off, and
//! whose NodeManager is started again each time it gives up, would keep its containers for ever.

use std::io::ErrorKind;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::join_all;
use spinnery_conf::Address;
use spinnery_conf::node::TrackerSettings;
use spinnery_records::{ExitStatus, Timestamp};
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval, timeout};

use crate::state::{Phase, SharedState, StopReason};
use crate::store::records::SavedSilence;
use crate::store::{Kind, Store};
use crate::{lock, now};

const MIN_PERIOD: Duration = Duration::from_millis(100);
const MAX_PERIOD: Duration = Duration::from_secs(5);

/// Tracks whether the ResourceManager answers, and renews the containers' leases accordingly.
pub struct Liveness {
    settings: TrackerSettings,
    store: Store,
    state: SharedState,
    /// The silence after which the ResourceManager declares a node lost.
    expiry: Duration,
    /// The time between two renewals.
    period: Duration,
    contact: Mutex<Contact>,
    /// How many renewals there have been.
    renewals: watch::Sender<u64>,
    /// Whether the node is known not to have been given up before this NodeManager started.
    may_launch: watch::Sender<bool>,
}

/// The state of this node's calls to the ResourceManager.
#[derive(Clone, Copy)]
struct Contact {
    /// For how long the present call has had no answer. It is counted in periods, so that time in
    /// which this process did not run is left out.
    unanswered: Option<Duration>,
    /// For how long there had been no answer when this NodeManager started, until one comes.
    earlier_silence: Duration,
    /// Whether this NodeManager has had a heartbeat answered, and has applied the response.
    has_joined: bool,
}

/// The result of a connection to a ResourceManager's port. The most informative is first.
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
    pub fn new(
        settings: &TrackerSettings,
        silence: Option<&SavedSilence>,
        store: Store,
        state: SharedState,
    ) -> Self {
        let earlier_silence =
            silence.map_or(Duration::ZERO, |silence| now().since(Timestamp(silence.since_ms)));
        Liveness {
            settings: settings.clone(),
            store,
            state,
            expiry: settings.node_expiry,
            period: (settings.node_expiry / 10).clamp(MIN_PERIOD, MAX_PERIOD),
            contact: Mutex::new(Contact {
                unanswered: Some(Duration::ZERO),
                earlier_silence,
                has_joined: false,
            }),
            renewals: watch::Sender::new(0),
            may_launch: watch::Sender::new(false),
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
    pub async fn await_membership(&self) {
        let _ = self.may_launch.subscribe().wait_for(|&may_launch| may_launch).await;
    }

    pub fn call_began(&self) {
        lock(&self.contact).unanswered.get_or_insert_default();
    }

    pub fn call_was_answered(&self) {
        let mut contact = lock(&self.contact);
        contact.unanswered = None;
        contact.earlier_silence = Duration::ZERO;
    }

    pub fn heartbeat_was_applied(&self) {
        if !std::mem::replace(&mut lock(&self.contact).has_joined, true) {
            self.may_launch.send_replace(true);
            self.renew();
        }
    }

    /// Renews the leases for as long as the NodeManager runs and the node has not been given up.
    pub async fn run(&self) {
        let settings = &self.settings;
        let mut periods = interval(self.period);
        periods.set_missed_tick_behavior(MissedTickBehavior::Delay);
        // An earlier NodeManager may have stored the start of a silence.
        let mut is_silence_stored = true;
        loop {
            periods.tick().await;
            let Contact { unanswered, earlier_silence, has_joined } = self.count_period();
            // Up to one period does not count as silence, since the call may have only just begun.
            if unanswered.is_none_or(|time| time <= self.period) {
                if has_joined {
                    self.renew();
                }
                if earlier_silence.is_zero() && std::mem::take(&mut is_silence_stored) {
                    self.store.remove(Kind::Silence, "");
                }
                continue;
            }
            let probes = settings.addresses.iter().map(|address| probe(address, self.period));
            let diagnosis = diagnose(&join_all(probes).await);
            let mut contact = lock(&self.contact);
            let Some(mut unanswered) = contact.unanswered else { continue };
            if diagnosis == Diagnosis::Outage {
                unanswered = self.period;
                contact.unanswered = Some(unanswered);
                contact.earlier_silence = Duration::ZERO;
                self.may_launch.send_replace(true);
            }
            let silence = unanswered.saturating_add(contact.earlier_silence);
            drop(contact);
            let since_ms =
                now().0.saturating_sub(silence.as_millis().try_into().unwrap_or(u64::MAX));
            self.store.put(Kind::Silence, "", &SavedSilence { since_ms });
            is_silence_stored = true;

            let limit = silence_limit(diagnosis, settings);
            if limit.is_none_or(|limit| silence.saturating_add(self.expiry) <= limit) {
                self.renew();
            } else if limit.is_some_and(|limit| silence > limit) && unanswered > self.expiry {
                // The second condition gives a NodeManager that has just started its time to
                // register.
                self.stop_containers();
            }
        }
    }

    /// Stops what leases do not cover: containers that have yet to start, and those under
    /// supervisors of version 1.
    fn stop_containers(&self) {
        let stop = node_lost("it has not reached the ResourceManager");
        let mut state = self.state.lock();
        for container in state.containers() {
            if !matches!(container.phase(), Phase::Stopping | Phase::Done) {
                tracing::warn!(container = %container.grant().id, "{}", stop.reason);
            }
        }
        state.stop_all(&stop);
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

/// The reason for a container that ends with its node. ApplicationMasters do not count its status
/// against the application.
pub fn node_lost(cause: &str) -> StopReason {
    let reason = format!(
        "Container killed as its node counts as lost: {cause} for longer than \
         yarn.nm.liveness-monitor.expiry-interval-ms"
    );
    StopReason::new(ExitStatus::ABORTED, reason)
}

/// For how long containers may run while calls go unanswered. None means for ever.
fn silence_limit(diagnosis: Diagnosis, settings: &TrackerSettings) -> Option<Duration> {
    match diagnosis {
        Diagnosis::Outage => None,
        // A ResourceManager whose machine is down must not cost the whole cluster its containers
        // sooner than the site has said to wait for it.
        Diagnosis::Unknown => settings.timeout.map(|wait| wait.max(settings.node_expiry)),
        Diagnosis::CutOff => Some(settings.node_expiry),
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
