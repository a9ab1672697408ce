//! `logs -follow`: each byte once, from the nodes while they have it, and at the end from wherever
//! it is by then.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};
use std::thread::sleep;

use spinnery_records::ContainerId;

use super::Log;
use super::choice::Choice;
use super::nodes::{Nodes, Place};
use super::print::Printer;
use super::sources::{PAUSE, Sources};
use crate::yarn::Outcome;
use crate::yarn::output::Unwritable;

struct Follower<'a> {
    printer: &'a mut Printer,
    /// How much of each file is behind us.
    offsets: HashMap<(ContainerId, String), u64>,
    /// `-size` concerns only what was there at the start.
    is_at_start: bool,
    has_several_files: bool,
}

pub fn follow(sources: &mut Sources, printer: &mut Printer) -> Outcome {
    let Choice { containers, names, .. } = &sources.choice;
    let has_several_files = containers.as_ref().is_none_or(|it| it.len() > 1) || names.len() != 1;
    let mut follower =
        Follower { printer, offsets: HashMap::new(), is_at_start: true, has_several_files };
    let nodes = sources.nodes.without_retries();
    let mut earlier = Vec::new();
    while !sources.has_ended() {
        let running = sources.running()?;
        if running.is_empty() && sources.choice.containers.is_some() {
            break;
        }
        // One that has ended since the last round has some last words.
        let places = earlier.iter().chain(&running).map(|place: &Place| (place.container, place));
        for place in BTreeMap::from_iter(places).into_values() {
            // What a node cannot give now, a later round or the end brings.
            match follower.catch_up(&nodes, place, &sources.choice) {
                Err(error) if error.is::<Unwritable>() => return Err(error),
                _ => {}
            }
        }
        (earlier, follower.is_at_start) = (running, false);
        sleep(PAUSE);
        sources.refresh()?;
    }
    if !follower.is_at_start {
        // An AM goes on writing for a moment after it has unregistered.
        sleep(PAUSE * 2);
    }

    let found = sources.find()?;
    for (place, log) in found.on_nodes() {
        sources.unless_unreadable(follower.print_from_node(
            &sources.nodes,
            place,
            log,
            &sources.choice,
        ))?;
    }
    sources.visit_uploads(&found, |log, content| {
        follower.print(log, &sources.choice, |offset| {
            io::copy(&mut content.take(offset), &mut io::sink())?;
            Ok(content)
        })
    })?;
    Ok(sources.conclude(follower.offsets.len()))
}

impl Follower<'_> {
    fn catch_up(&mut self, nodes: &Nodes, place: &Place, choice: &Choice) -> anyhow::Result<()> {
        let logs = nodes.list(place)?;
        let mut chosen = logs.iter().filter(|log| !log.is_aggregated && choice.has_file(&log.name));
        chosen.try_for_each(|log| self.print_from_node(nodes, place, log, choice))
    }

    fn print_from_node(
        &mut self,
        nodes: &Nodes,
        place: &Place,
        log: &Log,
        choice: &Choice,
    ) -> anyhow::Result<()> {
        // A file that has shrunk was rotated.
        if let Some(offset) = self.offsets.get_mut(&(log.container, log.name.clone()))
            && *offset > log.bytes
        {
            *offset = 0;
        }
        self.print(log, choice, |offset| nodes.rest(place, log, offset))
    }

    fn print<R: Read>(
        &mut self,
        log: &Log,
        choice: &Choice,
        open_at: impl FnOnce(u64) -> anyhow::Result<R>,
    ) -> anyhow::Result<()> {
        let start = if self.is_at_start { log.bytes - choice.part_of(log.bytes).bytes } else { 0 };
        let offset = self.offsets.entry((log.container, log.name.clone())).or_insert(start);
        if *offset >= log.bytes {
            return Ok(());
        }
        let mut news = open_at(*offset)?;
        if self.has_several_files {
            self.printer.announce(log)?;
        }
        self.printer.copy(log, &mut news, offset)
    }
}
