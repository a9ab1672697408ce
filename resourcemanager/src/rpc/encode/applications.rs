//! Encodes Hadoop's reports on applications, attempts and containers.

use spinnery_protocol::wire::application_report::{AppTimeoutsMap, ApplicationTimeout};
use spinnery_protocol::{enumeration, field, wire};
use spinnery_records::{ContainerClass, ContainerState, ContainerUsage, Resources, Timestamp};

use super::Encoder;
use super::{int, long};
use crate::core::{ApplicationDetails, ApplicationReport, Attempt, PlacedContainer};
use crate::lower_tier::LowerTierSummary;
use crate::service::{
    Caller, NOT_AVAILABLE, callable_am_of, remaining_lifetime_seconds, unmanaged_am_of,
};
use crate::time;

/// Hadoop has 0 for a time that has not come.
fn millis(time: Option<Timestamp>) -> Option<i64> {
    Some(time.unwrap_or_default().as_i64())
}

impl Encoder {
    pub fn application_report(
        &self,
        caller: &Caller,
        report: ApplicationReport,
    ) -> wire::ApplicationReport {
        let context = &report.context;
        let attempt = report.details.as_ref().and_then(|details| details.attempt.as_ref());
        let am = attempt.map(|attempt| self.attempt_report(attempt)).unwrap_or_default();
        let or_not_available = |text: Option<String>| text.or_else(|| Some(NOT_AVAILABLE.into()));
        let am_partition = match &*context.am_partition {
            _ if context.is_unmanaged => None,
            label => Some(partition_name(label)),
        };
        wire::ApplicationReport {
            application_id: field(context.id),
            user: Some(context.user.to_string()),
            queue: Some(report.queue.to_string()),
            name: Some(context.name.clone()),
            host: or_not_available(am.host),
            rpc_port: am.rpc_port.or(Some(-1)),
            yarn_application_state: enumeration(report.state),
            tracking_url: or_not_available(am.tracking_url),
            diagnostics: or_not_available(
                report.details.as_ref().map(|details| details.diagnostics.to_string()),
            ),
            start_time: millis(Some(context.submitted_at)),
            finish_time: millis(report.finished_at),
            final_application_status: enumeration(report.final_status),
            app_resource_usage: field(
                report.details.as_ref().map_or_else(hidden_usage, |details| self.usage(details)),
            ),
            original_tracking_url: or_not_available(am.original_tracking_url),
            current_application_attempt_id: field(
                attempt.map_or(context.id.attempt(u32::MAX), |attempt| attempt.id),
            ),
            progress: Some(attempt.map_or(0.0, |attempt| attempt.progress)),
            application_type: Some(context.kind.clone()),
            am_rm_token: unmanaged_am_of(caller, &report).map(|id| self.tokens.am_token(id)).into(),
            client_to_am_token: callable_am_of(&report)
                .and_then(|id| self.tokens.client_token(id, caller.full_name()))
                .into(),
            application_tags: context.tags.clone(),
            log_aggregation_status: attempt
                .and(report.details.as_ref())
                .and_then(|details| enumeration(details.log_status)),
            unmanaged_application: Some(context.is_unmanaged),
            priority: field(report.priority),
            app_node_label_expression: Some(
                context.partition.as_deref().map_or("<Not set>".into(), partition_name),
            ),
            am_node_label_expression: am_partition,
            app_timeouts: vec![self.lifetime(&report)],
            launch_time: millis(report.launched_at),
            submit_time: millis(Some(context.submitted_at)),
            ..Default::default()
        }
    }

    fn usage(&self, details: &ApplicationDetails) -> wire::ApplicationResourceUsageReport {
        let totals = |seconds: Resources| {
            let total = |(index, (name, _)): (usize, (&str, &str))| {
                wire::application_resource_usage_report::StringLongMap {
                    key: Some(name.to_owned()),
                    value: long(seconds[index]),
                    ..Default::default()
                }
            };
            self.types.iter().enumerate().map(total).collect()
        };
        let present = details.usage.as_ref().map_or_else(hidden_usage, |usage| {
            wire::ApplicationResourceUsageReport {
                num_used_containers: int(usage.containers),
                num_reserved_containers: int(usage.reserved_containers),
                used_resources: self.amounts(usage.used),
                reserved_resources: self.amounts(usage.reserved),
                needed_resources: self.amounts(usage.used + usage.reserved),
                queue_usage_percentage: Some(usage.queue_fraction * 100.0),
                cluster_usage_percentage: Some(usage.cluster_fraction * 100.0),
                ..Default::default()
            }
        });
        wire::ApplicationResourceUsageReport {
            memory_seconds: long(details.resource_seconds.memory_mb()),
            vcore_seconds: long(details.resource_seconds.vcores()),
            preempted_memory_seconds: long(details.preempted_seconds.memory_mb()),
            preempted_vcore_seconds: long(details.preempted_seconds.vcores()),
            application_resource_usage_map: totals(details.resource_seconds),
            application_preempted_resource_usage_map: totals(details.preempted_seconds),
            lower_tier: self.lower_tier(LowerTierSummary::of_application(details)),
            ..present
        }
    }

    fn lifetime(&self, report: &ApplicationReport) -> AppTimeoutsMap {
        let remaining_seconds = Some(remaining_lifetime_seconds(report));
        let kind = enumeration(wire::ApplicationTimeoutType::LIFETIME);
        let expires_at = Some(report.deadline.map_or("UNLIMITED".into(), time::format_iso));
        let timeout = field(ApplicationTimeout {
            application_timeout_type: kind,
            expire_time: expires_at,
            remaining_time: remaining_seconds,
            ..Default::default()
        });
        AppTimeoutsMap {
            application_timeout_type: kind,
            application_timeout: timeout,
            ..Default::default()
        }
    }

    pub fn attempt_report(&self, attempt: &Attempt) -> wire::ApplicationAttemptReport {
        let address = attempt.address.as_deref();
        wire::ApplicationAttemptReport {
            application_attempt_id: field(attempt.id),
            host: Some(address.map_or(NOT_AVAILABLE, |address| &address.host).to_owned()),
            rpc_port: Some(address.map_or(-1, |address| address.port)),
            tracking_url: Some(self.urls.tracking_url(attempt)),
            diagnostics: Some(attempt.diagnostics.to_string()),
            yarn_application_attempt_state: enumeration(attempt.state()),
            am_container_id: attempt.am_container.map(Into::into).into(),
            original_tracking_url: Some(self.urls.original_tracking_url(attempt)),
            start_time: millis(Some(attempt.started_at)),
            finish_time: millis(attempt.finished_at),
            ..Default::default()
        }
    }

    pub fn container_report(
        &self,
        placed: &PlacedContainer,
        usage: Option<ContainerUsage>,
    ) -> wire::ContainerReport {
        let grant = &placed.grant;
        let node = placed.node_web_address();
        wire::ContainerReport {
            container_id: field(grant.id),
            resource: self.amounts(grant.resources),
            node_id: field(&grant.node),
            priority: field(grant.request.priority),
            creation_time: millis(Some(grant.granted_at)),
            finish_time: millis(None),
            log_url: Some(self.urls.log_url(&node, grant.id, &grant.user)),
            container_exit_status: Some(0),
            container_state: enumeration(ContainerState::Running),
            node_http_address: Some(self.urls.node_url(&node)),
            execution_type: enumeration(grant.class.asked_as()),
            is_best_effort: (grant.class == ContainerClass::BestEffort).then_some(true),
            usage: usage.map(Into::into).into(),
            ..Default::default()
        }
    }
}

fn partition_name(label: &str) -> String {
    if label.is_empty() { "<DEFAULT_PARTITION>" } else { label }.to_owned()
}

/// What Hadoop shows where there is no usage to see: -1 throughout.
fn hidden_usage() -> wire::ApplicationResourceUsageReport {
    let unknown = protobuf::MessageField::some(wire::Resource {
        memory: Some(-1),
        virtual_cores: Some(-1),
        ..Default::default()
    });
    wire::ApplicationResourceUsageReport {
        num_used_containers: Some(-1),
        num_reserved_containers: Some(-1),
        used_resources: unknown.clone(),
        reserved_resources: unknown.clone(),
        needed_resources: unknown,
        ..Default::default()
    }
}
