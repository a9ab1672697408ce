use spinnery_protocol::wire::application_report::{Timeout, TimeoutEntry};
use spinnery_protocol::{enumeration, field, wire};
use spinnery_records::{AttemptState, ContainerState, Resources, Timestamp};

use super::{int, long, time};
use crate::Cluster;
use crate::core::{ApplicationDetails, ApplicationReport, Attempt, Caller, Placed};

const NOT_AVAILABLE: &str = "N/A";

/// Hadoop has 0 for a time that has not come.
fn millis(time: Option<Timestamp>) -> Option<i64> {
    Some(time.unwrap_or_default().as_i64())
}

impl Cluster {
    pub fn application_report(
        &self,
        caller: &Caller,
        report: ApplicationReport,
    ) -> wire::ApplicationReport {
        let facts = &report.facts;
        let attempt = report.details.as_ref().and_then(|details| details.attempt.as_ref());
        let master = attempt.map(|attempt| self.attempt_report(attempt)).unwrap_or_default();
        let or_not_available = |text: Option<String>| text.or_else(|| Some(NOT_AVAILABLE.into()));
        // Whoever holds this token is the master, so only the submitter gets it.
        let awaited = attempt.filter(|attempt| {
            facts.is_unmanaged
                && attempt.state == AttemptState::Launched
                && caller.user == facts.user
        });
        let master_partition = match &*facts.master_partition {
            _ if facts.is_unmanaged => None,
            label => Some(partition_name(label)),
        };
        wire::ApplicationReport {
            id: field(facts.id),
            user: Some(facts.user.to_string()),
            queue: Some(report.queue.to_string()),
            name: Some(facts.name.clone()),
            master_host: or_not_available(master.master_host),
            master_port: master.master_port.or(Some(-1)),
            state: enumeration(report.state),
            tracking_url: or_not_available(master.tracking_url),
            diagnostics: or_not_available(
                report.details.as_ref().map(|details| details.diagnostics.to_string()),
            ),
            started_at: millis(Some(facts.submitted_at)),
            finished_at: millis(report.finished_at),
            final_status: enumeration(report.final_status),
            usage: field(
                report.details.as_ref().map_or_else(hidden_usage, |details| self.usage(details)),
            ),
            original_tracking_url: or_not_available(master.original_tracking_url),
            attempt: field(attempt.map_or(facts.id.attempt(u32::MAX), |attempt| attempt.id)),
            progress: Some(attempt.map_or(0.0, |attempt| attempt.progress)),
            kind: Some(facts.kind.clone()),
            master_token: awaited.map(|attempt| self.master_token(attempt.id)).into(),
            tags: facts.tags.clone(),
            log_aggregation: attempt
                .and(report.details.as_ref())
                .and_then(|details| enumeration(details.log_status)),
            is_unmanaged: Some(facts.is_unmanaged),
            priority: field(report.priority),
            partition: Some(facts.partition.as_deref().map_or("<Not set>".into(), partition_name)),
            master_partition,
            timeouts: vec![self.lifetime(&report)],
            launched_at: millis(report.launched_at),
            submitted_at: millis(Some(facts.submitted_at)),
            ..Default::default()
        }
    }

    fn usage(&self, details: &ApplicationDetails) -> wire::UsageReport {
        let totals = |seconds: Resources| {
            let total = |(index, (name, _)): (usize, (&str, &str))| wire::usage_report::Total {
                resource: Some(name.to_owned()),
                seconds: long(seconds[index]),
                ..Default::default()
            };
            self.types.iter().enumerate().map(total).collect()
        };
        let present = details.usage.as_ref().map_or_else(hidden_usage, |usage| wire::UsageReport {
            used_containers: int(usage.containers),
            reserved_containers: int(usage.reserved_containers),
            used: self.amounts(usage.used),
            reserved: self.amounts(usage.reserved),
            needed: self.amounts(usage.used + usage.reserved),
            percent_of_queue: Some(usage.queue_fraction * 100.0),
            percent_of_cluster: Some(usage.cluster_fraction * 100.0),
            ..Default::default()
        });
        wire::UsageReport {
            memory_seconds: long(details.resource_seconds.memory_mb()),
            vcore_seconds: long(details.resource_seconds.vcores()),
            preempted_memory_seconds: long(details.preempted_seconds.memory_mb()),
            preempted_vcore_seconds: long(details.preempted_seconds.vcores()),
            totals: totals(details.resource_seconds),
            preempted_totals: totals(details.preempted_seconds),
            ..present
        }
    }

    /// Of its lifetime; -1 if that has no limit.
    pub fn remaining_seconds(&self, report: &ApplicationReport) -> Option<i64> {
        match report.deadline {
            None => Some(-1),
            Some(_) if report.state.has_ended() => Some(0),
            Some(deadline) => long(deadline.since(self.clock.now()).as_secs()),
        }
    }

    fn lifetime(&self, report: &ApplicationReport) -> TimeoutEntry {
        let remaining_seconds = self.remaining_seconds(report);
        let kind = enumeration(wire::TimeoutKind::LIFETIME);
        let expires_at = Some(report.deadline.map_or("UNLIMITED".into(), time));
        let timeout = field(Timeout { kind, expires_at, remaining_seconds, ..Default::default() });
        TimeoutEntry { kind, timeout, ..Default::default() }
    }

    pub fn attempt_report(&self, attempt: &Attempt) -> wire::AttemptReport {
        let (web, application) = (&self.web_url, attempt.id.application);
        let address = attempt.address.as_deref();
        let (tracking_url, original_tracking_url) = match attempt.state {
            AttemptState::Failed | AttemptState::Killed => {
                let page = format!("{web}/cluster/app/{application}");
                (page.clone(), page)
            }
            _ => {
                let own = address.and_then(|address| address.tracking_url.as_deref());
                let own = own.filter(|url| !url.trim().is_empty()).unwrap_or(NOT_AVAILABLE);
                // As in `RMAppAttemptImpl.getTrackingUrl`, an unmanaged master is called directly.
                let is_direct = address.is_some() && attempt.master_container.is_none();
                let proxy = self.settings.web_proxy.address.as_ref().map(crate::web::url);
                let proxied = format!("{}/proxy/{application}/", proxy.as_ref().unwrap_or(web));
                (if is_direct { own.to_owned() } else { proxied }, own.to_owned())
            }
        };
        wire::AttemptReport {
            id: field(attempt.id),
            master_host: Some(address.map_or(NOT_AVAILABLE, |address| &address.host).to_owned()),
            master_port: Some(address.map_or(-1, |address| address.port)),
            tracking_url: Some(tracking_url),
            diagnostics: Some(attempt.diagnostics.to_string()),
            state: enumeration(attempt.state),
            master_container: attempt.master_container.map(Into::into).into(),
            original_tracking_url: Some(original_tracking_url),
            started_at: millis(Some(attempt.started_at)),
            finished_at: millis(attempt.finished_at),
            ..Default::default()
        }
    }

    pub fn container_report(&self, placed: &Placed) -> wire::ContainerReport {
        let Placed { grant, node_web_port, .. } = placed;
        let node_url = format!("http://{}:{node_web_port}", grant.node.host);
        wire::ContainerReport {
            id: field(grant.id),
            resources: self.amounts(grant.resources),
            node: field(&grant.node),
            priority: field(grant.request.priority),
            created_at: millis(Some(grant.granted_at)),
            finished_at: millis(None),
            log_url: Some(format!("{node_url}/node/containerlogs/{}/{}", grant.id, grant.user)),
            exit_status: Some(0),
            state: enumeration(ContainerState::Running),
            node_web_address: Some(node_url),
            ..Default::default()
        }
    }
}

fn partition_name(label: &str) -> String {
    if label.is_empty() { "<DEFAULT_PARTITION>" } else { label }.to_owned()
}

/// What Hadoop shows where there is no usage to see: -1 throughout.
fn hidden_usage() -> wire::UsageReport {
    let unknown = protobuf::MessageField::some(wire::Resources {
        memory_mb: Some(-1),
        vcores: Some(-1),
        ..Default::default()
    });
    wire::UsageReport {
        used_containers: Some(-1),
        reserved_containers: Some(-1),
        used: unknown.clone(),
        reserved: unknown.clone(),
        needed: unknown,
        ..Default::default()
    }
}
