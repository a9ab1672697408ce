//! `yarn application`: lists, shows, kills, moves and updates applications.

use std::fmt::Write;
use std::thread::sleep;
use std::time::Duration;

use clap::ArgGroup;
use protobuf::Enum;
use serde_json::{Value, json};
use spinnery_protocol::wire::YarnApplicationState as State;
use spinnery_protocol::{ExceptionClass, enumeration, field, wire};
use spinnery_records::{ApplicationId, ApplicationState, Priority, ResourceTypes};

use super::client::is_exception;
use super::java::{self, name, or_null};
use super::{Action, CommandResult, EXIT_REFUSED, Output, YarnClient, lower_tier};

pub const EXAMPLES: &str = "Examples:
  spinnery application -list -appStates FAILED,KILLED -appTypes SPARK
  spinnery application -status application_1700000000000_0042 --json
  spinnery application -kill application_1700000000000_0042
  spinnery application -appId application_1700000000000_0042 -changeQueue urgent

Linked as yarn, it hands the flags for YARN services, such as -launch, to Hadoop's script.";

const COLUMNS: [usize; 9] = [30, 20, 20, 10, 10, 18, 18, 15, 35];
const KILL_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The flags of `yarn application`.
#[derive(clap::Args)]
#[command(group = ArgGroup::new("action"), next_help_heading = "Actions")]
pub struct Application {
    /// List the applications that have not ended, or those that match the filters
    #[arg(long, group = "action")]
    list: bool,

    /// Show an application's report
    #[arg(long, value_name = "ID", group = "action")]
    status: Option<ApplicationId>,

    /// Kill these applications, and wait until they have ended
    #[arg(long, value_name = "ID", num_args = 1.., value_delimiter = ' ', group = "action")]
    kill: Vec<ApplicationId>,

    /// Move the application of -appId to this queue
    #[arg(long = "changeQueue", value_name = "QUEUE", group = "action", requires = "id")]
    change_queue: Option<String>,

    /// Set the priority of the application of -appId
    #[arg(long = "updatePriority", value_name = "N", group = "action", requires = "id")]
    #[arg(allow_negative_numbers = true)]
    priority: Option<i32>,

    /// Have the application of -appId killed this many seconds from now
    #[arg(long = "updateLifetime", value_name = "SECONDS", group = "action", requires = "id")]
    #[arg(allow_negative_numbers = true)]
    lifetime: Option<i32>,

    /// Move this application to the queue of -queue
    #[arg(long = "movetoqueue", value_name = "ID", group = "action", requires = "queue")]
    moved: Option<ApplicationId>,

    /// The application to change
    #[arg(long = "appId", value_name = "ID", help_heading = "Arguments of the actions")]
    id: Option<ApplicationId>,

    /// The target queue of -movetoqueue
    #[arg(long, value_name = "QUEUE", help_heading = "Arguments of the actions")]
    queue: Option<String>,

    /// ALL, or any of NEW, NEW_SAVING, SUBMITTED, ACCEPTED, RUNNING, FINISHED, FAILED and KILLED
    #[arg(long = "appStates", value_name = "A,B", num_args = 1.., help_heading = "Filters")]
    states: Vec<String>,

    /// Application types, such as SPARK and MAPREDUCE
    #[arg(long = "appTypes", value_name = "A,B", num_args = 1.., help_heading = "Filters")]
    kinds: Vec<String>,

    /// Applications with any of these tags
    #[arg(long = "appTags", value_name = "A,B", num_args = 1.., help_heading = "Filters")]
    tags: Vec<String>,
}

impl Action for Application {
    fn run(self, client: &mut YarnClient, out: Output) -> CommandResult {
        match self {
            Self { list: true, .. } => self.list(client, out),
            Self { status: Some(id), .. } => status(client, out, id),
            Self { id: Some(id), change_queue: Some(queue), .. }
            | Self { moved: Some(id), queue: Some(queue), .. } => move_to(client, out, id, queue),
            Self { id: Some(id), priority: Some(priority), .. } => {
                set_priority(client, out, id, priority)
            }
            Self { id: Some(id), lifetime: Some(seconds), .. } => {
                set_lifetime(client, out, id, seconds)
            }
            Self { kill: ids, .. } => kill(client, out, &ids),
        }
    }
}

impl Application {
    fn list(&self, client: &mut YarnClient, out: Output) -> CommandResult {
        let mut states = Vec::new();
        for state_name in java::items(&self.states) {
            match java::named::<State>(state_name) {
                Some(state) => states.push(state),
                None if state_name.eq_ignore_ascii_case("ALL") => states.extend(State::VALUES),
                None => {
                    return out.refuse(format_args!(
                        "The application state {state_name} is invalid.\n\
                         The valid application state can be one of the following: ALL,{}",
                        java::names(State::VALUES).join(",")
                    ));
                }
            }
        }
        if states.is_empty() {
            states = vec![State::SUBMITTED, State::ACCEPTED, State::RUNNING];
        }
        states.sort_by_key(Enum::value);
        states.dedup();
        let kinds = java::in_hash_order(java::items(&self.kinds).map(str::to_uppercase));
        let tags = java::in_hash_order(java::items(&self.tags).map(str::to_owned));
        let request = wire::GetApplicationsRequest {
            application_types: kinds.clone(),
            application_states: states.iter().map(|&state| state.into()).collect(),
            // The ResourceManager stores tags in lower case, unless configured otherwise.
            application_tags: tags
                .iter()
                .flat_map(|tag| [tag.to_lowercase(), tag.clone()])
                .collect(),
            ..Default::default()
        };
        let reports = client.call(&request)?.applications;
        let text = || {
            let [kinds, states, tags] =
                [kinds, java::names(&states), tags].map(|names| names.join(", "));
            let count = reports.len();
            format!(
                "Total number of applications (application-types: [{kinds}], states: [{states}] \
                 and tags: [{tags}]):{count}\n{}",
                table(&reports)
            )
        };
        out.show(text, || reports.iter().map(to_json).collect())
    }
}

fn table(reports: &[wire::ApplicationReport]) -> String {
    let header = [
        "Application-Id",
        "Application-Name",
        "Application-Type",
        "User",
        "Queue",
        "State",
        "Final-State",
        "Progress",
        "Tracking-URL",
    ];
    let rows = reports.iter().map(|report| {
        let cells: [&str; 9] = [
            &report.application_id.decode().to_string(),
            report.name(),
            report.application_type(),
            report.user(),
            report.queue(),
            &name(report.yarn_application_state),
            &name(report.final_application_status),
            &java::percent(report.progress()),
            or_null(&report.original_tracking_url),
        ];
        java::row(COLUMNS, cells)
    });
    java::row(COLUMNS, header) + &rows.collect::<String>()
}

fn status(client: &mut YarnClient, out: Output, id: ApplicationId) -> CommandResult {
    match client.application(id) {
        Ok(report) => {
            out.show(|| describe(&report, &client.settings.resource_types), || to_json(&report))
        }
        Err(error) if is_exception(&error, ExceptionClass::APPLICATION_NOT_FOUND) => out.refuse(
            format_args!("Application with id '{id}' doesn't exist in RM or Timeline Server."),
        ),
        Err(error) => Err(error),
    }
}

fn describe(report: &wire::ApplicationReport, types: &ResourceTypes) -> String {
    let usage = &report.app_resource_usage;
    let used = resource_seconds(
        usage.memory_seconds(),
        usage.vcore_seconds(),
        &usage.application_resource_usage_map,
        types,
    );
    let memory = usage.preempted_memory_seconds();
    let vcores = usage.preempted_vcore_seconds();
    let preempted =
        resource_seconds(memory, vcores, &usage.application_preempted_resource_usage_map, types);
    let mut text = "Application Report : \n".to_owned();
    text += &java::fields(&[
        ("Application-Id", &report.application_id.decode()),
        ("Application-Name", &report.name()),
        ("Application-Type", &report.application_type()),
        ("User", &report.user()),
        ("Queue", &report.queue()),
        ("Application Priority", &report.priority.priority()),
        ("Start-Time", &report.start_time()),
        ("Finish-Time", &report.finish_time()),
        ("Progress", &java::percent(report.progress())),
        ("State", &name(report.yarn_application_state)),
        ("Final-State", &name(report.final_application_status)),
        ("Tracking-URL", &or_null(&report.original_tracking_url)),
        ("RPC Port", &report.rpc_port()),
        ("AM Host", &or_null(&report.host)),
        ("Aggregate Resource Allocation", &used),
        ("Aggregate Resource Preempted", &preempted),
        ("Log Aggregation Status", &name(report.log_aggregation_status)),
        ("Diagnostics", &or_null(&report.diagnostics)),
        ("Unmanaged Application", &report.unmanaged_application()),
        ("Application Node Label Expression", &or_null(&report.app_node_label_expression)),
        ("AM container Node Label Expression", &or_null(&report.am_node_label_expression)),
    ]);
    text += &lower_tier::fields(&usage.lower_tier);
    for timeout in report.app_timeouts.iter().map(|entry| &entry.application_timeout) {
        let kind = name(timeout.application_timeout_type);
        let end = timeout.expire_time();
        let remaining = timeout.remaining_time();
        let _ = writeln!(
            text,
            "\tTimeoutType : {kind}\tExpiryTime : {end}\tRemainingTime : {remaining}seconds"
        );
    }
    text + "\n"
}

fn resource_seconds(
    memory: i64,
    vcores: i64,
    totals: &[wire::application_resource_usage_report::StringLongMap],
    types: &ResourceTypes,
) -> String {
    let mut text = format!("{memory} MB-seconds, {vcores} vcore-seconds");
    for total in totals.iter().filter(|total| !java::is_built_in(total.key())) {
        let seconds = total.value();
        let resource = total.key();
        let units = types.iter().find(|(name, _)| *name == resource).map_or("", |(_, units)| units);
        let _ = write!(text, ", {seconds} {resource}-{units}seconds");
    }
    text
}

pub fn to_json(report: &wire::ApplicationReport) -> Value {
    let usage = &report.app_resource_usage;
    let lifetime = report.app_timeouts.first().map(|entry| &entry.application_timeout);
    let object = json!({
        "id": report.application_id.decode().to_string(),
        "name": report.name(),
        "applicationType": report.application_type(),
        "user": report.user(),
        "queue": report.queue(),
        "priority": report.priority.priority(),
        "applicationTags": report.application_tags,
        "state": name(report.yarn_application_state),
        "finalStatus": name(report.final_application_status),
        "progress": java::number(report.progress() * 100.0),
        "startedTime": report.start_time(),
        "launchTime": report.launch_time(),
        "finishedTime": report.finish_time(),
        "trackingUrl": report.tracking_url,
        "originalTrackingUrl": report.original_tracking_url,
        "amHost": report.host,
        "amRpcPort": report.rpc_port(),
        "runningContainers": usage.num_used_containers(),
        "allocatedResources": java::resources_json(&usage.used_resources),
        "reservedResources": java::resources_json(&usage.reserved_resources),
        "memorySeconds": usage.memory_seconds(),
        "vcoreSeconds": usage.vcore_seconds(),
        "preemptedMemorySeconds": usage.preempted_memory_seconds(),
        "preemptedVcoreSeconds": usage.preempted_vcore_seconds(),
        "logAggregationStatus": report.log_aggregation_status.map(name),
        "diagnostics": report.diagnostics,
        "unmanagedApplication": report.unmanaged_application(),
        "appNodeLabelExpression": report.app_node_label_expression,
        "amNodeLabelExpression": report.am_node_label_expression,
        "expiryTime": lifetime.map(|timeout| timeout.expire_time()),
        "remainingTimeInSeconds": lifetime.map(|timeout| timeout.remaining_time()),
    });
    lower_tier::add_to_json(object, &usage.lower_tier)
}

pub fn has_ended(report: &wire::ApplicationReport) -> bool {
    ApplicationState::from(report.yarn_application_state()).has_ended()
}

/// Kills the applications. As in `ApplicationCLI.killApplication`, the command succeeds if any of
/// them exists.
fn kill(client: &mut YarnClient, out: Output, ids: &[ApplicationId]) -> CommandResult {
    let mut status = EXIT_REFUSED;
    let mut results = Vec::new();
    for &id in ids {
        let result = match client.application(id) {
            Err(error) if is_exception(&error, ExceptionClass::APPLICATION_NOT_FOUND) => {
                out.print_progress(format_args!("Application with id '{id}' doesn't exist in RM."));
                results.push(json!({"id": id.to_string(), "result": "NOT_FOUND"}));
                continue;
            }
            Err(error) => return Err(error),
            Ok(report) if has_ended(&report) => report_already_finished(out, id),
            Ok(_) => {
                out.print_progress(format_args!("Killing application {id}"));
                let request = wire::KillApplicationRequest {
                    application_id: field(id),
                    ..Default::default()
                };
                while !client.call(&request)?.is_kill_completed() {
                    sleep(KILL_POLL_INTERVAL);
                }
                json!({"id": id.to_string(), "result": "KILLED"})
            }
        };
        results.push(result);
        status = 0;
    }
    out.done(results.into()).map(|_| status)
}

fn report_already_finished(out: Output, id: ApplicationId) -> Value {
    out.print_progress(format_args!("Application {id} has already finished "));
    json!({"id": id.to_string(), "result": "ALREADY_FINISHED"})
}

fn move_to(
    client: &mut YarnClient,
    out: Output,
    id: ApplicationId,
    queue: String,
) -> CommandResult {
    if has_ended(&client.application(id)?) {
        return out.done(report_already_finished(out, id));
    }
    out.print_progress(format_args!("Moving application {id} to queue {queue}"));
    let result = json!({"id": id.to_string(), "result": "MOVED", "queue": queue});
    let application = field(id);
    let queue = Some(queue);
    client.call(&wire::MoveApplicationAcrossQueuesRequest {
        application_id: application,
        target_queue: queue,
        ..Default::default()
    })?;
    out.print_progress("Successfully completed move.");
    out.done(result)
}

fn set_priority(
    client: &mut YarnClient,
    out: Output,
    id: ApplicationId,
    requested: i32,
) -> CommandResult {
    out.print_progress(format_args!("Updating priority of an application {id}"));
    let application = field(id);
    let priority = field(Priority(requested));
    let reply = client.call(&wire::UpdateApplicationPriorityRequest {
        application_id: application,
        application_priority: priority,
        ..Default::default()
    })?;
    let granted = reply.application_priority.priority();
    out.print_progress(match granted == requested {
        true => format!("Successfully updated the application {id} with priority '{requested}'"),
        false => format!(
            "Updated priority of an application  {id} to cluster max priority OR keeping old \
             priority as application is in final states"
        ),
    });
    out.done(json!({"id": id.to_string(), "priority": granted}))
}

fn set_lifetime(
    client: &mut YarnClient,
    out: Output,
    id: ApplicationId,
    seconds: i32,
) -> CommandResult {
    out.print_progress(format_args!(
        "Updating timeout for given timeoutType: LIFETIME of an application {id}"
    ));
    let end = java::local(jiff::Timestamp::now().as_millisecond() + i64::from(seconds) * 1000);
    let requested = end.strftime("%Y-%m-%dT%H:%M:%S%.3f%z").to_string();
    let kind = enumeration(wire::ApplicationTimeoutType::LIFETIME);
    let expires_at = Some(requested.clone());
    let deadlines = vec![wire::ApplicationUpdateTimeoutMap {
        application_timeout_type: kind,
        expire_time: expires_at,
        ..Default::default()
    }];
    let request = wire::UpdateApplicationTimeoutsRequest {
        application_id: field(id),
        application_timeouts: deadlines,
        ..Default::default()
    };
    let reply = client.call(&request)?;
    let granted =
        reply.application_timeouts.first().map_or("null", |deadline| deadline.expire_time());
    out.print_progress(match granted == requested {
        true => format!(
            "Successfully updated LIFETIME of an application {id}. New expiry time is {granted}"
        ),
        false => format!(
            "Updated lifetime of an application  {id} to queue max/default lifetime. New expiry \
             time is {granted}"
        ),
    });
    out.done(json!({"id": id.to_string(), "expiryTime": granted}))
}
