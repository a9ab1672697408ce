//! Makes the schedule's calls to NameNodes, to the KMS and to the ResourceManager itself. Each one
//! blocks, and ends in bounded time.

use std::sync::Arc;

use spinnery_conf::file_systems::RenewalSettings;
use spinnery_filesystems::{Caller, FileSystemClient};
use spinnery_protocol::security::Credentials;
use spinnery_records::Timestamp;
use spinnery_security::kerberos::Initiator;
use tracing::{info, warn};

use super::host::{RenewalError, RenewalHost};
use super::steps::{Call, FetchedTokens, Input};
use super::token::{Issuer, JobSettings, ManagedToken};

/// The clients of the servers that issue tokens, with the ResourceManager's Kerberos login.
pub struct IssuerClients {
    settings: RenewalSettings,
    initiator: Arc<Initiator>,
    host: Arc<dyn RenewalHost>,
}

impl IssuerClients {
    pub fn new(
        settings: &RenewalSettings,
        initiator: Arc<Initiator>,
        host: Arc<dyn RenewalHost>,
    ) -> Self {
        IssuerClients { settings: settings.clone(), initiator, host }
    }

    /// Makes a call, and logs and returns its outcome.
    pub fn call(&self, call: Call) -> Input {
        match call {
            Call::Renew(token, settings) => {
                let outcome = self.renew(&token, &settings);
                match &outcome {
                    Ok(expiry) => info!(expires_at = expiry.as_i64(), "renewed the token {token}"),
                    Err(error) => warn!("cannot renew the token {token}: {}", error.message),
                }
                Input::Renewed(token, outcome)
            }
            Call::Cancel(token, settings) => {
                let outcome = self.cancel(&token, &settings);
                match &outcome {
                    Ok(()) => info!("cancelled the token {token}"),
                    Err(error) => warn!("cannot cancel the token {token}: {}", error.message),
                }
                Input::Cancelled(token, outcome)
            }
            Call::Fetch(fetch) => {
                let application = fetch.application;
                let outcome = self.fetch(&fetch.user);
                match &outcome {
                    Ok(fetched) => {
                        for token in &fetched.tokens {
                            info!(%application, "fetched the token {token}");
                        }
                    }
                    Err(error) => warn!(%application, user = %fetch.user, "{}", error.message),
                }
                Input::Fetched(fetch, outcome)
            }
        }
    }

    fn renew(&self, token: &ManagedToken, job: &JobSettings) -> Result<Timestamp, RenewalError> {
        let expiry = match token.issuer {
            Issuer::ResourceManager => self.host.renew_own_token(&token.to_wire())?,
            Issuer::Hdfs | Issuer::Kms => self.files(job, None).renew_token(&token.to_wire())?,
        };
        Ok(Timestamp::from_i64(expiry))
    }

    fn cancel(&self, token: &ManagedToken, job: &JobSettings) -> Result<(), RenewalError> {
        match token.issuer {
            Issuer::ResourceManager => self.host.cancel_own_token(&token.to_wire()),
            Issuer::Hdfs | Issuer::Kms => {
                Ok(self.files(job, None).cancel_token(&token.to_wire())?)
            }
        }
    }

    /// Fetches the tokens of the site's file systems as a proxy of `user`.
    fn fetch(&self, user: &str) -> Result<FetchedTokens, RenewalError> {
        let files = self.files(&JobSettings::default(), Some(user));
        let renewer = self.initiator.principal().to_string();
        let mut credentials = Credentials::default();
        for url in self.settings.system_credentials.iter().flat_map(|system| &system.urls) {
            files.add_delegation_tokens(url, &renewer, &mut credentials)?;
        }
        let mut tokens = Vec::new();
        for token in credentials.tokens.values() {
            let damaged = |message| RenewalError { message, is_permanent: true };
            tokens.extend(ManagedToken::of(token).map_err(damaged)?);
        }
        Ok(FetchedTokens { tokens, file: credentials.to_bytes().into() })
    }

    fn files(&self, job: &JobSettings, proxied_user: Option<&str>) -> FileSystemClient {
        let mut settings = self.settings.file_systems.clone();
        settings.hdfs.add_name_services(job);
        let caller = Caller::Kerberos {
            initiator: Arc::clone(&self.initiator),
            proxied_user: proxied_user.map(str::to_owned),
        };
        FileSystemClient::for_caller(&settings, caller)
    }
}
