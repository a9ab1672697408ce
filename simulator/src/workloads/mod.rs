//! Reads traces of real clusters as jobs. No trace has everything that a job needs, so each reader
//! returns notes on what it assumed.

mod apps;
mod json;
mod sls;
mod swim;

use std::path::Path;

use spinnery_conf::{Problem, quoted};

use crate::job::JobList;
use crate::scenario::fields::Table;
use crate::source::SourceFile;

const MAX_FILE_MIB: u64 = 1024;

/// Adds the jobs in `file`. `leaves` are the queues that the scenario declares.
pub fn read(
    table: Table,
    file: &Path,
    leaves: &[String],
    jobs: &mut JobList,
) -> Result<Vec<String>, Problem> {
    let format = table.require("format")?;
    let source = || {
        SourceFile::read(file, MAX_FILE_MIB).map_err(|problem| match table.get("file") {
            Some(named) if problem.line.is_none() => {
                named.error(format!("{} {}", problem.file, problem.message))
            }
            _ => problem,
        })
    };
    let before = jobs.all.len();
    let notes = match format.text()?.to_ascii_lowercase().as_str() {
        "swim" => swim::SwimModel::read(table, leaves)?.add_jobs(&source()?, jobs)?,
        "sls" => sls::add_jobs(table, &source()?, jobs)?,
        "apps" => apps::add_jobs(table, &source()?, jobs)?,
        other => {
            Err(format.error(format!("{} is unknown; write swim, sls or apps", quoted(other))))?
        }
    };
    if jobs.all.len() == before {
        let message = format!("{} has no job that can be replayed", file.display());
        return Err(Problem::error(&table.origin(), message));
    }
    Ok(notes)
}
