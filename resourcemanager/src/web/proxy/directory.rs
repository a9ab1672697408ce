//! Where an application's pages are.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use spinnery_protocol::rpc::{CallError, Client};
use spinnery_protocol::{ExceptionClass, field, known, wire};
use spinnery_records::{ApplicationId, ApplicationState};
use tokio::sync::Mutex;
use tokio::time::timeout;
use url::Url;

use super::Failure;
use super::target::tracking_url;
use crate::Cluster;
use crate::core::Caller;

const MANAGER_PATIENCE: Duration = Duration::from_secs(30);

pub enum Directory {
    Within(Arc<Cluster>),
    /// A ResourceManager's client port.
    Remote(Box<Mutex<Client>>),
}

pub enum Whereabouts {
    Running(Url),
    History(Url),
    /// The master has yet to register, or has no pages.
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
        let state = known(report.state).map(ApplicationState::from);
        Ok(match (state, tracking_url(report.original_tracking_url())) {
            (Ok(ApplicationState::Running), Some(url)) => Whereabouts::Running(url),
            (Ok(state), Some(url)) if state.has_ended() => Whereabouts::History(url),
            _ => Whereabouts::Nowhere,
        })
    }

    /// As in Hadoop the daemon asks in its own name, and leaves it to the master whom to admit.
    async fn report(&self, id: ApplicationId) -> Result<wire::ApplicationReport, CallError> {
        match self {
            Directory::Within(cluster) => {
                let daemon = Caller {
                    user: cluster.settings.user.as_str().into(),
                    groups: [].into(),
                    address: Ipv4Addr::LOCALHOST.into(),
                };
                let reader = daemon.clone();
                let report =
                    cluster.read_about(id, move |core| core.application_report(&reader, id));
                let report = report.await.map_err(|refusal| CallError::Refused(refusal.into()))?;
                Ok(cluster.application_report(&daemon, report))
            }
            Directory::Remote(client) => {
                let request =
                    wire::ApplicationRequest { application: field(id), ..Default::default() };
                let call = async {
                    let mut client = client.lock().await;
                    // The ResourceManager closes connections that are idle.
                    match client.call(&request).await {
                        Err(CallError::Unreachable(_)) => client.call(&request).await,
                        answer => answer,
                    }
                };
                let reply =
                    timeout(MANAGER_PATIENCE, call).await.map_err(std::io::Error::from)??;
                Ok(reply.report.unwrap_or_default())
            }
        }
    }
}
