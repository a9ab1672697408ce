//! The parts of a term that issue and renew tokens and certificates.

use std::sync::Arc;

use spinnery_conf::ResourceManagerSettings;
use spinnery_tls::CertificateAuthority;

use super::{Daemon, StartError, secrets};
use crate::delegation::TokenTable;
use crate::driver::CoreHandle;
use crate::keys::Keys;
use crate::renewal::TokenRenewer;
use crate::service::{AccessControl, TokenService, start_renewer};
use crate::store::{SavedSecurity, StoreHandle};
use crate::tokens::TokenSigner;

/// The issuers of tokens and certificates during one term.
pub struct TermSecurity {
    pub signer: Arc<TokenSigner>,
    pub delegation: Arc<TokenService>,
    /// Absent under simple authentication.
    pub renewer: Option<Arc<TokenRenewer>>,
    /// Absent unless `yarn.resourcemanager.application-https.policy` asks for certificates.
    pub certificate_authority: Option<Arc<CertificateAuthority>>,
}

/// What a [`TermSecurity`] starts from.
pub struct Sources<'a> {
    pub core: &'a Arc<CoreHandle>,
    pub store: Option<&'a Arc<StoreHandle>>,
    pub cluster_id: i64,
    pub keys: Keys,
    pub saved: SavedSecurity,
}

impl TermSecurity {
    pub async fn start(
        daemon: &Daemon,
        settings: &ResourceManagerSettings,
        Sources { core, store, cluster_id, keys, saved }: Sources<'_>,
    ) -> Result<Self, StartError> {
        let unsaved = |cause: std::io::Error| daemon.store_error(cause.into());
        let handle = store.map(Arc::as_ref);
        let mut client_secret = None;
        if daemon.login.is_some() {
            let secret = secrets::client_token_secret(saved.client_token_secret, handle).await;
            client_secret = Some(secret.map_err(unsaved)?);
        }
        let mut certificate_authority = None;
        if settings.web_proxy.am_https_policy.issues_certificates() {
            let authority =
                secrets::certificate_authority(saved.certificate_authority, handle).await;
            certificate_authority = Some(authority.map_err(unsaved)?);
        }
        let types = settings.resource_types.clone();
        let signer =
            TokenSigner::new(keys, client_secret, types, cluster_id, settings.launch_expiry);

        let delegation = Arc::new(TokenService::new(
            TokenTable::new(settings.delegation_tokens, saved.delegation),
            store.cloned(),
            Arc::clone(&daemon.authenticator),
            AccessControl::new(Arc::clone(&daemon.configuration)),
        ));
        let mut renewer = None;
        if let Some((login, renewal)) = daemon.login.as_ref().zip(settings.renewal.as_ref()) {
            let initiator = Arc::clone(&login.initiator);
            let started =
                start_renewer(renewal, initiator, Arc::clone(core), Arc::clone(&delegation));
            renewer = Some(Arc::new(started.map_err(StartError::Thread)?));
        }
        Ok(TermSecurity { signer: Arc::new(signer), delegation, renewer, certificate_authority })
    }
}
