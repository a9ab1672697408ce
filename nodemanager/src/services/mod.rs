//! Auxiliary services: servers that hand out a job's files after its containers have ended.
//!
//! All that a service knows of a job came through [`Services::container_started`]. So repeating
//! those events restores it, after a restart of the service or of the NodeManager.

mod java;
mod shuffle;

use std::collections::BTreeMap;

use spinnery_conf::node::{NodeManagerSettings, ServiceSettings};
use spinnery_records::{ApplicationId, ContainerGrant, ContainerId};

use self::java::JavaService;
pub use self::java::check_services;
use self::shuffle::Shuffle;
use crate::disks::Disks;
use crate::error::StartError;
use crate::login::NodeLogin;

/// The most data that a container may bring for one service, which keeps it for as long as the
/// application runs.
const MAX_DATA_BYTES: usize = 1 << 20;

/// Bytes for or from each service, by its name.
pub type ByService = BTreeMap<String, Vec<u8>>;

/// Why the auxiliary services cannot take a container. Clients show these messages, which are
/// Hadoop's where it has any.
#[derive(Debug, thiserror::Error)]
pub enum ServiceRefusal {
    #[error("The auxService:{0} does not exist")]
    NoSuchService(String),
    #[error("The auxService:{service} does not exist, as it has not been able to start: {cause}")]
    ServiceNeverStarted { service: String, cause: String },
    #[error(
        "The data for auxService:{service} has {bytes} bytes, and the limit is {MAX_DATA_BYTES}"
    )]
    TooMuchServiceData { service: String, bytes: usize },
}

/// The site's auxiliary services, by name. Dropping this ends them.
pub struct Services(BTreeMap<String, Service>);

enum Service {
    Shuffle(Shuffle),
    Java(JavaService),
}

impl Services {
    /// Starts every service. The shuffle prefers `stored_port` if the site leaves its port open.
    pub async fn start(
        settings: &NodeManagerSettings,
        login: &NodeLogin,
        disks: &Disks,
        stored_port: Option<u16>,
    ) -> Result<Services, StartError> {
        let mut services = BTreeMap::new();
        for (name, service) in &settings.services {
            let local = &disks.all().local;
            let service = match service {
                ServiceSettings::Shuffle(shuffle) => {
                    Service::Shuffle(Shuffle::start(shuffle, settings, stored_port, local).await?)
                }
                ServiceSettings::Java(java) => {
                    let configured = &settings.disks.local;
                    let former = &disks.former().local;
                    let local = java::recovery_files::directories_for(name, configured, former);
                    Service::Java(JavaService::start(name, java, login.keytab(), &local))
                }
            };
            services.insert(name.clone(), service);
        }
        Ok(Services(services))
    }

    pub fn shuffle_port(&self) -> Option<u16> {
        self.shuffles().next().map(Shuffle::port)
    }

    /// Has the shuffle accept connections. Until recovery has restored its jobs, their reducers
    /// must wait and not be refused.
    pub fn open(&self) {
        self.shuffles().for_each(Shuffle::open);
    }

    /// Waits until each service has started, or has failed to for the first time.
    pub async fn first_attempts(&self) {
        for service in self.java_services() {
            service.first_attempt().await;
        }
    }

    /// What each service publishes to ApplicationMasters and containers, such as its port.
    pub fn metadata(&self) -> ByService {
        let metadata = |service: &Service| match service {
            Service::Shuffle(shuffle) => Some(shuffle.metadata()),
            Service::Java(java) => java.metadata(),
        };
        self.0
            .iter()
            .filter_map(|(name, service)| Some((name.clone(), metadata(service)?)))
            .collect()
    }

    /// Fails unless a container that brings this data can be served.
    pub fn check(&self, data: &ByService) -> Result<(), ServiceRefusal> {
        data.iter().try_for_each(|(name, data)| match self.0.get(name) {
            None => Err(ServiceRefusal::NoSuchService(name.clone())),
            Some(_) if data.len() > MAX_DATA_BYTES => {
                Err(ServiceRefusal::TooMuchServiceData { service: name.clone(), bytes: data.len() })
            }
            Some(Service::Shuffle(_)) => Ok(()),
            Some(Service::Java(java)) => java.why_never_started().map_or(Ok(()), |cause| {
                Err(ServiceRefusal::ServiceNeverStarted { service: name.clone(), cause })
            }),
        })
    }

    /// Passes a container's start on. As in `AuxServices.handle`, every service gets every
    /// container's start and end and every application's end. It gets an application's start only
    /// with data for it, and then once for each container.
    pub fn container_started(&self, grant: &ContainerGrant, data: &ByService) {
        for (name, service) in &self.0 {
            match (service, data.get(name)) {
                (Service::Shuffle(_), None) => {}
                (Service::Shuffle(shuffle), Some(token)) => {
                    shuffle.add_job(grant.id.application(), &grant.user, token);
                }
                (Service::Java(java), data) => {
                    java.container_started(grant, data.map(Vec::as_slice))
                }
            }
        }
    }

    /// Repeats what the application's containers brought before a restart.
    pub fn application_resumed(&self, id: ApplicationId, user: &str, data: &ByService) {
        for (name, data) in data {
            match self.0.get(name) {
                Some(Service::Shuffle(shuffle)) => shuffle.add_job(id, user, data),
                Some(Service::Java(java)) => java.application_resumed(id, user, data),
                None => {}
            }
        }
    }

    /// Waits until the services that a container brought data for have received it.
    pub async fn ready_for(&self, data: &ByService) -> Result<(), String> {
        for name in data.keys() {
            if let Some(Service::Java(java)) = self.0.get(name) {
                let explain = |cause| format!("The auxiliary service {name} is down: {cause}");
                java.caught_up().await.map_err(explain)?;
            }
        }
        Ok(())
    }

    pub fn container_ended(&self, id: ContainerId) {
        self.java_services().for_each(|service| service.container_ended(id));
    }

    pub fn application_ended(&self, id: ApplicationId) {
        for service in self.0.values() {
            match service {
                Service::Shuffle(shuffle) => shuffle.remove_job(id),
                Service::Java(java) => java.application_ended(id),
            }
        }
    }

    /// Delivers the last events to each service in Java, stops it, and waits until its JVM has
    /// exited.
    pub async fn stop(&self) {
        futures_util::future::join_all(self.java_services().map(JavaService::stop)).await;
    }

    fn shuffles(&self) -> impl Iterator<Item = &Shuffle> {
        self.0.values().filter_map(|service| match service {
            Service::Shuffle(shuffle) => Some(shuffle),
            Service::Java(_) => None,
        })
    }

    fn java_services(&self) -> impl Iterator<Item = &JavaService> {
        self.0.values().filter_map(|service| match service {
            Service::Java(java) => Some(java),
            Service::Shuffle(_) => None,
        })
    }
}
