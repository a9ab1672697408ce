//! One application, as Hadoop's `AppInfo`.

use axum::extract::Path;
use spinnery_conf::queues::SchedulerKind;
use spinnery_records::{ApplicationState, Ask, LogAggregationStatus, Resources, Timestamp};
use spinnery_schedulers::{ApplicationUsage, Demand, PartitionUsage};
use spinnery_web::fields;
use spinnery_web::rest::{
    Document, Parameters, RestError, RestResult, Value, application_id, text,
};

use super::{RestRequest, amounts, amounts_by_name, attempts, lower_tier};
use crate::core::{ApplicationDetails, ApplicationReport, Core};
use crate::lower_tier::LowerTierSummary;
use crate::service::ReportService;
use crate::service::remaining_lifetime_seconds;
use crate::time;

/// Which of the fields that `deSelects` can leave out are wanted.
#[derive(Clone, Copy)]
pub struct Selection {
    requests: bool,
    timeouts: bool,
    label: bool,
    am_label: bool,
    partitions: bool,
}

impl Selection {
    const NAMES: [&str; 5] = [
        "resourceRequests",
        "timeouts",
        "appNodeLabelExpression",
        "amNodeLabelExpression",
        "resourceInfo",
    ];

    pub fn read(parameters: &Parameters) -> Result<Self, RestError> {
        let unwanted = parameters.all("deSelects");
        let is_known =
            |name: &str| Self::NAMES.iter().any(|known| known.eq_ignore_ascii_case(name));
        if let Some(name) = unwanted.iter().find(|name| !is_known(name)) {
            return Err(RestError::bad_request(format_args!(
                "Invalid deSelects string {name} specified. It should be one of [{}]",
                Self::NAMES.join(", ")
            )));
        }
        let [requests, timeouts, label, am_label, partitions] =
            Self::NAMES.map(|name| !unwanted.iter().any(|given| given.eq_ignore_ascii_case(name)));
        Ok(Selection { requests, timeouts, label, am_label, partitions })
    }

    /// Adds to a report what only REST shows.
    pub fn complete(self, core: &Core, report: ApplicationReport) -> ApplicationInfo {
        let is_wanted = report.details.is_some() && (self.requests || self.partitions);
        let demand = is_wanted.then(|| core.scheduler().demand(report.context.id)).flatten();
        let partitions = self.partitions && core.scheduler().plan().kind == SchedulerKind::Capacity;
        ApplicationInfo { report, demand, selection: Selection { partitions, ..self } }
    }
}

/// An application's report, with what only REST shows.
pub struct ApplicationInfo {
    report: ApplicationReport,
    demand: Option<Demand>,
    selection: Selection,
}

pub async fn show(request: RestRequest, Path(id): Path<String>) -> RestResult {
    let id = application_id(&id)?;
    let selection = Selection::read(&request.parameters)?;
    let reports = &request.services.reports;
    let described = reports.read_application(&request.caller, id, move |core, user| {
        Ok(selection.complete(core, core.application_report(user, id)?))
    });
    Ok(Document::named("app", described.await?.into_value(reports)))
}

impl ApplicationInfo {
    pub fn into_value(self, reports: &ReportService) -> Value {
        let ApplicationInfo { report, demand, selection } = self;
        let context = &report.context;
        let details = report.details.as_ref();
        let attempt = details.and_then(|details| details.attempt.as_ref());
        let am_node = attempt.and_then(|attempt| attempt.am_node.as_ref());
        let address = attempt.and_then(|attempt| attempt.address.as_ref());
        let tracking_ui = match report.state {
            ApplicationState::Running => Some("ApplicationMaster"),
            state => state.has_ended().then_some("History"),
        };
        let if_shown = |time: Option<Timestamp>| details.and(time);
        let end = report.finished_at.unwrap_or_else(time::now);
        let summary = fields! {
            "id": text(context.id),
            "user": &context.user,
            "name": &context.name,
            "queue": &report.queue,
            "state": text(report.state),
            "finalStatus": text(report.final_status),
            "progress": attempt.map_or(0.0, |attempt| attempt.progress * 100.0),
            "trackingUI": tracking_ui.unwrap_or("UNASSIGNED"),
            "trackingUrl":
                tracking_ui.and(details).map(|details| tracking_url(reports, &report, details)),
            "diagnostics": details.map_or("", |details| &*details.diagnostics),
            "clusterId": reports.info().id,
            "applicationType": &context.kind,
            "applicationTags": context.tags.join(","),
            "priority": report.priority.0,
            "startedTime": if_shown(Some(context.submitted_at)).unwrap_or_default(),
            "launchTime": if_shown(report.launched_at).unwrap_or_default(),
            "finishedTime": if_shown(report.finished_at).unwrap_or_default(),
            "elapsedTime": details.map_or(0, |_| end.0.saturating_sub(context.submitted_at.0)),
            "amContainerLogs":
                attempt.and_then(|attempt| {
                    attempts::am_logs(&reports.info().urls, attempt, &context.user)
                }),
            "amHostHttpAddress": am_node.map(attempts::web_address),
            "amRPCAddress": (address.filter(|address| address.port != -1))
                .map(|address| format!("{}:{}", address.host, address.port)),
            "masterNodeId": am_node.map_or_else(String::new, |node| node.id.to_string()),
        };
        let asks = match &demand {
            Some(demand) if selection.requests => &demand.asks[..],
            _ => &[],
        };
        let partitions = if selection.partitions { demand.as_ref() } else { None };
        let partitions = partitions.map(|demand| {
            let usages = demand.partitions.iter().map(|usage| partition(reports, usage));
            fields! { "resourceUsagesByPartition": Value::from_iter(usages) }
        });
        let has_am_label = selection.am_label && !context.is_unmanaged;
        summary.and(usage(reports, details)).and(fields! {
            "resourceRequests": Value::from_iter(asks.iter().map(|ask| request(reports, ask))),
            "logAggregationStatus": details.map(|details| log_status(details.log_status)),
            "unmanagedApplication": context.is_unmanaged,
            "appNodeLabelExpression":
                if selection.label { context.partition.as_ref() } else { None },
            "amNodeLabelExpression": has_am_label.then_some(&context.am_partition),
            "resourceInfo": partitions,
            "timeouts": selection.timeouts.then(|| timeouts(&report)),
            "lowerTier":
                details.and_then(LowerTierSummary::of_application).map(lower_tier::describe),
        })
    }
}

/// As `WebAppUtils.getURLWithScheme` does, this makes even "N/A" into a URL.
fn tracking_url(
    reports: &ReportService,
    report: &ApplicationReport,
    details: &ApplicationDetails,
) -> String {
    let urls = &reports.info().urls;
    match details.attempt.as_ref().map(|attempt| urls.tracking_url(attempt)) {
        Some(url) if url.contains("://") => url,
        Some(url) => format!("{}://{url}", urls.scheme()),
        None => urls.application_page(report.context.id),
    }
}

/// The fields on resources. What is held is -1 once the application has ended, and all is 0 to a
/// caller who may not view it.
fn usage(reports: &ReportService, details: Option<&ApplicationDetails>) -> Value {
    let usage = details.and_then(|details| details.usage.as_ref());
    let types = reports.resource_types();
    let held = |amount: fn(&ApplicationUsage) -> u64| match usage {
        Some(usage) => Value::from(amount(usage)),
        None => Value::from(if details.is_some() { -1 } else { 0 }),
    };
    let seconds = details.map_or(Resources::ZERO, |details| details.resource_seconds);
    let lost_seconds = details.map_or(Resources::ZERO, |details| details.preempted_seconds);
    let preemptions = details.map(|details| details.preemptions).unwrap_or_default();
    fields! {
        "allocatedMB": held(|usage| usage.used.memory_mb()),
        "allocatedVCores": held(|usage| usage.used.vcores()),
        "reservedMB": held(|usage| usage.reserved.memory_mb()),
        "reservedVCores": held(|usage| usage.reserved.vcores()),
        "runningContainers": held(|usage| usage.containers as u64),
        "memorySeconds": seconds.memory_mb(),
        "vcoreSeconds": seconds.vcores(),
        "queueUsagePercentage": usage.map_or(0.0, |usage| usage.queue_fraction * 100.0),
        "clusterUsagePercentage": usage.map_or(0.0, |usage| usage.cluster_fraction * 100.0),
        "resourceSecondsMap": details.map(|_| amounts_by_name(types, seconds)),
        "preemptedResourceMB": preemptions.memory_mb,
        "preemptedResourceVCores": preemptions.vcores,
        "numNonAMContainerPreempted": preemptions.others,
        "numAMContainerPreempted": preemptions.ams,
        "preemptedMemorySeconds": lost_seconds.memory_mb(),
        "preemptedVcoreSeconds": lost_seconds.vcores(),
        "preemptedResourceSecondsMap":
            (!lost_seconds.is_zero()).then(|| amounts_by_name(types, lost_seconds)),
    }
}

fn request(reports: &ReportService, ask: &Ask) -> Value {
    fields! {
        "priority": ask.key.priority.0,
        "allocationRequestId": ask.key.request_id,
        "resourceName": ask.location.name(),
        "capability": amounts(reports.resource_types(), ask.size),
        "numContainers": ask.count,
        "relaxLocality": ask.relax_locality,
        "nodeLabelExpression": ask.partition.as_ref(),
        "executionTypeRequest":
            fields! { "executionType": text(ask.execution_type), "enforceExecutionType": false },
    }
}

fn partition(reports: &ReportService, usage: &PartitionUsage) -> Value {
    let show = |resources| amounts(reports.resource_types(), resources);
    fields! {
        "partitionName": &usage.label,
        "used": show(usage.used),
        "reserved": show(usage.reserved),
        "pending": show(usage.pending),
        "amUsed": show(usage.am),
        // Only queues and users have these.
        "amLimit": show(Resources::ZERO),
        "userAmLimit": show(Resources::ZERO),
    }
}

fn log_status(status: LogAggregationStatus) -> &'static str {
    match status {
        LogAggregationStatus::Disabled => "DISABLED",
        LogAggregationStatus::NotStarted => "NOT_START",
        LogAggregationStatus::Running => "RUNNING",
        LogAggregationStatus::RunningWithFailure => "RUNNING_WITH_FAILURE",
        LogAggregationStatus::Succeeded => "SUCCEEDED",
        LogAggregationStatus::Failed => "FAILED",
        LogAggregationStatus::TimedOut => "TIME_OUT",
    }
}

pub fn timeouts(report: &ApplicationReport) -> Value {
    fields! { "timeout": Value::from_iter([lifetime(report)]) }
}

pub fn lifetime(report: &ApplicationReport) -> Value {
    fields! {
        "type": "LIFETIME",
        "expiryTime": report.deadline.map_or("UNLIMITED".into(), time::format_iso),
        "remainingTimeInSeconds": remaining_lifetime_seconds(report),
    }
}
