//! Where an application's pages are.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use spinnery_conf::is_on_an_interface;
use spinnery_protocol::rpc::{CallError, Client};
use spinnery_protocol::{Call, ExceptionClass, field, known, wire};
use spinnery_records::{ApplicationId, ApplicationState};
use tokio::net::lookup_host;
use tokio::sync::Mutex;
use tokio::time::timeout;
use url::Url;

use super::Failure;
use super::target::tracking_url;
use super::upstream::is_local;
use crate::Cluster;
use crate::core::Caller;

const MANAGER_TIMEOUT: Duration = Duration::from_secs(30);

pub enum Directory {
    Within(Arc<Cluster>),
    /// The client ports of the ResourceManagers on `hosts`.
    Remote {
        client: Box<Mutex<Client>>,
        hosts: Vec<String>,
    },
}

pub enum Whereabouts {
    Running(Url),
    History(Url),
    /// The AM has yet to register, or has no pages.
    Nowhere,
}

impl Directory {
    pub async fn find(&self, id: ApplicationId) -> Result<Whereabouts, Failure> {
        let report = self.report(id).await.map_err(|error| match error {
            CallError::Refused(it) if it.class == ExceptionClass::APPLICATION_NOT_FOUND => {
                Failure(StatusCode::NOT_FOUND, format!("Application {id} could not be found."))
            }
            error => Failure(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("The ResourceManager does not say where {id} is: {error}"),
            ),
        })?;
        let state = known(report.yarn_application_state).map(ApplicationState::from);
        Ok(match (state, tracking_url(report.original_tracking_url())) {
            (Ok(ApplicationState::Running), Some(url)) => Whereabouts::Running(url),
            (Ok(state), Some(url)) if state.has_ended() => Whereabouts::History(url),
            _ => Whereabouts::Nowhere,
        })
    }

    /// Whether every ResourceManager is on the proxy's machine.
    pub async fn is_on_this_machine(&self) -> bool {
        let Directory::Remote { hosts, .. } = self else { return true };
        let is_own = |address| is_local(address) || is_on_an_interface(address);
        for host in hosts {
            if !addresses_of(host).await.any(is_own) {
                return false;
            }
        }
        true
    }

    /// The host of the node that has the ApplicationMaster's container. An unmanaged one has none.
    pub async fn node_of_am(&self, id: ApplicationId) -> Option<String> {
        match self {
            Directory::Within(cluster) => {
                let daemon = daemon_of(cluster);
                let attempts =
                    cluster.read_about(id, move |core| core.attempt_reports(&daemon, id));
                Some(attempts.await.ok()?.pop()?.am_node?.id.host.to_string())
            }
            Directory::Remote { client, .. } => {
                let attempt = self.report(id).await.ok()?.current_application_attempt_id;
                let request = wire::GetApplicationAttemptReportRequest {
                    application_attempt_id: attempt,
                    ..Default::default()
                };
                let attempt =
                    call(client, &request).await.ok()?.application_attempt_report.into_option()?;
                let container = Some(attempt.am_container_id.into_option()?).into();
                let request = wire::GetContainerReportRequest {
                    container_id: container,
                    ..Default::default()
                };
                let container =
                    call(client, &request).await.ok()?.container_report.into_option()?;
                container.node_id.into_option()?.host
            }
        }
    }

    async fn report(&self, id: ApplicationId) -> Result<wire::ApplicationReport, CallError> {
        match self {
            Directory::Within(cluster) => {
                let daemon = daemon_of(cluster);
                let reader = daemon.clone();
                let report =
                    cluster.read_about(id, move |core| core.application_report(&reader, id));
                let report = report.await.map_err(|refusal| CallError::Refused(refusal.into()))?;
                Ok(cluster.application_report(&daemon, report))
            }
            Directory::Remote { client, .. } => {
                let request = wire::GetApplicationReportRequest {
                    application_id: field(id),
                    ..Default::default()
                };
                Ok(call(client, &request).await?.application_report.unwrap_or_default())
            }
        }
    }
}

/// As in Hadoop the daemon asks in its own name, and leaves it to the AM whom to admit.
fn daemon_of(cluster: &Cluster) -> Caller {
    Caller {
        user: cluster.settings.user.as_str().into(),
        groups: [].into(),
        address: Ipv4Addr::LOCALHOST.into(),
    }
}

async fn call<C: Call>(client: &Mutex<Client>, request: &C) -> Result<C::Reply, CallError> {
    let call = async {
        let mut client = client.lock().await;
        // The ResourceManager closes connections that are idle.
        if let answer @ (Ok(_) | Err(CallError::Refused(_))) = client.call(request).await {
            return answer;
        }
        client.call(request).await
    };
    timeout(MANAGER_TIMEOUT, call).await.map_err(std::io::Error::from)?
}

pub async fn addresses_of(host: &str) -> impl Iterator<Item = IpAddr> {
    lookup_host((host, 0)).await.into_iter().flatten().map(|address| address.ip())
}
