//! An unmanaged application master.

use anyhow::Result;
use spinnery_protocol::rpc::{Client, Login};
use spinnery_protocol::{Typed, enumeration, wire};
use spinnery_records::{Ask, ContainerId, FinalStatus, RequestKey, ResourceTypes, Resources};

use super::clients;
use crate::daemons::Site;

pub struct Master {
    pub login: Login,
    scheduler: Client,
    next: wire::AllocateRequest,
}

impl Master {
    pub async fn start(site: &Site, client: &mut Client, leaf: usize) -> Result<Self> {
        let id = clients::submit(client, leaf, None).await?;
        let report = clients::await_report(client, id, |_, it| it.master_token.is_some()).await?;
        let login = Login::Token(report.master_token.unwrap_or_default());
        let mut scheduler = site.scheduler(login.clone());
        let address =
            wire::RegisterMasterRequest { host: Some("127.0.0.1".into()), ..Default::default() };
        scheduler.call(&address).await?;
        Ok(Master { login, scheduler, next: wire::AllocateRequest::new() })
    }

    /// With the next call, replaces what it wants.
    pub fn want(&mut self, size: Resources, count: u32) {
        let ask = Ask::anywhere(RequestKey::default(), size, count);
        self.next.asks = vec![wire::Ask::encode(&ask, &ResourceTypes::default())];
    }

    pub fn release(&mut self, id: ContainerId) {
        self.next.releases.push(id.into());
    }

    pub async fn allocate(&mut self) -> Result<wire::AllocateReply> {
        let reply = self.scheduler.call(&self.next).await?;
        self.next.asks.clear();
        self.next.releases.clear();
        self.next.response_id = reply.response_id;
        Ok(reply)
    }

    pub async fn finish(mut self) -> Result<()> {
        let final_status = enumeration(FinalStatus::Succeeded);
        let request = wire::FinishMasterRequest { final_status, ..Default::default() };
        self.scheduler.call(&request).await?;
        Ok(())
    }
}
