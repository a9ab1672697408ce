//! The flags of `yarn logs` that list log files, containers or nodes instead of printing contents.

use serde_json::json;

use super::LogFile;
use super::finder::{FoundLogs, LogFinder};
use crate::yarn::output::print_error;
use crate::yarn::{CommandResult, EXIT_REFUSED, Output, java};

const COLUMNS: [usize; 4] = [30; 4];

fn logs_of(finder: &LogFinder, found: &FoundLogs) -> anyhow::Result<Vec<LogFile>> {
    let on_nodes = found.containers.values().flat_map(|container| container.files.clone());
    let mut logs: Vec<_> = on_nodes.collect();
    finder.visit_uploads(found, |log, _| {
        logs.push(log.clone());
        Ok(())
    })?;
    Ok(logs)
}

fn by_container(logs: &[LogFile]) -> impl Iterator<Item = &[LogFile]> {
    logs.chunk_by(|a, b| (a.container, &a.node) == (b.container, &b.node))
}

pub fn heading(log: &LogFile) -> String {
    format!("Container: {} on {}", log.container, log.node)
}

/// Lists the log files, for `-show_container_log_info`.
pub fn files(finder: &mut LogFinder, out: Output) -> CommandResult {
    let found = finder.find()?;
    let logs = logs_of(finder, &found)?;
    let table = |logs: &[LogFile]| {
        let heading = heading(&logs[0]);
        let rule = "=".repeat(java::length(&heading));
        let header = ["LogFile", "LogLength", "LastModificationTime", "LogAggregationType"];
        let row = |log: &LogFile| {
            java::row(COLUMNS, [&*log.name, &log.bytes.to_string(), &log.modified, log.kind()])
        };
        let rows: String = logs.iter().map(row).collect();
        format!("{heading}\n{rule}\n{}{rule}{rule}\n{rows}", java::row(COLUMNS, header))
    };
    let object = |log: &LogFile| {
        json!({
            "containerId": log.container.to_string(),
            "nodeId": log.node,
            "fileName": log.name,
            "fileSize": log.bytes,
            "lastModifiedTime": log.modified,
            "logAggregationType": log.kind(),
        })
    };
    out.show(|| by_container(&logs).map(table).collect(), || logs.iter().map(object).collect())?;
    Ok(finder.exit_status(logs.len()))
}

/// Lists the containers, for `-show_application_log_info`. As in `LogsCLI.showApplicationLogInfo`,
/// finding none is a failure only while the application runs.
pub fn containers(finder: &mut LogFinder, out: Output) -> CommandResult {
    let found = finder.find()?;
    let on_nodes = found.containers.values().map(|container| &container.location);
    let mut locations: Vec<_> =
        on_nodes.map(|location| (location.container, location.node.clone())).collect();
    finder.visit_uploads(&found, |log, _| {
        locations.push((log.container, log.node.clone()));
        Ok(())
    })?;
    locations.dedup();
    if locations.is_empty() && !finder.has_ended() {
        return Ok(finder.exit_status(0));
    }
    let state = if finder.has_ended() { "Completed" } else { "Running" };
    let lines = locations.iter().map(|(id, node)| format!("Container: {id} on {node}\n"));
    let objects =
        locations.iter().map(|(id, node)| json!({"containerId": id.to_string(), "nodeId": node}));
    out.show(
        || format!("Application State: {state}.\n{}", String::from_iter(lines)),
        || objects.collect(),
    )?;
    let status = finder.exit_status(locations.len());
    Ok(if locations.is_empty() { 0 } else { status })
}

/// Lists the nodes that have uploaded logs, for `-list_nodes`. As in `LogsCLI.showNodeLists`,
/// finding none is not a failure.
pub fn nodes(finder: &mut LogFinder, out: Output) -> CommandResult {
    if !finder.has_ended() {
        print_error("The -list_nodes command can be only used with finished applications");
        return Ok(EXIT_REFUSED);
    }
    let names: Vec<_> = finder.uploads()?.into_iter().map(|file| file.status.name).collect();
    finder.exit_status(names.len());
    let text = if names.is_empty() { String::new() } else { names.join("\n") + "\n\n" };
    out.show(|| text, || names.into())
}
