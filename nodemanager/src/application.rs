//! An application on this node, from its first container here to the upload of its logs.

use std::sync::{Arc, Mutex};

use spinnery_records::{ApplicationId, ContainerId, ExitStatus};
use tokio::sync::Semaphore;

use crate::executor::UserSwitch;
use crate::lock;
use crate::login::JobTokens;
use crate::logs::ApplicationLogs;
use crate::services::ByService;
use crate::store::records::SavedApplication;
use crate::store::{Kind, Store};
use crate::tasks::TaskGroup;

/// What the containers of one application share. `manager` creates it and cleans up after it.
pub struct Application {
    id: ApplicationId,
    user: Arc<str>,
    owner: Option<UserSwitch>,
    fetch_permits: Semaphore,
    tasks: TaskGroup,
    logs: ApplicationLogs,
    record: Mutex<SavedApplication>,
    /// The latest tokens that its containers have brought.
    tokens: Mutex<JobTokens>,
}

impl Application {
    pub fn new(
        id: ApplicationId,
        record: SavedApplication,
        owner: Option<UserSwitch>,
        logs: ApplicationLogs,
        parallel_fetches: usize,
    ) -> Self {
        Application {
            id,
            user: record.user.as_str().into(),
            owner,
            fetch_permits: Semaphore::new(parallel_fetches),
            tasks: TaskGroup::default(),
            logs,
            record: Mutex::new(record),
            tokens: Mutex::default(),
        }
    }

    pub fn id(&self) -> ApplicationId {
        self.id
    }

    /// Who submitted it.
    pub fn user(&self) -> &Arc<str> {
        &self.user
    }

    /// The user that it runs as, unless that is the NodeManager's.
    pub fn owner(&self) -> Option<&UserSwitch> {
        self.owner.as_ref()
    }

    /// Limits its own fetches, so that a slow source holds up no other application.
    pub fn fetch_permits(&self) -> &Semaphore {
        &self.fetch_permits
    }

    /// Every task that writes into its directories. The application ends when this group does.
    pub fn tasks(&self) -> &TaskGroup {
        &self.tasks
    }

    pub fn logs(&self) -> &ApplicationLogs {
        &self.logs
    }

    pub fn tokens(&self) -> JobTokens {
        lock(&self.tokens).clone()
    }

    /// Takes the tokens of a container. An ApplicationMaster that has a keytab gives fresh ones to
    /// its later containers.
    pub fn update_tokens(&self, tokens: &JobTokens) {
        lock(&self.tokens).update(tokens);
    }

    /// Stores a container's data for the auxiliary services, if it differs from what is stored.
    pub fn keep_service_data(&self, store: &Store, data: &ByService) {
        let mut record = lock(&self.record);
        if data.iter().any(|(name, data)| record.service_data.get(name) != Some(data)) {
            record.service_data.extend(data.clone());
            store.put(Kind::Application, self.id, &*record);
        }
    }

    /// Lets log aggregation judge a container's logs by its exit status.
    pub fn container_ended(&self, id: ContainerId, status: ExitStatus) {
        if let Some(noting) = self.logs.container_ended(id, status) {
            self.tasks.spawn(noting);
        }
    }
}
