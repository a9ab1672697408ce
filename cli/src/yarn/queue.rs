//! `queue`.

use anyhow::Context;
use clap::ArgGroup;
use serde_json::{Value, json};
use spinnery_protocol::wire::QueueInfo;

use super::java::{self, hundredths, name, or_null};
use super::{Action, Outcome, Output, Remote};
use crate::terminal::one_line;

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

#[derive(clap::Args)]
#[command(group = ArgGroup::new("action"), next_help_heading = "Actions")]
pub struct Queue {
    /// List this queue's children, or with `all` every queue
    #[arg(long, value_name = "PARENT", group = "action")]
    list: Option<String>,

    /// Show one, by its name or its path
    #[arg(long, value_name = "QUEUE", group = "action")]
    status: Option<String>,
}

impl Action for Queue {
    fn run(self, remote: &mut Remote, out: Output) -> Outcome {
        if let Some(queue) = self.status {
            return match remote.queue(&queue, false)? {
                Some(report) => out.show(|| describe(&report), || to_json(&report)),
                None => out.refuse(format_args!(
                    "Cannot get queue from RM by queueName = {queue}, please check."
                )),
            };
        }
        let named = self.list.filter(|it| !it.eq_ignore_ascii_case("all"));
        let parent = named.as_deref().unwrap_or("root");
        let parent =
            remote.queue(parent, true)?.with_context(|| format!("there is no queue {parent:?}"))?;
        let queues =
            if named.is_some() { parent.child_queues.iter().collect() } else { beneath(&parent) };
        out.show(|| table(&queues), || queues.iter().copied().map(to_json).collect())
    }
}

fn beneath(parent: &QueueInfo) -> Vec<&QueueInfo> {
    parent.child_queues.iter().flat_map(|child| [child].into_iter().chain(beneath(child))).collect()
}

fn weight(it: &QueueInfo) -> f32 {
    it.weight.unwrap_or(-1.0)
}

fn max_parallel(it: &QueueInfo) -> i32 {
    it.max_parallel_apps.unwrap_or(-1)
}

fn percentages(it: &QueueInfo) -> [String; 3] {
    [it.capacity(), it.current_capacity(), it.maximum_capacity()]
        .map(|it| hundredths(it * 100.0) + "%")
}

fn describe(it: &QueueInfo) -> String {
    let mut text = "Queue Information : \n".to_owned();
    text.extend(
        it.scheduler_type.iter().map(|scheduler| format!("Scheduler Name : {scheduler}\n")),
    );
    text += &format!("Queue Name : {}\n", one_line(it.queue_name()));
    text + &if it.scheduler_type() == "FairScheduler" {
        fair_fields(it)
    } else {
        capacity_fields(it)
    }
}

fn capacity_fields(it: &QueueInfo) -> String {
    let [capacity, current, maximum] = percentages(it);
    let partition =
        Some(it.default_node_label_expression()).filter(|label| !label.trim().is_empty());
    let mut text = format!("Queue Path : {}\n", one_line(or_null(&it.queue_path)));
    text += &java::fields(&[
        ("State", &name(it.state)),
        ("Capacity", &capacity),
        ("Current Capacity", &current),
        ("Maximum Capacity", &maximum),
        ("Weight", &hundredths(weight(it))),
        ("Maximum Parallel Apps", &max_parallel(it)),
        ("Default Node Label expression", &partition.unwrap_or("<DEFAULT_PARTITION>")),
        (
            "Accessible Node Labels",
            &java::in_hash_order(it.accessible_node_labels.clone()).join(","),
        ),
    ]);
    text += &switch("Preemption", it.preemption_disabled.map(|it| !it));
    text + &switch("Intra-queue Preemption", it.intra_queue_preemption_disabled.map(|it| !it))
}

fn fair_fields(it: &QueueInfo) -> String {
    let size = |memory, vcores| format!("<memory : {memory}, vCores:{vcores}>");
    let fields = java::fields(&[
        ("Weight", &format!("{:.2}", weight(it))),
        ("State", &name(it.state)),
        ("MinResource", &size(it.min_resource_memory(), it.min_resource_v_core())),
        ("MaxResource", &size(it.max_resource_memory(), it.max_resource_v_core())),
        ("ReservedResource", &size(it.reserved_resource_memory(), it.reserved_resource_v_core())),
        ("SteadyFairShare", &size(it.steady_fair_share_memory(), it.steady_fair_share_v_core())),
    ]);
    fields + &switch("Queue Preemption", is_preemptable(it))
}

/// `FSQueue.getQueueInfo` sends the opposite of what the field's name says.
fn is_preemptable(it: &QueueInfo) -> Option<bool> {
    it.preemption_disabled.map(|flag| flag == (it.scheduler_type() == "FairScheduler"))
}

fn switch(label: &str, is_on: Option<bool>) -> String {
    let word = is_on.map(|is_on| if is_on { "enabled" } else { "disabled" });
    word.map_or_else(String::new, |word| java::fields(&[(label, &word)]))
}

fn table(queues: &[&QueueInfo]) -> String {
    let cells = |it: &&QueueInfo| {
        let [capacity, current, maximum] = percentages(it);
        let queue = one_line(it.queue_name());
        let path = one_line(or_null(&it.queue_path));
        let weight = hundredths(weight(it));
        let parallel = max_parallel(it).to_string();
        [queue, path, name(it.state), capacity, current, maximum, weight, parallel]
    };
    let rows: Vec<_> =
        [HEADER.map(String::from)].into_iter().chain(queues.iter().map(cells)).collect();
    let widest = |column: usize| rows.iter().map(|row| java::length(&row[column]) + 2).max();
    let widths: Vec<_> = (0..HEADER.len()).filter_map(widest).collect();
    let whole = [widths.iter().sum::<usize>() + widths.len() - 1];

    let mut text = rule(&whole) + &line(&whole, &[format!("{} queues were found", queues.len())]);
    text += &(rule(&widths) + &line(&widths, &rows[0]) + &rule(&widths));
    text.extend(rows[1..].iter().map(|row| line(&widths, row)));
    if queues.is_empty() { text } else { text + &rule(&widths) }
}

fn rule(widths: &[usize]) -> String {
    widths.iter().map(|&width| format!("+{}", "-".repeat(width))).collect::<String>() + "+\n"
}

fn line(widths: &[usize], cells: &[String]) -> String {
    let centred = |(cell, width): (&String, &usize)| {
        let room = width.saturating_sub(java::length(cell));
        format!("|{}{cell}{}", " ".repeat(room / 2), " ".repeat(room.div_ceil(2)))
    };
    cells.iter().zip(widths).map(centred).collect::<String>() + "|\n"
}

fn to_json(it: &QueueInfo) -> Value {
    let size = |memory: i64, vcores: i64| json!({"memory": memory, "vCores": vcores});
    let fair = |memory: Option<i64>, vcores: i32| memory.map(|memory| size(memory, vcores.into()));
    let now = &it.queue_statistics;
    json!({
        "queueName": it.queue_name(),
        "queuePath": it.queue_path.as_deref().unwrap_or(it.queue_name()),
        "scheduler": it.scheduler_type,
        "state": name(it.state),
        "capacity": java::number(it.capacity() * 100.0),
        "usedCapacity": java::number(it.current_capacity() * 100.0),
        "maxCapacity": java::number(it.maximum_capacity() * 100.0),
        "weight": java::number(weight(it)),
        "maxParallelApps": it.max_parallel_apps,
        "defaultNodeLabelExpression": it.default_node_label_expression,
        "nodeLabels": it.accessible_node_labels,
        "preemptable": is_preemptable(it),
        "minResources": fair(it.min_resource_memory, it.min_resource_v_core()),
        "maxResources": fair(it.max_resource_memory, it.max_resource_v_core()),
        "steadyFairResources": fair(it.steady_fair_share_memory, it.steady_fair_share_v_core()),
        "appsRunning": now.num_apps_running(),
        "appsPending": now.num_apps_pending(),
        "allocatedResources": size(now.allocated_memory_mb(), now.allocated_vcores()),
        "pendingResources": size(now.pending_memory_mb(), now.pending_vcores()),
        "reservedResources": size(now.reserved_memory_mb(), now.reserved_vcores()),
    })
}
