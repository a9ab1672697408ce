//! A minimal unmanaged ApplicationMaster, which the measurements drive call by call.

use anyhow::Result;
use spinnery_protocol::rpc::{CallError, Client, Login};
use spinnery_protocol::{ExceptionClass, Typed, enumeration, wire};
use spinnery_records::{
    ApplicationId, Ask, ContainerId, FinalStatus, RequestKey, ResourceTypes, Resources,
};

use super::clients;
use crate::daemons::Site;

/// A registered ApplicationMaster, with the `allocate` request that it will send next.
pub struct ApplicationMaster {
    pub id: ApplicationId,
    pub login: Login,
    scheduler: Client,
    next: wire::AllocateRequest,
}

impl ApplicationMaster {
    /// Submits an application as the user of `client`, and registers.
    pub async fn start(site: &Site, client: &mut Client, queue: &str) -> Result<Self> {
        let id = clients::submit(client, queue, None).await?;
        let report =
            clients::await_report(client, id, |_, report| report.am_rm_token.is_some()).await?;
        let login = site.token_login(report.am_rm_token.unwrap_or_default());
        let scheduler = site.scheduler(login.clone());
        let mut am = ApplicationMaster { id, login, scheduler, next: wire::AllocateRequest::new() };
        am.register().await?;
        Ok(am)
    }

    async fn register(&mut self) -> Result<(), CallError> {
        let address = wire::RegisterApplicationMasterRequest {
            host: Some("127.0.0.1".into()),
            ..Default::default()
        };
        self.scheduler.call(&address).await?;
        self.next.response_id = None;
        Ok(())
    }

    /// Registers again if `error` says that another ResourceManager has taken over, and returns
    /// whether it did.
    pub async fn reregister_after(&mut self, error: &CallError) -> bool {
        let is_unknown = matches!(error, CallError::Refused(exception)
            if exception.class == ExceptionClass::AM_NOT_REGISTERED);
        is_unknown && self.register().await.is_ok()
    }

    /// Sets the next call's request to `count` containers of one size, on any node.
    pub fn set_request(&mut self, size: Resources, count: u32) {
        let ask = Ask::anywhere(RequestKey::default(), size, count);
        self.ask(vec![wire::ResourceRequest::encode(&ask, &ResourceTypes::default())]);
    }

    /// Sets the asks of the next call.
    pub fn ask(&mut self, asks: Vec<wire::ResourceRequest>) {
        self.next.ask = asks;
    }

    pub fn blacklist(&mut self, hosts: impl Iterator<Item = String>) {
        self.next.blacklist_request.mut_or_insert_default().blacklist_additions = hosts.collect();
    }

    pub fn release(&mut self, id: ContainerId) {
        self.next.release.push(id.into());
    }

    pub async fn allocate(&mut self) -> Result<wire::AllocateResponse, CallError> {
        let reply = self.scheduler.call(&self.next).await?;
        self.next = wire::AllocateRequest { response_id: reply.response_id, ..Default::default() };
        Ok(reply)
    }

    pub async fn finish(mut self) -> Result<()> {
        let final_status = enumeration(FinalStatus::Succeeded);
        let request = wire::FinishApplicationMasterRequest {
            final_application_status: final_status,
            ..Default::default()
        };
        self.scheduler.call(&request).await?;
        Ok(())
    }
}
