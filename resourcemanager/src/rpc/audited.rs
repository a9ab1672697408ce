//! The calls that change something, each with its line in the audit log.

use std::sync::Arc;

use spinnery_protocol::Call;

use super::admin::AdminPort;
use super::{AdminGate, Answer, ClientPort};
use crate::audit::Deed;
use crate::core::Caller;
use crate::driver::CoreHandle;

pub trait Port {
    /// Of the port that takes submissions.
    fn core(&self) -> Option<&CoreHandle> {
        None
    }
}

impl Port for AdminGate {}

impl Port for AdminPort {}

impl Port for ClientPort {
    fn core(&self) -> Option<&CoreHandle> {
        Some(&self.0.core)
    }
}

pub async fn call<P: Port, C: Call, F: Future<Output = Answer<C::Reply>>>(
    handler: fn(Arc<P>, Caller, C) -> F,
    port: Arc<P>,
    caller: Caller,
    request: C,
) -> Answer<C::Reply> {
    let deed = Deed::new(Arc::clone(&caller.user), caller.address, "rpc", C::METHOD);
    deed.record(port.core(), handler(Arc::clone(&port), caller, request)).await
}

/// Makes a handler into one whose calls are audited.
macro_rules! audited {
    ($handler:path) => {
        |port, caller, request| $crate::rpc::audited::call($handler, port, caller, request)
    };
}
pub(super) use audited;
