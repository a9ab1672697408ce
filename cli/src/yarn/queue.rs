//! `yarn queue`: lists and shows queues.

use anyhow::Context;
use clap::ArgGroup;
use serde_json::{Value, json};
use spinnery_protocol::wire::QueueInfo;

use super::java::{self, hundredths, name, or_null};
use super::{Action, CommandResult, Output, YarnClient, lower_tier};
use crate::terminal::escape_to_one_line;

pub const EXAMPLES: &str = "Examples:
  spinnery queue -list all
  spinnery queue -status root.etl --json";

const HEADER: [&str; 8] = [
    "Queue Name",
    "Queue Path",
    "State",
    "Capacity",
    "Current Capacity",
    "Maximum Capacity",
    "Weight",
    "Maximum Parallel Apps",
];

/// The flags of `yarn queue`.
#[derive(clap::Args)]
#[command(group = ArgGroup::new("action"), next_help_heading = "Actions")]
pub struct Queue {
    /// List this queue's children, or with `all` every queue
    #[arg(long, value_name = "PARENT", group = "action")]
    list: Option<String>,

    /// Show a queue, by its name or its path
    #[arg(long, value_name = "QUEUE", group = "action")]
    status: Option<String>,
}

impl Action for Queue {
    fn run(self, client: &mut YarnClient, out: Output) -> CommandResult {
        if let Some(queue) = self.status {
            return match client.queue(&queue, false)? {
                Some(report) => out.show(|| describe(&report), || to_json(&report)),
                None => out.refuse(format_args!(
                    "Cannot get queue from RM by queueName = {queue}, please check."
                )),
            };
        }
        let named = self.list.filter(|name| !name.eq_ignore_ascii_case("all"));
        let parent = named.as_deref().unwrap_or("root");
        let parent =
            client.queue(parent, true)?.with_context(|| format!("there is no queue {parent:?}"))?;
        let queues = if named.is_some() {
            parent.child_queues.iter().collect()
        } else {
            descendants(&parent)
        };
        out.show(|| table(&queues), || queues.iter().copied().map(to_json).collect())
    }
}

fn descendants(parent: &QueueInfo) -> Vec<&QueueInfo> {
    parent
        .child_queues
        .iter()
        .flat_map(|child| [child].into_iter().chain(descendants(child)))
        .collect()
}

fn weight(info: &QueueInfo) -> f32 {
    info.weight.unwrap_or(-1.0)
}

fn max_parallel(info: &QueueInfo) -> i32 {
    info.max_parallel_apps.unwrap_or(-1)
}

fn percentages(info: &QueueInfo) -> [String; 3] {
    [info.capacity(), info.current_capacity(), info.maximum_capacity()]
        .map(|fraction| hundredths(fraction * 100.0) + "%")
}

fn describe(info: &QueueInfo) -> String {
    let mut text = "Queue Information : \n".to_owned();
    text.extend(
        info.scheduler_type.iter().map(|scheduler| format!("Scheduler Name : {scheduler}\n")),
    );
    text += &format!("Queue Name : {}\n", escape_to_one_line(info.queue_name()));
    text += &if info.scheduler_type() == "FairScheduler" {
        fair_fields(info)
    } else {
        capacity_fields(info)
    };
    text + &lower_tier::fields(&info.lower_tier)
}

fn capacity_fields(info: &QueueInfo) -> String {
    let [capacity, current, maximum] = percentages(info);
    let partition =
        Some(info.default_node_label_expression()).filter(|label| !label.trim().is_empty());
    let mut text = format!("Queue Path : {}\n", escape_to_one_line(or_null(&info.queue_path)));
    text += &java::fields(&[
        ("State", &name(info.state)),
        ("Capacity", &capacity),
        ("Current Capacity", &current),
        ("Maximum Capacity", &maximum),
        ("Weight", &hundredths(weight(info))),
        ("Maximum Parallel Apps", &max_parallel(info)),
        ("Default Node Label expression", &partition.unwrap_or("<DEFAULT_PARTITION>")),
        (
            "Accessible Node Labels",
            &java::in_hash_order(info.accessible_node_labels.clone()).join(","),
        ),
    ]);
    text += &enabled_field("Preemption", info.preemption_disabled.map(|disabled| !disabled));
    text + &enabled_field(
        "Intra-queue Preemption",
        info.intra_queue_preemption_disabled.map(|disabled| !disabled),
    )
}

fn fair_fields(info: &QueueInfo) -> String {
    let size = |memory, vcores| format!("<memory : {memory}, vCores:{vcores}>");
    let fields = java::fields(&[
        ("Weight", &format!("{:.2}", weight(info))),
        ("State", &name(info.state)),
        ("MinResource", &size(info.min_resource_memory(), info.min_resource_v_core())),
        ("MaxResource", &size(info.max_resource_memory(), info.max_resource_v_core())),
        (
            "ReservedResource",
            &size(info.reserved_resource_memory(), info.reserved_resource_v_core()),
        ),
        (
            "SteadyFairShare",
            &size(info.steady_fair_share_memory(), info.steady_fair_share_v_core()),
        ),
    ]);
    fields + &enabled_field("Queue Preemption", is_preemptable(info))
}

/// Whether the queue can be preempted. `FSQueue.getQueueInfo` sends the opposite of what the
/// field's name says.
fn is_preemptable(info: &QueueInfo) -> Option<bool> {
    info.preemption_disabled.map(|flag| flag == (info.scheduler_type() == "FairScheduler"))
}

fn enabled_field(label: &str, is_on: Option<bool>) -> String {
    let state = is_on.map(|is_on| if is_on { "enabled" } else { "disabled" });
    state.map_or_else(String::new, |state| java::fields(&[(label, &state)]))
}

fn table(queues: &[&QueueInfo]) -> String {
    let cells = |info: &&QueueInfo| {
        let [capacity, current, maximum] = percentages(info);
        let queue = escape_to_one_line(info.queue_name());
        let path = escape_to_one_line(or_null(&info.queue_path));
        let weight = hundredths(weight(info));
        let parallel = max_parallel(info).to_string();
        [queue, path, name(info.state), capacity, current, maximum, weight, parallel]
    };
    let rows: Vec<_> =
        [HEADER.map(String::from)].into_iter().chain(queues.iter().map(cells)).collect();
    let widest = |column: usize| rows.iter().map(|row| java::length(&row[column]) + 2).max();
    let widths: Vec<_> = (0..HEADER.len()).filter_map(widest).collect();
    let total_width = [widths.iter().sum::<usize>() + widths.len() - 1];

    let mut text =
        rule(&total_width) + &line(&total_width, &[format!("{} queues were found", queues.len())]);
    text += &(rule(&widths) + &line(&widths, &rows[0]) + &rule(&widths));
    text.extend(rows[1..].iter().map(|row| line(&widths, row)));
    if queues.is_empty() { text } else { text + &rule(&widths) }
}

fn rule(widths: &[usize]) -> String {
    widths.iter().map(|&width| format!("+{}", "-".repeat(width))).collect::<String>() + "+\n"
}

fn line(widths: &[usize], cells: &[String]) -> String {
    let centred = |(cell, width): (&String, &usize)| {
        let padding = width.saturating_sub(java::length(cell));
        format!("|{}{cell}{}", " ".repeat(padding / 2), " ".repeat(padding.div_ceil(2)))
    };
    cells.iter().zip(widths).map(centred).collect::<String>() + "|\n"
}

fn to_json(info: &QueueInfo) -> Value {
    let size = |memory: i64, vcores: i64| json!({"memory": memory, "vCores": vcores});
    let fair = |memory: Option<i64>, vcores: i32| memory.map(|memory| size(memory, vcores.into()));
    let statistics = &info.queue_statistics;
    let object = json!({
        "queueName": info.queue_name(),
        "queuePath": info.queue_path.as_deref().unwrap_or(info.queue_name()),
        "scheduler": info.scheduler_type,
        "state": name(info.state),
        "capacity": java::number(info.capacity() * 100.0),
        "usedCapacity": java::number(info.current_capacity() * 100.0),
        "maxCapacity": java::number(info.maximum_capacity() * 100.0),
        "weight": java::number(weight(info)),
        "maxParallelApps": info.max_parallel_apps,
        "defaultNodeLabelExpression": info.default_node_label_expression,
        "nodeLabels": info.accessible_node_labels,
        "preemptable": is_preemptable(info),
        "minResources": fair(info.min_resource_memory, info.min_resource_v_core()),
        "maxResources": fair(info.max_resource_memory, info.max_resource_v_core()),
        "steadyFairResources": fair(info.steady_fair_share_memory, info.steady_fair_share_v_core()),
        "appsRunning": statistics.num_apps_running(),
        "appsPending": statistics.num_apps_pending(),
        "allocatedResources": size(statistics.allocated_memory_mb(), statistics.allocated_vcores()),
        "pendingResources": size(statistics.pending_memory_mb(), statistics.pending_vcores()),
        "reservedResources": size(statistics.reserved_memory_mb(), statistics.reserved_vcores()),
    });
    lower_tier::add_to_json(object, &info.lower_tier)
}
