//! Containers' logs: who may read them, and how long they stay.

mod files;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use spinnery_records::{ApplicationId, Timestamp};
use tokio::sync::Notify;

pub use self::files::ContainerLogs;
use crate::application::Application;
use crate::node::Node;
use crate::{layout, lock, now};

/// An application's owner, and its view ACL.
#[derive(Clone)]
pub struct Viewers {
    pub owner: Arc<str>,
    pub acl: Option<Arc<str>>,
}

pub struct Logs {
    retention: Duration,
    kept: Mutex<Kept>,
    rescheduled: Notify,
}

#[derive(Default)]
struct Kept {
    /// Unknown for the logs that an earlier run left.
    viewers: HashMap<ApplicationId, Viewers>,
    expiry: HashMap<ApplicationId, Timestamp>,
    by_expiry: BTreeSet<(Timestamp, ApplicationId)>,
}

impl Kept {
    fn set_expiry(&mut self, id: ApplicationId, expiry: Option<Timestamp>) {
        if let Some(old) = self.expiry.remove(&id) {
            self.by_expiry.remove(&(old, id));
        }
        self.expiry.extend(expiry.map(|expiry| (id, expiry)));
        self.by_expiry.extend(expiry.map(|expiry| (expiry, id)));
    }
}

impl Logs {
    /// Takes over the logs in `folders`, which are kept from the time they last changed.
    pub fn open(folders: &[PathBuf], retention: Duration) -> Self {
        let mut kept = Kept::default();
        for entry in folders.iter().flat_map(std::fs::read_dir).flatten().flatten() {
            let id = entry.file_name().to_str().and_then(|name| name.parse().ok());
            if let (Some(id), Ok(changed)) = (id, entry.metadata().and_then(|it| it.modified())) {
                let expiry = Some(Timestamp::from(changed) + retention);
                kept.set_expiry(id, expiry.max(kept.expiry.get(&id).copied()));
            }
        }
        Logs { retention, kept: Mutex::new(kept), rescheduled: Notify::new() }
    }

    pub fn application_started(&self, application: &Application, view_acl: Option<&str>) {
        let viewers =
            Viewers { owner: Arc::clone(&application.user), acl: view_acl.map(Arc::from) };
        let mut kept = lock(&self.kept);
        kept.viewers.insert(application.id, viewers);
        kept.set_expiry(application.id, None);
    }

    pub fn application_ended(&self, id: ApplicationId) {
        lock(&self.kept).set_expiry(id, Some(now() + self.retention));
        self.rescheduled.notify_one();
    }

    pub fn viewers(&self, id: ApplicationId) -> Option<Viewers> {
        lock(&self.kept).viewers.get(&id).cloned()
    }

    async fn next_expired(&self) -> ApplicationId {
        loop {
            let first = lock(&self.kept).by_expiry.first().copied();
            let pause = first.map_or(Duration::MAX, |(expiry, _)| expiry.since(now()));
            if let (Some((_, id)), true) = (first, pause.is_zero()) {
                let mut kept = lock(&self.kept);
                kept.set_expiry(id, None);
                kept.viewers.remove(&id);
                return id;
            }
            let _ = tokio::time::timeout(pause, self.rescheduled.notified()).await;
        }
    }
}

/// Removes each application's logs when their time is up.
pub async fn expire(node: &Arc<Node>) {
    loop {
        let id = node.logs.next_expired().await;
        for root in &node.disks.all().logs {
            let folder = layout::application_logs(root, id);
            if let Ok(owner) = node.executor.owner_of(&folder).await {
                node.discard(owner, vec![folder]).await;
            }
        }
    }
}
