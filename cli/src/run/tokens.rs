//! The delegation tokens of a `spinnery run` on a Kerberized cluster. A NodeManager uploads an
//! application's logs with the application's own token, so without one the logs would be lost.

use anyhow::Context;
use spinnery_conf::file_systems::FileSystemSettings;
use spinnery_conf::{ClientSettings, Site};
use spinnery_filesystems::{Caller, FileSystemClient};
use spinnery_nodemanager::archive::Archive;
use spinnery_protocol::security::Credentials;
use spinnery_security::machine_name;

use crate::credentials::{KerberosCredentials, UserCredentials};

/// The kinds that a token file may pass on. The others belong to the job that runs this command.
const FILE_SYSTEM_KINDS: [&str; 2] = ["HDFS_DELEGATION_TOKEN", "kms-dt"];

/// The tokens that go with the submission and with each container.
#[derive(Default)]
pub struct JobTokens {
    /// A token file, unless there are no tokens.
    pub file: Option<Vec<u8>>,
    /// Whether others use them too, so that the ResourceManager must not cancel them.
    pub are_shared: bool,
}

impl JobTokens {
    /// Gets tokens for the file system of the aggregated logs, if there is one. Blocking.
    pub fn obtain(
        site: &Site,
        settings: &ClientSettings,
        credentials: &UserCredentials,
    ) -> anyhow::Result<Self> {
        let Some(kerberos) = &credentials.kerberos else { return Ok(JobTokens::default()) };
        let Some(root) = site.read(Archive::upload_root).accept()? else {
            return Ok(JobTokens::default());
        };
        // The application then belongs to the token's owner, who may not be the ticket's.
        if kerberos.resource_manager_token.is_some() {
            let mut tokens = kerberos.tokens.tokens.clone();
            tokens.retain(|_, token| FILE_SYSTEM_KINDS.contains(&token.kind()));
            return Ok(JobTokens::of(&Credentials { tokens, ..Default::default() }, true));
        }
        let proxied_user = kerberos.proxied_user.clone();
        let caller = Caller::Kerberos { initiator: kerberos.ticket()?, proxied_user };
        let files =
            FileSystemClient::for_caller(&site.read(FileSystemSettings::read).accept()?, caller);
        let tokens = files.delegation_tokens(&root, &renewer(kerberos, settings)?);
        let tokens =
            tokens.with_context(|| format!("cannot get a token for the logs in {root}"))?;
        Ok(JobTokens::of(&tokens, false))
    }

    fn of(credentials: &Credentials, are_shared: bool) -> Self {
        let has_tokens = !credentials.tokens.is_empty();
        JobTokens { file: has_tokens.then(|| credentials.to_bytes()), are_shared }
    }
}

/// The first ResourceManager's principal, as in `YarnClientUtils.getRmPrincipal`. The NameNode
/// keeps only its short name, so any member of an HA group can renew the token.
fn renewer(kerberos: &KerberosCredentials, settings: &ClientSettings) -> anyhow::Result<String> {
    let principal = kerberos.settings.resource_manager.principal.as_ref();
    let principal = principal.context("set yarn.resourcemanager.principal, to renew the tokens")?;
    let first = settings.resource_managers.first().context("there is no ResourceManager")?;
    let host = match first.client.host.as_str() {
        "0.0.0.0" => machine_name(),
        host => host.to_owned(),
    };
    Ok(principal.on_host(&host).to_string())
}
