//! The calls of ApplicationMasters (AMs), whose attempts the RPC server knows from their tokens.

use std::sync::Arc;

use spinnery_records::AttemptId;

use super::{Result, check_length};
use crate::core::{
    AllocateCall, Allocation, AmAddress, AmCaller, AmFinalStatus, Input, RegisterAmResponse,
};
use crate::driver::CoreHandle;

/// Hadoop's `ApplicationMasterService`.
pub struct AmService {
    core: Arc<CoreHandle>,
}

impl AmService {
    pub fn new(core: Arc<CoreHandle>) -> Self {
        AmService { core }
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
}

fn check_tracking_url(url: Option<&str>) -> Result<()> {
    check_length("tracking URL", url.unwrap_or_default())
}
