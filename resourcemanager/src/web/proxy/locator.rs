//! Finds out where an application's web pages are.

use std::fmt::Display;
use std::net::IpAddr;
use std::time::Duration;

use axum::http::StatusCode;
use spinnery_conf::is_on_an_interface;
use spinnery_protocol::rpc::{CallError, Client};
use spinnery_protocol::{Call, ExceptionClass, field, known, wire};
use spinnery_records::{ApplicationId, ApplicationState};
use spinnery_tls::CertificateAuthority;
use tokio::net::lookup_host;
use tokio::sync::Mutex;
use tokio::time::timeout;
use url::Url;

use super::ProxyError;
use super::target::tracking_url;
use super::upstream::is_local;
use crate::core::{ApplicationReport, Refusal};
use crate::service::{ServiceError, Services};
use crate::web::WebState;

const MANAGER_TIMEOUT: Duration = Duration::from_secs(30);

/// The proxy's source of reports on applications and their ApplicationMasters (AMs).
pub(super) enum AmLocator {
    /// The services of the ResourceManager in which the proxy runs.
    Embedded { state: WebState, daemon_user: String },
    /// The client ports of the ResourceManagers on `hosts`.
    Remote { client: Box<Mutex<Client>>, hosts: Vec<String> },
}

/// Where an application's pages are.
pub enum AmLocation {
    /// At its running AM.
    Running(Url),
    /// At the URL that its AM gave when it finished, such as a history server's.
    History(Url),
    /// The AM has yet to register, or has no pages.
    Nowhere,
}

/// What the proxy needs of an application's report, whichever way that has come.
struct Report {
    state: Option<ApplicationState>,
    tracking_url: Option<String>,
}

impl Report {
    fn of(report: ApplicationReport, services: &Services) -> Self {
        let urls = &services.reports.info().urls;
        let attempt = report.details.and_then(|details| details.attempt);
        Report {
            state: Some(report.state),
            tracking_url: attempt.map(|attempt| urls.original_tracking_url(&attempt)),
        }
    }

    fn decode(report: wire::ApplicationReport) -> Self {
        Report {
            state: known(report.yarn_application_state).ok().map(ApplicationState::from),
            tracking_url: report.original_tracking_url,
        }
    }

    fn into_location(self, scheme: &str) -> AmLocation {
        let Report { state, tracking_url: url } = self;
        match (state, url.and_then(|url| tracking_url(&url, scheme))) {
            (Some(ApplicationState::Running), Some(url)) => AmLocation::Running(url),
            (Some(state), Some(url)) if state.has_ended() => AmLocation::History(url),
            _ => AmLocation::Nowhere,
        }
    }
}

impl AmLocator {
    /// `scheme` is for a tracking URL that has none.
    pub async fn find(&self, id: ApplicationId, scheme: &str) -> Result<AmLocation, ProxyError> {
        let not_found = || {
            ProxyError::new(StatusCode::NOT_FOUND, format!("Application {id} could not be found."))
        };
        let unavailable = |error: &dyn Display| {
            let reason = format!("The ResourceManager does not say where {id} is: {error}");
            ProxyError::new(StatusCode::SERVICE_UNAVAILABLE, reason)
        };
        let report = match self {
            AmLocator::Embedded { state: WebState { services, .. }, daemon_user } => {
                let report = services.reports.application_for_proxy(daemon_user, id).await;
                let report = report.map_err(|error| match error {
                    ServiceError::Refused(Refusal::UnknownApplication(_)) => not_found(),
                    error => unavailable(&error),
                })?;
                Report::of(report, services)
            }
            AmLocator::Remote { client, .. } => {
                let report = remote_report(client, id).await.map_err(|error| match error {
                    CallError::Refused(exception)
                        if exception.class == ExceptionClass::APPLICATION_NOT_FOUND =>
                    {
                        not_found()
                    }
                    error => unavailable(&error),
                })?;
                Report::decode(report)
            }
        };
        Ok(report.into_location(scheme))
    }

    /// The issuer of AMs' certificates. As in Hadoop, a proxy server does not know it.
    pub fn certificate_authority(&self) -> Option<&CertificateAuthority> {
        let AmLocator::Embedded { state, .. } = self else { return None };
        state.services.certificate_authority.as_deref()
    }

    /// Whether every ResourceManager is on the proxy's machine.
    pub async fn is_on_this_machine(&self) -> bool {
        let AmLocator::Remote { hosts, .. } = self else { return true };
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
            AmLocator::Embedded { state: WebState { services, .. }, daemon_user } => {
                let report = services.reports.application_for_proxy(daemon_user, id).await.ok()?;
                Some(report.details?.attempt?.am_node?.id.host.to_string())
            }
            AmLocator::Remote { client, .. } => {
                let attempt = remote_report(client, id).await.ok()?.current_application_attempt_id;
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
}

async fn remote_report(
    client: &Mutex<Client>,
    id: ApplicationId,
) -> Result<wire::ApplicationReport, CallError> {
    let request =
        wire::GetApplicationReportRequest { application_id: field(id), ..Default::default() };
    Ok(call(client, &request).await?.application_report.unwrap_or_default())
}

async fn call<C: Call>(client: &Mutex<Client>, request: &C) -> Result<C::Response, CallError> {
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
