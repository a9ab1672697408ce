//! The steps between a start request and a container that is ready to run.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use spinnery_conf::node::LaunchSettings;
use spinnery_records::{ContainerId, ExitStatus, LaunchContext};

use super::LAUNCH_FAILED;
use crate::application::Application;
use crate::disks::{Directories, Disks};
use crate::layout;
use crate::localize::{Lease, Localized, Localizer};
use crate::runtime::ContainerSpec;
use crate::runtime::environment::{self, NodeEnvironment};
use crate::runtime::work_directory::WorkDirectory;
use crate::services::Services;
use crate::stale_files::StaleFiles;
use crate::start_request::KeyStore;
use crate::state::StopReason;

/// Gets a container's files, auxiliary services and directories ready.
pub struct LaunchSetup {
    log_directory_mode: u32,
    logs_debug_info: bool,
    environment: NodeEnvironment,
    disks: Arc<Disks>,
    stale_files: Arc<StaleFiles>,
    localizer: Arc<Localizer>,
    services: Arc<Services>,
}

impl LaunchSetup {
    pub fn new(
        settings: &LaunchSettings,
        environment: NodeEnvironment,
        disks: Arc<Disks>,
        stale_files: Arc<StaleFiles>,
        localizer: Arc<Localizer>,
        services: Arc<Services>,
    ) -> Self {
        LaunchSetup {
            log_directory_mode: settings.log_directory_mode,
            logs_debug_info: settings.logs_debug_info,
            environment,
            disks,
            stale_files,
            localizer,
            services,
        }
    }

    /// Fetches the resources, which it takes out of `context`, and waits until the auxiliary
    /// services know of the container.
    pub(super) async fn localize(
        &self,
        application: &Arc<Application>,
        context: &mut LaunchContext,
    ) -> Result<Vec<Localized>, StopReason> {
        environment::check(context).map_err(|reason| StopReason::new(LAUNCH_FAILED, reason))?;
        self.usable_directories()?;
        self.stale_files.await_gone(application.id()).await;
        let localized =
            self.localizer.localize(application, std::mem::take(&mut context.resources)).await;
        let localized = localized.map_err(|reason| StopReason::new(ExitStatus::UNSET, reason))?;
        let served = self.services.ready_for(&context.service_data).await;
        served.map_err(|reason| StopReason::new(LAUNCH_FAILED, reason))?;
        Ok(localized)
    }

    /// Keeps the cached resources of a recovered container that runs already.
    pub(super) fn lease_present(
        &self,
        application: &Application,
        context: &LaunchContext,
    ) -> Vec<Lease> {
        self.localizer.lease_present(application, &context.resources)
    }

    pub(super) fn usable_directories(&self) -> Result<Directories, StopReason> {
        self.disks.usable().map_err(|report| StopReason::new(ExitStatus::DISKS_FAILED, report))
    }

    /// Describes the container to a runtime. `links` has each resource's name and its cached copy.
    pub(super) fn spec(
        &self,
        id: ContainerId,
        application: &Application,
        mut context: LaunchContext,
        key_stores: Vec<KeyStore>,
        directories: Directories,
        links: Vec<(String, PathBuf)>,
    ) -> ContainerSpec {
        let user = application.user();
        let owner = application.owner().cloned();
        let scratch =
            |local: &PathBuf| layout::application_directory(local, user, id.application());
        let path = layout::work_directory(&directories.local[0], user, id);
        let mut private_files = BTreeMap::new();
        let mut private_variables = BTreeMap::new();
        for KeyStore { names, content, password } in key_stores {
            let location = path.join(names.file).display().to_string();
            private_files.insert(names.file.to_owned(), content);
            private_variables.insert(names.location_variable.to_owned(), location);
            private_variables.insert(names.password_variable.to_owned(), password);
        }
        context.environment.retain(|name, _| !private_variables.contains_key(name));
        let work_directory = WorkDirectory {
            path,
            scratch_directories: directories.local[1..].iter().map(scratch).collect(),
            log_directories: directories
                .logs
                .iter()
                .map(|logs| layout::container_logs(logs, id))
                .collect(),
            log_directory_mode: owner.is_none().then_some(self.log_directory_mode),
            links,
            script: self.environment.script(
                id,
                user,
                &context,
                &directories,
                &self.services.metadata(),
            ),
            credentials: context.credentials,
            private_files,
            private_variables,
            logs_debug_info: self.logs_debug_info,
        };
        ContainerSpec { id, submitter: Arc::clone(user), owner, directories, work_directory }
    }
}
