//! What logs there are, without their contents.

use serde_json::json;

use super::Log;
use super::sources::{Found, Sources};
use crate::yarn::output::complain;
use crate::yarn::{Outcome, Output, REFUSED, java};

const COLUMNS: [usize; 4] = [30; 4];

fn logs_of(sources: &Sources, found: &Found) -> anyhow::Result<Vec<Log>> {
    let mut logs: Vec<_> = found.places.values().flat_map(|(_, logs)| logs.clone()).collect();
    sources.visit_uploads(found, |log, _| {
        logs.push(log.clone());
        Ok(())
    })?;
    Ok(logs)
}

fn by_container(logs: &[Log]) -> impl Iterator<Item = &[Log]> {
    logs.chunk_by(|a, b| (a.container, &a.node) == (b.container, &b.node))
}

pub fn heading(log: &Log) -> String {
    format!("Container: {} on {}", log.container, log.node)
}

pub fn files(sources: &mut Sources, out: Output) -> Outcome {
    let found = sources.find()?;
    let logs = logs_of(sources, &found)?;
    let table = |logs: &[Log]| {
        let heading = heading(&logs[0]);
        let rule = "=".repeat(java::length(&heading));
        let header = ["LogFile", "LogLength", "LastModificationTime", "LogAggregationType"];
        let row = |it: &Log| {
            java::row(COLUMNS, [&*it.name, &it.bytes.to_string(), &it.modified, it.kind()])
        };
        let rows: String = logs.iter().map(row).collect();
        format!("{heading}\n{rule}\n{}{rule}{rule}\n{rows}", java::row(COLUMNS, header))
    };
    let object = |log: &Log| {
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
    Ok(sources.conclude(logs.len()))
}

/// As in `LogsCLI.showApplicationLogInfo`, finding none fails only while the application runs.
pub fn containers(sources: &mut Sources, out: Output) -> Outcome {
    let found = sources.find()?;
    let mut places: Vec<_> =
        found.places.values().map(|(it, _)| (it.container, it.node.clone())).collect();
    sources.visit_uploads(&found, |log, _| {
        places.push((log.container, log.node.clone()));
        Ok(())
    })?;
    places.dedup();
    if places.is_empty() && !sources.has_ended() {
        return Ok(sources.conclude(0));
    }
    let state = if sources.has_ended() { "Completed" } else { "Running" };
    let lines = places.iter().map(|(id, node)| format!("Container: {id} on {node}\n"));
    let objects =
        places.iter().map(|(id, node)| json!({"containerId": id.to_string(), "nodeId": node}));
    out.show(
        || format!("Application State: {state}.\n{}", String::from_iter(lines)),
        || objects.collect(),
    )?;
    let status = sources.conclude(places.len());
    Ok(if places.is_empty() { 0 } else { status })
}

/// As in `LogsCLI.showNodeLists`, finding none is no failure.
pub fn nodes(sources: &mut Sources, out: Output) -> Outcome {
    if !sources.has_ended() {
        complain("The -list_nodes command can be only used with finished applications");
        return Ok(REFUSED);
    }
    let names: Vec<_> = sources.uploads()?.into_iter().map(|file| file.status.name).collect();
    sources.conclude(names.len());
    let text = if names.is_empty() { String::new() } else { names.join("\n") + "\n\n" };
    out.show(|| text, || names.into())
}
