//! Uploads inherited logs: those that are on the node although no journal lists them.
//!
//! Apache's NodeManager leaves such logs when it is stopped under running applications, or when an
//! upload fails. So does Spinnery's, if it ran without aggregation or lost a journal in a power
//! cut. They are uploaded once, in the background, and need no journal of their own: after a crash
//! the next run finds them again, and skips the files that are already uploaded.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use spinnery_conf::accounts;
use spinnery_records::{ApplicationId, ContainerId, NodeId};

use super::aggregation::journal::Header;
use super::{AppLogAggregator, ContainerLogs};
use crate::executor::UserSwitch;
use crate::layout;
use crate::logs::LogManager;
use crate::runtime::work_directory::SCRIPT;
use crate::tasks::blocking;

/// How often to check whether a container of another NodeManager has ended.
const POLL_INTERVAL: Duration = Duration::from_secs(10);
/// How much of a launch script is read. The NodeManager's own variables come before the
/// application's.
const SCRIPT_START_BYTES: u64 = 256 * 1024;
/// How many containers' scripts are tried.
const MAX_SCRIPTS: usize = 10;

/// One application's logs that no journal lists.
pub struct InheritedLogs {
    pub id: ApplicationId,
    pub containers: BTreeSet<ContainerId>,
    /// The header of a journal that lists the application's other containers, if there is one.
    pub header: Option<Header>,
    /// Whose `usercache` held its files.
    pub cache_user: Option<String>,
}

/// What the copy of a container's launch script among its logs says. The job can have changed it.
struct ScriptVariables {
    user: String,
    node_port: Option<u16>,
}

/// Uploads each application's logs once none of its containers is running.
pub async fn upload(manager: &Arc<LogManager>, mut waiting: Vec<InheritedLogs>) {
    let mut announced = BTreeSet::new();
    while !waiting.is_empty() {
        let running = blocking(containers_in_command_lines).await;
        let (ready, busy): (Vec<_>, Vec<_>) =
            waiting.into_iter().partition(|logs| logs.containers.is_disjoint(&running));
        for InheritedLogs { id, .. } in &busy {
            if announced.insert(*id) {
                tracing::warn!(
                    application = %id,
                    "a container from before this start still runs; its logs are uploaded when it ends"
                );
            }
        }
        for logs in ready {
            adopt(manager, logs).await;
        }
        waiting = busy;
        if !manager.tasks.sleep(POLL_INTERVAL).await {
            return;
        }
    }
}

/// Works out whose logs these are, and spawns their upload.
async fn adopt(manager: &Arc<LogManager>, logs: InheritedLogs) {
    let Some(settings) = &manager.settings.aggregation else { return };
    let InheritedLogs { id, containers, header, cache_user } = logs;
    let roots = manager.disks.all().logs.clone();
    let first_containers: Vec<_> = containers.iter().copied().take(MAX_SCRIPTS).collect();
    let (directory, script) = blocking(move || {
        let script = first_containers.into_iter().find_map(|id| read_script(&roots, id));
        (find_directory(&roots, id), script)
    })
    .await;
    let (Some((directory, owner)), false) = (directory, containers.is_empty()) else {
        manager.release(id).await;
        return;
    };
    let account = manager.executor.owner_of(&directory).await.ok().flatten();
    let header = header.unwrap_or_else(|| {
        // Readers find a container's logs by the address that its node had.
        let port = script.as_ref().and_then(|script| script.node_port).unwrap_or(manager.node.port);
        let claimed = [cache_user, script.map(|script| script.user)].into_iter().flatten();
        let mut plausible = claimed.filter(|user| could_own(manager, user, account.as_ref()));
        Header::bare(plausible.next().unwrap_or(owner), &NodeId::new(&manager.node.host, port))
    });
    tracing::info!(
        application = %id,
        user = header.user,
        containers = containers.len(),
        "uploading logs that were left on this node"
    );
    let aggregator = AppLogAggregator::inherit(id, header, containers, account, settings);
    manager.set_viewers(id, aggregator.viewers());
    manager.tasks.spawn(Arc::new(aggregator).finish(Arc::clone(manager)));
}

/// The application's first log directory, and the name of the account that owns it.
fn find_directory(roots: &[PathBuf], id: ApplicationId) -> Option<(PathBuf, String)> {
    roots.iter().map(|root| layout::application_logs(root, id)).find_map(|directory| {
        let uid = fs::symlink_metadata(&directory).ok()?.uid();
        Some((directory, accounts::name_of(uid).unwrap_or_else(|| uid.to_string())))
    })
}

/// Whether a job of `user` would have run as `account`. Where jobs run as their submitters, this
/// keeps one from having its logs uploaded in another's name.
fn could_own(manager: &LogManager, user: &str, account: Option<&UserSwitch>) -> bool {
    let is_file_name = Path::new(user).components().eq([Component::Normal(user.as_ref())])
        && !user.contains(['/', '\0']);
    let runs_as = manager.executor.switch_for(user).map(|switch| switch.user);
    is_file_name && account.is_none_or(|account| Some(&account.user) == runs_as.as_ref())
}

fn read_script(roots: &[PathBuf], id: ContainerId) -> Option<ScriptVariables> {
    let (file, _) = ContainerLogs::find(roots, id).open(SCRIPT)?;
    let mut script = Vec::new();
    file.take(SCRIPT_START_BYTES).read_to_end(&mut script).ok()?;
    let script = String::from_utf8_lossy(&script);
    let value_of = |name: &str| {
        let start = format!("export {name}=");
        let quoted = script.lines().find_map(|line| line.strip_prefix(&start))?;
        Some(quoted.trim_matches(['"', '\'']))
    };
    let node_port = value_of("NM_PORT").and_then(|port| port.parse().ok());
    Some(ScriptVariables { user: value_of("USER")?.to_owned(), node_port })
}

/// The containers whose directories some process names. Apache's containers outlive its
/// NodeManager, and their shells have such paths among their arguments.
fn containers_in_command_lines() -> BTreeSet<ContainerId> {
    let mut containers = BTreeSet::new();
    for process in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let Ok(arguments) = fs::read(process.path().join("cmdline")) else { continue };
        let arguments = String::from_utf8_lossy(&arguments);
        let words = arguments.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        containers.extend(words.filter_map(|word| word.parse::<ContainerId>().ok()));
    }
    containers
}

/// Fills in what only the local directories know, and drops the containers that have been
/// recovered.
pub fn complete(
    inherited: &mut [InheritedLogs],
    cache_users: &BTreeMap<ApplicationId, BTreeSet<String>>,
    recovered: &BTreeSet<ContainerId>,
) {
    for logs in inherited {
        logs.containers.retain(|id| !recovered.contains(id));
        // A job can create a directory of any name in its own user's cache.
        let only_user = cache_users.get(&logs.id).filter(|users| users.len() == 1);
        logs.cache_user = only_user.and_then(|users| users.first().cloned());
    }
}
