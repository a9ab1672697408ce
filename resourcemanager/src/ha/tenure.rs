//! One daemon's time as the active one.
//!
//! It begins by raising the version of the store's fence node. Every write checks that version,
//! so no earlier holder can write. Grants need no write, so they depend on a [`Lease`].

use std::sync::Arc;
use std::time::{Duration, Instant};

use zookeeper_client::{Error, MultiWriteResult, MultiWriter};

use super::{Lease, Session};

/// The lease is two thirds of the session's timeout, and is renewed this many times within it.
const RENEWALS: u32 = 6;
const RESIGN_LIMIT: Duration = Duration::from_secs(2);

pub struct Tenure {
    pub session: Arc<Session>,
    pub lease: Arc<Lease>,
    fence_version: i32,
    /// Where there is an election.
    lock: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Loss {
    #[error("another ResourceManager has taken the store")]
    Fenced,
    #[error("ZooKeeper has not been heard from in time")]
    Lapsed,
    #[error("ZooKeeper: {0}")]
    Session(Error),
}

impl Tenure {
    pub async fn begin(session: Arc<Session>, lock: Option<String>) -> Result<Self, Error> {
        session.make_path(&fence(&session)).await?;
        let asked_at = Instant::now();
        let mut request = session.client.new_multi_writer();
        lock.iter().try_for_each(|lock| request.add_check_version(lock, -1))?;
        request.add_set_data(&fence(&session), &[], None)?;
        let Some(MultiWriteResult::SetData { stat }) = request.commit().await?.pop() else {
            return Err(Error::UnexpectedError(
                "the fence's new version is not in the reply".into(),
            ));
        };
        let lease = Arc::new(Lease::until(asked_at + lease_length(&session)));
        Ok(Tenure { lease, fence_version: stat.version, lock, session })
    }

    /// A request that has no effect unless the store is still ours.
    pub fn fenced_request(&self) -> Result<MultiWriter<'_>, Error> {
        let mut request = self.session.client.new_multi_writer();
        request.add_check_version(&fence(&self.session), self.fence_version)?;
        Ok(request)
    }

    /// Renews the lease for as long as that can be done.
    pub async fn keep(&self) -> Loss {
        let loss = tokio::select! {
            loss = self.keep_renewing() => loss,
            () = self.lease.lapsed() => Loss::Lapsed,
        };
        self.lease.give_up();
        loss
    }

    /// Lets a standby take over at once, and not when the session has timed out.
    pub async fn resign(&self) {
        let is_ours = self.lease.holds();
        self.lease.give_up();
        if let Some(lock) = self.lock.as_ref().filter(|_| is_ours) {
            let _ =
                tokio::time::timeout(RESIGN_LIMIT, self.session.client.delete(lock, None)).await;
        }
    }

    async fn keep_renewing(&self) -> Loss {
        let length = lease_length(&self.session);
        loop {
            let asked_at = Instant::now();
            match self.confirm().await {
                Ok(()) => self.lease.extend_to(asked_at + length),
                Err(Error::ConnectionLoss) => {}
                Err(Error::BadVersion) => return Loss::Fenced,
                Err(error) => return Loss::Session(error),
            }
            tokio::time::sleep(length / RENEWALS).await;
        }
    }

    /// This goes through ZooKeeper's leader. A read could come from a server that is cut off.
    async fn confirm(&self) -> Result<(), Error> {
        let mut request = self.fenced_request()?;
        self.lock.iter().try_for_each(|lock| request.add_check_version(lock, 0))?;
        request.commit().await.map(drop).map_err(Error::from)
    }
}

fn fence(session: &Session) -> String {
    format!("{}/fence", session.root)
}

fn lease_length(session: &Session) -> Duration {
    session.client.session_timeout() * 2 / 3
}
