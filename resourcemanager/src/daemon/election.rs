//! The loop that makes this daemon active or a standby, under ZooKeeper.
//!
//! With high availability it follows the election, or an administrator's requests. A single
//! ResourceManager whose store is in ZooKeeper is active whenever ZooKeeper can be reached. A
//! standby keeps no state: each term starts from the store, as a restart would.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use spinnery_conf::recovery::{StoreKind, ZooKeeperSettings};
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::{info, warn};
use zookeeper_client::Acl;

use super::{Daemon, RunError, StartError, Term};
use crate::ha::{Leadership, LeadershipLoss, Session, Takeover};
use crate::service::HaState;
use crate::store::{AclError, Backend, OpenError, ZooKeeperBackend, apply_acl, effective_acl};

/// The pause also gives another daemon the first chance at the lock, after this one has stepped
/// down.
const PAUSE_BETWEEN_TERMS: Duration = Duration::from_secs(1);

/// Why a term, or the attempt to begin one, came to an end.
enum TermEnd {
    /// Another try may follow.
    Interrupted(String),
    Fatal(RunError),
    Stopped,
}

/// What decides from whom a daemon may take the store under manual failover. On an administrator's
/// request, from anyone. After losing ZooKeeper, only from itself: the administrator may have named
/// another meanwhile.
struct TakeoverRights {
    requests: watch::Receiver<HaState>,
    /// The id of this process's first ZooKeeper session, which names it in the store's fence.
    first_session: Option<i64>,
    has_been_active: bool,
}

impl TakeoverRights {
    fn takeover(&self, daemon: &Daemon) -> Takeover {
        let is_manual = daemon.ha.is_ha_enabled() && !daemon.ha.has_election();
        let is_requested = self.requests.has_changed().unwrap_or(false);
        if is_manual && self.has_been_active && !is_requested {
            Takeover::FromItself
        } else {
            Takeover::Always
        }
    }
}

/// Returns when `stop` is set, or on a fatal error.
pub async fn run(
    daemon: &Arc<Daemon>,
    settings: &ZooKeeperSettings,
    mut stop: watch::Receiver<bool>,
) -> Result<(), RunError> {
    let mut rights = TakeoverRights {
        requests: daemon.ha.requests(),
        first_session: None,
        has_been_active: false,
    };
    loop {
        match try_one_term(daemon, settings, &mut rights, stop.clone()).await {
            TermEnd::Interrupted(cause) => {
                rights.requests.mark_unchanged();
                warn!("not active: {cause}");
                daemon.ha.report_interruption(cause);
            }
            TermEnd::Fatal(error) => return Err(error),
            TermEnd::Stopped => return Ok(()),
        }
        tokio::select! {
            () = sleep(PAUSE_BETWEEN_TERMS) => {}
            _ = stop.wait_for(|&stop| stop) => return Ok(()),
        }
    }
}

/// Waits until this daemon may be active, and then runs one term.
async fn try_one_term(
    daemon: &Arc<Daemon>,
    settings: &ZooKeeperSettings,
    rights: &mut TakeoverRights,
    mut stop: watch::Receiver<bool>,
) -> TermEnd {
    let mut requests = daemon.ha.requests();
    let is_elected = daemon.ha.has_election();
    let stopped = async { drop(stop.wait_for(|&stop| stop).await) };
    let mut stopped = std::pin::pin!(stopped);
    tokio::select! {
        _ = requests.wait_for(|&state| state == HaState::Active) => {}
        () = &mut stopped => return TermEnd::Stopped,
    }
    let cancelled = async {
        tokio::select! {
            () = stopped => TermEnd::Stopped,
            () = async { drop(requests.wait_for(|&state| state == HaState::Standby).await) } => {
                // As in Hadoop, a daemon that is asked to stand by under an election becomes a
                // candidate again.
                if is_elected {
                    daemon.ha.request(HaState::Active);
                }
                TermEnd::Interrupted("an administrator has asked it to stand by".into())
            }
        }
    };
    let mut cancelled = std::pin::pin!(cancelled);
    let (leadership, acl) = tokio::select! {
        begun = begin_tenure(daemon, settings, rights) => match begun {
            Ok((leadership, acl)) => (Arc::new(leadership), acl),
            Err(end) => return end,
        },
        end = &mut cancelled => return end,
    };

    rights.has_been_active = true;

    let lease_holder = Arc::clone(&leadership);
    let mut lost = tokio::task::JoinSet::new();
    lost.spawn(async move { lease_holder.keep_lease().await });
    let election_path = daemon.election().map(|election| election.path);
    if let Err(error) = apply_acl(&leadership.session, &acl, election_path.as_deref()).await {
        leadership.resign().await;
        return after_acl_error(daemon, error);
    }
    let backend = (daemon.configuration.current().recovery.store == StoreKind::ZooKeeper)
        .then(|| Box::new(ZooKeeperBackend::new(Arc::clone(&leadership))) as Box<dyn Backend>);
    let mut term = match Term::start(daemon, backend, Some(Arc::clone(&leadership.lease))).await {
        Ok(term) => term,
        Err(StartError::Store { cause: OpenError::Io(cause), .. }) => {
            return TermEnd::Interrupted(cause.to_string());
        }
        Err(error) => return TermEnd::Fatal(error.into()),
    };
    info!("this ResourceManager is active");

    let end = tokio::select! {
        end = cancelled => end,
        loss = lost.join_next() => {
            after_loss(daemon, loss.and_then(Result::ok).unwrap_or(LeadershipLoss::Lapsed))
        }
        failure = term.failure() => match failure {
            RunError::Store(cause) if daemon.ha.is_ha_enabled() || !leadership.lease.holds() => {
                TermEnd::Interrupted(cause)
            }
            failure => TermEnd::Fatal(failure),
        },
    };
    term.end().await;
    leadership.resign().await;
    end
}

/// Connects to ZooKeeper, wins the election if there is one, and takes the store's fence. It also
/// returns the configured ACL, as ZooKeeper stores it.
async fn begin_tenure(
    daemon: &Daemon,
    settings: &ZooKeeperSettings,
    rights: &mut TakeoverRights,
) -> Result<(Leadership, Vec<Acl>), TermEnd> {
    let interrupted = |cause: &dyn std::fmt::Display| {
        TermEnd::Interrupted(format!("ZooKeeper at {}: {cause}", settings.quorum))
    };
    let session = Session::open(settings).await.map_err(|error| interrupted(&error))?;
    let acl = effective_acl(&session).await.map_err(|error| after_acl_error(daemon, error))?;
    let prepare = async || match ZooKeeperBackend::prepare(&session).await {
        Err(OpenError::Io(cause)) => Err(interrupted(&cause)),
        Err(cause) => Err(unusable_store(daemon, cause)),
        Ok(()) => Ok(()),
    };
    prepare().await?;
    let mut lock = None;
    if let Some((election, own_id)) = daemon.election().zip(daemon.ha.own_id()) {
        info!("standing for election as {own_id}");
        lock = Some(
            session.win_election(&election, own_id).await.map_err(|error| interrupted(&error))?,
        );
        // A newer version may have been active meanwhile.
        prepare().await?;
    }
    let process = *rights.first_session.get_or_insert(session.client.session_id().0);
    let leadership =
        Leadership::begin(Arc::new(session), process, lock, rights.takeover(daemon)).await;
    Ok((leadership.map_err(|loss| after_loss(daemon, loss))?, acl))
}

fn after_acl_error(daemon: &Daemon, error: AclError) -> TermEnd {
    match error {
        AclError::ZooKeeper(cause) => TermEnd::Interrupted(LeadershipLoss::from(cause).to_string()),
        error => unusable_store(daemon, io::Error::other(error).into()),
    }
}

fn unusable_store(daemon: &Daemon, cause: OpenError) -> TermEnd {
    TermEnd::Fatal(StartError::Store { place: daemon.store_place(), cause }.into())
}

fn after_loss(daemon: &Daemon, loss: LeadershipLoss) -> TermEnd {
    match (daemon.ha.is_ha_enabled(), daemon.election(), &loss) {
        (false, _, LeadershipLoss::Fenced) => {
            return TermEnd::Fatal(RunError::Store(loss.to_string()));
        }
        // An administrator has named another.
        (true, None, LeadershipLoss::Fenced) => daemon.ha.request(HaState::Standby),
        _ => {}
    }
    TermEnd::Interrupted(loss.to_string())
}
