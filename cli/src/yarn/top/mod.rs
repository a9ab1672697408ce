//! `yarn top`: shows the cluster's totals and its running applications, refreshed at intervals.

mod view;

use std::io::{self, IsTerminal, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context;
use console::{Key, Term};
use serde_json::{Value, json};
use spinnery_protocol::wire::queue_info::QueueStatistics;
use spinnery_protocol::wire::{self, YarnApplicationState};

use super::output::print;
use super::{Action, CommandResult, Output, YarnClient, application, java};
use crate::terminal::escape_to_one_line;
use crate::web_client::WebClient;
use view::View;

pub const EXAMPLES: &str = "Keys: s sorts, f chooses columns, R reverses, h helps, q quits.

Examples:
  spinnery top -queues root.etl -delay 1
  spinnery top -n 1 | grep spark";

/// Each frame overwrites the last. Line wrapping is off, because a character may take two columns.
const BEGIN_FRAME: &str = "\x1b[H\x1b[?7l";
const END_LINE: &str = "\x1b[K\n";
const END_FRAME: &str = "\x1b[J\x1b[?7h";
const WEB_TIMEOUT: Duration = Duration::from_secs(3);

/// The flags of `yarn top`.
#[derive(clap::Args)]
#[command(next_help_heading = "Filters and display")]
pub struct Top {
    /// Only the applications of these queues
    #[arg(long, value_name = "A,B")]
    queues: Vec<String>,

    /// Only the applications of these users
    #[arg(long, value_name = "A,B")]
    users: Vec<String>,

    /// Only the applications of these types
    #[arg(long, value_name = "A,B")]
    types: Vec<String>,

    /// The time between refreshes
    #[arg(long, value_name = "SECONDS", default_value_t = 3)]
    delay: u32,

    /// The width [default: the terminal's]
    #[arg(long, value_name = "N")]
    cols: Option<u16>,

    /// The height [default: the terminal's]
    #[arg(long, value_name = "N")]
    rows: Option<u16>,

    /// Print this many snapshots as plain text, and exit [default: 1 with --json]
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    iterations: Option<u64>,
}

/// The cluster's metrics and applications at one moment.
struct Snapshot {
    now: i64,
    /// When the ResourceManager started.
    started_at: Option<i64>,
    queue_names: String,
    nodes: wire::YarnClusterMetrics,
    queues: Vec<QueueStatistics>,
    /// The lower tier of each of those queues that has to do with it.
    lower_tiers: Vec<wire::LowerTierReport>,
    applications: Vec<wire::ApplicationReport>,
}

/// What the shown queues hold, ask for and have lost in the lower tier.
struct LowerTierTotals {
    memory_mb: i64,
    vcores: i64,
    containers: i64,
    pending_containers: i64,
    evicted_containers: i64,
}

impl Action for Top {
    fn run(self, client: &mut YarnClient, out: Output) -> CommandResult {
        // Only the uptime comes over REST, so the display does without a usable truststore.
        let timeouts = ureq::Agent::config_builder().timeout_global(Some(WEB_TIMEOUT));
        let web = WebClient::new(&client.settings, &client.credentials, timeouts).ok();
        let web = web.as_ref();
        let iterations = self.iterations.or(out.json.then_some(1));
        if iterations.is_none() && io::stdin().is_terminal() && io::stdout().is_terminal() {
            return self.watch(client, web);
        }
        let quit = quit_from_script(iterations.is_none());
        for number in 1.. {
            let snapshot = self.take_snapshot(client, web)?;
            let size = [self.rows, self.cols].map(|limit| limit.map_or(usize::MAX, usize::from));
            let text = || View::default().lines(&snapshot, size).join("\n") + "\n\n";
            out.show(text, || snapshot.to_json())?;
            if iterations == Some(number) || quit.recv_timeout(self.interval()).is_ok() {
                break;
            }
        }
        Ok(0)
    }
}

impl Top {
    fn interval(&self) -> Duration {
        Duration::from_secs(self.delay.max(1).into())
    }

    fn take_snapshot(
        &self,
        client: &mut YarnClient,
        web: Option<&WebClient>,
    ) -> anyhow::Result<Snapshot> {
        let listed = |args| Vec::from_iter(java::items(args).map(str::to_owned));
        let names = listed(&self.queues);
        let mut queues = Vec::new();
        for name in &names {
            queues.push(
                client
                    .queue(name, false)?
                    .with_context(|| format!("there is no queue {name:?}"))?,
            );
        }
        let paths = queues.iter().filter_map(|queue| queue.queue_path.clone());
        let request = wire::GetApplicationsRequest {
            application_states: vec![
                YarnApplicationState::ACCEPTED.into(),
                YarnApplicationState::RUNNING.into(),
            ],
            queues: paths.chain(names.clone()).collect(),
            users: listed(&self.users),
            application_types: listed(&self.types),
            ..Default::default()
        };
        if names.is_empty() {
            queues = client.queue("root", true)?.unwrap_or_default().child_queues;
        }
        Ok(Snapshot {
            applications: client.call(&request)?.applications,
            nodes: client
                .call(&wire::GetClusterMetricsRequest::new())?
                .cluster_metrics
                .unwrap_or_default(),
            lower_tiers: queues.iter_mut().filter_map(|queue| queue.lower_tier.take()).collect(),
            queues: queues
                .into_iter()
                .filter_map(|queue| queue.queue_statistics.into_option())
                .collect(),
            queue_names: if names.is_empty() { "root".into() } else { names.join(",") },
            started_at: web.and_then(|web| active_start_time(client, web)),
            now: jiff::Timestamp::now().as_millisecond(),
        })
    }

    /// Runs the interactive display until the user quits.
    fn watch(&self, client: &mut YarnClient, web: Option<&WebClient>) -> CommandResult {
        let mut snapshot = self.take_snapshot(client, web)?;
        let mut view = View::default();
        let mut error = None;
        // Only a key may end the loop while the keyboard is being read, or the terminal would stay
        // in raw mode.
        client.timeout = Some(Duration::ZERO);
        let (read_next, keys) = keyboard();
        let mut next_refresh = Instant::now() + self.interval();
        loop {
            let (rows, cols) = Term::stdout().size();
            let size = [self.rows.unwrap_or(rows), self.cols.unwrap_or(cols)].map(usize::from);
            print(&frame(&view, &snapshot, size, error.as_deref()))?;
            match keys.recv_timeout(next_refresh.saturating_duration_since(Instant::now())) {
                Ok(Key::CtrlC) | Err(RecvTimeoutError::Disconnected) => return Ok(0),
                Ok(Key::Char(key)) if view.press(key).is_break() => return Ok(0),
                Ok(_) => read_next.send(())?,
                Err(RecvTimeoutError::Timeout) => {
                    error = match self.take_snapshot(client, web) {
                        Ok(latest) => {
                            snapshot = latest;
                            None
                        }
                        Err(error) => Some(escape_to_one_line(error)),
                    };
                    next_refresh = Instant::now() + self.interval();
                }
            }
        }
    }
}

fn frame(view: &View, snapshot: &Snapshot, size: [usize; 2], error: Option<&str>) -> String {
    let mut lines = view.lines(snapshot, size);
    if view.shows_applications() {
        if let Some(error) = error {
            lines[view::HEADER_LINE - 1] = error.to_owned();
        }
        lines[view::HEADER_LINE] = format!("\x1b[7m{}\x1b[0m", lines[view::HEADER_LINE]);
    }
    lines.truncate(size[0].saturating_sub(1));
    format!("{BEGIN_FRAME}{}{END_LINE}{END_FRAME}", lines.join(END_LINE))
}

/// Starts a thread that reads one key, and then another for each message on the returned sender.
fn keyboard() -> (mpsc::Sender<()>, Receiver<Key>) {
    let (read_next, read_requests) = mpsc::channel();
    let (pressed, keys) = mpsc::channel();
    thread::spawn(move || {
        while let Ok(key) = Term::stdout().read_key_raw()
            && pressed.send(key).is_ok()
            && read_requests.recv().is_ok()
        {}
    });
    (read_next, keys)
}

/// A channel that receives a message when standard input has a `q`. Scripts take one snapshot with
/// `echo q | yarn top`.
fn quit_from_script(listens: bool) -> Receiver<()> {
    let (quit, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut input = io::stdin().lock().bytes().map_while(Result::ok);
        if listens && input.any(|byte| byte == b'q') {
            let _ = quit.send(());
        }
        // Dropping the sender would end each wait at once, so it outlives the input.
        std::mem::forget(quit);
    });
    receiver
}

/// When the active ResourceManager started, which only its REST API reports.
fn active_start_time(client: &YarnClient, web: &WebClient) -> Option<i64> {
    client.settings.resource_managers.iter().find_map(|resource_manager| {
        let url = web.url(&resource_manager.web, "/ws/v1/cluster/info");
        let reply = web.get(&url, &[], "application/json");
        let info: Value =
            serde_json::from_slice(&reply.ok()?.body_mut().read_to_vec().ok()?).ok()?;
        let info = &info["clusterInfo"];
        if info["haState"] == "ACTIVE" { info["startedOn"].as_i64() } else { None }
    })
}

impl Snapshot {
    fn sum(&self, statistic: fn(&QueueStatistics) -> i64) -> i64 {
        self.queues.iter().map(statistic).fold(0, i64::saturating_add)
    }

    fn node_counts(&self) -> [(&'static str, i64); 8] {
        let nodes = &self.nodes;
        let counts = [
            ("total", nodes.num_node_managers()),
            ("active", nodes.num_active_nms()),
            ("unhealthy", nodes.num_unhealthy_nms()),
            ("decommissioning", nodes.num_decommissioning_nms()),
            ("decommissioned", nodes.num_decommissioned_nms()),
            ("lost", nodes.num_lost_nms()),
            ("rebooted", nodes.num_rebooted_nms()),
            ("shutdown", nodes.num_shutdown_nms()),
        ];
        counts.map(|(name, count)| (name, count.into()))
    }

    /// The counts of applications, memory, vcores and containers.
    fn queue_counts(&self) -> [Vec<(&'static str, i64)>; 4] {
        type S = QueueStatistics;
        let uses = ["available", "allocated", "pending", "reserved"];
        let named = |names: &[&'static str], statistics: &[fn(&S) -> i64]| {
            names
                .iter()
                .zip(statistics)
                .map(|(&name, &statistic)| (name, self.sum(statistic)))
                .collect()
        };
        [
            named(
                &["running", "submitted", "pending", "completed", "killed", "failed"],
                &[
                    S::num_apps_running,
                    S::num_apps_submitted,
                    S::num_apps_pending,
                    S::num_apps_completed,
                    S::num_apps_killed,
                    S::num_apps_failed,
                ],
            ),
            named(
                &uses,
                &[
                    S::available_memory_mb,
                    S::allocated_memory_mb,
                    S::pending_memory_mb,
                    S::reserved_memory_mb,
                ],
            ),
            named(
                &uses,
                &[S::available_vcores, S::allocated_vcores, S::pending_vcores, S::reserved_vcores],
            ),
            named(
                &uses[1..],
                &[S::allocated_containers, S::pending_containers, S::reserved_containers],
            ),
        ]
    }

    /// The sums of the queues' lower tiers, which the counts above leave out.
    fn lower_tier(&self) -> Option<LowerTierTotals> {
        let sum = |figure: fn(&wire::LowerTierReport) -> i64| {
            self.lower_tiers.iter().map(figure).fold(0, i64::saturating_add)
        };
        (!self.lower_tiers.is_empty()).then(|| LowerTierTotals {
            memory_mb: sum(|report| report.allocated.memory()),
            vcores: sum(|report| report.allocated.virtual_cores().into()),
            containers: sum(|report| report.allocated_containers()),
            pending_containers: sum(|report| report.pending_containers()),
            evicted_containers: sum(|report| report.evicted_containers()),
        })
    }

    fn to_json(&self) -> Value {
        let [applications, memory, vcores, containers] = self.queue_counts().map(Value::from_iter);
        let mut object = json!({
            "time": self.now,
            "startedOn": self.started_at,
            "activeUsers": self.sum(QueueStatistics::num_active_users),
            "nodes": Value::from_iter(self.node_counts()),
            "applications": applications,
            "memoryMB": memory,
            "vCores": vcores,
            "containers": containers,
            "apps": Value::from_iter(self.applications.iter().map(application::to_json)),
        });
        if let Some(totals) = self.lower_tier() {
            object["lowerTier"] = json!({
                "allocatedResources": {"memory": totals.memory_mb, "vCores": totals.vcores},
                "allocatedContainers": totals.containers,
                "pendingContainers": totals.pending_containers,
                "evictedContainers": totals.evicted_containers,
            });
        }
        object
    }
}
