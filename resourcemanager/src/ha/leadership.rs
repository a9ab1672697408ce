//! One process's time as the only writer of the store in ZooKeeper.
//!
//! It begins by raising the version of the store's fence node. Every write checks that version,
//! so no earlier writer can write. Grants need no write, so they depend on a [`Lease`]. The fence's
//! data names the latest writer as `PROCESS/SESSION`, and each live writer has an ephemeral child
//! beneath it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use zookeeper_client::{Error, MultiWriter};

use super::session::{is_transient, retrying};
use super::{Lease, Session};

/// The lease is two thirds of the session's timeout, and is renewed this many times within it.
const RENEWALS: u32 = 6;
const RESIGN_TIMEOUT: Duration = Duration::from_secs(2);
/// Starts the name of a writer that restores the store. No daemon may use it meanwhile.
const RESTORING: &str = "restoring-";

/// The leadership of one process: its right to write the store, and its lease.
pub struct Leadership {
    pub session: Arc<Session>,
    pub lease: Arc<Lease>,
    fence_version: i32,
    /// The path of the election's lock, where there is an election.
    lock: Option<String>,
}

/// From whom the fence may be taken.
#[derive(Clone, Copy)]
pub enum Takeover {
    /// From any daemon.
    Always,
    /// Only if this process was the latest writer. That may have been in any of its sessions, since
    /// one can expire before it learns that its write went through.
    FromItself,
    /// From a daemon or an unfinished restore, in order to restore the store.
    Restore,
}

/// Why leadership was lost, or could not be taken.
#[derive(Debug, thiserror::Error)]
pub enum LeadershipLoss {
    #[error("another ResourceManager has taken the store")]
    Fenced,
    #[error("`spinnery store restore` has not finished; if it was interrupted, run it again")]
    Restoring,
    #[error("ZooKeeper has not been heard from in time")]
    Lapsed,
    #[error("ZooKeeper: {0}")]
    Session(#[from] Error),
}

impl Leadership {
    /// Takes the fence. `process` is the id of this process's first session, which no other process
    /// can have.
    pub async fn begin(
        session: Arc<Session>,
        process: i64,
        lock: Option<String>,
        takeover: Takeover,
    ) -> Result<Self, LeadershipLoss> {
        let client = &session.client;
        let fence = session.fence();
        let prefix = if matches!(takeover, Takeover::Restore) { RESTORING } else { "" };
        let own_process = format!("{prefix}{process}/");
        let own_name = format!("{own_process}{}", client.session_id().0);
        session.create_path(&fence).await?;
        session.create_ephemeral(&writer_node(&session)).await?;

        // The write is repeated until a read shows it, since its reply may be lost.
        let asked_at = Instant::now();
        let fence_version = loop {
            let (writer, stat) = retrying(|| client.get_data(&fence)).await?;
            match takeover {
                _ if writer == own_name.as_bytes() => break stat.version,
                Takeover::Restore => {}
                _ if writer.starts_with(RESTORING.as_bytes()) => {
                    return Err(LeadershipLoss::Restoring);
                }
                Takeover::FromItself if !writer.starts_with(own_process.as_bytes()) => {
                    return Err(LeadershipLoss::Fenced);
                }
                Takeover::Always | Takeover::FromItself => {}
            }
            let mut request = client.new_multi_writer();
            lock.iter().try_for_each(|lock| request.add_check_version(lock, -1))?;
            request.add_set_data(&fence, own_name.as_bytes(), Some(stat.version))?;
            match request.commit().await.map_err(Error::from) {
                Ok(_) | Err(Error::BadVersion) => {}
                Err(error) if is_transient(&error) => {}
                Err(error) => return Err(error.into()),
            }
        };
        let lease = Arc::new(Lease::until(asked_at + lease_length(&session)));
        Ok(Leadership { session, lease, fence_version, lock })
    }

    /// Whether some process is writing the store, or has done so within its session's timeout.
    pub async fn is_taken(session: &Session) -> Result<bool, Error> {
        let fence = session.fence();
        let stat = retrying(|| session.client.check_stat(&fence)).await?;
        Ok(stat.is_some_and(|stat| stat.num_children > 0))
    }

    /// Whether the store is in the middle of a restore.
    pub async fn is_restoring(session: &Session) -> Result<bool, Error> {
        let fence = session.fence();
        match retrying(|| session.client.get_data(&fence)).await {
            Err(Error::NoNode) => Ok(false),
            found => Ok(found?.0.starts_with(RESTORING.as_bytes())),
        }
    }

    /// Lets daemons use the restored store.
    pub async fn finish_restore(&self) -> Result<(), Error> {
        let fence = self.session.fence();
        let clear = || self.session.client.set_data(&fence, &[], Some(self.fence_version));
        match retrying(clear).await {
            // An earlier try went through, though its reply was lost.
            Err(Error::BadVersion) if !Leadership::is_restoring(&self.session).await? => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// A request that has no effect unless the store is still ours.
    pub fn fenced_request(&self) -> Result<MultiWriter<'_>, Error> {
        let mut request = self.session.client.new_multi_writer();
        request.add_check_version(&self.session.fence(), self.fence_version)?;
        Ok(request)
    }

    /// Renews the lease for as long as that can be done.
    pub async fn keep_lease(&self) -> LeadershipLoss {
        let loss = tokio::select! {
            loss = self.keep_renewing() => loss,
            () = self.lease.lapsed() => LeadershipLoss::Lapsed,
        };
        self.lease.give_up();
        loss
    }

    /// Lets a standby take over at once, and not when the session has timed out.
    pub async fn resign(&self) {
        let is_ours = self.lease.holds();
        self.lease.give_up();
        let release = async {
            let _ = self.session.client.delete(&writer_node(&self.session), None).await;
            if let Some(lock) = &self.lock {
                let _ = self.session.client.delete(lock, None).await;
            }
        };
        if is_ours {
            let _ = tokio::time::timeout(RESIGN_TIMEOUT, release).await;
        }
    }

    async fn keep_renewing(&self) -> LeadershipLoss {
        let length = lease_length(&self.session);
        loop {
            let asked_at = match retrying(|| self.confirm()).await {
                Ok(asked_at) => asked_at,
                Err(Error::BadVersion) => return LeadershipLoss::Fenced,
                Err(error) => return LeadershipLoss::Session(error),
            };
            self.lease.extend_to(asked_at + length);
            // A request that waited for a new connection has left little of the lease.
            tokio::time::sleep_until((asked_at + length / RENEWALS).into()).await;
        }
    }

    /// Checks that the fence and the lock are still ours, and returns the time at which it asked.
    /// This goes through ZooKeeper's leader, whereas a read could be answered by a server that is
    /// cut off.
    async fn confirm(&self) -> Result<Instant, Error> {
        let asked_at = Instant::now();
        let mut request = self.fenced_request()?;
        self.lock.iter().try_for_each(|lock| request.add_check_version(lock, 0))?;
        let outcome = request.commit().await.map_err(Error::from);
        if matches!(outcome, Err(Error::SessionMoved)) {
            // A server that wakes takes the session over, for a connection that we gave up long
            // ago. Ours must then be closed and made anew, which older servers do only outside a
            // transaction.
            self.session.client.sync("/").await?;
        }
        outcome.map(|_| asked_at)
    }
}

/// The path of the ephemeral node which shows that this session's writer is alive.
fn writer_node(session: &Session) -> String {
    format!("{}/{}", session.fence(), session.client.session_id())
}

fn lease_length(session: &Session) -> Duration {
    session.client.session_timeout() * 2 / 3
}
