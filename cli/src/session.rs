//! Asynchronous RPC connections to the ResourceManager, for `run`, `why` and `local`.

use std::sync::Arc;

use anyhow::anyhow;
use spinnery_conf::{Address, ClientSettings, Site};
use spinnery_protocol::rpc::{CallError, Client, Login};
use spinnery_protocol::{Call, field, wire};
use spinnery_records::ApplicationId;
use spinnery_security::sasl::SaslError;

use crate::credentials::UserCredentials;

/// A user's connection to the ResourceManager's client port.
pub struct Session {
    pub settings: ClientSettings,
    pub credentials: Arc<UserCredentials>,
    pub client: RpcClient,
}

/// A client for one RPC port of whichever ResourceManager is active, with error messages for users.
pub struct RpcClient {
    client: Client,
}

impl Session {
    pub fn open(site: &Site) -> anyhow::Result<Self> {
        let settings = ClientSettings::load(site).accept()?;
        let credentials = UserCredentials::find(site, &settings)?;
        let addresses = settings.resource_managers.iter().map(|addresses| &addresses.client);
        let client = RpcClient::new(addresses, credentials.client_login()?);
        Ok(Session { settings, credentials, client })
    }

    /// A client for the scheduler port, which ApplicationMasters call.
    pub fn scheduler(&self, token: wire::Token) -> RpcClient {
        let managers = self.settings.resource_managers.iter();
        RpcClient::new(managers.map(|addresses| &addresses.scheduler), self.token_login(token))
    }

    /// The login with an AMRM token or an NM token.
    pub fn token_login(&self, token: wire::Token) -> Login {
        Login::Token(token, self.credentials.protections)
    }

    pub async fn application_report(
        &mut self,
        id: ApplicationId,
    ) -> anyhow::Result<wire::ApplicationReport> {
        let request =
            wire::GetApplicationReportRequest { application_id: field(id), ..Default::default() };
        Ok(self.client.call(&request).await?.application_report.unwrap_or_default())
    }
}

impl RpcClient {
    fn new<'a>(addresses: impl Iterator<Item = &'a Address>, login: Login) -> Self {
        RpcClient { client: Client::among(addresses, login) }
    }

    pub fn set_login(&mut self, login: Login) {
        self.client.set_login(login);
    }

    pub async fn call<C: Call>(&mut self, request: &C) -> anyhow::Result<C::Response> {
        self.client.call(request).await.map_err(|error| describe_call_error(error, &self.client))
    }
}

/// Whether a call failed for want of a ticket for the server. A daemon tries again, since it has a
/// keytab. A command does not, since its user has to act.
pub fn lacks_ticket(error: &CallError) -> bool {
    let CallError::Unreachable(error) = error else { return false };
    error.get_ref().is_some_and(|cause| cause.is::<SaslError>())
}

/// Converts a failed call to an error for the user. A server's exception keeps its type, so that
/// callers can test its class.
pub fn describe_call_error(error: CallError, client: &Client) -> anyhow::Error {
    let lacks_ticket = lacks_ticket(&error);
    match error {
        CallError::Refused(mut exception) => {
            // Apache's daemons append a stack trace to the message.
            let end = exception.message.find("\n\tat ").unwrap_or(exception.message.len());
            exception.message.truncate(end);
            exception.into()
        }
        CallError::Unreachable(cause) if lacks_ticket => cause.into(),
        CallError::Unreachable(cause) => {
            anyhow!("cannot reach the ResourceManager at {}: {cause}", client.addresses())
        }
    }
}
