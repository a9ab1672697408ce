//! Log aggregation: uploading an application's logs, and only then removing them from the node.
//!
//! This file is the NodeManager's side. `errand` runs `upload` and `retention` in a helper.

pub mod archive;
pub mod errand;
pub mod journal;
mod policy;
mod remote;
pub mod retention;
mod selection;
mod upload;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use spinnery_conf::accounts;
use spinnery_conf::node::AggregationSettings;
use spinnery_records::{
    ApplicationAcls, ApplicationId, ContainerId, ExitStatus, LogReport, LogRules, LogStatus,
};

use self::errand::{Errand, Finding};
use self::journal::{Header, Journal};
use self::policy::Policy;
use self::remote::Layout;
use self::selection::{Patterns, Piece, Share};
use self::upload::Upload;
use super::Viewers;
use crate::node::Node;
use crate::tasks::{Tasks, blocking};
use crate::{layout, lock, now};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// After this many, clients that wait for the logs are told FAILED. The tries go on.
const TRIES_BEFORE_FAILED: u32 = 4;

/// The logs that an application has written on this node, since its first container there.
pub struct Stay {
    pub(super) id: ApplicationId,
    header: Header,
    settings: AggregationSettings,
    policy: Policy,
    /// None before the first container, and if no disk would take it.
    journal: Mutex<Option<Journal>>,
    /// Those whose logs are on the node.
    containers: Mutex<BTreeMap<ContainerId, Container>>,
}

#[derive(Default)]
struct Container {
    is_master: bool,
    is_running: bool,
    is_wanted: bool,
    /// Some of its logs could not be read, so they stay as they would without aggregation.
    is_incomplete: bool,
    uploaded: Vec<Piece>,
}

impl Stay {
    pub fn new(
        node: &Node,
        (id, user): (ApplicationId, &str),
        acls: &ApplicationAcls,
        rules: &LogRules,
    ) -> Option<Arc<Self>> {
        let settings = node.settings.logs.aggregation.clone()?;
        let header = Header {
            user: user.to_owned(),
            node: remote::node_name(&node.id),
            started_ms: now().0,
            view_acl: acls.view.clone(),
            modify_acl: acls.modify.clone(),
            patterns: Patterns::of(id, rules),
        };
        let (policy, (journal, containers)) = (Policy::of(rules, &settings), Default::default());
        Some(Arc::new(Stay { id, header, settings, policy, journal, containers }))
    }

    /// The stay that an earlier run of the NodeManager did not finish.
    pub fn resume(
        id: ApplicationId,
        journal: PathBuf,
        settings: &AggregationSettings,
    ) -> io::Result<Self> {
        let (journal, header, containers) = Journal::reopen(journal)?;
        let ended = |(id, is_wanted)| (id, Container { is_wanted, ..Default::default() });
        Ok(Stay {
            id,
            header,
            policy: Policy::of(&LogRules::default(), settings),
            settings: settings.clone(),
            journal: Mutex::new(Some(journal)),
            containers: Mutex::new(containers.into_iter().map(ended).collect()),
        })
    }

    /// For a resumed stay whose application still runs.
    pub(super) fn under(self, rules: &LogRules) -> Self {
        Stay { policy: Policy::of(rules, &self.settings), ..self }
    }

    pub(super) fn started_ms(&self) -> u64 {
        self.header.started_ms
    }

    pub fn viewers(&self) -> Viewers {
        let Header { user, view_acl, .. } = &self.header;
        Viewers { owner: user.as_str().into(), acl: view_acl.as_deref().map(Arc::from) }
    }

    /// Call this before the container can write any log.
    pub async fn container_starts(self: &Arc<Self>, node: &Node, id: ContainerId) {
        let is_master = node.with_container(id, |it| it.grant.is_master).unwrap_or_default();
        // As in `AppLogAggregatorImpl`, one that runs is judged as if it had succeeded.
        let is_wanted = self.policy.wants(id, is_master, ExitStatus::SUCCESS);
        let container = Container { is_master, is_running: true, is_wanted, ..Default::default() };
        lock(&self.containers).insert(id, container);

        let folders = node.disks.usable().unwrap_or_else(|_| node.disks.all().clone());
        let is_wanted_if_lost = self.policy.wants(id, is_master, ExitStatus::ABORTED);
        self.in_journal(move |stay, journal| {
            if let (None, Some(folder)) = (&journal, folders.logs.first()) {
                *journal = Some(Journal::create(folder, stay.id, &stay.header)?);
            }
            journal.iter().try_for_each(|journal| journal.note(&[id], is_wanted_if_lost))
        })
        .await;
    }

    pub async fn container_ended(self: &Arc<Self>, id: ContainerId, status: ExitStatus) {
        let is_wanted = lock(&self.containers).get_mut(&id).map(|container| {
            container.is_running = false;
            container.is_wanted = self.policy.wants(id, container.is_master, status);
            container.is_wanted
        });
        if is_wanted == Some(false) {
            self.note_settled(vec![id]).await;
        }
    }

    /// Uploads at intervals, if the application asks for that, until `tasks` are told to end.
    pub async fn roll(self: &Arc<Self>, node: &Arc<Node>, tasks: &Tasks) {
        let Some(interval) = self.roll_interval() else { return };
        while tasks.pause(interval).await {
            match self.upload(node, false).await {
                Ok(remarks) => self.report(node, LogStatus::Running, remarks),
                Err(cause) => self.report(node, LogStatus::RunningWithFailure, cause),
            }
        }
    }

    /// Uploads all that is left once every container has ended. It gives up only when the
    /// NodeManager stops, whose next run finds the journal.
    pub async fn finish(self: Arc<Self>, node: Arc<Node>) {
        self.report(&node, LogStatus::Running, String::new());
        let (mut tries, mut pause) = (1, FIRST_PAUSE);
        let remarks = loop {
            let cause = match self.upload(&node, true).await {
                Ok(remarks) => break remarks,
                Err(cause) => cause,
            };
            let is_hopeful = tries < TRIES_BEFORE_FAILED && !node.tasks.is_ending();
            let status = if is_hopeful { LogStatus::RunningWithFailure } else { LogStatus::Failed };
            self.report(&node, status, cause);
            // Nodes that failed together should not all come back together.
            if !node.tasks.pause(pause.mul_f64(1.0 - fastrand::f64() / 4.0)).await {
                return;
            }
            (tries, pause) = (tries.saturating_add(1), LONGEST_PAUSE.min(pause * 2));
        };
        tracing::info!(application = %self.id, "its logs are uploaded");
        let logs_stay = node.logs.release(&node, self.id).await;
        self.in_journal(move |stay, journal| {
            journal.take().map_or(Ok(()), |journal| journal.close(stay.id, logs_stay))
        })
        .await;
        self.report(&node, LogStatus::Succeeded, remarks);
    }

    fn roll_interval(&self) -> Option<Duration> {
        self.settings.roll_interval.filter(|_| self.header.patterns.ask_for_rolling())
    }

    /// One upload, after which the logs of the containers that had ended go. Returns what could
    /// not be read.
    async fn upload(self: &Arc<Self>, node: &Arc<Node>, is_last: bool) -> Result<String, String> {
        let (mut shares, mut ended) = (Vec::new(), Vec::new());
        for (&id, Container { is_running, is_wanted, uploaded, .. }) in &*lock(&self.containers) {
            ended.extend((!is_running).then_some(id));
            shares.extend(is_wanted.then(|| Share {
                container: id.to_string(),
                is_running: *is_running,
                uploaded: uploaded.clone(),
            }));
        }
        let findings = self.send(node, shares, is_last).await?;
        let remarks = self.take_in(findings);

        let mut whole = ended.clone();
        whole.retain(|id| lock(&self.containers).remove(id).is_some_and(|it| !it.is_incomplete));
        self.note_settled(ended).await;
        if self.settings.removes_local_logs {
            self.remove(node, &whole).await;
        }
        Ok(remarks)
    }

    async fn send(
        &self,
        node: &Node,
        shares: Vec<Share>,
        is_last: bool,
    ) -> Result<Vec<Finding>, String> {
        let _turn = node.logs.uploads.acquire().await;
        let mut log_folders = node.disks.all().logs.clone();
        log_folders.sort();
        let upload = Errand::Upload(Box::new(Upload {
            application: self.id.to_string(),
            header: self.header.clone(),
            layout: Layout::of(&self.settings),
            log_folders,
            shares,
            is_last,
            is_compressed: self.settings.is_compressed,
            is_stamped: self.settings.roll_interval.is_some(),
            max_files: self.roll_interval().map(|_| self.settings.max_files),
        }));
        let (user, switch) = (&self.header.user, node.executor.switch_for(&self.header.user));
        for _ in 0..2 {
            match upload.send(node, user, switch.as_ref()).await? {
                findings if matches!(findings[..], [Finding::NoRoot]) => {
                    self.make_root(node).await?
                }
                findings => return Ok(findings),
            }
        }
        Err(format!("{} is missing", self.settings.root))
    }

    async fn make_root(&self, node: &Node) -> Result<(), String> {
        let (user, named) = (node.settings.user.clone(), self.settings.root_group.clone());
        let group =
            blocking(move || named.or_else(|| accounts::groups_of(&user).into_iter().next()));
        let root = node.settings.file_systems.resolve(&self.settings.root)?;
        let errand = Errand::MakeRoot { root, group: group.await };
        errand.send(node, &node.settings.user, None).await.map(drop)
    }

    fn take_in(&self, findings: Vec<Finding>) -> String {
        let (mut containers, mut remarks) = (lock(&self.containers), String::new());
        containers.values_mut().for_each(|container| container.uploaded.clear());
        for finding in findings {
            let (Finding::Uploaded(Piece { container, .. }) | Finding::LeftOut { container, .. }) =
                &finding
            else {
                continue;
            };
            let known = container.parse().ok().and_then(|id| containers.get_mut(&id));
            match (known, finding) {
                (Some(known), Finding::Uploaded(piece)) => known.uploaded.push(piece),
                (Some(known), Finding::LeftOut { container, cause }) => {
                    known.is_incomplete = true;
                    remarks = format!("some logs of {container} were left out: {cause}");
                }
                _ => {}
            }
        }
        remarks
    }

    async fn remove(&self, node: &Arc<Node>, containers: &[ContainerId]) {
        let (roots, owner) = (&node.disks.all().logs, node.executor.switch_for(&self.header.user));
        let folders = |&id| roots.iter().map(move |root| layout::container_logs(root, id));
        node.discard(owner, containers.iter().flat_map(folders).collect()).await;
    }

    /// Notes that these containers' logs need no upload, or no more.
    async fn note_settled(self: &Arc<Self>, containers: Vec<ContainerId>) {
        self.in_journal(move |_, journal| {
            journal.iter().try_for_each(|it| it.note(&containers, false))
        })
        .await;
    }

    /// A journal that fails costs nothing until the NodeManager restarts, and then no logs.
    async fn in_journal(
        self: &Arc<Self>,
        write: impl FnOnce(&Stay, &mut Option<Journal>) -> io::Result<()> + Send + 'static,
    ) {
        let stay = Arc::clone(self);
        if let Err(error) = blocking(move || write(&stay, &mut lock(&stay.journal))).await {
            tracing::warn!(application = %self.id, "{error}");
        }
    }

    fn report(&self, node: &Node, status: LogStatus, diagnostics: String) {
        if matches!(status, LogStatus::Failed | LogStatus::RunningWithFailure) {
            let cause = &diagnostics;
            tracing::warn!(application = %self.id, cause, "its logs stay here for another try");
        } else if !diagnostics.is_empty() {
            tracing::warn!(application = %self.id, "{}", diagnostics.escape_debug());
        }
        node.logs.report(LogReport { application: self.id, status, diagnostics });
        node.news.notify_one();
    }
}
