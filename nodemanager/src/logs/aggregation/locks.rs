//! Lets only one upload of an application run at a time.
//!
//! An application can have several aggregators on a node: one for each journal, and one for the
//! logs that no journal lists. Each looks for a free name and then renames its draft, which would
//! replace a file that another has given that name meanwhile.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use spinnery_records::ApplicationId;

use crate::lock;

/// A lock for each application that has an upload running or waiting.
#[derive(Default)]
pub struct UploadLocks(Mutex<HashMap<ApplicationId, Arc<tokio::sync::Mutex<()>>>>);

impl UploadLocks {
    /// Runs `upload` once the application's earlier uploads have ended.
    pub async fn run_exclusively<T>(
        &self,
        id: ApplicationId,
        upload: impl Future<Output = T>,
    ) -> T {
        let shared = Arc::clone(lock(&self.0).entry(id).or_default());
        let guard = shared.lock_owned().await;
        let outcome = upload.await;
        drop(guard);
        let mut locks = lock(&self.0);
        if locks.get(&id).is_some_and(|shared| Arc::strong_count(shared) == 1) {
            locks.remove(&id);
        }
        outcome
    }
}
