//! `logs -follow`: prints each byte of the selected logs once, as it is written.
//!
//! While the application runs, the logs are polled from their nodes. When it has ended, the
//! remainder is read from the nodes or from the aggregated logs, wherever it is by then.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};
use std::thread::sleep;

use spinnery_records::ContainerId;

use super::LogFile;
use super::finder::{LogFinder, POLL_INTERVAL};
use super::nodes::{ContainerLocation, NodeLogClient};
use super::print::Printer;
use super::selection::Selection;
use crate::yarn::CommandResult;
use crate::yarn::output::OutputError;

/// The progress of `-follow` through each log file.
struct Follower<'a> {
    printer: &'a mut Printer,
    /// How many bytes of each file have been printed or skipped.
    offsets: HashMap<(ContainerId, String), u64>,
    /// Whether this is the first poll. `-size` applies only to what existed by then.
    is_at_start: bool,
    has_several_files: bool,
}

/// Prints the selected logs as they grow, until the application or the selected containers end.
pub fn follow(finder: &mut LogFinder, printer: &mut Printer) -> CommandResult {
    let Selection { containers, names, .. } = &finder.selection;
    let has_several_files =
        containers.as_ref().is_none_or(|containers| containers.len() > 1) || names.len() != 1;
    let mut follower =
        Follower { printer, offsets: HashMap::new(), is_at_start: true, has_several_files };
    let nodes = finder.nodes.without_retries();
    let mut previously_running = Vec::new();
    while !finder.has_ended() {
        let running = finder.running()?;
        if running.is_empty() && finder.selection.containers.is_some() {
            break;
        }
        // A container that has ended since the last poll may have unprinted output.
        let locations = previously_running
            .iter()
            .chain(&running)
            .map(|location: &ContainerLocation| (location.container, location));
        for location in BTreeMap::from_iter(locations).into_values() {
            // If a node cannot be read, a later poll or the final read gets the output.
            match follower.catch_up(&nodes, location, &finder.selection) {
                Err(error) if error.is::<OutputError>() => return Err(error),
                _ => {}
            }
        }
        previously_running = running;
        follower.is_at_start = false;
        sleep(POLL_INTERVAL);
        finder.refresh()?;
    }
    if !follower.is_at_start {
        // An ApplicationMaster keeps writing for a moment after it has unregistered.
        sleep(POLL_INTERVAL * 2);
    }

    let found = finder.find()?;
    for (location, log) in found.on_nodes() {
        finder.skip_if_unreadable(follower.print_from_node(
            &finder.nodes,
            location,
            log,
            &finder.selection,
        ))?;
    }
    finder.visit_uploads(&found, |log, content| {
        follower.print(log, &finder.selection, |offset| {
            io::copy(&mut content.take(offset), &mut io::sink())?;
            Ok(content)
        })
    })?;
    Ok(finder.exit_status(follower.offsets.len()))
}

impl Follower<'_> {
    fn catch_up(
        &mut self,
        nodes: &NodeLogClient,
        location: &ContainerLocation,
        selection: &Selection,
    ) -> anyhow::Result<()> {
        let logs = nodes.list(location)?;
        let mut selected =
            logs.iter().filter(|log| !log.is_aggregated && selection.has_file(&log.name));
        selected.try_for_each(|log| self.print_from_node(nodes, location, log, selection))
    }

    fn print_from_node(
        &mut self,
        nodes: &NodeLogClient,
        location: &ContainerLocation,
        log: &LogFile,
        selection: &Selection,
    ) -> anyhow::Result<()> {
        // A file that has shrunk was rotated.
        if let Some(offset) = self.offsets.get_mut(&(log.container, log.name.clone()))
            && *offset > log.bytes
        {
            *offset = 0;
        }
        self.print(log, selection, |offset| nodes.open_from(location, log, offset))
    }

    fn print<R: Read>(
        &mut self,
        log: &LogFile,
        selection: &Selection,
        open_at: impl FnOnce(u64) -> anyhow::Result<R>,
    ) -> anyhow::Result<()> {
        let start =
            if self.is_at_start { log.bytes - selection.range_of(log.bytes).bytes } else { 0 };
        let offset = self.offsets.entry((log.container, log.name.clone())).or_insert(start);
        if *offset >= log.bytes {
            return Ok(());
        }
        let mut new_output = open_at(*offset)?;
        if self.has_several_files {
            self.printer.print_file_header(log)?;
        }
        self.printer.copy(log, &mut new_output, offset)
    }
}
