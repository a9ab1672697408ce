//! A command's connections to the ResourceManager.

use std::path::Path;

use anyhow::anyhow;
use spinnery_conf::{Address, Addresses, ClientSettings, Site};
use spinnery_protocol::rpc::{CallError, Client, Login};
use spinnery_protocol::{Call, field, wire};
use spinnery_records::ApplicationId;

pub struct Session {
    pub user: String,
    pub client: RpcClient,
    resource_managers: Vec<Addresses>,
}

/// One of the ResourceManager's ports.
pub struct RpcClient {
    client: Client,
}

/// Without Kerberos, Hadoop's clients take this variable's word for who the user is.
pub fn client_user(site: &Site) -> String {
    let environment = site.environment();
    environment.variable("HADOOP_USER_NAME").unwrap_or(environment.user()).to_owned()
}

impl Session {
    pub fn open(config_dir: &Path) -> anyhow::Result<Self> {
        let site = Site::load(config_dir);
        let ClientSettings { resource_managers, .. } = ClientSettings::load(&site).accept()?;
        let user = client_user(&site);
        Ok(Session {
            client: RpcClient::new(
                resource_managers.iter().map(|addresses| &addresses.client),
                Login::User(user.clone()),
            ),
            user,
            resource_managers,
        })
    }

    /// The port for ApplicationMasters.
    pub fn scheduler(&self, token: wire::Token) -> RpcClient {
        RpcClient::new(
            self.resource_managers.iter().map(|addresses| &addresses.scheduler),
            Login::Token(token),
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
        self.client.set_login(Login::Token(token));
    }

    pub async fn call<C: Call>(&mut self, request: &C) -> anyhow::Result<C::Reply> {
        self.client.call(request).await.map_err(|error| describe_call_error(error, &self.client))
    }
}

/// A refusal stays an `Exception`, for whoever looks at its class.
pub fn describe_call_error(error: CallError, client: &Client) -> anyhow::Error {
    match error {
        CallError::Refused(mut exception) => {
            // Apache's daemons send their stack along.
            let end = exception.message.find("\n\tat ").unwrap_or(exception.message.len());
            exception.message.truncate(end);
            exception.into()
        }
        CallError::Unreachable(cause) => {
            anyhow!("cannot reach the ResourceManager at {}: {cause}", client.addresses())
        }
    }
}
