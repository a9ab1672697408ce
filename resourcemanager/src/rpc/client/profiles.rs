//! Resource profiles, of which there are none.
//!
//! DistributedShell asks for them before it submits, and goes on only after the refusal of a
//! cluster that has them switched off.

use std::sync::Arc;

use spinnery_protocol::{Exception, ExceptionClass, wire};

use super::{ClientPort, RpcResult};
use crate::service::Caller;

impl ClientPort {
    pub(super) async fn profiles(
        self: Arc<Self>,
        _: Caller,
        _: wire::GetAllResourceProfilesRequest,
    ) -> RpcResult<wire::Empty> {
        Err(not_enabled())
    }

    pub(super) async fn profile(
        self: Arc<Self>,
        _: Caller,
        _: wire::GetResourceProfileRequest,
    ) -> RpcResult<wire::Empty> {
        Err(not_enabled())
    }
}

fn not_enabled() -> Exception {
    ExceptionClass::named("org.apache.hadoop.yarn.exceptions.YARNFeatureNotEnabledException")
        .with("Resource profile is not enabled: Spinnery has none, so ask for amounts instead")
}
