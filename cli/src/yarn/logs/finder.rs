//! Finds an application's logs, on its nodes and among the aggregated logs that nodes have
//! uploaded.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, bail};
use spinnery_nodemanager::archive::{Archive, NodeFile};
use spinnery_protocol::wire::{self, LogAggregationStatus, NodeState};
use spinnery_records::{ContainerId, Timestamp};

use super::LogFile;
use super::nodes::{ContainerLocation, NodeLogClient};
use super::selection::{Selection, file_name_of};
use crate::terminal::print_note;
use crate::yarn::output::{OutputError, print_error};
use crate::yarn::{EXIT_REFUSED, YarnClient, application, container, java};

/// How often the ResourceManager and the nodes are polled.
pub const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How long after an application's end to wait for log aggregation.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PARALLEL_NODES: usize = 32;

/// A search for the selected logs, with the errors that it has met.
pub struct LogFinder<'a> {
    client: &'a mut YarnClient,
    pub nodes: NodeLogClient,
    pub selection: Selection,
    /// The application's report, or `None` if the ResourceManager does not know it or does not
    /// answer.
    pub report: Option<wire::ApplicationReport>,
    owner: Option<String>,
    archive: OnceCell<Archive>,
    /// Reasons why a source was not searched, which are printed only if nothing is found.
    hints: Vec<String>,
    /// Errors in reading logs that were found. Each is printed once.
    read_errors: RefCell<BTreeSet<String>>,
}

/// The logs that a search found.
#[derive(Default)]
pub struct FoundLogs {
    /// The containers whose logs are still on their nodes.
    pub containers: BTreeMap<ContainerId, ContainerLogs>,
    /// The aggregated log files, one for each node.
    pub uploads: Vec<NodeFile>,
}

/// One container's log files on its node.
pub struct ContainerLogs {
    pub location: ContainerLocation,
    pub files: Vec<LogFile>,
}

impl FoundLogs {
    /// The files on nodes, each name once per container: a node sends the uploaded part of a file
    /// along with the local part.
    pub fn on_nodes(&self) -> impl Iterator<Item = (&ContainerLocation, &LogFile)> {
        self.containers.values().flat_map(|ContainerLogs { location, files }| {
            let by_name: BTreeMap<_, _> = files.iter().rev().map(|log| (&log.name, log)).collect();
            by_name.into_values().map(move |log| (location, log))
        })
    }
}

impl<'a> LogFinder<'a> {
    pub fn new(
        client: &'a mut YarnClient,
        nodes: NodeLogClient,
        selection: Selection,
        owner: Option<String>,
    ) -> Self {
        let report = client.application(selection.application);
        let hints = Vec::from_iter(report.as_ref().err().map(ToString::to_string));
        if report.is_err() {
            print_error(
                "Unable to get ApplicationState. Attempting to fetch logs directly from the filesystem.",
            );
        }
        let report = report.ok();
        let owner = owner.or(report.as_ref().map(|report| report.user().to_owned()));
        let archive = OnceCell::new();
        let read_errors = RefCell::default();
        LogFinder { client, nodes, selection, report, owner, archive, hints, read_errors }
    }

    pub fn has_ended(&self) -> bool {
        self.report.as_ref().is_none_or(application::has_ended)
    }

    pub fn refresh(&mut self) -> anyhow::Result<()> {
        self.report = Some(self.client.application(self.selection.application)?);
        Ok(())
    }

    /// Narrows the selection to the ApplicationMaster (AM) containers of the attempts that `-am`
    /// names. If `waits` is set, it waits for the first AM to be allocated.
    pub fn select_ams(&mut self, args: &[String], waits: bool) -> anyhow::Result<()> {
        let id = self.selection.application;
        let ams = loop {
            let mut attempts =
                self.client.attempts(id).context("cannot find the ApplicationMasters")?;
            attempts.sort_by_key(|attempt| attempt.application_attempt_id.decode());
            let ams = attempts.iter().filter_map(|attempt| attempt.am_container_id.as_ref());
            let ams: Vec<_> = ams.map(wire::ContainerId::decode).collect();
            if !ams.is_empty() || !waits || self.has_ended() {
                break ams;
            }
            sleep(POLL_INTERVAL);
            self.refresh()?;
        };
        let mut selected = BTreeSet::new();
        for attempt in java::items(args) {
            let index = match attempt.parse::<isize>() {
                _ if attempt.eq_ignore_ascii_case("ALL") => {
                    selected.extend(&ams);
                    continue;
                }
                Ok(-1) => ams.len().saturating_sub(1),
                Ok(number @ 1..) => number.unsigned_abs() - 1,
                _ => bail!("-am takes ALL, -1 and numbers from 1, and not {attempt:?}"),
            };
            let count = ams.len();
            let too_few =
                || format!("-am {attempt}: {id} has had {count} ApplicationMasters in containers");
            selected.insert(*ams.get(index).with_context(too_few)?);
        }
        self.selection.attempt = None;
        self.selection.containers = Some(selected);
        Ok(())
    }

    /// The selected containers that the ResourceManager knows, which are the running ones.
    pub fn running(&mut self) -> anyhow::Result<Vec<ContainerLocation>> {
        let mut locations = Vec::new();
        for attempt in self.client.attempts(self.selection.application)? {
            for report in
                container::of_attempt(self.client, attempt.application_attempt_id.decode())?
            {
                let url = report.node_http_address();
                let web_address = url.split_once("://").map_or(url, |(_, rest)| rest).to_owned();
                let container = report.container_id.decode();
                let node = java::node(&report.node_id);
                locations.push(ContainerLocation { container, node, web_address });
            }
        }
        locations.retain(|location| {
            self.selection.has_container(location.container)
                && self.selection.has_node(&location.node)
        });
        Ok(locations)
    }

    /// Searches where the application's state suggests that its logs are, and then the other
    /// sources if any are missing.
    pub fn find(&mut self) -> anyhow::Result<FoundLogs> {
        self.await_uploads()?;
        let status = self
            .report
            .as_ref()
            .map(|report| report.log_aggregation_status.map(|status| status.enum_value()));
        let has_status = |wanted| status == Some(Some(Ok(wanted)));
        let should_be_uploaded =
            self.has_ended() && !has_status(LogAggregationStatus::LOG_DISABLED);
        let mut found = FoundLogs::default();
        if should_be_uploaded {
            found.uploads = self.uploads()?;
        } else if !self.has_ended() {
            for location in self.running()? {
                let files =
                    self.skip_if_unreadable(self.nodes.list(&location))?.unwrap_or_default();
                found.containers.insert(location.container, ContainerLogs { location, files });
            }
        }
        if self.is_incomplete(&found)
            && self.report.is_some()
            && !has_status(LogAggregationStatus::LOG_SUCCEEDED)
        {
            self.search_nodes(&mut found)?;
        }
        if self.is_incomplete(&found) && !should_be_uploaded {
            found.uploads = self.uploads()?;
        }
        if self.has_ended() && has_status(LogAggregationStatus::LOG_DISABLED) {
            self.hints.push(
                "yarn.log-aggregation-enable is false, so logs last only as long as their node \
                 keeps them: yarn.nodemanager.log.retain-seconds"
                    .into(),
            );
        }
        for container in found.containers.values_mut() {
            container.files.retain(|log| self.selection.has_file(&log.name));
        }
        Ok(found)
    }

    fn is_incomplete(&self, found: &FoundLogs) -> bool {
        match &self.selection.containers {
            Some(selected) => selected.iter().any(|id| !found.containers.contains_key(id)),
            None => found.containers.is_empty(),
        }
    }

    /// Waits for log aggregation, because just after an application's end its logs are moving from
    /// the nodes to the file system.
    fn await_uploads(&mut self) -> anyhow::Result<()> {
        let start = Instant::now();
        while let Some(report) =
            self.report.as_ref().filter(|report| application::has_ended(report))
        {
            let age =
                Timestamp::from(SystemTime::now()).since(Timestamp::from_i64(report.finish_time()));
            let is_under_way = matches!(
                report.log_aggregation_status(),
                LogAggregationStatus::LOG_NOT_START
                    | LogAggregationStatus::LOG_RUNNING
                    | LogAggregationStatus::LOG_RUNNING_WITH_FAILURE
            );
            let has_run = report.launch_time() > 0 || report.unmanaged_application();
            if !is_under_way || !has_run || age.max(start.elapsed()) > UPLOAD_TIMEOUT {
                break;
            }
            sleep(POLL_INTERVAL);
            self.refresh()?;
        }
        Ok(())
    }

    /// Asks every node for logs, because only its node knows where an ended container ran.
    fn search_nodes(&mut self, found: &mut FoundLogs) -> anyhow::Result<()> {
        let states =
            [NodeState::NS_RUNNING, NodeState::NS_UNHEALTHY, NodeState::NS_DECOMMISSIONING];
        let mut reports = self.client.nodes(&states)?;
        let uploaded: BTreeSet<_> = found.uploads.iter().map(|file| &file.status.name).collect();
        reports.retain(|report| {
            let node = java::node(&report.node_id);
            self.selection.has_node(&node) && !uploaded.contains(&file_name_of(&node))
        });
        let nodes = &self.nodes.without_retries();
        let selection = &self.selection;
        for batch in reports.chunks(MAX_PARALLEL_NODES) {
            let results = scope(|scope| {
                let threads =
                    batch.iter().map(|node| scope.spawn(move || logs_on(nodes, node, selection)));
                Vec::from_iter(threads)
                    .into_iter()
                    .flat_map(|thread| thread.join())
                    .collect::<Vec<_>>()
            });
            for result in results {
                match result {
                    Ok(containers) => found
                        .containers
                        .extend(containers.into_iter().map(|logs| (logs.location.container, logs))),
                    Err(error) => print_note(format_args!("a node could not be asked: {error:#}")),
                }
            }
        }
        Ok(())
    }

    /// Lists the aggregated log files of the selected nodes.
    pub fn uploads(&mut self) -> anyhow::Result<Vec<NodeFile>> {
        let id = self.selection.application;
        let user = &self.client.credentials.user;
        let caller = self.client.credentials.file_system_caller();
        let archive = self.client.site.read(|reader| Archive::read_as(reader, caller)).accept()?;
        let archive = self.archive.get_or_init(|| archive);
        let owner =
            self.owner.get_or_insert_with(|| archive.owner_of(id, user).unwrap_or(user.clone()));
        let mut files = archive.node_files(id, owner).unwrap_or_else(|error| {
            self.hints.push(error.to_string());
            Vec::new()
        });
        files.retain(|file| self.selection.has_node(&file.status.name));
        Ok(files)
    }

    /// An upper bound on the size of the logs in the aggregated files.
    pub fn bytes_uploaded(&self, found: &FoundLogs) -> u64 {
        let opened = found.uploads.iter().filter_map(|file| self.archive.get()?.open(file).ok());
        opened.map(|file| file.raw_bytes()).fold(0, u64::saturating_add)
    }

    /// Calls `visitor` with each selected aggregated log, except those that are still on their
    /// node.
    pub fn visit_uploads(
        &self,
        found: &FoundLogs,
        mut visitor: impl FnMut(&LogFile, &mut dyn Read) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let Some(archive) = self.archive.get() else { return Ok(()) };
        let is_wanted =
            |id| self.selection.has_container(id) && !found.containers.contains_key(&id);
        for file in &found.uploads {
            let visited = archive.open(file).map_err(anyhow::Error::from).and_then(|open| {
                open.visit(is_wanted, |entry| {
                    let log = LogFile {
                        container: entry.container,
                        node: file.status.name.clone(),
                        name: entry.name,
                        bytes: entry.bytes,
                        modified: java::time(file.status.modified_ms),
                        is_aggregated: true,
                    };
                    if self.selection.has_file(&log.name) {
                        visitor(&log, entry.content)
                    } else {
                        Ok(())
                    }
                })
            });
            self.skip_if_unreadable(visited.with_context(|| format!("cannot read {}", file.url)))?;
        }
        Ok(())
    }

    /// Prints a read error and returns `None`, so that the other sources are still read. An error
    /// in writing the output is returned.
    pub fn skip_if_unreadable<T>(&self, outcome: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.is::<OutputError>() => Err(error.downcast::<OutputError>()?.into()),
            Err(error) => {
                if self.read_errors.borrow_mut().insert(format!("{error:#}")) {
                    print_note(format_args!("{error:#}"));
                }
                Ok(None)
            }
        }
    }

    /// The exit status after `count` logs were shown. If there were none, it prints why.
    pub fn exit_status(&self, count: usize) -> u8 {
        if count == 0 {
            self.hints.iter().for_each(print_note);
            let id = self.selection.application;
            let owner = self.owner.as_deref().unwrap_or_default();
            print_error(format_args!(
                "Can not find the logs for the application: {id} with the appOwner: {owner}"
            ));
        }
        if count > 0 && self.read_errors.borrow().is_empty() { 0 } else { EXIT_REFUSED }
    }
}

fn logs_on(
    nodes: &NodeLogClient,
    node: &wire::NodeReport,
    selection: &Selection,
) -> anyhow::Result<Vec<ContainerLogs>> {
    let containers = match &selection.containers {
        Some(selected) => selected.iter().copied().collect(),
        None => nodes.containers(node.http_address(), selection.application)?,
    };
    let mut found = Vec::new();
    for container in containers.into_iter().filter(|&id| selection.has_container(id)) {
        let location = ContainerLocation {
            container,
            node: java::node(&node.node_id),
            web_address: node.http_address().to_owned(),
        };
        let files = nodes.list(&location)?;
        if files.iter().any(|log| !log.is_aggregated) {
            found.push(ContainerLogs { location, files });
        }
    }
    Ok(found)
}
