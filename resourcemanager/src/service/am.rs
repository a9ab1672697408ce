//! The calls of ApplicationMasters (AMs), whose attempts the RPC server knows from their tokens.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use spinnery_records::{AttemptId, NodeId};

use super::{Result, ServiceError, check_length};
use crate::core::{
    AllocateCall, Allocation, AmAddress, AmCaller, AmFinalStatus, Input, OfferedNode,
    RegisterAmResponse, RemoteGrantRules,
};
use crate::driver::CoreHandle;

/// Hadoop's `ApplicationMasterService`.
pub struct AmService {
    core: Arc<CoreHandle>,
    /// How many nodes a distributed scheduler is offered. `None` if distributed scheduling is off.
    offer_limit: Option<usize>,
    /// The node after which the next offer starts.
    offer_cursor: Mutex<Option<NodeId>>,
}

impl AmService {
    pub fn new(core: Arc<CoreHandle>, offer_limit: Option<usize>) -> Self {
        AmService { core, offer_limit, offer_cursor: Mutex::default() }
    }

    /// Whether the attempt has begun and not ended, so that its token may open a connection.
    pub fn is_live(&self, attempt: AttemptId) -> bool {
        self.core.is_live(attempt)
    }

    pub async fn register(
        &self,
        caller: AmCaller,
        address: AmAddress,
    ) -> Result<RegisterAmResponse> {
        check_length("ApplicationMaster's host", &address.host)?;
        check_tracking_url(address.tracking_url.as_deref())?;
        Ok(self.core.call(|reply| Input::RegisterAm(caller, address, reply)).await?)
    }

    pub async fn allocate(
        &self,
        caller: AmCaller,
        request: Box<AllocateCall>,
    ) -> Result<Arc<Allocation>> {
        check_tracking_url(request.tracking_url.as_deref())?;
        Ok(self.core.run_inline(|reply| Input::Allocate(caller, request, reply)).await?)
    }

    pub async fn finish(&self, attempt: AttemptId, status: AmFinalStatus) -> Result<()> {
        check_tracking_url(status.tracking_url.as_deref())?;
        Ok(self.core.call(|reply| Input::FinishAm(attempt, status, reply)).await?)
    }

    /// Fails unless distributed scheduling is on.
    pub fn check_distributed_scheduling(&self) -> Result<()> {
        let refusal = "Distributed scheduling is off on the ResourceManager. Set \
                       yarn.nodemanager.distributed-scheduling.enabled there too.";
        match self.offer_limit {
            Some(_) => Ok(()),
            None => Err(ServiceError::Invalid(refusal.into())),
        }
    }

    pub async fn remote_grant_rules(&self, attempt: AttemptId) -> Result<RemoteGrantRules> {
        Ok(self.core.read(move |core| Ok(core.remote_grant_rules(attempt))).await?)
    }

    /// The nodes on which a distributed scheduler may grant containers until its next call.
    pub async fn offered_nodes(&self) -> Result<Vec<OfferedNode>> {
        let limit = self.offer_limit.unwrap_or(0);
        let after = self.offer_cursor().clone();
        let page = self.core.read(move |core| Ok(core.offered_nodes(after, limit))).await?;
        *self.offer_cursor() = page.continues_after;
        Ok(page.items)
    }

    fn offer_cursor(&self) -> MutexGuard<'_, Option<NodeId>> {
        self.offer_cursor.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn check_tracking_url(url: Option<&str>) -> Result<()> {
    check_length("tracking URL", url.unwrap_or_default())
}
