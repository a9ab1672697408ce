//! Asynchronous RPC connections to the ResourceManager, for `run`, `why` and `local`.

use anyhow::anyhow;
use spinnery_conf::{Address, Addresses, ClientSettings, Site};
use spinnery_protocol::rpc::{CallError, Client, Login};
use spinnery_protocol::{Call, field, wire};
use spinnery_records::ApplicationId;
use spinnery_security::sasl::Protections;

/// A user's connection to the ResourceManager's client port.
pub struct Session {
    pub user: String,
    pub client: RpcClient,
    resource_managers: Vec<Addresses>,
}

/// A client for one RPC port of whichever ResourceManager is active, with error messages for users.
pub struct RpcClient {
    client: Client,
}

/// The user to call as. Without Kerberos, Hadoop's clients trust `HADOOP_USER_NAME`.
pub fn client_user(site: &Site) -> String {
    let environment = site.environment();
    environment.variable("HADOOP_USER_NAME").unwrap_or(environment.user()).to_owned()
}

impl Session {
    pub fn open(site: &Site) -> anyhow::Result<Self> {
        let ClientSettings { resource_managers, .. } = ClientSettings::load(site).accept()?;
        let user = client_user(site);
        Ok(Session {
            client: RpcClient::new(
                resource_managers.iter().map(|addresses| &addresses.client),
                Login::User(user.clone()),
            ),
            user,
            resource_managers,
        })
    }

    /// A client for the scheduler port, which ApplicationMasters call.
    pub fn scheduler(&self, token: wire::Token) -> RpcClient {
        RpcClient::new(
            self.resource_managers.iter().map(|addresses| &addresses.scheduler),
            Login::Token(token, Protections::default()),
        )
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

    pub fn set_token(&mut self, token: wire::Token) {
        self.client.set_login(Login::Token(token, Protections::default()));
    }

    pub async fn call<C: Call>(&mut self, request: &C) -> anyhow::Result<C::Response> {
        self.client.call(request).await.map_err(|error| describe_call_error(error, &self.client))
    }
}

/// Converts a failed call to an error for the user. A server's exception keeps its type, so that
/// callers can test its class.
pub fn describe_call_error(error: CallError, client: &Client) -> anyhow::Error {
    match error {
        CallError::Refused(mut exception) => {
            // Apache's daemons append a stack trace to the message.
            let end = exception.message.find("\n\tat ").unwrap_or(exception.message.len());
            exception.message.truncate(end);
            exception.into()
        }
        CallError::Unreachable(cause) => {
            anyhow!("cannot reach the ResourceManager at {}: {cause}", client.addresses())
        }
    }
}
