//! The operations on the ResourceManager's delegation tokens.

use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

use spinnery_protocol::security::{Password, RmDelegationToken};
use spinnery_protocol::wire;
use spinnery_records::Timestamp;
use tokio::sync::Mutex;
use tracing::warn;

use super::{AccessControl, Authenticator, Caller, Operation, Result};
use crate::core::Refusal;
use crate::delegation::{IssuedToken, Requester, TokenRequest, TokenTable};
use crate::store::StoreHandle;
use crate::time;

/// How often expired tokens are removed, and a write that has failed is tried again.
const MAINTENANCE_INTERVAL: Duration = Duration::from_secs(10);

/// The part of Hadoop's `ClientRMService` that issues, renews and cancels delegation tokens.
///
/// Each change is in force at once, and its reply waits until it is durable. A token passes through
/// here in its wire form, because its password signs those very bytes.
pub struct TokenService {
    table: RwLock<TokenTable>,
    store: Option<Arc<StoreHandle>>,
    /// Held during a write. The changes that are made meanwhile share the next one.
    writing: Mutex<()>,
    authenticator: Arc<Authenticator>,
    access: AccessControl,
}

impl TokenService {
    pub fn new(
        table: TokenTable,
        store: Option<Arc<StoreHandle>>,
        authenticator: Arc<Authenticator>,
        access: AccessControl,
    ) -> Self {
        TokenService {
            table: RwLock::new(table),
            store,
            writing: Mutex::new(()),
            authenticator,
            access,
        }
    }

    /// Issues a token to the caller. `renewer` is a principal, a short name, or empty for nobody.
    pub async fn get(&self, caller: &Caller, renewer: &str) -> Result<IssuedToken> {
        let detail = format!("for renewer {renewer}");
        let event = self.access.begin(caller, Operation::GetToken, "", &detail)?;
        let result = self.issue(caller, renewer).await;
        match &result {
            Ok(issued) => event.about(subject_of(&issued.token), &detail).finish(result),
            Err(_) => event.finish(result),
        }
    }

    async fn issue(&self, caller: &Caller, renewer: &str) -> Result<IssuedToken> {
        let request = TokenRequest {
            owner: caller.full_name().to_owned(),
            renewer: match renewer {
                "" => String::new(),
                name => self.authenticator.short_name_of_text(name)?,
            },
            real_user: (caller.real_user().and(caller.principal()))
                .map_or_else(String::new, ToString::to_string),
        };
        let issued = self.table_mut().issue(request, time::now())?;
        if let Err(error) = self.save().await {
            // Nobody gets this token, so it must not count against the limit.
            self.table_mut().cancel(&issued.token, Requester::Daemon)?;
            return Err(error);
        }
        Ok(issued)
    }

    /// Returns the token's new expiry.
    pub async fn renew(&self, caller: &Caller, token: &wire::Token) -> Result<Timestamp> {
        // As in `ClientRMService.getRenewerForToken`, the daemon's own principal renews any token.
        let is_daemon = self.authenticator.is_daemon(caller);
        let requester = if is_daemon { Requester::Daemon } else { requester(caller) };
        let work = self.renew_as(requester, token);
        self.access.run(caller, Operation::RenewToken, subject_of(token), "", work).await
    }

    pub async fn cancel(&self, caller: &Caller, token: &wire::Token) -> Result<()> {
        let work = self.cancel_as(requester(caller), token);
        self.access.run(caller, Operation::CancelToken, subject_of(token), "", work).await
    }

    pub(super) async fn renew_as(
        &self,
        requester: Requester<'_>,
        token: &wire::Token,
    ) -> Result<Timestamp> {
        let expires_at = self.table_mut().renew(token, requester, time::now())?;
        self.save().await?;
        Ok(expires_at)
    }

    pub(super) async fn cancel_as(
        &self,
        requester: Requester<'_>,
        token: &wire::Token,
    ) -> Result<()> {
        let outcome = self.table_mut().cancel(token, requester);
        // If an earlier try has cancelled it, that too must be durable before the caller is told.
        self.save().await?;
        Ok(outcome?)
    }

    /// Whether a job's token is one that this ResourceManager has issued, and can renew.
    pub(super) fn is_renewable_here(&self, token: &wire::Token) -> bool {
        self.table().is_renewable_here(token)
    }

    /// Reads a valid token's identifier for SASL, and returns the password that its holder must
    /// know.
    pub fn password_of(&self, identifier: &[u8]) -> Result<(RmDelegationToken, Password)> {
        Ok(self.table().password_of(identifier, time::now())?)
    }

    /// Checks a whole token: its password, and that it is neither cancelled nor expired.
    pub fn verify(&self, token: &wire::Token) -> Result<RmDelegationToken> {
        Ok(self.table().verify(token, time::now())?)
    }

    /// Refuses a caller whose token has been cancelled or has expired since it connected.
    pub fn check_still_valid(&self, caller: &Caller) -> Result<()> {
        let Some(token) = caller.token() else { return Ok(()) };
        Ok(self.table().check_valid(token, time::now())?)
    }

    /// Removes expired tokens, and never returns.
    pub async fn remove_expired_periodically(&self) {
        loop {
            tokio::time::sleep(MAINTENANCE_INTERVAL).await;
            self.table_mut().remove_expired(time::now());
            if let Err(error) = self.save().await {
                warn!(%error, "changes to delegation tokens are not stored yet");
            }
        }
    }

    /// Returns when every change so far is durable.
    async fn save(&self) -> Result<()> {
        let _writing = self.writing.lock().await;
        let Some(changes) = self.table().unsaved() else { return Ok(()) };
        let version = changes.version;
        if let Some(store) = &self.store {
            let written = store.save_delegation(changes).await;
            written.map_err(|cause| Refusal::Unsaved(cause.to_string().into()))?;
        }
        self.table_mut().mark_saved(version);
        Ok(())
    }

    fn table(&self) -> RwLockReadGuard<'_, TokenTable> {
        self.table.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn table_mut(&self) -> RwLockWriteGuard<'_, TokenTable> {
        self.table.write().unwrap_or_else(PoisonError::into_inner)
    }
}

fn requester(caller: &Caller) -> Requester<'_> {
    Requester::User { short_name: caller.user(), full_name: caller.full_name() }
}

/// Names a token in the audit log, without its password.
fn subject_of(token: &wire::Token) -> String {
    match RmDelegationToken::parse(token.identifier()) {
        Ok((token, _)) => format!("token {} of {}", token.sequence_number, token.owner),
        Err(_) => String::new(),
    }
}
