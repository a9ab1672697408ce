//! Reads and replaces a store in ZooKeeper from outside the daemon.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use spinnery_conf::recovery::ZooKeeperSettings;
use spinnery_records::Timestamp;
use tokio::runtime::Handle;

use super::salvage::Records;
use crate::ha::{Leadership, LeadershipLoss, Session, Takeover, retrying};
use crate::store::embedded::{Confidence, FoundRecord, Inspection, RecordVisitor};
use crate::store::{
    Backend, Change, FORMAT, OpenError, Section, ZooKeeperBackend, apply_acl, effective_acl,
};

/// How many records are read or written at once.
const BATCH_SIZE: usize = 256;
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The order in which sections are read, since ZooKeeper has no snapshots. In this order an
/// application that ends meanwhile is found in its new section, and every application that is found
/// unfinished has had its launch context written.
const READING_ORDER: [Section; 6] = {
    use Section::*;
    [Unended, Launches, Ended, History, Damaged, Cluster]
};

async fn connect(settings: &ZooKeeperSettings) -> io::Result<Arc<Session>> {
    let in_context = |error| io::Error::other(format!("ZooKeeper at {}: {error}", settings.quorum));
    let session = Session::open(settings).await.map_err(in_context)?;
    // The server that we have reached may lag behind the leader.
    retrying(|| session.client.sync("/")).await.map_err(in_context)?;
    Ok(Arc::new(session))
}

/// Visits every record of the store, while a daemon may be writing it.
pub fn read(
    runtime: &Handle,
    settings: &ZooKeeperSettings,
    visit: &mut RecordVisitor,
) -> Result<Inspection, OpenError> {
    let mut store = runtime.block_on(async {
        let session = connect(settings).await?;
        if ZooKeeperBackend::version(&session).await?.is_none() {
            return Err(io::Error::other("there is no store there").into());
        }
        if Leadership::is_restoring(&session).await.map_err(io::Error::other)? {
            return Err(io::Error::other(LeadershipLoss::Restoring).into());
        }
        Ok::<_, OpenError>(ZooKeeperBackend::read_only(session))
    })?;
    for section in READING_ORDER {
        for names in store.names(section)?.chunks(BATCH_SIZE) {
            for (name, mut value) in names.iter().zip(store.get(section, names)?) {
                // A value in several parts may have been replaced while it was read.
                if value.as_ref().is_some_and(|value| FORMAT.open_bytes(value).is_err()) {
                    value = store.get(section, std::slice::from_ref(name))?.pop().flatten();
                }
                if let Some(value) = &value {
                    visit(FoundRecord {
                        section,
                        name,
                        value,
                        confidence: Confidence::Verified,
                        slot: None,
                    })?;
                }
            }
        }
    }
    Ok(Inspection::default())
}

/// Replaces the store's records. Daemons refuse the store from the first change until the last,
/// even if the restore is interrupted.
pub fn replace(
    runtime: &Handle,
    settings: &ZooKeeperSettings,
    records: &mut Records,
    now: Timestamp,
) -> Result<(), OpenError> {
    let (leadership, acl, mut store) = runtime.block_on(async {
        let session = connect(settings).await?;
        let acl = effective_acl(&session).await.map_err(io::Error::other)?;
        let leadership = Arc::new(take_over(session).await?);
        Ok::<_, OpenError>((Arc::clone(&leadership), acl, ZooKeeperBackend::new(leadership)))
    })?;
    let keeper = Arc::clone(&leadership);
    let renewals = runtime.spawn(async move { keeper.keep_lease().await });
    let outcome = (|| {
        runtime.block_on(apply_acl(&leadership.session, &acl, None)).map_err(io::Error::other)?;
        rewrite(&mut store, records, now)?;
        renewals.abort();
        runtime.block_on(leadership.finish_restore()).map_err(io::Error::other)
    })();
    renewals.abort();
    runtime.block_on(leadership.resign());
    Ok(outcome?)
}

async fn take_over(session: Arc<Session>) -> Result<Leadership, OpenError> {
    ZooKeeperBackend::prepare(&session).await?;
    // A daemon that was killed counts as active until its session has timed out.
    let deadline = Instant::now() + session.client.session_timeout() * 3 / 2;
    while Leadership::is_taken(&session).await.map_err(io::Error::other)? {
        if Instant::now() > deadline {
            let cause = "a ResourceManager is active; stop all ResourceManagers first";
            return Err(io::Error::other(cause).into());
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    let process = session.client.session_id().0;
    Ok(Leadership::begin(session, process, None, Takeover::Restore)
        .await
        .map_err(io::Error::other)?)
}

fn rewrite(store: &mut ZooKeeperBackend, records: &mut Records, now: Timestamp) -> io::Result<()> {
    let run = store.get(Section::Cluster, &["run".to_owned()])?.pop().flatten();
    records.jump_epoch(run.and_then(|value| FORMAT.open(&value).ok()), now);
    for section in Section::ALL {
        let mut names = store.names(section)?;
        // The record `run` is overwritten instead, so that a repeated restore still finds the
        // epoch.
        names.retain(|name| (section, name.as_str()) != (Section::Cluster, "run"));
        for names in names.chunks(BATCH_SIZE) {
            store.write(&Vec::from_iter(names.iter().map(|name| section.delete(name))))?;
        }
    }
    let changes = records.iter().map(|(section, name, value)| section.put(name, value.to_vec()));
    let mut changes = changes.peekable();
    while changes.peek().is_some() {
        store.write(&changes.by_ref().take(BATCH_SIZE).collect::<Vec<Change>>())?;
    }
    Ok(())
}
