//! Finding an application's logs, on its nodes and among the uploads.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, bail};
use spinnery_nodemanager::archive::{Archive, NodeFile};
use spinnery_protocol::wire::{self, LogAggregationStatus, NodeState};
use spinnery_records::{ContainerId, Timestamp};

use super::Log;
use super::choice::{Choice, file_name_of};
use super::nodes::{Nodes, Place};
use crate::terminal::note;
use crate::yarn::output::{Unwritable, complain};
use crate::yarn::{REFUSED, Remote, application, container, java};

pub const PAUSE: Duration = Duration::from_millis(500);
/// How long after an application's end its uploads are waited for.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(30);
const NODES_AT_ONCE: usize = 32;

pub struct Sources<'a> {
    remote: &'a mut Remote,
    pub nodes: Nodes,
    pub choice: Choice,
    /// `None` if the ResourceManager has forgotten the application, or does not answer.
    pub report: Option<wire::ApplicationReport>,
    owner: Option<String>,
    archive: OnceCell<Archive>,
    /// Why a place was not searched, which matters only if nothing is found.
    hints: Vec<String>,
    /// What was found and could not be read. Each is told once.
    faults: RefCell<BTreeSet<String>>,
}

#[derive(Default)]
pub struct Found {
    /// Each with its chosen files.
    pub places: BTreeMap<ContainerId, (Place, Vec<Log>)>,
    pub uploads: Vec<NodeFile>,
}

impl Found {
    /// Each name once: a node sends what it has uploaded of a file along with that file.
    pub fn on_nodes(&self) -> impl Iterator<Item = (&Place, &Log)> {
        self.places.values().flat_map(|(place, logs)| {
            let by_name: BTreeMap<_, _> = logs.iter().rev().map(|log| (&log.name, log)).collect();
            by_name.into_values().map(move |log| (place, log))
        })
    }
}

impl<'a> Sources<'a> {
    pub fn new(
        remote: &'a mut Remote,
        nodes: Nodes,
        choice: Choice,
        owner: Option<String>,
    ) -> Self {
        let report = remote.application(choice.application);
        let hints = Vec::from_iter(report.as_ref().err().map(ToString::to_string));
        if report.is_err() {
            complain(
                "Unable to get ApplicationState. Attempting to fetch logs directly from the filesystem.",
            );
        }
        let report = report.ok();
        let owner = owner.or(report.as_ref().map(|report| report.user().to_owned()));
        let (archive, faults) = Default::default();
        Sources { remote, nodes, choice, report, owner, archive, hints, faults }
    }

    pub fn has_ended(&self) -> bool {
        self.report.as_ref().is_none_or(application::has_ended)
    }

    pub fn refresh(&mut self) -> anyhow::Result<()> {
        self.report = Some(self.remote.application(self.choice.application)?);
        Ok(())
    }

    pub fn choose_ams(&mut self, words: &[String], waits: bool) -> anyhow::Result<()> {
        let id = self.choice.application;
        let ams = loop {
            let mut attempts =
                self.remote.attempts(id).context("cannot tell which are the masters")?;
            attempts.sort_by_key(|attempt| attempt.application_attempt_id.decode());
            let ams = attempts.iter().filter_map(|attempt| attempt.am_container_id.as_ref());
            let ams: Vec<_> = ams.map(wire::ContainerId::decode).collect();
            if !ams.is_empty() || !waits || self.has_ended() {
                break ams;
            }
            sleep(PAUSE);
            self.refresh()?;
        };
        let mut chosen = BTreeSet::new();
        for word in java::items(words) {
            let index = match word.parse::<isize>() {
                _ if word.eq_ignore_ascii_case("ALL") => {
                    chosen.extend(&ams);
                    continue;
                }
                Ok(-1) => ams.len().saturating_sub(1),
                Ok(number @ 1..) => number.unsigned_abs() - 1,
                _ => bail!("-am takes ALL, -1 and numbers from 1, and not {word:?}"),
            };
            let count = ams.len();
            let too_few = || format!("-am {word}: {id} has had {count} masters in containers");
            chosen.insert(*ams.get(index).with_context(too_few)?);
        }
        (self.choice.attempt, self.choice.containers) = (None, Some(chosen));
        Ok(())
    }

    /// The chosen containers that the ResourceManager knows.
    pub fn running(&mut self) -> anyhow::Result<Vec<Place>> {
        let mut places = Vec::new();
        for attempt in self.remote.attempts(self.choice.application)? {
            for report in
                container::of_attempt(self.remote, attempt.application_attempt_id.decode())?
            {
                let web_address =
                    report.node_http_address().trim_start_matches("http://").to_owned();
                let container = report.container_id.decode();
                let node = java::node(&report.node_id);
                places.push(Place { container, node, web_address });
            }
        }
        places
            .retain(|it| self.choice.has_container(it.container) && self.choice.has_node(&it.node));
        Ok(places)
    }

    pub fn find(&mut self) -> anyhow::Result<Found> {
        self.await_uploads()?;
        let status = self
            .report
            .as_ref()
            .map(|report| report.log_aggregation_status.map(|it| it.enum_value()));
        let is = |wanted| status == Some(Some(Ok(wanted)));
        let should_be_uploaded = self.has_ended() && !is(LogAggregationStatus::LOG_DISABLED);
        let mut found = Found::default();
        if should_be_uploaded {
            found.uploads = self.uploads()?;
        } else if !self.has_ended() {
            for place in self.running()? {
                let logs = self.unless_unreadable(self.nodes.list(&place))?.unwrap_or_default();
                found.places.insert(place.container, (place, logs));
            }
        }
        if self.lacks_some(&found)
            && self.report.is_some()
            && !is(LogAggregationStatus::LOG_SUCCEEDED)
        {
            self.search_nodes(&mut found)?;
        }
        if self.lacks_some(&found) && !should_be_uploaded {
            found.uploads = self.uploads()?;
        }
        if self.has_ended() && is(LogAggregationStatus::LOG_DISABLED) {
            self.hints.push(
                "yarn.log-aggregation-enable is false, so logs last only as long as their node \
                 keeps them: yarn.nodemanager.log.retain-seconds"
                    .into(),
            );
        }
        for (_, logs) in found.places.values_mut() {
            logs.retain(|log| self.choice.has_file(&log.name));
        }
        Ok(found)
    }

    fn lacks_some(&self, found: &Found) -> bool {
        match &self.choice.containers {
            Some(chosen) => chosen.iter().any(|id| !found.places.contains_key(id)),
            None => found.places.is_empty(),
        }
    }

    /// Just after an application's end, its logs are on their way from one place to the other.
    fn await_uploads(&mut self) -> anyhow::Result<()> {
        let start = Instant::now();
        while let Some(report) = self.report.as_ref().filter(|it| application::has_ended(it)) {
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
            sleep(PAUSE);
            self.refresh()?;
        }
        Ok(())
    }

    /// Nobody but its node knows where an ended container ran.
    fn search_nodes(&mut self, found: &mut Found) -> anyhow::Result<()> {
        let states =
            [NodeState::NS_RUNNING, NodeState::NS_UNHEALTHY, NodeState::NS_DECOMMISSIONING];
        let mut reports = self.remote.nodes(&states)?;
        let uploaded: BTreeSet<_> = found.uploads.iter().map(|file| &file.status.name).collect();
        reports.retain(|report| {
            let node = java::node(&report.node_id);
            self.choice.has_node(&node) && !uploaded.contains(&file_name_of(&node))
        });
        let nodes = &self.nodes.without_retries();
        let choice = &self.choice;
        for some in reports.chunks(NODES_AT_ONCE) {
            let answers = scope(|scope| {
                let asked =
                    some.iter().map(|node| scope.spawn(move || logs_on(nodes, node, choice)));
                Vec::from_iter(asked).into_iter().flat_map(|it| it.join()).collect::<Vec<_>>()
            });
            for answer in answers {
                match answer {
                    Ok(places) => {
                        found.places.extend(places.into_iter().map(|it| (it.0.container, it)))
                    }
                    Err(error) => note(format_args!("a node could not be asked: {error:#}")),
                }
            }
        }
        Ok(())
    }

    pub fn uploads(&mut self) -> anyhow::Result<Vec<NodeFile>> {
        let id = self.choice.application;
        let user = &self.remote.user;
        let archive = self.remote.site.read(|reader| Archive::read(reader, user)).accept()?;
        let archive = self.archive.get_or_init(|| archive);
        let owner =
            self.owner.get_or_insert_with(|| archive.owner_of(id, user).unwrap_or(user.clone()));
        let mut files = archive.node_files(id, owner).unwrap_or_else(|error| {
            self.hints.push(error.to_string());
            Vec::new()
        });
        files.retain(|file| self.choice.has_node(&file.status.name));
        Ok(files)
    }

    /// No less than the size of the logs in the uploads.
    pub fn bytes_uploaded(&self, found: &Found) -> u64 {
        let opened = found.uploads.iter().filter_map(|file| self.archive.get()?.open(file).ok());
        opened.map(|file| file.raw_bytes()).fold(0, u64::saturating_add)
    }

    /// Shows `visitor` each chosen log that has been uploaded, unless its node still has it.
    pub fn visit_uploads(
        &self,
        found: &Found,
        mut visitor: impl FnMut(&Log, &mut dyn Read) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let Some(archive) = self.archive.get() else { return Ok(()) };
        let is_wanted = |id| self.choice.has_container(id) && !found.places.contains_key(&id);
        for file in &found.uploads {
            let visited = archive.open(file).map_err(anyhow::Error::from).and_then(|open| {
                open.visit(is_wanted, |entry| {
                    let log = Log {
                        container: entry.container,
                        node: file.status.name.clone(),
                        name: entry.name,
                        bytes: entry.bytes,
                        modified: java::time(file.status.modified_ms),
                        is_aggregated: true,
                    };
                    if self.choice.has_file(&log.name) {
                        visitor(&log, entry.content)
                    } else {
                        Ok(())
                    }
                })
            });
            self.unless_unreadable(visited.with_context(|| format!("cannot read {}", file.url)))?;
        }
        Ok(())
    }

    /// One source that fails does not keep the others from being read.
    pub fn unless_unreadable<T>(&self, outcome: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.is::<Unwritable>() => Err(error.downcast::<Unwritable>()?.into()),
            Err(error) => {
                if self.faults.borrow_mut().insert(format!("{error:#}")) {
                    note(format_args!("{error:#}"));
                }
                Ok(None)
            }
        }
    }

    /// The exit status after so many logs were shown.
    pub fn conclude(&self, count: usize) -> u8 {
        if count == 0 {
            self.hints.iter().for_each(note);
            let id = self.choice.application;
            let owner = self.owner.as_deref().unwrap_or_default();
            complain(format_args!(
                "Can not find the logs for the application: {id} with the appOwner: {owner}"
            ));
        }
        if count > 0 && self.faults.borrow().is_empty() { 0 } else { REFUSED }
    }
}

fn logs_on(
    nodes: &Nodes,
    node: &wire::NodeReport,
    choice: &Choice,
) -> anyhow::Result<Vec<(Place, Vec<Log>)>> {
    let containers = match &choice.containers {
        Some(chosen) => chosen.iter().copied().collect(),
        None => nodes.containers(node.http_address(), choice.application)?,
    };
    let mut places = Vec::new();
    for container in containers.into_iter().filter(|&id| choice.has_container(id)) {
        let (node, web_address) = (java::node(&node.node_id), node.http_address().to_owned());
        let place = Place { container, node, web_address };
        let logs = nodes.list(&place)?;
        places.extend(logs.iter().any(|log| !log.is_aggregated).then_some((place, logs)));
    }
    Ok(places)
}
