//! A node and an ApplicationMaster that exist only in the protocols, since a real node needs
//! cgroups to reclaim anything. Nothing calls either of them.

use spinnery_protocol::rpc::Login;
use spinnery_protocol::{Call, Typed, field, wire};
use spinnery_records::{Ask, NodeId, RequestKey, ResourceTypes, Resources};
use spinnery_testbed::wait_until;

use crate::cluster::{Cluster, call, call_with};

fn encode(amounts: Resources) -> wire::Resource {
    wire::Resource::encode(&amounts, &ResourceTypes::default())
}

/// A node that knows tiers, and reports the slack and the use that a test gives it.
pub struct MockNode<'a> {
    cluster: &'a Cluster,
    pub id: NodeId,
    response_id: i32,
}

impl<'a> MockNode<'a> {
    pub fn register(cluster: &'a Cluster, capacity: Resources) -> Self {
        let id = NodeId::new("127.0.0.1", 1);
        let request = wire::RegisterNodeManagerRequest {
            node_id: field(&id),
            http_port: Some(1),
            resource: field(encode(capacity)),
            knows_tiers: Some(true),
            ..Default::default()
        };
        call(&cluster.addresses.tracker, "yarn", &request).unwrap();
        MockNode { cluster, id, response_id: 0 }
    }

    /// Sends a heartbeat. `lower_tier_mb` is the lower tier's part of `used_mb`.
    pub fn report(&mut self, slack: Resources, used_mb: i32, lower_tier_mb: i32) {
        let utilization = |megabytes| {
            field(wire::ResourceUtilization { pmem: Some(megabytes), ..Default::default() })
        };
        let health = wire::NodeHealthStatus { is_node_healthy: Some(true), ..Default::default() };
        let status = wire::NodeStatus {
            node_id: field(&self.id),
            response_id: Some(self.response_id),
            node_health_status: field(health),
            slack: field(encode(slack)),
            containers_utilization: utilization(used_mb),
            lower_tier_utilization: utilization(lower_tier_mb),
            ..Default::default()
        };
        let request =
            wire::NodeHeartbeatRequest { node_status: field(status), ..Default::default() };
        let response = call(&self.cluster.addresses.tracker, "yarn", &request).unwrap();
        self.response_id = response.response_id();
    }
}

/// An unmanaged ApplicationMaster, which never starts what it is granted.
pub struct MockAm<'a> {
    cluster: &'a Cluster,
    token: wire::Token,
}

impl<'a> MockAm<'a> {
    pub fn register(cluster: &'a Cluster, queue: &str) -> Self {
        let client = &cluster.addresses.client;
        let id =
            call(client, "alice", &wire::GetNewApplicationRequest::new()).unwrap().application_id;
        let submission = wire::ApplicationSubmissionContext {
            application_id: id.clone(),
            queue: Some(queue.into()),
            unmanaged_am: Some(true),
            am_container_spec: field(wire::ContainerLaunchContext::new()),
            ..Default::default()
        };
        let request = wire::SubmitApplicationRequest {
            application_submission_context: field(submission),
            ..Default::default()
        };
        call(client, "alice", &request).unwrap();
        let request =
            wire::GetApplicationReportRequest { application_id: id, ..Default::default() };
        let mut token = None;
        wait_until("the application has a token", || {
            let report = call(client, "alice", &request).unwrap().application_report;
            token = report.am_rm_token.clone().into_option();
            token.is_some()
        });
        let am = MockAm { cluster, token: token.unwrap() };
        am.call(&wire::RegisterApplicationMasterRequest::new());
        am
    }

    pub fn ask(self, size: Resources, count: u32) {
        let ask = Ask::anywhere(RequestKey::default(), size, count);
        let asks = vec![wire::ResourceRequest::encode(&ask, &ResourceTypes::default())];
        self.call(&wire::AllocateRequest { ask: asks, ..Default::default() });
    }

    fn call<C: Call>(&self, request: &C) {
        let login = Login::Token(self.token.clone(), Default::default());
        call_with(&self.cluster.addresses.scheduler, login, request).unwrap();
    }
}
